"""The event catalogue. Services know each other only through these.

RunRequested → Briefed → AttackFinished → PatchProposed ⇄ PatchRejected
                                          PatchVerified → Attested → [PullRequestSettled →] RunEnded

AttackFinished → VariantProposed, TimingRequested, FinalistProposed… → PatchProposed or TuneAbandoned

FleetRequested → FleetInspected, FleetChecked, FleetPlanned, FleetChanged, FleetStepFinished… → FleetFinished → RunEnded
"""

import operator
from collections.abc import Iterable
from typing import ClassVar, Literal

from pydantic import Field, JsonValue

from aegis.cases import Case, Contract
from aegis.checks import CheckResult
from aegis.coverage import Coverage
from aegis.findings import Finding
from aegis.hardware import Gpu
from aegis.lessons import Hint, Lesson, Name
from aegis.model import Digest, Model
from aegis.observations import Device, Launch
from aegis.pulls import Destination, PullRequest
from aegis.research import Research
from aegis.sampling import Terrain
from aegis.sources import Source
from aegis.timing import Benchmark
from aegis.tuning import Trial, Tuning
from aegis.variants import Confirmed, Heat, SearchLimits

Verdict = Literal["clean", "defective", "healed", "tuned", "inconclusive"]
Mode = Literal["check", "heal", "tune"]
Stage = Literal["parse", "compile", "witness", "differential", "proof", "benchmark"]
StepStatus = Literal["pass", "fail", "unknown", "not-applicable", "blocked", "waiting"]

SERVICES = ("gateway", "oracle", "knowledge", "red", "sandbox", "blue", "evolver", "verifier", "attestor")
# The topic of whatever a handler returns. A request has its own, so that only those who answer it hear it.
RESULT = "result"
LOCAL_POOL = "local"
# The author of a patch that no model wrote.
RULES = "rules"

CATALOGUE: dict[str, type["Event"]] = {}


class Event(Model):
    # Raised when a stored event of this type no longer reads as it is.
    version: ClassVar[int] = 1
    # Readers refuse an event of this type from anyone else.
    authors: ClassVar[tuple[str, ...]] = SERVICES
    topic: ClassVar[str] = RESULT

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        CATALOGUE[cls.__name__] = cls

    def route(self) -> str:
        """The topic, narrowed to the listeners that this event is meant for."""
        return self.topic

    def blobs(self) -> Iterable[str]:
        """The digests of the blobs that this event names."""
        return ()


class RunRequested(Event):
    authors = ("gateway",)
    topic = "request"

    mode: Mode
    path: str  # absolute, on the requester's machine: how knowledge recognises the target after an edit
    source: Source
    device: Device | Literal["auto"] = "auto"
    arch: str | None = None  # None is the GPU at hand, or else sm_90a
    seed: int = 0
    budget_seconds: float
    # Left out when there is none, so that a run which an earlier Aegis began is still recognised and resumed.
    pull_request: Destination | None = Field(default=None, exclude_if=lambda wanted: wanted is None)
    limits: SearchLimits | None = Field(default=None, exclude_if=operator.not_)  # of a tune

    def blobs(self) -> Iterable[str]:
        return self.source.files.values()


class CancelRequested(Event):
    authors = ("gateway",)
    topic = "cancel"


class Briefed(Event):
    authors = ("oracle",)

    gpu: Gpu
    device: Device
    contract: Contract
    environment: dict[str, str]
    pool: str = LOCAL_POOL  # the identical sandboxes that do all of this run's jobs
    research: Research = Research()
    lessons: tuple[Hint, ...] = ()  # those that this source triggers on this GPU, best first


class RecallRequested(Event):
    """Asks knowledge which inputs broke this run's target before."""

    authors = ("red",)
    topic = "recall"


class Recalled(Event):
    authors = ("knowledge",)

    cases: tuple[Case, ...]


class LessonsRequested(Event):
    """Asks knowledge which lessons apply: to the source, or once there are findings, to those."""

    authors = ("oracle", "blue")
    topic = "recall"

    gpu: Gpu
    contract: Contract


class LessonsRecalled(Event):
    authors = ("knowledge", "fleet")  # the fleet reads the lessons where it acts

    hints: tuple[Hint, ...]


