import { useQuery } from "@tanstack/react-query";
import { Gauge } from "lucide-react";
import { Link } from "wouter";
import { api, body, type Schemas } from "../api/client";
import { useChanges } from "../api/stream";
import { Page } from "../shell/Page";
import { Empty, Loaded } from "../ui";
import { splitPath, timestamp } from "../ui/format";
import { useParameter } from "../ui/hooks";
import { Status } from "../ui/Status";
import { Tuning } from "./Tuning";

const RECENT = { mode: "tune", limit: 100 } as const;

/** The newest search, and the way to those before it. */
export function TuningPage() {
  const link = useChanges(["runs"]);
  const searches = useQuery({
    queryKey: ["runs", RECENT],
    queryFn: () => body(api.GET("/api/runs", { params: { query: RECENT } })),
  });
  return (
    <>
      <Page title="Tuning" link={link} />
      <Loaded query={searches}>{(list) => <Chosen list={list} />}</Loaded>
    </>
  );
}

function Chosen({ list: { rows, total, head } }: { list: Schemas["RunList"] }) {
  const [run, setRun] = useParameter("run");
  const row = rows.find((each) => each.run === run) ?? rows[0];
  if (!row)
    return (
      <div className="card">
        <Empty icon={Gauge} title="No search for speed yet.">
          <p>
            Start one here, or with <code>aegis tune TARGET</code> or <code>aegis tune --workload FILE</code>.
          </p>
          <Link className="button primary" href="/new?mode=tune">
            Tune a kernel
          </Link>
        </Empty>
      </div>
    );
  return (
    <>
      <div className="row">
        <select aria-label="Search" value={row.run} onChange={(event) => setRun(event.target.value)}>
          {rows.map((each) => (
            <option key={each.run} value={each.run}>{`${splitPath(each.target)[1]} · ${timestamp(each.at)}`}</option>
          ))}
        </select>
        <Status is={row.verdict ?? "unfinished"} />
        <Link href={`/runs/${row.run}/tuning`}>Open the run</Link>
        {total > rows.length && <Link href="/?mode=tune">Older searches</Link>}
      </div>
      <Tuning key={row.run} run={row.run} until={head} />
    </>
  );
}
