"""The options of `check` and `heal`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class CiOptions:
    sarif: Path | None = None
    junit: Path | None = None
    baseline: Path | None = None
    update_baseline: bool = False


@dataclass(frozen=True)
class Options:
    mode: Literal["check", "heal"]
    json: bool
    device: Literal["auto", "cpu", "cuda"]
    arch: str | None
    seed: int
    budget: float
    out: Path
    no_isolation: bool
    server: str | None
    apply: bool
    ci: CiOptions = CiOptions()
    pr: str | None = None
    dry_run: bool = False
