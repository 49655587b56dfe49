import type { Schemas } from "../../api/client";
import { count } from "../../ui/format";
import { Legend } from "../parts";

type Tally = Schemas["ElementTally"];

const NAMES: Record<keyof Tally, string> = { active: "active", masked: "masked", stray: "out of bounds" };
const STATES = Object.keys(NAMES) as (keyof Tally)[];

export const told = (tally: Tally): string =>
  STATES.filter((state) => tally[state])
    .map((state) => `${count(tally[state])} ${NAMES[state]}`)
    .join(", ");

/** The key to the textures, with how many elements have each. */
export const Tallied = ({ tally }: { tally: Tally }) => (
  <Legend>
    {STATES.map((state) => (
      <li key={state}>
        <i data-lanes={state} />
        <span>
          <b className="fault-count">{count(tally[state])}</b> {NAMES[state]}
        </span>
      </li>
    ))}
  </Legend>
);
