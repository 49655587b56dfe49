"""What a generator is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from aegis.cases import Contract
from aegis.hardware import Gpu
from aegis.observations import Launch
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


Generator = Callable[[Parent], Iterable[Change]]
