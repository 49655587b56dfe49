"""Reading YAML that a person wrote. An error names the file, the line and the key."""

import codecs
import difflib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails
from yaml._yaml import CParser

from aegis.errors import BadInput, OverLimit
from aegis.files import read_limited
from aegis.model import Model

MAX_YAML_BYTES = 2**20
# Counted with aliases expanded, since a few lines of them can stand for gigabytes.
MAX_VALUES = 1_000_000
MAX_DEPTH = 100
# How JSON escapes a character such as an emoji. YAML has no such pairs.
_SURROGATES = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)

Key = str | int
M = TypeVar("M", bound=BaseModel)


class Section(Model):
    """A part of a file, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid")


class _Loader(yaml.composer.Composer, CParser, yaml.constructor.SafeConstructor, yaml.resolver.Resolver):
    """Leaves dates as text, as JSON and Kubernetes do.

    libyaml parses, since it is faster and takes tabs where kubectl does. Its own composer would crash on deep nesting.
    """

    def __init__(self, data: bytes) -> None:
        CParser.__init__(self, data)
        for base in (yaml.composer.Composer, yaml.constructor.SafeConstructor, yaml.resolver.Resolver):
            base.__init__(self)


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


class _Verbatim(_Loader):
    """Leaves numbers as text too."""


for _tag in ("int", "float"):
    _Verbatim.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any
    root: yaml.Node

    def place(self, *keys: Key) -> str:
        """`FILE:LINE` of the deepest of the keys that the document has."""
        return f"{self.path}:{self._follow(keys)[0]}"

    def error(self, keys: Sequence[Key], problem: str) -> BadInput:
        name = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")
        return BadInput(": ".join(filter(None, (self.place(*keys), name, problem))))

    def as_written(self, *keys: str) -> "Document":
        """Under these keys, numbers stay text. YAML would make 3.1 of `3.10`, 8 of `010` and 750 of `12:30`."""
        if not isinstance(self.data, dict):
            return self
        texts = _Verbatim(b"").construct_document(self.root)
        return replace(self, data=self.data | {key: texts[key] for key in keys if key in texts})

    def parse(self, model: type[M]) -> M:
        try:
            return model.model_validate(self.data)
        except ValidationError as error:
            # A misspelt key also shows as a missing one, and a union fails once for each of its members.
            problem = min(error.errors(), key=lambda found: (found["type"] != "extra_forbidden", -len(found["loc"])))
            keys = self._follow(problem["loc"])[1] + [*problem["loc"][-1:]] * (problem["type"] == "missing")
            raise self.error(keys, _explain(problem, model)) from None

    def _follow(self, keys: Iterable[Key]) -> tuple[int, list[Key]]:
        node, mark, found = self.root, self.root.start_mark, []
        for key in keys:
            if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                mark = node.start_mark
            elif isinstance(node, yaml.MappingNode) and (pairs := [p for p in node.value if p[0].value == str(key)]):
                mark, node = pairs[-1][0].start_mark, pairs[-1][1]
            else:
                continue
            found.append(key)
        return mark.line + 1, found


def read_text(path: Path, limit: int, what: str) -> str:
    data = read_limited(path, limit, what)
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: this is not UTF-8. Save the file as UTF-8.") from None


def read_document(path: Path, what: str, limit: int = MAX_YAML_BYTES) -> Document:
    """`what` is the kind of file, as in "an inventory"."""
    documents = list(read_documents(path, what, limit))
    if not documents:
        raise BadInput(f"{path} is empty, and should hold {what}.")
    if len(documents) > 1:
        raise documents[1].error((), f"{what} is one YAML document, and a second begins here.")
    return documents[0]


def read_documents(path: Path, what: str, limit: int = MAX_YAML_BYTES) -> Iterator[Document]:
    """Those that are not empty, one by one, so that a caller can stop at a limit of its own."""
    text = read_text(path, limit, what)
    if path.suffix.lower() == ".json":
        text = _SURROGATES.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    try:
        yield from (document for document in _load(path, text) if document.data is not None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        advice = _advice(text.splitlines()[max(line - 2, 0) : line])
        raise BadInput(f"{path}:{line}: not valid YAML: {error.problem}.{advice}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise BadInput(f"{path}:{line}: not valid YAML: {error.reason}.") from None
    except RecursionError:
        raise OverLimit(f"{path} is nested more than {MAX_DEPTH} deep.") from None
    except (ValueError, KeyError) as error:
        raise BadInput(f"{path}: a value does not fit its YAML type: {error!s:.200}.") from None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    known = sorted(known)
    close = difflib.get_close_matches(word.lower(), known, n=1) or difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"There are: {', '.join(known)}."


def _advice(lines: Sequence[str]) -> str:
    """On what cannot be seen in the lines that lead up to an error."""
    if any("\N{NO-BREAK SPACE}" in line for line in lines):
        return " Replace the no-break spaces, which copying from a web page leaves, with plain ones."
    return " Indent with spaces, not tabs." * any(line.lstrip(" ").startswith("\t") for line in lines)


def _load(path: Path, text: str) -> Iterator[Document]:
    loader = _Loader(text.encode())
    while loader.check_node() and (root := loader.get_node()):
        _vet(path, root)
        yield Document(path, loader.construct_document(root), root)


def _vet(path: Path, root: yaml.Node) -> None:
    pending, count = [(root, 0)], 0
    while pending:
        (node, depth), count = pending.pop(), count + 1
        if depth > MAX_DEPTH or count > MAX_VALUES:
            limit = f"is nested more than {MAX_DEPTH} deep" if depth > MAX_DEPTH else f"has over {MAX_VALUES} values"
            raise OverLimit(f"{path}:{node.start_mark.line + 1}: the document {limit}, with its aliases expanded.")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            lines: dict[str, int] = {}
            for key, value in node.value:
                line = key.start_mark.line + 1
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in lines:
                        raise BadInput(f"{path}:{line}: {key.value}: already given on line {lines[key.value]}.")
                    lines[key.value] = line
                pending += [(key, depth + 1), (value, depth + 1)]


def _explain(problem: ErrorDetails, model: type[BaseModel]) -> str:
    match problem["type"]:
        case "extra_forbidden":
            return f"unknown key. {did_you_mean(str(problem['loc'][-1]), _keys_at(model, problem['loc'][:-1]))}"
        case "missing":
            return "this key is required."
        case "model_type" if problem["loc"]:
            return f"should be keys with values. There are: {', '.join(sorted(_keys_at(model, problem['loc'])))}."
        case kind if kind.endswith("_type") and problem["input"] is None:
            return "has no value."
        case "model_type" | "dict_type":
            return "should be keys with values."
        case "tuple_type" | "list_type":
            return "should be a list."
        case "string_pattern_mismatch":
            return f"has a character or a length that is not allowed here. It must match {problem['ctx']['pattern']}"
        case "string_type":
            return "should be text. Put it in quotes."
    # The value is never shown, since it may be a secret in the wrong place.
    return f"{problem['msg'].removeprefix('Value error, ').removeprefix('Input ').rstrip('.?')}" + (
        "?" if problem["msg"].endswith("?") else "."
    )


def _keys_at(model: type[BaseModel], keys: Sequence[Key]) -> set[str]:
    models = [model]
    for key in keys:
        fields = [field for m in models for name, field in m.model_fields.items() if key == (field.alias or name)]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return {field.alias or name for m in models for name, field in m.model_fields.items()}


def _models_in(annotation: object) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]