class JobRequested(Event):
    authors = ("oracle", "red", "blue", "evolver", "verifier")
    topic = "job"

    job: Digest
    summary: str
    pool: str = LOCAL_POOL

    def route(self) -> str:
        return f"{self.topic}-{self.pool}"

    def blobs(self) -> Iterable[str]:
        return (self.job,)


class JobFinished(Event):
    authors = ("sandbox",)

    answer: Digest
    seconds: float = 0.0

    def blobs(self) -> Iterable[str]:
        return (self.answer,)


class AttackFinished(Event):
    authors = ("red",)

    findings: tuple[Finding, ...]
    coverage: Coverage
    outcomes: Digest  # an `Executed` with every case that red ran
    landmarks: tuple[int, ...] = ()
    configs: int = 1
    effort: int = 1
    closeups: Digest | None = Field(default=None, exclude_if=operator.not_)  # a `Dissected`

    @property
    def is_clean(self) -> bool:
        return not (self.findings or self.coverage.doubts)

    def terrain(self, contract: Contract) -> Terrain:
        return Terrain(contract, self.landmarks, self.configs, self.effort)

    def blobs(self) -> Iterable[str]:
        return filter(None, (self.outcomes, self.closeups))


class PatchProposed(Event):
    authors = ("blue", "evolver")

    round: int
    source: Source
    repairs: tuple[str, ...]  # what was changed, a sentence each
    author: str = RULES  # or the model that wrote it
    rules: tuple[str, ...] = ()  # those that made it

    def blobs(self) -> Iterable[str]:
        return self.source.blobs()


class PatchRejected(Event):
    authors = ("verifier",)

    proposal: PatchProposed
    stage: Stage
    reason: str
    findings: tuple[Finding, ...] = ()  # in the patched source


class PatchVerified(Event):
    authors = ("verifier",)

    proposal: PatchProposed
    patch: Digest
    evidence: Digest  # an `Executed` with every case that the gate ran
    coverage: Coverage
    fresh_cases: int
    benchmark: Benchmark | None = None
    seed: int | None = None  # from which the fresh cases were drawn
    inspection: Digest | None = None  # an `Inspection`: the source and the compiled code, before and after
    confirmation: tuple[Confirmed, ...] = Field(default=(), exclude_if=operator.not_)  # of a tune's winner
    closeups: Digest | None = Field(default=None, exclude_if=operator.not_)  # red's subjects, as the patch runs them

    def blobs(self) -> Iterable[str]:
        return filter(None, (self.patch, self.evidence, self.inspection, self.closeups))


class HealAbandoned(Event):
    authors = ("blue",)

    reason: str


class VariantProposed(Event):
    """Asks for the gates that come before timing. Trial 0 is the original."""

    authors = ("evolver",)
    topic = "variant"

    trial: int
    source: Source

    def blobs(self) -> Iterable[str]:
        return self.source.blobs()


class VariantChecked(Event):
    authors = ("verifier",)

    trial: int
    correct: bool = False  # only then may it be timed. A duplicate has no problem, and is not run to find out
    problem: str = ""
    code: str = ""  # equal for variants that compile alike
    costs: dict[str, float] = Field(default_factory=dict)
    launches: tuple[Launch, ...] = ()  # at the shapes that are timed
    seconds: float = 0.0


class TimingRequested(Event):
    authors = ("evolver",)
    topic = "variant"

    trials: tuple[int, ...]
    rounds: int
    fresh: bool = False  # at shapes that are drawn only now


class VariantsTimed(Event):
    authors = ("verifier",)

    request: TimingRequested
    heats: tuple[Heat, ...] = ()
    problem: str = ""
    baseline_failed: bool = False  # The problem then says nothing about any variant.
    seconds: float = 0.0


class FinalistProposed(Event):
    """Asks for the whole gate."""

    authors = ("evolver",)
    topic = "variant"

    trial: int
    proposal: PatchProposed


class FinalistVetted(Event):
    authors = ("verifier",)

    trial: int
    result: PatchVerified | PatchRejected  # nothing is signed on this alone: the gain is still to be confirmed
    seconds: float = 0.0

    def blobs(self) -> Iterable[str]:
        return self.result.blobs()


class GeneratorFailed(Event):
    """The search goes on without what it would have offered."""

    authors = ("evolver",)
    topic = "note"

    generator: str
    message: str


