import { Gauge } from "lucide-react";
import { useMemo, useState } from "react";
import type { Schemas } from "../api/client";
import { type Moment, useMoment } from "../api/moment";
import { Card, Empty, Fact, Facts, Loaded, NotMeasured, Quoting, Readout, Readouts, Scroll } from "../ui";
import { count, dimensions, duration, figure, plural } from "../ui/format";
import { LongList } from "../ui/LongList";
import { Mark, Status, toneOf } from "../ui/Status";
import { Allocation } from "./Allocation";
import { gainAxis, lineage, type Trial } from "./search";
import "./tuning.css";

type Gain = Schemas["Gain"];
type View = Schemas["TuningView"];

const STOPS = { seconds: "out of time", trials: "out of trials", exhausted: "out of ideas" };
const MAX_INDENT = 8;

const times = (gain: number) => `${gain.toFixed(3)}×`;
const interval = (gain: Gain) => `${gain.low.toFixed(3)}–${gain.high.toFixed(3)}`;

export function Tuning(moment: Moment) {
  return (
    <Loaded query={useMoment("/api/runs/{run}/tuning", moment)}>
      {(view) =>
        view.trials.length === 0 && !view.tuning ? (
          <div className="card">
            <Empty icon={Gauge} title="No trial has finished.">
              A search begins once the original has been checked, and found correct.
            </Empty>
          </div>
        ) : (
          <>
            <Totals view={view} />
            <div className="columns">
              <Steps view={view} />
              <Allocation trials={view.trials} tallies={view.tuning?.tallies ?? []} />
            </div>
            {view.trials.length > 0 && <Lineage view={view} />}
          </>
        )
      }
    </Loaded>
  );
}

function Totals({ view: { trials, tuning, gpu } }: { view: View }) {
  const gain = tuning?.gain;
  const timed = trials.filter((trial) => trial.gain).length;
  const noGain = tuning ? "none found" : "not confirmed";
  return (
    <div className="card card-body">
      <Readouts>
        <Readout
          name="Speed-up"
          value={gain ? times(gain.value) : timed ? noGain : null}
          note={gain && `${interval(gain)} at ${figure(100 * gain.confidence)}%, ${plural(gain.rounds, "round")}`}
        />
        <Readout name="Candidates" value={count(trials.length)} note={`${count(timed)} timed`} />
        {tuning && (
          <>
            <Readout name="Trials" value={count(tuning.spent.trials)} note={`of ${count(tuning.budget.trials)}`} />
            <Readout
              name="Work"
              value={duration(tuning.spent.seconds)}
              note={`of ${duration(tuning.budget.seconds)}`}
            />
            <Readout name="Tokens" value={count(tuning.spent.tokens)} note={`of ${count(tuning.budget.tokens)}`} />
            <Readout name="Stopped" value={STOPS[tuning.stopped]} />
          </>
        )}
        {gpu && timed > 0 && <Readout name="Timed on" value={gpu} />}
      </Readouts>
    </div>
  );
}

/** An estimate and its interval, beside the line of no change. */
const Whisker = ({ gain, place, bar }: { gain: Gain; place: (gain: number) => number; bar?: boolean }) => (
  <svg className="whisker" aria-hidden>
    <line className="whisker-one" x1={`${place(1)}%`} x2={`${place(1)}%`} y2="100%" />
    {bar && <line className="whisker-bar" x1={`${place(1)}%`} x2={`${place(gain.value)}%`} y1="50%" y2="50%" />}
    <line x1={`${place(gain.low)}%`} x2={`${place(gain.high)}%`} y1="50%" y2="50%" />
    <circle cx={`${place(gain.value)}%`} cy="50%" r={3} />
  </svg>
);

function whyNoWinner({ tuning, trials, gpu }: View): string {
  if (!trials.some((trial) => trial.gain))
    return gpu ? "No candidate was timed." : "Nothing was timed. Timing a kernel takes a GPU.";
  return tuning
    ? "No gain has held up in rounds that played no part in choosing it."
    : "A gain counts only once it has been timed afresh, and the run has come to its own end.";
}

