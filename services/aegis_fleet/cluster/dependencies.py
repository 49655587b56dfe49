"""What each manifest needs of the others."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from aegis.documents import did_you_mean
from aegis_fleet.cluster.objects import Json, Manifest, array, dig, entries, table, tables
from aegis_fleet.cluster.pods import Pods, pods_of

DEPENDS_ON = "aegis/depends-on"
ANNOTATIONS = (DEPENDS_ON, "config.kubernetes.io/depends-on")
WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")

# KIND/NAME, or as kpt and Config Sync write it: GROUP/KIND/NAME and GROUP/namespaces/NAMESPACE/KIND/NAME.
_STATED = re.compile(r"(?:[^/]*/(?:namespaces/(?P<namespace>[^/]+)/)?)?(?P<kind>[^/]+)/(?P<name>[^/]+)")
# Wherever they stand in an object, these keys name an object of this kind: by their value, or by a key under them.
_NAMING: dict[str, tuple[str, ...]] = {
    "serviceAccountName": ("ServiceAccount",),
    "configMap": ("ConfigMap", "name"),
    "configMapRef": ("ConfigMap", "name"),
    "configMapKeyRef": ("ConfigMap", "name"),
    "secret": ("Secret", "name"),
    "secretName": ("Secret",),
    "secretRef": ("Secret", "name"),
    "secretKeyRef": ("Secret", "name"),
    "imagePullSecrets": ("Secret", "name"),
    "claimName": ("PersistentVolumeClaim",),
    "volumeName": ("PersistentVolume",),
    "storageClassName": ("StorageClass",),
    "priorityClassName": ("PriorityClass",),
    "runtimeClassName": ("RuntimeClass",),
    "resourceClaimName": ("ResourceClaim",),
    "resourceClaimTemplateName": ("ResourceClaimTemplate",),
    "serviceName": ("Service",),
    "subdomain": ("Service",),
    "policyName": ("ValidatingAdmissionPolicy",),
    "kubernetes.io/service-account.name": ("ServiceAccount",),
    "k8s.v1.cni.cncf.io/networks": ("NetworkAttachmentDefinition",),
}
# These give a kind as well as a name. Each has the kind that it means if it gives none.
_POINTING = {"roleRef": "", "subjects": "", "scaleTargetRef": "", "runtimeRef": "ClusterTrainingRuntime"}
# A pod that starts before these is not held to them.
_RULES_FOR_PODS = ("LimitRange", "ResourceQuota", "NetworkPolicy")


class Need(NamedTuple):
    on: Manifest
    until: Literal["applied", "ready", "done"]  # `done` differs from `ready` for a job
    why: str


class Catalogue:
    def __init__(self, manifests: Sequence[Manifest]) -> None:
        self._kinds: dict[str, list[Manifest]] = defaultdict(list)
        self._named: dict[tuple[str, str], list[Manifest]] = defaultdict(list)
        self._pods: dict[Manifest, list[Pods]] = {each: pods_of(each.body) for each in manifests}
        for each in manifests:
            twins = self._named[each.kind.lower(), each.ref.name]
            if twin := next((other for other in twins if other.ref == each.ref), None):
                origin = "made from" if twin.generated else "given at"
                raise each.error(f"this object is already {origin} {twin.place()}.")
            twins.append(each)
            self._kinds[each.kind].append(each)
        self._controlled = {each: self._statuses_written_by(each) for each in self._kinds["Deployment"]}

    def needs(self, manifest: Manifest) -> list[Need]:
        inferred = [need for need in self._inferred(manifest) if need.on is not manifest]
        return list(dict.fromkeys([*self._stated(manifest), *inferred]))

    def definition(self, manifest: Manifest) -> Manifest | None:
        wanted = (manifest.ref.group, manifest.kind)
        crds = self._kinds["CustomResourceDefinition"]
        return next(
            (c for c in crds if (dig(c.body, "spec", "group"), dig(c.body, "spec", "names", "kind")) == wanted), None
        )

    def is_controller(self, manifest: Manifest) -> bool:
        return any(self._controls(manifest, crd) for crd in self._kinds["CustomResourceDefinition"])

    def _find(self, kind: object, name: object, namespace: object = None) -> list[Manifest]:
        found = self._named.get((str(kind).lower(), str(name)), [])
        return [each for each in found if not namespace or each.ref.namespace in ("", namespace)]

    def _stated(self, manifest: Manifest) -> Iterator[Need]:
        stated = (dig(manifest.body, "metadata", "annotations", key) or "" for key in ANNOTATIONS)
        for text in re.findall(r"[^,\s]+", ",".join(map(str, stated))):
            if not (wanted := _STATED.fullmatch(text)):
                raise manifest.error(f"cannot depend on {text!r}. Write KIND/NAME.", "metadata.annotations")
            kind, name, namespace = wanted.group("kind", "name", "namespace")
            found = self._find(kind, name, namespace or manifest.ref.namespace) or self._find(kind, name, namespace)
            if not found:
                advice = did_you_mean(text, {f"{each.kind}/{each.ref.name}" for each in self._pods})
                raise manifest.error(f"depends on {text}, which is not in the plan. {advice}", "metadata.annotations")
            yield from (Need(each, "done", "depends on") for each in found)

    def _inferred(self, manifest: Manifest) -> Iterator[Need]:
        namespace = manifest.ref.namespace
        yield from (Need(each, "applied", "is in") for each in self._find("Namespace", namespace))
        if manifest.kind not in ("CustomResourceDefinition", "ConfigMap"):
            for kind, name, where in _named_in(manifest.body):
                yield from (Need(each, "applied", "uses") for each in self._find(kind, name, where or namespace))
        if self._pods[manifest]:
            rules = (each for kind in _RULES_FOR_PODS for each in self._kinds[kind] if each.ref.namespace == namespace)
            yield from (Need(each, "applied", "is held to") for each in rules)
            yield from (Need(each, "applied", "has rights from") for each in self._bindings(manifest))
        if manifest.kind in (*WEBHOOKS, "APIService"):
            # Not until they are ready: some servers are ready only once they have put a certificate into the webhook.
            yield from (Need(each, "applied", "calls") for each in self._servers(manifest))
        if crd := self.definition(manifest):
            yield Need(crd, "ready", "is defined by")
            yield from (Need(each, "ready", "is run by") for each in self._controlled if self._controls(each, crd))
            for webhook in (each for kind in WEBHOOKS for each in self._kinds[kind]):
                if any(manifest.ref.group in array(rule, "apiGroups") for rule in tables(webhook.body)):
                    yield from (Need(each, "ready", "is vetted by") for each in (webhook, *self._servers(webhook)))

    def _bindings(self, manifest: Manifest) -> list[Manifest]:
        namespace = manifest.ref.namespace
        accounts = [pods.spec.get("serviceAccountName") or "default" for pods in self._pods[manifest]]
        return [
            binding
            for binding in self._kinds["RoleBinding"] + self._kinds["ClusterRoleBinding"]
            for subject in entries(binding.body, "subjects")
            if subject.get("kind") == "ServiceAccount" and subject.get("name") in accounts
            if subject.get("namespace", binding.ref.namespace) == namespace
        ]

    def _statuses_written_by(self, manifest: Manifest) -> set[tuple[str, str]]:
        named = [(table(binding.body, "roleRef"), binding.ref.namespace) for binding in self._bindings(manifest)]
        roles = [role for ref, namespace in named for role in self._find(ref.get("kind"), ref.get("name"), namespace)]
        rules = [rule for role in roles for rule in entries(role.body, "rules")]
        return {(str(g), str(r)) for rule in rules for g in array(rule, "apiGroups") for r in array(rule, "resources")}

    def _controls(self, manifest: Manifest, crd: Manifest) -> bool:
        """A kind's controller is whoever may write its status."""
        group, plural = str(dig(crd.body, "spec", "group")), dig(crd.body, "spec", "names", "plural")
        return bool({(group, f"{plural}/status"), (group, "*")} & self._controlled.get(manifest, set()))

    def _servers(self, webhook: Manifest) -> Iterator[Manifest]:
        for called in (table(each, "service") for each in tables(webhook.body) if "service" in each):
            for service in self._find("Service", called.get("name"), called.get("namespace")):
                yield service
                selector = table(service.body, "spec", "selector").items()
                for manifest, groups in self._pods.items():
                    labels = [table(pods.template, "metadata", "labels").items() for pods in groups]
                    if (
                        selector
                        and manifest.ref.namespace == service.ref.namespace
                        and any(selector <= x for x in labels)
                    ):
                        yield manifest


def _named_in(body: Json) -> Iterator[tuple[object, object, object]]:
    """Kinds, names and namespaces."""
    for key, value in (pair for each in tables(body) for pair in each.items()):
        for one in array(value) or [value]:
            if key in _NAMING:
                kind, *under = _NAMING[key]
                yield kind, dig(one, *under), None
            elif key in _POINTING:
                yield dig(one, "kind") or _POINTING[key], dig(one, "name"), dig(one, "namespace")
