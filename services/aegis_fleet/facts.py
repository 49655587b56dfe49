"""What is known of a node. None always means that it could not be read, and never that there is none."""

from ipaddress import ip_address
from typing import Literal

from pydantic import Field

from aegis.checks import Gate
from aegis.model import Model

Fabric = Literal["efa", "ib", "roce", "tcp"]
# NVML's word that this GPU has no such feature.
Unsupported = Literal["unsupported"]


class PciDevice(Model):
    address: str
    kind: Literal["gpu", "nvswitch", "efa", "ib", "nic", "bridge"]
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
    problem: str = ""  # why NVML counts it and cannot reach it


class Driver(Model):
    kernel: str | None = None
    library: str | None = None
    cuda: str | None = None  # the newest that it runs
    open_modules: bool | None = None
    mismatched: bool = False  # NVML refuses to start, since the two versions differ
    problem: str = ""  # why NVML did not answer


class Gid(Model):
    index: int
    address: str
    type: str
    interface: str = ""

    @property
    def routable(self) -> bool:
        return "v2" in self.type and not ip_address(self.address).is_link_local


class Port(Model):
    """One port of an RDMA device."""

    device: str
    number: int
    fabric: Fabric | None = None
    driver: str = ""
    model: str = ""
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

    @property
    def active(self) -> bool:
        return self.state == "ACTIVE"


class Interface(Model):
    name: str
    enabled: bool | None = None
    up: bool | None = None
    mtu: int | None = None
    addresses: tuple[str, ...] = ()  # with their prefix lengths
    rp_filter: int | None = None  # the one in effect


class Route(Model):
    destination: str
    interface: str  # empty if it has several, or none
    gateway: str | None = None
    table: str = "main"


class Rule(Model):
    priority: int
    source: str
    table: str


class Path(Model):
    """What became of traffic from one of the node's addresses to a peer."""

    rail: str  # the interface that it should leave by
    source: str
    destination: str
    leaves_by: str | None = None
    answered: bool | None = None
    mtu: int | None = None  # 0 if full packets vanish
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
    container: bool | None = None
    driver: Driver = Driver()
    gpus: tuple[Gpu, ...] | None = None
    pci: tuple[PciDevice, ...] | None = None
    modules: tuple[str, ...] | None = None
    gpu_errors: tuple[str, ...] | None = None  # the kernel's Xid and SXid messages
    fabric_manager: bool | None = None
    fabric: Fabric | None = None
    ports: tuple[Port, ...] | None = None
    rival_ports: tuple[str, ...] = ()  # set aside while they are down, and enough to be the real rails
    interfaces: tuple[Interface, ...] | None = None
    rail_interfaces: tuple[str, ...] = ()  # those whose traffic is routed, in the order of the rails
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

    @property
    def primary_interfaces(self) -> list[str]:
        """Those of the main table's best default route."""
        defaults = (r for r in self.routes or () if (r.destination, r.table) == ("default", "main"))
        return [route.interface for route in defaults if route.interface][:1]

    def on_bus(self, *kinds: str) -> list[PciDevice]:
        return [device for device in self.pci or () if device.kind in kinds]

    def device_at(self, address: str | None) -> PciDevice | None:
        return next((device for device in self.pci or () if device.address == address), None)

    def interface(self, name: str) -> Interface | None:
        return next((interface for interface in self.interfaces or () if interface.name == name), None)

    def address_of(self, name: str) -> str | None:
        interface = self.interface(name)
        return interface.addresses[0].partition("/")[0] if interface and interface.addresses else None


class Collective(Model):
    """An all-reduce that was run, or a job's log that was read."""

    status: Gate
    evidence: str
    remedy: str = ""
    transport: str | None = None
    hosts: int | None = None  # how many a job's log shows
    bus_gbps: float | None = None
