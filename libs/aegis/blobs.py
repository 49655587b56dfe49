"""Content-addressed storage for sources, patches, jobs and reports."""

import os
import re
import tempfile
from pathlib import Path
from typing import Protocol

from aegis.errors import Corrupted, MissingBlob, OverLimit
from aegis.model import sha256

MAX_BLOB_BYTES = 64 * 2**20
DIGEST = re.compile("[0-9a-f]{64}")


class BlobReader(Protocol):
    async def get(self, digest: str) -> bytes:
        """Returns the data, checked against its name."""


class Blobs(BlobReader, Protocol):
    async def put(self, data: bytes) -> str:
        """Stores `data` durably and returns its SHA-256."""


class FileBlobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    async def put(self, data: bytes) -> str:
        check_size(data)
        digest = sha256(data)
        path = self._folder / digest
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)
        return digest

    async def get(self, digest: str) -> bytes:
        if not DIGEST.fullmatch(digest):
            raise Corrupted(f"{digest!r} is not the name of a blob.")
        path = self._folder / digest
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            raise MissingBlob(f"The log refers to {path}, which is missing.") from None
        if (found := sha256(data)) != digest:
            raise Corrupted(f"{path} was changed after it was stored: its SHA-256 is now {found}.")
        return data


def check_size(data: bytes | bytearray) -> None:
    if len(data) > MAX_BLOB_BYTES:
        raise OverLimit(f"A blob of {len(data)} bytes is over the limit of {MAX_BLOB_BYTES >> 20} MiB.")


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    """After a crash or a power cut, `path` holds either all of its old bytes or all of the new."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
