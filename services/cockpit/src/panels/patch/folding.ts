/** Long stretches of unchanged lines fold away. */

const CONTEXT = 3;
/** A fold takes a line itself, so it must hide several. */
const LEAST_FOLDED = 4;

export interface Section {
  start: number;
  end: number;
  folded: boolean;
}

/** In a tree, `depths` are given, and a line that has children never folds. */
export function sections(changed: readonly boolean[], depths: readonly number[] = []): Section[] {
  const parent = (line: number) => (depths[line + 1] ?? 0) > (depths[line] ?? 0);
  const near = changed.map(
    (_, line) => parent(line) || changed.slice(Math.max(line - CONTEXT, 0), line + CONTEXT + 1).includes(true),
  );
  const found: Section[] = [];
  for (let start = 0, end = 0; start < near.length; start = end) {
    while (near[end] === near[start]) end++;
    found.push({ start, end, folded: !near[start] && end - start >= LEAST_FOLDED });
  }
  return found;
}
