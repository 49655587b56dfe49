"""A patch must leave the work to its kernels, at the original's precision. Right answers do not show that."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from aegis.findings import simplicity
from aegis.observations import Deed, Outcome


@dataclass(frozen=True)
class Habits:
    """What is known of the original apart from one case."""

    lines: Collection[str]
    deeds: Collection[str]  # in the calls that launched a kernel

    @classmethod
    def of(cls, texts: Iterable[str], outcomes: Iterable[Outcome]) -> Self:
        deeds = {deed.what for outcome in outcomes if outcome.launches for deed in outcome.deeds}
        return cls({line.strip() for text in texts for line in text.splitlines()}, deeds)


def misdeed(patched: Outcome, original: Outcome, habits: Habits) -> str | None:
    """What the patch did in one case that the original, in the same case, did not."""
    done = {deed.what for deed in original.deeds}
    novel = (deed for deed in patched.deeds if deed.what not in done)
    return next((deed.what for deed in novel if _counts(deed, original, habits)), None)


def suspects(patched: Iterable[Outcome], originals: Iterable[Outcome]) -> list[Outcome]:
    """For each thing that the original was never seen to do, the simplest case in which the patch does it."""
    seen = {deed.what for outcome in originals for deed in outcome.deeds}
    found: dict[str, Outcome] = {}
    for outcome in sorted(patched, key=lambda outcome: simplicity(outcome.case)):
        for deed in outcome.deeds:
            if deed.what not in seen:
                found.setdefault(deed.what, outcome)
    return list({outcome.case.key: outcome for outcome in found.values()}.values())


def _counts(deed: Deed, original: Outcome, habits: Habits) -> bool:
    if original.passed and original.compared:
        return True
    # A right mask may switch off every store, where a wrong one did not. And a fault, such as a loop that takes no
    # trip, may have kept the original from what it does elsewhere.
    if deed.kind == "bypass" or deed.what in habits.deeds:
        return False
    # An original that crashed says nothing of what it would have done next, but its source does.
    return original.compared or (deed.kind == "operator" and deed.line not in habits.lines)
