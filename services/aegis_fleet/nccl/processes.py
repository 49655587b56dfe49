"""What each process of a job said about its network."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, TypeVar

from aegis.errors import OverLimit
from aegis_fleet.nccl.causes import SIGNS, Sign
from aegis_fleet.nccl.scanning import Message

T = TypeVar("T")

MAX_PROCESSES = 200_000
_MAX_NAMES = 64  # of one kind, in one process

Transport = Literal["ib", "roce", "efa", "socket", "mixed"]

_NETWORK = re.compile(r"Using (?:internal )?network (AWS Libfabric|NCCL RDMA Plugin|\w+)", re.IGNORECASE)
_VIA = re.compile(r" via NET/([\w ]+)/(\d+)(\S*)")
_PROVIDER = re.compile(r"Selected provider is (\w+)(?:.*found (\d+) nic)?", re.IGNORECASE)
_DEVICE = re.compile(r"\[(\d+)\] ?[\w.+-]+:\d+/(IB|RoCE)")
_RANK = re.compile(r"\brank (\d+) nranks (\d+)(?: nNodes (\d+))?", re.IGNORECASE)
_PROVIDERS: dict[str, Transport] = {
    "efa": "efa", "verbs": "ib", "tcp": "socket", "sockets": "socket", "udp": "socket", "net": "socket",
}  # fmt: skip


@dataclass
class Process:
    host: str
    pid: str
    ranks: set[int] = field(default_factory=set)  # in its largest communicator
    world: int = 0
    spans: dict[int, int] = field(default_factory=dict)  # from a communicator's ranks to its nodes, or to 0
    networks: set[str] = field(default_factory=set)
    providers: set[str] = field(default_factory=set)
    layers: dict[str, str] = field(default_factory=dict)  # from a device's number to IB or RoCE
    used: set[str] = field(default_factory=set)  # the numbers of the devices that channels go through
    nics: int | None = None
    has_socket: bool = False
    initialised: bool = False
    gpudirect: bool = False
    signs: dict[Sign, str] = field(default_factory=dict)

    def hear(self, message: Message) -> None:
        text = message.text
        if text.startswith(("Channel", "Ring")) or " via " in text:
            if via := _VIA.search(text):
                _add(self.networks, via[1])
                _add(self.used, via[2])
                self.gpudirect |= "GDRDMA" in via[3]
            return
        self.initialised |= "Init COMPLETE" in text
        if rank := _RANK.search(text):
            self._place(*(int(number[:9]) if number else 0 for number in rank.groups()))
            return
        if network := _NETWORK.search(text):
            _add(self.networks, network[1])
        elif provider := _PROVIDER.search(text):
            _add(self.providers, provider[1].lower())
            self.nics = int(provider[2][:9]) if provider[2] else None
        elif text.startswith("NET/") and (devices := _DEVICE.findall(text)) and len(self.layers) < _MAX_NAMES:
            self.layers |= devices
            self.nics = len(self.layers)
        self.has_socket |= text.startswith("NET/Socket")
        self.signs = dict(_signs_in(text)) | self.signs

    def _place(self, rank: int, world: int, nodes: int) -> None:
        if world > self.world:
            self.ranks, self.world = set(), world
        if world == self.world:
            _add(self.ranks, rank)
        if world in self.spans or len(self.spans) < _MAX_NAMES:
            self.spans[world] = max(self.spans.get(world, 0), nodes)

    def transports(self, stand_in: "Process") -> set[Transport | None]:
        """None is a network whose nature the log does not show. `stand_in` has what this process's lines left out."""
        known = self if self.providers or self.layers else stand_in
        layers = {layer for number, layer in known.layers.items() if number in self.used} or {*known.layers.values()}
        verbs: set[Transport | None] = {"roce" if layer == "RoCE" else "ib" for layer in layers}
        if not self.networks:  # Releases before 2.6 never name theirs.
            return verbs if self.layers else set()
        found: set[Transport | None] = set()
        for network in map(str.lower, self.networks):
            if network.endswith("socket"):
                found.add("socket")
            elif "libfabric" in network or network == "ofi":
                found |= {_PROVIDERS.get(provider) for provider in known.providers} or {None}
            else:
                found |= verbs or {"ib" if network.startswith("ib") else None}
        return found


def gather(messages: Iterable[Message]) -> list[Process]:
    processes: dict[tuple[str, str], Process] = {}
    for message in messages:
        if (key := (message.host, message.pid)) not in processes:
            if len(processes) == MAX_PROCESSES:
                raise OverLimit(f"The log has over {MAX_PROCESSES} processes. Give one job's log.")
            processes[key] = Process(*key)
        processes[key].hear(message)
    return list(processes.values())


def merged(processes: Sequence[Process]) -> Process:
    """Some launchers print a repeated line only once, so one rank's lines must speak for its neighbours."""
    whole = Process("", "")
    for process in processes:
        whole.providers |= process.providers
        whole.layers |= process.layers
        whole.signs |= process.signs
        whole.initialised |= process.initialised
    return whole


@lru_cache(maxsize=4096)
def _signs_in(text: str) -> tuple[tuple[Sign, str], ...]:
    return tuple((sign, detail) for sign in SIGNS if (detail := sign.find(text)) is not None)


def _add(names: set[T], name: T) -> None:
    if len(names) < _MAX_NAMES:
        names.add(name)
