"""The GPUs as NVML and the PCI bus show them."""

import re
from collections.abc import Callable
from typing import Any, Literal

from aegis_fleet.captures import Capture
from aegis_fleet.facts import Driver, Gpu, PciDevice
from aegis_fleet.onnode.tree import PCI

NVIDIA, AMAZON = "0x10de", "0x1d0f"
_INVALID_ARGUMENT, _NOT_SUPPORTED, _FUNCTION_NOT_FOUND, _VERSION_MISMATCH = 2, 3, 13, 18
_SLOWDOWNS = {0x8: "hardware slowdown", 0x40: "thermal slowdown", 0x80: "power brake"}
_LINK_UP = (1, 2)  # active, or asleep to save power
_FABRIC_STATES = {0: "unsupported", 1: "not started", 2: "in progress", 3: "registered"}


def read_driver(capture: Capture) -> Driver:
    nvml, banner = capture.live.nvml or {}, capture.files.get("proc/driver/nvidia/version", "")
    loaded = re.search(r"NVRM version:.*?\s(\d{3,}\.[\d.]+)\s", banner)
    library, cuda, failure = _value(nvml.get("library")), _value(nvml.get("cuda")), nvml.get("init") or {}
    return Driver(
        kernel=loaded[1] if loaded else capture.files.get("sys/module/nvidia/version") or _value(nvml.get("driver")),
        library=library and library.partition(".")[2],  # It begins with CUDA's major version.
        cuda=f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        open_modules="Open Kernel Module" in banner if banner else None,
        mismatched=failure.get("error") == _VERSION_MISMATCH,
        problem=failure.get("text")
        or capture.live.unread.get("nvml")
        or ("" if nvml else "the capture has no answer from it"),
    )


def read_gpus(capture: Capture) -> tuple[Gpu, ...] | None:
    answers = _value((capture.live.nvml or {}).get("gpus"))
    return None if answers is None else tuple(_gpu(index, answer) for index, answer in enumerate(answers))


def _gpu(index: int, answers: dict[str, Any]) -> Gpu:
    if "error" in answers:
        return Gpu(index=index, problem=answers["text"])

    def read(name: str, convert: Callable[[Any], Any] = lambda value: value) -> Any:
        answer = answers.get(name)
        if isinstance(answer, dict):
            return "unsupported" if answer["error"] == _NOT_SUPPORTED else None
        return None if answer is None else convert(answer)

    pci, memory, fabric = _value(answers.get("pci")), _value(answers.get("memory")), answers.get("fabric")
    too_old = isinstance(fabric, dict) and fabric["error"] == _FUNCTION_NOT_FOUND
    return Gpu(
        index=index,
        name=_value(answers.get("name")),
        pci=pci and re.sub(r"^0{4}(?=\w{4}:)", "", pci.lower()),  # NVML's domain has eight digits, and sysfs's four.
        memory_mib=memory and memory >> 20,
        ecc_uncorrected=read("ecc"),
        remap=read("rows", lambda rows: "failed" if rows[3] else "pending" if rows[2] else "none"),
        slowdowns=read("reasons", lambda bits: [name for bit, name in _SLOWDOWNS.items() if bits & bit]),
        nvlinks=read("links", _links),
        fabric="unsupported" if too_old else read("fabric", lambda info: _fabric(*info)),
        persistence=read("persistence", bool),
        mig=read("mig", lambda modes: bool(modes[0])),
        processes=read("processes"),
        width=read("width"),
        max_width=read("max_width"),
    )


def _value(answer: Any) -> Any:
    return None if isinstance(answer, dict) else answer


def _links(states: list[Any]) -> list[bool] | str | None:
    """NVML is asked about more links than any GPU has."""
    if any(isinstance(state, dict) and state["error"] not in (_INVALID_ARGUMENT, _NOT_SUPPORTED) for state in states):
        return None
    return [state in _LINK_UP for state in states if not isinstance(state, dict)] or "unsupported"


def _fabric(state: int, status: int) -> str:
    name = _FABRIC_STATES.get(state, f"in state {state}")
    if name != "registered" or not status:
        return name
    return "unsupported" if status == _NOT_SUPPORTED else f"failed with NVML error {status}"


def read_pci(capture: Capture) -> tuple[PciDevice, ...] | None:
    """The GPUs, switches and NICs, and the bridges above them."""
    if PCI not in capture.folders:
        return None
    devices = [
        PciDevice(
            address=address,
            kind=kind,
            driver=capture.target(f"{PCI}/{address}/driver"),
            parents=tuple(re.findall(r"/((?:pci)?\w{4,}:[\w:.]+)(?=/)", capture.links.get(f"{PCI}/{address}", ""))),
            numa=numa if (numa := capture.number(f"{PCI}/{address}/numa_node")) != -1 else None,
            width=_width(capture.number(f"{PCI}/{address}/current_link_width")),
            max_width=_width(capture.number(f"{PCI}/{address}/max_link_width")),
            acs_redirects=capture.live.acs.get(address),
        )
        for address in capture.folders[PCI]
        if (
            kind := _kind(*(capture.files.get(f"{PCI}/{address}/{name}", "") for name in ("vendor", "device", "class")))
        )
    ]
    above = {parent for device in devices if device.kind != "bridge" for parent in device.parents}
    return tuple(device for device in devices if device.kind != "bridge" or device.address in above)


def _kind(vendor: str, device: str, code: str) -> Literal["gpu", "nvswitch", "efa", "ib", "nic", "bridge"] | None:
    if vendor == NVIDIA and code.startswith(("0x03", "0x0680")):
        return "gpu" if code.startswith("0x03") else "nvswitch"
    if vendor == AMAZON and device.startswith("0xefa"):
        return "efa"
    if code.startswith(("0x0207", "0x0c06")):
        return "ib"
    return "nic" if code.startswith("0x02") else "bridge" if code.startswith("0x0604") else None


def _width(lanes: int | None) -> int | None:
    """A virtual function gives 0, 63 or 255."""
    return lanes if lanes in (1, 2, 4, 8, 12, 16, 32) else None
