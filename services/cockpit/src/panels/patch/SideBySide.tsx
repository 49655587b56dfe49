/** Two versions of some code, line beside line. Where that does not fit, a changed line comes above its successor. */

import { UnfoldVertical } from "lucide-react";
import { memo, useState } from "react";
import type { Schemas } from "../../api/client";
import { Scroll } from "../../ui";
import { plural } from "../../ui/format";
import { Marked } from "../parts";
import { sections } from "./folding";

type Pair = Schemas["CodePair"];

const depth = (pair: Pair) => (pair.after ?? pair.before)?.parts.join("").search(/\S/) ?? 0;

export const SideBySide = memo(
  ({ label, pairs, nested }: { label: string; pairs: readonly Pair[]; nested: boolean }) => (
    <div className="patch-sides panel-code mono" data-tone="violet">
      <div className="patch-pair patch-names label" aria-hidden>
        <span>Before</span>
        <span>After</span>
      </div>
      <Scroll label={label}>
        {sections(
          pairs.map((pair) => pair.changed),
          nested ? pairs.map(depth) : [],
        ).map(({ start, end, folded }) => (
          <Section key={`${start} ${end}`} pairs={pairs.slice(start, end)} folded={folded} />
        ))}
      </Scroll>
    </div>
  ),
);

function Section({ pairs, folded }: { pairs: readonly Pair[]; folded: boolean }) {
  const [opened, setOpened] = useState(false);
  return (
    <>
      {folded && (
        <button type="button" className="patch-fold" aria-expanded={opened} onClick={() => setOpened(!opened)}>
          <UnfoldVertical />
          {plural(pairs.length, "unchanged line")}
        </button>
      )}
      {(opened || !folded) &&
        pairs.map((pair, number) => (
          <div key={number} className="patch-pair" data-changed={pair.changed}>
            <Half line={pair.before} sign={pair.changed ? "-" : " "} />
            <Half line={pair.after} sign={pair.changed ? "+" : " "} />
          </div>
        ))}
    </>
  );
}

const Half = ({ line, sign }: { line: Pair["before"]; sign: string }) =>
  line ? (
    <div data-sign={sign}>
      <span>{`${line.number} ${sign}`}</span>
      <code>
        <Marked line={line} />
      </code>
    </div>
  ) : (
    <div />
  );
