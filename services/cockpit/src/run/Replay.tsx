import { Pause, Play, SkipForward } from "lucide-react";
import { type CSSProperties, useEffect, useState } from "react";
import { count, duration } from "../ui/format";
import type { RunEvent } from "./events";

// A replay takes about this long, however many events the run has.
const PLAY_MS = 12_000;
const TICK_MS = 200;

interface Props {
  events: readonly RunEvent[];
  /** How many of them are shown. */
  position: number;
  onMove: (position: number) => void;
}

export function Replay({ events, position, onMove }: Props) {
  const total = events.length;
  const [asked, setAsked] = useState(false);
  const playing = asked && position < total;
  if (asked && !playing) setAsked(false);
  useEffect(() => {
    const stride = Math.ceil((total * TICK_MS) / PLAY_MS);
    const timer = playing ? setTimeout(() => onMove(position + stride), TICK_MS) : undefined;
    return () => clearTimeout(timer);
  }, [playing, position, total, onMove]);

  function toggle() {
    if (position === total) onMove(1);
    setAsked(!playing);
  }

  const here = events[position - 1];
  const seconds = ((here?.time ?? 0) - (events[0]?.time ?? 0)) / 1000;
  return (
    <div className="replay">
      <button type="button" aria-label={playing ? "Pause" : "Replay"} onClick={toggle} disabled={total < 2}>
        {playing ? <Pause /> : <Play />}
      </button>
      <input
        type="range"
        aria-label="Replay position"
        aria-valuetext={`Event ${position} of ${total}: ${here?.type}`}
        min={1}
        max={total}
        value={position}
        style={{ "--played": `${(100 * (position - 1)) / (total - 1 || 1)}%` } as CSSProperties}
        onChange={(event) => onMove(event.target.valueAsNumber)}
      />
      <span className="mono muted" style={{ minWidth: `${2 * count(total).length + 11}ch` }}>
        {count(position)}/{count(total)} · {duration(Math.max(0, seconds) || 0)}
      </span>
      <button
        type="button"
        aria-label="Go to the latest event"
        onClick={() => onMove(total)}
        disabled={position === total}
      >
        <SkipForward />
      </button>
    </div>
  );
}
