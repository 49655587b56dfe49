/** Numbers and times in words. They read the same in every locale, as they do in the terminal. */

const GROUPED = new Intl.NumberFormat("en-US");

export const count = (value: number): string => GROUPED.format(value);

export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Three significant digits, and all of those before the point. */
export const figure = (value: number): string =>
  Math.abs(value) >= 99.95 ? count(Math.round(value)) : value.toPrecision(3);

export function duration(seconds: number): string {
  if (seconds === 0) return "0 s";
  if (seconds < 1e-3) return `${figure(seconds * 1e6)} µs`;
  if (seconds < 1) return `${figure(seconds * 1e3)} ms`;
  if (seconds < 120) return `${figure(seconds)} s`;
  const whole = Math.round(seconds);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  return hours ? `${hours} h ${minutes} min` : `${minutes} min ${whole % 60} s`;
}

// Sweden writes dates as ISO 8601 does.
const LOCAL_TIME = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" });

export const timestamp = (at: string): string => LOCAL_TIME.format(new Date(at));

/** An input's dimensions, as the terminal prints them. */
export const dimensions = (dims: Record<string, unknown>): string =>
  Object.entries(dims)
    .map(([name, value]) => `${name}=${value}`)
    .join(", ");

/** A path's folder with its slash, and its last part. */
export function splitPath(path: string): [folder: string, name: string] {
  const cut = path.lastIndexOf("/") + 1;
  return [path.slice(0, cut), path.slice(cut)];
}
