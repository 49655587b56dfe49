/** Every shape that the GPU timed, with the intervals of its medians and ratios. */

import type { Schemas } from "../../api/client";
import { Card, Fact, Facts, NotMeasured, Scroll } from "../../ui";
import { figure } from "../../ui/format";
import { Unmeasured } from "../parts";
import { amount } from "../words";
import { CONTESTANTS, Swatch } from "./marks";

type Point = Schemas["SpeedPoint"];
type Timing = Schemas["TimingView"];

const micro = (value: number) => value.toFixed(value < 10 ? 2 : 1);
const ratio = ({ value, low, high }: Schemas["Ratio"]) =>
  `${value.toFixed(3)}× [${low.toFixed(3)}, ${high.toFixed(3)}]`;

export function Timings({ clock, points }: { clock: Schemas["SpeedPanel"]["clock"]; points: readonly Point[] }) {
  if (typeof clock === "string") {
    return (
      <Card title="Timings">
        <Unmeasured why={clock} />
      </Card>
    );
  }
  const timed = points.filter((point) => point.timings.length);
  const longest = Math.max(...timed.flatMap((point) => point.timings.map((t) => t.interval?.[1] ?? t.microseconds)));
  return (
    <Card title="Timings" aside={`measured on ${clock.gpu}`}>
      {timed.map((point) => (
        <Shape key={point.label} point={point} longest={longest} />
      ))}
      <p className="panel-note">
        Medians of {clock.rounds} rounds in random order, with 95% bootstrap intervals. Rates are of the inputs and
        outputs, each counted once, and of the reference's FLOPs. PyTorch is the target's <code>reference</code> as it
        is written, which need not be PyTorch's fastest way.
        {clock.noise && ` The patch against a second process of itself: ${ratio(clock.noise)}.`}
      </p>
    </Card>
  );
}

function Shape({ point, longest }: { point: Point; longest: number }) {
  const { label, timings, over_original, over_pytorch, baseline } = point;
  const absent = Object.entries(CONTESTANTS).filter(([key]) => !timings.some((timing) => timing.contestant === key));
  return (
    <div className="speed-shape">
      <h3 className="mono">{label}</h3>
      <Scroll label={`Timings at ${label}`}>
        <table className="speed-timings">
          <thead>
            <tr>
              <th>Contestant</th>
              <th className="number speed-unit">µs</th>
              <th className="number speed-interval">95% interval</th>
              <th className="speed-bars">
                <span className="unseen">Time, drawn</span>
              </th>
              <th className="number">Moves</th>
              <th className="number speed-unit">TFLOP/s</th>
            </tr>
          </thead>
          <tbody>
            {timings.map((timing) => (
              <Row key={timing.contestant} timing={timing} longest={longest} />
            ))}
            {absent.map(([key, name]) => (
              <tr key={key}>
                <th scope="row">{name}</th>
                <td colSpan={5}>
                  <NotMeasured />
                  <span className="muted">: it fails here, or could not be timed</span>
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </Scroll>
      <Facts>
        <Fact name="Patch over original">
          {over_original ? `${ratio(over_original)} of its time` : <NotMeasured />}
          {over_original && baseline !== label && (
            <span className="muted"> for each byte, against the original at {baseline}</span>
          )}
        </Fact>
        <Fact name="Patch over PyTorch">{over_pytorch ? `${ratio(over_pytorch)} of its time` : <NotMeasured />}</Fact>
      </Facts>
    </div>
  );
}

function Row({ timing, longest }: { timing: Timing; longest: number }) {
  const { contestant, microseconds, interval, bytes_per_s, flops_per_s } = timing;
  const share = (value: number) => `${(100 * value) / longest}%`;
  return (
    <tr>
      <th scope="row">
        <Swatch mark={contestant} /> {CONTESTANTS[contestant]}
      </th>
      <td className="number">
        <strong>{micro(microseconds)}</strong>
      </td>
      <td className="number">{interval ? `[${interval.map(micro).join(", ")}]` : <NotMeasured />}</td>
      <td className="speed-bars">
        <div data-mark={contestant}>
          <i style={{ width: share(microseconds) }} />
          {interval && <b style={{ left: share(interval[0]), width: share(interval[1] - interval[0]) }} />}
        </div>
      </td>
      <td className="number">{bytes_per_s == null ? <NotMeasured /> : amount(bytes_per_s, "B/s")}</td>
      <td className="number">{flops_per_s == null ? <NotMeasured /> : flops_per_s && figure(flops_per_s / 1e12)}</td>
    </tr>
  );
}
