/** A run's events, as they arrive. */

import { useMemo, useRef, useState } from "react";
import type { Schemas } from "../api/client";
import { useStream } from "../api/stream";
import { useThrottled } from "../ui/hooks";

// Events come in bursts, and a burst is drawn once.
const BURST_MS = 100;

type Beat = Schemas["Beat"];

export interface RunEvent extends Beat {
  author: string;
  /** In milliseconds. A damaged event has the time of the one before. */
  time: number;
  /** The event that this one is the result of. The time between them is its author's work. */
  answers?: RunEvent;
}

export const isEnd = (event?: Beat): boolean => event?.id === "attestor.end.run";

/** With the microseconds that `Date` drops. */
const milliseconds = (at: string): number => Date.parse(at) + Number(`0.${/\.\d{3}(\d+)/.exec(at)?.[1] ?? 0}`);

export class Timeline {
  readonly events: RunEvent[] = [];
  private readonly byId = new Map<string, RunEvent>();

  add(beats: readonly Beat[]): void {
    for (const beat of beats) {
      const [author = "", topic] = beat.id.split(".");
      const time = beat.at ? milliseconds(beat.at) : (this.events.at(-1)?.time ?? Number.NaN);
      const answers = topic === "result" ? this.byId.get(beat.cause ?? "") : undefined;
      const event = { ...beat, author, time, answers };
      this.events.push(event);
      this.byId.set(event.id, event);
    }
  }
}

export function useEvents(run: string) {
  const timeline = useRef(new Timeline()).current;
  const [heard, setHeard] = useState(0);
  const stream = useStream<Beat[]>(`/api/runs/${encodeURIComponent(run)}/events`, (beats) => {
    timeline.add(beats);
    setHeard(timeline.events.length);
    return isEnd(beats.at(-1));
  });
  const trailing = useThrottled(heard, BURST_MS);
  const drawn = stream.link === "live" ? trailing : heard;
  const events: readonly RunEvent[] = useMemo(() => timeline.events.slice(0, drawn), [timeline, drawn]);
  return { events, ...stream };
}
