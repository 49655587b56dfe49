"""What a set of outcomes shows, and what it leaves open. This is where `clean` is earned or withheld."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

from pydantic import Field

from aegis.cases import volume
from aegis.findings import simplicity
from aegis.model import Model
from aegis.observations import FORWARD_ONLY, GPU_TOO_SMALL, UNMASKED, Kind, Outcome
from aegis.proofs import Claim, Proof

Property = Literal["in-bounds", "no-overflow", "race-free", "fully-written", "matches-reference"]
Standing = Literal["proved", "tested", "refuted", "unknown"]

REFUTED_BY: dict[Property, tuple[Kind, ...]] = {
    "in-bounds": ("oob-read", "oob-write"),
    "no-overflow": ("index-overflow",),
    "race-free": ("race",),
    "fully-written": ("uninitialized",),
    "matches-reference": ("wrong-result", "crash"),
}
MAX_NOTES = 12
# A reference may run out of memory on a large case, as attention does. On a case this small it is at fault.
MODEST_VOLUME = 2**12


class Coverage(Model):
    """What a set of outcomes shows, and what it leaves open."""

    properties: dict[Property, Standing]
    unchecked: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # those of `unchecked` that rule out a clean verdict
    cases: int = 0
    compared: int = 0
    sampled: int = 0
    compared_up_to: dict[str, int] = Field(default_factory=dict)
    proofs: dict[Claim, Proof] = Field(default_factory=dict)  # empty if none was tried


class _Sorted:
    """Outcomes, by how far each got."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self.symptoms = [symptom for outcome in outcomes for symptom in outcome.symptoms]
        # A GPU has shown what it can of large sizes once it has held a tensor whose offsets could wrap.
        reached = any(o.raw_cuda and o.could_wrap and o.status == "ran" for o in outcomes)
        self.oversized = [o for o in outcomes if reached and o.sampled and o.note == GPU_TOO_SMALL]
        self.skipped = [o for o in outcomes if o.status == "skipped" and o not in self.oversized]
        self.refused = [o for o in outcomes if o.status == "refused"]
        finished = [o for o in outcomes if o.status == "ran" and all(s.kind != "crash" for s in o.symptoms)]
        self.idle = [o for o in finished if not o.launches and 0 not in o.case.sizes.values()]
        self.ran = [o for o in finished if o.launches]
        self.compared = [o for o in self.ran if o.compared]
        self.uncompared = [o for o in self.ran if o.note and not o.sampled]
        self.raw_cuda = any(o.raw_cuda for o in self.ran)
        self.partial = [o for o in self.ran if o.note and o.sampled]
        self.may_hide_a_wrap = [o for o in self.partial if o.could_wrap]


def coverage(outcomes: Sequence[Outcome], proofs: Mapping[Claim, Proof] | None = None) -> Coverage:
    """A run that fails outranks any proof."""
    seen = _Sorted(outcomes)
    proofs = {} if seen.symptoms or seen.raw_cuda or not seen.ran else dict(proofs or {})
    decided: dict[str, Standing] = {c: p.status for c, p in proofs.items() if p.status == "proved" or p.counterexample}
    if decided.get("no-overflow") == decided.get("in-bounds") == "proved":
        seen.may_hide_a_wrap = []
    doubts = [*(proof.reason for proof in proofs.values() if proof.counterexample), *_doubts(seen)]
    return Coverage(
        properties={name: decided.get(name, tested) for name, tested in _properties(seen).items()},
        proofs=proofs,
        unchecked=tuple([*doubts, *_notes(seen)][:MAX_NOTES]),
        doubts=tuple(doubts[:MAX_NOTES]),
        cases=sum(outcome.status == "ran" for outcome in outcomes),
        compared=len(seen.compared),
        sampled=sum(outcome.sampled for outcome in seen.ran),
        compared_up_to=largest_sizes(seen.compared),
    )


