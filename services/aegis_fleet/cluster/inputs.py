"""Reads a cluster file and all that it names. Nothing here needs the cluster."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from aegis.documents import Document, Key, read_document, read_documents
from aegis.errors import BadInput, OverLimit
from aegis_fleet.cluster.inventory import Inventory, read_inventory
from aegis_fleet.cluster.objects import Manifest, array, dig
from aegis_fleet.cluster.pods import EFA, GPU, SHARED_RDMA
from aegis_fleet.cluster.spec import ClusterFile
from aegis_fleet.fields import beside

MAX_MANIFEST_BYTES = 16 * 2**20
MAX_OBJECTS = 2000
_SUFFIXES = (".yaml", ".yml", ".json")
# Each becomes a part of a URL.
_IDENTITY: dict[tuple[Key, ...], tuple[str, str]] = {
    ("apiVersion",): (r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+", "a version, such as v1 or apps/v1"),
    ("kind",): (r"[A-Za-z][A-Za-z0-9]*", "a kind, such as ConfigMap"),
    ("metadata", "name"): (r"(?!\.\.?$)[^\x00-\x20\x7f/%]{1,253}", "text with no space, / or %"),
}
# What `kubectl get -o yaml` adds, and an apply must not send.
_SERVERS_OWN = ("resourceVersion", "uid", "creationTimestamp", "generation", "managedFields", "selfLink")


@dataclass(frozen=True)
class Inputs:
    document: Document
    spec: ClusterFile
    inventory: Inventory
    manifests: tuple[Manifest, ...]

    @property
    def kubeconfig(self) -> Path | None:
        return beside(self.document, self.spec.kubeconfig) if self.spec.kubeconfig else None


def read_inputs(path: Path) -> Inputs:
    document = read_document(path, "a cluster file")
    spec = document.parse(ClusterFile)
    _check_together(spec, document)
    inventory = read_inventory(_existing(document, spec.inventory, "inventory"))
    # A folder of manifests may well hold these too.
    seen = {path.resolve(), inventory.path.resolve(), beside(document, spec.kubeconfig or path.name).resolve()}
    manifests: list[Manifest] = []
    for index, source in enumerate(spec.manifests):
        files = _files(_existing(document, source.path, "manifests", index))
        if not files:
            raise document.error(("manifests", index), "the folder has no .yaml, .yml or .json file.")
        for file in (file for file in files if file.resolve() not in seen):
            seen.add(file.resolve())
            for manifest in _manifests_in(file):
                manifest.step = source.step
                manifests.append(manifest)
                if len(manifests) > MAX_OBJECTS:
                    raise OverLimit(f"{file} brings the manifests to over {MAX_OBJECTS} objects, which is the limit.")
    return Inputs(document, spec, inventory, tuple(manifests))


def _check_together(spec: ClusterFile, document: Document) -> None:
    for key, gang in (("benchmark", spec.benchmark), ("workload", spec.workload)):
        if gang and gang.host_network and spec.operator != "none":
            raise document.error((key, "host_network"), "works only with `operator: none`. Write a manifest instead.")
        for resource in gang.resources if gang else ():
            if resource.startswith((GPU, EFA, SHARED_RDMA)):
                raise document.error((key, "resources", resource), "give devices as `gpus` and `nics`.")
    if spec.benchmark and not spec.benchmark.command and spec.operator != "mpi":
        raise document.error(("benchmark", "command"), "this key is required, except with `operator: mpi`.")
    if spec.benchmark and spec.benchmark.min_busbw and not spec.benchmark.read_log:
        raise document.error(("benchmark", "min_busbw"), "is read from the log, so it needs `read_log: true`.")


def _existing(document: Document, name: str, *keys: Key) -> Path:
    if not (path := beside(document, name)).exists():
        raise document.error(keys, f"there is no {path}.")
    return path


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = (file for file in path.rglob("*") if not any(p.startswith(".") for p in file.relative_to(path).parts))
    return sorted(file for file in visible if file.suffix.lower() in _SUFFIXES and file.is_file())


def _manifests_in(file: Path) -> Iterator[Manifest]:
    if file.is_file() and not file.stat().st_size:
        raise BadInput(f"{file} is empty. If a command such as `helm template` wrote it, that failed.")
    for document in read_documents(file, "a manifest", MAX_MANIFEST_BYTES):
        yield from _objects(document)


def _objects(document: Document, *keys: Key) -> Iterator[Manifest]:
    data = dig(document.data, *keys)
    if not isinstance(data, dict):
        raise document.error(keys, "should be a Kubernetes object, with apiVersion, kind and metadata.")
    if data.get("kind") == "Kustomization" and "kustomize.config" in str(data.get("apiVersion")):
        raise document.error(keys, "this is a kustomization. List the output of `kustomize build` instead.")
    if str(data.get("kind")).endswith("List") and "items" in data:
        for index in range(len(array(data, "items"))):
            yield from _objects(document, *keys, "items", index)
        return
    for field, (pattern, what) in _IDENTITY.items():
        if not isinstance(value := dig(data, *field), str) or not re.fullmatch(pattern, value):
            raise document.error((*keys, *field), "this key is required." if value is None else f"should be {what}.")
    namespace = data["metadata"].get("namespace")
    if namespace and not (isinstance(namespace, str) and re.fullmatch(r"[a-z0-9][-a-z0-9]{0,62}", namespace)):
        raise document.error((*keys, "metadata", "namespace"), "should be lower-case letters, digits and hyphens.")
    try:  # Also parts what YAML's aliases share, so that a change to one pod's spec is not a change to another's.
        body = json.loads(json.dumps(data, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError):
        raise BadInput(f"{document.place(*keys)}: the object has a value that JSON cannot hold.") from None
    body.pop("status", None)
    if body["kind"] == "ClusterRole" and "aggregationRule" in body:
        body.pop("rules", None)  # A controller owns them, so a second apply would conflict with it.
    body["metadata"] = {key: value for key, value in body["metadata"].items() if key not in _SERVERS_OWN}
    yield Manifest(body, document, keys)
