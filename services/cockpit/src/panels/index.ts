import { Cpu, Crosshair, Gauge, GitCompare } from "lucide-react";
import type { Panel } from "../run/panel";
import { Die } from "./die/Die";
import { Fault } from "./fault/Fault";
import { Patch } from "./patch/Patch";
import { Speed } from "./speed/Speed";
import "./panels.css";

export const PANELS: Panel[] = [
  { slug: "fault", title: "Fault", icon: Crosshair, View: Fault },
  { slug: "die", title: "Die", icon: Cpu, View: Die },
  { slug: "patch", title: "Patch", icon: GitCompare, View: Patch },
  { slug: "speed", title: "Speed", icon: Gauge, View: Speed },
];
