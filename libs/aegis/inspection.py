"""What a reviewer sees of a patch: its source and its compiled code, before and after. This is `inspection.json`."""

from typing import Literal, Self

from pydantic import Field

from aegis.cases import Case
from aegis.hardware import Gpu
from aegis.model import Model
from aegis.observations import Site


class Instructions(Model):
    """Counted in the PTX as it is written, not as it runs."""

    loads: dict[int, int] = Field(default_factory=dict)  # from global memory, by their width in bits
    stores: dict[int, int] = Field(default_factory=dict)
    atomics: int = 0
    bulk_copies: int = 0  # by the tensor memory accelerator
    predicated: int = 0  # of the loads, stores and atomics
    branches: int = 0  # conditional ones
    divergent_branches: int = 0  # of those, the ones whose condition depends on the thread


class Build(Model):
    arch: str
    error: str = ""
    ptx: str = ""
    instructions: Instructions = Instructions()
    registers: int | None = None
    spill_bytes: int | None = None
    shared_bytes: int = 0


class Scatter(Model):
    """An access in which one warp touches at least twice the 32-byte sectors that its bytes would fill."""

    site: Site
    sectors: int
    needed: int


class Traffic(Model):
    """Over all of a kernel's launches in one call."""

    loaded_bytes: int  # as the active lanes ask for them
    stored_bytes: int
    distinct_bytes: int  # each counted once for being read and once for being written: the least that DRAM moves
    flops: dict[str, int]  # those of `tl.dot` by their format, and all others as "fp32"


class Roofline(Model):
    """Modelled from advertised peaks. Nothing here is a timing."""

    gpu: str
    flops_per_byte: float
    bound: Literal["memory", "compute"]
    least_microseconds: float

    @classmethod
    def of(cls, traffic: Traffic, gpu: Gpu) -> Self:
        moving = traffic.distinct_bytes / gpu.bandwidth_bytes_per_s
        computing = sum(count / gpu.peak_flops[form] for form, count in traffic.flops.items())
        return cls(
            gpu=gpu.name,
            flops_per_byte=sum(traffic.flops.values()) / max(traffic.distinct_bytes, 1),
            bound="compute" if computing > moving else "memory",
            least_microseconds=1e6 * max(moving, computing),
        )


class Kernel(Model):
    site: Site
    builds: tuple[Build, ...]
    uncoalesced: tuple[Scatter, ...] | None = None  # None, as `traffic` is, if the kernel did not run whole
    traffic: Traffic | None = None
    roofline: tuple[Roofline, ...] = ()
    bank_conflicts: int | None = None  # by Nsight Compute's counters

    def build(self, arch: str) -> Build | None:
        return next((build for build in self.builds if build.arch == arch), None)


class Version(Model):
    kernels: tuple[Kernel, ...] = ()
    notes: tuple[str, ...] = ()  # what was not measured, and why


class Row(Model):
    """One line of a side-by-side diff. A side that has no line there is None."""

    before: tuple[int, str] | None
    after: tuple[int, str] | None
    changed: bool


class TreeEdit(Model):
    """A smallest subtree that differs."""

    function: str
    line: int  # in the patched file, or in the original for a removal
    path: str  # from its statement, as in `Assign.value.keywords`
    before: str | None
    after: str | None


class FileDiff(Model):
    name: str
    rows: tuple[Row, ...]
    edits: tuple[TreeEdit, ...]


class Inspection(Model):
    case: Case
    files: tuple[FileDiff, ...]
    before: Version
    after: Version

    def pairs(self) -> list[tuple[Kernel | None, Kernel | None]]:
        """Each kernel before and after. One that only one version launches has None beside it."""
        old, new = ({k.site.function: k for k in version.kernels} for version in (self.before, self.after))
        return [(old.get(name), new.get(name)) for name in new | old]
