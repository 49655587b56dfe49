/** Every word of judgement, with the one tone and icon that it has everywhere. */

import {
  Ban,
  Check,
  CircleDashed,
  CircleHelp,
  Copy,
  Equal,
  Eye,
  FlaskConical,
  Hourglass,
  Lock,
  type LucideIcon,
  Minus,
  ShieldCheck,
  Sigma,
  Star,
  TrendingDown,
  TrendingUp,
  X,
} from "lucide-react";
import { Badge, type Tone } from "./index";

const LOOKS = {
  clean: ["green", Check],
  healed: ["blue", ShieldCheck],
  tuned: ["blue", TrendingUp],
  defective: ["red", X],
  inconclusive: ["amber", CircleHelp],
  unfinished: ["grey", CircleDashed],

  proved: ["green", Sigma],
  tested: ["blue", FlaskConical],
  refuted: ["red", X],
  unknown: ["amber", CircleHelp],

  pass: ["green", Check],
  fail: ["red", X],
  "not-applicable": ["grey", Minus],
  waived: ["grey", Ban],
  waiting: ["amber", Hourglass],
  blocked: ["grey", Lock],
  untried: ["grey", CircleDashed],

  proposed: ["grey", Hourglass],
  candidate: ["grey", CircleDashed],
  verified: ["green", Check],
  canonical: ["blue", Star],
  review: ["amber", Eye],
  rejected: ["red", X],

  faster: ["green", TrendingUp],
  same: ["grey", Equal],
  slower: ["amber", TrendingDown],
  untimed: ["grey", CircleDashed],
  duplicate: ["grey", Copy],
} satisfies Record<string, [Tone, LucideIcon]>;

export type Word = keyof typeof LOOKS;

export const toneOf = (word: Word): Tone => LOOKS[word][0];

export const Status = ({ is }: { is: Word }) => (
  <Badge tone={LOOKS[is][0]} icon={LOOKS[is][1]}>
    {is.replace("-", " ")}
  </Badge>
);

/** The icon alone, where there is no room for the word. */
export function Mark({ is, title = is }: { is: Word; title?: string }) {
  const [tone, Icon] = LOOKS[is];
  return (
    <span className="mark" data-tone={tone} role="img" aria-label={title} title={title}>
      <Icon />
    </span>
  );
}
