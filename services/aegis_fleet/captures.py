"""A node's raw answers, before any are interpreted. They can be saved as a tree, and read from one."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from aegis.documents import read_text
from aegis.errors import BadInput
from aegis.log.record import first_problem
from aegis.model import Model
from aegis_fleet.facts import Path as NetworkPath
from aegis_fleet.onnode.survey import NO_KERNEL_LOG, gpu_errors_in, is_kernel_log
from aegis_fleet.onnode.tree import read_tree

# What a saved tree holds besides plain files.
SIDECAR = "capture.json"
KERNEL_LOG = "dmesg"
MAX_CAPTURE_BYTES = 64 * 2**20


class Live(Model):
    """What only a running node can tell."""

    nvml: dict[str, Any] | None = None
    addresses: str | None = None
    routes: str | None = None
    rules: str | None = None
    gpu_errors: tuple[str, ...] | None = None
    libraries: tuple[str, ...] | None = None
    providers: str | None = None
    shared_bytes: int | None = None
    virtual: bool | None = None
    container: bool | None = None
    fabric_manager: bool | None = None
    torch_cuda: str | None = None
    device_files: dict[str, str] | None = None
    counters_before: dict[str, str] | None = None
    acs: dict[str, bool | None] = Field(default_factory=dict)
    environment: dict[str, str] = Field(default_factory=dict)
    unread: dict[str, str] = Field(default_factory=dict)


class Capture(Model):
    files: dict[str, str] = Field(default_factory=dict)
    links: dict[str, str] = Field(default_factory=dict)
    folders: dict[str, list[str]] = Field(default_factory=dict)
    live: Live = Live()
    paths: tuple[NetworkPath, ...] = ()

    def number(self, name: str) -> int | None:
        try:
            return int(self.files[name])
        except (KeyError, ValueError):
            return None

    def target(self, name: str) -> str:
        """The last part of where a link leads."""
        return self.links.get(name, "").rpartition("/")[2]


def read_capture(root: Path) -> Capture:
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder.")
    if not any((root / name).exists() for name in ("sys", "proc", SIDECAR)):
        raise BadInput(f"{root} has neither sys nor proc in it. Give the folder that stands for the node's /.")
    tree, saved = Capture(**read_tree(root)), Capture()
    if (root / SIDECAR).exists():
        try:
            saved = Capture.model_validate_json(read_text(root / SIDECAR, MAX_CAPTURE_BYTES, "a capture"))
        except ValidationError as error:
            raise BadInput(f"{root / SIDECAR} is not from `--save`: {first_problem(error)}.") from None
    live = saved.live
    if (root / KERNEL_LOG).is_file():
        if is_kernel_log(log := read_text(root / KERNEL_LOG, MAX_CAPTURE_BYTES, "a kernel log")):
            live = live.model_copy(update={"gpu_errors": tuple(gpu_errors_in(log))})
        else:
            live = live.model_copy(update={"unread": live.unread | {"gpu_errors": NO_KERNEL_LOG}})
    links, folders = tree.links | saved.links, tree.folders | saved.folders
    return Capture(files=tree.files, links=links, folders=folders, live=live, paths=saved.paths)


def save_capture(capture: Capture, root: Path) -> None:
    try:
        root.mkdir(parents=True)
        for name, text in capture.files.items():
            if (path := Path(os.path.normpath(root.absolute() / name))).is_relative_to(
                os.path.normpath(root.absolute())
            ):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(f"{text}\n")
        (root / SIDECAR).write_text(capture.model_dump_json(exclude={"files"}, indent=1))
    except OSError as error:
        raise BadInput(f"Cannot save to {root}: {error.strerror}.") from None
