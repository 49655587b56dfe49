"""The RDMA devices, and the software between them and NCCL."""

from collections.abc import Iterator

from aegis.summaries import plural
from aegis_fleet.checks.base import Node, fail, not_applicable, refuse, unknown, version
from aegis_fleet.facts import Facts
from aegis_fleet.wording import listed

# The most that an instance type can attach. A launch may attach fewer, so this is only ever a remark.
MAX_EFAS = {
    "p3dn.24xlarge": 1, "g5.48xlarge": 1, "g6.48xlarge": 1, "p5.4xlarge": 1, "p4d.24xlarge": 4, "p4de.24xlarge": 4,
    "g6e.48xlarge": 4, "g7e.48xlarge": 4, "p6-b200.48xlarge": 8, "p5en.48xlarge": 16, "p6-b300.48xlarge": 16,
    "p5.48xlarge": 32, "p5e.48xlarge": 32,
}  # fmt: skip
# These stop at their largest value.
COUNTER_CEILINGS = {"link_downed": 255, "link_error_recovery": 255, "symbol_error": 65535, "port_rcv_errors": 65535}


def rail_count(node: Node) -> str:
    facts, profile = node.facts, node.profile
    if profile.fabric == "tcp":
        found = len(facts.rail_interfaces)
        if profile.rails not in (None, found):
            fail(f"the inventory gives {plural(found, 'rail')}, and the profile {profile.rails}", "Make them agree.")
        not_applicable("the profile accepts TCP")
    ports, most = node.need(facts.ports, "/sys/class/infiniband"), MAX_EFAS.get(facts.instance_type or "")
    evidence = f"{fabric_of(facts)}" + f", where a {facts.instance_type} can attach {most} EFAs" * bool(most)
    attach = "Attach the missing NICs and load their driver, or correct the profile."
    if profile.fabric not in (None, facts.fabric) or profile.rails not in (None, len(facts.rails)):
        expected = " ".join(str(part) for part in (profile.rails, profile.fabric) if part is not None)
        fail(f"{evidence}; the profile expects {expected}", attach)
    driven = {port.pci for port in ports}
    if None not in driven and not facts.container:
        idle = (d for d in facts.on_bus("efa", "ib") if d.address not in driven and d.driver != "vfio-pci")
        refuse((f"the {device.kind} NIC at {device.address} has no RDMA device" for device in idle), attach)
    node.agree("the fabric", fabric_of, "Give every node the same NICs. NCCL runs at the pace of the poorest.")
    if not facts.rails:
        if node.alone:
            not_applicable(f"{evidence}; jobs that span nodes would use TCP")
        fail(f"{evidence}, so jobs would use TCP", "Attach RDMA NICs, or accept it with `fabric: tcp` in the profile.")
    if facts.rival_ports:
        remedy = "Bring them up. If they are spare, give `rails` or `ignore` in the profile."
        unknown(f"{evidence}, unless the rails are these, which are down: {listed(facts.rival_ports)}", remedy)
    aside = [f"{port.name}, as {port.set_aside}" for port in ports if port.set_aside]
    return evidence + f"; not counted: {listed(aside, '; ')}" * bool(aside)


def fabric_of(facts: Facts) -> str | None:
    if facts.ports is None:
        return None
    return plural(len(facts.rails), f"{facts.fabric or 'RDMA'} rail") if facts.rails else "no RDMA rail"


def port_state(node: Node) -> str:
    rails = node.rails()
    remedy = "Check the cable and the switch port; INIT means no subnet manager. Put a spare port under `ignore`."
    down = (port for port in rails if port.state and not port.active)
    refuse((f"{port.name} is {port.state} ({port.physical_state})" for port in down), remedy)
    speed = node.profile.gbps or max(port.gbps or 0 for port in rails)
    slow = (port for port in rails if port.gbps is not None and port.gbps < speed)
    refuse((f"{port.name} runs at {port.gbps:g} of {speed:g} Gb/s" for port in slow), "Reseat or replace the cable.")
    for port in rails:
        node.need(port.state and port.gbps, f"the state and rate of {port.name}")
    node.agree("the rails' Gb/s", lambda facts: max((p.gbps for p in facts.rails if p.gbps), default=None), remedy)
    return f"{plural(len(rails), 'port')} active at {min(port.gbps or 0 for port in rails):g} Gb/s"


def port_errors(node: Node) -> str:
    rails = node.rails()
    counts = [(port, name, count) for port in rails for name, count in port.errors.items()]
    rising = [
        f"{name} of {port.name} rose from {before} to {count}"
        for port, name, count in counts
        if (before := (port.errors_before or {}).get(name, count)) < count
    ]
    refuse(rising, "Clean or replace the cable and its transceivers.")
    if stuck := [f"{name} of {port.name}" for port, name, count in counts if count == COUNTER_CEILINGS.get(name)]:
        unknown(f"stuck at its ceiling: {listed(stuck)}", "Reset the counters with `perfquery -R`, and check again.")
    for port in rails:
        node.need(port.errors or None, f"the counters of {port.name}")
    if once := [f"{name} of {port.name} is {n}" for port, name, n in counts if n and port.errors_before is None]:
        unknown(f"{listed(once)}, and one reading cannot show a rise", "Check the running node.")
    return f"none is rising on {plural(len(rails), 'port')}"


def device_files(node: Node) -> str:
    rails = node.rails()
    remedy = "Load ib_uverbs. Give a container /dev/infiniband, or request the RDMA or EFA resource for its pod."
    refuse((f"{port.device}: {port.device_file}" for port in rails if port.device_file not in (None, "open")), remedy)
    for port in rails:
        node.need(port.device_file, "/dev/infiniband", "device_files")
    return f"{plural(len(rails), 'device')} opened"


