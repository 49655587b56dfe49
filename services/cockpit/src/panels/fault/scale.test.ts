import { expect, test } from "vitest";
import { scaleOf } from "./scale";

test("a small tensor is drawn to scale", () => {
  const scale = scaleOf([4, 12], [0, 10]);
  expect([0, 6, 12].map(scale.at)).toEqual([0, 0.5, 1]);
  expect(scale.cuts).toEqual([]);
});

test("a tile that wrapped far from its tensor stays wide, and both the gap and the tensor are cut", () => {
  const scale = scaleOf([-(2 ** 31), 100 - 2 ** 31], [0, 2 ** 31]);
  expect(scale.at(100 - 2 ** 31)).toBeCloseTo(100 / 220);
  expect(scale.at(0)).toBeCloseTo(160 / 220);
  expect(scale.cuts).toHaveLength(2);
});
