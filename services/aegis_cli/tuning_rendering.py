"""A search's result, for a person: all of a workload's, and what it adds to the report of a tuned target."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from aegis.cases import Case
from aegis.events import GeneratorFailed
from aegis.log import Record
from aegis.report import Report
from aegis.summaries import plural
from aegis.tuning import BASELINE, Trial, Tuning
from aegis_cli.terminal import field, page, text, verbatim

MAX_LISTED = 60
Field = tuple[str, str]
_STOPS = {"seconds": "the seconds ran out", "trials": "the trials ran out", "exhausted": "nothing was left to try"}


def render_tuning(tuning: Tuning, trials: Sequence[Trial], run: str, *fields: Field) -> Text:
    """`fields` are the caller's own last lines, such as where the files are."""
    verdict = ("FASTER", "bold green") if tuning.gain else ("NO GAIN FOUND", "bold yellow")
    title = Text.assemble(verdict, " ", text(tuning.subject, "bold"), (f"  run {run}", "dim"))
    rows = [field(name, words) for name, words in _tuning_fields(tuning, trials)]
    return page([Text(), title, *rows, *(verbatim(field(name, words)) for name, words in fields)])


def headline(report: Report) -> str:
    if report.tuning is None or report.verdict == "tuned":
        return report.verdict.upper()
    return "NO GAIN FOUND" if report.device == "cuda" else "NOT TIMED"


def search_fields(report: Report, records: Sequence[Record]) -> Iterator[Field]:
    if (tuning := report.tuning) is None:
        return
    trials = report.trials or ()
    yield from _tuning_fields(tuning, trials)
    for row in report.confirmation or ():
        where = "unseen" if row.unseen else "afresh"
        yield where, f"{Case(dims=row.dims)}: {row.original_us:.1f} µs → {row.winner_us:.1f} µs"
    if report.confirmation and not any(row.unseen for row in report.confirmation):
        yield "", "DOMAIN has no other shape nearby, so only the inputs were new"
    if tuning.lineage:
        yield "compiled", _changes(tuning.costs, next(t.costs for t in trials if t.number == tuning.lineage[-1].trial))
    if report.device != "cuda":
        yield from _static_costs(tuning.costs, trials)
    failures = (record.event for record in records if isinstance(record.event, GeneratorFailed))
    yield from dict.fromkeys(("left out", f"{failure.generator}: {failure.message}") for failure in failures)


def _tuning_fields(tuning: Tuning, trials: Sequence[Trial]) -> list[Field]:
    return [*_winner(tuning), *_effort(tuning, trials)]


def _winner(tuning: Tuning) -> Iterator[Field]:
    if gain := tuning.gain:
        yield "gain", f"{gain}, a {gain.confidence:.2%} interval from {gain.rounds} fresh paired rounds"
    for number, step in enumerate(tuning.lineage, 1):
        yield f"step {number}", f"{step.credit}  [{step.layer}] {step.change}"
    for reason in tuning.dismissed:
        yield "dismissed", reason


def _effort(tuning: Tuning, trials: Sequence[Trial]) -> Iterator[Field]:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(t.status for t in trials).most_common())
    yield "tried", ": ".join(filter(None, (plural(len(trials), "change"), counts)))
    spent, budget = tuning.spent, tuning.budget
    tokens = f", {spent.tokens} of {budget.tokens} tokens" * bool(spent.tokens)
    used = f"{spent.seconds:.0f} of {budget.seconds:g} s, {spent.trials} of {plural(budget.trials, 'trial')}{tokens}"
    yield "spent", f"{used}; {_STOPS[tuning.stopped]}"


def _static_costs(baseline: Mapping[str, float], trials: Sequence[Trial]) -> Iterator[Field]:
    yield "speed", "not measured: that takes a GPU. These passed the gates, and their costs are read from compiled code"
    yield "original", ", ".join(f"{name} {value:.0f}" for name, value in baseline.items())
    costs = {BASELINE: baseline} | {trial.number: trial.costs for trial in trials}
    passed = [trial for trial in trials if trial.status == "untimed"]
    for trial in passed[:MAX_LISTED]:
        yield f"trial {trial.number}", trial.change + f" On top of trial {trial.parent}." * (trial.parent != BASELINE)
        yield "", _changes(costs[trial.parent], trial.costs)
    if len(passed) > MAX_LISTED:
        yield "", f"--json has the other {len(passed) - MAX_LISTED}"


def _changes(before: Mapping[str, float], after: Mapping[str, float]) -> str:
    changes = (f"{name} {was:.0f} → {after[name]:.0f}" for name, was in before.items() if was != after[name])
    return ", ".join(changes) or "the same costs"
