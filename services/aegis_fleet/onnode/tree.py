"""Reads /sys, /proc and /etc, on a node or under a folder that holds a copy of them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 2**16
RDMA = "sys/class/infiniband"
PCI = "sys/bus/pci/devices"
NET = "sys/class/net"
HUGEPAGES = "sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"

ERROR_COUNTERS = (
    "counters/link_downed", "counters/link_error_recovery", "counters/symbol_error", "counters/port_rcv_errors",
    "counters/local_link_integrity_errors", "counters/excessive_buffer_overrun_errors",
    "hw_counters/rx_drops", "hw_counters/retrans_timeout_events", "hw_counters/unresponsive_remote_events",
    "hw_counters/impaired_remote_conn_events",
)  # fmt: skip
COUNTERS = tuple(f"{RDMA}/*/ports/*/{name}" for name in ERROR_COUNTERS)
FILES = (
    "proc/sys/kernel/hostname", "proc/sys/kernel/osrelease", "proc/sys/kernel/random/boot_id", "proc/meminfo",
    "proc/modules", "proc/self/limits", "proc/driver/nvidia/version", "proc/sys/net/ipv4/conf/*/rp_filter",
    "sys/devices/virtual/dmi/id/product_name", HUGEPAGES,
    "sys/module/nvidia/version", "etc/nccl.conf", "etc/iproute2/rt_tables", "etc/iproute2/rt_tables.d/*",
    f"{NET}/*/mtu", f"{NET}/*/operstate",
    *(f"{PCI}/*/{name}" for name in ("vendor", "device", "class", "numa_node", "current_link_width", "max_link_width")),
    *(f"{RDMA}/*/{name}" for name in ("board_id", "hca_type", "fw_ver", "device/vendor", "device/p2p")),
    *(f"{RDMA}/*/ports/*/{name}" for name in ("state", "phys_state", "rate", "link_layer", "gid_attrs/*/*", "gids/*")),
    "sys/class/infiniband_verbs/*/ibdev", *COUNTERS,
)  # fmt: skip
LINKS = (f"{PCI}/*", f"{PCI}/*/driver", f"{RDMA}/*/device", f"{RDMA}/*/device/driver")
FOLDERS = (PCI, RDMA, NET, "sys/module", f"{RDMA}/*/ports", f"{RDMA}/*/device/net")
_EMPTY_GID = ":".join(["0000"] * 8)


def read_tree(root: Path) -> dict[str, Any]:
    return {
        "files": read_files(root, FILES),
        "links": {name: os.readlink(path) for name, path in _found(root, LINKS) if path.is_symlink()},
        "folders": {name: names for name, path in _found(root, FOLDERS) if (names := _list(path)) is not None},
    }


def read_files(root: Path, patterns: tuple[str, ...]) -> dict[str, str]:
    files = {}
    for name, path in _found(root, patterns):
        try:
            if path.is_file():
                with path.open("rb") as file:
                    files[name] = file.read(MAX_FILE_BYTES).decode("utf-8-sig", "replace").strip()
        except OSError:  # sysfs refuses to read what does not apply, such as an unused GID's type.
            continue
    return {name: text for name, text in files.items() if text != _EMPTY_GID}


def _found(root: Path, patterns: tuple[str, ...]) -> list[tuple[str, Path]]:
    """A link that leads out of a copy would mix this machine's facts into it."""
    root, found = root.resolve(), []
    for pattern in patterns:
        paths = [root]
        for part in pattern.split("/"):
            paths = [path / name for path in paths for name in ((_list(path) or []) if part == "*" else [part])]
        for path in filter(os.path.lexists, paths):
            if root == root.parent or root in Path(os.path.realpath(path.parent if pattern in LINKS else path)).parents:
                found.append((str(path.relative_to(root)), path))
    return found


def _list(folder: Path) -> list[str] | None:
    try:
        return sorted(path.name for path in folder.iterdir())
    except OSError:
        return None
