import { Card, Scroll } from "../ui";
import { count, duration } from "../ui/format";
import { allocation, type Tally, type Trial } from "./search";

export function Allocation({ trials, tallies }: { trials: readonly Trial[]; tallies: readonly Tally[] }) {
  const shares = allocation(trials, tallies);
  const seconds = shares.reduce((sum, share) => sum + share.seconds, 0);
  const last = Math.max(1, ...trials.map((trial) => trial.number));
  const marks = (some: Trial[], height: number) =>
    some.map(({ number }) => `M${number - 0.9} 10h.8v-${height}h-.8z`).join("");
  return (
    <Card title="The bandit's allocation" aside="a mark for each candidate, tall if it was faster">
      <Scroll label="Generators">
        <table className="allocation">
          <thead>
            <tr>
              <th>Generator</th>
              <th>In order</th>
              <th className="number">Faster</th>
              <th className="number">Work</th>
              <th className="number">Share</th>
              <th className="number">Tokens</th>
            </tr>
          </thead>
          <tbody>
            {shares.map((share) => {
              const faster = share.trials.filter((trial) => trial.status === "faster");
              return (
                <tr key={share.generator}>
                  <th scope="row">{share.generator}</th>
                  <td>
                    <svg viewBox={`0 0 ${last} 10`} preserveAspectRatio="none" aria-hidden>
                      <path d={marks(share.trials, 4)} fill="var(--line-strong)" />
                      <path d={marks(faster, 10)} fill="var(--green)" />
                    </svg>
                  </td>
                  <td className="number">{`${count(faster.length)} of ${count(share.trials.length)}`}</td>
                  <td className="number">{duration(share.seconds)}</td>
                  <td className="number">{Math.round((100 * share.seconds) / (seconds || 1))}%</td>
                  <td className="number">{count(share.tokens)}</td>
                </tr>
              );
            })}
          </tbody>
        </table>
      </Scroll>
    </Card>
  );
}
