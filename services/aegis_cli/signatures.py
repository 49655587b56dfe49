"""`aegis key` and `aegis verify`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey

from aegis import attestation
from aegis.artifacts import ATTESTATION_FILE
from aegis.attestation import Envelope, Statement
from aegis.attestation.bundle import Bundle, read_signed
from aegis.attestation.predicate import ORIGINAL, PREDICATE_TYPE, TUNE_PREDICATE_TYPE
from aegis.blobs import MAX_BLOB_BYTES
from aegis.errors import BadInput, Rejected
from aegis.files import read_limited
from aegis.history.audit import Trust
from aegis.model import sha256
from aegis.settings import Settings, load_settings
from aegis.summaries import plural
from aegis_attestor.keys import Keyring
from aegis_cli.terminal import show, text, waiting

if TYPE_CHECKING:
    from aegis_cli.rerun import Rerun

_EXIT_CODES = {"repeated": 0, "failed": 1, "incomplete": 3}


@dataclass(frozen=True)
class RerunOptions:
    budget_seconds: float
    no_isolation: bool


@dataclass(frozen=True)
class _Checked:
    statement: Statement
    keyid: str
    matches: dict[str, str]
    bundle: Bundle | None


def print_keys(*, rotate: bool, every: bool, as_json: bool) -> None:
    keyring = Keyring(load_settings())
    current = (keyring.rotate() if rotate else keyring.current()).public_key()
    for key in keyring.public() if every else [current]:
        pem = attestation.public_pem(key)
        facts = {"keyid": attestation.key_id(key), "public_key": pem, "current": key == current}
        print(json.dumps(facts) if as_json else pem.rstrip())


def read_keys(files: Sequence[Path]) -> list[EllipticCurvePublicKey]:
    keys = []
    for file in files:
        pem = read_limited(file, attestation.MAX_KEY_BYTES, "a key file", pipe_ok=True)
        try:
            keys += attestation.load_public_keys(pem)
        except BadInput as error:
            raise BadInput(f"{file}: {error}") from None
    return keys


def trusted_keys(settings: Settings, files: Sequence[Path]) -> Trust:
    """Without --key, the home's own. They may not be the only true ones, since runs can be imported."""
    return Trust(read_keys(files), complete=True) if files else Trust(Keyring(settings).public())


def verify(
    given: Path, key_files: Sequence[Path], files: Sequence[Path], again: RerunOptions | None, *, as_json: bool
) -> int:
    try:
        checked = _check(given, read_keys(key_files), files, whole=again is not None)
    except Rejected as error:
        if as_json:
            print(json.dumps({"verified": False, "message": str(error)}))
        raise
    found = _rerun(checked.bundle, again) if checked.bundle and again else None
    code = _EXIT_CODES[found.outcome] if found else 0
    if as_json:
        facts = {"verified": code == 0, "keyid": checked.keyid, "files": checked.matches}
        facts["rerun"] = {"outcome": found.outcome, **asdict(found)} if found else None
        print(json.dumps(facts | {"statement": json.loads(checked.statement.to_json())}))
    else:
        _show(checked, found)
    return code


def _check(given: Path, keys: Sequence[EllipticCurvePublicKey], files: Sequence[Path], *, whole: bool) -> _Checked:
    path = given / ATTESTATION_FILE if given.is_dir() else given
    if given.is_dir() and not path.exists():
        raise BadInput(f"{given} has no {ATTESTATION_FILE}. Only the folder of a healed or tuned run has one.")
    digests = {str(file): sha256(read_limited(file, MAX_BLOB_BYTES, "an attested file")) for file in files}
    data = read_limited(path, attestation.MAX_ENVELOPE_BYTES, "an attestation", pipe_ok=True)
    key = attestation.signer(Envelope.from_json(data), keys)
    verified = attestation.verify(data, key, digests)
    if (found := verified.statement.predicate_type) not in (PREDICATE_TYPE, TUNE_PREDICATE_TYPE):
        raise Rejected(f"This is not the record of a heal: found predicate {found}, expected {PREDICATE_TYPE}.")
    beside = read_signed(path.parent, verified.statement) if whole or given.is_dir() else {}
    matches = verified.matches | {str(path.parent / name): name for name in beside}
    bundle = Bundle.of(verified.statement, beside) if whole else None
    return _Checked(verified.statement, attestation.key_id(key), matches, bundle)


def _rerun(bundle: Bundle, options: RerunOptions) -> "Rerun":
    from aegis_cli.rerun import rerun  # Only this needs a sandbox.

    settings = load_settings()
    settings = settings.model_copy(update={"no_isolation": settings.no_isolation or options.no_isolation})
    with waiting(f"repeating {plural(len(bundle.evidence), 'case')}"):
        return rerun(bundle, settings, options.budget_seconds)


def _show(checked: _Checked, found: "Rerun | None") -> None:
    predicate = checked.statement.predicate
    done = "tuned" if checked.statement.predicate_type == TUNE_PREDICATE_TYPE else "healed"
    claim = f"{predicate.get('target')} was {done} in run {predicate.get('run')}"
    if found is None or found.outcome == "repeated":
        show(text(f"Verified: {claim}", "bold green"))
    elif found.outcome == "failed":
        show(text(f"FAILED: the attestation says that {claim}, and its evidence does not hold here", "bold red"))
    else:
        show(text(f"INCOMPLETE: the attestation says that {claim}, and not all of it was repeated", "bold yellow"))
    show(text(f"  signed by {checked.keyid}"))
    for file, subject in checked.matches.items():
        show(text(f"  {file} is {subject}" + " (before the patch)" * subject.startswith(ORIGINAL)))
    if not checked.matches:
        show(text("  Only the signature was checked. Name the source or the patch to check them too."))
    if found:
        _show_rerun(found, timed=predicate.get("benchmark") is not None, tuned=done == "tuned")
    for note in unchecked if isinstance(unchecked := predicate.get("unchecked"), list) else ():
        show(text(f"  not attested: {note}", "dim"))


def _show_rerun(found: "Rerun", *, timed: bool, tuned: bool) -> None:
    show(text("  the patch gives the attested files"))
    if not tuned:
        show(text(f"  defects reproduced on the original: {found.witnesses}"))
    show(text(f"  cases passed with the patch: {found.cases}; claims proved again: {found.proofs}"))
    for failure in found.failures:
        show(text(f"  failed: {failure}", "red"))
    for gap in found.not_repeated:
        show(text(f"  not repeated: {gap}", "yellow"))
    if timed:
        show(text("  The timings are the signer's. They are not taken again.", "yellow"))
