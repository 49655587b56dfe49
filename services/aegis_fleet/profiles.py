"""What a node should be. Whatever a profile leaves out is taken from the node's peers, or not required."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from aegis.documents import Section, did_you_mean, read_document
from aegis_fleet.facts import Fabric, Facts
from aegis_fleet.fields import matching

# The EFA installer's reservation, in pages of 2 MiB.
EFA_HUGEPAGES = 5128


def _known_check(name: str) -> str:
    from aegis_fleet.checks import CHECKS  # The checks import this module.

    if name not in CHECKS:
        raise ValueError(f"no check has this name. {did_you_mean(name, CHECKS)}")
    return name


Count = Annotated[int, Field(ge=0, le=2**31, strict=True)]
Version = Annotated[str, matching(r"\d{1,4}(\.\d{1,4}){0,2}", 'a version, such as "570.86"')]
Device = Annotated[str, matching(r"[A-Za-z0-9][\w.:-]{0,63}", "a device or a port, such as mlx5_0 or mlx5_0:1")]
Module = Annotated[str, matching(r"[a-z0-9][a-z0-9_-]{0,55}", "one module's name, such as nvidia_peermem")]
Package = Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}[A-Za-z0-9+]", "one package's name, alone")]


class Profile(Section):
    gpus: Count | None = None
    gpu_model: str | None = None  # a part of the name
    driver: Version | None = None  # the oldest
    cuda: Version | None = None  # what the job was built for. Default: the installed PyTorch's
    nvlinks: Count | None = None  # for each GPU
    persistence: bool = True
    mig: bool = False
    fabric: Fabric | None = None
    rails: Count | None = None
    ignore: tuple[Device, ...] = ()  # RDMA devices or ports that are not rails
    gbps: float | None = Field(default=None, gt=0)  # of each rail
    mtu: int | None = Field(default=None, ge=68, le=65535, strict=True)
    hugepages: Count | None = None
    shared_memory_mib: Count = 1024
    bus_gbps: float | None = Field(default=None, gt=0)  # the least that an all-reduce must reach
    packages: tuple[Package, ...] = ()
    modules: tuple[Module, ...] = ()  # besides those that the hardware needs
    waive: tuple[Annotated[str, AfterValidator(_known_check)], ...] = ()

    def hugepages_for(self, facts: Facts) -> int:
        if self.hugepages is not None:
            return self.hugepages
        return EFA_HUGEPAGES if (self.fabric or facts.fabric) == "efa" else 0

    def modules_for(self, facts: Facts) -> list[str]:
        has_gpu = self.gpus or facts.gpus or facts.on_bus("gpu")
        drivers = {"efa" if port.fabric == "efa" else _RDMA_MODULES.get(port.driver) for port in facts.rails}
        drivers |= {"efa"} if self.fabric == "efa" else set()
        rdma = ["ib_uverbs", *sorted(filter(None, drivers))] if facts.rails or self.fabric not in (None, "tcp") else []
        names = [*(("nvidia", "nvidia_uvm") if has_gpu else ()), *rdma, *self.modules]
        return list(dict.fromkeys(name.replace("-", "_") for name in names))


_RDMA_MODULES = {"mlx5_core": "mlx5_ib", "mlx4_core": "mlx4_ib"}


def read_profile(path: Path) -> Profile:
    return read_document(path, "a profile").parse(Profile)
