"""What happened to real packets."""

from collections.abc import Iterator

from aegis.summaries import plural
from aegis_fleet.checks.base import Node, fail, not_applicable, refuse, unknown
from aegis_fleet.facts import Facts, Path
from aegis_fleet.wording import listed


def rail_routing(node: Node) -> str:
    facts = node.facts
    if not facts.rail_interfaces:
        if node.need(facts.fabric, "/sys/class/infiniband") == "roce":
            unknown("the rails' interfaces could not be read")
        not_applicable("no rail is routed by IP")
    node.need(facts.interfaces, "the interfaces", "addresses")
    remedy = "Give the rails in the inventory, and run `aegis node configure`."
    refuse((problem for name in facts.rail_interfaces for problem in rail_problems(facts, name)), remedy)
    if wanted := node.profile.mtu or max(_mtus(facts).values(), default=None):
        refuse((f"{name} has MTU {mtu}, not {wanted}" for name, mtu in _mtus(facts).items() if mtu != wanted), remedy)
    node.agree("the rails' MTU", lambda facts: max(_mtus(facts).values(), default=None), remedy)
    if untried := [name for name in facts.rail_interfaces if not was_tried(facts, name)]:
        why = next((path.problem for path in facts.paths if path.problem), facts.unread.get("routes", "it has no peer"))
        unknown(f"no traffic was sent by {listed(untried)}: {why}", "Check two or more hosts, with --inventory.")
    return f"traffic left by its own rail on {plural(len(facts.paths), 'path')}, and was answered at MTU {wanted}"


def rail_problems(facts: Facts, name: str) -> Iterator[str]:
    """A ping is not enough: with loose reverse-path filtering it is answered even when it leaves by another rail."""
    if (interface := facts.interface(name)) is None or interface.up is False:
        yield f"{name} is {'down' if interface else 'missing'}"
        return
    if facts.routes is not None and not interface.addresses:
        yield f"{name} has no IPv4 address"
    for path in _paths(facts, name):
        traffic = f"traffic from {path.source} to {path.destination}"
        if path.leaves_by not in (None, name):
            yield f"{traffic} leaves by {path.leaves_by}, not {name}" + ", though a ping is answered" * bool(
                path.answered
            )
        elif path.answered is False:
            yield f"{traffic} gets no answer" + f": {path.problem}" * bool(path.problem)
        elif path.mtu is not None and path.mtu < (interface.mtu or 0):
            yield f"{name} has MTU {interface.mtu}, and {traffic} " + (
                f"is limited to {path.mtu}" if path.mtu else "is lost at that size"
            )


def was_tried(facts: Facts, name: str) -> bool:
    paths = _paths(facts, name)
    return bool(paths) and all(path.answered is not None for path in paths)


def _paths(facts: Facts, name: str) -> list[Path]:
    return [path for path in facts.paths if path.rail == name]


def _mtus(facts: Facts) -> dict[str, int]:
    interfaces = filter(None, map(facts.interface, facts.rail_interfaces))
    return {interface.name: interface.mtu for interface in interfaces if interface.mtu}


def collective(node: Node) -> str:
    facts, done, least = node.facts, node.criteria.collective, node.profile.bus_gbps
    if done is None:
        if node.alone and facts.fabric == "tcp" and len(facts.gpus or facts.on_bus("gpu")) < 2:
            not_applicable("there is neither a fabric nor a second GPU")
        unknown("none was run", "Add --all-reduce, or give a job's log with --nccl-log.")
    if done.status != "pass":
        (fail if done.status == "fail" else unknown)(done.evidence, done.remedy)
    expected = node.profile.fabric or facts.fabric
    if done.transport is None and facts.rails:
        unknown(f"{done.evidence}; it stayed on one node, and so did not use the rails", "Run it on two or more.")
    if done.transport and expected not in (None, "tcp", done.transport):
        fail(f"{done.evidence}; the fabric is {expected}", "Use the pinned settings.")
    if done.hosts is not None and done.hosts < (nodes := len(node.criteria.nodes)):
        remedy = "Give every node's log, or use --all-reduce."
        unknown(f"the log shows {plural(done.hosts, 'host')}, and {nodes} are being checked", remedy)
    if least and done.bus_gbps is None:
        unknown(f"{done.evidence}; its bandwidth was not measured", "Add --all-reduce.")
    if least and done.bus_gbps is not None and done.bus_gbps < least:
        fail(f"{done.evidence}, under the profile's {least:g} Gb/s", "Halve the inventory to find the slow node.")
    return done.evidence