class TuneAbandoned(Event):
    authors = ("evolver",)

    reason: str


class Attested(Event):
    authors = ("attestor",)

    attestation: Digest
    public_key: str
    sources: Digest | None = None  # a tar archive of the original files

    def blobs(self) -> Iterable[str]:
        return filter(None, (self.attestation, self.sources))


class PullRequestSettled(Event):
    """However it went. A failure here is no `StepFailed`, since the verdict stands."""

    authors = ("attestor",)

    pull_request: PullRequest
    diff: Digest | None = None  # its commit, from the repository's root
    exit_code: int = 0

    def blobs(self) -> Iterable[str]:
        return filter(None, (self.diff,))


class TrialFinished(Event):
    authors = ("evolver", "fleet")  # a workload is tuned where the operator is, as the fleet's work is done
    topic = "note"

    trial: Trial


class SearchFinished(Event):
    """Its lineage says which generator gave what confirmed gain."""

    authors = ("evolver", "fleet")
    topic = "note"

    tuning: Tuning
    plot: Digest | None = None  # an SVG

    def blobs(self) -> Iterable[str]:
        return filter(None, (self.plot,))


class WorkloadRan(Event):
    """One round of a workload's command: a run of it for each candidate."""

    authors = ("fleet",)
    topic = "note"

    summary: str
    seconds: float
    problem: str = ""
    baseline_failed: bool = False  # The problem then says nothing about the other candidates.
    times: tuple[float, ...] = ()  # the metrics, or for a rate their inverses; none if the round only checks
    drifts: tuple[float, ...] = ()  # how far each run's check strayed from the baseline's
    curve: Digest | None = None  # the values of the baseline's check, as JSON

    def blobs(self) -> Iterable[str]:
        return filter(None, (self.curve,))


class FleetRequested(Event):
    """Begins a run of the fleet, which acts where the operator is. No credential is in any of its events."""

    authors = ("fleet",)
    topic = "request"

    command: str  # such as `node check`
    subject: str


class FleetInspected(Event):
    authors = ("fleet",)
    topic = "note"

    subject: str
    summary: str
    kind: str  # the type of the facts
    facts: Digest  # as JSON

    def blobs(self) -> Iterable[str]:
        return (self.facts,)


class FleetChecked(Event):
    authors = ("fleet",)
    topic = "note"

    subject: str
    results: tuple[CheckResult, ...]
    criteria: Digest | None = None  # what the facts were held to, as JSON

    def blobs(self) -> Iterable[str]:
        return filter(None, (self.criteria,))


class FleetPlanned(Event):
    authors = ("fleet",)
    topic = "note"

    summary: str
    plan: Digest  # its text, and what the operator approves
    approved: bool = False

    def blobs(self) -> Iterable[str]:
        return (self.plan,)


class FleetChanged(Event):
    authors = ("fleet",)
    topic = "note"

    subject: str
    summary: str
    plan: Digest


class FleetStepFinished(Event):
    authors = ("fleet",)
    topic = "note"

    step: str
    status: StepStatus
    detail: str = ""


class FleetFinished(Event):
    authors = ("fleet",)

    verdict: Verdict  # healed if it passed after a change
    message: str = ""
    exit_code: int


class Curated(Event):
    """A person's decision about lessons. It is all of its run but the seal, and its text has been scrubbed."""

    authors = ("gateway",)
    topic = "curation"


class LessonsAdded(Curated):
    lessons: Digest  # a JSON list
    count: int

    def blobs(self) -> Iterable[str]:
        return (self.lessons,)


class LessonPromoted(Curated):
    lesson: Lesson
    controls: str  # the set that it was verified against


class LessonRejected(Curated):
    lesson: Lesson
    reason: str


class ControlsNamed(Curated):
    name: Name
    runs: tuple[str, ...]


class FloorRaised(Curated):
    floor: int


class EffectRecorded(Event):
    """The result of something that would differ if done again, such as drawing a seed."""

    topic = "effect"

    value: JsonValue


class StepFailed(Event):
    service: str
    message: str
    exit_code: int = 3


class RunEnded(Event):
    authors = ("attestor",)
    topic = "end"

    verdict: Verdict
    seal: str  # a DSSE envelope over the digests of the run's events so far
