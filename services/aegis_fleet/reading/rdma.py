"""RDMA ports, and which of them are rails."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from ipaddress import IPv6Address

from aegis_fleet.captures import Capture
from aegis_fleet.facts import Fabric, Gid, Port
from aegis_fleet.onnode.tree import ERROR_COUNTERS, NET, PCI, RDMA
from aegis_fleet.profiles import Profile
from aegis_fleet.reading.gpus import AMAZON

_LAYERS: dict[str, Fabric] = {"InfiniBand": "ib", "Ethernet": "roce"}


def read_ports(capture: Capture, profile: Profile) -> tuple[Port, ...] | None:
    if RDMA not in capture.folders:  # Either no RDMA driver is loaded, or /sys is hidden.
        return () if NET in capture.folders and PCI in capture.folders else None
    devices = sorted(capture.folders[RDMA], key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(8), name))
    numbers = {device: filter(str.isdecimal, capture.folders.get(f"{RDMA}/{device}/ports", ())) for device in devices}
    ports = [_port(capture, device, number) for device in devices for number in numbers[device]]
    if devices and not ports:
        return None
    reasons = _set_aside(ports, profile)
    return tuple(port.model_copy(update={"set_aside": reasons.get(port.name, "")}) for port in ports)


def _set_aside(ports: Sequence[Port], profile: Profile) -> dict[str, str]:
    """The rails are the group of like ports with the most bandwidth, and the same cards when they are slow or down.

    A node also has RDMA devices for storage and management, and a job that uses those runs at their speed.
    """
    if profile.fabric == "tcp":
        return {port.name: "the profile's fabric is TCP" for port in ports}
    reasons = {port.name: "the profile ignores it" for port in ports if {port.name, port.device} & {*profile.ignore}}
    rest = [port for port in ports if port.name not in reasons]
    wanted = [port for port in rest if port.fabric == (profile.fabric or "efa")] or rest
    if not wanted:
        return reasons
    cards = Counter[tuple[Fabric | None, str]]()
    for port in wanted:
        cards[port.fabric, port.model] += round(port.gbps or 1)
    fabric, model = cards.most_common(1)[0][0]
    best = max(port.gbps or 0 for port in wanted if (port.fabric, port.model) == (fabric, model))
    for port in rest:
        if port.fabric != fabric:
            reasons[port.name] = f"it is {port.fabric or 'of no known kind'}, and the rails are {fabric}"
        elif port.model != model and port.gbps != best:
            reasons[port.name] = f"it is another card than the rails, at {port.gbps or 0:g} Gb/s"
    rails = [port for port in rest if port.name not in reasons]
    if sum(port.active and port.gbps == best for port in rails) == profile.rails:
        spare = (port for port in rails if not (port.active and port.gbps == best))
        reasons |= {port.name: f"the profile's {profile.rails} rails are up without it" for port in spare}
    return reasons


def rivals(ports: Sequence[Port], profile: Profile) -> tuple[str, ...]:
    """The ports that might be the rails if they were up. One that is down does not show its rate."""
    rails = [port for port in ports if not port.set_aside]
    if profile.rails is not None or not rails:
        return ()
    kinds = {profile.fabric} if profile.fabric else {"efa", rails[0].fabric, *["ib"] * (rails[0].fabric == "roce")}
    down = [port for port in ports if port.set_aside and port.state and not port.active and port.fabric in kinds]
    names = tuple(port.name for port in down if not {port.name, port.device} & {*profile.ignore})
    return names if len(names) >= len(rails) else ()


def _port(capture: Capture, device: str, number: str) -> Port:
    files, base = capture.files, f"{RDMA}/{device}"
    folder, before = f"{base}/ports/{number}", capture.live.counters_before
    layer = _LAYERS.get(files.get(f"{folder}/link_layer", ""))
    driver = capture.target(f"{base}/device/driver") or next(
        (f"{family}_core" for family in ("mlx5", "mlx4") if device.startswith(family)), ""
    )
    by_name = layer is None and device.startswith(("efa", "rdmap"))
    is_efa = driver == "efa" or files.get(f"{base}/device/vendor") == AMAZON or by_name
    rate, gids = re.match(r"\d+(\.\d+)?", files.get(f"{folder}/rate", "")), _gids(files, folder)
    interfaces = [gid.interface for gid in sorted(gids, key=lambda gid: not gid.routable) if gid.interface]
    return Port(
        device=device,
        number=int(number),
        fabric="efa" if is_efa else layer,
        driver=driver,
        model=files.get(f"{base}/board_id") or files.get(f"{base}/hca_type", ""),
        pci=capture.target(f"{base}/device") or None,
        state=files.get(f"{folder}/state", "").rpartition(": ")[2] or None,
        physical_state=files.get(f"{folder}/phys_state", "").rpartition(": ")[2] or None,
        gbps=float(rate[0]) if rate else None,
        firmware=files.get(f"{base}/fw_ver"),
        interfaces=tuple(dict.fromkeys(interfaces or capture.folders.get(f"{base}/device/net", []))),
        gids=gids or None,
        errors=_counters(files, folder),
        errors_before=None if before is None else _counters(before, folder),
        device_file=_device_file(capture, device),
        peer_to_peer=files.get(f"{base}/device/p2p"),
    )


def _gids(files: Mapping[str, str], folder: str) -> tuple[Gid, ...]:
    gids = []
    for index in range(256):
        if (text := files.get(f"{folder}/gids/{index}")) and (kind := files.get(f"{folder}/gid_attrs/types/{index}")):
            address, interface = IPv6Address(text), files.get(f"{folder}/gid_attrs/ndevs/{index}", "")
            gids.append(Gid(index=index, address=str(address.ipv4_mapped or address), type=kind, interface=interface))
    return tuple(gids)


def _counters(files: Mapping[str, str], folder: str) -> dict[str, int]:
    texts = {name.partition("/")[2]: files.get(f"{folder}/{name}", "") for name in ERROR_COUNTERS}
    return {name: int(text) for name, text in texts.items() if text.isdecimal()}


def _device_file(capture: Capture, device: str) -> str | None:
    if (opened := capture.live.device_files) is None:
        return None
    names = [name.split("/")[-2] for name, text in capture.files.items() if name.endswith("/ibdev") and text == device]
    if not names:
        return "it has no uverbs device"
    state = opened.get(names[0], "No such file")
    return state if state == "open" else f"/dev/infiniband/{names[0]}: {state}"
