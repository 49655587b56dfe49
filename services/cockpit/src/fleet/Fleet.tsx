import { useQuery } from "@tanstack/react-query";
import { Server, Workflow } from "lucide-react";
import { api, body } from "../api/client";
import { type Moment, useMoment } from "../api/moment";
import { useChanges } from "../api/stream";
import { Page } from "../shell/Page";
import { Card, Empty, Loaded } from "../ui";
import { BringUp } from "./BringUp";
import { Nodes } from "./Nodes";
import "./fleet.css";

/** The latest word on each node, and the latest bring-up. */
export function FleetPage() {
  const link = useChanges(["fleet"]);
  const fleet = useQuery({ queryKey: ["fleet"], queryFn: () => body(api.GET("/api/fleet")) });
  return (
    <>
      <Page title="Fleet" link={link} />
      <Loaded query={fleet}>
        {({ nodes, bring_up: bringUp }) => (
          <>
            {nodes.length > 0 ? (
              <Nodes nodes={nodes} />
            ) : (
              <Card title="Nodes">
                <Empty icon={Server} title="No node has been checked.">
                  <p>
                    The fleet acts where your credentials are, so run <code>aegis node check</code> in a terminal.
                  </p>
                </Empty>
              </Card>
            )}
            {bringUp ? (
              <BringUp bringUp={bringUp} />
            ) : (
              <Card title="Bring-up">
                <Empty icon={Workflow} title="No cluster has been planned.">
                  <p>
                    Begin with <code>aegis cluster plan FILE</code>.
                  </p>
                </Empty>
              </Card>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}

export function FleetOfRun(moment: Moment) {
  return (
    <Loaded query={useMoment("/api/runs/{run}/fleet", moment)}>
      {({ nodes, bring_up: bringUp, changes }) => (
        <>
          {nodes.length > 0 && <Nodes nodes={nodes} />}
          {bringUp && <BringUp bringUp={bringUp} />}
          {nodes.length === 0 && !bringUp && <Empty icon={Server} title="This run has reported on no node." />}
          {changes.length > 0 && (
            <Card title="Changes made" flush>
              <ul className="ruled">
                {changes.map((change, index) => (
                  <li key={index}>{change}</li>
                ))}
              </ul>
            </Card>
          )}
        </>
      )}
    </Loaded>
  );
}
