"""Judges a run's nodes again, from the facts and the criteria in the log."""

from collections.abc import Sequence

from aegis.blobs import BlobReader
from aegis.events import FleetChecked, FleetInspected, FleetRequested
from aegis.log import Record, latest
from aegis.runtime.replay import Difference, Replay
from aegis_fleet.checks import Criteria, judge
from aegis_fleet.facts import Facts


async def replay_checks(records: Sequence[Record], blobs: BlobReader, found: Replay) -> None:
    """Adds to `found`. Only `aegis node` records all that its decisions rest on, and it checks last."""
    request, last = latest(records, FleetRequested), latest(records, FleetChecked)
    if not (request and request.command.startswith("node ") and last and last.criteria):
        return
    events = {record.id: record.event for record in records}
    checked = {
        event_id: event for event_id, event in events.items() if isinstance(event, FleetChecked) and event.criteria
    }
    seen = {e.subject: e.facts for e in events.values() if isinstance(e, FleetInspected) and e.kind == Facts.__name__}
    fleet = {e.subject: Facts.model_validate_json(await blobs.get(seen[e.subject])) for e in checked.values()}
    judged = judge(fleet, Criteria.model_validate_json(await blobs.get(last.criteria)))
    for event_id, event in checked.items():
        recorded = {result.check: result for result in event.results}
        for now in judged[event.subject]:
            if (then := recorded.get(now.check)) == now:
                found.decisions += 1
            else:
                was = f"{then.status}: {then.evidence}" if then else "not checked"
                details = [f"{event.subject} was {was}", f"and is now {now.status}: {now.evidence}"]
                found.differences.append(Difference("fleet", event_id, now.check, details))
