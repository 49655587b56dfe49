import { CircleDashed, CircleX, ShieldCheck } from "lucide-react";
import { useState } from "react";
import type { Schemas } from "../../api/client";
import { type Moment, useMoment } from "../../api/moment";
import { Badge, Card, Choice, Fact, Facts, Loaded, Notice, Quoting } from "../../ui";
import { Shown, Unmeasured } from "../parts";
import { sentence } from "../words";
import { Counts } from "./Counts";
import { SideBySide } from "./SideBySide";
import "./patch.css";

type View = Schemas["PatchView"];
type Build = { kernel?: string; arch?: string };

const STATUSES = {
  verified: { tone: "green", icon: ShieldCheck },
  rejected: { tone: "red", icon: CircleX },
  proposed: { tone: "amber", icon: CircleDashed },
} as const;

export function Patch(moment: Moment) {
  const [build, setBuild] = useState<Build>({});
  const query = useMoment("/api/runs/{run}/patch", moment, build);
  return (
    <Loaded query={query}>
      {(panel) => (
        <Shown shown={panel.shown}>
          {(view: View) => (
            <>
              <div className="columns">
                <Repairs view={view} />
                <Compiled compiled={view.compiled} onChange={setBuild} />
              </div>
              {view.source.map((file) => (
                <Code key={file.name} title="Source" of={file.name} comparison={file} />
              ))}
              <div className="columns patch-lower">
                {view.trees.map((file) => (
                  <Code key={file.name} title="Syntax tree" of={file.name} comparison={file} nested />
                ))}
                {typeof view.compiled !== "string" && (
                  <Code
                    title="PTX"
                    of={`${view.compiled.kernel}, ${view.compiled.arch}`}
                    comparison={view.compiled.ptx}
                  />
                )}
              </div>
            </>
          )}
        </Shown>
      )}
    </Loaded>
  );
}

const Repairs = ({ view }: { view: View }) => (
  <Card title="The repairs" aside={<Badge {...STATUSES[view.status]}>{view.status}</Badge>}>
    {view.rejection && (
      <Notice tone="red">
        The gate refused it at <Quoting text={view.rejection} />
      </Notice>
    )}
    <ol className="patch-repairs">
      {view.repairs.map((repair, number) => (
        <li key={number}>
          <Quoting text={repair} />
        </li>
      ))}
    </ol>
    <Facts>
      <Fact name="Written by">{view.author}</Fact>
      <Fact name="Round">{view.round}</Fact>
    </Facts>
    <p className="panel-note panel-code" data-tone="violet">
      Below, <mark>predicates</mark> are marked: masks and conditions in the source and its tree, and in the PTX each
      guard, predicate register and <code>setp</code>. Lines of PTX that differ only in numbering count as unchanged.
    </p>
  </Card>
);

function Compiled({ compiled, onChange }: { compiled: View["compiled"]; onChange: (build: Build) => void }) {
  if (typeof compiled === "string") {
    return (
      <Card title="The compiled code">
        <Unmeasured why={compiled} />
      </Card>
    );
  }
  const { kernel, kernels, arch, archs } = compiled;
  const choices = (
    <>
      {kernels.length > 1 && (
        <select aria-label="Kernel" value={kernel} onChange={(event) => onChange({ kernel: event.target.value, arch })}>
          {kernels.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      )}
      <Choice
        label="Architecture"
        options={archs.map((name) => [name, name])}
        value={arch}
        onChange={(chosen) => onChange({ kernel, arch: chosen })}
      />
    </>
  );
  return (
    <Card title="The compiled code" aside={choices}>
      <Counts before={compiled.before} after={compiled.after} />
      <p className="panel-note">
        Compiled for <code>{compiled.case}</code>, and counted as written, not as run.{" "}
        {compiled.notes.map(sentence).join(" ")}
      </p>
    </Card>
  );
}

function Code(props: { title: string; of: string; comparison: Schemas["Comparison"]; nested?: boolean }) {
  const { title, of, comparison, nested = false } = props;
  const same = !comparison.pairs.some((pair) => pair.changed);
  return (
    <Card title={title} aside={<code>{same ? `${of}: unchanged` : of}</code>} flush>
      <SideBySide key={of} label={`${title} of ${of}`} pairs={comparison.pairs} nested={nested} />
    </Card>
  );
}
