import { expect, test } from "vitest";
import { sections } from "./folding";

const folds = (lines: string) =>
  sections([...lines].map((line) => line === "+"))
    .filter((section) => section.folded)
    .map(({ start, end }) => [start, end]);

test("only long stretches away from a change fold", () => {
  expect(folds(".......+........+..........")).toEqual([
    [0, 4],
    [20, 27],
  ]);
  expect(folds(".....")).toEqual([[0, 5]]);
  expect(folds("")).toEqual([]);
});
