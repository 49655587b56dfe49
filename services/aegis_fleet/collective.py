"""The end-to-end check: an all-reduce over the pinned rails, judged by its sums and by NCCL's log."""

from collections.abc import Iterator, Mapping
from ipaddress import ip_interface
from pathlib import Path
from typing import Any

from aegis.errors import Unavailable
from aegis.model import Model
from aegis.summaries import plural
from aegis_fleet import transport
from aegis_fleet.checks.traffic import rail_problems
from aegis_fleet.facts import Collective, Facts
from aegis_fleet.inventory import Inventory
from aegis_fleet.journal import Journal
from aegis_fleet.nccl import Diagnosis, diagnose
from aegis_fleet.nodes import Survey, rail_addresses
from aegis_fleet.onnode import rank as rank_program
from aegis_fleet.parallel import on_each
from aegis_fleet.pinning import pinned_settings
from aegis_fleet.profiles import Profile
from aegis_fleet.wording import listed

RANK_SECONDS = 120.0
LAUNCH_SECONDS = 1.5 * RANK_SECONDS
_SEE_OTHERS = "Mend what the other checks found, and run it again."


class _Rank(Model):
    exit_code: int | None  # None if it had to be stopped
    log: str
    result: dict[str, Any] | None


class _Launch(Model):
    ranks: tuple[_Rank, ...]
    sent: dict[str, int]  # bytes, by interface


def from_log(found: Diagnosis, profile: Profile) -> Collective:
    accepted = found.fallback and found.transport == "socket" and profile.fabric == "tcp"
    if (accepted or found.gate == "pass") and not (found.errors or found.initialised):
        evidence = "the log does not show `Init COMPLETE` on every host, so the ranks may never have met"
        return Collective(status="unknown", evidence=evidence, remedy="Give the whole log of a job that ran.")
    return Collective(
        status="fail" if found.errors else "pass" if accepted else found.gate,
        evidence="every rank uses TCP, which the profile accepts" if accepted else found.cause.rstrip("."),
        remedy=found.fix,
        transport=None if found.single_node else found.transport,
        hosts=len({rank.host for rank in found.ranks}),
    )


def all_reduce(inventory: Inventory, survey: Survey, journal: Journal) -> Collective:
    """NCCL with a rank for each GPU; or, unless every node has one, Gloo with a rank for each node."""
    fleet = survey.facts
    if survey.unreachable:
        return Collective(status="unknown", evidence=f"it was not run without {listed(survey.unreachable)}")
    if astray := [name for name, f in fleet.items() if any(any(rail_problems(f, rail)) for rail in f.rail_interfaces)]:
        evidence = f"it was refused, since a rail of {listed(astray)} does not carry its own traffic"
        return Collective(status="unknown", evidence=evidence, remedy=_SEE_OTHERS)
    on_gpus = all(facts.gpus for facts in fleet.values())
    places = [(name, gpu) for name, f in fleet.items() for gpu in (range(len(f.gpus or ())) if on_gpus else [None])]
    meeting = {"address": _meeting_address(inventory, fleet), "port": inventory.rendezvous_port * (len(places) > 1)}

    def launch(name: str) -> _Launch:
        common = {"world": len(places), "seconds": RANK_SECONDS, **meeting}
        order = {
            "program": Path(rank_program.__file__).read_text(),
            "ranks": [{"rank": rank, "gpu": gpu, **common} for rank, (host, gpu) in enumerate(places) if host == name],
            "settings": _settings(fleet[name], alone=len(fleet) == 1),
            "patience": LAUNCH_SECONDS,
        }
        return _Launch.model_validate(transport.call(name, inventory.hosts[name], "launch", order, privileged=False))

    answers = on_each(fleet, launch, at_once=len(fleet))
    launches = {name: answer for name, answer in answers.items() if isinstance(answer, _Launch)}
    if lost := [str(answer) for answer in answers.values() if isinstance(answer, Unavailable)]:
        return Collective(status="unknown", evidence=lost[0])
    found = diagnose(f"{rank.log}\n".encode() for launch in launches.values() for rank in launch.ranks)
    if on_gpus:
        journal.inspected("all-reduce", found.cause, found)
    return _failure(launches, found) or _judge(launches, fleet, from_log(found, inventory.profile) if on_gpus else None)


