"""Inspecting and checking a set of nodes. Each inspection and judgement goes into the journal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aegis.checks import CheckResult, gate
from aegis.errors import Unavailable
from aegis_fleet import transport
from aegis_fleet.captures import Capture, read_capture
from aegis_fleet.checks import Criteria, judge
from aegis_fleet.checks.fabric import fabric_of
from aegis_fleet.checks.gpus import models
from aegis_fleet.facts import Collective, Facts
from aegis_fleet.facts import Path as NetworkPath
from aegis_fleet.inventory import Host, Inventory
from aegis_fleet.journal import Journal
from aegis_fleet.parallel import on_each
from aegis_fleet.pinning import pinned_settings
from aegis_fleet.profiles import Profile
from aegis_fleet.reading import read_facts
from aegis_fleet.reports import NodeReport

# Each node sends to the next few in a ring, so that the work grows with the fleet and not with its square.
PEERS_PER_NODE = 3


@dataclass
class Survey:
    names: Sequence[str]
    captures: dict[str, Capture] = field(default_factory=dict)
    facts: dict[str, Facts] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)


def survey_trees(roots: Mapping[str, Path], profile: Profile, journal: Journal) -> Survey:
    captures = {name: read_capture(root) for name, root in roots.items()}
    facts = {name: read_facts(c, profile, [*dict.fromkeys(p.rail for p in c.paths)]) for name, c in captures.items()}
    return _recorded(Survey(list(roots), captures, facts), journal)


def survey_hosts(inventory: Inventory, journal: Journal) -> Survey:
    hosts, survey = inventory.hosts, Survey(list(inventory.hosts))
    for name, answer in on_each(hosts, lambda name: _capture(name, hosts[name])).items():
        if isinstance(answer, Unavailable):
            survey.unreachable[name] = str(answer)
        else:
            survey.captures[name] = answer
            survey.facts[name] = read_facts(answer, inventory.profile, [rail.interface for rail in hosts[name].rails])
    for name, paths in on_each(survey.facts, lambda name: _try_paths(name, inventory, survey.facts)).items():
        if isinstance(paths, Unavailable):
            survey.unreachable[name] = str(paths)
            del survey.facts[name], survey.captures[name]
        else:
            survey.facts[name] = survey.facts[name].model_copy(update={"paths": paths})
            survey.captures[name] = survey.captures[name].model_copy(update={"paths": paths})
    return _recorded(survey, journal)


def _capture(name: str, host: Host) -> Capture:
    """What a job would inherit is read as the user who logs in, since sudo has its own environment and limits."""
    if host.sudo:
        (machine,) = transport.call(name, host, "survey", {"parts": ["machine"]})
        (login,) = transport.call(name, host, "survey", {"parts": ["login"]}, privileged=False)
    else:
        machine, login = transport.call(name, host, "survey", {"parts": ["machine", "login"]})
    live = machine["live"] | login["live"] | {"unread": machine["live"]["unread"] | login["live"]["unread"]}
    return Capture.model_validate(machine | {"files": machine["files"] | login["files"], "live": live})


def rail_addresses(name: str, inventory: Inventory, facts: Facts) -> list[str | None]:
    """In the rails' order: the inventory's, or else what each interface has."""
    declared: list[str | None] = [str(rail.address.ip) for rail in inventory.hosts[name].rails]
    return declared or [facts.address_of(interface) for interface in facts.rail_interfaces]


def _try_paths(name: str, inventory: Inventory, fleet: Mapping[str, Facts]) -> tuple[NetworkPath, ...]:
    names = list(fleet)
    after = names.index(name) + 1
    peers, own = (names[after:] + names[: after - 1])[:PEERS_PER_NODE], rail_addresses(name, inventory, fleet[name])
    ends = [
        (rail, source, destination)
        for peer in peers
        for rail, source, destination in zip(
            fleet[name].rail_interfaces, own, rail_addresses(peer, inventory, fleet[peer]), strict=False
        )
        if source and destination
    ]
    answers = transport.call(name, inventory.hosts[name], "paths", {"pairs": [end[1:] for end in ends]}) if ends else []
    return tuple(NetworkPath(rail=end[0], **answer) for end, answer in zip(ends, answers, strict=True))


def _recorded(survey: Survey, journal: Journal) -> Survey:
    for name, facts in survey.facts.items():
        journal.inspected(name, describe(facts), facts)
    for name, problem in survey.unreachable.items():
        journal.step(f"reach {name}", "unknown", problem)
    return survey


def describe(facts: Facts) -> str:
    on_bus = len(facts.on_bus("gpu"))
    gpus = models(facts) or (f"{on_bus} × GPU on the bus" if on_bus else "no GPU" if facts.pci else "GPUs unknown")
    return f"{gpus}, {fabric_of(facts) or 'fabric unknown'}"


def check_nodes(survey: Survey, profile: Profile, collective: Collective | None, journal: Journal) -> list[NodeReport]:
    criteria, reports = Criteria(profile=profile, nodes=tuple(survey.names), collective=collective), []
    judged = judge(survey.facts, criteria)
    for name in survey.names:
        if facts := survey.facts.get(name):
            results = judged[name]
            journal.checked(name, results, criteria)
        else:
            facts, results = Facts(), (CheckResult(check="reach", status="unknown", evidence=survey.unreachable[name]),)
        reports.append(
            NodeReport(
                run=journal.run,
                node=name,
                boot_id=facts.boot_id,
                verdict=gate(results),
                gpus=None if facts.gpus is None else len(facts.gpus),
                fabric=facts.fabric,
                rails=None if facts.ports is None else len(facts.rails),
                accepts_tcp=profile.fabric == "tcp" or "rail-count" in profile.waive,
                checks=results,
                settings=pinned_settings(facts),
                facts=facts,
            )
        )
    return reports
