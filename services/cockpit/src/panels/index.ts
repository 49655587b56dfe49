import type { Panel } from "../run/panel";

export const PANELS: Panel[] = [];
