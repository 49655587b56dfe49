"""Kubernetes objects as JSON. A user's may have any shape, so the readers here take a wrong one for an absent one."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from aegis.documents import Document, Key
from aegis.errors import BadInput
from aegis.model import sha256

Json = dict[str, Any]
Step = Literal["reachable", "drivers", "plugins", "resources", "fabric", "operator", "benchmark", "workload"]
STEPS: tuple[Step, ...] = get_args(Step)

_PATH_PART = re.compile(r'\[(\d+)\]|\[name="([^"]*)"\]|\[([^]]*)\]|([^.[]+)')


class Ref(NamedTuple):
    group: str
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


@dataclass(eq=False)
class Manifest:
    body: Json
    source: Document
    keys: tuple[Key, ...] = ()  # where in the source it is, or what in the cluster file asked for it
    step: Step | None = None
    generated: bool = False

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def ref(self) -> Ref:
        metadata, group = self.body["metadata"], self.body["apiVersion"].rpartition("/")[0]
        return Ref(group, self.kind, metadata.get("namespace") or "", metadata["name"])

    def place(self, field: str = "") -> str:
        """`FILE:LINE` of a field, written as the API server writes one."""
        keys: list[Key] = []
        for index, name, *words in _PATH_PART.findall("" if self.generated else field):
            if name:
                names = [each.get("name") for each in entries(self.body, *keys)]
                keys += [names.index(name)] if name in names else []
            else:
                keys.append(int(index) if index else "".join(words))
        return self.source.place(*self.keys, *keys)

    def annotate(self, key: str, value: str) -> None:
        metadata = self.body["metadata"]
        if not isinstance(annotations := metadata.get("annotations") or {}, dict):
            raise self.error("annotations should be keys with values.", "metadata.annotations")
        metadata["annotations"] = annotations | {key: value}

    def error(self, problem: str, field: str = "") -> BadInput:
        return BadInput(f"{self.place(field)}: {self.ref}: {problem}")


def new(api_version: str, kind: str, name: str, namespace: str = "", **fields: Any) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def dig(value: Any, *keys: Key) -> Any:
    for key in keys:
        if isinstance(value, list) and isinstance(key, int):
            value = value[key] if key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: Any, *keys: Key) -> Json:
    return found if isinstance(found := dig(value, *keys), dict) else {}


def array(value: Any, *keys: Key) -> list[Any]:
    return found if isinstance(found := dig(value, *keys), list) else []


def entries(value: Any, *keys: Key) -> list[Json]:
    return [each for each in array(value, *keys) if isinstance(each, dict)]


def tables(value: Any) -> Iterator[Json]:
    """Every mapping in a value, at any depth."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else array(value):
        yield from tables(inner)


def condition(body: Json, *types: str) -> Json | None:
    """The first of the object's conditions that has one of these types."""
    return next((each for each in entries(body, "status", "conditions") if each.get("type") in types), None)


def holds(body: Json, *types: str) -> bool:
    return any(dig(condition(body, kind), "status") == "True" for kind in types)


def digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True))


def label_value(text: str) -> str:
    """Different texts give different values, even where they must be cut."""
    value = re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-.")
    return value if len(value) <= 63 else f"{value[:54]}-{sha256(text)[:8]}"
