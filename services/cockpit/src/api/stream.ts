/** Server-Sent Events over `fetch`, since the browser's own EventSource cannot send a token. */

import { type QueryKey, useQueryClient } from "@tanstack/react-query";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { useEffect, useEffectEvent, useState } from "react";
import { isPassing, send } from "./client";

const RETRY_MS = 1000;

export type Link = "connecting" | "live" | "lost" | "over";

interface Listener<T> {
  /** Returns true once nothing more will come. */
  onMessage: (data: T) => boolean;
  onLink: (link: Link) => void;
}

/** Hears each message once and in order, however often the connection drops. Throws if the gateway refuses it. */
async function follow<T>(path: string, listener: Listener<T>, stop: AbortSignal): Promise<void> {
  let last = "0";
  while (!stop.aborted) {
    // A browser has six connections to a host for all of its tabs, so a hidden one gives its own up.
    const hidden = new AbortController();
    const signal = AbortSignal.any([stop, hidden.signal]);
    if (document.hidden) await event("visibilitychange", stop);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal });
    try {
      const response = await send(new Request(path, { headers: { "last-event-id": last }, signal }));
      listener.onLink("live");
      const text = (response.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream());
      const reader = text.pipeThrough(new EventSourceParserStream()).getReader();
      let over = false;
      for (let next = await reader.read(); !next.done && !signal.aborted; next = await reader.read()) {
        last = next.value.id ?? last;
        over = listener.onMessage(JSON.parse(next.value.data));
      }
      if (over) return listener.onLink("over");
    } catch (error) {
      if (!signal.aborted && !isPassing(error)) throw error;
    }
    if (!signal.aborted) {
      hidden.abort();
      listener.onLink("lost");
      await new Promise((wake) => setTimeout(wake, RETRY_MS));
    }
  }
}

function event(name: string, stop: AbortSignal): Promise<unknown> {
  return new Promise((wake) => {
    document.addEventListener(name, wake, { once: true, signal: stop });
    stop.addEventListener("abort", wake, { once: true });
  });
}

export function useStream<T>(path: string, hear: (data: T) => boolean): { link: Link; error: Error | null } {
  const [link, onLink] = useState<Link>("connecting");
  const [error, setError] = useState<Error | null>(null);
  const onMessage = useEffectEvent(hear);
  useEffect(() => {
    const stop = new AbortController();
    follow<T>(path, { onMessage: (data) => onMessage(data), onLink }, stop.signal).catch(setError);
    return () => stop.abort();
  }, [path]);
  return { link, error };
}

/** Asks the queries under a key again whenever the log moves. */
export function useChanges(queryKey: QueryKey): Link {
  const queries = useQueryClient();
  return useStream("/api/changes", () => {
    void queries.invalidateQueries({ queryKey });
    return false;
  }).link;
}
