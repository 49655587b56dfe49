import { useMutation } from "@tanstack/react-query";
import { Check, Gauge, History, Server, ShieldCheck, Square, Swords } from "lucide-react";
import { memo, useCallback, useMemo } from "react";
import { Link } from "wouter";
import { api, body, type Schemas } from "../api/client";
import { type Moment, useMoment } from "../api/moment";
import type { Link as Connection } from "../api/stream";
import { FleetOfRun } from "../fleet/Fleet";
import { PANELS } from "../panels";
import { Page } from "../shell/Page";
import { Trust } from "../trust/Trust";
import { Tuning } from "../tuning/Tuning";
import { Badge, Empty, Notice, Problem, Quoting } from "../ui";
import { splitPath, timestamp } from "../ui/format";
import { useParameter, useThrottled } from "../ui/hooks";
import { Status } from "../ui/Status";
import { Downloads } from "./Downloads";
import { Duel } from "./Duel";
import { isEnd, type RunEvent, useEvents } from "./events";
import type { Panel } from "./panel";
import { Replay } from "./Replay";
import { StageStrip } from "./StageStrip";
import { Waterfall } from "./Waterfall";
import "./run.css";

type Kind = Schemas["Overview"]["kind"];

// How often a moving slider, or a burst of events, has the gateway asked again.
const MOMENT_MS = 150;
// The slider moves every frame, and what it replays this often.
const REDRAW_MS = 60;

const ALL_IS_WELL = { tone: "green", icon: Check } as const;

const TRUST: Panel = { slug: "trust", title: "Trust", icon: ShieldCheck, View: Trust };
const TUNING: Panel = { slug: "tuning", title: "Tuning", icon: Gauge, View: Tuning };
const FLEET: Panel = { slug: "fleet", title: "Fleet", icon: Server, View: FleetOfRun };
const TABS: Record<Kind, Panel[]> = {
  check: [...PANELS, TRUST],
  heal: [...PANELS, TRUST],
  tune: [TUNING, ...PANELS, TRUST],
  workload: [TUNING, TRUST],
  fleet: [FLEET, TRUST],
  lessons: [TRUST],
};

export function Run({ run, tab }: { run: string; tab: string }) {
  const { events, link, error } = useEvents(run);
  if (events.length > 0) return <Replayed run={run} tab={tab} events={events} link={link} />;
  return (
    <>
      <Page title={`Run ${run}`} link={link} />
      {error ? <Problem error={error} /> : <div className="loading" aria-busy="true" />}
    </>
  );
}

function Replayed(props: { run: string; tab: string; events: readonly RunEvent[]; link: Connection }) {
  const { run, tab, events } = props;
  const [at, setAt] = useParameter("at");
  const position = /^[1-9]\d*$/.test(at) ? Math.min(Number(at), events.length) : events.length;
  const move = useCallback((to: number) => setAt(to < events.length ? String(to) : ""), [events.length, setAt]);
  const replaying = position < events.length;
  const trailing = useThrottled(position, REDRAW_MS);
  const drawn = replaying ? trailing : position;
  const shown = useMemo(() => events.slice(0, drawn), [events, drawn]);
  const moment = { run, until: useThrottled((shown.at(-1) as RunEvent).sequence, MOMENT_MS) };
  const then = useMoment("/api/runs/{run}", moment).data;
  // The heading is of the run as it is now, so that nothing above the slider moves while it is held.
  const last = events.at(-1) as RunEvent;
  const query = useMoment("/api/runs/{run}", { run, until: useThrottled(last.sequence, MOMENT_MS) });
  const cancel = useMutation({
    mutationFn: () => body(api.POST("/api/runs/{run}/cancel", { params: { path: { run } } })),
  });

  const overview = query.data;
  const ofTarget = overview !== undefined && ["check", "heal", "tune"].includes(overview.kind);
  const title = ofTarget ? splitPath(overview.title)[1] : (overview?.title ?? `Run ${run}`);
  const tabs = overview ? TABS[overview.kind] : query.error ? [TRUST] : [];
  const panel = tabs.find(({ slug }) => slug === tab);

  const actions = (
    <>
      {overview && <Downloads run={run} overview={overview} />}
      {!isEnd(last) && (
        <button type="button" onClick={() => cancel.mutate()} disabled={cancel.isPending || cancel.isSuccess}>
          <Square /> Cancel run
        </button>
      )}
    </>
  );
  return (
    <>
      <div>
        <Page title={title} fullTitle={overview?.title} link={props.link} actions={actions}>
          {overview && !replaying && <Status is={overview.verdict ?? "unfinished"} />}
          {replaying && <Badge icon={History}>replay</Badge>}
        </Page>
        <p className="run-facts muted">
          <code>{run}</code>
          {overview &&
            [overview.kind, timestamp(overview.at), overview.where].map(
              (fact, index) => fact && <span key={index}>{fact}</span>,
            )}
        </p>
      </div>
      {query.error && <Problem error={query.error} />}
      {cancel.error && <Problem error={cancel.error} />}
      <div className="card">
        {ofTarget && <StageStrip events={shown} live={!replaying} tuning={overview.kind === "tune"} />}
        <Replay events={events} position={position} onMove={move} />
      </div>
      {then?.message && (
        <Notice {...(then.verdict === "defective" || then.verdict === "inconclusive" ? {} : ALL_IS_WELL)}>
          <Quoting text={then.message} />
        </Notice>
      )}
      <nav className="tabs run-tabs" aria-label="Views of this run">
        {[{ slug: "", title: "Overview", icon: Swords }, ...tabs].map(({ slug, title, icon: Icon }) => (
          <Link
            key={slug}
            href={`/runs/${run}${slug && `/${slug}`}${replaying ? `?at=${position}` : ""}`}
            aria-current={slug === tab ? "page" : undefined}
          >
            <Icon />
            {title}
          </Link>
        ))}
      </nav>
      {tab === "" && ofTarget && then && <Duel overview={then} events={shown} />}
      {tab === "" && <Waterfall run={run} events={shown} last={last} />}
      {panel && <Steady View={panel.View} {...moment} />}
      {tab !== "" && !panel && overview && <Empty title="This run has no such view." />}
    </>
  );
}

/** A panel is drawn when its moment changes, and not for each step of the slider. */
const Steady = memo(({ View, ...moment }: Moment & Pick<Panel, "View">) => <View {...moment} />);
