/** What each kernel asks of memory and of the ALUs, as the interpreter counted it. */

import type { Schemas } from "../../api/client";
import { Card, NotMeasured, Scroll } from "../../ui";
import { count } from "../../ui/format";

export function Traffic({ traffic, at }: { traffic: readonly Schemas["TrafficView"][]; at: string }) {
  const rows = traffic.flatMap(({ kernel, before, after }) => [
    { kernel, side: "Before", counted: before },
    { kernel, side: "After", counted: after },
  ]);
  return (
    <Card title="Bytes moved" aside={<code>{at}</code>}>
      <Scroll label="Bytes moved by each kernel">
        <table>
          <thead>
            <tr>
              <th>Kernel</th>
              <th>Version</th>
              <th className="number">Loaded</th>
              <th className="number">Stored</th>
              <th className="number">Distinct</th>
              <th className="number speed-unit">FLOPs</th>
            </tr>
          </thead>
          <tbody>
            {rows.map(({ kernel, side, counted }, number) => (
              <tr key={number}>
                <th scope="row" className="mono">
                  {kernel}
                </th>
                <td>{side}</td>
                {counted ? (
                  <Counted counted={counted} />
                ) : (
                  <td colSpan={4} className="number">
                    <NotMeasured />
                  </td>
                )}
              </tr>
            ))}
          </tbody>
        </table>
      </Scroll>
      <p className="panel-note">
        Counted by the interpreter, over all of a kernel's launches in one call. Distinct bytes are the least that DRAM
        can move.
      </p>
    </Card>
  );
}

function Counted({ counted }: { counted: Schemas["Traffic"] }) {
  const flops = Object.entries(counted.flops).map(([format, total]) => `${count(total)} ${format}`);
  return [
    count(counted.loaded_bytes),
    count(counted.stored_bytes),
    count(counted.distinct_bytes),
    flops.join(" + ") || "0",
  ].map((text, column) => (
    <td key={column} className="number">
      {text}
    </td>
  ));
}
