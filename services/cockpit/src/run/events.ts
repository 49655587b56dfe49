/** A run's events, as they arrive. */

import { useRef, useState } from "react";
import type { Schemas } from "../api/client";
import { useStream } from "../api/stream";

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
  const [events, setEvents] = useState<readonly RunEvent[]>([]);
  const stream = useStream<Beat[]>(`/api/runs/${encodeURIComponent(run)}/events`, (beats) => {
    timeline.add(beats);
    setEvents([...timeline.events]);
    return isEnd(beats.at(-1));
  });
  return { events, ...stream };
}
