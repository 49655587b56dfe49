"""The file system that the jail sees, as a list of mounts that either mechanism can carry out."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from aegis_sandbox.jail.importable import Selection
from aegis_sandbox.jail.launch import Launch

SCRATCH = Path("/aegis-scratch")
SCRATCH_BYTES = 1024**3
SHARED_MEMORY = Path("/dev/shm")
SHARED_MEMORY_BYTES = 256 * 1024**2
PROC = Path("/proc")

# Not all of /usr: container images often keep an application and its secrets in /usr/src.
_SYSTEM = [
    *(Path(top, name) for top in ("/", "/usr") for name in ("bin", "sbin", "lib", "lib32", "lib64", "libexec")),
    *(Path("/usr", name) for name in ("include", "share", "local")),
    *(Path("/etc", name) for name in ("ld.so.cache", "ld.so.conf", "ld.so.conf.d", "alternatives")),
    Path("/sys/devices/system/cpu"),
]
_GPU_SYSTEM = [Path("/sys"), Path("/usr/local/nvidia"), Path("/usr/local/cuda"), Path("/opt/nvidia/nsight-compute")]
_DEVICES = [Path("/dev", name) for name in ("null", "zero", "full", "random", "urandom")]
_STREAMS = {"fd": "fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}


@dataclass(frozen=True)
class Bind:
    """A host path, read-only."""

    path: Path


@dataclass(frozen=True)
class Device:
    path: Path


@dataclass(frozen=True)
class Link:
    path: Path
    target: Path


@dataclass(frozen=True)
class Mask:
    """Covers a folder with an empty one, or a file with one that cannot be opened."""

    path: Path
    is_folder: bool


@dataclass(frozen=True)
class Tmpfs:
    path: Path
    size_bytes: int


@dataclass(frozen=True)
class Proc:
    path: Path
    writable: bool


Mount = Bind | Device | Link | Mask | Tmpfs | Proc


def plan(launch: Launch) -> list[Mount]:
    """Every mount, parents first."""
    selection = _select(launch)
    return [*_files(selection, [Path(path) for path in launch.hidden]), *_kernel_interfaces(launch.gpu)]


def _select(launch: Launch) -> Selection:
    selection = Selection(shown=[*_SYSTEM, *(_GPU_SYSTEM if launch.gpu else []), Path(sys.executable)])
    prefixes = {Path(prefix) for prefix in (sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix)}
    for prefix in prefixes - {Path("/"), Path("/usr")}:
        selection.add_installation(prefix)
    installed = [path.resolve() for path in selection.shown]

    def elsewhere(paths: Iterable[str]) -> Iterator[Path]:
        return (path for path in map(Path, paths) if path.is_absolute() and not _under(path.resolve(), installed))

    for entry in elsewhere(launch.import_path):
        selection.add_path_entry(entry)
    for package in elsewhere(launch.packages):
        selection.add_package(package)
    for folder in elsewhere(os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        selection.add_libraries(folder)
    return selection


def _files(selection: Selection, hidden: list[Path]) -> list[Mount]:
    shown = [path for path in selection.shown if os.access(path, os.F_OK) and not _under(path.resolve(), hidden)]
    binds = {path.resolve() for path in shown}
    for folder in hidden:
        if _under(folder, binds):
            # A mask needs a folder to sit on, and one made later would show through.
            with suppress(OSError):
                folder.mkdir(mode=0o700, parents=True)
    masks = {path.resolve() for path in (*hidden, *selection.masked) if path.exists() and not path.is_symlink()} - binds
    links = {link for path in shown for link in _links_to(path)}

    def is_visible(path: Path) -> bool:
        return next((parent for parent in path.parents if parent in binds or parent in masks), None) in binds

    # A mask on a file is gone once the file is replaced, as a key is. So its folder is rebuilt without it.
    for folder in sorted({path.parent for path in hidden if path.is_file()}):
        if folder in binds or (folder not in masks and is_visible(folder)):
            binds.discard(folder)
            masks.add(folder)
            kept = [path for path in _entries(folder) if path not in masks]
            binds.update(path for path in kept if not path.is_symlink())
            links.update(Link(path, path.readlink()) for path in kept if path.is_symlink())

    mounts: list[Mount] = [Bind(path) for path in binds if not is_visible(path)]
    mounts += [link for link in links if not is_visible(link.path)]
    mounts += [Mask(path, path.is_dir()) for path in masks if is_visible(path)]
    return sorted(mounts, key=lambda mount: mount.path.parts)


def _entries(folder: Path) -> list[Path]:
    with suppress(PermissionError):
        return list(folder.iterdir())
    return []


def _links_to(path: Path) -> Iterator[Link]:
    """The symbolic links crossed on the way to `path`, which must exist in the jail for that spelling to work."""
    for step in (path, *path.parents):
        if step.is_symlink():
            link = Link(step.parent.resolve() / step.name, step.readlink())
            yield link
            yield from _links_to(link.path.parent / link.target)


def _kernel_interfaces(gpu: bool) -> list[Mount]:
    mounts: list[Mount] = [Device(path) for path in _DEVICES]
    mounts += [Link(Path("/dev", name), PROC / "self" / target) for name, target in _STREAMS.items()]
    # CUDA names its threads through /proc.
    mounts += [Tmpfs(SCRATCH, SCRATCH_BYTES), Proc(PROC, writable=gpu)]
    if gpu:
        mounts += [Bind(path) for path in _machine_settings()]
        mounts += [Device(path) for path in sorted(Path("/dev").glob("nvidia*"))]
        mounts.append(Tmpfs(SHARED_MEMORY, SHARED_MEMORY_BYTES))
    return mounts


def _machine_settings() -> Iterator[Path]:
    """The parts of /proc that root can change with no capability at all. /proc/driver/nvidia is among them."""
    for path in sorted(PROC.iterdir()):
        if not path.name.isdigit() and not path.is_symlink() and (path.is_dir() or path.stat().st_mode & stat.S_IWUSR):
            yield path


def _under(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
