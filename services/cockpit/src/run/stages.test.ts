import { expect, test } from "vitest";
import { Timeline } from "./events";
import { stagesOf } from "./stages";

const START = Date.UTC(2027, 0, 1);

/** One event a second, each of which says its own type. */
function eventsOf(types: string) {
  const timeline = new Timeline();
  timeline.add(
    types.split(" ").map((type, sequence) => ({
      sequence,
      type,
      id: type === "RunEnded" ? "attestor.end.run" : `service.result.${sequence}`,
      cause: null,
      at: new Date(START + 1000 * sequence).toISOString(),
      summary: type,
    })),
  );
  return timeline.events;
}

const ATTACKED = "RunRequested Briefed AttackFinished";

test.each([
  ["RunRequested", "waiting waiting waiting waiting waiting"],
  ["RunRequested JobRequested", "running waiting waiting waiting waiting"],
  [`${ATTACKED} FinalistProposed`, "done done done running waiting"],
  [`${ATTACKED} FinalistProposed FinalistVetted TuneAbandoned RunEnded`, "done done done stopped skipped"],
  [`${ATTACKED} RunEnded`, "done done skipped skipped skipped"],
  [`${ATTACKED} PatchProposed PatchRejected`, "done done running stopped waiting"],
  [`${ATTACKED} PatchProposed PatchRejected PatchProposed PatchVerified Attested RunEnded`, "done done done done done"],
  [`${ATTACKED} JobRequested HealAbandoned RunEnded`, "done done stopped skipped skipped"],
  [`${ATTACKED} SearchFinished TuneAbandoned RunEnded`, "done done done skipped skipped"],
  ["RunRequested Briefed CancelRequested AttackFinished RunEnded", "done stopped skipped skipped skipped"],
])("%s leaves the stages %s", (types, states) => {
  expect(stagesOf(eventsOf(types), 0).map((stage) => stage.state)).toEqual(states.split(" "));
});

test("a stage's time is summed over its rounds, and runs on while it is live", () => {
  const events = eventsOf(`${ATTACKED} PatchProposed PatchRejected JobRequested PatchProposed`);
  expect(stagesOf(events, START + 6500).map((stage) => stage.milliseconds)).toEqual([0, 1000, 3000, 1500, 0]);
});

test("a finalist's time in the gate is the verifier's", () => {
  const events = eventsOf(`${ATTACKED} FinalistProposed JobRequested FinalistVetted SearchFinished`);
  Object.assign(events[5] ?? {}, { summary: "trial 7 passed the gate" });
  expect(stagesOf(events, 0)[3]).toMatchObject({ state: "done", milliseconds: 2000 });
});

test("a result is timed from its cause, to the microsecond", () => {
  const timeline = new Timeline();
  const beat = { type: "", summary: "", sequence: 1, cause: null };
  timeline.add([{ ...beat, id: "red.job-local.a", at: "2027-01-01T00:00:00.000100+00:00" }]);
  timeline.add([{ ...beat, id: "sandbox.result.b", cause: "red.job-local.a", at: "2027-01-01T00:00:00.002600+00:00" }]);
  const answer = timeline.events[1];
  expect((answer?.time ?? 0) - (answer?.answers?.time ?? 0)).toBeCloseTo(2.5);
});
