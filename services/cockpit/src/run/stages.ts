/** Which of the five stages a run is in, and how long each took. */

import { isEnd, type RunEvent } from "./events";

export const STAGES = ["brief", "attack", "patch", "verify", "sign"] as const;
export type StageName = (typeof STAGES)[number];
export type StageState = "waiting" | "running" | "done" | "stopped" | "skipped";

export interface Stage {
  name: StageName;
  state: StageState;
  milliseconds: number;
  /** Its last words: what it is doing, or how it came out. */
  note: string;
}

// The stage that each event hands the run to.
const HANDS_TO: Record<string, StageName | undefined> = {
  RunRequested: "brief",
  Briefed: "attack",
  AttackFinished: "patch",
  FinalistProposed: "verify",
  FinalistVetted: "patch",
  PatchProposed: "verify",
  PatchRejected: "patch",
  PatchVerified: "sign",
};
const STOPS = new Set(["StepFailed", "CancelRequested", "HealAbandoned", "Damage"]);
const QUIET = new Set(["EffectRecorded", "RunEnded"]);

const isRefusal = ({ type, summary }: RunEvent) =>
  type === "PatchRejected" || (type === "FinalistVetted" && !summary.endsWith("passed the gate"));

/** `now` is the time up to which a running stage has run. */
export function stagesOf(events: readonly RunEvent[], now: number): Stage[] {
  const stages = STAGES.map((name): Stage => ({ name, state: "waiting", milliseconds: 0, note: "" }));
  // Until something answers the request, the run is waiting for its turn, and that time is no stage's.
  if (events.length < 2) return stages;
  let current: Stage | undefined;
  let before: RunEvent | undefined;
  for (const event of events) {
    if (current?.state === "running") {
      if (before && before !== events[0]) current.milliseconds += Math.max(0, event.time - before.time);
      if (event.summary && !QUIET.has(event.type)) current.note = event.summary;
      if (STOPS.has(event.type)) current.state = "stopped";
    }
    const handed = HANDS_TO[event.type];
    const next = handed && stages[STAGES.indexOf(handed)];
    if (next && current?.state !== "stopped") {
      if (current) current.state = isRefusal(event) ? "stopped" : "done";
      current = Object.assign(next, { state: "running" });
    }
    // A check, or a target with nothing to mend, ends as soon as red has finished.
    if (isEnd(event) && current?.state === "running")
      Object.assign(current, current.note ? { state: "done" } : { state: "skipped", milliseconds: 0 });
    before = event;
  }
  if (current?.state === "running" && before) current.milliseconds += Math.max(0, now - before.time);
  return stages.map((stage) => (isEnd(before) && stage.state === "waiting" ? { ...stage, state: "skipped" } : stage));
}
