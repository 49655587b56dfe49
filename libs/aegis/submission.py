"""What someone asks for, before any of it is stored."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from aegis.blobs import Blobs
from aegis.errors import BadInput, OverLimit
from aegis.events import Mode, RunRequested
from aegis.hardware import gpu_for
from aegis.limits import (
    MAX_BUDGET_SECONDS,
    MAX_FILE_BYTES,
    MAX_FILES,
    MAX_NAME_BYTES,
    MAX_NAMES_BYTES,
    MAX_PATH_BYTES,
    MAX_SUBMISSION_BYTES,
)
from aegis.model import sha256
from aegis.pulls import Destination, check_repository
from aegis.sources import Source, parse
from aegis.variants import SearchLimits

STORING_AT_ONCE = 16


@dataclass(frozen=True)
class Submission:
    """Valid once it is made, whoever sent it."""

    mode: Mode
    path: str
    target: str
    files: Mapping[str, bytes]
    budget_seconds: float
    device: Literal["auto", "cpu", "cuda"] = "auto"
    arch: str | None = None
    seed: int = 0
    pull_request: Destination | None = None
    limits: SearchLimits | None = None  # of a tune. None is the defaults

    def __post_init__(self) -> None:
        check_options(self.budget_seconds, self.arch, self.seed)
        if self.pull_request:
            check_repository(self.pull_request.repository)
            if self.mode == "check":
                raise BadInput("Only a heal or a tune can open a pull request.")
        if self.limits:
            self.limits.check()
            if self.mode != "tune":
                raise BadInput("Only a tune has trials, tokens and parallel.")
        _check_sizes(self.files)
        _check_names(self.files)
        if len(self.path.encode()) > MAX_PATH_BYTES or "\0" in self.path:
            raise BadInput(f"The target's path must have at most {MAX_PATH_BYTES} bytes, and no NUL.")
        if self.target not in self.files or "/" in self.target:
            raise BadInput(f"The target {self.target!r:.300} must be one of the files, and not in a folder.")
        parse(self.target, self.files[self.target])

    def request(self) -> RunRequested:
        source = Source(target=self.target, files={name: sha256(data) for name, data in sorted(self.files.items())})
        return RunRequested(
            mode=self.mode,
            path=self.path,
            source=source,
            device=self.device,
            arch=self.arch,
            seed=self.seed,
            budget_seconds=self.budget_seconds,
            pull_request=self.pull_request,
            limits=(self.limits or SearchLimits()) if self.mode == "tune" else None,
        )

    async def store(self, blobs: Blobs) -> None:
        pending = iter(set(self.files.values()))

        async def drain() -> None:
            for data in pending:
                await blobs.put(data)

        await asyncio.gather(*(drain() for _ in range(STORING_AT_ONCE)))


def check_options(budget_seconds: float, arch: str | None, seed: int) -> None:
    if not 0 < budget_seconds <= MAX_BUDGET_SECONDS:
        raise BadInput(f"--budget must be more than 0 and at most {MAX_BUDGET_SECONDS} seconds.")
    if not -(2**63) <= seed < 2**63:
        raise BadInput("--seed must fit in 64 bits.")
    if arch:
        gpu_for(arch)


def _check_sizes(files: Mapping[str, bytes]) -> None:
    if len(files) > MAX_FILES:
        raise OverLimit(f"{len(files)} files are over the limit of {MAX_FILES}.")
    if (total := sum(map(len, files.values()))) > MAX_SUBMISSION_BYTES:
        raise OverLimit(f"The target's files total {total} bytes, over the limit of {MAX_SUBMISSION_BYTES >> 20} MiB.")
    if sum(len(name.encode()) for name in files) > MAX_NAMES_BYTES:
        raise OverLimit(f"The names of the target's files total over {MAX_NAMES_BYTES >> 10} KiB.")
    for name, data in files.items():
        if len(data) > MAX_FILE_BYTES:
            raise OverLimit(f"{name!r:.300} is over {MAX_FILE_BYTES >> 20} MiB, the limit for a source file.")


def _check_names(files: Mapping[str, bytes]) -> None:
    for name in files:
        parts = name.split("/")
        if "\0" in name or {"", ".", ".."} & set(parts) or len(name.encode()) > MAX_NAME_BYTES:
            rule = f"a plain path from the target's folder, of at most {MAX_NAME_BYTES} bytes"
            raise BadInput(f"A file's name must be {rule}, and {name!r:.300} is not.")
        if folder := next((f for depth in range(1, len(parts)) if (f := "/".join(parts[:depth])) in files), None):
            raise BadInput(f"{folder!r} cannot be both a file and the folder of {name!r}.")
