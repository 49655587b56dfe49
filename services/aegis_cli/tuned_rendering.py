"""What the search adds to the report of a tuned target."""

from collections.abc import Iterator, Mapping, Sequence

from aegis.cases import Case
from aegis.events import GeneratorFailed
from aegis.log import Record
from aegis.report import Report
from aegis.tuning import BASELINE, Trial
from aegis_cli.tuning_rendering import tuning_fields

MAX_LISTED = 60
Field = tuple[str, str]


def headline(report: Report) -> str:
    if report.tuning is None or report.verdict == "tuned":
        return report.verdict.upper()
    return "NO GAIN FOUND" if report.device == "cuda" else "NOT TIMED"


def search_fields(report: Report, records: Sequence[Record]) -> Iterator[Field]:
    if (tuning := report.tuning) is None:
        return
    trials = report.trials or ()
    yield from tuning_fields(tuning, trials)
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
