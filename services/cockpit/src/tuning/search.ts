/** The shape of a search: who descends from whom, and where the trials went. */

import type { Schemas } from "../api/client";

export type Trial = Schemas["Trial"];
export type Tally = Schemas["Tuning"]["tallies"][number];

const BASELINE = 0;

function grouped<Key>(trials: readonly Trial[], keyOf: (trial: Trial) => Key): Map<Key, Trial[]> {
  const groups = new Map(trials.map((trial): [Key, Trial[]] => [keyOf(trial), []]));
  for (const trial of trials) groups.get(keyOf(trial))?.push(trial);
  return groups;
}

/** Each trial after its parent, with its distance from the baseline. */
export function lineage(trials: readonly Trial[]): { trial: Trial; depth: number }[] {
  const numbers = new Set(trials.map((trial) => trial.number));
  // A trial is logged when it ends, and so may be logged before its parent.
  const children = grouped(
    trials.toSorted((a, b) => b.number - a.number),
    ({ parent, number }) => (numbers.has(parent) && parent < number ? parent : BASELINE),
  );
  const below = (parent: number, depth: number) => (children.get(parent) ?? []).map((trial) => ({ trial, depth }));
  const rows = [];
  const pending = below(BASELINE, 0);
  children.delete(BASELINE);
  for (let row = pending.pop(); row; row = pending.pop()) {
    rows.push(row);
    pending.push(...below(row.trial.number, row.depth + 1));
  }
  return rows;
}

export interface Share {
  generator: string;
  trials: Trial[];
  seconds: number;
  tokens: number;
}

/** The costliest first. The final tallies also count what a generator spent without making a trial. */
export function allocation(trials: readonly Trial[], tallies: readonly Tally[]): Share[] {
  const own = grouped(trials, (trial) => trial.generator);
  const spent = new Map(tallies.map((tally) => [tally.generator, tally.spent]));
  return [...new Set([...own.keys(), ...spent.keys()])]
    .map((generator) => {
      const made = own.get(generator) ?? [];
      const total = (cost: "seconds" | "tokens") =>
        spent.get(generator)?.[cost] ?? made.reduce((sum, trial) => sum + trial[cost], 0);
      return { generator, trials: made, seconds: total("seconds"), tokens: total("tokens") };
    })
    .sort((a, b) => b.seconds - a.seconds);
}

/** Places a speed-up from 0 to 100, on a logarithmic axis that holds 1 and every interval. */
export function gainAxis(gains: readonly Schemas["Gain"][]): (gain: number) => number {
  const ends = gains.flatMap(({ low, high }) => [Math.log(low), Math.log(high)]).filter(Number.isFinite);
  const [low, high] = [Math.min(-0.02, ...ends), Math.max(0.02, ...ends)];
  return (gain) => Math.max(0, Math.min(4 + (92 * (Math.log(gain) - low)) / (high - low), 100));
}
