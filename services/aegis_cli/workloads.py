"""`aegis tune --workload`: runs the user's own command, here and unisolated."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path

from rich.console import Console

from aegis.artifacts import stem_of
from aegis.errors import BadInput, Busy
from aegis.events import CancelRequested, FleetFinished, RunEnded
from aegis.limits import MAX_TRIALS
from aegis.locks import exclusive
from aegis.log import latest
from aegis.log.ids import RUN, new_run_id
from aegis.runtime.feed import Feed
from aegis.settings import Settings, load_settings
from aegis.store import Store, open_store
from aegis.submission import check_options
from aegis_attestor.keys import Keyring
from aegis_cli import out_folder, terminal
from aegis_cli.endings import seal
from aegis_cli.runs import INTERRUPTED
from aegis_cli.tuning_rendering import render_tuning
from aegis_evolver.search.plot import plot
from aegis_evolver.workload.lab import Progress
from aegis_evolver.workload.spec import Limits, Workload, read_workload
from aegis_evolver.workload.tuner import Winner, WorkloadReport, identity, tune


def tune_workload(path: Path, *, seconds: float | None, trials: int | None, seed: int, out: Path, as_json: bool) -> int:
    """Returns the exit code. A budget of None is left to the file."""
    workload = _budgeted(read_workload(path), seconds, trials, seed)
    console = Console(stderr=True, highlight=False)

    def say(words: str, style: str = "dim") -> None:
        console.print(terminal.text(f"{path}: {words}", style), soft_wrap=True)

    say("its command runs on this machine, as you, WITHOUT ISOLATION", "yellow")
    try:
        with console.status("") as status:
            progress = Progress(lambda words: status.update(terminal.text(f"{path}: {words}", "dim")), say)
            report = asyncio.run(_tune(path.absolute(), workload, seed, out, progress))
    except KeyboardInterrupt:
        terminal.complain("Interrupted. Run the same command again to resume.")
        return INTERRUPTED
    if as_json:
        print(report.model_dump_json())
    else:
        fields = [*(_winner(report.winner) if report.winner else ()), ("plot", report.plot)]
        terminal.show(render_tuning(report.tuning, report.trials, report.run, *fields))
    return 0


def _budgeted(workload: Workload, seconds: float | None, trials: int | None, seed: int) -> Workload:
    seconds = workload.budget.seconds if seconds is None else seconds
    trials = workload.budget.trials if trials is None else trials
    check_options(seconds, None, seed)
    if not 1 <= trials <= MAX_TRIALS:
        raise BadInput(f"--trials must be from 1 to {MAX_TRIALS}.")
    return workload.model_copy(update={"budget": Limits(seconds=seconds, trials=trials)})


async def _tune(path: Path, workload: Workload, seed: int, out: Path, progress: Progress) -> WorkloadReport:
    settings = load_settings()
    _write(out, out, {})  # What would fail at the end is refused now.
    async with open_store(settings) as store, _claim(store, settings, path, identity(path, workload, seed)) as feed:
        progress.done(f"{'resuming' if feed.records else 'beginning'} run {feed.run}")
        report = await tune(path, workload, seed, feed, store.blobs, progress)
    folder = out.absolute() / f"{stem_of(path.name)}-{report.run}"
    report = report.model_copy(update={"plot": str(folder / "tuning.svg")})
    files = {"tuning.svg": plot(report.tuning, report.trials), "tuning.json": report.model_dump_json(indent=2)}
    _write(out, folder, files)
    return report


@asynccontextmanager
async def _claim(store: Store, settings: Settings, path: Path, key: str) -> AsyncIterator[Feed]:
    """The same search's interrupted run, or else a new one. Only a run that this home began is taken up."""
    if not settings.nats_url:
        Keyring(settings).current()  # Without a usable key, no run could end.
    note = settings.home / "locks" / f"workload-{key}"
    with exclusive(note, wait=False) as held:
        if not held:
            raise Busy(f"{path} is already being tuned, and two searches would disturb each other's times.")
        run = note.read_text(errors="replace")
        records = await store.log.read(run) if RUN.fullmatch(run) else []
        if not records or any(latest(records, end) for end in (FleetFinished, CancelRequested, RunEnded)):
            note.write_text(run := new_run_id())
        try:
            async with Feed(store.log, run).live() as feed:
                yield feed
        finally:
            if not settings.nats_url:  # There the served attestor hears of it.
                await seal(store, settings, run)


def _write(out: Path, folder: Path, files: dict[str, str]) -> None:
    try:
        out_folder.make(out)
        folder.mkdir(exist_ok=True)
        for name, content in files.items():
            (folder / name).write_text(content, encoding="utf-8")
    except OSError as error:
        raise BadInput(f"Cannot write to {folder}: {error.strerror}. Choose another folder with --out.") from None


def _winner(winner: Winner) -> Iterator[tuple[str, str]]:
    yield "metric", f"{winner.before:.4g} → {winner.after:.4g} {winner.unit}".rstrip()
    yield "check", f"passed in every run; the largest difference from the baseline's values was {winner.drift:.3g}"
    removed = [word for name, value in winner.env.items() if value is None for word in ("-u", name)]
    given = [f"{name}={value}" for name, value in winner.env.items() if value is not None]
    yield "command", shlex.join([*["env"] * bool(winner.env), *removed, *given, *winner.command])
