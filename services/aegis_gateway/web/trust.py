"""What a run shows of its target, and whether its record holds. All of it is read and verified anew for each call."""

from collections.abc import Iterator, Mapping, Sequence

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from fastapi import APIRouter

from aegis import attestation
from aegis.artifacts import ATTESTATION_FILE, KEY_FILE, artifacts_of
from aegis.attestation.bundle import Bundle
from aegis.attestation.predicate import SIGNED_FILES
from aegis.checks import CheckResult
from aegis.coverage import Property, Standing
from aegis.errors import AegisError, CannotCheck, Rejected
from aegis.history.audit import Audit, audit_run
from aegis.log import Record
from aegis.log.ids import REQUEST_ID
from aegis.model import Model, sha256
from aegis.proofs import Claim, Proof
from aegis.pulls import PullRequest
from aegis.report import Counts, Report
from aegis.summaries import plural
from aegis.verdicts import PATCHED, in_time
from aegis_gateway.web.context import RunId, TheCockpit, Until

_UNKNOWN_KEY = "If you trust its signer, put the key that `aegis key` prints there in AEGIS_TRUSTED_KEYS."

router = APIRouter()


class Signed(Model):
    keyid: str
    predicate_type: str
    subjects: dict[str, str]  # from name to SHA-256
    environment: dict[str, str]


class Claims(Model):
    patched: bool  # whether these are of the patched source
    properties: dict[Property, Standing]
    proofs: dict[Claim, Proof]
    cases: Counts
    unchecked: tuple[str, ...]


class TrustView(Model):
    checks: tuple[CheckResult, ...]
    claims: Claims | None = None  # None if the run has no target, or its record does not hold
    signed: Signed | None = None
    pull_request: PullRequest | None = None
    files: tuple[str, ...] = ()


@router.get("/runs/{run}/trust")
async def trust(cockpit: TheCockpit, run: RunId, until: Until = None) -> TrustView:
    desk, keys = cockpit.desk, cockpit.trusted_keys()
    first = await desk.require(run)
    entries = [first, *[e async for e in desk.log.replay(run, first.sequence) if until is None or e.sequence <= until]]
    found = await audit_run(entries, desk.blobs, keys)
    checks = list(_of_the_log(found))
    if found.problems or first.id != REQUEST_ID:
        return TrustView(checks=tuple(checks))
    records = in_time([entry for entry in entries if isinstance(entry, Record)])
    files, signed = await artifacts_of(records, desk.blobs), None
    if ATTESTATION_FILE in files:
        try:
            signed = _verify(files, records, keys, checks)
        except CannotCheck as error:
            checks.append(CheckResult(check="attestation", status="unknown", evidence=str(error)))
        except AegisError as error:
            return TrustView(checks=(*checks, CheckResult(check="attestation", status="fail", evidence=str(error))))
    report = Report.of("", records)
    claims = Claims.model_validate(dict(report, patched=report.verdict in PATCHED))
    return TrustView(
        checks=tuple(checks), claims=claims, signed=signed, pull_request=report.pull_request, files=tuple(files)
    )


def _of_the_log(found: Audit) -> Iterator[CheckResult]:
    if found.problems:
        yield from (CheckResult(check="events", status="fail", evidence=each.message) for each in found.problems)
        return
    yield _passed("events", f"{plural(found.events, 'event')} and their blobs match their digests, causes and authors.")
    if found.seals_verified:
        yield _passed("seal", "A trusted key signed exactly these events, in this order.")
    elif found.seals_unchecked:
        evidence = "It lists exactly these events, but is by a key that this cockpit does not have."
        yield CheckResult(check="seal", status="unknown", evidence=evidence, remedy=_UNKNOWN_KEY)
    else:
        yield CheckResult(check="seal", status="unknown", evidence="A run is sealed when it ends.")


def _verify(
    files: Mapping[str, bytes],
    records: Sequence[Record],
    keys: Sequence[EllipticCurvePublicKey],
    checks: list[CheckResult],
) -> Signed:
    """Adds each check that it gets through, and raises at the first that it does not."""
    key = attestation.load_public_key(files[KEY_FILE])
    named = [name for name in SIGNED_FILES if name in files]
    statement = attestation.verify(files[ATTESTATION_FILE], key, {n: sha256(files[n]) for n in named}).statement
    if key in keys:
        checks.append(_passed("signature", "A trusted key signed the attestation."))
    else:
        evidence = "It holds only under the key that came with the run, which anyone could have made."
        checks.append(CheckResult(check="signature", status="unknown", evidence=evidence, remedy=_UNKNOWN_KEY))
    checks.append(_passed("files", f"{', '.join(named)} have the digests that were signed."))

    heal = Bundle.of(statement, files).heal
    checks.append(_passed("patch", "Applied to the original, it gives the files that were signed."))

    digests = {record.id: record.digest for record in records}
    if heal.run != records[0].run or any(digests.get(event.id) != event.sha256 for event in heal.events):
        raise Rejected("The attestation names events that this run does not have.")
    checks.append(_passed("lineage", f"The {plural(len(heal.events), 'event')} that it rests on are this run's."))
    return Signed(
        keyid=attestation.key_id(key),
        predicate_type=statement.predicate_type,
        subjects={subject.name: subject.digest.get("sha256", "") for subject in statement.subject},
        environment=heal.environment,
    )


def _passed(check: str, evidence: str) -> CheckResult:
    return CheckResult(check=check, status="pass", evidence=evidence)
