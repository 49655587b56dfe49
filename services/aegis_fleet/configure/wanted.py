"""From a host's facts to the steps that it should have taken. Each change is also made to outlast a reboot."""

from collections.abc import Iterator
from ipaddress import IPv4Network

from aegis.errors import BadInput
from aegis_fleet.configure.steps import Step, file
from aegis_fleet.facts import Facts, Route
from aegis_fleet.inventory import Host, Inventory, Rail
from aegis_fleet.onnode.tree import HUGEPAGES
from aegis_fleet.pinning import pinned_settings
from aegis_fleet.profiles import Profile

# Before the main table's rule, which is 32766, and after those of the usual Kubernetes networks.
RULE_PRIORITY = 20000
RAILS_FILE = "/etc/aegis/rails"
UNIT = "/etc/systemd/system/aegis-rails.service"
_UNIT_LINES = (
    "[Unit]", "Description=Addresses and policy routes of the GPU rails", "Wants=network-online.target",
    "After=network-online.target", "[Service]", "Type=oneshot", "RemainAfterExit=yes",
    f"ExecStart=/sbin/ip -force -batch {RAILS_FILE}", "[Install]", "WantedBy=multi-user.target",
)  # fmt: skip


def preparation(inventory: Inventory, host: Host, facts: Facts) -> list[Step]:
    """Modules come last: a new driver's may not load before a reboot, and that must not hold up the rest."""
    profile = inventory.profile
    packages = [Step(kind="packages", words=profile.packages)] if profile.packages else []
    return [*packages, *_memory(facts, profile), *_rails(inventory, host, facts), *_modules(facts, profile)]


def enabling(facts: Facts) -> Step | None:
    """What turns the rails on for every NCCL job on the host."""
    lines = "".join(f"{name}={value}\n" for name, value in pinned_settings(facts).items())
    return Step(kind="block", path="/etc/nccl.conf", text=lines) if lines else None


def _memory(facts: Facts, profile: Profile) -> Iterator[Step]:
    if pages := profile.hugepages_for(facts):
        if facts.memory.total_mib and pages > facts.memory.total_mib / 4:
            raise BadInput(f"{pages} hugepages would take over half of its {facts.memory.total_mib} MiB.")
        if pages >= (reserved := facts.memory.hugepages or 0):
            yield file("/etc/tmpfiles.d/aegis.conf", f"w /{HUGEPAGES} - - - - {pages}")
        if pages > reserved:  # vm.nr_hugepages would count pages of the default size, which may be 1 GiB.
            yield Step(kind="value", path=f"/{HUGEPAGES}", text=str(pages))
    if "ib_uverbs" in profile.modules_for(facts):
        yield file("/etc/security/limits.d/90-aegis.conf", "* - memlock unlimited", "root - memlock unlimited")
        yield file("/etc/systemd/system.conf.d/90-aegis.conf", "[Manager]", "DefaultLimitMEMLOCK=infinity")


def _modules(facts: Facts, profile: Profile) -> Iterator[Step]:
    needed, loaded = profile.modules_for(facts), facts.modules or ()
    if needed:
        yield file("/etc/modules-load.d/aegis.conf", *needed)
    if "nvidia" in needed:
        yield file("/etc/modprobe.d/aegis.conf", "blacklist nouveau", "options nouveau modeset=0")
    missing = [name for name in needed if name not in loaded and not ("nouveau" in loaded and "nv" in name)]
    if missing and facts.modules is not None:
        yield Step(kind="command", words=("modprobe", "-a", *missing))


