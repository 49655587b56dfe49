/** The tensor, with one program's tile drawn over it. */

import type { CSSProperties, ReactNode } from "react";
import type { Schemas } from "../../api/client";
import { count, plural } from "../../ui/format";
import { shape, through } from "../words";
import { hull, type Range, type Scale, scaleOf } from "./scale";
import { told } from "./states";

type Access = Schemas["AccessView"];

/** With more, the lines between them would hide the elements. */
const MAX_RULED = 64;

const percent = (share: number) => `${100 * share}%`;
const across = (x: Scale, [start, end]: Range) => ({
  left: percent(x.at(start)),
  width: percent(x.at(end) - x.at(start)),
});
const down = (y: Scale, [start, end]: Range) => ({
  top: percent(y.at(start)),
  height: percent(y.at(end) - y.at(start)),
});
const last = ([start, end]: Range) => through(start, end - 1);

function ruling(columns: Range, rows: Range = [0, 1]): CSSProperties {
  const cell = ([start, end]: Range) => percent(end - start <= MAX_RULED ? 1 / (end - start) : 1);
  return { backgroundSize: `${cell(columns)} ${cell(rows)}` };
}

export const TileMap = ({ access }: { access: Access }) =>
  access.plane ? <Plane access={access} plane={access.plane} /> : <Strip access={access} />;

/** A dimension line, as on a drawing. Its text slides along it, and so never leaves the figure. */
function Extent(props: { x: Scale; range: Range; side: "above" | "below"; children: ReactNode }) {
  const middle = percent((props.x.at(props.range[0]) + props.x.at(props.range[1])) / 2);
  return (
    <div className="fault-extent" data-side={props.side}>
      <span style={{ left: middle, translate: `-${middle}` }}>{props.children}</span>
      <i style={across(props.x, props.range)} />
    </div>
  );
}

/** `along` is where the tensor lies on the other axis. */
const Cuts = ({ scale, side, along }: { scale: Scale; side: "left" | "top"; along: CSSProperties }) =>
  scale.cuts.map((cut) => (
    <i key={cut} className="fault-cut" data-side={side} style={{ ...along, [side]: percent(cut) }} />
  ));

function Strip({ access }: { access: Access }) {
  const { span, pitch, filled, areas } = access.strip;
  const tile = hull(areas.map((area) => area.x));
  const x = scaleOf(tile, [0, span]);
  const drawn: Range = x.cuts.length ? [Math.max(tile[0], 0), Math.min(tile[1], span)] : [0, span];
  const holds = tile[0] <= access.offset && access.offset < tile[1];
  return (
    <figure className="fault-map">
      <div
        role="img"
        aria-label={`A tile at offsets ${last(tile)} of a tensor that spans ${count(span)}: ${told(access.tally)}`}
      >
        <Extent x={x} range={[0, span]} side="above">
          {access.argument}: {span ? last([0, span]) : "empty"}
        </Extent>
        <div className="fault-strip">
          <i className="fault-tensor" style={across(x, [0, span])} />
          {rowEnds(drawn, pitch, filled).map((gap) => (
            <i key={gap[0]} className="fault-gap" style={across(x, gap)} />
          ))}
          {areas.map((area, number) => (
            <i key={number} data-lanes={area.state} style={across(x, area.x)} />
          ))}
          <i className="fault-tile" style={{ ...across(x, tile), ...ruling(tile) }} />
          <i className="fault-edge" style={across(x, [0, span])} />
          <Cuts scale={x} side="left" along={{ height: "100%" }} />
          {holds && <i className="fault-pin" style={{ left: percent(x.at(access.offset + 0.5)) }} />}
        </div>
        <Extent x={x} range={tile} side="below">
          tile: {last(tile)}
        </Extent>
      </div>
      <figcaption className="panel-note">
        Memory, in elements from the pointer.
        {pitch && filled === pitch ? ` A row has ${count(pitch)}.` : ""}
        {pitch && filled && filled < pitch ? ` The view holds ${count(filled)} of every ${count(pitch)}.` : ""}
        {access.meant != null && ` The offset ${count(access.meant)} wrapped to ${count(access.offset)}.`}
      </figcaption>
    </figure>
  );
}

/** The gap after each row in a range, which is empty where rows touch. None if they are too many to tell apart. */
function rowEnds([start, end]: Range, pitch: number | null, filled: number | null): Range[] {
  if (!pitch || !filled || (end - start) / pitch > MAX_RULED) return [];
  const gaps: Range[] = [];
  for (let row = Math.floor(start / pitch) * pitch; row + filled < end; row += pitch)
    gaps.push([row + filled, row + pitch]);
  return gaps;
}

function Plane({ access, plane }: { access: Access; plane: Schemas["TilePlane"] }) {
  const [columns, rows] = [hull(plane.areas.map((area) => area.x)), hull(plane.areas.map((area) => area.y))];
  const [x, y] = [scaleOf(columns, [0, plane.columns]), scaleOf(rows, [0, plane.rows])];
  const box = (wide: Range, high: Range) => ({ ...across(x, wide), ...down(y, high) });
  const tensor = box([0, plane.columns], [0, plane.rows]);
  const where = `rows ${last(rows)}, columns ${last(columns)}`;
  const size = shape([plane.rows, plane.columns]);
  return (
    <figure className="fault-map">
      <div role="img" aria-label={`A tile at ${where} of a tensor of ${size}: ${told(access.tally)}`}>
        <Extent x={x} range={[0, plane.columns]} side="above">
          {access.argument}
          {plane.subscript}: {size}
        </Extent>
        <div className="fault-plane" style={{ aspectRatio: Math.min(x.length / y.length, 5) }}>
          <i className="fault-tensor" style={tensor} />
          {plane.areas.map((area, number) => (
            <i key={number} data-lanes={area.state} style={box(area.x, area.y)} />
          ))}
          <i className="fault-tile" style={{ ...box(columns, rows), ...ruling(columns, rows) }} />
          <i className="fault-edge" style={tensor} />
          <Cuts scale={x} side="left" along={down(y, [0, plane.rows])} />
          <Cuts scale={y} side="top" along={across(x, [0, plane.columns])} />
          {plane.focus && (
            <i
              className="fault-pin"
              style={{ left: percent(x.at(plane.focus[0] + 0.5)), top: percent(y.at(plane.focus[1] + 0.5)) }}
            />
          )}
        </div>
        <Extent x={x} range={columns} side="below">
          tile: {where}
        </Extent>
      </div>
      <figcaption className="panel-note">
        The tensor spans {plural(access.strip.span, "element")}.
        {plane.aliased && " An active element beyond the edge has an address inside it, in another row."}
      </figcaption>
    </figure>
  );
}
