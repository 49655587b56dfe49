"""One workload's search, from its request in the log to its result."""

import json
from pathlib import Path

from aegis.blobs import Blobs
from aegis.errors import AegisError, CannotCheck, Unavailable
from aegis.events import FleetFinished, SearchFinished
from aegis.log.ids import CANCEL_ID
from aegis.markdown import printable
from aegis.model import Model, sha256
from aegis.runtime.feed import Feed
from aegis.runtime.run import unless
from aegis.tuning import TuningReport
from aegis_evolver.search import search
from aegis_evolver.workload.journal import Journal
from aegis_evolver.workload.lab import Progress, WorkloadLab, plan_for
from aegis_evolver.workload.output import as_time
from aegis_evolver.workload.runner import open_runner
from aegis_evolver.workload.spec import Workload


class Winner(Model):
    knobs: dict[str, tuple[str, ...]]
    command: tuple[str, ...]
    env: dict[str, str | None]  # what the file and its knobs set; null is removed
    before: float  # the metric's medians in the confirming rounds
    after: float
    unit: str
    drift: float  # the most that a value of the check differed from the baseline's, in any run


class WorkloadReport(TuningReport):
    winner: Winner | None


def identity(path: Path, workload: Workload, seed: int) -> str:
    """Searches that share this may share measurements. Editing a file that the command names changes it."""
    words = [*workload.command, *(word for knob in workload.knobs.values() for value in knob.values for word in value)]
    return sha256(json.dumps([str(path), workload.model_dump_json(), seed, [_stamp(path.parent / w) for w in words]]))


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None
    except OSError:  # Most words are not paths.
        return None


async def tune(
    path: Path, workload: Workload, seed: int, feed: Feed, blobs: Blobs, progress: Progress
) -> WorkloadReport:
    """Finishes the run, unless it is interrupted. `plot` is left for whoever writes the files."""
    subject = printable(str(path))
    journal = await Journal.begin(feed, blobs, subject)
    try:
        async with open_runner(workload, path.parent) as runner:
            lab = WorkloadLab(workload, runner, journal, seed, progress)
            searching = search(lab, workload.baseline, plan_for(workload, subject, seed))
            outcome = await unless(feed.until(lambda: CANCEL_ID in feed.records), searching)
    except Unavailable:
        raise
    except AegisError as error:
        await journal.append(
            "end", FleetFinished(verdict="inconclusive", message=str(error), exit_code=error.exit_code)
        )
        raise
    if outcome is None:
        raise CannotCheck(f"Run {feed.run} was cancelled.")
    tuning, winner = outcome.tuning, None
    await journal.append("result", SearchFinished(tuning=tuning))
    await journal.append("end", FleetFinished(verdict="clean", message=tuning.headline, exit_code=0))
    if outcome.winner and tuning.before and tuning.after:
        setting, metric = outcome.winner.variant, workload.metric
        winner = Winner(
            knobs=workload.values(setting),
            command=tuple(workload.arguments(setting)),
            env=dict(workload.variables(setting)),
            before=as_time(metric, tuning.before),
            after=as_time(metric, tuning.after),
            unit=metric.unit if metric.pattern else "s",
            drift=lab.drifts[setting],
        )
    return WorkloadReport(run=feed.run, tuning=tuning, trials=outcome.trials, plot="", winner=winner)
