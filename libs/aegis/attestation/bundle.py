"""A heal's output folder: the attestation, and the files that it vouches for."""

import io
import re
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from aegis.attestation.predicate import (
    EVIDENCE_FILE,
    ORIGINAL,
    PATCH_FILE,
    PATCHED,
    SIGNED_FILES,
    SOURCES_FILE,
    Heal,
)
from aegis.attestation.statement import Statement
from aegis.blobs import MAX_BLOB_BYTES
from aegis.errors import CannotCheck, Rejected
from aegis.files import read_limited
from aegis.jobs import Executed
from aegis.model import sha256
from aegis.observations import Outcome

_HUNK = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")


@dataclass(frozen=True)
class Bundle:
    heal: Heal
    original: Mapping[str, bytes]
    patched: Mapping[str, bytes]  # every file, the unchanged ones too
    evidence: tuple[Outcome, ...]

    @classmethod
    def of(cls, statement: Statement, files: Mapping[str, bytes]) -> Self:
        """From a verified statement and the files that `read_signed` gave for it."""
        try:
            heal = Heal.model_validate(statement.predicate)
            archive, patch = files[SOURCES_FILE], files[PATCH_FILE]
            evidence = Executed.model_validate_json(files[EVIDENCE_FILE]).outcomes
            original = _unpack(archive)
        except (ValueError, KeyError, tarfile.TarError):
            raise CannotCheck(
                "The attestation is genuine, but another version of Aegis wrote it, and this one cannot repeat it."
            ) from None
        if _digests(original) != _subjects(statement, ORIGINAL):
            raise Rejected(f"{SOURCES_FILE} does not hold the original files that the attestation names.")
        try:
            changed = _apply(patch, original, {path: name for name, path in heal.patch_paths.items()})
        except (ValueError, LookupError):
            raise Rejected(f"{PATCH_FILE} does not apply to the original files.") from None
        if _digests(changed) != _subjects(statement, PATCHED):
            raise Rejected(f"{PATCH_FILE} does not give the patched files that the attestation names.")
        return cls(heal, original, original | changed, evidence)


def read_signed(folder: Path, statement: Statement) -> dict[str, bytes]:
    """Each file is read once, so the bytes that are checked are the bytes that are used."""
    signed, files = _subjects(statement, ""), {}
    for name in filter(signed.__contains__, SIGNED_FILES):
        if not (folder / name).exists():
            raise Rejected(f"{folder / name} is missing, and the attestation names it. Copy the run's whole folder.")
        files[name] = read_limited(folder / name, MAX_BLOB_BYTES, "a run's file")
        if (found := sha256(files[name])) != signed[name]:
            raise Rejected(
                f"{folder / name} was changed after signing: found SHA-256 {found}, expected {signed[name]}."
            )
    return files


def pack(files: Mapping[str, bytes]) -> bytes:
    """The same bytes every time. Loose copies would be taken for targets and tests by whatever searches the folder."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def _unpack(data: bytes) -> dict[str, bytes]:
    """Only plain members, as `pack` writes them. Links and holes could unpack to more than the archive's size."""
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        plain = (member for member in archive if member.isfile() and not member.issparse())
        return {member.name: file.read() for member in plain if (file := archive.extractfile(member))}


def _subjects(statement: Statement, start: str) -> dict[str, str]:
    chosen = (subject for subject in statement.subject if subject.name.startswith(start))
    return {subject.name.removeprefix(start): subject.digest.get("sha256", "") for subject in chosen}


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: sha256(data) for name, data in files.items()}


def _apply(patch: bytes, original: Mapping[str, bytes], names: Mapping[str, str]) -> dict[str, bytes]:
    """The files that a unified diff changes, with no fuzz. `names` maps its paths to those of `original`."""
    lines: list[bytes] = []
    for line in io.BytesIO(patch):
        lines.append(lines.pop().removesuffix(b"\n") if line.startswith(b"\\") else line)
    lines.reverse()
    changed = {}
    while lines:
        _, header = lines.pop(), lines.pop()
        name = names[header.decode().removeprefix("+++ b/").rstrip("\t\n")]
        old, new, done = io.BytesIO(original[name]).readlines(), [], 0
        while lines and (hunk := _HUNK.match(lines[-1])):
            lines.pop()
            removing, adding = int(hunk[2] or 1), int(hunk[3] or 1)
            start = int(hunk[1]) - bool(removing)
            before, after = _sides(lines, removing, adding)
            if start < done or old[start : start + removing] != before:
                raise ValueError("the hunk does not match")
            new += old[done:start] + after
            done = start + removing
        changed[name] = b"".join(new + old[done:])
    return changed


def _sides(lines: list[bytes], removing: int, adding: int) -> tuple[list[bytes], list[bytes]]:
    before: list[bytes] = []
    after: list[bytes] = []
    while len(before) < removing or len(after) < adding:
        line = lines.pop()
        for side in {b" ": (before, after), b"-": (before,), b"+": (after,)}[line[:1]]:
            side.append(line[1:])
    return before, after
