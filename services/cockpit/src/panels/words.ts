/** How the panels write programs, shapes, ranges and amounts. */

import { count, figure } from "../ui/format";

export const program = (id: readonly number[]): string => `(${id.join(", ")})`;

export const shape = (sizes: readonly number[]): string => sizes.map(count).join(" × ") || "scalar";

/** Both ends are included. */
export const through = (first: number, last: number): string =>
  first === last ? count(first) : `${count(first)} to ${count(last)}`;

/** The gateway's reasons are clauses. */
export const sentence = (clause: string): string =>
  `${clause.charAt(0).toUpperCase()}${clause.slice(1)}${/[.?]$/.test(clause) ? "" : "."}`;

const PREFIXES = ["", "k", "M", "G", "T", "P"];

/** With a decimal prefix, as data sheets have it. */
export function amount(value: number, unit: string): string {
  if (value < 1000) return `${Number.isInteger(value) ? value : figure(value)} ${unit}`;
  const power = Math.min(Math.floor(Math.log10(Number(value.toPrecision(3))) / 3), PREFIXES.length - 1);
  return `${figure(value / 1000 ** power)} ${PREFIXES[power]}${unit}`;
}
