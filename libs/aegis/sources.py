"""A target's source files as values: stored as blobs, decoded, and changed by patches."""

import ast
import codecs
import difflib
import io
import posixpath
import tokenize
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import Field, field_validator, model_validator

from aegis.blobs import BlobReader, Blobs
from aegis.errors import BadInput
from aegis.model import Digest, Model, sha256

REQUIRED_NAMES = ("DOMAIN", "inputs", "reference", "candidate")
# A coding line may name no codec, one that is not for text, or one that the bytes do not fit.
_UNDECODABLE = (SyntaxError, LookupError, UnicodeError)


class Installed(Model):
    """Where the sandbox finds a library's file, and what it holds there."""

    root: str = Field(pattern="^/")  # the folder from which the library is imported
    original: Digest


class Source(Model):
    """A target and the local modules that it imports, by path from the target's folder.

    During a heal it may also hold files of installed libraries, by path from their import roots.
    """

    target: str
    files: dict[str, Digest]
    # Left out when empty, so that the digests of stored sources stay what they were.
    installed: dict[str, Installed] = Field(default_factory=dict, exclude_if=lambda installed: not installed)

    @field_validator("files")
    @classmethod
    def _stay_inside(cls, files: dict[str, str]) -> dict[str, str]:
        for name in files:
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                raise ValueError(f"{name} leaves the target's folder")
        return files

    @model_validator(mode="after")
    def _holds_the_installed(self) -> Self:
        if strays := self.installed.keys() - (self.files.keys() - {self.target}):
            raise ValueError(f"{min(strays)} cannot be a library's file")
        return self

    @property
    def digest(self) -> str:
        return sha256(self.model_dump_json())

    def blobs(self) -> tuple[str, ...]:
        """The digests of its files, and of its library files as they are installed."""
        return (*self.files.values(), *(file.original for file in self.installed.values()))

    async def read(self, blobs: BlobReader) -> dict[str, bytes]:
        return {name: await blobs.get(digest) for name, digest in self.files.items()}

    def unpatched(self, requested: "Source") -> "Source":
        """What this source is a patch of: the requested files, and its library files as they are installed."""
        installed = {name: file for name, file in self.installed.items() if name not in requested.files}
        files = requested.files | {name: file.original for name, file in installed.items()}
        return Source(target=requested.target, files=files, installed=installed)

    @classmethod
    async def store(
        cls, target: str, files: Mapping[str, bytes], blobs: Blobs, installed: Mapping[str, Installed] | None = None
    ) -> "Source":
        digests = {name: await blobs.put(data) for name, data in sorted(files.items())}
        return cls(target=target, files=digests, installed=dict(installed or {}))


@dataclass(frozen=True)
class Placement:
    """Where a patch applies: the target's folder, a library's import root, or what holds both."""

    folder: str
    paths: dict[str, str]  # from each changed file's name in the source, to its path from the folder

    @classmethod
    def of(cls, patched: Source, requested: Source, target_path: str) -> Self:
        before, home = patched.unpatched(requested), posixpath.dirname(target_path)
        roots = {
            name: posixpath.normpath(before.installed[name].root if name in before.installed else home)
            for name, digest in patched.files.items()
            if digest != before.files.get(name)
        }
        if len(folders := set(roots.values())) <= 1:
            return cls(next(iter(folders), home), {name: name for name in roots})
        # Over gRPC, a target's path is whatever the client calls it.
        folder = posixpath.commonpath([posixpath.join("/", root) for root in folders])
        paths = {name: posixpath.relpath(posixpath.join("/", root, name), folder) for name, root in roots.items()}
        return cls(folder, paths)


def encoding_of(data: bytes) -> str:
    """The codec that writes a file back as it was, with its BOM if it had one."""
    return tokenize.detect_encoding(io.BytesIO(data).readline)[0]


def exact_text(name: str, data: bytes) -> str:
    """The text of a Python file that is to be edited, and so must encode back to the same bytes."""
    try:
        return data.decode(encoding_of(data))
    except _UNDECODABLE:
        raise BadInput(f"{name} is not valid in its encoding, so it cannot be patched. Save it as UTF-8.") from None


def decode(data: bytes) -> str:
    """The text of any file, by its BOM or coding line if it fits them. Line endings are left as they are."""
    try:
        return data.decode(encoding_of(data))
    except _UNDECODABLE:  # Python imports a file with stray bytes in a comment, and a package may hold anything.
        return data.decode(errors="replace")


def lines_of(data: bytes) -> list[str]:
    """Without their ends, and as Python counts them."""
    return decode(data).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")


def parse(name: str, data: bytes) -> ast.Module:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput(f"{name} is saved as UTF-16, which Python cannot import. Save it as UTF-8.")
    try:
        return ast.parse(data, name)
    except SyntaxError as error:
        where = f"{name}:{error.lineno}" if error.lineno else name
        raise BadInput(f"{where}: syntax error: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise BadInput(f"{name} cannot be read as Python: {str(error) or 'it is nested too deeply'}") from None


def module_name(file: Path) -> tuple[Path, str]:
    """The folder from which a file can be imported, and its dotted name there."""
    file = file.absolute()
    root = next((folder for folder in file.parents if not (folder / "__init__.py").is_file()), file.parent)
    return root, ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


def diff(before: Mapping[str, bytes], after: Mapping[str, bytes], placement: Placement | None = None) -> bytes:
    """A unified diff, byte for byte, that `patch -p1` applies in the placement's folder, or else the target's."""
    lines = []
    for name in sorted(name for name in before if before[name] != after[name]):
        old, new = (io.BytesIO(files[name]).readlines() for files in (before, after))
        # A tab ends the name, which may hold spaces.
        path = placement.paths[name] if placement else name
        a, b = (f"{side}/{path}".encode() + b"\t" * (" " in path) for side in "ab")
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, a, b):
            lines.append(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n")
    return b"".join(lines)
