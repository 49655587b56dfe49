/** Logarithmic axes that end on powers of ten, and labels that keep clear of each other. */

export interface LogAxis {
  least: number;
  most: number;
  ticks: number[];
  at: (value: number) => number;
}

export function logAxis(values: readonly number[], from: number, to: number): LogAxis {
  const low = Math.floor(Math.log10(Math.min(...values)));
  const high = Math.max(Math.ceil(Math.log10(Math.max(...values))), low + 1);
  return {
    least: 10 ** low,
    most: 10 ** high,
    ticks: Array.from({ length: high - low + 1 }, (_, step) => Number(`1e${low + step}`)),
    at: (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from),
  };
}

/** Ascending positions, each moved on just enough to be `gap` after the one before. */
export function spaced(positions: readonly number[], gap: number): number[] {
  let previous = -Infinity;
  return positions.map((position) => {
    previous = Math.max(position, previous + gap);
    return previous;
  });
}
