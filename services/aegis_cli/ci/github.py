"""Reports in GitHub's own formats: workflow commands, and a job summary in Markdown."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from aegis.markdown import code_span
from aegis.report import Report
from aegis.summaries import plural
from aegis_cli.ci.alerts import alerts_of, failure_of, notes_of, other_doubts, plain
from aegis_cli.ci.places import from_root, place_of

# GitHub drops a step's summary if it is over 1 MiB.
MAX_SUMMARY_BYTES = 10**6
_COMMANDS = {"open": "error", "healed": "warning", "accepted": "notice"}
_IN_DATA = {ord(char): f"%{ord(char):02X}" for char in "%\r\n"}
_IN_PROPERTY = _IN_DATA | {ord(char): f"%{ord(char):02X}" for char in ":,"}


def command(name: str, words: str, **properties: object) -> str:
    """One line, whatever the words hold."""
    listed = ",".join(f"{key}={plain(str(value)).translate(_IN_PROPERTY)}" for key, value in properties.items())
    return f"::{f'{name} {listed}'.rstrip()}::{plain(words).translate(_IN_DATA)}"


def annotations(report: Report, root: Path) -> Iterator[str]:
    target = from_root(Path(report.target), root)
    for alert in alerts_of(report):
        place = place_of(report.target, alert.fault.file, alert.fault.line, root)
        words = f"{place}: {alert.text}"
        yield command(_COMMANDS[alert.state], words, file=place.path, line=place.line, title=alert.fault.kind)
    if failure := failure_of(report):
        yield command("error", f"{target}: {failure}", file=target, title="Not checked")


def summary(reports: Sequence[Report], root: Path, exit_code: int) -> str:
    outcome = "passed" if exit_code == 0 else "found a defect" if exit_code == 1 else "could not check everything"
    parts, size = [f"## Aegis {outcome}\n\n"], 0
    for shown, report in enumerate(sorted(reports, key=lambda report: report.exit_code == 0)):
        section = "\n".join(_section(report, root)) + "\n"
        if (size := size + len(section.encode())) > MAX_SUMMARY_BYTES:
            parts.append(f"\nThe JSON report has {plural(len(reports) - shown, 'more target')}.\n")
            break
        parts.append(section)
    return "".join(parts)


def _section(report: Report, root: Path) -> Iterator[str]:
    yield f"- **{report.verdict}** {_code(str(from_root(Path(report.target), root)))}"
    for alert in alerts_of(report):
        place = place_of(report.target, alert.fault.file, alert.fault.line, root)
        yield f"  - {alert.fault.kind} ({alert.state}) at {_code(str(place))}: {_code(alert.text)}"
    yield from (f"  - Not checked: {_code(words)}" for words in (failure_of(report), *other_doubts(report)) if words)
    yield from (f"  - {_code(note)}" for note in notes_of(report))


def _code(words: str) -> str:
    return code_span(plain(words))
