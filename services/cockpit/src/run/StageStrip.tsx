import { Check, CircleDashed, LoaderCircle, type LucideIcon, Minus, X } from "lucide-react";
import { memo } from "react";
import { Quoting, type Tone } from "../ui";
import { duration } from "../ui/format";
import { useNow } from "../ui/hooks";
import { isEnd, type RunEvent } from "./events";
import { type StageName, type StageState, stagesOf } from "./stages";

const OWNERS: Record<StageName, string> = {
  brief: "oracle",
  attack: "red",
  patch: "blue",
  verify: "verifier",
  sign: "attestor",
};
const TONES: Record<string, Tone | undefined> = {
  oracle: "amber",
  red: "red",
  blue: "blue",
  evolver: "blue",
  verifier: "violet",
  attestor: "green",
};
const ICONS: Record<StageState, LucideIcon> = {
  waiting: CircleDashed,
  running: LoaderCircle,
  done: Check,
  stopped: X,
  skipped: Minus,
};

export const toneOfAuthor = (author: string): Tone => TONES[author] ?? "grey";

export const StageStrip = memo(function StageStrip(props: {
  events: readonly RunEvent[];
  live: boolean;
  tuning: boolean;
}) {
  const ticking = props.live && !isEnd(props.events.at(-1));
  const now = useNow(ticking);
  return (
    <ol className="stages" aria-label="Stages">
      {stagesOf(props.events, ticking ? now : 0).map(({ name, state, milliseconds, note }) => {
        const [title, owner] = props.tuning && name === "patch" ? ["search", "evolver"] : [name, OWNERS[name]];
        const Icon = ICONS[state];
        const begun = state !== "waiting" && state !== "skipped";
        return (
          <li key={name} data-state={state} data-tone={begun ? toneOfAuthor(owner) : "grey"}>
            <Icon className={ticking && state === "running" ? "turning" : undefined} />
            <span>
              <strong>{title}</strong> <span className="muted">{owner}</span>
              {begun && <span className="unseen">, {state}</span>}
            </span>
            <span className="muted">{begun && duration(milliseconds / 1000)}</span>
            <small title={note}>{begun ? <Quoting text={note} /> : state}</small>
          </li>
        );
      })}
    </ol>
  );
});
