"""What the attestation of a heal or a tune says. Fields may be added, and none changes its meaning."""

import operator
from importlib import metadata
from typing import Literal

from pydantic import Field

from aegis.cases import Case, Contract
from aegis.coverage import Property, Standing
from aegis.model import Digest, Model
from aegis.observations import Device
from aegis.proofs import Claim, Proof
from aegis.report import FindingReport
from aegis.timing import Benchmark
from aegis.tuning import Tuning
from aegis.variants import Confirmed

PREDICATE_TYPE = "urn:aegis:attestation:heal:v1"
# A policy that asks for the record of a heal must not be met by that of a tune.
TUNE_PREDICATE_TYPE = "urn:aegis:attestation:tune:v1"
# How the names of source files start, among the subjects.
ORIGINAL = "original/"
PATCHED = "patched/"

# The other subjects, which lie beside the attestation.
PATCH_FILE = "fix.patch"
EVIDENCE_FILE = "evidence.json"
SOURCES_FILE = "sources.tar"
INSPECTION_FILE = "inspection.json"
SIGNED_FILES = (PATCH_FILE, EVIDENCE_FILE, SOURCES_FILE, INSPECTION_FILE)


class Witness(Model):
    case: Case
    device: Device  # where it has to run to fail


class Seeds(Model):
    attack: int  # the request's
    verification: int | None  # drawn once the patch was fixed


class Cases(Model):
    fresh: int
    compared: int
    sampled: int


class EventDigest(Model):
    id: str
    type: str
    sha256: Digest


class Heal(Model):
    run: str
    target: str
    verdict: Literal["healed", "tuned"] = "healed"
    verified_at: str
    contract: Contract
    libraries: tuple[str, ...]  # those of the source files that belong to installed libraries
    findings: tuple[FindingReport, ...]
    witnesses: dict[str, Witness]  # by the finding's id
    author: str
    repairs: tuple[str, ...]
    patch_paths: dict[str, str]  # from each patched file's name, to its path in the patch
    properties: dict[Property, Standing]
    proofs: dict[Claim, Proof]
    cases: Cases
    seeds: Seeds
    arch: str
    device: Device
    environment: dict[str, str]
    benchmark: Benchmark | None
    unchecked: tuple[str, ...]
    events: tuple[EventDigest, ...]
    # Only a tune has these. Its `repairs` are the winner's changes, and it has no findings.
    tuning: Tuning | None = Field(default=None, exclude_if=operator.not_)
    confirmation: tuple[Confirmed, ...] = Field(default=(), exclude_if=operator.not_)


def own_version() -> dict[str, str]:
    """Aegis's entry in an `environment`."""
    try:
        return {"aegis": metadata.version("aegis-triton")}
    except metadata.PackageNotFoundError:
        return {"aegis": "not installed"}
