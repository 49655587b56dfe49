"""One command's account of its targets: it applies the baseline, and writes the files that were asked for."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Self

from aegis.blobs import BlobReader, write_atomically
from aegis.errors import AegisError, BadInput
from aegis.events import AttackFinished, Briefed
from aegis.jobs import read_outcomes
from aegis.log import Record, latest
from aegis.report import Report
from aegis.summaries import plural
from aegis_cli import terminal
from aegis_cli.ci import acceptance
from aegis_cli.ci.alerts import stale_remark
from aegis_cli.ci.baseline import Baseline
from aegis_cli.ci.faults import survey
from aegis_cli.ci.junit import junit
from aegis_cli.ci.places import repository_root
from aegis_cli.ci.results import Results
from aegis_cli.ci.sarif import sarif
from aegis_cli.options import CiOptions

UNFINISHED = "Aegis was stopped before it had checked every target."


class Ledger:
    def __init__(self, options: CiOptions, paths: Sequence[Path]) -> None:
        _check_files(options)
        self._options = options
        self._root = repository_root(paths)
        self._baseline: Baseline | None = None
        self._reports: list[Report] = []
        self._added = self._removed = 0
        self._finished = False

    def __enter__(self) -> Self:
        # Whatever happens next, even a kill, leaves no earlier run's success in these files.
        self._publish(UNFINISHED)
        if path := self._options.baseline:
            try:
                first = self._options.update_baseline and not os.path.lexists(path)
                self._baseline = Baseline(path) if first else Baseline.read(path)
            except BadInput as error:
                self._publish(str(error))
                raise
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not self._finished:
            self._publish(str(error) if isinstance(error, AegisError | OSError) else UNFINISHED)

    async def judge(self, target: Path, report: Report, records: Sequence[Record], blobs: BlobReader) -> Report:
        brief, attack = latest(records, Briefed), latest(records, AttackFinished)
        if self._baseline is None or brief is None or attack is None:
            return report
        if report.verdict == "healed":  # A baseline is about the original source, and these were the patch's.
            report = report.model_copy(update={"doubts": attack.coverage.doubts})
        outcomes = await read_outcomes(blobs, attack.outcomes)
        seen, entries = survey(attack.findings, outcomes, brief.contract.everyday()), self._baseline.entries_of(target)
        if self._options.update_baseline and (doubts := acceptance.doubts_of(report, seen)):
            terminal.complain(f"{target}: the baseline keeps what it had, since the check is incomplete: {doubts[0]}")
        elif self._options.update_baseline:
            old = {entry.id for entry in entries}
            entries = acceptance.entries_for(self._baseline.name_of(target), seen, entries)
            self._baseline.replace(target, entries)
            self._added += len({entry.id for entry in entries} - old)
            self._removed += len(old - {entry.id for entry in entries})
        return acceptance.judge(report, seen, entries)

    def add(self, report: Report) -> None:
        self._reports.append(report)

    def finish(self) -> None:
        orphans = self._baseline.orphans() if self._baseline else []
        remarks = [stale_remark(acceptance.stale(entry), "names a target that is gone") for entry in orphans]
        if self._baseline and self._options.baseline and self._options.update_baseline:
            _write(self._options.baseline, self._baseline.dump())
            changes = f"{plural(self._added, 'fault')} added, {self._removed + len(orphans)} removed"
            remarks = [f"Wrote {self._options.baseline}: {changes}."]
        for remark in remarks:
            terminal.complain(remark)
        self._publish(None, remarks)
        self._finished = True

    def _publish(self, failure: str | None, remarks: Sequence[str] = ()) -> None:
        results = Results(self._root, tuple(self._reports), failure, tuple(remarks))
        for path, dump in ((self._options.sarif, sarif), (self._options.junit, junit)):
            if path:
                _write(path, dump(results))


def _check_files(options: CiOptions) -> None:
    if options.update_baseline and options.baseline is None:
        raise BadInput("--update-baseline needs --baseline FILE, to say which file to write.")
    flags: dict[str, str] = {}
    for flag, path in (("--sarif", options.sarif), ("--junit", options.junit), ("--baseline", options.baseline)):
        if path is None:
            continue
        # `--sarif kernels/*.py` would otherwise overwrite the first kernel.
        if path.suffix == ".py":
            raise BadInput(f"{flag} takes a file of its own, and {path} is Python source. Name one before the targets.")
        if (other := flags.setdefault(os.path.realpath(path), flag)) != flag:
            raise BadInput(f"{other} and {flag} both name {path}. Give each a file of its own.")


def _write(path: Path, data: bytes) -> None:
    real = Path(os.path.realpath(path))
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"Cannot write {path}: it is not a regular file.")
        real.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(real, data, stat.S_IMODE(real.stat().st_mode) if real.exists() else 0o644)
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
