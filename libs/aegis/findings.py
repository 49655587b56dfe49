"""From outcomes to findings. Red and the verifier judge by these same functions."""

from collections.abc import Iterable
from typing import Literal

from aegis.cases import LAYOUTS, VALUES, Case, volume
from aegis.model import Model, sha256
from aegis.observations import KINDS, Launch, Outcome, Symptom

MEMORY_KINDS = ("index-overflow", "oob-write", "oob-read")


class Finding(Model):
    """One root cause, with the simplest input known to show it."""

    id: str
    symptom: Symptom
    witness: Case
    related: tuple[Symptom, ...] = ()  # what else the witness shows
    launches: tuple[Launch, ...] = ()
    nearest_passing: Case | None = None
    evidence: Literal["cpu", "gpu"] = "cpu"
    signature: str = ""
    needs_gpu: bool = False  # the interpreter does not show it

    @classmethod
    def of(cls, outcome: Outcome) -> "Finding":
        symptom = outcome.primary
        assert symptom is not None
        site = symptom.site
        return cls(
            # From the source text and not its position, so that the id survives line moves.
            id=sha256(f"{symptom.kind} {site.function} {' '.join(site.text.split())}")[:12],
            symptom=symptom,
            witness=outcome.case,
            related=tuple(other for other in outcome.symptoms if other is not symptom),
            launches=outcome.launches,
            evidence="gpu" if outcome.device == "cuda" else "cpu",
            needs_gpu=outcome.device == "cuda",
        )


def simplicity(case: Case) -> tuple[int, ...]:
    """The one order in which cases count as simpler."""
    return (
        LAYOUTS.index(case.layout),
        VALUES.index(case.values),
        int(case.trials),
        volume(case.dims),
        *map(abs, case.sizes.values()),
        case.config,
        case.config_shift,
        len(case.layout_args) if case.layout_args else 2**16,
    )


def simplest_failures(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """For each fault that leads some case, the simplest such case. Causes come before effects."""
    best: dict[str, tuple[int, Outcome]] = {}
    for outcome in sorted(outcomes, key=lambda outcome: (outcome.device != "cpu", simplicity(outcome.case))):
        if symptom := outcome.primary:
            best.setdefault(symptom.key, (KINDS.index(symptom.kind), outcome))
    return [outcome for _, outcome in sorted(best.values(), key=lambda pair: pair[0])]


def explains(cause: Finding, other: Finding) -> bool:
    """Whether `other` is one more face of `cause`."""
    first, second = cause.symptom, other.symptom
    if cause.witness.layout != "contiguous" and other.witness.layout != "contiguous":
        # An ignored stride overruns one layout and misreads another.
        return first.kernel == second.kernel and "index-overflow" not in (first.kind, second.kind)
    if first.site == second.site and first.kind in MEMORY_KINDS:
        return True  # A wrong bound overruns at some shapes, and falls short at others.
    together = any(s.key == second.key for s in cause.related) or any(s.key == first.key for s in other.related)
    return together and first.kind in MEMORY_KINDS and second.kind in MEMORY_KINDS


def findings(outcomes: Iterable[Outcome]) -> list[Finding]:
    """One finding for each cause."""
    causes: list[Finding] = []
    for finding in map(Finding.of, simplest_failures(outcomes)):
        if not any(explains(cause, finding) for cause in causes):
            twins = sum(cause.id.startswith(finding.id) for cause in causes)
            causes.append(finding.model_copy(update={"id": f"{finding.id}-{twins}"}) if twins else finding)
    return causes
