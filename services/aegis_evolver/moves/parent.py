"""What a generator is given, and what it gives back."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from aegis.cases import Contract
from aegis.hardware import Gpu
from aegis.observations import Launch
from aegis_rewriting.copying import tidied
from aegis_rewriting.drafts import Draft
from aegis_rewriting.edits import Repair
from aegis_rewriting.reading.kernels import Kernel, kernel_at
from aegis_rewriting.reading.modules import Project

Layer = Literal["kernel", "launch"]


@dataclass(frozen=True)
class Change:
    layer: Layer
    sentence: str
    files: Mapping[str, bytes]  # all of the parent's, changed or not


@dataclass(frozen=True)
class Parent:
    target: str
    files: Mapping[str, bytes]
    contract: Contract
    gpu: Gpu
    launches: tuple[Launch, ...]  # of these very files, at the shapes that are timed

    @cached_property
    def project(self) -> Project:
        return Project(self.target, self.files)

    @cached_property
    def kernels(self) -> list[Kernel]:
        """Those whose source is among the files, in the order of their first launch."""
        sites = dict.fromkeys(launch.kernel for launch in self.launches)
        return [kernel for site in sites if (kernel := kernel_at(self.project, site, self.launches))]

    def changed(self, layer: Layer, edit: Repair) -> Change:
        return Change(layer, edit.sentence, Draft(self.files).plus((edit,)).files)

    def rewritten(self, kernel: Kernel, edit: Repair) -> Change:
        """For an edit that may leave some of the kernel's assignments unread."""
        files = Draft(self.files).plus((edit,)).files
        return Change("kernel", edit.sentence, tidied(files, kernel.trace.module, kernel.trace.kernel))


Generator = Callable[[Parent], Iterable[Change]]


def by_promise(ranked: Iterable[tuple[float, Change]]) -> list[Change]:
    """Lowest rank first, and each change once."""
    ordered = (change for _, change in sorted(ranked, key=lambda pair: pair[0]))
    return list({tuple(change.files.items()): change for change in ordered}.values())


def doublings(value: float, ideal: float) -> float:
    """How far a setting is from the one that usually wins. Of two that are as far, the larger comes first."""
    return abs(math.log2(value / ideal) - 0.1)
