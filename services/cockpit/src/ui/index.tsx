/** The parts that every view is made of. */

import type { UseQueryResult } from "@tanstack/react-query";
import { CircleDashed, type LucideIcon, TriangleAlert } from "lucide-react";
import { type ReactNode, useId } from "react";
import { Refusal } from "../api/client";
import "./parts.css";

export type Tone = "grey" | "red" | "blue" | "green" | "amber" | "violet";

export function Card(props: { title: ReactNode; aside?: ReactNode; flush?: boolean; children: ReactNode }) {
  const id = useId();
  return (
    <section className="card" aria-labelledby={id}>
      <header>
        <h2 id={id}>{props.title}</h2>
        {props.aside && <div className="row muted">{props.aside}</div>}
      </header>
      <div className={props.flush ? undefined : "card-body stack"}>{props.children}</div>
    </section>
  );
}

export function Badge(props: { tone?: Tone; icon?: LucideIcon; children: ReactNode }) {
  return (
    <span className="badge" data-tone={props.tone ?? "grey"}>
      {props.icon && <props.icon />}
      {props.children}
    </span>
  );
}

export const Facts = ({ children }: { children: ReactNode }) => <dl className="facts">{children}</dl>;

export const Fact = ({ name, children }: { name: string; children: ReactNode }) => (
  <>
    <dt>{name}</dt>
    <dd>{children}</dd>
  </>
);

export const Readouts = ({ children }: { children: ReactNode }) => <dl className="readouts">{children}</dl>;

/** One large figure. With no value, it says that there is none. */
export function Readout(props: { name: string; value: ReactNode; unit?: string; note?: ReactNode }) {
  return (
    <div>
      <dt className="label">{props.name}</dt>
      <dd>
        {props.value == null ? <NotMeasured /> : <b>{props.value}</b>}
        {props.value != null && props.unit && <span className="muted"> {props.unit}</span>}
        {props.note && <small>{props.note}</small>}
      </dd>
    </div>
  );
}

export const NotMeasured = () => <span className="not-measured">not measured</span>;

/** Why there is nothing to show, and what to do about it. */
export function Empty(props: { icon?: LucideIcon; title: string; children?: ReactNode }) {
  const Icon = props.icon ?? CircleDashed;
  return (
    <div className="empty">
      <Icon />
      <strong>{props.title}</strong>
      {props.children && <div className="stack muted">{props.children}</div>}
    </div>
  );
}

export function Notice(props: { tone?: Tone; icon?: LucideIcon; role?: "alert" | "status"; children: ReactNode }) {
  const Icon = props.icon ?? TriangleAlert;
  return (
    <div className="notice" data-tone={props.tone ?? "amber"} role={props.role}>
      <Icon />
      <div>{props.children}</div>
    </div>
  );
}

export const Problem = ({ error }: { error: Error }) => (
  <Notice tone="red" role="alert">
    {error instanceof Refusal ? error.message : `The gateway does not answer: ${error.message}.`}
  </Notice>
);

export function Loaded<T>({ query, children }: { query: UseQueryResult<T>; children: (data: T) => ReactNode }) {
  const error = query.error ?? (query.data === undefined ? query.failureReason : null);
  if (error) return <Problem error={error} />;
  if (query.data === undefined) return <div className="loading" aria-busy="true" />;
  return children(query.data);
}

/** For what is wider than the page. The keyboard can scroll it. */
export const Scroll = ({ label, children }: { label: string; children: ReactNode }) => (
  // biome-ignore lint/a11y/useSemanticElements: a fieldset is for the controls of a form
  <div className="scroll" role="group" aria-label={label} tabIndex={0}>
    {children}
  </div>
);

/** One of a few. */
export function Choice<T extends string | number>(props: {
  label: string;
  options: readonly (readonly [value: T, text: ReactNode])[];
  value: T;
  onChange: (value: T) => void;
}) {
  const name = useId();
  return (
    <fieldset className="choice" aria-label={props.label}>
      {props.options.map(([value, text]) => (
        <label key={value}>
          <input type="radio" name={name} checked={value === props.value} onChange={() => props.onChange(value)} />
          {text}
        </label>
      ))}
    </fieldset>
  );
}

export const Field = ({ name, children }: { name: string; children: ReactNode }) => (
  // biome-ignore lint/a11y/noLabelWithoutControl: the children are the control
  <label className="field">
    <span className="label">{name}</span>
    {children}
  </label>
);

/** A sentence from the log, with what it has between backticks set as code. */
export const Quoting = ({ text }: { text: string }) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));
