import { Link } from "wouter";
import type { Schemas } from "../api/client";
import { Card, Empty, Quoting, Scroll } from "../ui";
import { dimensions, plural, timestamp } from "../ui/format";
import { Mark, Status, toneOf } from "../ui/Status";

type Step = Schemas["FleetStep"];

const wordOf = (step: Step) => step.status ?? "untried";

export function BringUp({ bringUp: { run, at, title, steps, nodes } }: { bringUp: Schemas["BringUp"] }) {
  return (
    <Card title="Bring-up" aside={<Link href={`/runs/${run}/fleet`}>{`${title}, ${timestamp(at)}`}</Link>}>
      {steps.length > 0 ? <Graph steps={steps} /> : <Empty title="There is no plan yet." />}
      <ol className="checks">
        {steps.map((step) => {
          const blocks = steps.filter((other) => other.blocked_by === step.name).map((other) => other.name);
          return (
            <li key={step.name}>
              <Status is={wordOf(step)} />
              <strong>{step.name}</strong>
              <div className="muted">
                {step.blocked_by ? `by ${step.blocked_by}` : <Quoting text={step.detail} />}
                {blocks.length > 0 && <span className="remedy">It blocks {blocks.join(", ")}.</span>}
                {step.actions.length > 0 && (
                  <details>
                    <summary>{plural(step.actions.length, "planned action")}</summary>
                    {step.actions.map((action, index) => (
                      <div key={index} className="mono">
                        {action}
                      </div>
                    ))}
                  </details>
                )}
              </div>
            </li>
          );
        })}
      </ol>
      {nodes.length > 0 && (
        <Scroll label="The cluster's nodes">
          <table>
            <thead>
              <tr>
                <th>Node</th>
                <th>Validation</th>
                <th>Devices</th>
                <th>Taints</th>
              </tr>
            </thead>
            <tbody>
              {nodes.map((node) => (
                <tr key={node.name}>
                  <th scope="row">{node.name}</th>
                  <td>{node.validation}</td>
                  <td>{dimensions(node.allocatable) || "none"}</td>
                  <td>{node.taints.join(", ") || "none"}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </Scroll>
      )}
    </Card>
  );
}

/** The steps in their order, and an arc from a step to each that it blocks. The list below says the same in words. */
function Graph({ steps }: { steps: readonly Step[] }) {
  const arcs = steps.flatMap((step, to) => {
    const from = steps.findIndex((other) => other.name === step.blocked_by);
    const rise = 10 - (2 + (8 * (to - from)) / steps.length);
    return from < 0 ? [] : { to, by: steps[from] as Step, path: `M${from} 10C${from} ${rise} ${to} ${rise} ${to} 10` };
  });
  return (
    <div className="bring-up">
      {arcs.length > 0 && (
        <svg viewBox={`-0.5 2 ${steps.length} 8`} preserveAspectRatio="none" aria-hidden>
          {arcs.map(({ to, by, path }) => (
            <path key={to} d={path} data-tone={toneOf(wordOf(by))} />
          ))}
        </svg>
      )}
      <ol>
        {steps.map((step) => (
          <li key={step.name} data-tone={toneOf(wordOf(step))}>
            <span>
              <Mark is={wordOf(step)} /> {step.name}
            </span>
          </li>
        ))}
      </ol>
    </div>
  );
}
