/** The gateway's calls. Their types are made from its Python models by `npm run types`. */

import createClient from "openapi-fetch";
import type { components, paths } from "./schema";
import { setToken, token } from "./token";

export type Schemas = components["schemas"];

/** What the gateway said was wrong. Any other error means that it did not answer. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

/** Whether the same call may succeed later. `fetch` throws a TypeError when nothing answers. */
export const isPassing = (error: unknown): boolean =>
  error instanceof Refusal ? error.status >= 502 : error instanceof TypeError;

/** `fetch`, with the token. Throws unless the answer is a success. */
export async function send(request: Request): Promise<Response> {
  const sent = token();
  request.headers.set("authorization", `Bearer ${sent}`);
  const response = await fetch(request);
  if (response.ok) return response;
  if (response.status === 401 && sent === token()) setToken(null);
  const said: { message?: string } = await response.json().catch(() => ({}));
  throw new Refusal(said.message ?? `The gateway answered with status ${response.status}.`, response.status);
}

export const api = createClient<paths>({ fetch: send });

/** The body of a call's answer. */
export async function body<T>(call: Promise<{ data?: T }>): Promise<T> {
  return (await call).data as T;
}
