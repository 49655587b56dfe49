"""The kernel, memory and the PCI bus."""

from aegis.summaries import plural
from aegis_fleet.checks.base import Node, fail, not_applicable, refuse, unknown
from aegis_fleet.facts import Facts, PciDevice
from aegis_fleet.wording import listed

_CONFIGURE = "Run `aegis node configure`."


def modules(node: Node) -> str:
    facts = node.facts
    if not (needed := node.profile.modules_for(facts)):
        node.need_gpus()
        unknown("neither NVML nor the PCI bus shows what hardware there is")
    loaded = node.need(facts.modules, "the list of modules")
    if "nouveau" in loaded and "nvidia" in needed:
        fail("nouveau is loaded, and keeps NVIDIA's driver from the GPUs", f"{_CONFIGURE} Then reboot.")
    if facts.gpus and "nvidia" not in loaded:
        unknown("the driver answers and is not among the modules, so these are not the host's")
    if missing := [name for name in needed if name not in loaded]:
        fail(f"not loaded: {listed(missing)}", _CONFIGURE)
    return f"loaded: {listed(needed)}"


def pcie_width(node: Node) -> str:
    facts, widths = node.facts, dict[str, tuple[object, object]]()
    for gpu in node.gpus():
        seen = gpu if isinstance(gpu.width, int) else facts.device_at(gpu.pci) or gpu
        widths[f"GPU {gpu.index}"] = (seen.width, seen.max_width)
    for port in () if facts.virtual else facts.rails:  # A hypervisor makes up a NIC's link.
        device = facts.device_at(port.pci)
        widths[port.device] = (device.width, device.max_width) if device else (None, None)
    read = {name: (a, b) for name, (a, b) in widths.items() if isinstance(a, int) and isinstance(b, int)}
    refuse((f"{name} runs at x{a} of x{b}" for name, (a, b) in read.items() if a < b), "Reseat the card or its riser.")
    if silent := [name for name in widths if name not in read]:
        unknown(f"the link width of {listed(silent)} could not be read")
    return f"{plural(len(read), 'device')} at full width"


def acs(node: Node) -> str:
    facts = node.facts
    node.need_gpus()
    if node.need(facts.virtual, "whether this is a virtual machine", "virtual"):
        not_applicable("a virtual machine needs ACS")
    gpus = node.need(facts.on_bus("gpu") or None, "the PCI bus")
    ends = [*gpus, *filter(None, (facts.device_at(port.pci) for port in facts.rails))]
    if len(ends) == 1:
        not_applicable("the GPU has no peer")
    for device in ends:
        node.need(device.parents or None, "the PCI tree")
    # The first two parents are the root complex and its port. Traffic that reaches those has no short cut to lose.
    switches = {address: facts.device_at(address) for device in ends for address in device.parents[2:]}
    if redirecting := [address for address, bridge in switches.items() if bridge and bridge.acs_redirects]:
        fail(f"on at {listed(redirecting)}, so peer traffic goes through the CPU", "Turn ACS off in the BIOS.")
    if any(bridge is None or bridge.acs_redirects is None for bridge in switches.values()):
        unknown("only root may read a bridge's ACS control")
    return f"off on {plural(len(switches), 'switch port')}" if switches else "no PCIe switch is above a GPU or a rail"


def hugepages(node: Node) -> str:
    if not (wanted := node.profile.hugepages_for(node.facts)):
        if node.profile.hugepages is None and node.profile.fabric is None:
            node.need(node.facts.fabric, "the kind of fabric")
        not_applicable("only EFA needs them, unless the profile asks")
    if (pages := node.need(node.facts.memory.hugepages, "the number of hugepages")) < wanted:
        fail(f"{pages} pages of 2 MiB are reserved, and {wanted} are needed", _CONFIGURE)
    return f"{pages} pages of 2 MiB"


def memory_limits(node: Node) -> str:
    facts, memory, least = node.facts, node.facts.memory, node.profile.shared_memory_mib
    if locks_too_little(facts):
        remedy = f"{_CONFIGURE} In a container, give `--ulimit memlock=-1`."
        fail(f"a process may lock {memory.locked_bytes} bytes, and RDMA must pin its buffers", remedy)
    if (shared := node.need(memory.shared_mib, "the size of /dev/shm", "shared_bytes")) < least:
        fail(f"/dev/shm has {shared} MiB, under {least}", "Give `--shm-size`, or mount a memory emptyDir there.")
    if facts.ports is None or facts.rails:
        if node.need(memory.locked_bytes, "the limit on locked memory") != "unlimited":
            node.need(facts.ports, "/sys/class/infiniband")
        return f"locked memory is {memory.locked_bytes}, and /dev/shm has {shared} MiB"
    return f"/dev/shm has {shared} MiB, and without RDMA no memory is locked"


def locks_too_little(facts: Facts) -> bool:
    """Some distributions allow an eighth of the memory, which is no obstacle."""
    locked, total_mib = facts.memory.locked_bytes, facts.memory.total_mib or 2**20
    return bool(facts.rails) and isinstance(locked, int) and locked >> 20 < total_mib / 16


def locality(node: Node) -> str:
    facts, rails = node.facts, node.rails()
    node.need_gpus()
    gpus = node.need(facts.on_bus("gpu") or None, "the PCI bus")
    nics = [node.need(facts.device_at(port.pci), f"the PCI address of {port.device}") for port in rails]
    near = [gpu for gpu in gpus if any(_share_switch(gpu, nic) for nic in nics)]
    if len(near) == len(gpus):
        return f"each of {plural(len(gpus), 'GPU')} shares a PCIe switch with a rail"
    if any(device.numa is None for device in (*gpus, *nics)):
        unknown("this machine does not show which CPU each device hangs from", "Set NCCL_TOPO_FILE, and waive this.")
    far = [gpu for gpu in gpus if all(gpu.numa != nic.numa for nic in nics)]
    if len(nics) > 1:  # A single NIC cannot be on every socket.
        remedy = "Attach rails to every CPU socket that has GPUs."
        refuse((f"the GPU at {gpu.address} has no rail on its NUMA node {gpu.numa}" for gpu in far), remedy)
    return f"of {len(gpus)} GPUs, {len(near)} share a PCIe switch with a rail, and {len(gpus) - len(far)} a NUMA node"


def _share_switch(a: PciDevice, b: PciDevice) -> bool:
    return len(a.parents) > 2 and a.parents[:3] == b.parents[:3]