function Steps({ view }: { view: View }) {
  const { tuning, confirmation } = view;
  const steps = tuning?.lineage ?? [];
  const place = gainAxis(steps.map((step) => step.gain));
  return (
    <Card title="Gain by step" aside={steps.length > 0 && "timed afresh, each over the step before"}>
      {steps.length === 0 && (
        <Empty title={tuning ? "There is no winner." : "No winner is confirmed."}>{whyNoWinner(view)}</Empty>
      )}
      {steps.map((step) => (
        <div key={step.trial} className="tuning-step" data-tone={step.confirmed ? "green" : "grey"}>
          <span>
            <Quoting text={step.change} />{" "}
            <span className="muted">
              trial {step.trial}, {step.generator}
              {!step.confirmed && ", no gain by itself"}
            </span>
          </span>
          <Whisker gain={step.gain} place={place} bar />
          <span>
            <strong>{times(step.gain.value)}</strong> <span className="muted">{interval(step.gain)}</span>
          </span>
        </div>
      ))}
      {confirmation.length > 0 && (
        <Scroll label="The winner at each shape">
          <table>
            <thead>
              <tr>
                <th>Shape</th>
                <th className="number">Original</th>
                <th className="number">Winner</th>
              </tr>
            </thead>
            <tbody>
              {confirmation.map((row, index) => (
                <tr key={index}>
                  <td>
                    <code>{dimensions(row.dims)}</code>{" "}
                    <span className="muted">{row.unseen ? "unseen" : "seen in the search"}</span>
                  </td>
                  <td className="number">{duration(row.original_us / 1e6)}</td>
                  <td className="number">{duration(row.winner_us / 1e6)}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </Scroll>
      )}
      {tuning?.dismissed.map((sentence, index) => (
        <p key={index} className="muted">
          <Quoting text={sentence} />
        </p>
      ))}
    </Card>
  );
}

function Lineage({ view: { trials, tuning } }: { view: View }) {
  const rows = useMemo(() => lineage(trials), [trials]);
  const place = useMemo(() => gainAxis(trials.flatMap((trial) => trial.gain ?? [])), [trials]);
  const kept = new Set(tuning?.lineage.map((step) => step.trial));
  const [choice, setChoice] = useState(tuning?.lineage.at(-1)?.trial);
  const chosen = Math.max(
    0,
    rows.findIndex((row) => row.trial.number === choice),
  );
  const rowAt = (index: number) => rows[index] as (typeof rows)[number];

  function row({ trial, depth }: (typeof rows)[number]) {
    return (
      <div className="cells" data-tone={toneOf(trial.status)}>
        <span className="number muted">{trial.number}</span>
        <span
          className="lineage-change"
          style={{ paddingLeft: 14 * Math.min(depth, MAX_INDENT) }}
          data-child={depth > 0}
        >
          <Mark is={trial.status} /> {kept.has(trial.number) && <Mark is="canonical" title="in the winner" />}{" "}
          <Quoting text={trial.change} />
        </span>
        <span className="wide-only muted">{trial.generator}</span>
        <span className="wide-only">{trial.gain && <Whisker gain={trial.gain} place={place} />}</span>
        <span className="number">
          {trial.gain ? times(trial.gain.value) : <span className="muted">{trial.status}</span>}
        </span>
      </div>
    );
  }

  return (
    <div className="split lineage">
      <Card title="Lineage" aside="each is its parent and one change; these gains only guide the search" flush>
        <LongList
          label="Trials"
          className="marks-choice"
          count={rows.length}
          chosen={chosen}
          onChoose={(index) => setChoice(rowAt(index).trial.number)}
        >
          {(index) => row(rowAt(index))}
        </LongList>
      </Card>
      <Detail trial={rowAt(chosen).trial} />
    </div>
  );
}

const Detail = ({ trial }: { trial: Trial }) => (
  <Card title={`Trial ${trial.number}`} aside={<Status is={trial.status} />}>
    <p>
      <Quoting text={trial.change} />
    </p>
    <Facts>
      <Fact name="parent">{trial.parent ? `trial ${trial.parent}` : "the original"}</Fact>
      <Fact name="generator">{trial.generator}</Fact>
      <Fact name="layer">{trial.layer}</Fact>
      <Fact name="gain over parent">
        {trial.gain ? `${times(trial.gain.value)} (${interval(trial.gain)})` : <NotMeasured />}
      </Fact>
      {trial.reason && (
        <Fact name="reason">
          <Quoting text={trial.reason} />
        </Fact>
      )}
      {Object.entries(trial.costs ?? {}).map(([name, cost]) => (
        <Fact key={name} name={name}>
          {count(cost)}
        </Fact>
      ))}
    </Facts>
  </Card>
);
