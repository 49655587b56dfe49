import { Cpu, Crosshair, Monitor } from "lucide-react";
import type { Schemas } from "../../api/client";
import { type Moment, useMoment } from "../../api/moment";
import { Badge, Card, Fact, Facts, Loaded, Quoting, Scroll } from "../../ui";
import { Legend, Marked, Picker, Shown, Unmeasured, usePicked } from "../parts";
import { program, shape } from "../words";
import { Lanes } from "./Lanes";
import { Tallied } from "./states";
import { TileMap } from "./TileMap";
import "./fault.css";

type View = Schemas["FaultView"];

export function Fault(moment: Moment) {
  const [picked, setPicked] = usePicked();
  const query = useMoment("/api/runs/{run}/fault", moment, picked);
  return (
    <Loaded query={query}>
      {(panel) => (
        <Shown shown={panel.shown}>
          {(view: View) => (
            <>
              <Picker pick={view.pick} onChange={setPicked} />
              <div className="panel-split">
                <Source view={view} />
                <Finding view={view} />
              </div>
              <Closeups key={`${view.pick.finding} ${view.pick.case}`} view={view} />
            </>
          )}
        </Shown>
      )}
    </Loaded>
  );
}

function Source({ view }: { view: View }) {
  const { site } = view.finding.symptom;
  return (
    <Card title="The source line" aside={<code>{`${site.file}:${site.line}`}</code>} flush>
      <Scroll label="Source">
        <pre className="fault-source panel-code" data-tone="red">
          {view.excerpt.map((line) => (
            <div key={line.number} data-marked={line.parts.length > 1}>
              <span>{line.number}</span>
              <Marked line={line} />
            </div>
          ))}
        </pre>
      </Scroll>
    </Card>
  );
}

function Finding({ view }: { view: View }) {
  const { symptom, related, evidence, signature } = view.finding;
  const kind = (
    <Badge tone="red" icon={Crosshair}>
      {symptom.kind}
    </Badge>
  );
  return (
    <Card title="The finding" aside={kind}>
      <p>
        {view.pick.case > 0 && <span className="muted">In the smallest case: </span>}
        <Quoting text={symptom.message} />
      </p>
      <Facts>
        <Fact name="In">
          <code>{symptom.site.function}</code>
        </Fact>
        <Fact name="Fails at">
          <code>{view.witness}</code>
        </Fact>
        <Fact name="Passes at">
          {view.nearest_passing ? <code>{view.nearest_passing}</code> : "no case that was run"}
        </Fact>
        {related.length > 0 && (
          <Fact name="Also">{related.map((other) => `${other.kind} at line ${other.site.line}`).join(", ")}</Fact>
        )}
        <Fact name="Reproduced">
          <Badge icon={evidence === "gpu" ? Cpu : Monitor}>on the {evidence.toUpperCase()}</Badge>
        </Fact>
        {signature && (
          <Fact name="Trap">
            <code>{signature}</code>
          </Fact>
        )}
      </Facts>
    </Card>
  );
}

function Closeups({ view }: { view: View }) {
  const { before, after } = view;
  if (typeof before === "string" && typeof after === "string") {
    return (
      <Card title="The tile and its lanes">
        <Unmeasured why={before} />
      </Card>
    );
  }
  const sides = [
    ["Before the patch", before],
    ["After the patch", after],
  ] as const;
  return (
    <>
      <Card title="The tile over its tensor" aside={<Key />}>
        <div className="columns fault-pair">
          {sides.map(([name, access]) => (
            <Tile key={name} name={name} access={access} />
          ))}
        </div>
      </Card>
      <Lanes sides={sides} arch={view.arch} />
    </>
  );
}

const Key = () => (
  <Legend>
    <li>
      <i className="fault-key-tensor" /> tensor
    </li>
    <li>
      <i className="fault-key-pin" /> offending element
    </li>
    <li>
      <i className="fault-key-cut" /> cut short
    </li>
  </Legend>
);

function Tile({ name, access }: { name: string; access: View["before"] }) {
  if (typeof access === "string") {
    return (
      <div className="fault-side">
        <h3 className="label">{name}</h3>
        <Unmeasured why={access} />
      </div>
    );
  }
  const { verb, site, tensor } = access;
  return (
    <div className="fault-side">
      <div className="fault-heading">
        <h3 className="label">{name}</h3>
        <Tallied tally={access.tally} />
      </div>
      <TileMap access={access} />
      <Facts>
        <Fact name="Access">
          <code>{verb}</code> of a tile of {shape(access.shape)}, at line {site.line}
        </Fact>
        <Fact name="Program">
          {program(access.program)} in a grid of {shape(access.grid)}
        </Fact>
        {tensor && (
          <Fact name="Tensor">
            <code>
              {tensor.dtype.replace("torch.", "")} [{tensor.shape.join(", ")}], strides [{tensor.strides.join(", ")}]
            </code>
          </Fact>
        )}
      </Facts>
    </div>
  );
}
