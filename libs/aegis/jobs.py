"""The work that a service can ask of the sandbox, and the answers."""

import operator
from functools import cache
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from aegis.blobs import BlobReader
from aegis.cases import Case, Contract
from aegis.closeups import Closeup, Subject
from aegis.hardware import Gpu
from aegis.inspection import Build, Version
from aegis.model import Model
from aegis.observations import Compiled, Device, Outcome
from aegis.proofs import Claim, Proof
from aegis.sources import Installed, Source


class Survey(Model):
    """Say what the sandbox has. This runs no target code."""

    job: Literal["survey"] = "survey"
    look_for_gpu: bool


class Surveyed(Model):
    capability: int | None  # of the GPU, if there is a usable one
    problem: str  # why there is none
    environment: dict[str, str]


class Describe(Model):
    """Import the target as it would be imported on this GPU, and read its contract."""

    job: Literal["describe"] = "describe"
    gpu: Gpu


class Described(Model):
    contract: Contract


class Fetch(Model):
    """Store these files of installed libraries as blobs. One that is missing, or may not be patched, is left out."""

    job: Literal["fetch"] = "fetch"
    paths: tuple[str, ...]


class Fetched(Model):
    installed: dict[str, Installed]


class Execute(Model):
    """Run cases and judge them against the original's reference."""

    job: Literal["execute"] = "execute"
    cases: tuple[Case, ...]
    source: Source | None = None  # None is the original
    device: Device = "cpu"
    until: str | None = None  # stop at the first case whose primary symptom has this key
    fresh: bool = False  # start in a new process, which no earlier case has touched
    guarded: bool = False  # fresh and unchecked, between guard pages: shows the real signature


class Executed(Model):
    outcomes: tuple[Outcome, ...]


class Screen(Model):
    """Try several sources on a few cases, and stop at the first source that passes them all."""

    job: Literal["screen"] = "screen"
    sources: tuple[Source, ...]
    cases: tuple[Case, ...]
    to_beat: tuple[int, ...]  # a source whose first case is no better than this runs no others

    def promising(self, first: Outcome) -> bool:
        return first.status == "ran" and first.severity < self.to_beat


class Screened(Model):
    outcomes: tuple[tuple[Outcome, ...], ...]


class Compile(Model):
    """Build, for the run's architecture, every kernel that these cases launch."""

    job: Literal["compile"] = "compile"
    cases: tuple[Case, ...]
    source: Source | None = None


class Built(Model):
    kernels: tuple[Compiled, ...]


class Prove(Model):
    """Try to prove a source safe for all of DOMAIN, and run every case that the attempt points to."""

    job: Literal["prove"] = "prove"
    source: Source | None = None
    seen: tuple[Outcome, ...]  # runs of the same source, against which its symbolic wrapper is checked


class Proved(Model):
    proofs: dict[Claim, Proof]
    outcomes: tuple[Outcome, ...] = ()


class Challenge(Model):
    """Judge what useless kernels would return, as far through these cases as it takes to catch them all."""

    job: Literal["challenge"] = "challenge"
    cases: tuple[Case, ...]
    used_tf32: bool = False


class Challenged(Model):
    caught: dict[str, bool]  # by what each impostor does


class Inspect(Model):
    """Compile what a case launches for every architecture, and measure its accesses."""

    job: Literal["inspect"] = "inspect"
    case: Case
    kernels: tuple[str, ...]  # those that matter most, if it launches too many for all
    source: Source | None = None


class Inspected(Model):
    version: Version


class Dissect(Model):
    """Run each subject's case again, and keep its access whole. On a GPU, also ask where its offenders run."""

    job: Literal["dissect"] = "dissect"
    subjects: tuple[Subject, ...]
    source: Source | None = None


class Dissected(Model):
    closeups: tuple[Closeup, ...]


class Weigh(Model):
    """Follow each case as far as its launches, and compile those for the run's architecture."""

    job: Literal["weigh"] = "weigh"
    cases: tuple[Case, ...]
    source: Source


class Weighed(Model):
    problem: str = ""  # why a case got nowhere
    outcomes: tuple[Outcome, ...] = ()  # no result is compared
    builds: tuple[tuple[Build, ...], ...] = ()  # for each launch of each case, without its PTX
    code: str = ""  # equal for two sources that ask just the same of the GPU in these cases


class Arm(Model):
    """One contestant in a timing: a source's `candidate`, or the original's `reference`."""

    case: Case
    source: Source | None = None
    reference: bool = False


class Time(Model):
    """Time the arms on the GPU, in rounds of random order."""

    job: Literal["time"] = "time"
    arms: tuple[Arm, ...]
    rounds: int = 30
    seed: int = 0
    # These are left out when they are off, so that the digests of stored jobs stay what they were.
    # An arm is timed only if it first agrees with the reference arm of its case.
    strict: bool = Field(default=False, exclude_if=operator.not_)
    # No arm has an autotuner, which would need the GPU to itself, so all may warm up at once.
    hurried: bool = Field(default=False, exclude_if=operator.not_)
    # More timings of these arms may follow, so their workers stay warm. A process may be fast or slow by chance, and
    # so a timing that makes a claim has new ones.
    provisional: bool = Field(default=False, exclude_if=operator.not_)


class Lap(Model):
    microseconds: tuple[float, ...] = ()  # one a round; empty if the arm could not run
    bytes_moved: int = 0
    flops: dict[str, int] | None = None  # counted for a reference arm alone
    agrees: bool | None = None  # with the reference arm of the same case, if there is one
    note: str = ""


class Timed(Model):
    laps: tuple[Lap, ...]


# The jobs that need the run's target.
Work = Describe | Fetch | Execute | Screen | Compile | Prove | Challenge | Inspect | Dissect | Weigh | Time
Job = Annotated[Survey | Work, Field(discriminator="job")]
Answer = (
    Surveyed
    | Described
    | Fetched
    | Executed
    | Screened
    | Built
    | Proved
    | Challenged
    | Inspected
    | Dissected
    | Weighed
    | Timed
)


def read_job(data: bytes) -> Job:
    return _adapter().validate_json(data)


async def read_outcomes(blobs: BlobReader, digest: str) -> tuple[Outcome, ...]:
    """Of a stored `Executed`."""
    return Executed.model_validate_json(await blobs.get(digest)).outcomes


def sources_of(job: Job) -> list[Source]:
    """The sources other than the original that a job runs."""
    match job:
        case Screen():
            return list(job.sources)
        case Time():
            return [arm.source for arm in job.arms if arm.source]
        case Execute() | Compile() | Prove() | Inspect() | Dissect() | Weigh() if job.source:
            return [job.source]
    return []


@cache
def _adapter() -> TypeAdapter[Job]:
    return TypeAdapter(Job)
