"""Keeps pods that use devices on validated nodes, with the settings that were verified there."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from aegis_fleet.cluster.inventory import Hardware, Inventory, Member, objection
from aegis_fleet.cluster.objects import Json, Manifest, Ref, dig, entries, label_value, new
from aegis_fleet.cluster.pods import EFA, GPU, SHARED_RDMA, Amounts, asked_by, device_pods, trainer_patch
from aegis_fleet.cluster.spec import ClusterFile

T = TypeVar("T", Json, list[Any])

HARDWARE_LABEL = "aegis/hardware"
GANG_LABEL = "aegis/gang"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Taints that tell of a node's state, and not of whom its pool is for.
_TROUBLE = re.compile(
    r"^node\.(cloudprovider\.)?kubernetes\.io/|not-?ready|unhealthy|unregistered|disrupt|maint|drain|delet|upgrad"
    r"|terminat|quarantin|repair|\bfault|fail|broken|cordon|reboot",
    re.IGNORECASE,
)
# These describe the host's network namespace, and would be wrong in a pod's own.
_HOST_SETTINGS = re.compile(r".*_(SOCKET_IFNAME|GID_INDEX)")
# Controllers cut a longer name before they add to it.
_KEPT_OF_A_NAME = 45


@dataclass(frozen=True)
class Placement:
    validated_label: str  # its value on a node is the boot id that was checked
    hardware: Hardware | None
    fabric_resource: str | None
    tolerations: tuple[Json, ...]
    settings: dict[str, str]

    @classmethod
    def of(cls, spec: ClusterFile, inventory: Inventory, members: Sequence[Member]) -> "Placement":
        hardware = inventory.hardware
        usual = None if not hardware or not hardware.rails else EFA if hardware.fabric == "efa" else "rdma/aegis"
        taints = [entries(member.node, "spec", "taints") for member in members if not objection(member.report)]
        anyway = [{"key": key, "operator": "Exists"} for key in dict.fromkeys(spec.tolerate)]
        return cls(
            validated_label=f"validated.{spec.namespace}.aegis/{spec.name}",
            hardware=hardware,
            fabric_resource=usual and (spec.fabric_resource or usual),
            tolerations=(*_pool_tolerations(taints), *anyway),
            settings=inventory.settings,
        )

    def devices(self, gpus: int, nics: int) -> dict[str, int]:
        """One unit of a shared RDMA resource opens every rail."""
        if not self.fabric_resource or not nics:
            return {GPU: gpus}
        return {GPU: gpus, self.fabric_resource: 1 if self.fabric_resource.startswith(SHARED_RDMA) else nics}

    def environment(self, asked: Amounts, *, host_network: bool) -> dict[str, str]:
        if self.fabric_resource and self.fabric_resource not in asked:
            return {}  # Pinned to a fabric that it cannot open, NCCL would not start.
        kept = {name: value for name, value in self.settings.items() if host_network or not _HOST_SETTINGS.match(name)}
        if self.fabric_resource == EFA and "hugepages-2Mi" not in asked:
            kept["FI_EFA_USE_HUGE_PAGE"] = "0"  # A container may touch only the huge pages that it asked for.
        return kept

    def confine(self, manifest: Manifest) -> None:
        """Adds to the manifest. What it already says is kept, and must hold as well."""
        body = manifest.body
        try:
            if manifest.kind == "TrainJob" and not device_pods(body)[0].template:
                _inner(_inner(body, "spec", {}), "runtimePatches", []).append(trainer_patch({"spec": {}}))
            for pods in device_pods(body):
                if pods.spec.get("nodeName"):
                    raise manifest.error("nodeName would get round the scheduler, and so validation. Use nodeSelector.")
                self.restrict(pods.spec)
                _inner(_inner(pods.template, "metadata", {}), "labels", {})[GANG_LABEL] = gang_of(manifest.ref)
                for container in filter(lambda each: GPU in asked_by(each), pods.containers):
                    pinned = self.environment(asked_by(container), host_network=bool(pods.spec.get("hostNetwork")))
                    _set_defaults(body["spec"]["trainer"] if manifest.kind == "TrainJob" else container, pinned)
        except _Misshapen as error:
            raise manifest.error(str(error)) from None

    def restrict(self, spec: Json) -> None:
        if self.hardware:
            _inner(spec, "nodeSelector", {}).setdefault(HARDWARE_LABEL, self.hardware.label)
        required = _inner(_inner(_inner(spec, "affinity", {}), "nodeAffinity", {}), REQUIRED, {})
        required["nodeSelectorTerms"] = entries(required, "nodeSelectorTerms") or [{}]
        validated = {"key": self.validated_label, "operator": "Exists"}
        for term in required["nodeSelectorTerms"]:  # Any one term admits a node.
            _extend(_inner(term, "matchExpressions", []), [validated])
        _extend(_inner(spec, "tolerations", []), self.tolerations)

    def reboot_guard(self, name: str, confined: Sequence[Ref]) -> list[Json]:
        """A label outlives a reboot, and the scheduler cannot compare it with a boot id. The API server can."""
        tests = [
            f"request.namespace == {json.dumps(ref.namespace)} && "
            f"(request.name + '-').startsWith({json.dumps(f'{ref.name}-'[:_KEPT_OF_A_NAME])})"
            for ref in confined
        ]
        same_boot = f"params.metadata.labels[{json.dumps(self.validated_label)}] == params.status.nodeInfo.bootID"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
        namespaces = sorted({ref.namespace for ref in confined})
        scope = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}]}
        policy = {
            "paramKind": {"apiVersion": "v1", "kind": "Node"},
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": scope},
            "matchConditions": [{"name": "confined", "expression": " || ".join(sorted(set(tests)))}],
            "validations": [
                {
                    "expression": f"params.metadata.name != object.target.name || {same_boot}",
                    "message": "the node has rebooted since Aegis validated it",
                }
            ],
        }
        labelled = {"matchExpressions": [{"key": self.validated_label, "operator": "Exists"}]}
        nodes = {"selector": labelled, "parameterNotFoundAction": "Allow"}
        binding = {"policyName": name, "validationActions": ["Deny"], "paramRef": nodes}
        return [
            new("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", name, spec=policy),
            new("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", name, spec=binding),
        ]


def gang_of(ref: Ref) -> str:
    return label_value(f"{ref.kind}.{ref.name}")


def _pool_tolerations(taints: Sequence[list[Json]]) -> list[Json]:
    """A taint that only some nodes have was put there to keep pods off those nodes."""
    each = [{(taint["key"], taint.get("value", ""), taint["effect"]) for taint in own} for own in taints]
    shared = sorted(set.intersection(*each)) if each else []
    return [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}] + [
        {"key": key, "operator": "Equal", "value": value, "effect": effect}
        for key, value, effect in shared
        if (key, effect) != (GPU, "NoSchedule") and not _TROUBLE.search(f"{key}={value}")
    ]


class _Misshapen(Exception):
    pass


def _inner(parent: Json, key: str, empty: T) -> T:
    if parent.get(key) is None:
        parent[key] = empty
    if not isinstance(found := parent[key], type(empty)):
        raise _Misshapen(f"{key} should be {'a list' if isinstance(empty, list) else 'keys with values'}.")
    return found


def _extend(existing: list[Any], more: Iterable[Json]) -> None:
    existing += [dict(each) for each in more if each not in existing]


def _set_defaults(container: Json, variables: dict[str, str]) -> None:
    given = [dig(each, "name") for each in entries(container, "env")]
    if missing := [{"name": name, "value": value} for name, value in variables.items() if name not in given]:
        _inner(container, "env", []).extend(missing)
