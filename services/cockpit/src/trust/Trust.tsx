/** What is proved, tested and unknown; whether the record holds; and the pull request. */

import { ExternalLink, FileSignature } from "lucide-react";
import type { Schemas } from "../api/client";
import { type Moment, useMoment } from "../api/moment";
import { DownloadButton } from "../run/Downloads";
import { Badge, Card, Empty, Fact, Facts, Loaded, Quoting, Readout, Readouts } from "../ui";
import { Checks } from "../ui/Checks";
import { count, dimensions } from "../ui/format";
import { Listing } from "../ui/Listing";
import { Status, type Word } from "../ui/Status";

type Claims = Schemas["Claims"];

const MEANINGS: Record<string, string> = {
  proved: "For all of DOMAIN, by the solver.",
  tested: "In the cases that were run.",
  refuted: "A finding shows otherwise.",
  unknown: "Neither proved nor tested.",
};

export function Trust(moment: Moment) {
  return (
    <Loaded query={useMoment("/api/runs/{run}/trust", moment)}>
      {({ checks, claims, signed, pull_request: pull, files }) => (
        <>
          <div className="columns">
            {claims && <Properties claims={claims} />}
            <Card title="Verification" aside="by the gateway, from the log">
              <Checks results={checks} />
            </Card>
          </div>
          {claims && (
            <div className="columns">
              <Attestation signed={signed} />
              <div className="stack">
                <PullRequest pull={pull} />
                <Card title="Files">
                  <div className="row">
                    {files.map((name) => (
                      <DownloadButton key={name} run={moment.run} name={name} />
                    ))}
                    {files.length === 0 && <span className="muted">This run has none.</span>}
                  </div>
                </Card>
              </div>
            </div>
          )}
        </>
      )}
    </Loaded>
  );
}

function Properties({ claims }: { claims: Claims }) {
  const { properties, proofs, cases, unchecked } = claims;
  const standing = (name: string): Word => properties[name] ?? proofs[name]?.status ?? "unknown";
  return (
    <Card title="Properties" aside={claims.patched ? "of the patched source" : "of the source as it was given"}>
      <ul className="checks">
        {Object.keys({ ...properties, ...proofs }).map((name) => (
          <li key={name}>
            <Status is={standing(name)} />
            <strong>{name}</strong>
            <span className="muted">
              {MEANINGS[standing(name)]} {proofs[name]?.reason && <Quoting text={`No proof: ${proofs[name].reason}`} />}
            </span>
          </li>
        ))}
      </ul>
      <Readouts>
        <Readout name="Cases run" value={count(cases.ran)} />
        <Readout name="Compared" value={count(cases.compared)} note="with the reference" />
        <Readout name="Sampled" value={count(cases.sampled)} note="by address alone" />
      </Readouts>
      <Facts>
        {cases.compared > 0 && (
          <Fact name="Compared up to">
            <code>{dimensions(cases.compared_up_to ?? {})}</code> <span className="muted">one size at a time</span>
          </Fact>
        )}
        {unchecked.map((note, index) => (
          <Fact key={index} name="Not checked">
            <Quoting text={note} />
          </Fact>
        ))}
      </Facts>
    </Card>
  );
}

function Attestation({ signed }: { signed?: Schemas["Signed"] | null }) {
  if (!signed)
    return (
      <Card title="Attestation">
        <Empty icon={FileSignature} title="Nothing is attested.">
          Only a patch that passed the gate is, once its run has ended.
        </Empty>
      </Card>
    );
  const codes = (named: Record<string, string>) =>
    Object.entries(named).map(([name, value]) => (
      <Fact key={name} name={name}>
        <code>{value}</code>
      </Fact>
    ));
  return (
    <Card title="Attestation" aside="in-toto, in a DSSE envelope">
      <Facts>{codes({ key: signed.keyid, predicate: signed.predicate_type, ...signed.environment })}</Facts>
      <h3 className="label">Subjects, by SHA-256</h3>
      <Facts>{codes(signed.subjects)}</Facts>
      <p className="muted">
        To check it without this gateway: <code>aegis verify attestation.json --key KEY fix.patch</code>
      </p>
    </Card>
  );
}

function PullRequest({ pull }: { pull?: Schemas["PullRequest"] | null }) {
  if (!pull)
    return (
      <Card title="Pull request">
        <p className="muted">None. One is opened for a signed patch, if the run names a repository.</p>
      </Card>
    );
  const { repository, base, branch, title, message, url, status } = pull;
  return (
    <Card title="Pull request" aside={<Badge tone={status === "failed" ? "red" : "blue"}>{status}</Badge>}>
      <Facts>
        {Object.entries({ repository, base, branch, title, message }).map(
          ([name, value]) =>
            value && (
              <Fact key={name} name={name}>
                {value}
              </Fact>
            ),
        )}
      </Facts>
      {/* An imported log can hold any address. */}
      {url && /^https?:\/\//.test(url) && (
        <a className="row" href={url} target="_blank" rel="noreferrer">
          {url} <ExternalLink />
        </a>
      )}
      {pull.body && <Listing label="The pull request's text" text={pull.body} as="prose" />}
    </Card>
  );
}
