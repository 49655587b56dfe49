/** Red's attacks beside blue's patches. */

import { Crosshair, Wrench } from "lucide-react";
import { memo, type ReactNode } from "react";
import { Link } from "wouter";
import type { Schemas } from "../api/client";
import { Badge, Card, Empty, Fact, Facts, Quoting, type Tone } from "../ui";
import { count, dimensions, duration, plural } from "../ui/format";
import { Listing } from "../ui/Listing";
import { Status } from "../ui/Status";
import { isEnd, type RunEvent } from "./events";

type Overview = Schemas["Overview"];

const SHOWN_JOBS = 8;

export const Duel = memo(function Duel({ overview, events }: { overview: Overview; events: readonly RunEvent[] }) {
  const { findings, attempts, cases, lessons, kind } = overview;
  const mender = kind === "tune" ? "evolver" : "blue";
  return (
    <>
      <div className="columns duel">
        <Card
          title={<Side tone="red" icon={<Crosshair />} name="Red attacks" />}
          aside={cases != null && `${plural(findings.length, "finding")} in ${plural(cases, "case")}`}
          flush
        >
          <div className="ruled">
            {findings.map((finding) => (
              <Finding key={finding.id} finding={finding} />
            ))}
            <Jobs
              author="red"
              events={events}
              idle={overview.verdict ? "The run ended before red began." : "Red begins once the target has been read."}
            />
          </div>
        </Card>
        <Card
          title={
            <Side tone="blue" icon={<Wrench />} name={kind === "tune" ? "The evolver's winner" : "Blue patches"} />
          }
          aside={attempts.length > 0 && plural(attempts.length, "round")}
          flush
        >
          <div className="ruled">
            {attempts.map((attempt, index) => (
              <Attempt key={attempt.round} attempt={attempt} last={index === attempts.length - 1} />
            ))}
            <Jobs author={mender} events={events} idle={attempts.length ? "" : whyNoPatch(overview)} />
          </div>
        </Card>
      </div>
      {lessons.length > 0 && (
        <Card title="Lessons that this run recalled" flush>
          <ul className="ruled">
            {lessons.map(([id, title]) => (
              <li key={id}>
                <Link href={`/lessons?shelf=all&words=${id}`}>{title}</Link>
              </li>
            ))}
          </ul>
        </Card>
      )}
    </>
  );
});

function whyNoPatch({ kind, verdict, cases, findings }: Overview): string {
  if (kind === "check") return "A check stops at the finding. A heal goes on to a patch.";
  if (kind === "tune") return verdict ? "There was no winner." : "There is no winner yet.";
  if (cases != null && findings.length === 0) return "There is nothing to mend.";
  return verdict ? "The run ended before any patch." : "Blue begins once red has a finding.";
}

const Side = (props: { tone: Tone; icon: ReactNode; name: string }) => (
  <span className="row toned" data-tone={props.tone}>
    {props.icon}
    {props.name}
  </span>
);

function Jobs({ author, events, idle }: { author: string; events: readonly RunEvent[]; idle: string }) {
  const asked = events.filter((event) => event.author === author && event.type === "JobRequested");
  if (asked.length === 0) return idle && <Empty title={idle} />;
  const silence = isEnd(events.at(-1)) ? "no answer" : "no answer yet";
  const earlier = asked.length - SHOWN_JOBS;
  return (
    <ol className="jobs">
      {earlier > 0 && <li className="muted">{count(earlier)} earlier</li>}
      {asked.slice(-SHOWN_JOBS).map((job) => {
        const answer = events.findLast((event) => event.answers === job);
        return (
          <li key={job.id}>
            <span>{job.summary}</span>
            <span className="muted">{answer ? duration(Math.max(0, answer.time - job.time) / 1000) : silence}</span>
          </li>
        );
      })}
    </ol>
  );
}

const input = ({ dims, layout, values }: Pick<Schemas["FindingReport"], "dims" | "layout" | "values">) =>
  [dimensions(dims), layout !== "contiguous" && layout, values !== "as-given" && `${values} values`]
    .filter(Boolean)
    .join(", ");

const Finding = memo(({ finding }: { finding: Schemas["FindingReport"] }) => (
  <article className="stack">
    <h3 className="row">
      <Badge tone="red">{finding.kind}</Badge>
      <code>{`${finding.file}:${finding.line}`}</code>
      {finding.kernel && <code className="muted">{finding.kernel}</code>}
    </h3>
    <Facts>
      <Fact name="Fault">
        <Quoting text={finding.message} />
      </Fact>
      <Fact name="Fails at">
        <code>{input(finding)}</code>
      </Fact>
      {finding.nearest_passing && (
        <Fact name="Passes at">
          <code>{input(finding.nearest_passing)}</code>
        </Fact>
      )}
      <Fact name="Evidence">
        reproduced on the {finding.evidence.toUpperCase()}
        {finding.signature && `; ${finding.signature}`}
      </Fact>
    </Facts>
  </article>
));

const Attempt = memo(({ attempt, last }: { attempt: Schemas["Attempt"]; last: boolean }) => (
  <article className="stack">
    <div className="row">
      <Status is={attempt.status} />
      <h3>Patch {attempt.round}</h3>
      <span className="muted">
        by {attempt.author}. {attempt.stage && `At the ${attempt.stage} stage: `}
        <Quoting text={attempt.reason} />
      </span>
    </div>
    <ul>
      {attempt.repairs.map((repair, index) => (
        <li key={index}>
          <Quoting text={repair} />
        </li>
      ))}
    </ul>
    <details open={last}>
      <summary>Diff</summary>
      <Listing label={`Patch ${attempt.round}`} text={attempt.diff} as="diff" />
    </details>
  </article>
));
