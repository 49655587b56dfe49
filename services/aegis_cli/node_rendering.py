"""Nodes on the terminal."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from rich.text import Text

from aegis.checks import CheckResult
from aegis.summaries import plural
from aegis_cli.terminal import text
from aegis_fleet.facts import Facts, Gpu, Interface, PciDevice, Port
from aegis_fleet.nccl import Diagnosis
from aegis_fleet.nodes import describe
from aegis_fleet.reports import NodeReport
from aegis_fleet.wording import listed

T = TypeVar("T")

_MODULES = re.compile("nvidia|nv_|nouveau|ib_|mlx|efa")
_STYLES = {"pass": "green", "fail": "bold red", "unknown": "bold yellow", "not-applicable": "dim"}
_UNKNOWN = "unknown"


def facts_of(name: str, facts: Facts) -> Text:
    driver, memory = facts.driver, facts.memory
    sections: dict[str, Iterable[str] | None] = {
        "machine": [_join(type=facts.instance_type, Linux=facts.kernel, boot=facts.boot_id)],
        "driver": [_join(kernel=driver.kernel, library=driver.library, CUDA=driver.cuda, NVML=driver.problem or None)],
        "modules": None if facts.modules is None else [" ".join(filter(_MODULES.match, facts.modules)) or "none"],
        "GPUs": _each(facts.gpus, lambda gpu: _gpu(gpu) + _place(facts.device_at(gpu.pci))),
        "RDMA": _each(facts.ports, lambda port: _port(port) + _place(facts.device_at(port.pci))),
        "network": _each(facts.interfaces, _interface),
        "routes": _each(
            facts.routes, lambda r: f"{r.destination}  {_join(via=r.gateway, dev=r.interface, table=r.table)}"
        ),
        "rules": _each(facts.rules, lambda rule: f"from {rule.source} table {rule.table}" * (rule.source != "all")),
        "memory": [_join(MiB=memory.total_mib, hugepages=memory.hugepages)],
        "limits": [_join(**{"lockable bytes": memory.locked_bytes, "MiB of /dev/shm": memory.shared_mib})],
    }
    if facts.unread:
        sections["not read"] = list(dict.fromkeys(facts.unread.values()))
    lines = [text(f"{name}: {describe(facts)}", "bold")]
    for title, rows in sections.items():
        for number, row in enumerate([_UNKNOWN] if rows is None else list(rows) or ["none"]):
            lines.append(text(f"  {title * (not number):<9}{row}"))
    return Text("\n").join(lines)


def report_of(report: NodeReport, *, brief: bool) -> Text:
    """`brief` leaves out the checks that need no attention."""
    counts = Counter("waived" if result.waived else result.status for result in report.checks)
    tally = ", ".join(f"{count} {status.replace('-', ' ')}" for status, count in counts.most_common())
    lines = [text(f"{report.node}: {report.verdict.upper()} ({tally})", _STYLES[report.verdict])]
    for result in report.checks:
        if not brief or result.blocks or result.waived:
            lines += _result(result)
    if report.settings:
        lines.append(text("  Pinned settings:", "bold"))
        lines += [text(f"    {name}={shlex.quote(value)}") for name, value in report.settings.items()]
    return Text("\n").join(lines)


def summary_of(reports: Sequence[NodeReport], run: str) -> str:
    """A fleet's reports scroll off the screen, or go to a file."""
    passed = sum(report.verdict == "pass" for report in reports)
    sentences = [f"Run {run}: {passed} of {plural(len(reports), 'node')} passed."]
    for verdict, title in (("fail", "Failed"), ("unknown", "Unknown")):
        if names := [report.node for report in reports if report.verdict == verdict]:
            sentences.append(f"{title}: {listed(names)}.")
    if waived := dict.fromkeys(result.check for report in reports for result in report.checks if result.waived):
        sentences.append(f"Waived: {', '.join(waived)}.")
    return " ".join(sentences)


def diagnosis_of(name: str, found: Diagnosis) -> Text:
    verdict = {"pass": "no fallback", "fail": "FALLBACK", "unknown": "INCONCLUSIVE"}[found.gate]
    style = _STYLES["unknown" if found.errors and not found.fallback else found.gate]
    lines = [text(f"{name}: {verdict}{f' ({found.transport})' * bool(found.transport)}", style)]
    ranks: dict[object, dict[str, list[object]]] = defaultdict(lambda: defaultdict(list))
    for rank in found.ranks:
        ranks[rank.transport or _UNKNOWN][rank.host].append("?" if rank.rank is None else rank.rank)
    for transport, hosts in ranks.items():
        places = (f"{listed(numbers)} on {host or 'an unnamed host'}" for host, numbers in hosts.items())
        lines.append(text(f"  {transport:<8}ranks {listed(places, '; ')}"))
    lines += [text(f"  {found.cause}"), *[text(f"  {found.fix}", "cyan")] * bool(found.fix)]
    return Text("\n").join(lines)


def _result(result: CheckResult) -> list[Text]:
    status = result.status.replace("not-applicable", "n/a")
    evidence = f"{result.check:<16}{result.evidence}{' (waived)' * result.waived}"
    line = Text.assemble(text(f"  {status:<9}", _STYLES[result.status]), text(evidence, "dim" * (status == "n/a")))
    return [line, text(f"{'':<27}{result.remedy}", "cyan")] if result.blocks and result.remedy else [line]


def _each(items: Iterable[T] | None, describe: Callable[[T], str]) -> list[str] | None:
    return None if items is None else list(filter(None, map(describe, items)))


def _gpu(gpu: Gpu) -> str:
    return f"{gpu.index}  {gpu.name or gpu.problem}, {gpu.memory_mib or _UNKNOWN} MiB"


def _interface(link: Interface) -> str:
    details = [_join(MTU=link.mtu, rp_filter=link.rp_filter), *["down"] * (link.up is False), *link.addresses]
    return f"{link.name}  {', '.join(details)}" * (link.name != "lo")


def _port(port: Port) -> str:
    role = f"not a rail: {port.set_aside}" if port.set_aside else "rail"
    return f"{port.name}  {port.fabric or _UNKNOWN}, {port.state or _UNKNOWN}, {port.gbps or 0:g} Gb/s, {role}"


def _place(device: PciDevice | None) -> str:
    if device is None:
        return ""
    return ", " + _join(at=device.address, NUMA=device.numa, switch=next(iter(device.parents[2:]), None))


def _join(**values: object) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items() if value is not None) or _UNKNOWN
