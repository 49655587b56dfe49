"""`aegis check`, `aegis heal`, `aegis tune` and `aegis report`: one run for each target, and its result."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aegis.blobs import BlobReader
from aegis.errors import AegisError, BadInput, Corrupted
from aegis.events import RunRequested
from aegis.gathering import gather
from aegis.history.audit import settled
from aegis.log import Record, latest
from aegis.log.ids import CURATION_ID, FLEET_REQUEST_ID
from aegis.pulls import Destination, check_repository
from aegis.report import Report
from aegis.settings import Settings
from aegis.store import embedded_store
from aegis.submission import Submission, check_options
from aegis.variants import SearchLimits
from aegis.verdicts import PATCHED
from aegis_attestor.keys import Keyring
from aegis_attestor.pulls.access import Access
from aegis_cli import artifacts, terminal
from aegis_cli.backends import Backend, find_run, open_backend
from aegis_cli.ci.ledger import Ledger
from aegis_cli.discovery import targets_in
from aegis_cli.options import Options
from aegis_cli.remote import run_remotely
from aegis_cli.rendering import render, tally
from aegis_sandbox.jail import ForkServer

Runner = Callable[[Submission, Callable[[Record], None]], Awaitable[list[Record]]]

INTERRUPTED = 130
# A defect is the most useful thing to tell a script, and anything is more useful than "clean".
_EXIT_PRIORITY = (1, 2, 3, 0)


def run_targets(
    paths: Sequence[Path], options: Options, settings: Settings, jail: ForkServer | None, ledger: Ledger | None = None
) -> int:
    """With no jail, services elsewhere do the work."""
    check_options(options.budget, options.arch, options.seed)
    SearchLimits(**options.limits).check()
    _look_ahead(options, settings, embedded=jail is not None)
    targets = list(dict.fromkeys(target for path in paths for target in targets_in(path)))

    async def run_all() -> list[Report]:
        try:
            async with _runner(options, settings, jail) as (runner, blobs):
                return [await _run_and_print(target, options, runner, blobs, ledger) for target in targets]
        except asyncio.CancelledError:
            if jail:  # The loop waits for its threads, and one may be waiting for torch to load in the jail.
                jail.close()
            raise

    try:
        reports = asyncio.run(run_all())
    except KeyboardInterrupt:
        terminal.complain("Interrupted." + " Run the same command again to resume." * bool(jail))
        return INTERRUPTED
    if len(reports) > 1 and not options.json:
        terminal.show(tally(reports))
    if ledger:
        ledger.finish()
    return min((report.exit_code for report in reports), key=_EXIT_PRIORITY.index)


def _destination(options: Options) -> Destination | None:
    return None if options.pr is None else Destination(repository=options.pr, dry_run=options.dry_run)


def _look_ahead(options: Options, settings: Settings, *, embedded: bool) -> None:
    """What would fail at the end of every run is refused once, before the first."""
    if destination := _destination(options):
        check_repository(destination.repository)
        if embedded:
            Access.of(settings, destination)


async def report_run(backend: Backend, prefix: str, out: Path, *, wait: bool, as_json: bool) -> int:
    run = await find_run(backend, prefix)
    ids = {entry.id async for entry in backend.log.replay(run)}
    if kind := "the fleet or a workload" * (FLEET_REQUEST_ID in ids) or "lessons" * (CURATION_ID in ids):
        raise BadInput(f"Run {run} is about {kind}, so it has no report. `aegis log show {run}` prints it.")
    with terminal.waiting(f"waiting for run {run}"):
        records = await settled([entry async for entry in (backend.watch(run) if wait else backend.log.replay(run))])
    if (request := latest(records, RunRequested)) is None:
        raise Corrupted(f"Run {run} has lost its request. `aegis log audit` says what is missing.")
    report = await artifacts.write(Path(request.path), records, backend.blobs, out)
    if as_json:
        print(report.model_dump_json())
    else:
        terminal.show(await render(report, records, backend.blobs, applied=False))
    return report.exit_code


@asynccontextmanager
async def _runner(
    options: Options, settings: Settings, jail: ForkServer | None
) -> AsyncIterator[tuple[Runner, BlobReader]]:
    if jail is None:
        async with open_backend(settings, options.server) as backend:
            yield partial(run_remotely, backend), backend.blobs
        return
    from aegis_cli.embedded import Embedded

    with embedded_store(settings.home) as store:
        Keyring(settings).current()  # Without a usable key, no run could end.
        yield Embedded(store, jail, settings).run, store.blobs


async def _run_and_print(
    target: Path, options: Options, runner: Runner, blobs: BlobReader, ledger: Ledger | None
) -> Report:
    try:
        report = await _run(target, options, runner, blobs, ledger)
    except Exception as error:  # One target's trouble must not cost the others their verdicts.
        known = isinstance(error, AegisError | OSError)
        reason = str(error) if known else f"{error!a}. This is a fault in Aegis."
        code = error.exit_code if isinstance(error, AegisError) else 3
        name = str(target).encode(errors="replace").decode()
        report = Report(run=None, target=name, message=reason, unchecked=(reason,), doubts=(reason,), exit_code=code)
        if not options.json:
            terminal.complain(reason)
    if ledger:
        ledger.add(report)
    if options.json:
        print(report.model_dump_json(), flush=True)
        if report.message:
            terminal.complain(f"{target}: " * (not report.message.startswith(str(target))) + report.message)
    return report


async def _run(target: Path, options: Options, runner: Runner, blobs: BlobReader, ledger: Ledger | None) -> Report:
    submission = Submission(
        mode=options.mode,
        files=gather(target),
        path=str(target.absolute()),
        target=target.name,
        device=options.device,
        arch=options.arch,
        seed=options.seed,
        budget_seconds=options.budget,
        pull_request=_destination(options),
        limits=SearchLimits(**options.limits) if options.limits else None,
    )
    with terminal.progress(str(target)) as observe:
        records = await settled(await runner(submission, observe))
    report = await artifacts.write(target, records, blobs, options.out)
    if ledger:
        report = await ledger.judge(target, report, records, blobs)
    applied = False
    if options.apply and report.verdict in PATCHED:
        try:
            await artifacts.apply(target, records, blobs)
            applied = True
        except BadInput as error:
            report = report.model_copy(update={"message": str(error), "exit_code": error.exit_code})
    if not options.json:
        terminal.show(await render(report, records, blobs, applied=applied))
    return report
