"""Everything that a rule may look at: one failing case, the source, and what the other cases showed."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from aegis.cases import Contract
from aegis.hardware import Gpu
from aegis.observations import Kind, Outcome, Symptom
from aegis_rewriting.reading.kernels import Kernel, kernel_at
from aegis_rewriting.reading.modules import Module, Project


@dataclass(frozen=True)
class Scene:
    project: Project
    contract: Contract
    gpu: Gpu
    lead: Outcome  # the case to mend
    outcomes: Sequence[Outcome]
    faults: list[str] = field(default_factory=list)  # of the rules themselves

    def shows(self, *kinds: Kind) -> bool:
        return any(symptom.kind in kinds for symptom in self.lead.symptoms)

    def symptoms(self, *kinds: Kind) -> list[Symptom]:
        """Those of every case, once each, with the lead's first."""
        found: dict[str, Symptom] = {}
        for outcome in (self.lead, *self.outcomes):
            for symptom in outcome.symptoms:
                found.setdefault(symptom.key, symptom)
        return [symptom for symptom in found.values() if symptom.kind in kinds]

    @cached_property
    def kernels(self) -> list[Kernel]:
        """The kernels that the lead launches, starting with the one that its symptom names."""
        blamed = self.lead.primary.kernel if self.lead.primary else ""
        sites = sorted(
            dict.fromkeys(launch.kernel for launch in self.lead.launches), key=lambda s: s.function != blamed
        )
        seen = [launch for outcome in (self.lead, *self.outcomes) for launch in outcome.launches]
        return [kernel for site in sites if (kernel := kernel_at(self.project, site, seen))]

    @property
    def functions(self) -> dict[ast.FunctionDef, Module]:
        return {function: module for kernel in self.kernels for function, module in kernel.trace.functions.items()}