def _meeting_address(inventory: Inventory, fleet: Mapping[str, Facts]) -> str:
    first, facts = next(iter(fleet.items()))
    if len(fleet) == 1:
        return "127.0.0.1"
    default = map(facts.address_of, facts.primary_interfaces)
    return next(filter(None, (*rail_addresses(first, inventory, facts), *default)), str(inventory.hosts[first].address))


def _settings(facts: Facts, *, alone: bool) -> dict[str, str]:
    settings = pinned_settings(facts) | {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,NET,ENV,GRAPH"}
    interfaces = ("lo",) if alone else facts.rail_interfaces
    return settings | ({"GLOO_SOCKET_IFNAME": ",".join(interfaces)} if interfaces else {})


def _failure(launches: Mapping[str, _Launch], found: Diagnosis) -> Collective | None:
    ranks = [(name, rank) for name, launch in launches.items() for rank in launch.ranks]
    for name, rank in ranks:
        if missing := (rank.result or {}).get("missing"):
            remedy = "Set `python` in the inventory to an interpreter that has PyTorch."
            return Collective(status="unknown", evidence=f"it could not run on {name}: {missing}", remedy=remedy)
    if failed := sorted(((n, rank) for n, rank in ranks if rank.exit_code != 0), key=lambda f: f[1].exit_code is None):
        name, rank = failed[0]
        errors = [line.strip()[:300] for line in rank.log.splitlines() if "Error" in line or "NCCL WARN" in line]
        why = "it did not end in time" if rank.exit_code is None else (errors or [f"exit code {rank.exit_code}"])[-1]
        explained = found.errors or found.fallback
        evidence = f"it failed on {name}: {why}" + f". {found.cause}" * explained
        return Collective(status="fail", evidence=evidence, remedy=found.fix if explained else _SEE_OTHERS)
    if wrong := sorted({name for name, rank in ranks if rank.result is None or rank.result["wrong"]}):
        remedy = "Keep jobs off these nodes: data is being corrupted. Check ACS, the IOMMU and ECC."
        return Collective(status="fail", evidence=f"its sums were wrong on {listed(wrong)}", remedy=remedy)
    return None


def _judge(launches: Mapping[str, _Launch], fleet: Mapping[str, Facts], of_nccl: Collective | None) -> Collective:
    results = [rank.result for launch in launches.values() for rank in launch.ranks if rank.result]
    world, size, seconds = len(results), results[0]["bytes"], max(result["seconds"] for result in results)
    # As nccl-tests defines it, so that the two can be compared.
    gbps = 8e-9 * size / seconds * 2 * (world - 1) / world if world > 1 else None
    evidence = f"{plural(world, 'rank')} summed {size >> 20} MiB correctly"
    evidence += f", at a bus bandwidth of {gbps:.1f} Gb/s" if gbps else ""
    if of_nccl:
        return of_nccl.model_copy(
            update={"evidence": f"{evidence}. {of_nccl.evidence}", "bus_gbps": gbps, "hosts": None}
        )
    if idle := list(_idle_rails(launches, fleet, size)):
        return Collective(status="fail", evidence=f"{evidence}, and sent nothing by {listed(idle)}", remedy=_SEE_OTHERS)
    if any(facts.rails for facts in fleet.values()):
        evidence += ", with Gloo, which does not use RDMA"
        return Collective(status="unknown", evidence=evidence, remedy="Run it where NVML shows a GPU on every node.")
    over = "socket" if world > 1 else None
    return Collective(status="pass", evidence=f"{evidence}, with Gloo over TCP", transport=over, bus_gbps=gbps)


def _idle_rails(launches: Mapping[str, _Launch], fleet: Mapping[str, Facts], size: int) -> Iterator[str]:
    """Gloo takes its interfaces in turn, so each of the first few must have carried a whole round.

    It connects without choosing its address, so among rails on one subnet the kernel's choice proves nothing.
    """
    for name, facts in fleet.items() if len(fleet) > 1 else ():
        links = filter(None, map(facts.interface, facts.rail_interfaces[: rank_program.WARM_UPS + rank_program.ROUNDS]))
        subnets = {link.name: ip_interface(link.addresses[0]).network for link in links if link.addresses}
        for rail, subnet in subnets.items():
            if [*subnets.values()].count(subnet) == 1 and launches[name].sent.get(rail, 0) < size / 2:
                yield f"{rail} of {name}"
