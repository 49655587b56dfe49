import { useEffect, useRef, useState } from "react";
import { useSearchParams } from "wouter";

// Browsers limit how often an address may be replaced.
const ADDRESS_MS = 350;

/** Follows a value, changing at most once in an interval. */
export function useThrottled<T>(value: T, milliseconds: number): T {
  const [shown, setShown] = useState(value);
  const changed = useRef(Number.NEGATIVE_INFINITY);
  useEffect(() => {
    if (Object.is(value, shown)) return undefined;
    const show = () => {
      changed.current = performance.now();
      setShown(value);
    };
    const timer = setTimeout(show, Math.max(0, changed.current + milliseconds - performance.now()));
    return () => clearTimeout(timer);
  }, [value, shown, milliseconds]);
  return shown;
}

/** State that the address keeps, so that it can be shared and reloaded. The empty string leaves it out. */
export function useParameter(name: string): [string, (value: string) => void] {
  const [parameters, setParameters] = useSearchParams();
  const kept = parameters.get(name) ?? "";
  const [draft, setDraft] = useState<string | null>(null);
  useEffect(() => {
    if (draft === null) return undefined;
    const keep = () => {
      const next = new URLSearchParams(location.search);
      if (draft) next.set(name, draft);
      else next.delete(name);
      setParameters(next, { replace: true });
      setDraft(null);
    };
    const timer = setTimeout(keep, ADDRESS_MS);
    return () => clearTimeout(timer);
  }, [draft, name, setParameters]);
  return [draft ?? kept, setDraft];
}

/** The time in milliseconds, anew each second while it is wanted. */
export function useNow(ticking: boolean): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = ticking ? setInterval(() => setNow(Date.now()), 1000) : undefined;
    return () => clearInterval(timer);
  }, [ticking]);
  return now;
}
