import { useState } from "react";
import type { Schemas } from "../../api/client";
import { type Moment, useMoment } from "../../api/moment";
import { Card, Loaded, NotMeasured, Readout, Readouts, Scroll } from "../../ui";
import { duration, figure } from "../../ui/format";
import { amount } from "../words";
import { CONTESTANTS, Swatch } from "./marks";
import { Roofline } from "./Roofline";
import { Timings } from "./Timings";
import { Traffic } from "./Traffic";
import "./speed.css";

type Panel = Schemas["SpeedPanel"];
type Point = Schemas["SpeedPoint"];

const BASES: Record<Point["basis"], string> = {
  timed:
    "Bytes are the inputs and outputs, each once. FLOPs are the reference's: matrix products in full, and one an element for an elementwise operator or a reduction. Their roof is that of the fastest format that it or the patch was seen to compute in.",
  counted:
    "Bytes and FLOPs are the patched kernel's own, counted by the interpreter in a small case that was not timed.",
};

export function Speed(moment: Moment) {
  const query = useMoment("/api/runs/{run}/speed", moment);
  return <Loaded query={query}>{(panel) => <View panel={panel} />}</Loaded>;
}

function View({ panel }: { panel: Panel }) {
  const [chosen, choose] = useState(0);
  const point = panel.points[chosen] ?? panel.points[0];
  const choice = panel.points.length > 1 && (
    <select
      className="speed-choice"
      aria-label="Work"
      value={chosen}
      onChange={(event) => choose(Number(event.target.value))}
    >
      {panel.points.map(({ basis, label }, number) => (
        <option key={number} value={number}>{`${basis === "timed" ? "Timed at" : "Counted in"} ${label}`}</option>
      ))}
    </select>
  );
  return (
    <div className="stack">
      <div className="panel-split">
        <Card title="Roofline" aside={choice}>
          <Roofline gpus={panel.gpus} chosen={panel.chosen} point={point} />
        </Card>
        <Card title="The points" aside={point && <code>{point.label}</code>}>
          <Readouts>
            <Readout name="Bytes" value={point?.bytes == null ? null : amount(point.bytes, "B")} />
            <Readout name="Arithmetic" value={point?.flops == null ? null : amount(point.flops, "FLOP")} />
            <Readout name="For each byte" value={point?.flops_per_byte && figure(point.flops_per_byte)} unit="FLOPs" />
          </Readouts>
          {point ? (
            <Points point={point} />
          ) : (
            <p className="muted">Work is counted for a verified patch that ran whole.</p>
          )}
        </Card>
      </div>
      <Timings clock={panel.clock} points={panel.points} />
      {panel.case && panel.traffic.length > 0 && <Traffic traffic={panel.traffic} at={panel.case} />}
    </div>
  );
}

function Points({ point }: { point: Point }) {
  const rows = [
    ...point.timings.map((t) => ({ ...t, mark: t.contestant, name: CONTESTANTS[t.contestant], basis: "measured" })),
    ...point.bounds.map((b) => ({ ...b, mark: "modelled" as const, name: b.gpu, basis: `modelled, ${b.bound}-bound` })),
  ];
  return (
    <>
      <Scroll label="The roofline's points">
        <table>
          <thead>
            <tr>
              <th>Point</th>
              <th>Basis</th>
              <th className="number">Time</th>
              <th className="number speed-unit">TFLOP/s</th>
            </tr>
          </thead>
          <tbody>
            {rows.map(({ mark, name, basis, microseconds, flops_per_s }) => (
              <tr key={name}>
                <th scope="row" className="speed-name">
                  <Swatch mark={mark} /> {name}
                </th>
                <td className={mark === "modelled" ? "muted" : undefined}>{basis}</td>
                <td className="number">
                  {microseconds < 1 ? `${figure(microseconds * 1e3)} ns` : duration(microseconds / 1e6)}
                </td>
                <td className="number">
                  {flops_per_s == null ? <NotMeasured /> : flops_per_s && figure(flops_per_s / 1e12)}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </Scroll>
      <p className="panel-note">
        {BASES[point.basis]} A modelled time is the least that a card's peaks allow, with no launch overhead.
        {point.flops === 0 && " With no arithmetic, this work has no place on the roofline."}
      </p>
    </>
  );
}
