"""From a capture to facts. Nothing here touches a machine."""

import re
from collections.abc import Sequence

from aegis.errors import BadInput
from aegis_fleet.captures import Capture
from aegis_fleet.facts import Facts, Memory
from aegis_fleet.onnode.survey import settings_in
from aegis_fleet.onnode.tree import HUGEPAGES
from aegis_fleet.profiles import Profile
from aegis_fleet.reading import gpus, network, rdma


def read_facts(capture: Capture, profile: Profile, rail_interfaces: Sequence[str] = ()) -> Facts:
    """`rail_interfaces` are the inventory's. Without them, they are those of the RoCE rails."""
    try:
        return _facts(capture, profile, rail_interfaces)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise BadInput(f"The capture is not what a node gives: {type(error).__name__}: {error!s:.200}.") from None


def _facts(capture: Capture, profile: Profile, rail_interfaces: Sequence[str]) -> Facts:
    files, live = capture.files, capture.live
    ports = rdma.read_ports(capture, profile)
    rails = [port for port in ports or () if not port.set_aside]
    of_roce = [name for port in rails if port.fabric == "roce" for name in port.interfaces[:1]]
    return Facts(
        hostname=files.get("proc/sys/kernel/hostname"),
        boot_id=files.get("proc/sys/kernel/random/boot_id"),
        kernel=files.get("proc/sys/kernel/osrelease"),
        instance_type=files.get("sys/devices/virtual/dmi/id/product_name"),
        virtual=live.virtual,
        container=live.container,
        driver=gpus.read_driver(capture),
        gpus=gpus.read_gpus(capture),
        pci=gpus.read_pci(capture),
        modules=_modules(capture),
        gpu_errors=live.gpu_errors,
        fabric_manager=live.fabric_manager,
        fabric=rails[0].fabric if rails else None if ports is None else "tcp",
        ports=ports,
        rival_ports=rdma.rivals(ports or (), profile),
        interfaces=network.read_interfaces(capture),
        rail_interfaces=tuple(rail_interfaces or dict.fromkeys(of_roce)),
        routes=network.read_routes(capture),
        rules=network.read_rules(capture),
        paths=capture.paths,
        memory=_memory(capture),
        libraries=live.libraries,
        providers=None if live.providers is None else tuple(sorted({*re.findall(r"provider: (\S+)", live.providers)})),
        torch_cuda=live.torch_cuda or None,
        environment=settings_in(files.get("etc/nccl.conf", "")) | live.environment,
        unread=live.unread,
    )


def _modules(capture: Capture) -> tuple[str, ...] | None:
    """/sys/module also lists what is built into the kernel."""
    loaded = [line.split()[0] for line in capture.files.get("proc/modules", "").splitlines() if line.strip()]
    return tuple(sorted({*loaded, *capture.folders.get("sys/module", ())})) or None


def _memory(capture: Capture) -> Memory:
    info = {name: int(n) for name, n in re.findall(r"(\w+):\s+(\d+)", capture.files.get("proc/meminfo", ""))}
    pages = capture.number(HUGEPAGES)
    locked = re.search(r"Max locked memory\s+(\d+|unlimited)", capture.files.get("proc/self/limits", ""))
    shared = capture.live.shared_bytes
    return Memory(
        total_mib=info["MemTotal"] >> 10 if "MemTotal" in info else None,
        hugepages=info.get("HugePages_Total") if pages is None and info.get("Hugepagesize") == 2048 else pages,
        locked_bytes=None if locked is None else int(locked[1]) if locked[1].isdigit() else "unlimited",
        shared_mib=None if shared is None else shared >> 20,
    )
