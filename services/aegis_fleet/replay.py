"""Judges a run's nodes again, from the facts and the criteria in the log."""

from collections.abc import Sequence

from aegis.blobs import BlobReader
from aegis.events import FleetChecked, FleetInspected, FleetRequested
from aegis.log import Record, latest
from aegis.runtime.replay import Difference, Replay
from aegis_fleet.checks import Criteria, judge
from aegis_fleet.facts import Facts


async def replay_checks(records: Sequence[Record], blobs: BlobReader, found: Replay) -> None:
    """Adds to `found`. Only `aegis node` records all that its decisions rest on."""
    request, fleet = latest(records, FleetRequested), dict[str, Facts]()
    judged = {record.event.subject for record in records if isinstance(record.event, FleetChecked)}
    for record in records if request and request.command.startswith("node ") else ():
        match record.event:
            case FleetInspected(kind=Facts.__name__, subject=name, facts=digest) if name in judged:
                fleet[name] = Facts.model_validate_json(await blobs.get(digest))
            case FleetChecked(subject=name, results=results, criteria=str(digest)) if name in fleet:
                criteria = Criteria.model_validate_json(await blobs.get(digest))
                recorded = {result.check: result for result in results}
                for now in judge(name, fleet, criteria):
                    if (then := recorded.get(now.check)) == now:
                        found.decisions += 1
                    else:
                        was = f"{then.status}: {then.evidence}" if then else "not checked"
                        details = [f"{name} was {was}", f"and is now {now.status}: {now.evidence}"]
                        found.differences.append(Difference("fleet", record.id, now.check, details))
