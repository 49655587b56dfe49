"""What is known of a node. None always means that it could not be read, and never that there is none."""

from typing import Literal

from pydantic import Field

from aegis.model import Model

Fabric = Literal["efa", "ib", "roce", "tcp"]
# NVML's word that this GPU has no such feature.
Unsupported = Literal["unsupported"]


class PciDevice(Model):
    address: str
    vendor: str
    kind: Literal["gpu", "nvswitch", "nic", "bridge"]
    driver: str = ""
    parents: tuple[str, ...] = ()  # from the root complex down
    numa: int | None = None
    width: int | None = None
    max_width: int | None = None
    acs_redirects: bool | None = None  # of a bridge


class Gpu(Model):
    index: int
    name: str | None = None
    pci: str | None = None
    memory_mib: int | None = None
    ecc_uncorrected: int | Unsupported | None = None  # since the driver loaded
    remap: Literal["none", "pending", "failed"] | Unsupported | None = None
    slowdowns: tuple[str, ...] | Unsupported | None = None
    nvlinks: tuple[bool, ...] | Unsupported | None = None  # whether each is up
    fabric: str | None = None  # `registered`, `unsupported`, or what stands in the way
    persistence: bool | Unsupported | None = None
    mig: bool | Unsupported | None = None
    processes: tuple[int, ...] | Unsupported | None = None
    width: int | Unsupported | None = None
    max_width: int | Unsupported | None = None


class Driver(Model):
    kernel: str | None = None
    library: str | None = None
    cuda: str | None = None  # the newest that it runs
    problem: str = ""  # why NVML did not answer


class Gid(Model):
    index: int
    address: str
    type: str
    interface: str = ""


class Port(Model):
    """One port of an RDMA device."""

    device: str
    number: int
    fabric: Fabric | None = None
    driver: str = ""
    pci: str | None = None
    state: str | None = None
    physical_state: str | None = None
    gbps: float | None = None
    firmware: str | None = None
    interfaces: tuple[str, ...] = ()
    gids: tuple[Gid, ...] | None = None
    errors: dict[str, int] = Field(default_factory=dict)
    errors_before: dict[str, int] | None = None  # the same counters, a moment earlier
    device_file: str | None = None  # `open`, or why it cannot be opened
    peer_to_peer: str | None = None  # EFA's GPUDirect provider, which is empty if it has none
    set_aside: str = ""  # why it is not a rail

    @property
    def name(self) -> str:
        return f"{self.device}:{self.number}"


class Interface(Model):
    name: str
    up: bool | None = None
    mtu: int | None = None
    addresses: tuple[str, ...] = ()  # with their prefix lengths
    rp_filter: int | None = None  # the one in effect


class Route(Model):
    destination: str
    interface: str
    gateway: str | None = None
    table: str = "main"


class Rule(Model):
    priority: int
    source: str
    table: str


class Path(Model):
    """What became of traffic from one of the node's addresses to a peer."""

    source: str
    destination: str
    leaves_by: str | None = None
    answered: bool | None = None
    mtu: int | None = None
    problem: str = ""


class Memory(Model):
    total_mib: int | None = None
    hugepages: int | None = None  # of 2 MiB
    locked_bytes: int | Literal["unlimited"] | None = None
    shared_mib: int | None = None


class Facts(Model):
    hostname: str | None = None
    boot_id: str | None = None
    kernel: str | None = None
    instance_type: str | None = None
    virtual: bool | None = None
    driver: Driver = Driver()
    gpus: tuple[Gpu, ...] | None = None
    pci: tuple[PciDevice, ...] | None = None
    modules: tuple[str, ...] | None = None
    gpu_errors: tuple[str, ...] | None = None  # the kernel's Xid and SXid messages
    fabric_manager: bool | None = None
    fabric: Fabric | None = None
    ports: tuple[Port, ...] | None = None
    interfaces: tuple[Interface, ...] | None = None
    routes: tuple[Route, ...] | None = None
    rules: tuple[Rule, ...] | None = None
    paths: tuple[Path, ...] = ()
    memory: Memory = Memory()
    libraries: tuple[str, ...] | None = None
    providers: tuple[str, ...] | None = None  # libfabric's
    torch_cuda: str | None = None  # the CUDA that the installed PyTorch was built for
    environment: dict[str, str] = Field(default_factory=dict)  # NCCL's and libfabric's settings
    unread: dict[str, str] = Field(default_factory=dict)  # from a source to why it could not be read

    @property
    def rails(self) -> tuple[Port, ...]:
        """The RDMA ports that carry a job's traffic."""
        return tuple(port for port in self.ports or () if not port.set_aside)
