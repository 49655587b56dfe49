"""The steps. Each look begins again at the first, so an apply keeps no state, and a reboot during one is seen."""

from collections.abc import Callable, Iterator, Sequence

from aegis.errors import CannotCheck
from aegis_fleet.cluster import benchmark
from aegis_fleet.cluster.api import Api
from aegis_fleet.cluster.changes import Changer
from aegis_fleet.cluster.gangs import LAUNCHER_LABEL
from aegis_fleet.cluster.inventory import Hardware, Member, find_members, has_driver
from aegis_fleet.cluster.objects import STEPS, Json, Step, table
from aegis_fleet.cluster.operators import OPERATED, can_run
from aegis_fleet.cluster.ordering import Item
from aegis_fleet.cluster.placement import GANG_LABEL, HARDWARE_LABEL
from aegis_fleet.cluster.plan import Plan, is_current
from aegis_fleet.cluster.pods import GPU, SHARED_RDMA, amounts, device_pods, in_words
from aegis_fleet.cluster.readiness import Outcome, combined, ending, some
from aegis_fleet.cluster.settling import Settler
from aegis_fleet.cluster.survey import NodeState, Survey


def blocked_after(step: Step) -> Iterator[tuple[Step, Outcome]]:
    return ((later, Outcome("blocked", f"by {step}")) for later in STEPS[STEPS.index(step) + 1 :])


