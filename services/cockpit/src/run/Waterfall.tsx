/** Every event in order. A result's bar reaches back to what it answers, and any other event is a tick. */

import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { memo, useState } from "react";
import { api, body } from "../api/client";
import { Card, Fact, Facts, Loaded, Notice, Quoting } from "../ui";
import { duration, plural, timestamp } from "../ui/format";
import { useThrottled } from "../ui/hooks";
import { Listing } from "../ui/Listing";
import { LongList } from "../ui/LongList";
import type { RunEvent } from "./events";
import { toneOfAuthor } from "./StageStrip";

interface Props {
  run: string;
  events: readonly RunEvent[];
  /** The whole run's, which fixes the axis during a replay. */
  last: RunEvent;
}

export const Waterfall = memo(function Waterfall({ run, events, last }: Props) {
  // With no choice, the list follows the newest event.
  const [choice, setChoice] = useState<number | null>(null);
  const newest = events.length - 1;
  const chosen = Math.min(choice ?? newest, newest);
  const detailed = useThrottled(events[chosen] as RunEvent, 200);
  const start = events.find((event) => event.at)?.time ?? 0;
  const span = Math.max(last.time - start, 1);
  return (
    <div className="split waterfall">
      <Card title="Events" aside={plural(events.length, "event")} flush>
        <div className="long-list-head" aria-hidden>
          <div className="cells label">
            <span className="number wide-only">#</span>
            <span>Service</span>
            <span>Event</span>
            <span className="waterfall-axis">
              <span>0</span>
              <span>{duration(span / 1000 || 0)}</span>
            </span>
            <span className="number wide-only">Took</span>
          </div>
        </div>
        <LongList
          label="Events"
          className="marks-choice"
          count={events.length}
          chosen={chosen}
          onChoose={(index) => setChoice(index === newest ? null : index)}
        >
          {(index) => <Row number={index + 1} event={events[index] as RunEvent} start={start} span={span} />}
        </LongList>
      </Card>
      <Detail run={run} event={detailed} />
    </div>
  );
});

const Row = memo(({ number, event, start, span }: { number: number; event: RunEvent; start: number; span: number }) => {
  const from = Math.min(event.answers?.time ?? event.time, event.time);
  const share = (milliseconds: number) => `${Math.max(0, Math.min((100 * milliseconds) / span, 100))}%`;
  const tone = event.type === "Damage" ? "red" : toneOfAuthor(event.author);
  // A sandbox's bar has the colour of whoever it worked for.
  const barTone = tone === "grey" ? toneOfAuthor(event.answers?.author ?? "") : tone;
  return (
    <div className="cells" data-event={event.id}>
      <span className="number wide-only muted">{number}</span>
      <span className="toned" data-tone={tone}>
        {event.author}
      </span>
      <span>
        {event.type}{" "}
        <span className="muted">
          <Quoting text={event.summary || (event.answers?.summary ?? "")} />
        </span>
      </span>
      <span className="waterfall-track" data-tone={barTone}>
        <i style={{ left: share(from - start), width: share(event.time - from) }} />
      </span>
      <span className="number wide-only muted">{event.answers && duration((event.time - from) / 1000)}</span>
    </div>
  );
});

const Detail = memo(({ run, event }: { run: string; event: RunEvent }) => {
  const path = { run, sequence: event.sequence };
  const stored = useQuery({
    queryKey: ["event", path],
    queryFn: () => body(api.GET("/api/runs/{run}/events/{sequence}", { params: { path } })),
    enabled: event.at !== null,
    placeholderData: keepPreviousData,
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 30_000,
  });
  if (event.at === null)
    return (
      <Card title="A damaged event">
        <Notice tone="red">{event.summary}</Notice>
      </Card>
    );
  return (
    <Card title={event.type} aside={timestamp(event.at)}>
      <Loaded query={stored}>
        {({ digest, body: json }) => (
          <>
            <Facts>
              <Fact name="Id">
                <code>{event.id}</code>
              </Fact>
              <Fact name="Cause">
                <code>{event.cause ?? "none"}</code>
              </Fact>
              <Fact name="Digest">
                <code>{digest}</code>
              </Fact>
            </Facts>
            <Listing label="The event's body" text={json} as="prose" />
          </>
        )}
      </Loaded>
    </Card>
  );
});
