/** The 32 lanes of one warp, before the patch and after it. */

import { TriangleAlert } from "lucide-react";
import { useState } from "react";
import type { Schemas } from "../../api/client";
import { Card, Choice } from "../../ui";
import { plural } from "../../ui/format";
import { Unmeasured } from "../parts";
import { through } from "../words";
import { Tallied, told } from "./states";

type Access = Schemas["AccessView"];
type Lane = Schemas["WarpLane"];

const LANES = 32;
/** With more in a lane, the lines between them would hide the elements. */
const MAX_RULED = 16;

const holder = (warp: Schemas["Warp"]) => warp.lanes.findIndex((lane) => lane.holds_focus);
const size = ({ tally }: Pick<Lane, "tally">) => tally.active + tally.masked + tally.stray;

export function Lanes({ sides, arch }: { sides: readonly (readonly [string, Access | string])[]; arch: string }) {
  const dealt = sides.map(([, access]) => (typeof access === "string" ? [] : access.warps));
  const first = dealt.find((warps) => warps.length) ?? [];
  const [chosenWarp, setWarp] = useState<number>();
  const [chosenLane, setLane] = useState<number>();
  const warp =
    chosenWarp ??
    Math.max(
      first.findIndex((each) => holder(each) >= 0),
      0,
    );
  const lane = chosenLane ?? Math.max(first[warp] ? holder(first[warp]) : 0, 0);
  const options = Array.from({ length: Math.max(...dealt.map((warps) => warps.length)) }, (_, number) => {
    const text = (
      <>
        <span className="unseen">Warp </span>
        {number}
        {dealt[0]?.[number]?.tally.stray ? (
          <TriangleAlert className="toned" data-tone="red" role="img" aria-label="out of bounds" />
        ) : null}
      </>
    );
    return [number, text] as const;
  });
  const chooser = options.length > 0 && (
    <>
      <span className="label">Warp</span>
      <Choice label="Warp" options={options} value={warp} onChange={setWarp} />
    </>
  );
  return (
    <Card title="The lanes of a warp" aside={chooser}>
      {sides.map(([name, access]) => (
        <Side key={name} name={name} access={access} warp={warp} lane={lane} onLane={setLane} />
      ))}
      {options.length > 0 && (
        <p className="panel-note">
          Each column is a lane, and holds its elements from the top in the order of its registers. Addresses and masks
          are the interpreter's. The layout is the compiler's for {arch}, read from its TTGIR.
        </p>
      )}
    </Card>
  );
}

function Side(props: {
  name: string;
  access: Access | string;
  warp: number;
  lane: number;
  onLane: (lane: number) => void;
}) {
  const { name, access, lane } = props;
  const warp = typeof access === "string" ? undefined : access.warps[props.warp];
  if (typeof access === "string" || !warp || !access.layout) {
    const why =
      typeof access === "string"
        ? access
        : access.no_layout || `this version has ${plural(access.warps.length, "warp")}`;
    return (
      <div className="fault-side">
        <h3 className="label">{name}</h3>
        <Unmeasured why={why} />
      </div>
    );
  }
  const { per_thread, threads, warps, order, sliced } = access.layout;
  const shared = warp.lanes.reduce((held, each) => held + size(each), 0) > size(warp);
  const reading = read(lane, warp.lanes[lane]);
  return (
    <div className="fault-side">
      <div className="fault-heading">
        <h3 className="label">{name}</h3>
        <Tallied tally={warp.tally} />
      </div>
      <div className="fault-lanes">
        {warp.lanes.map((each, number) => (
          <div key={number} className="fault-lane" data-chosen={number === lane} aria-hidden>
            <div style={{ backgroundSize: `100% ${size(each) <= MAX_RULED ? 100 / size(each) : 100}%` }}>
              {each.runs.map(([state, length], run) => (
                <i key={run} data-lanes={state} style={{ flexGrow: length }} />
              ))}
            </div>
            <span>{number}</span>
          </div>
        ))}
        <input
          type="range"
          aria-label={`Lane, ${name.toLowerCase()}`}
          aria-valuetext={reading}
          max={LANES - 1}
          value={lane}
          onChange={(event) => props.onLane(event.target.valueAsNumber)}
        />
      </div>
      <div className="fault-heading mono">
        <span>{reading}</span>
        <span className="muted">
          sizePerThread [{per_thread.join(", ")}] threadsPerWarp [{threads.join(", ")}] warpsPerCTA [{warps.join(", ")}]
          order [{order.join(", ")}]{sliced.map((axis) => ` slice ${axis}`)}
        </span>
      </div>
      {shared && <p className="panel-note">The tile is too small for every lane, so several hold each element.</p>}
    </div>
  );
}

function read(number: number, lane: Lane | undefined): string {
  if (!lane) return "";
  const [first, last] = [lane.first, lane.last].map((index) => `[${index.join(", ")}]`);
  const held = first === last ? first : `${plural(size(lane), "element")} from ${first} to ${last}`;
  return `Lane ${number} holds ${held}, at ${through(...lane.offsets)}: ${told(lane.tally)}`;
}
