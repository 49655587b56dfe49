"""What models and the search service did in a run, for a person."""

from collections.abc import Iterator

from aegis.advice import Advice, Usage
from aegis.summaries import plural


def advice_fields(advice: Advice | None) -> Iterator[tuple[str, str]]:
    """Each line's label and its words, which are plain text."""
    if advice is None:
        return
    yield from (("model", _usage(usage)) for usage in advice.models)
    if advice.patch_by:
        yield "", f"the patch is by {advice.patch_by}, and passed the same gate as any other"
    if advice.sources:
        yield "research", f"{plural(len(advice.sources), 'page')} quoted; --json lists them"
    yield from (("no advice", problem) for problem in advice.problems)


def _usage(usage: Usage) -> str:
    cost = f", at most ${usage.dollars:.4f}" if usage.dollars else ""
    answered = f"answered {usage.answers} of {plural(usage.questions, 'question')}"
    return f"{usage.model} {answered}: {usage.tokens:,} tokens{cost}"
