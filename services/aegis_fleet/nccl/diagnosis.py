"""From what the processes said to a verdict on the job."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pydantic import computed_field

from aegis.checks import Gate
from aegis.model import Model
from aegis_fleet.nccl.causes import (
    ERRORS,
    FALLBACKS,
    NO_GPUDIRECT,
    NO_PLUGIN,
    NO_SUCH_NETWORK,
    OF_VERBS,
    OVER_IPOIB,
    Sign,
)
from aegis_fleet.nccl.processes import Process, Transport, gather, merged
from aegis_fleet.nccl.scanning import messages
from aegis_fleet.wording import listed

MAX_CAUSES = 3
_NAMES = {"ib": "InfiniBand", "roce": "RoCE", "efa": "EFA", "socket": "TCP", "mixed": "several transports"}
_RUN_AGAIN = "Run the job with NCCL_DEBUG=INFO, and give the whole log of every node."


class Rank(Model):
    rank: int | None
    host: str
    transport: Transport | None
    nics: int | None = None


class Diagnosis(Model):
    transport: Transport | None = None
    fallback: bool = False
    inconclusive: bool = False
    cause: str
    fix: str = ""
    single_node: bool | None = None
    gpudirect: bool | None = None
    errors: bool = False  # whether the log shows the network failing
    initialised: bool = False  # whether every host shows a communicator that came up
    ranks: tuple[Rank, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gate(self) -> Gate:
        return "fail" if self.fallback else "unknown" if self.inconclusive else "pass"


def diagnose(log: Iterable[bytes]) -> Diagnosis:
    """`log` is in pieces of any size, with its line ends."""
    processes = gather(messages(log))
    if not processes:
        return Diagnosis(inconclusive=True, cause="The log has no NCCL lines about the network.", fix=_RUN_AGAIN)
    return _Job(processes).diagnosis()


class _Job:
    def __init__(self, processes: Sequence[Process]) -> None:
        by_host = defaultdict(list)
        for process in processes:
            by_host[process.host].append(process)
        self._processes, self._whole = processes, merged(processes)
        self._hosts = {host: merged(its) for host, its in by_host.items()}
        self._single = _single_node(processes)
        self._chosen = [(p, found) for p in processes if (found := self._transports(p))]

    def _transports(self, process: Process) -> set[Transport | None]:
        host = self._hosts[process.host]
        found = process.transports(host if host.providers or host.layers else self._whole)
        # An old release does not name its choice, but without RDMA it has only one left.
        driven_off = process.has_socket and _explain(FALLBACKS, process.signs) and NO_SUCH_NETWORK not in process.signs
        return found or ({"socket"} if driven_off else set())

    def diagnosis(self) -> Diagnosis:
        kinds = {kind for _, found in self._chosen for kind in found}
        errors, transport = _explain(ERRORS, self._whole.signs), _one_of(kinds)
        on_tcp = sorted({process.host for process, found in self._chosen if "socket" in found})
        fallback = bool(on_tcp) and self._single is False
        refused = sorted(host for host, its in self._hosts.items() if NO_SUCH_NETWORK in its.signs)
        doubt = None if fallback or refused else self._doubt(kinds)
        gpudirect = any(p.gpudirect for p in self._processes) or (False if NO_GPUDIRECT in self._whole.signs else None)
        if fallback:
            findings = self._fallback(on_tcp, kinds)
        elif refused:
            findings = [("the job did not start", ""), *self._causes(refused)]
        elif doubt:
            findings = [(doubt, _RUN_AGAIN), *filter(None, [_explain(FALLBACKS, self._whole.signs)])]
        elif self._single:
            findings = [("the job ran on one node, so no traffic needed the fabric", "")]
        else:
            findings = self._health(kinds, gpudirect)
        findings += [errors] if errors else []
        return Diagnosis(
            transport=transport,
            fallback=fallback,
            inconclusive=bool(doubt or refused) and not fallback,
            cause=" ".join(f"{cause[0].upper()}{cause[1:]}." for cause, _ in findings),
            fix=" ".join(dict.fromkeys(fix for _, fix in findings if fix)),
            single_node=self._single,
            gpudirect=gpudirect,
            errors=errors is not None,
            initialised=bool(kinds) and all(self._hosts[process.host].initialised for process, _ in self._chosen),
            ranks=tuple(sorted(self._ranks(), key=lambda rank: (rank.rank is None, rank.rank, rank.host))),
        )

    def _doubt(self, kinds: set[Transport | None]) -> str | None:
        if self._single:
            return None
        if not kinds:
            return "the log does not show which network NCCL chose"
        if None in kinds:
            networks = sorted({name for p, found in self._chosen if None in found for name in p.networks})
            return f"the log does not show whether the network {listed(networks)} is RDMA or TCP"
        return "NCCL chose TCP, and the log does not show whether the job spans nodes" if "socket" in kinds else None

    def _fallback(self, hosts: Sequence[str], kinds: set[Transport | None]) -> list[tuple[str, str]]:
        if others := sorted(_NAMES[kind] for kind in kinds if kind not in (None, "socket")):
            return [(f"some ranks fell back to TCP while the others use {listed(others)}", ""), *self._causes(hosts)]
        return [("the job fell back to TCP", ""), *self._causes(hosts)]

    def _causes(self, hosts: Sequence[str]) -> list[tuple[str, str]]:
        """Why these hosts have no RDMA."""
        unexplained = ("the log does not say why", "Run `aegis node check` on those nodes.")
        groups = defaultdict(list)
        for host in hosts:
            signs = self._hosts.get("", self._hosts[host]).signs | self._hosts[host].signs
            groups[_why_tcp(signs) or unexplained].append(host or "an unnamed host")
        causes = sorted(groups.items(), key=lambda group: (group[0] == unexplained, -len(group[1])))[:MAX_CAUSES]
        explained = [(f"on {listed(names)}, {cause}", fix) for (cause, fix), names in causes]
        hints = (OVER_IPOIB, NO_PLUGIN) if unexplained in groups else (OVER_IPOIB,)
        return [*explained, *filter(None, [_explain(hints, self._whole.signs)])]

    def _health(self, kinds: set[Transport | None], gpudirect: bool | None) -> list[tuple[str, str]]:
        names = " and ".join(sorted(_NAMES[kind] for kind in kinds if kind))
        findings = [(f"every rank in the log uses {names}{', with GPUDirect RDMA' * bool(gpudirect)}", "")]
        shown = len({rank for process, _ in self._chosen for rank in process.ranks})
        if 0 < shown < (world := max(process.world for process in self._processes)):
            findings.append((f"it shows the choice of only {shown} of {world} ranks", _RUN_AGAIN))
        if len(kinds) > 1:
            findings.append(("ports of the two kinds cannot talk to each other", "Name one kind in NCCL_IB_HCA."))
        sending = {process.host for process in self._processes if process.used}
        staged = sorted(sending - {process.host for process in self._processes if process.gpudirect})
        if staged or gpudirect is False:
            findings.append((f"on {listed(staged)}, " * bool(gpudirect) + NO_GPUDIRECT.cause, NO_GPUDIRECT.fix))
        if len(counts := sorted({process.nics for process, _ in self._chosen if process.nics})) > 1:
            advice = "Give every node the same NICs, with `aegis node check --inventory`."
            findings.append((f"the ranks found different numbers of NICs ({listed(counts)})", advice))
        return findings

    def _ranks(self) -> Iterable[Rank]:
        for process, found in self._chosen:
            transport, numbers = _one_of(found), list[int | None](sorted(process.ranks)) or [None]
            nics = None if transport == "socket" else process.nics
            yield from (Rank(rank=number, host=process.host, transport=transport, nics=nics) for number in numbers)


def _single_node(processes: Sequence[Process]) -> bool | None:
    world = max(process.world for process in processes)
    spans = {span for process in processes for span in process.spans.items()}
    if any(nodes > 1 for _, nodes in spans):
        return False
    # A communicator that hangs as it starts has given its size, and not yet its nodes.
    if spans and all((size, 1) in spans for size, _ in spans):
        return True
    hosts = {process.host for process in processes if process.host and (process.networks or process.world)}
    if len(hosts) > 1:
        return False
    if world and len({rank for process in processes if process.world == world for rank in process.ranks}) == world:
        # Containers on different nodes can have one name, but only then does a channel need the network.
        return not any(process.used for process in processes)
    return False if any(process.used for process in processes) else None


def _one_of(kinds: set[Transport | None]) -> Transport | None:
    known = [kind for kind in kinds if kind]
    return "mixed" if len(known) > 1 else next(iter(known), None)


def _why_tcp(seen: Mapping[Sign, str]) -> tuple[str, str] | None:
    """Many images carry EFA's plugin, which fails harmlessly on InfiniBand. Its failure must not hide the real one."""
    first, of_verbs = _explain(FALLBACKS, seen), _explain(OF_VERBS, seen)
    if first and of_verbs and first != of_verbs:
        return f"{first[0]}; also, {of_verbs[0]}", f"{first[1]} For InfiniBand or RoCE: {of_verbs[1]}"
    return first


def _explain(candidates: Iterable[Sign], seen: Mapping[Sign, str]) -> tuple[str, str] | None:
    sign = next((sign for sign in candidates if sign in seen and (sign.only_with or sign) in seen), None)
    return (sign.cause.format(seen[sign]), sign.fix) if sign else None
