/** Each card's roof, from its advertised peaks, and one amount of work beneath them. */

import { useCallback, useState } from "react";
import type { Schemas } from "../../api/client";
import { count, figure } from "../../ui/format";
import { Legend } from "../parts";
import { amount } from "../words";
import { logAxis, spaced } from "./axes";
import { CONTESTANTS, Shape, Swatch } from "./marks";

type Gpu = Schemas["Gpu"];

const TERA = 1e12;
const HEIGHT = 340;
const MARGIN = { top: 22, right: 20, bottom: 38, left: 44 };
const LABEL_HEIGHT = 14;
/** For the cards that the run was not for. */
const DASHES = ["6 4", "1.5 3.5", "8 3 1.5 3"];

const tick = (value: number) => (value < 1 ? String(value) : count(value));

function useWidth() {
  const [width, setWidth] = useState(0);
  const measured = useCallback((element: HTMLElement | null) => {
    if (!element) return;
    const observer = new ResizeObserver(() => setWidth(element.clientWidth));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [measured, width] as const;
}

export function Roofline(props: { gpus: readonly Gpu[]; chosen: string | null; point?: Schemas["SpeedPoint"] }) {
  const { point, chosen } = props;
  const [measured, width] = useWidth();
  const format = point?.format ?? "fp32";
  const others = props.gpus.filter((gpu) => gpu.name !== chosen);
  const roofs = props.gpus.map((gpu) => ({
    name: gpu.name,
    slope: gpu.bandwidth_bytes_per_s / TERA,
    peak: (gpu.peak_flops[format] ?? 0) / TERA,
    dashes: DASHES[others.indexOf(gpu)],
  }));
  // No arithmetic has no place on these axes.
  const intensity = point?.flops_per_byte || undefined;
  const rated = <T extends { flops_per_s: number | null }>(items: readonly T[] = []) =>
    items.flatMap((item) => (intensity && item.flops_per_s ? [{ ...item, rate: item.flops_per_s / TERA }] : []));
  const timings = rated(point?.timings).sort((a, b) => b.rate - a.rate);
  const bounds = rated(point?.bounds);

  const ridges = roofs.map((roof) => (2 * roof.peak) / roof.slope);
  const x = logAxis(
    [0.1, ...ridges, ...(intensity ? [intensity / 3, intensity * 3] : [])],
    MARGIN.left,
    width - MARGIN.right,
  );
  const heights = [...roofs.flatMap((roof) => [roof.peak, 1.2 * roof.slope * x.least]), ...timings.map((t) => t.rate)];
  const y = logAxis(heights, HEIGHT - MARGIN.bottom, MARGIN.top);
  const across = x.at(intensity ?? x.least);
  const side = across > width * 0.7 ? -1 : 1;
  const labels = spaced(
    timings.map((timing) => y.at(timing.rate) + LABEL_HEIGHT),
    LABEL_HEIGHT,
  );
  const summary = [
    `Rooflines of ${roofs.map((roof) => roof.name).join(", ")} in ${format}`,
    ...timings.map(({ contestant, rate }) => `${CONTESTANTS[contestant]}, measured: ${figure(rate)} TFLOP/s`),
    ...bounds.map(({ gpu, rate }) => `${gpu}, modelled: ${figure(rate)} TFLOP/s`),
  ];
  return (
    <div className="stack" ref={measured}>
      <svg className="speed-chart" height={HEIGHT} role="img" aria-label={summary.join(". ")}>
        {width > 0 && (
          <>
            {x.ticks.map((value) => (
              <g key={value} transform={`translate(${x.at(value)})`}>
                <line className="speed-grid" y1={y.at(y.most)} y2={y.at(y.least)} />
                <text y={y.at(y.least) + 15} textAnchor="middle">
                  {tick(value)}
                </text>
              </g>
            ))}
            {y.ticks.map((value) => (
              <g key={value} transform={`translate(0 ${y.at(value)})`}>
                <line className="speed-grid" x1={x.at(x.least)} x2={x.at(x.most)} />
                <text x={MARGIN.left - 6} y={4} textAnchor="end">
                  {tick(value)}
                </text>
              </g>
            ))}
            <text y={10}>TFLOP/s, {format}</text>
            <text x={x.at(x.most)} y={HEIGHT - 4} textAnchor="end">
              FLOPs for each byte
            </text>
            {roofs.map(({ name, slope, peak, dashes }) => {
              const start = Math.max(x.least, y.least / slope);
              const corners = [
                [start, start * slope],
                [peak / slope, peak],
                [x.most, peak],
              ] as const;
              const points = corners.map(([a, b]) => `${x.at(a)},${y.at(b)}`).join(" ");
              return <polyline key={name} className="speed-roof" points={points} strokeDasharray={dashes} />;
            })}
            {intensity && <line className="speed-guide" x1={across} x2={across} y1={y.at(y.most)} y2={y.at(y.least)} />}
            {bounds.map(({ gpu, rate }) => (
              <Shape key={gpu} mark="modelled" x={across} y={y.at(rate)} />
            ))}
            {timings.map(({ contestant, rate }, number) => (
              <g key={contestant}>
                <line className="speed-guide" x1={across} y1={y.at(rate)} x2={across + side * 24} y2={labels[number]} />
                <Shape mark={contestant} x={across} y={y.at(rate)} />
                <text
                  className="speed-label"
                  x={across + side * 28}
                  y={labels[number]}
                  dy={4}
                  textAnchor={side > 0 ? "start" : "end"}
                >
                  {CONTESTANTS[contestant]} {figure(rate)}
                </text>
              </g>
            ))}
          </>
        )}
      </svg>
      <Legend>
        {roofs.map(({ name, slope, peak, dashes }) => (
          <li key={name}>
            <svg width={24} height={8} aria-hidden="true">
              <polyline className="speed-roof" points="0,4 24,4" strokeDasharray={dashes} />
            </svg>
            {name}: {amount(slope * TERA, "B/s")}, {figure(peak)} TFLOP/s
          </li>
        ))}
      </Legend>
      <Legend>
        <li>
          <Swatch mark="patch" /> filled: measured
        </li>
        <li>
          <Swatch mark="modelled" /> hollow: modelled from advertised peaks, as the roofs are
        </li>
      </Legend>
    </div>
  );
}
