"""The plugin's half in the process that reports: the summary, the JSON file and the exit code."""

import os
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from aegis.summaries import plural
from aegis_cli.suite.ledger import Ledger
from aegis_cli.suite.recorder import FIELD, Recorder
from aegis_cli.suite.result import SuiteFinding, SuiteResult, result_of
from aegis_sandbox.start import NVIDIA_CONTROL

UNISOLATED = "the suite runs in its own process, unisolated"
MAX_LINES_UNCHECKED = 20
_EXIT_CODES = {"strict": {"defective": 1, "inconclusive": 3}, "findings": {"defective": 1}, "never": {}}
_COLOURS = {"clean": "green", "defective": "red", "inconclusive": "yellow"}
_WANTS_A_GPU = re.compile(r"cuda|gpu|nvidia|triton|accelerator", re.I)


class Reporter:
    def __init__(self, config: pytest.Config, recorder: Recorder) -> None:
        self._config, self._recorder = config, recorder
        self._ledger = Ledger()
        self._failed: set[str] = set()
        self._skipped: dict[str, str] = {}
        self._result: SuiteResult | None = None
        file: Path | None = config.option.aegis_json
        self._file = file and config.invocation_params.dir / file
        # If a kernel kills the process, this is what remains, and not an earlier run's verdict.
        if problem := self._write(SuiteResult(verdict="inconclusive", unchecked=("the test run did not finish",))):
            raise pytest.UsageError(problem)

    def pytest_report_header(self) -> str:
        return f"aegis: checking Triton launches; {UNISOLATED}"

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note_outcome(report)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._note_outcome(report)
        if ledger := vars(report).pop(FIELD, None):
            self._ledger.merge(Ledger.model_validate_json(ledger))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if not hasattr(node, "workeroutput"):
            self._ledger.troubles.append("an xdist worker died, and what it saw of its last test is lost")
        elif ledger := node.workeroutput.pop(FIELD, None):
            self._ledger.merge(Ledger.model_validate_json(ledger))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._ledger.merge(self._recorder.drain())
        result = result_of(self._ledger, *self._unseen(session), self._config.rootpath)
        if session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = _EXIT_CODES[self._config.option.aegis_exit or "strict"].get(result.verdict, 0)
        self._result = result.model_copy(update={"exit_code": int(session.exitstatus)})
        if problem := self._write(self._result):
            self._result = result.model_copy(update={"unchecked": (problem, *result.unchecked)})
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    @pytest.hookimpl(wrapper=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        if (result := self._result) is None:
            return
        write, counts = terminalreporter.write_line, result.launches
        terminalreporter.section(f"aegis: {result.verdict.upper()}", bold=True, **{_COLOURS[result.verdict]: True})
        for finding in result.findings:
            write(f"{finding.kind} at {finding.file}:{finding.line}, in {finding.kernel}", red=True, bold=True)
            for line in _details(finding):
                write(line)
        for note in result.unchecked[:MAX_LINES_UNCHECKED]:
            write(f"unchecked: {note}", yellow=True)
        if more := result.unchecked[MAX_LINES_UNCHECKED:]:
            write(f"unchecked: {len(more)} more, which --aegis-json lists", yellow=True)
        checked = f"{counts.whole} checked whole, {counts.sampled} sampled"
        write(f"launches: {counts.seen}, by {plural(counts.kernels, 'kernel')}; {checked}")
        write(f"Only these launches were checked, for memory faults, overflow and races; {UNISOLATED}.")

    def _note_outcome(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        elif report.skipped:  # An expected failure counts as one: it too stops early.
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(report, "wasxfail", "")
            self._skipped[report.nodeid] = str(reason).removeprefix("Skipped: ")

    def _unseen(self, session: pytest.Session) -> tuple[list[str], list[str]]:
        """Why the suite may have launches that it never reached: doubts, and notes."""
        doubts, has_gpu = [], NVIDIA_CONTROL.exists()
        if self._failed:
            doubts.append(f"{plural(len(self._failed), 'test')} failed, such as {min(self._failed)}, and stopped early")
        if session.exitstatus in (pytest.ExitCode.INTERRUPTED, pytest.ExitCode.INTERNAL_ERROR):
            doubts.append("the test run did not finish")
        wanting = {test: why for test, why in self._skipped.items() if not has_gpu and _WANTS_A_GPU.search(why)}
        doubts += _skips(wanting, "skipped for want of a GPU")
        notes = list(_skips({t: why for t, why in self._skipped.items() if t not in wanting}, "skipped or xfailed"))
        if not (self._ledger.launches or has_gpu or os.environ.get("TRITON_INTERPRET")):
            notes.append("with no GPU, kernels launch only under TRITON_INTERPRET=1, on CPU tensors")
        return doubts, notes

    def _write(self, result: SuiteResult) -> str | None:
        """Returns what went wrong, if anything."""
        try:
            if self._file:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_text(result.model_dump_json() + "\n", encoding="utf-8")
        except OSError as error:
            return f"Cannot write to {self._file}: {error.strerror}. Choose another file with --aegis-json."
        return None


def _skips(reasons: dict[str, str], what: str) -> Iterator[str]:
    if reasons:
        test = min(reasons)
        yield f"{plural(len(reasons), 'test')} {what}, such as {test}" + f": {reasons[test]}" * bool(reasons[test])


def _details(finding: SuiteFinding) -> Iterator[str]:
    yield f"    {finding.source}"
    yield f"  fault      {finding.message}"
    yield f"  test       {finding.test}"
    yield f"  launched   at {finding.caller}, with the grid {finding.grid}; seen {plural(finding.launches, 'time')}"
    if finding.related:
        yield f"  also       {', '.join(finding.related)}"
    yield ""
