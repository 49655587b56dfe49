/** What a patch does to the compiled code, in numbers. */

import type { ReactNode } from "react";
import type { Schemas } from "../../api/client";
import { Notice, NotMeasured } from "../../ui";
import { count } from "../../ui/format";

type Build = Schemas["Build"];
type Value = string | number | null | undefined;

const widths = (accesses: Record<string, number> = {}): string =>
  Object.entries(accesses)
    .map(([bits, times]) => `${count(times)} × ${bits} bits`)
    .join(", ") || "none";

const ROWS: [name: string, of: (build: Build) => Value, always: boolean][] = [
  ["Loads, by vector width", ({ instructions }) => widths(instructions.loads), true],
  ["Stores, by vector width", ({ instructions }) => widths(instructions.stores), true],
  ["Atomics", ({ instructions }) => instructions.atomics, false],
  ["Bulk copies", ({ instructions }) => instructions.bulk_copies, false],
  ["Predicated accesses", ({ instructions }) => instructions.predicated, true],
  ["Branches", ({ instructions }) => instructions.branches, true],
  ["Branches that may diverge", ({ instructions }) => instructions.divergent_branches, true],
  ["Registers a thread", (build) => build.registers, true],
  ["Spilled bytes", (build) => build.spill_bytes, false],
  ["Shared bytes", (build) => build.shared_bytes, false],
];

export function Counts({ before, after }: { before: Build | null; after: Build | null }) {
  const rows = ROWS.map(([name, of, always]) => {
    const [old, now] = [before, after].map((build) => (build && !build.error ? of(build) : null));
    return { name, old, now, shown: always || old || now };
  });
  return (
    <>
      <Missing version="The original" build={before} />
      <Missing version="The patch" build={after} />
      <table className="patch-counts">
        <thead>
          <tr>
            <th>Count</th>
            <th className="number">Before</th>
            <th className="number">After</th>
          </tr>
        </thead>
        <tbody>
          {rows
            .filter((row) => row.shown)
            .map(({ name, old, now }) => (
              <tr key={name}>
                <th scope="row">{name}</th>
                <td className="number">{written(old)}</td>
                <td className="number">{now === old ? written(now) : <strong>{written(now)}</strong>}</td>
              </tr>
            ))}
        </tbody>
      </table>
    </>
  );
}

const written = (value: Value): ReactNode =>
  value == null ? <NotMeasured /> : typeof value === "number" ? count(value) : value;

function Missing({ version, build }: { version: string; build: Build | null }) {
  if (build && !build.error) return null;
  return (
    <Notice>{build ? `${version}: ${build.error}` : `${version} did not launch this kernel in this case.`}</Notice>
  );
}