def _rails(inventory: Inventory, host: Host, facts: Facts) -> Iterator[Step]:
    if not host.rails:
        return
    if facts.routes is None or facts.rules is None:
        raise BadInput("its routes could not be read. Install iproute2 4.17 or later.")
    networks = [rail.address.network for rail in host.rails]
    # On a shared subnet any interface would answer ARP for all of them.
    shared = [rail.interface for rail in host.rails if networks.count(rail.address.network) > 1]
    arp = {f"net/ipv4/conf/{name}/{key}": n for name in shared for key, n in (("arp_ignore", 1), ("arp_announce", 2))}
    yield from (Step(kind="value", path=f"/proc/sys/{key}", text=str(value)) for key, value in arp.items())
    if arp:
        yield file("/etc/sysctl.d/90-aegis.conf", *(f"{key} = {value}" for key, value in arp.items()))
    orders = [order for position in range(len(host.rails)) for order in _orders(inventory, host, position, facts)]
    yield from (Step(kind="command", words=("ip", *order.split())) for order, done in orders if not done)
    yield file(RAILS_FILE, *(order for order, _ in orders))
    yield file(UNIT, *_UNIT_LINES)
    yield Step(kind="link", path="/etc/systemd/system/multi-user.target.wants/aegis-rails.service", text=UNIT)


def _orders(inventory: Inventory, host: Host, position: int, facts: Facts) -> Iterator[tuple[str, bool]]:
    """The arguments of `ip` that set up a rail, each with whether that is so already."""
    rail, table, routes = host.rails[position], str(host.table_of(position)), facts.routes or ()
    name, source, network = rail.interface, str(rail.address.ip), rail.address.network
    if (link := facts.interface(name)) is None:
        raise BadInput(f"it has no interface {name}. It has: {', '.join(i.name for i in facts.interfaces or ())}.")
    for other in facts.interfaces or ():
        if other.name != name and any(address.partition("/")[0] == source for address in other.addresses):
            raise BadInput(f"{source} is meant for {name}, and {other.name} has it.")
    if user := next(_other_users(table, rail, facts), None):
        raise BadInput(f"routing table {table} is in use for {user}. Give {name} another `table`.")
    if mtu := inventory.profile.mtu:
        yield f"link set dev {name} mtu {mtu}", link.mtu == mtu
    yield f"link set dev {name} up", bool(link.enabled)
    yield f"address replace {rail.address} dev {name}", str(rail.address) in link.addresses
    on_link = (r for r in routes if r.table == table and r.destination != "default" and not r.gateway)
    yield (
        f"route replace {network} dev {name} src {source} table {table}",
        any(IPv4Network(route.destination) == network for route in on_link),
    )
    # The primary rail has the main table's default. Another here would also catch its replies to containers.
    if rail.gateway and name not in facts.primary_interfaces:
        default = Route(destination="default", interface=name, gateway=str(rail.gateway), table=table)
        yield f"route replace default via {rail.gateway} dev {name} table {table}", default in routes
        # A socket that connects without choosing its address, as Gloo's and NCCL's do, meets no source rule.
        for peers in _peer_networks(inventory, host, position):
            direct = default.model_copy(update={"destination": str(peers).removesuffix("/32"), "table": "main"})
            if any((r.destination, r.table) == (direct.destination, "main") and r.interface != name for r in routes):
                raise BadInput(f"it has a route to {peers} that does not leave by {name}. Remove that first.")
            yield f"route replace {peers} via {rail.gateway} dev {name}", direct in routes
    yield (
        f"rule add from {source} table {table} priority {RULE_PRIORITY + int(table)}",
        any((rule.source, rule.table) == (source, table) for rule in facts.rules or ()),
    )


def _other_users(table: str, rail: Rail, facts: Facts) -> Iterator[str]:
    for route in facts.routes or ():
        if route.table == table and route.interface != rail.interface:
            yield route.interface or f"the route to {route.destination}"
    for rule in facts.rules or ():
        is_own = rule.priority == RULE_PRIORITY + int(table) or rule.source == "all"
        if rule.table == table and not is_own and rail.address.ip not in IPv4Network(rule.source, strict=False):
            yield f"traffic from {rule.source}"


def _peer_networks(inventory: Inventory, host: Host, position: int) -> list[IPv4Network]:
    """The subnets that only this rail of the other hosts is on."""
    rails = [(place, rail) for other in inventory.hosts.values() for place, rail in enumerate(other.rails)]
    elsewhere = {rail.address.network for place, rail in rails if place != position}
    return sorted({rail.address.network for _, rail in rails} - elsewhere - {host.rails[position].address.network})
