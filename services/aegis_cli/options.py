"""The options of `check`, `heal` and `tune`."""

from dataclasses import dataclass, field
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
    mode: Literal["check", "heal", "tune"]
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
    limits: dict[str, int] = field(default_factory=dict)  # those of a tune's that were given
