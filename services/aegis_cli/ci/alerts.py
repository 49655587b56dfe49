"""What there is to say about a target, in words that every format shares."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from aegis.cases import Case
from aegis.markdown import printable
from aegis.report import Acceptance, FaultReport, FindingReport, Report, StaleEntry
from aegis.summaries import plural

# A message can hold a whole compiler error. The JSON report has the rest.
MAX_TEXT = 4000


@dataclass(frozen=True)
class Alert:
    fault: FaultReport | FindingReport
    state: Literal["open", "accepted", "healed"]
    text: str
    reason: str = ""  # why it was accepted


def plain(words: str) -> str:
    words = printable(words)
    return words if len(words) <= MAX_TEXT else f"{words[: MAX_TEXT - 1]}…"


def alerts_of(report: Report) -> Iterator[Alert]:
    baseline = report.baseline or Acceptance()
    faults: list[FaultReport | FindingReport] = [*report.findings, *baseline.hidden]
    for fault in faults:
        lines = [fault.message, f"Fails at {Case(dims=fault.dims, layout=fault.layout, values=fault.values)}."]
        if standing := standing_of(fault.id, baseline):
            lines.append(f"Baseline: {standing}")
        if report.verdict == "healed":
            lines.append("Aegis has a verified patch for this.")
        if fault.id in baseline.accepted:
            yield Alert(fault, "accepted", "\n".join(lines), baseline.accepted[fault.id])
        else:
            yield Alert(fault, "healed" if report.verdict == "healed" else "open", "\n".join(lines))


def standing_of(fault: str, baseline: Acceptance) -> str:
    """Nothing, for a finding that the baseline has no word on."""
    if fault in baseline.accepted:
        return "accepted" + f": {baseline.accepted[fault]}" * bool(baseline.accepted[fault])
    if fault in baseline.spread:
        return f"no longer accepted, since it now fails on {baseline.spread[fault]} too"
    return "new, and hidden behind accepted findings" if any(h.id == fault for h in baseline.hidden) else ""


def failure_of(report: Report) -> str | None:
    """Why a target got no answer, if it got none."""
    return None if report.exit_code in (0, 1) else report.message or "The check did not finish."


def other_doubts(report: Report) -> list[str]:
    """Those that its failure does not already state."""
    return [doubt for doubt in report.doubts if doubt not in (failure_of(report) or "")]


def remarks_of(report: Report) -> Iterator[str]:
    """What the baseline leaves unseen, and what it no longer needs."""
    if report.baseline is None:
        return
    if report.baseline.accepted and report.verdict == "defective":
        failing = f"{report.baseline.failing_cases} of {plural(report.cases.ran, 'case')}"
        yield f"{failing} failed. A new defect that shows only in those, or only in costly cases, can go unseen."
        yield "No proof is tried while a defect stands, so what is not refuted is only tested."
    yield from (stale_remark(entry, "was not seen") for entry in report.baseline.stale)


def stale_remark(entry: StaleEntry, why: str) -> str:
    return f"Stale entry {entry.id} ({entry.kind} in {entry.target}) {why}. --update-baseline removes it."


def notes_of(report: Report) -> Iterator[str]:
    yield from (f"Unchecked: {note}" for note in report.unchecked if note not in (*report.doubts, report.message))
    yield from remarks_of(report)
