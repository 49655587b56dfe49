import type { LucideIcon } from "lucide-react";
import type { ComponentType } from "react";
import type { Moment } from "../api/moment";

/** One tab of a run, at `/runs/RUN/SLUG`. */
export interface Panel {
  slug: string;
  title: string;
  icon: LucideIcon;
  View: ComponentType<Moment>;
}
