"""A patch must leave the work to its kernels, at the original's precision. Right answers do not show that."""

from collections.abc import Collection, Iterable

from aegis.findings import simplicity
from aegis.observations import Deed, Outcome


def misdeed(patched: Outcome, original: Outcome, original_lines: Collection[str]) -> str | None:
    """What the patch did in one case that the original, in the same case, did not."""
    done = {deed.what for deed in original.deeds}
    novel = (deed for deed in patched.deeds if deed.what not in done)
    return next((deed.what for deed in novel if _counts(deed, original, original_lines)), None)


def suspects(patched: Iterable[Outcome], originals: Iterable[Outcome]) -> list[Outcome]:
    """For each thing that the original was never seen to do, the simplest case in which the patch does it."""
    seen = {deed.what for outcome in originals for deed in outcome.deeds}
    found: dict[str, Outcome] = {}
    for outcome in sorted(patched, key=lambda outcome: simplicity(outcome.case)):
        for deed in outcome.deeds:
            if deed.what not in seen:
                found.setdefault(deed.what, outcome)
    return list({outcome.case.key: outcome for outcome in found.values()}.values())


def _counts(deed: Deed, original: Outcome, original_lines: Collection[str]) -> bool:
    if deed.kind == "bypass":  # A mask that is right may switch off every store, where a wrong one did not.
        return original.passed and original.compared
    # An original that crashed says nothing of what it would have done next, but its source does.
    return original.compared or (deed.kind == "operator" and deed.line not in original_lines)
