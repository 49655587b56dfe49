import { expect, test } from "vitest";
import { logAxis, spaced } from "./axes";

test("an axis ends on the powers of ten around its values", () => {
  const axis = logAxis([0.03, 67], 400, 0);
  expect(axis.ticks).toEqual([0.01, 0.1, 1, 10, 100]);
  expect(axis.at(1)).toBe(200);
  expect(logAxis([10], 0, 1).ticks).toEqual([10, 100]);
});

test("labels move only as far as they must", () => {
  expect(spaced([10, 11, 60], 14)).toEqual([10, 24, 60]);
});
