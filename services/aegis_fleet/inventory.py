"""The operator's list of hosts, and their rails."""

import re
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from aegis.documents import Document, Section, read_document
from aegis_fleet.fields import beside, matching
from aegis_fleet.profiles import Profile

MAX_HOSTS = 1024
MAX_RAILS = 64
FIRST_TABLE = 100

# None of these can begin with a dash, or hold anything that a shell or ssh would interpret.
NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}"
Name = Annotated[str, matching(NAME, "letters, digits, dots, dashes and underscores")]
Address = Annotated[
    str, matching(r"[A-Za-z0-9_:][A-Za-z0-9_.:-]{0,252}", "a host name or an IP address. `user` has its own key")
]
InterfaceName = Annotated[str, matching(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,14}", "an interface's name, such as eth0")]
FilePath = Annotated[str, matching(r'[^\x00-\x1f"$\\]{1,4096}', 'a path with no ", $ or backslash')]
Program = Annotated[str, matching(r"[^\x00-\x1f-][^\x00-\x1f]{0,4095}", "a program's name or path")]
TcpPort = Annotated[int, Field(ge=1, le=65535, strict=True)]


def _with_prefix(value: object) -> object:
    if not isinstance(value, IPv4Interface) and "/" not in str(value):
        raise ValueError("should be an IPv4 address with its prefix length, such as 10.0.1.2/24")
    return value


class Rail(Section):
    """The nth rail of one host talks to the nth of every other."""

    interface: InterfaceName
    address: Annotated[IPv4Interface, BeforeValidator(_with_prefix)]
    gateway: IPv4Address | None = None
    table: int | None = Field(default=None, ge=1, le=252)  # default: FIRST_TABLE and the rail's position

    @model_validator(mode="after")
    def _gateway_is_on_link(self) -> Self:
        if self.gateway and (self.gateway not in self.address.network or self.gateway == self.address.ip):
            raise ValueError(f"the gateway should be another address of {self.address.network}")
        return self


class Access(Section):
    user: Name | None = None
    port: TcpPort | None = None
    identity: FilePath | None = None
    known_hosts: FilePath | None = None
    config: FilePath | None = None  # in place of ~/.ssh/config
    python: Program = "python3"
    sudo: bool = False


class Host(Access):
    address: Address | None = None  # default: its name
    local: bool = False  # the machine that Aegis runs on
    rails: tuple[Rail, ...] = Field(default=(), max_length=MAX_RAILS)

    def table_of(self, position: int) -> int:
        return self.rails[position].table or FIRST_TABLE + position


def _by_name(hosts: Any) -> Any:
    if isinstance(hosts, list | dict) and len(hosts) > MAX_HOSTS:
        raise ValueError(f"there are {len(hosts)}, and the limit is {MAX_HOSTS}. Split the inventory")
    if isinstance(hosts, list) and all(isinstance(name, str) for name in hosts):
        if odd := [name for name in hosts if not re.fullmatch(NAME, name)]:
            raise ValueError(f"{odd[0]!r:.80} is not one host's name. List each, with `user` and `port` under `ssh`")
        return {name: {} for name in hosts}
    return {name: {} if host is None else host for name, host in hosts.items()} if isinstance(hosts, dict) else hosts


class Inventory(Section):
    hosts: Annotated[dict[Name, Host], BeforeValidator(_by_name), Field(min_length=1)]
    ssh: Access = Access()  # for every host that does not say otherwise
    profile: Profile = Profile()
    rendezvous_port: TcpPort = 29500  # the all-reduce's, on the first host


def read_inventory(path: Path) -> Inventory:
    """Each host comes with the defaults filled in, and with its files' paths made absolute."""
    document = read_document(path, "an inventory")
    if not isinstance(document.data, dict):
        raise document.error((), "an inventory is YAML, such as `hosts: [gpu-1, gpu-2]`.")
    inventory = document.parse(Inventory)
    _check_rails(document, inventory)
    return inventory.model_copy(
        update={"hosts": {name: _complete(document, inventory, name) for name in inventory.hosts}}
    )


def _complete(document: Document, inventory: Inventory, name: str) -> Host:
    host = inventory.hosts[name]
    given = inventory.ssh.model_dump(exclude=host.model_fields_set) | {"address": host.address or name}
    for key in ("identity", "known_hosts", "config"):
        if value := given.get(key) or getattr(host, key):
            given[key] = str(beside(document, value).absolute())
            if not Path(given[key]).is_file():
                place = ("hosts", name, key) if key in host.model_fields_set else ("ssh", key)
                raise document.error(place, "there is no such file. A relative path starts at the inventory's folder.")
    return host.model_copy(update=given)


def _check_rails(document: Document, inventory: Inventory) -> None:
    owners: dict[object, str] = {}
    first, count = next((name, len(host.rails)) for name, host in inventory.hosts.items())
    for name, host in inventory.hosts.items():
        if len(host.rails) != count:
            raise document.error(
                ("hosts", name, "rails"), f"{len(host.rails)} are given here, and {count} for {first}."
            )
        for position, rail in enumerate(host.rails):
            claims = {"address": rail.address.ip, "interface": (name, rail.interface)}
            for key, claim in (claims | {"table": (name, host.table_of(position))}).items():
                if claim in owners:
                    raise document.error(("hosts", name, "rails", position, key), f"{owners[claim]} has it too.")
                owners[claim] = f"{rail.interface} of {name}"
