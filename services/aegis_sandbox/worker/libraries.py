"""The files of installed libraries: handing them out to be patched, and importing patched ones in their place."""

import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from aegis.errors import CannotCheck
from aegis.limits import MAX_FILE_BYTES
from aegis.model import sha256
from aegis.sources import Installed, module_name
from aegis_sandbox.adapter.sites import SOURCE_FOLDER, is_machinery


def read(paths: Iterable[str]) -> tuple[dict[str, Installed], list[bytes]]:
    """Those of the files that a patch may change, by name from their import roots, and their contents.

    A path that is not absolute is looked for as an import would.
    """
    found: dict[str, tuple[Installed, bytes]] = {}
    for path in map(Path, paths):
        for root in _roots(path):
            name = (root / path).relative_to(root).as_posix()
            if (data := _patchable(root, name)) is not None:
                found.setdefault(name, (Installed(root=str(root), original=sha256(data)), data))
                break
    return {name: installed for name, (installed, _) in found.items()}, [data for _, data in found.values()]


def overlay(installed: Mapping[str, Installed], folder: Path) -> None:
    """From now on, each of these modules runs the file of its name in `folder`, and keeps its own `__file__`.

    No target code has run yet, so this also vouches that each patch starts from what is really installed.
    """
    for name, file in installed.items():
        data = _patchable(Path(file.root), name)
        if data is None or sha256(data) != file.original:
            raise CannotCheck(f"{file.root}/{name} is not the library file that the patch was made for.")
    copies = {Path(file.root, name): folder / name for name, file in installed.items()}
    usual = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        copy = copies.get(Path(loader.path))
        return loader.source_to_code(copy.read_bytes(), str(copy)) if copy else usual(loader, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment]


def _roots(path: Path) -> list[Path]:
    entries = [entry for entry in map(Path, sys.path) if entry.is_absolute() and entry.name != SOURCE_FOLDER]
    if not path.is_absolute():
        return entries
    holding = sorted(filter(path.is_relative_to, entries), key=lambda entry: -len(entry.parts))
    # An editable install may be found by a hook, with no entry of its own.
    return holding[:1] or [module_name(path)[0]]


def _patchable(root: Path, name: str) -> bytes | None:
    path, parts = root / name, name.removesuffix(".py").split("/")
    if path.suffix != ".py" or not all(map(str.isidentifier, parts)) or is_machinery(parts[0]):
        return None
    try:
        return path.read_bytes() if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES else None
    except OSError:
        return None
