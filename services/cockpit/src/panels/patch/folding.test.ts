import { expect, test } from "vitest";
import { sections } from "./folding";

const folds = (lines: string) =>
  sections([...lines].map((line) => line === "+"))
    .filter((section) => section.folded)
    .map(({ start, end }) => [start, end]);

test("a tree keeps the way down to a change", () => {
  const depths = [0, 1, 1, 1, 1, 1, 1, 1, 1, 1];
  const changed = depths.map((_, line) => line === 9);
  expect(sections(changed, depths).filter((section) => section.folded)).toEqual([{ start: 1, end: 6, folded: true }]);
});

test("only long stretches away from a change fold", () => {
  expect(folds(".......+........+..........")).toEqual([
    [0, 4],
    [20, 27],
  ]);
  expect(folds(".....")).toEqual([[0, 5]]);
  expect(folds("")).toEqual([]);
});
