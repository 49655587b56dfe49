"""Which of a run's events count, and the verdict that they give. The seal and the report both rest on this."""

from collections.abc import Sequence

from aegis.events import AttackFinished, Attested, CancelRequested, FleetFinished, RunRequested, StepFailed, Verdict
from aegis.log import Record, latest
from aegis.log.ids import CURATION_ID, END_ID

# The verdicts that come with a signed patch.
PATCHED: tuple[Verdict, ...] = ("healed", "tuned")


def in_time(records: Sequence[Record]) -> list[Record]:
    """Without the events that came after the one that ended the run. Its seal and its verdict leave those out."""
    end = next((record for record in records if record.id == END_ID), None)
    last = next((number for number, record in enumerate(records) if end and record.id == end.cause), None)
    return [*records[: last + 1], end] if end and last is not None else list(records)


def verdict(records: Sequence[Record], *, ended: bool) -> Verdict:
    """Only a run that came to its own end is clean or patched. Its pull request comes later, and cannot undo it."""
    if finished := latest(records, FleetFinished):
        return finished.verdict
    if any(record.id == CURATION_ID for record in records):
        return "clean"
    if (request := latest(records, RunRequested)) and request.pull_request:
        signed = (number for number, record in enumerate(records, 1) if isinstance(record.event, Attested))
        records = records[: next(signed, len(records))]
    attack = latest(records, AttackFinished)
    if attack is None:
        return "inconclusive"
    cut_short = not ended or latest(records, StepFailed) or latest(records, CancelRequested)
    if attack.findings:
        return "healed" if latest(records, Attested) and not cut_short else "defective"
    if attack.coverage.doubts or cut_short:
        return "inconclusive"
    return "tuned" if latest(records, Attested) else "clean"