def libraries(node: Node) -> str:
    facts, _ = node.facts, node.rails()
    refuse(_contrary_settings(facts), "Remove the setting from the environment or /etc/nccl.conf. Use the pinned ones.")
    found = node.need(facts.libraries, "the list of libraries", "libraries")
    if "libibverbs.so.1" not in found:
        fail(
            "libibverbs.so.1 is missing, and NCCL then uses TCP", "Install rdma-core (libibverbs1, ibverbs-providers)."
        )
    if facts.fabric != "efa":
        if any(port.driver == "mlx5_core" for port in facts.rails) and "libmlx5.so.1" not in found:
            fail("libmlx5.so.1 is missing, so libibverbs sees no device", "Install ibverbs-providers.")
        return "libibverbs.so.1 is installed, and no setting turns RDMA off"
    if not any(name.startswith("libnccl-net") for name in found):
        if ".so" in (plugin := facts.environment.get("NCCL_NET_PLUGIN", "")):
            unknown(f"NCCL_NET_PLUGIN={plugin} is not on the library path", "Add its folder to LD_LIBRARY_PATH.")
        fail("no libnccl-net plugin is on the library path", "Install aws-ofi-nccl, and add it to LD_LIBRARY_PATH.")
    if "efa" not in node.need(facts.providers, "libfabric's providers", "providers"):
        fail("`fi_info -p efa` finds no provider", "Install libfabric with the EFA installer.")
    return "libibverbs and NCCL's plugin are installed, and libfabric has the efa provider"


def _contrary_settings(facts: Facts) -> Iterator[str]:
    settings = facts.environment
    if settings.get("NCCL_NET", "").lower() == "socket":
        yield "NCCL_NET=Socket forces TCP"
    if facts.fabric == "efa":
        choice = settings.get("FI_PROVIDER") or "efa"
        if ("efa" in choice.lstrip("^").split(",")) == choice.startswith("^"):
            yield f"FI_PROVIDER={choice} leaves out efa"
        if settings.get("NCCL_NET_PLUGIN") == "none":
            yield "NCCL_NET_PLUGIN=none keeps NCCL from EFA"
        if settings.get("NCCL_NET", "").lower() == "ib":
            yield "NCCL_NET=IB keeps NCCL from EFA"
        if (choice := settings.get("FI_EFA_IFACE") or "all") != "all":
            named, rails = set(choice.split(",")), {port.device for port in facts.rails}
            if rails - named:
                yield f"FI_EFA_IFACE leaves out {listed(sorted(rails - named))}"
            if absent := sorted(named - {port.device for port in facts.ports or ()}):
                yield f"FI_EFA_IFACE names {listed(absent)}, which this node does not have"
        return
    if settings.get("NCCL_IB_DISABLE", "0") not in ("", "0"):
        yield f"NCCL_IB_DISABLE={settings['NCCL_IB_DISABLE']} forces TCP"
    if choice := settings.get("NCCL_IB_HCA", ""):
        if left_out := [port.name for port in facts.rails if not _selects(choice, port.device, port.number)]:
            yield f"NCCL_IB_HCA={choice} leaves out {listed(left_out)}"
        names = () if choice.startswith("^") else choice.lstrip("=").split(",")
        if absent := [n for n in names if not any(_selects(n, p.device, p.number) for p in facts.ports or ())]:
            yield f"NCCL_IB_HCA names {listed(absent)}, which this node does not have"


def _selects(choice: str, device: str, number: int) -> bool:
    """NCCL's syntax: `^` excludes, `=` asks for whole names, and a name may end in `:PORT`."""
    exact = choice.lstrip("^").startswith("=")
    entries = ([*entry.split(":"), ""][:2] for entry in choice.lstrip("^=").split(","))
    named = (
        (device == name if exact else device.startswith(name)) and port in ("", str(number)) for name, port in entries
    )
    return any(named) != choice.startswith("^")


def gpudirect(node: Node) -> str:
    facts, rails = node.facts, node.rails()
    node.need_gpus()
    if providers := {port.peer_to_peer for port in rails if port.peer_to_peer}:
        return f"EFA uses {listed(sorted(providers))}"
    if peer := {"nvidia_peermem", "nv_peer_mem", "efa_nv_peermem"} & {*(facts.modules or ())}:
        return f"{min(peer)} is loaded"
    is_open = node.need(facts.driver.open_modules, "the driver's version")
    if not is_open or version(node.need(facts.kernel, "the kernel's version")) < (5, 12):
        node.need(facts.modules, "the list of modules")
        module = "efa_nv_peermem" if facts.fabric == "efa" else "nvidia_peermem"
        remedy = f"Add {module} to the profile's `modules`, or use the open driver on Linux 5.12 or later."
        fail(f"there is neither {module} nor DMA-BUF, so data is copied through host memory", remedy)
    return f"DMA-BUF is available, with the open driver on Linux {facts.kernel}"


def roce_gid(node: Node) -> str:
    rails = node.rails()
    if node.facts.fabric != "roce":
        not_applicable("the rails are not RoCE")
    bare = (port for port in rails if port.gids and not any(gid.routable for gid in port.gids))
    refuse((f"{port.name} has no routable RoCE v2 GID" for port in bare), "Give the rail's interface an IP address.")
    for port in rails:
        node.need(port.gids, f"the GIDs of {port.name}")
    if index := node.facts.environment.get("NCCL_IB_GID_INDEX", "").replace("-1", ""):
        wrong = (port for port in rails if not any(g.routable and str(g.index) == index for g in port.gids or ()))
        refuse((f"NCCL_IB_GID_INDEX={index} is not routable on {port.name}" for port in wrong), "Unset it.")
    return f"each of {plural(len(rails), 'rail')} has one"
