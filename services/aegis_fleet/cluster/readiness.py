"""What a live object's status says of it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aegis.events import StepStatus
from aegis_fleet.cluster.objects import Json, condition, dig, entries, holds, table
from aegis_fleet.wording import listed

_WORST_FIRST: tuple[StepStatus, ...] = ("fail", "unknown", "waiting")
_STUCK = ("ImagePullBackOff", "InvalidImageName", "CrashLoopBackOff")


class Outcome(NamedTuple):
    status: StepStatus
    detail: str = ""

    @property
    def passed(self) -> bool:
        return self.status in ("pass", "not-applicable")


def some(words: Iterable[str]) -> str:
    return listed(filter(None, words), "; ")


def combined(outcomes: Sequence[Outcome]) -> Outcome:
    status: StepStatus = next(
        (worst for worst in _WORST_FIRST if any(each.status == worst for each in outcomes)), "pass"
    )
    return Outcome(status, some(each.detail for each in outcomes if each.status == status))


def ends(body: Json) -> bool:
    """Whether this is a job, for whose end its dependants wait."""
    kind = body["kind"]
    if kind == "Pod":
        return dig(body, "spec", "restartPolicy") in ("Never", "OnFailure")
    return bool(kind == "JobSet" or (kind.endswith("Job") and kind != "CronJob"))


def ending(live: Json) -> Outcome | None:
    phase = dig(live, "status", "phase")
    if holds(live, "Failed") or phase == "Failed":
        why = condition(live, "Failed") or table(live, "status")
        return Outcome("fail", ": ".join(filter(None, ("has failed", why.get("reason"), why.get("message")))))
    if holds(live, "Complete", "Completed", "Succeeded") or phase == "Succeeded":
        return Outcome("pass", "has succeeded")
    return None


def readiness(live: Json, nodes_needed: int) -> Outcome:
    """Of an object that asks for no device. One broken node does not hold up a DaemonSet."""
    status, generation = table(live, "status"), dig(live, "metadata", "generation")
    if dig(live, "metadata", "deletionTimestamp"):
        return Outcome("waiting", "is being deleted")
    if ends(live):
        return ending(live) or Outcome("waiting", "has not finished")
    match live["kind"]:
        case "Deployment" | "StatefulSet" | "DaemonSet" if status.get("observedGeneration") != generation:
            return Outcome("waiting", "has not been seen by its controller")
        case "Deployment" if dig(condition(live, "Progressing"), "reason") == "ProgressDeadlineExceeded":
            return Outcome("fail", "has passed its progress deadline")
        case "Deployment" | "StatefulSet":
            ready = min(status.get("readyReplicas", 0), status.get("updatedReplicas", 0))
            return _count(ready, live["spec"].get("replicas", 1))
        case "DaemonSet":
            return _count(status.get("numberReady", 0), min(status.get("desiredNumberScheduled", 0), nodes_needed))
        case "CustomResourceDefinition":
            return Outcome("pass") if holds(live, "Established") else Outcome("waiting", "is not established")
        case "Pod":
            return _count(int(holds(live, "Ready")), 1)
        case "ClusterPolicy" | "NVIDIADriver" | "NicClusterPolicy" if not condition(live, "Ready"):
            return Outcome("pass") if status.get("state") == "ready" else Outcome("waiting", "is not ready")
    if (verdict := condition(live, "Ready", "Available")) and verdict.get("status") != "True":
        return Outcome("waiting", f"is not ready: {verdict.get('message') or verdict.get('reason')}")
    return Outcome("pass")


def launched(live: Json, pods: Sequence[Json], count: int) -> Outcome:
    """Of an object that asks for devices: whether it has a node for each of its pods."""
    if outcome := ending(live):
        return outcome
    if dig(live, "metadata", "deletionTimestamp"):
        return Outcome("waiting", "is being deleted")
    if live["kind"] == "CronJob":
        return Outcome("pass", "is scheduled")
    for pod in pods:
        for container in entries(pod, "status", "initContainerStatuses") + entries(pod, "status", "containerStatuses"):
            if (reason := dig(container, "state", "waiting", "reason")) in _STUCK:
                return Outcome("fail", f"has the pod {pod['metadata']['name']} in {reason}")
    bound = [pod for pod in pods if is_bound(pod)]
    running = sum(dig(pod, "status", "phase") == "Running" for pod in bound)
    words = f"has {len(bound)} of {count} pods on nodes, {running} running"
    if len(bound) >= count:
        return Outcome("pass", words)
    unscheduled = (dig(condition(pod, "PodScheduled"), "message") for pod in pods if not is_bound(pod))
    why = next(filter(None, unscheduled), "" if pods else "its controller has made none")
    return Outcome("waiting", f"{words}: {why}" if why else words)


def is_bound(pod: Json) -> bool:
    return bool(dig(pod, "spec", "nodeName")) and dig(pod, "status", "phase") != "Failed"


def _count(ready: int, wanted: int) -> Outcome:
    return Outcome("pass") if ready >= wanted else Outcome("waiting", f"has {ready} of {wanted} pods ready")
