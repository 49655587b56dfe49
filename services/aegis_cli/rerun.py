"""`aegis verify --rerun`: repeating a verified bundle's evidence in the sandbox."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Literal

from aegis.attestation.bundle import Bundle
from aegis.attestation.predicate import own_version
from aegis.errors import BadInput, CannotCheck
from aegis.files import read_limited
from aegis.hardware import gpu_for
from aegis.jobs import Execute, Prove, Surveyed
from aegis.limits import MAX_FILE_BYTES
from aegis.model import sha256
from aegis.observations import Device, Outcome
from aegis.proving import MAX_SEEN
from aegis.settings import Settings
from aegis.sources import Installed, Source
from aegis.summaries import plural
from aegis_sandbox.jail import ForkServer
from aegis_sandbox.link import Jail
from aegis_sandbox.proving import prove
from aegis_sandbox.service import Sandbox
from aegis_sandbox.start import start_server
from aegis_sandbox.workshop import Workshop

MAX_LISTED = 8
# These describe the machine. The architecture is compared, and the card's name need not be the same.
_NOT_VERSIONS = ("isolation", "gpu")


@dataclass
class Rerun:
    witnesses: int = 0  # that failed again on the original
    cases: int = 0  # that passed again with the patch
    proofs: int = 0
    failures: list[str] = field(default_factory=list)
    not_repeated: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> Literal["failed", "incomplete", "repeated"]:
        return "failed" if self.failures else "incomplete" if self.not_repeated else "repeated"


def rerun(bundle: Bundle, settings: Settings, budget_seconds: float) -> Rerun:
    want_gpu = bundle.heal.device == "cuda"
    # On Ctrl-C the jail closes first, which ends the work. In this thread, its lanes would run every case that is left.
    with (
        ThreadPoolExecutor(1) as aside,
        start_server(settings.home, want_gpu=want_gpu, allow_unisolated=settings.no_isolation) as server,
    ):
        return aside.submit(_repeat, bundle, server, settings, budget_seconds).result()


def _repeat(bundle: Bundle, server: ForkServer, settings: Settings, budget_seconds: float) -> Rerun:
    heal, found, gpu = bundle.heal, Rerun(), gpu_for(bundle.heal.arch)
    survey = asyncio.run(Sandbox(server, settings).survey(look_for_gpu=heal.device == "cuda"))
    found.not_repeated += _other_versions(heal.environment, survey)
    deadline = time.monotonic() + budget_seconds
    blobs = {sha256(data): data for data in (*bundle.original.values(), *bundle.patched.values())}
    try:
        installed = {name: _installed_here(name, bundle, found) for name in heal.libraries}
        original, patched = (
            Source(target=heal.target, files={name: sha256(files[name]) for name in files}, installed=installed)
            for files in (bundle.original, bundle.patched)
        )
        jail = Jail.of(server, gpu, settings, deadline)
        with closing(Workshop(jail, "rerun", original, blobs)) as workshop:
            _Repetition(bundle, workshop, patched, survey.capability == gpu.capability, found).run()
    except (BadInput, CannotCheck) as error:
        found.not_repeated.append(f"the target cannot be run here: {error}")
    return found


def _other_versions(attested: Mapping[str, str], survey: Surveyed) -> Iterable[str]:
    here = own_version() | survey.environment
    for name, version in attested.items():
        found = here.get(name, "missing")
        parts = 2 if name == "python" else None
        if name not in _NOT_VERSIONS and found.split(".")[:parts] != version.split(".")[:parts]:
            yield f"the attestation is for {name} {version}, and here it is {found}"


def _installed_here(name: str, bundle: Bundle, found: Rerun) -> Installed:
    """The bundle's copy runs in place of this machine's, whichever that is. Finding it imports nothing."""
    package, *rest = PurePosixPath(name).parts
    spec = find_spec(package.removesuffix(".py"))
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    place = next((Path(place) for place in places if Path(place, *rest).is_file()), None)
    if place is None:
        raise CannotCheck(f"the patch is to {name}, and no installed library has that file.")
    data = read_limited(place.joinpath(*rest), MAX_FILE_BYTES, "a source file")
    if data not in (bundle.original[name], bundle.patched[name]):
        found.not_repeated.append(f"{name} is installed in another version, and so may be the rest of its library")
    return Installed(root=str(place.parent), original=sha256(data))


@dataclass(frozen=True)
class _Repetition:
    bundle: Bundle
    workshop: Workshop
    patched: Source
    has_gpu: bool
    found: Rerun

    def run(self) -> None:
        if self.workshop.contract() != self.bundle.heal.contract:
            self.found.failures.append("the target's DOMAIN or options are not those that were attested")
            return
        self._witnesses()
        passed = self._cases("cpu")
        self._cases("cuda")
        if not self.found.failures:
            self._proofs(passed)

    def _witnesses(self) -> None:
        for finding in self.bundle.heal.findings:
            witness = self.bundle.heal.witnesses[finding.id]
            what = f"the witness of the {finding.kind} at {finding.file}:{finding.line}"
            if witness.device == "cuda" and not self.has_gpu:
                self.found.not_repeated.append(f"{what} needs an {self.bundle.heal.arch} GPU")
                continue
            (outcome,) = self.workshop.execute(Execute(cases=(witness.case,), device=witness.device)).outcomes
            if any(symptom.kind == finding.kind for symptom in outcome.symptoms):
                self.found.witnesses += 1
            elif outcome.status == "skipped":
                self.found.not_repeated.append(f"{what} was not run: {outcome.note}")
            else:
                self.found.failures.append(f"{what} does not show it on the original, at {witness.case}")

    def _cases(self, device: Device) -> list[Outcome]:
        """Returns those that passed."""
        attested = [outcome for outcome in self.bundle.evidence if outcome.device == device and outcome.status == "ran"]
        if not attested:
            return []
        if device == "cuda" and not self.has_gpu:
            self.found.not_repeated.append(f"{plural(len(attested), 'case')} ran on an {self.bundle.heal.arch} GPU")
            return []
        job = Execute(cases=tuple(outcome.case for outcome in attested), source=self.patched, device=device)
        passed, failures, gaps = [], [], []
        for then, now in zip(attested, self.workshop.execute(job).outcomes, strict=True):
            if now.primary:
                failures.append(_fault(now))
            elif now.status == "skipped" or (now.status == "ran" and then.compared and not now.compared):
                gaps.append(now)
            elif now.status == "refused" or (then.launches and not now.launches):
                failures.append(f"the patch launches no kernel at {now.case}")
            else:
                passed.append(now)
        self.found.cases += len(passed)
        self.found.failures += _first(failures)
        if gaps:
            reason = gaps[0].note or "its results were not compared"
            self.found.not_repeated.append(f"{plural(len(gaps), 'case')}, such as {gaps[0].case}: {reason}")
        return passed

    def _proofs(self, passed: Sequence[Outcome]) -> None:
        claims = [claim for claim, proof in self.bundle.heal.proofs.items() if proof.status == "proved"]
        if not claims:
            return
        seen = tuple(outcome for outcome in passed if not outcome.case.trials)[:MAX_SEEN]
        proved = prove(self.workshop, Prove(source=self.patched, seen=seen))
        self.found.failures += _first([_fault(outcome) for outcome in proved.outcomes if outcome.primary])
        for claim in claims:
            if (proof := proved.proofs.get(claim)) and proof.status == "proved":
                self.found.proofs += 1
            else:
                self.found.not_repeated.append(f"the proof of {claim}: {proof.reason if proof else 'it was not tried'}")


def _fault(outcome: Outcome) -> str:
    assert outcome.primary
    return f"the patch fails at {outcome.case}: {outcome.primary.kind}: {outcome.primary.message}"


def _first(lines: list[str]) -> list[str]:
    return lines if len(lines) <= MAX_LISTED else [*lines[:MAX_LISTED], f"and {len(lines) - MAX_LISTED} more"]
