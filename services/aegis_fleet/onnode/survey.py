"""Captures a live node. It only reads, and what it cannot read it lists with the reason."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import struct
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from aegis_fleet.onnode.nvml import ask_nvml
from aegis_fleet.onnode.tree import COUNTERS, PCI, read_files, read_tree

ROOT = Path("/")
COMMAND_SECONDS = 20
NVML_SECONDS = 60
COUNTER_SECONDS = 2.0
MAX_GPU_ERRORS = 200
NO_KERNEL_LOG = "dmesg does not show the host's kernel log"
# Only these are taken from the environment, which also holds secrets.
SETTINGS = (
    "NCCL_IB_DISABLE", "NCCL_IB_HCA", "NCCL_IB_GID_INDEX", "NCCL_NET", "NCCL_NET_PLUGIN", "NCCL_NET_GDR_LEVEL",
    "NCCL_SOCKET_IFNAME", "FI_PROVIDER", "FI_EFA_IFACE",
)  # fmt: skip
_TOOL_FOLDERS = ("/usr/sbin", "/sbin", "/opt/amazon/efa/bin")
_LIBRARY = re.compile(r"lib(?:ibverbs|fabric|efa|mlx5|nccl[\w-]*)\.so[.\d]*")
_ACS_CAPABILITY, _ACS_REDIRECTS = 0x000D, 0b1101  # source validation, and both redirects


class Unread(Exception):
    pass


def answer(parts: list[str]) -> list[dict[str, Any]]:
    return [{"machine": _machine, "login": _login}[part]() for part in parts]


def _login() -> dict[str, Any]:
    """What a job inherits from the user who starts it."""
    readers: dict[str, Callable[[], object]] = {
        "libraries": _libraries,
        "providers": lambda: run("fi_info", "-p", "efa", "-t", "FI_EP_RDM", may_fail=True),
        "torch_cuda": _torch_cuda,
        "device_files": lambda: {path.name: _opens(path) for path in Path("/dev/infiniband").glob("uverbs*")},
        "environment": _environment,
    }
    return {"files": read_files(ROOT, ("proc/self/limits",)), "live": _read(readers)}


def _machine() -> dict[str, Any]:
    before, start = read_files(ROOT, COUNTERS), time.monotonic()
    readers: dict[str, Callable[[], object]] = {
        "nvml": _nvml,
        "addresses": lambda: run("ip", "-json", "address"),
        "routes": lambda: run("ip", "-json", "-4", "route", "show", "table", "all"),
        "rules": lambda: run("ip", "-json", "-4", "rule"),
        "gpu_errors": _gpu_errors,
        "shared_bytes": lambda: shutil.disk_usage("/dev/shm").total,
        "virtual": _virtual,
        "container": _container,
        "fabric_manager": _fabric_manager,
        "acs": lambda: {path.parent.name: _acs(path) for path in (ROOT / PCI).glob("*/config")},
    }
    live = {"counters_before": before, **_read(readers)}
    if before:
        time.sleep(max(0.0, start + COUNTER_SECONDS - time.monotonic()))
    return {**read_tree(ROOT), "live": live}


def _read(readers: dict[str, Callable[[], object]]) -> dict[str, Any]:
    live: dict[str, Any] = {"unread": {}}
    for name, read in readers.items():
        try:
            live[name] = read()
        except (Unread, OSError) as error:
            live["unread"][name] = str(error)[:300]
    return live


def run(program: str, *arguments: str, may_fail: bool = False) -> str:
    found = shutil.which(program, path=os.pathsep.join((os.environ.get("PATH", os.defpath), *_TOOL_FOLDERS)))
    if found is None:
        raise Unread(f"{program} is not installed")
    try:
        done = subprocess.run(
            [found, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=COMMAND_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise Unread(f"{program} did not end in {COMMAND_SECONDS} s") from None
    if done.returncode and not may_fail:
        raise Unread(done.stderr.decode(errors="replace").strip() or f"{program} exited with {done.returncode}")
    return done.stdout.decode(errors="replace")


def gpu_errors_in(log: str) -> list[str]:
    """The first message of each kind for each device, so that a flood of one does not hide another."""
    first: dict[str, str] = {}
    for found in re.finditer(r"(S?Xid \([^)\n]*\): \d+(?:, (?:Non-)?[Ff]atal)?).{0,200}", log):
        first.setdefault(found[1], found[0].strip())
    return list(first.values())[:MAX_GPU_ERRORS]


def is_kernel_log(log: str) -> bool:
    """A dmesg that was refused leaves nothing, or only its complaint. A sandbox makes up a log of its own."""
    said = (line for line in log.splitlines() if line.strip())
    return "Starting gVisor" not in log and not all(re.match(r"(\S+: )*(dmesg|sudo): ", line) for line in said)


def _gpu_errors() -> list[str]:
    if not is_kernel_log(log := run("dmesg")):
        raise Unread(NO_KERNEL_LOG)
    return gpu_errors_in(log)


def _nvml() -> dict[str, Any]:
    answers: list[dict[str, Any]] = []
    thread = threading.Thread(target=lambda: answers.append(ask_nvml()), daemon=True)
    thread.start()
    thread.join(NVML_SECONDS)
    if not answers:
        raise Unread(f"NVML did not answer in {NVML_SECONDS} s" if thread.is_alive() else "NVML could not be asked")
    return answers[0]


def settings_in(text: str) -> dict[str, str]:
    """Of an nccl.conf. NCCL keeps the first value that it reads for a name."""
    pairs = re.findall(r"^(\w+)=(.*)", text, re.MULTILINE)
    return {name: value.strip() for name, value in reversed(pairs) if name in SETTINGS}


def _environment() -> dict[str, str]:
    own = {}
    with suppress(OSError, RuntimeError):  # A user may have no home.
        own = settings_in((Path.home() / ".nccl.conf").read_text(errors="replace"))
    return {**own, **{name: os.environ[name] for name in SETTINGS if name in os.environ}}


def _libraries() -> list[str]:
    folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    names = [path.name for folder in folders for path in Path(folder).glob("lib*.so*")]
    return sorted(set(_LIBRARY.findall(" ".join([run("ldconfig", "-p"), *names]))))


def _virtual() -> bool:
    flags = re.search(r"^flags\s*:(.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    if flags:
        return "hypervisor" in flags[1].split()
    if not (kind := run("systemd-detect-virt", "--vm", may_fail=True).strip()):  # Only x86 has that flag.
        raise Unread("systemd-detect-virt gave no answer")
    return kind != "none"


def _container() -> bool:
    marked = any(Path(marker).exists() for marker in ("/.dockerenv", "/run/.containerenv"))
    return marked or any(name in os.environ for name in ("KUBERNETES_SERVICE_HOST", "NVIDIA_VISIBLE_DEVICES"))


def _fabric_manager() -> bool:
    for path in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if path.read_bytes().startswith(b"nv-fabricmanage"):
                return True
    if _container():
        raise Unread("a container does not see the host's processes")
    return False


def _torch_cuda() -> str:
    spec = importlib.util.find_spec("torch")
    text = Path(spec.origin).with_name("version.py").read_text() if spec and spec.origin else ""
    found = re.search(r"^cuda\b.*= ['\"]([\d.]+)", text, re.MULTILINE)
    return found[1] if found else ""


def _opens(path: Path) -> str:
    try:
        os.close(os.open(path, os.O_RDWR))
    except OSError as error:
        return str(error.strerror)
    return "open"


def _acs(path: Path) -> bool | None:
    try:
        is_bridge = path.with_name("class").read_text().startswith("0x0604")
        return acs_redirects(path.read_bytes()) if is_bridge else None
    except OSError:
        return None


def acs_redirects(config: bytes) -> bool | None:
    """Walks a bridge's extended capabilities. Only root may read past the first 64 bytes."""
    if len(config) < 256:
        return None
    offset, seen = 256, set()
    while 256 <= offset <= len(config) - 8 and offset not in seen:
        seen.add(offset)
        header, _, control = struct.unpack_from("<IHH", config, offset)
        if header & 0xFFFF == _ACS_CAPABILITY:
            return bool(control & _ACS_REDIRECTS)
        offset = header >> 20
    return False
