import { expect, test } from "vitest";
import { amount } from "./words";

test("an amount that rounds up takes the next prefix", () => {
  expect([0, 512, 16_384, 999_999, 3.35e12].map((bytes) => amount(bytes, "B"))).toEqual([
    "0 B",
    "512 B",
    "16.4 kB",
    "1.00 MB",
    "3.35 TB",
  ]);
});
