"""`aegis log audit` and `aegis log replay`. Each returns its exit code."""

import json
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from aegis.errors import BadInput, Corrupted
from aegis.history.audit import MAX_PROBLEMS, Audit, Trust, audit
from aegis.log import Damage, intact
from aegis.runtime.replay import replay
from aegis.settings import Settings
from aegis.summaries import plural
from aegis_cli.backends import Backend, find_run, with_backend
from aegis_cli.terminal import show, text


def audit_log(server: str | None, trust: Trust, *, as_json: bool) -> int:
    try:
        found = with_backend(server, lambda backend: audit(backend.log, backend.blobs, trust))
    except Corrupted as error:  # The store is too damaged to be read on.
        found = Audit(problems=[Damage(0, "", "", str(error))])
    if as_json:
        print(json.dumps({"intact": not found.problems, **asdict(found)}))
        return int(bool(found.problems))
    counts = f"{plural(found.events, 'event')} in {plural(found.runs, 'run')}"
    if found.problems:
        first, *others = found.problems
        show(text(f"DAMAGED: {first.message}", "bold red"))
        for problem in others:
            show(text(f"  {problem.message}"))
        more = f" Only the first {MAX_PROBLEMS} problems are shown." * (len(found.problems) == MAX_PROBLEMS)
        show(text(f"Read {counts}.{more}"))
        return 1
    if not found.events:
        show(text("The log is empty. Check AEGIS_HOME, AEGIS_NATS_URL and --server.", "yellow"))
        return 0
    signed = f"{plural(found.seals_verified, 'seal')} signed by a trusted key"
    if found.seals_unchecked:
        show(text(f"Checked only in part: the digests of {counts} match, with {signed}.", "bold yellow"))
    else:
        show(text(f"Intact: {counts}, and {signed}.", "bold green"))
    unchecked = f"The signature was NOT checked on {plural(found.seals_unchecked, 'seal')}"
    notes = {
        f"{unchecked}. Give --key the output of `aegis key --all`, from the attestor.": found.seals_unchecked,
        "No copies of seals were at hand, so the removal of the last runs would not show.": not found.copies,
        f"Unfinished, and so not yet sealed: {plural(found.unfinished, 'run')}.": found.unfinished,
        f"Too late for a seal, and so part of no verdict: {plural(found.late, 'event')}.": found.late,
    }
    for note in (note for note, applies in notes.items() if applies):
        show(text(f"  {note}", "yellow"))
    return 0


def with_copies(trust: Trust, settings: Settings, server: str | None, folder: Path | None) -> Trust:
    if folder and not any(folder.glob("*.json")):
        where = "attestor/seals or attestor/nats-seals, in the attestor's AEGIS_HOME"
        raise BadInput(f"--seals is {folder}, which is not a folder of seals. They are in {where}.")
    return replace(trust, copies=folder or (None if server else settings.seals_folder))


async def replay_run(backend: Backend, prefix: str, *, as_json: bool) -> int:
    from aegis_attestor.service import Attestor
    from aegis_blue import service as blue
    from aegis_evolver import service as evolver
    from aegis_fleet.replay import replay_checks
    from aegis_oracle import service as oracle
    from aegis_red import service as red
    from aegis_verifier import service as verifier

    run = await find_run(backend, prefix)
    records = await intact(backend.log.replay(run))
    with tempfile.TemporaryDirectory() as home:
        services = [module.service() for module in (oracle, red, blue, evolver, verifier)]
        found = await replay(records, backend.blobs, [*services, Attestor.offline(Path(home))])
    await replay_checks(records, backend.blobs, found)
    if as_json:
        print(json.dumps({"run": run, "same": not found.differences, **asdict(found)}))
        return int(bool(found.differences))
    heard = {record.id: record.type for record in records}
    for difference in found.differences:
        where = f"{difference.service}, on {heard[difference.heard]} {difference.heard}, at step {difference.step!r}"
        show(text(f"DIFFERS: {where}", "bold red"))
        for detail in difference.details:
            show(text(f"  {detail}"))
    style = "" if found.differences else "bold green"
    show(text(f"Run {run}: {plural(found.decisions, 'decision')} the same, {len(found.differences)} different.", style))
    if found.cut_short:
        show(text(f"  Never finished, and so compared only in part: {plural(found.cut_short, 'handler')}.", "yellow"))
    return int(bool(found.differences))
