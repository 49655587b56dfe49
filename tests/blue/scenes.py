"""Scenes built by hand, so that a rule can be tested without running a kernel."""

import ast
import math
import textwrap
from collections.abc import Sequence

from aegis.cases import LAYOUTS, VALUES, Argument, Case, Contract
from aegis.hardware import gpu_for
from aegis.observations import Access, Launch, Outcome, Site, Symptom, TensorFacts
from aegis_blue.scene import Scene
from aegis_rewriting.drafts import Draft
from aegis_rewriting.reading.modules import Project

TARGET = "target.py"
IMPORTS = "import torch\nimport triton\nimport triton.language as tl\n"
MECHANISMS = {
    "oob-read": "outside-tensor",
    "oob-write": "outside-tensor",
    "index-overflow": "wrapped-offset",
    "race": "shared-byte",
    "uninitialized": "never-written",
    "wrong-result": "mismatch",
    "crash": "grid-limit",
}


def source(text: str, imports: str = IMPORTS) -> str:
    return imports + textwrap.dedent(text)


def tensor(*shape: int, strides: tuple[int, ...] = (), dtype: str = "float32", of: str | None = None) -> TensorFacts:
    dense = tuple(math.prod(shape[at + 1 :]) for at in range(len(shape)))
    return TensorFacts(shape=shape, strides=strides or dense, dtype=f"torch.{dtype}", source=of)


def edited(text: str, *changes: tuple[str, str]) -> str:
    """The text with each change made at its one place."""
    for old, new in changes:
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    return text


class Stage:
    """Source files with a function called `kernel`, and facts about made-up runs of it."""

    def __init__(self, target: str | bytes, **others: str) -> None:
        self.files = {TARGET: target if isinstance(target, bytes) else target.encode()}
        self.files |= {f"{name}.py": text.encode() for name, text in others.items()}

    def site(self, start: str) -> Site:
        """The outermost, first piece of source that starts so."""
        for name, data in self.files.items():
            for node in ast.walk(ast.parse(data)):
                if not isinstance(node, ast.expr | ast.FunctionDef | ast.AugAssign):
                    continue
                text = f"def {node.name}" if isinstance(node, ast.FunctionDef) else ast.unparse(node)
                if text == start or (isinstance(node, ast.Call) and text.startswith(start) and ").to(" not in text):
                    ends = {"end_line": node.end_lineno, "end_column": node.end_col_offset}
                    return Site(
                        file=name, function="kernel", line=node.lineno, column=node.col_offset, text=text, **ends
                    )
        raise LookupError(start)

    def launch(self, grid: Sequence[int], **given: TensorFacts | int) -> Launch:
        """Names in capitals are compile-time constants."""
        plain = {name: value for name, value in given.items() if not isinstance(value, TensorFacts)}
        return Launch(
            kernel=self.site("def kernel"),
            caller=self.site("kernel["),
            grid=(*grid, 1, 1)[:3],
            tensors={name: value for name, value in given.items() if name not in plain},
            scalars={name: value for name, value in plain.items() if not name.isupper()},
            constants={name: value for name, value in plain.items() if name.isupper()},
        )

    def symptom(self, kind: str, at: str, *, offset: int = 1, argument: str = "", mechanism: str = "") -> Symptom:
        site = self.site(at)
        access = Access(site=site, argument=argument, offset=offset, size=1, program=(0, 0, 0))
        mechanism = mechanism or MECHANISMS[kind]
        return Symptom(kind=kind, mechanism=mechanism, site=site, message=kind, kernel="kernel", access=access)

    def scene(
        self, symptoms: Sequence[Symptom], *launches: Launch, layout: str = "contiguous", mutates: tuple[str, ...] = ()
    ) -> Scene:
        case = Case(dims={}, layout=layout)
        outcomes = [Outcome(case=case, symptoms=tuple(symptoms), launches=(launch,)) for launch in launches]
        arguments = tuple(Argument(name=name, layouts=LAYOUTS, values=VALUES) for name in ("x", "y"))
        contract = Contract(axes=(), arguments=arguments, mutates=mutates)
        return Scene(Project(TARGET, self.files), contract, gpu_for("sm_90"), outcomes[0], outcomes)

    def drafts(self, candidates) -> list[Draft]:
        return [Draft(self.files).plus(candidate) for candidate in candidates if candidate]

    def patches(self, candidates, file: str = TARGET) -> list[str]:
        return list(dict.fromkeys(draft.files[file].decode() for draft in self.drafts(candidates)))
