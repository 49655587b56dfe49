import { useState } from "react";
import { Link } from "wouter";
import type { Schemas } from "../api/client";
import { Card, Scroll } from "../ui";
import { Checks, wordOf } from "../ui/Checks";
import { count, plural, timestamp } from "../ui/format";
import { Mark, Status } from "../ui/Status";

type Node = Schemas["FleetNode"];

const PAGE = 64;
const BLOCKING = ["fail", "unknown"];
const KEY = ["pass", "fail", "unknown", "waived", "not-applicable"] as const;
const URGENCY = { fail: 0, unknown: 1, pass: 2 };

export function Nodes({ nodes }: { nodes: readonly Node[] }) {
  const [choice, setChoice] = useState<string>();
  const [limit, setLimit] = useState(PAGE);
  const sorted = nodes.toSorted((a, b) => URGENCY[a.gate ?? "pass"] - URGENCY[b.gate ?? "pass"]);
  const chosen = sorted.find((node) => node.name === choice) ?? (sorted[0] as Node);
  const checks = [...new Set(nodes.flatMap((node) => node.results.map((result) => result.check)))];
  const passed = nodes.filter((node) => node.gate === "pass").length;
  return (
    <>
      <Card title="Nodes" aside={`${count(passed)} of ${plural(nodes.length, "node")} passed`}>
        <Scroll label="Nodes by checks">
          <table className="matrix">
            <thead>
              <tr>
                <th>Node</th>
                <th>Gate</th>
                {checks.map((check) => (
                  <th key={check} className="matrix-check">
                    <span>{check}</span>
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {sorted.slice(0, limit).map((node) => (
                <tr key={node.name}>
                  <th scope="row">
                    <button type="button" aria-pressed={node === chosen} onClick={() => setChoice(node.name)}>
                      {node.name}
                    </button>
                  </th>
                  <td>
                    <Status is={node.gate ?? "untried"} />
                  </td>
                  {checks.map((check) => {
                    const result = node.results.find((each) => each.check === check);
                    return (
                      <td key={check} className="matrix-check">
                        {result && <Mark is={wordOf(result)} title={`${wordOf(result)}: ${result.evidence}`} />}
                      </td>
                    );
                  })}
                </tr>
              ))}
            </tbody>
          </table>
        </Scroll>
        <div className="row">
          {KEY.map((word) => (
            <Status key={word} is={word} />
          ))}
          {nodes.length > limit && (
            <button type="button" onClick={() => setLimit(limit + PAGE)}>
              Show more nodes
            </button>
          )}
        </div>
      </Card>
      <Detail node={chosen} />
    </>
  );
}

function Detail({ node }: { node: Node }) {
  const blocking = node.results.filter((result) => BLOCKING.includes(wordOf(result)));
  const others = node.results.filter((result) => !blocking.includes(result));
  return (
    <Card title={node.name} aside={<Link href={`/runs/${node.run}/fleet`}>{timestamp(node.at)}</Link>}>
      {node.about && <p>{node.about}</p>}
      {blocking.length > 0 && <Checks results={blocking} />}
      {others.length > 0 && (
        <details className="fleet-others">
          <summary>{plural(others.length, "check")} with nothing to mend</summary>
          <Checks results={others} />
        </details>
      )}
    </Card>
  );
}
