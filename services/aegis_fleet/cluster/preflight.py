"""Has the server try every object before any is applied, so that a mistake in the last one changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from aegis.documents import did_you_mean
from aegis.errors import BadInput, CannotCheck
from aegis_fleet.cluster import refusals
from aegis_fleet.cluster.api import Api, Refused
from aegis_fleet.cluster.objects import Json, Manifest, array, dig, entries, table
from aegis_fleet.cluster.operators import OPERATED
from aegis_fleet.cluster.ordering import Item
from aegis_fleet.cluster.plan import Plan

Change = Literal["create", "update", "none"]


@dataclass
class Preflight:
    changes: dict[Manifest, Change] = field(default_factory=dict)
    untried: list[Manifest] = field(default_factory=list)  # the server can judge these only after earlier changes
    warnings: list[str] = field(default_factory=list)


def preflight(plan: Plan, api: Api, *, force: bool) -> Preflight:
    result = Preflight()
    for item in plan.items:
        manifest, live = item.manifest, api.get(item.manifest.body)
        tried = _try(item, api, result, force=force)
        result.changes[manifest] = "create" if live is None else "none" if tried and same(live, tried) else "update"
        if tried is None:
            result.untried.append(manifest)
    return result


def same(one: Json, other: Json) -> bool:
    def settled(body: Json) -> Json:
        return body | {"status": None, "metadata": body["metadata"] | {"managedFields": None, "resourceVersion": None}}

    return settled(one) == settled(other)


def _try(item: Item, api: Api, result: Preflight, *, force: bool) -> Json | None:
    manifest, body = item.manifest, item.manifest.body
    if item.definition and result.changes[item.definition] != "none":
        _check_fields(manifest, item.definition)
        return None
    if not api.serves(body):
        _check_unserved(item, api)
        return None
    missing = [need.on for need in item.needs if result.changes[need.on] == "create"]
    # A namespace that is yet to be made can hold no dry run, but any other finds the same mistakes.
    if elsewhere := any(each.kind == "Namespace" for each in missing):
        body = body | {"metadata": body["metadata"] | {"namespace": "default"}}
    try:
        if elsewhere and api.get(body):
            return None
        tried = api.apply(body, force=force, dry_run=True)
    except Refused as refused:
        if refusals.is_unauthorised(refused) and not elsewhere:
            raise CannotCheck(refusals.explain(manifest, refused)) from None
        if refusals.is_malformed(refused) or not (missing or refusals.may_pass(refused)):
            raise BadInput(refusals.explain(manifest, refused)) from None
        return None
    result.warnings += [f"{manifest.place()}: {manifest.ref}: {warning}" for warning in api.warnings]
    return tried


def _check_unserved(item: Item, api: Api) -> None:
    manifest, version = item.manifest, item.manifest.body["apiVersion"]
    if OPERATED.get(manifest.kind) == version or any(need.until == "done" for need in item.needs):
        return
    if manifest.generated:
        raise manifest.error("this needs Kubernetes 1.30. Set `reboot_guard: false` to go without.")
    kinds = api.kinds(version)
    advice = did_you_mean(manifest.kind, kinds) if kinds else "Check apiVersion, or add its CRD to the manifests."
    raise manifest.error(
        f"the cluster has no {manifest.kind} in {version}. {advice}", "kind" if kinds else "apiVersion"
    )


def _check_fields(manifest: Manifest, crd: Manifest) -> None:
    """The server cannot try an object before it has the CRD, but the CRD's schema can name a misspelt key."""
    versions = {str(each.get("name")): each for each in entries(crd.body, "spec", "versions")}
    if (version := manifest.body["apiVersion"].rpartition("/")[2]) not in versions:
        raise manifest.error(f"its CRD has no version {version}. {did_you_mean(version, versions)}", "apiVersion")
    own = {key: value for key, value in manifest.body.items() if key not in ("apiVersion", "kind", "metadata")}
    for path, problem in _strangers(own, table(versions[version], "schema", "openAPIV3Schema"), ""):
        raise manifest.error(f"{path}: {problem}", path)


def _strangers(value: Any, schema: Json, path: str) -> Iterator[tuple[str, str]]:
    for index, item in enumerate(array(value)):
        yield from _strangers(item, table(schema, "items"), f"{path}[{index}]")
    known = table(schema, "properties")
    closed = known and not any(
        schema.get(f"x-kubernetes-{k}") for k in ("preserve-unknown-fields", "embedded-resource")
    )
    for key, inner in table(value).items():
        if closed and key not in known:
            yield f"{path}.{key}", f"unknown key. {did_you_mean(key, known)}"
        yield from _strangers(inner, table(known, key) or table(schema, "additionalProperties"), f"{path}.{key}")
    for key in array(schema, "required") if isinstance(value, dict) and path else ():
        if key not in value and dig(known, key, "default") is None:
            yield f"{path}.{key}", "this key is required."
