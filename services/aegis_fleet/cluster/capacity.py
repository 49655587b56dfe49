"""Whether all of a gang's pods fit at once. The scheduler would bind some, and leave them idle on their GPUs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal

from aegis_fleet.cluster.objects import Json, array, condition, dig, entries, holds, table
from aegis_fleet.cluster.placement import REQUIRED
from aegis_fleet.cluster.pods import Amounts, Pods, add, amounts, device_pods, in_words
from aegis_fleet.cluster.readiness import some

ALL_AT_ONCE = "aegis/all-at-once"


def demands(body: Json) -> list[Pods]:
    """The pods that must fit before the object is created."""
    groups = device_pods(body)
    if dig(body, "metadata", "annotations", ALL_AT_ONCE) == "false":
        return [replace(pods, count=min(pods.count, 1)) for pods in groups]
    return groups


class Room:
    """What is free on some nodes."""

    def __init__(self, nodes: Sequence[Json], running: Iterable[Json] = ()) -> None:
        self._nodes = {node["metadata"]["name"]: node for node in nodes}
        self._free = {name: amounts(table(node, "status", "allocatable")) for name, node in self._nodes.items()}
        for pod in running:
            if (name := dig(pod, "spec", "nodeName")) in self._free:
                self._take(name, Pods(pod, 1, entries(pod, "spec", "containers")).requests, 1)

    def place(self, groups: Sequence[Pods]) -> str | None:
        """Takes room for the pods, the largest first, or says why it cannot."""
        placed, reasons = 0, {}
        for pods in sorted(groups, key=lambda pods: sorted(pods.requests.items(), reverse=True), reverse=True):
            left, requests = pods.count, pods.requests
            for name, node in self._nodes.items():
                fit = min(int(self._free[name].get(key, 0) // amount) for key, amount in requests.items() if amount)
                if reason := _bar(node, pods.spec) or (fit < 1 and self._lack(name, requests)):
                    reasons[name] = reason
                    continue
                taken = min(left, 1 if _one_to_a_node(pods.spec) else fit)
                self._take(name, requests, taken)
                left, placed = left - taken, placed + taken
        if placed == (wanted := sum(pods.count for pods in groups)):
            return None
        why = some(f"{name} {reason}" for name, reason in reasons.items())
        return some([f"needs room for {wanted} at once, and the validated nodes can take {placed} of its pods", why])

    def _take(self, name: str, requests: Amounts, count: int) -> None:
        self._free[name] = add(self._free[name], requests, times=-count)

    def _lack(self, name: str, requests: Amounts) -> str:
        free = {key: max(self._free[name].get(key, Decimal()), Decimal()) for key in requests}
        key = next(key for key in requests if free[key] < requests[key])
        return f"has {in_words(free[key], key)} free, of {in_words(requests[key], key).split()[0]} asked"


def _bar(node: Json, spec: Json) -> str | None:
    if dig(node, "spec", "unschedulable"):
        return "is cordoned"
    if condition(node, "Ready") and not holds(node, "Ready"):
        return "is not ready"
    for taint in entries(node, "spec", "taints"):
        if taint["effect"] != "PreferNoSchedule" and not any(
            _tolerates(t, taint) for t in entries(spec, "tolerations")
        ):
            return f"has the taint {taint['key']}"
    labels, fields = table(node, "metadata", "labels"), {"metadata.name": node["metadata"]["name"]}
    terms = entries(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms") or [{}]
    admitted = any(
        all(_matches(rule, labels) for rule in entries(term, "matchExpressions"))
        and all(_matches(rule, fields) for rule in entries(term, "matchFields"))
        for term in terms
    )
    selected = table(spec, "nodeSelector").items() <= labels.items()
    return None if admitted and selected else "does not match its selector or affinity"


def _tolerates(toleration: Json, taint: Json) -> bool:
    if any(toleration.get(field) not in (None, "", taint[field]) for field in ("key", "effect")):
        return False
    return bool(toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))


def _matches(rule: Json, labels: Json) -> bool:
    value, values = labels.get(str(rule.get("key"))), array(rule, "values")
    match rule.get("operator"):
        case "In" | "NotIn" as operator:
            return bool((value in values) == (operator == "In"))
        case "Exists" | "DoesNotExist" as operator:
            return bool((value is not None) == (operator == "Exists"))
        case operator:
            try:
                return int(str(value)) > int(values[0]) if operator == "Gt" else int(str(value)) < int(values[0])
            except (ValueError, IndexError, TypeError):
                return False


def _one_to_a_node(spec: Json) -> bool:
    rules = entries(spec, "affinity", "podAntiAffinity", REQUIRED)
    return any(rule.get("topologyKey") == "kubernetes.io/hostname" for rule in rules)
