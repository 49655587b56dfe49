/** What several panels share. */

import type { ReactNode } from "react";
import type { Schemas } from "../api/client";
import { Choice, Empty, NotMeasured, Quoting } from "../ui";
import { useParameter } from "../ui/hooks";
import { sentence } from "./words";

/** A panel's view, or why it has none. */
export function Shown<View extends object>(props: {
  shown: View | Schemas["Absence"];
  children: (view: View) => ReactNode;
}) {
  const { shown } = props;
  if (!("title" in shown)) return <div className="stack">{props.children(shown)}</div>;
  return (
    <div className="card">
      <Empty title={shown.title}>
        <p>
          <Quoting text={sentence(shown.detail)} />
        </p>
      </Empty>
    </div>
  );
}

export const Unmeasured = ({ why }: { why: string }) => (
  <p className="panel-unmeasured">
    <NotMeasured />{" "}
    <span className="muted">
      <Quoting text={sentence(why)} />
    </span>
  </p>
);

export const Legend = ({ children }: { children: ReactNode }) => <ul className="panel-legend">{children}</ul>;

interface Picked {
  finding: number;
  case?: number;
}

/** The address keeps it, as `pick=FINDING` or `pick=FINDING.CASE`. */
export function usePicked(): [Picked, (picked: Picked) => void] {
  const [kept, keep] = useParameter("pick");
  const [, finding = 0, number] = /^(\d{1,3})(?:\.(\d))?$/.exec(kept) ?? [];
  return [
    { finding: Number(finding), case: number ? Number(number) : undefined },
    (picked) => keep(picked.case === undefined ? `${picked.finding}` : `${picked.finding}.${picked.case}`),
  ];
}

const CASE_NAMES = ["Smallest case", "Wider case"];

/** Chooses among a run's findings, and between the cases in which one was looked at. */
export function Picker({ pick, onChange }: { pick: Schemas["Pick"]; onChange: (picked: Picked) => void }) {
  return (
    <div className="row">
      {pick.findings.length > 1 && (
        <Choice
          label="Finding"
          options={pick.findings.map(({ kind, line }, number) => [number, `${kind}, line ${line}`])}
          value={pick.finding}
          onChange={(finding) => onChange({ finding })}
        />
      )}
      {pick.cases.length > 1 && (
        <Choice
          label="Case"
          options={pick.cases.map((_, number) => [number, CASE_NAMES[number]])}
          value={pick.case}
          onChange={(number) => onChange({ finding: pick.finding, case: number })}
        />
      )}
      <code className="muted">{pick.cases[pick.case]}</code>
    </div>
  );
}

/** One line of code, with its marked parts. */
export const Marked = ({ line }: { line: Schemas["CodeLine"] }) =>
  line.parts.map((part, position) => (position % 2 ? <mark key={position}>{part}</mark> : part));
