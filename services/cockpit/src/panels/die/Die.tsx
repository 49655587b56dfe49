import { useId, useState } from "react";
import type { Schemas } from "../../api/client";
import { type Moment, useMoment } from "../../api/moment";
import { Card, Loaded, Notice, Readout, Readouts } from "../../ui";
import { count, plural } from "../../ui/format";
import { Legend, Picker, Shown, Unmeasured, usePicked } from "../parts";
import { program, sentence, shape } from "../words";
import "./die.css";

type View = Schemas["DieView"];
type Roll = Schemas["RollView"];
type Offenders = Schemas["OffenderView"];

const MAX_LISTED = 48;

export function Die(moment: Moment) {
  const [picked, setPicked] = usePicked();
  const query = useMoment("/api/runs/{run}/die", moment, picked);
  return (
    <Loaded query={query}>
      {(panel) => (
        <Shown shown={panel.shown}>
          {(view: View) => (
            <>
              {view.pick && <Picker pick={view.pick} onChange={setPicked} />}
              <Floor key={`${view.pick?.finding} ${view.pick?.case}`} view={view} />
            </>
          )}
        </Shown>
      )}
    </Loaded>
  );
}

function Floor({ view }: { view: View }) {
  const { gpu, roll, offenders } = view;
  const [chosen, choose] = useState<number>();
  if (typeof roll === "string") {
    return (
      <div className="panel-split">
        <Card title={`${gpu.name}: ${gpu.sm_count} SMs`} aside={<code>{gpu.arch}</code>}>
          <Unmeasured why={roll} />
          <div className="die-sms" role="img" aria-label={`${gpu.sm_count} SMs, none of them marked`}>
            {Array.from({ length: gpu.sm_count }, (_, id) => (
              <div key={id} data-ran="unknown">
                <small>{id}</small>
              </div>
            ))}
          </div>
        </Card>
        <Programs offenders={offenders} />
      </div>
    );
  }
  // Where only a sample was checked, or only the first are marked, an unmarked program may have offended too.
  const partial = typeof offenders !== "string" && (offenders.sampled || offenders.programs.length < offenders.count);
  const id =
    chosen ??
    Math.max(
      roll.sms.findIndex((sm) => sm.offenders.length),
      0,
    );
  return (
    <div className="panel-split">
      <Card title={`${roll.gpu}: ${roll.sms.length} SMs`} aside={<code>{gpu.arch}</code>}>
        <Sms roll={roll} chosen={id} onChoose={choose} />
        <Legend>
          <li>
            <i data-ran="offenders" /> ran offending programs, and how many
          </li>
          <li>
            <i data-ran="others" /> {partial ? "ran others, which may include offenders" : "ran only others"}
          </li>
          <li>
            <i data-ran="none" /> ran none
          </li>
        </Legend>
        {roll.trapped && (
          <Notice>
            The launch trapped, so programs that had not started never did.
            {roll.unreported > 0 && ` ${plural(roll.unreported, "offending program")} did not report.`}
          </Notice>
        )}
        <p className="panel-note">
          Measured in one more launch of this case on the GPU, with a prologue in the kernel's PTX that reports{" "}
          <code>%smid</code>. The scheduler may place programs otherwise in another launch. SMs are in order of their
          ids, not as they lie on the silicon.
        </p>
      </Card>
      <div className="stack">
        <Programs offenders={offenders} roll={roll} />
        <Chosen id={id} sm={roll.sms[id]} partial={partial} />
      </div>
    </div>
  );
}

function Sms(props: { roll: Roll; chosen: number; onChoose: (id: number) => void }) {
  const name = useId();
  return (
    <fieldset className="die-sms" aria-label="SMs">
      {props.roll.sms.map(({ programs, offenders }, id) => (
        <label key={id} data-ran={offenders.length ? "offenders" : programs ? "others" : "none"}>
          <input
            type="radio"
            name={name}
            aria-label={`SM ${id}: ${plural(programs, "program")}, ${count(offenders.length)} offending`}
            checked={id === props.chosen}
            onChange={() => props.onChoose(id)}
          />
          <small>{id}</small>
          {offenders.length > 0 && <b>{offenders.length}</b>}
        </label>
      ))}
    </fieldset>
  );
}

const Chosen = ({ id, sm, partial }: { id: number; sm: Schemas["Multiprocessor"] | undefined; partial: boolean }) =>
  sm && (
    <Card title={`SM ${id}`}>
      <Readouts>
        <Readout name="Programs" value={count(sm.programs)} />
        <Readout name="Offending" value={count(sm.offenders.length)} unit={partial ? "or more" : undefined} />
      </Readouts>
      <Listed programs={sm.offenders} total={sm.offenders.length} />
    </Card>
  );

function Programs({ offenders, roll }: { offenders: Offenders | string; roll?: Roll }) {
  if (typeof offenders === "string") {
    return (
      <Card title="The offending programs">
        <p className="muted">{sentence(offenders)}</p>
      </Card>
    );
  }
  const { grid, programs, sampled } = offenders;
  return (
    <Card title="The offending programs" aside={<code>{offenders.kernel}</code>}>
      <Readouts>
        <Readout name="Offending" value={count(offenders.count)} unit={sampled ? "or more" : undefined} />
        <Readout name="Launched" value={count(grid[0] * grid[1] * grid[2])} note={`grid ${shape(grid)}`} />
        <Readout name="Multiprocessors" value={roll?.sms.filter((sm) => sm.offenders.length).length} />
      </Readouts>
      <p className="panel-note">
        {meaning(offenders)}
        {sampled && " This case is too large to run whole, so only a sample of its programs was checked."}
        {roll && programs.length < offenders.count && ` The first ${count(programs.length)} are on the die.`}
      </p>
      <Listed programs={programs} total={offenders.count} />
    </Card>
  );
}

function meaning({ kind, element }: Offenders): string {
  if (kind === "race") return `The interpreter saw these touch ${element}, the first element that was raced for.`;
  if (kind === "wrong-result" || kind === "uninitialized")
    return `The interpreter traced ${element} to this one. Other elements may be wrong too.`;
  return "The interpreter saw a lane of each go out of bounds at the finding's access.";
}

const Listed = ({ programs, total }: { programs: readonly (readonly number[])[]; total: number }) =>
  total > 0 && (
    <ul className="die-programs mono">
      {programs.slice(0, MAX_LISTED).map((id, number) => (
        <li key={number}>{program(id)}</li>
      ))}
      {total > MAX_LISTED && <li className="muted">{count(total - MAX_LISTED)} more</li>}
    </ul>
  );