def _doubts(seen: _Sorted) -> Iterator[str]:
    on_gpu = {o.case.key for o in seen.ran if o.device == "cuda"}
    yield from _grouped("not run", [o for o in seen.skipped if o.case.key not in on_gpu])
    yield from _grouped("run on the GPU alone, which shows no race", [o for o in seen.skipped if o.case.key in on_gpu])
    yield from _grouped("refused inside DOMAIN", [o for o in seen.refused if o.case.layout == "contiguous"])
    yield from _grouped("checked for overflow only in part", seen.may_hide_a_wrap)
    yield from _grouped("not compared", filter(_is_hog, seen.uncompared))
    if not seen.ran:
        if not (seen.skipped or seen.symptoms):
            yield "`candidate` launches no Triton kernel, so there is nothing to check"
    elif not seen.compared:
        yield "no result was compared: the reference is nowhere finite, or DOMAIN has no small sizes"
    elif never := sorted(_choices(seen.ran) - _choices(seen.compared)):
        yield f"no result was compared with {never[0]}: the reference is nowhere finite, or the case is too large"
    elif all(o.blunt for o in seen.compared):
        yield "the tolerance is so wide that zeros would pass, so a match shows nothing"


def _notes(seen: _Sorted) -> Iterator[str]:
    if seen.raw_cuda:
        yield "a CUDA extension was checked by guard pages and against the reference alone, which shows no race"
    if any(FORWARD_ONLY in o.deeds for o in seen.ran):
        yield "the autograd function's backward pass: gradients are checked only for the arguments that GRAD names"
    unmasked = [o for o in seen.ran if o.passed and UNMASKED in o.deeds]
    yield from _grouped(f"judged only where the reference is finite, though `candidate` {UNMASKED.what}", unmasked)
    yield from _grouped("not run", seen.oversized)
    yield from _grouped("refused for their layout", [o for o in seen.refused if o.case.layout != "contiguous"])
    yield from _grouped("checked only in part", [o for o in seen.partial if o not in seen.may_hide_a_wrap])
    yield from _grouped("not compared", [o for o in seen.uncompared if not _is_hog(o)])
    if seen.ran:
        yield from _grouped("launched no kernel", seen.idle)


def _properties(seen: _Sorted) -> dict[Property, Standing]:
    small_ran = all(o.sampled for o in seen.skipped)
    tested: dict[Property, bool] = {
        "in-bounds": bool(seen.ran) and small_ran,
        "no-overflow": bool(seen.ran) and not seen.skipped and not seen.may_hide_a_wrap,
        "race-free": any(o.device == "cpu" and not o.sampled for o in seen.ran) and small_ran and not seen.raw_cuda,
        "fully-written": bool(seen.compared) and small_ran,
        "matches-reference": any(not o.blunt for o in seen.compared) and small_ran,
    }
    kinds = {symptom.kind for symptom in seen.symptoms}
    wrapped = (s.access for s in seen.symptoms if s.kind == "index-overflow" and s.access)
    if any(not 0 <= access.offset < access.size for access in wrapped):
        kinds.add("oob-read")
    return {
        name: "refuted" if kinds.intersection(refuting) else "tested" if tested[name] else "unknown"
        for name, refuting in REFUTED_BY.items()
    }


def _is_hog(outcome: Outcome) -> bool:
    return "out of memory" in outcome.note and volume(outcome.case.dims) <= MODEST_VOLUME


def largest_sizes(outcomes: Iterable[Outcome]) -> dict[str, int]:
    largest: dict[str, int] = {}
    for outcome in outcomes:
        largest |= {name: max(size, largest.get(name, size)) for name, size in outcome.case.sizes.items()}
    return largest


def _choices(outcomes: Iterable[Outcome]) -> set[str]:
    return {f"{name}={value}" for o in outcomes for name, value in o.case.choices.items()}


def _grouped(what: str, outcomes: Iterable[Outcome]) -> list[str]:
    """One line for each reason. Reasons that differ only in their numbers are the same reason."""
    groups: dict[str, list[Outcome]] = {}
    for outcome in sorted(outcomes, key=lambda outcome: simplicity(outcome.case)):
        groups.setdefault("".join(c for c in outcome.note if not c.isdigit()), []).append(outcome)
    return [
        f"{len(group)} case{'s' * (len(group) > 1)} {what}, such as {group[0].case}"
        + f": {group[0].note}" * bool(group[0].note)
        for group in groups.values()
    ]
