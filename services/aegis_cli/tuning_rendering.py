"""A search's result, for a person."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from aegis.summaries import plural
from aegis.tuning import Trial, Tuning
from aegis_cli.terminal import text

_STOPS = {"seconds": "the seconds ran out", "trials": "the trials ran out", "exhausted": "nothing was left to try"}


def render_tuning(tuning: Tuning, trials: Sequence[Trial], run: str, *fields: tuple[str, str]) -> Text:
    """`fields` are the caller's own last lines, such as where the files are."""
    verdict = ("FASTER", "bold green") if tuning.gain else ("NO GAIN FOUND", "bold yellow")
    title = Text.assemble(verdict, " ", text(tuning.subject, "bold"), (f"  run {run}", "dim"))
    rows = [*tuning_fields(tuning, trials), *fields]
    return Text("\n").join([Text(), title, *(Text.assemble((f"  {k:<11}", "dim"), text(v)) for k, v in rows)])


def tuning_fields(tuning: Tuning, trials: Sequence[Trial]) -> list[tuple[str, str]]:
    return [*_winner(tuning), *_effort(tuning, trials)]


def _winner(tuning: Tuning) -> Iterator[tuple[str, str]]:
    if gain := tuning.gain:
        yield "gain", f"{gain}, a {gain.confidence:.2%} interval from {gain.rounds} fresh paired rounds"
    for number, step in enumerate(tuning.lineage, 1):
        yield f"step {number}", f"{step.credit}  [{step.layer}] {step.change}"
    for reason in tuning.dismissed:
        yield "dismissed", reason


def _effort(tuning: Tuning, trials: Sequence[Trial]) -> Iterator[tuple[str, str]]:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(t.status for t in trials).most_common())
    yield "tried", ": ".join(filter(None, (plural(len(trials), "change"), counts)))
    spent, budget = tuning.spent, tuning.budget
    tokens = f", {spent.tokens} of {budget.tokens} tokens" * bool(spent.tokens)
    used = f"{spent.seconds:.0f} of {budget.seconds:g} s, {spent.trials} of {plural(budget.trials, 'trial')}{tokens}"
    yield "spent", f"{used}; {_STOPS[tuning.stopped]}"