class Look:
    """One pass over the steps. It changes the cluster only if it has a changer."""

    def __init__(self, plan: Plan, api: Api, changer: Changer | None = None) -> None:
        self._plan, self._api, self._changer = plan, api, changer
        self._settler, self._label = Settler(plan, api, changer), plan.placement.validated_label
        self._nodes = list(api.every("v1", "nodes"))
        self._members, self._absent = find_members(plan.inputs.inventory, self._nodes)
        self._usable = self._members  # Each step may leave some out.

    def survey(self) -> Survey:
        return Survey(
            nodes=tuple(NodeState.of(each, self._label) for each in self._members), absent=tuple(self._absent)
        )

    def steps(self) -> Iterator[tuple[Step, Outcome]]:
        work = (self._reachable, self._drivers, self._plugins, self._resources, self._fabric, self._operator)
        for step, take in zip(STEPS, (*work, self._benchmark, self._workload), strict=True):
            yield step, (outcome := take())
            if not outcome.passed:
                yield from blocked_after(step)
                return

    def _reachable(self) -> Outcome:
        """Lapsed labels go first, since a node that has just rebooted may well hold up the next steps."""
        lapses = {member.name: member.lapse for member in self._members}
        for node in self._nodes:
            if lapse := lapses.get(node["metadata"]["name"], "is not in the inventory"):
                self._mark("reachable", node, self._label, None, f"it {lapse}")
        return Outcome("pass", f"{self._plan.server}, Kubernetes {self._api.version()}")

    def _drivers(self) -> Outcome:
        def judge(member: Member) -> Outcome | None:
            if has_driver(member.report):
                return None
            why = member.report.facts.driver.problem or "no GPU was seen"
            return Outcome("fail", f"had no working driver when it was checked ({why}). Check it again")

        if not (objects := self._settler.settle(self._plan.of("drivers"))).passed:
            return objects
        absent = [Outcome("fail", f"{name} is not a node of this cluster") for name in self._absent]
        return self._narrow(judge, "have a driver", absent)

    def _plugins(self) -> Outcome:
        for member in self._usable:
            self._mark("plugins", member.node, HARDWARE_LABEL, Hardware.of(member.report).label, "as its report has it")
        if not (items := self._plan.of("plugins")):
            return Outcome("not-applicable", "the plan has none, so the cluster's own must register the devices")
        outcome = self._settler.settle(items)
        registered = sum(self._unregistered(member) is None for member in self._usable) >= self._plan.needed
        # What a plugin is for is a better sign than its pod's status.
        if outcome.passed or (registered and all(self._settler.progress[item.manifest].live for item in items)):
            return Outcome("pass", some(str(item.manifest.ref) for item in items if item.manifest.kind == "DaemonSet"))
        return outcome

    def _resources(self) -> Outcome:
        return self._narrow(self._unregistered, "advertise their devices")

    def _unregistered(self, member: Member) -> Outcome | None:
        offered, hardware = amounts(table(member.node, "status", "allocatable")), Hardware.of(member.report)
        for name, count in self._plan.placement.devices(hardware.gpus, hardware.rails).items():
            if 0 < offered.get(name, 0) < count:
                return Outcome("fail", f"advertises {in_words(offered[name], name)}, and its report has {count}")
            if not offered.get(name):
                others = [other for other in offered if other.startswith(SHARED_RDMA) and name != GPU]
                lack = f"advertises no {name}" + (f" (should `fabric_resource` be {others[0]}?)" if others else "")
                return Outcome("fail", f"{lack}, and {member.lapse}") if member.lapse else Outcome("waiting", lack)
        return None

    def _fabric(self) -> Outcome:
        enough = self._narrow(lambda member: Outcome("fail", member.lapse) if member.lapse else None, "are validated")
        if not enough.passed:
            return enough
        if not (guard := self._settler.settle(self._plan.of("fabric"))).passed:
            return guard
        for member in self._usable:
            self._mark("fabric", member.node, self._label, member.report.boot_id, "it passed in this boot")
        self._settler.validated = [member.node for member in self._usable]
        unlabelled = [member.name for member in self._usable if NodeState.of(member, self._label).validation != "valid"]
        return Outcome("waiting", some(f"{name} is not labelled yet" for name in unlabelled)) if unlabelled else enough

    def _operator(self) -> Outcome:
        objects, bodies = (
            self._settler.settle(self._plan.of("operator")),
            [item.manifest.body for item in self._plan.items],
        )
        jobs = [body for body in bodies if OPERATED.get(body["kind"]) == body["apiVersion"]]
        if not jobs and not self._plan.of("operator"):
            return Outcome("not-applicable", "no job needs one")
        return combined(list(dict.fromkeys(can_run(job, self._api) for job in jobs))) if objects.passed else objects

    def _benchmark(self) -> Outcome:
        if not (launch := self._plan.launches.get("benchmark")):
            return Outcome("not-applicable", "the file asks for none")
        items = self._plan.of("benchmark")
        job = next(item for item in items if device_pods(item.manifest.body))
        if not self._api.get(job.manifest.body) and self._workload_is_launched():
            shared = self._settler.settle(item for item in items if item.manifest.keys != job.manifest.keys)
            return Outcome("not-applicable", "the workload is already launched") if shared.passed else shared
        outcome = self._settler.settle(items)
        if not (live := self._settler.progress[job.manifest].live) or not (end := ending(live)):
            return Outcome("waiting", outcome.detail) if outcome.passed else outcome
        status, detail = self._judge(job, live, launch.nodes) if end.passed else end
        again = " Delete it to run it again." * (status != "pass")
        return Outcome(status, f"{job.manifest.ref} {detail.rstrip('.')}.{again}")

    def _judge(self, job: Item, live: Json, nodes: int) -> Outcome:
        spec, hardware = self._plan.inputs.spec.benchmark, self._plan.placement.hardware
        assert spec and hardware
        if not spec.read_log:
            return Outcome("pass", "has succeeded. Its transport was not read, since `read_log` is false")
        if not (reading := benchmark.kept_reading(live)):
            label = LAUNCHER_LABEL if job.manifest.kind == "MPIJob" else GANG_LABEL
            pods = self._settler.pods(job.manifest, live, label)
            try:
                reading = benchmark.read_logs(self._api, pods, nodes)
            except CannotCheck as error:
                return Outcome("unknown", f"has succeeded, but its transport is not known: {error}")
            if self._changer:
                self._changer.annotate(job, benchmark.READING_ANNOTATION, reading.model_dump_json())
        return benchmark.judge(reading, hardware.fabric, nodes, spec.min_busbw)

    def _workload(self) -> Outcome:
        if not (items := self._plan.of("workload")):
            return Outcome("not-applicable", "the plan has none")
        status, detail = self._settler.settle(items)
        return Outcome(status, detail or some(str(item.manifest.ref) for item in items))

    def _workload_is_launched(self) -> bool:
        gangs = [item.manifest for item in self._plan.of("workload") if device_pods(item.manifest.body)]
        return bool(gangs) and all(is_current(each, self._api.get(each.body)) for each in gangs)

    def _mark(self, step: Step, node: Json, key: str, value: str | None, why: str) -> None:
        if self._changer:
            self._changer.label(step, node, key, value, why)

    def _narrow(self, judge: Callable[[Member], Outcome | None], words: str, out: Sequence[Outcome] = ()) -> Outcome:
        """Leaves out the nodes that `judge` objects to, and passes if enough remain."""
        judged = [(member, judge(member)) for member in self._usable]
        out = [*out, *(Outcome(why.status, f"{member.name} {why.detail}") for member, why in judged if why)]
        self._usable = [member for member, why in judged if not why]
        left, needed = len(self._usable), self._plan.needed
        hopeful = left + sum(each.status == "waiting" for each in out)
        self._settler.more_may_join |= hopeful > left
        summary = f"{left} of {len(self._plan.inputs.inventory.reports)} nodes {words}"
        detail = some([summary + f", and the plan needs {needed}" * (left < needed), *(each.detail for each in out)])
        return Outcome("pass" if left >= needed else "waiting" if hopeful >= needed else "fail", detail)
