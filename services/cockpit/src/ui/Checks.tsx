import type { Schemas } from "../api/client";
import { Quoting } from "./index";
import { Status, type Word } from "./Status";

type Result = Schemas["CheckResult"];

export const wordOf = (result: Result): Word => (result.waived && result.status !== "pass" ? "waived" : result.status);

export const Checks = ({ results }: { results: readonly Result[] }) => (
  <ul className="checks">
    {results.map((result, index) => (
      <li key={index}>
        <Status is={wordOf(result)} />
        <strong>{result.check}</strong>
        <span className="muted">
          <Quoting text={result.evidence} />
          {result.remedy && (
            <span className="remedy">
              <Quoting text={result.remedy} />
            </span>
          )}
        </span>
      </li>
    ))}
  </ul>
);
