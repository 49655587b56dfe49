/** An axis on which a tile is drawn to scale, and the tensor around it is cut short. */

export type Range = readonly [start: number, end: number];

/** The most room that a stretch beside the tile gets, as a share of the tile's. */
const CONTEXT = 0.6;

export interface Scale {
  /** From 0 to 1. */
  at: (value: number) => number;
  /** Where stretches were cut short, from 0 to 1. */
  cuts: number[];
  /** In elements of the tile. */
  length: number;
}

export const hull = (ranges: readonly Range[]): Range =>
  ranges.reduce((all, [start, end]) => [Math.min(all[0], start), Math.max(all[1], end)], [Infinity, -Infinity]);

export function scaleOf(tile: Range, tensor: Range): Scale {
  const ends = [...new Set([...tile, ...tensor])].sort((a, b) => a - b);
  let length = 0;
  const stretches = ends.slice(1).map((end, number) => {
    const start = ends[number] ?? end;
    const beside = end <= tile[0] || start >= tile[1];
    const room = beside ? Math.min(end - start, Math.max(CONTEXT * (tile[1] - tile[0]), 4)) : end - start;
    length += room;
    return { start, end, room, from: length - room };
  });
  const at = (value: number) =>
    stretches.reduce((sum, s) => sum + s.room * Math.min(Math.max((value - s.start) / (s.end - s.start), 0), 1), 0) /
    length;
  const cuts = stretches.filter((s) => s.room < s.end - s.start).map((s) => (s.from + s.room / 2) / length);
  return { at, cuts, length };
}
