/** What was measured is filled, with a shape for each contestant. What is modelled is a hollow diamond. */

import type { Schemas } from "../../api/client";

type Contestant = Schemas["TimingView"]["contestant"];
export type Mark = Contestant | "modelled";

export const CONTESTANTS: Record<Contestant, string> = { original: "Original", patch: "Patch", pytorch: "PyTorch" };

const OUTLINES: Record<Mark, string> = {
  original: "M-4.5-4.5h9v9h-9z",
  patch: "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0",
  pytorch: "M0-5.5l5.5 10h-11z",
  modelled: "M0-5.5l5.5 5.5L0 5.5L-5.5 0z",
};

export const Shape = ({ mark, x = 0, y = 0 }: { mark: Mark; x?: number; y?: number }) => (
  <path className="speed-mark" data-mark={mark} d={OUTLINES[mark]} transform={`translate(${x} ${y})`} />
);

export const Swatch = ({ mark }: { mark: Mark }) => (
  <svg className="speed-swatch" viewBox="-7 -7 14 14" aria-hidden="true">
    <Shape mark={mark} />
  </svg>
);
