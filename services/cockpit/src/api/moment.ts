import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import { api, body } from "./client";
import type { paths } from "./schema";

/** A run, as it stood after the event with this sequence: its latest, or the one that the slider is on. */
export interface Moment {
  run: string;
  until: number;
}

type Call<Answer> = {
  get: { parameters: { query?: { until?: unknown } }; responses: { 200: { content: { "application/json": Answer } } } };
};
type MomentPath = { [P in keyof paths]: paths[P] extends Call<unknown> ? P : never }[keyof paths];
type AnswerOf<P extends MomentPath> = paths[P] extends Call<infer Answer> ? Answer : never;
type Extra<P extends MomentPath> = Omit<NonNullable<paths[P]["get"]["parameters"]["query"]>, "until">;

/** What a call says of a moment. The last answer stays on screen while the next is fetched. */
export function useMoment<P extends MomentPath>(
  path: P,
  { run, until }: Moment,
  extra?: Extra<P>,
): UseQueryResult<AnswerOf<P>> {
  // openapi-fetch cannot check the parameters of a path that is still generic. `MomentPath` has done so.
  const get = api.GET as (path: string, options: object) => Promise<{ data?: AnswerOf<P> }>;
  return useQuery({
    queryKey: [path, run, until, extra],
    queryFn: () => body(get(path, { params: { path: { run }, query: { ...extra, until } } })),
    placeholderData: (previous) => previous,
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 30_000,
  });
}
