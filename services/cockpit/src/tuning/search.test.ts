import { expect, test } from "vitest";
import { allocation, lineage, type Trial } from "./search";

function trial(number: number, parent: number, generator = "tiles"): Trial {
  return {
    number,
    parent,
    generator,
    layer: "kernel",
    change: "",
    status: "same",
    reason: "",
    gain: null,
    seconds: 2,
    tokens: 0,
  };
}

const outline = (trials: Trial[]) => lineage(trials).map((row) => `${"-".repeat(row.depth)}${row.trial.number}`);

test("each trial follows its parent, in whatever order they ended", () => {
  expect(outline([trial(2, 0), trial(5, 3), trial(1, 0), trial(4, 1), trial(3, 1)])).toEqual([
    "1",
    "-3",
    "--5",
    "-4",
    "2",
  ]);
});

test("a trial whose parent is not there is still listed", () => {
  expect(outline([trial(4, 3), trial(7, 7)])).toEqual(["4", "7"]);
});

test("a generator that spent without making a trial has its share", () => {
  const idle = { generator: "model.a", spent: { seconds: 9, trials: 0, tokens: 500 }, proposed: 0, faster: 0 };
  const shares = allocation([trial(1, 0), trial(2, 0)], [idle]);
  expect(shares.map(({ generator, seconds, tokens }) => [generator, seconds, tokens])).toEqual([
    ["model.a", 9, 500],
    ["tiles", 4, 0],
  ]);
});
