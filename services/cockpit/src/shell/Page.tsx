import { Radio, Unplug } from "lucide-react";
import type { ReactNode } from "react";
import type { Link } from "../api/stream";
import { Badge } from "../ui";

interface Props {
  title: string;
  fullTitle?: string;
  link?: Link;
  actions?: ReactNode;
  children?: ReactNode;
}

/** A page's heading. `children` follow the title, and `actions` stand opposite. */
export function Page(props: Props) {
  return (
    <div className="page-head">
      <title>{`${props.title} · Aegis`}</title>
      <div className="row">
        <h1 title={props.fullTitle}>{props.title}</h1>
        {props.children}
        <span role="status">
          {props.link === "live" && <Badge icon={Radio}>live</Badge>}
          {props.link === "lost" && (
            <Badge tone="amber" icon={Unplug}>
              reconnecting
            </Badge>
          )}
        </span>
      </div>
      <div className="row">{props.actions}</div>
    </div>
  );
}
