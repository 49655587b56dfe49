"""Autotune configs under which the kernel is wrong, and which nothing else mends: takes them out of the list."""

import ast
import operator
from collections.abc import Callable, Iterator

from aegis_blue.scene import Scene
from aegis_rewriting import edits
from aegis_rewriting.edits import Candidate, Repair
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.kernels import Kernel, numbers
from aegis_rewriting.reading.modules import Module, argument

Sequence = ast.List | ast.Tuple
# A block is usually unsound from some size up, or from some size down.
_UNSOUND = {"of {} or more": operator.ge, "of {} or less": operator.le, "of {}": operator.eq}


def propose(scene: Scene) -> Iterator[Candidate]:
    if any(symptom.mechanism == "autotune-trials" for symptom in scene.lead.symptoms):
        return
    for kernel in scene.kernels:
        configs = argument(kernel.tuner, "configs", 0) if kernel.tuner else None
        if configs is None or kernel.launches[0].configs < 2:
            continue
        module, chosen = kernel.trace.module, numbers(kernel.launches[0])
        places = _places(module, configs)
        for words, unsound in _UNSOUND.items():
            for name in (name for name in places if name in chosen):
                yield tuple(_drop(kernel, name, places[name], unsound, chosen[name], words))


def _drop(
    kernel: Kernel,
    name: str,
    places: list[tuple[ast.expr, int]],
    unsound: Callable[[int, int], bool],
    failing: int,
    words: str,
) -> Iterator[Repair]:
    module, dropped = kernel.trace.module, [item for item, value in places if unsound(value, failing)]
    lists = dict.fromkeys(holder for item in dropped if isinstance(holder := module.parents[item], Sequence))
    if lists and all(set(holder.elts) - set(dropped) for holder in lists):
        sentence = (
            f"Dropped the autotune configs of `{kernel.name}` with a `{name}` {words.format(failing)}, which are wrong."
        )
        yield edits.repair(module, sentence, *(edits.without_items(module, holder, dropped) for holder in lists))


def _places(module: Module, configs: ast.expr) -> dict[str, list[tuple[ast.expr, int]]]:
    """For each tuned name, the items of lists that give it a value: whole configs, or what a loop runs over."""
    found: dict[str, list[tuple[ast.expr, int]]] = {}
    for config in flow.calls(module, _sources(module, configs), "Config"):
        for name, value in _settings(argument(config, "kwargs", 0)):
            items = [(config, value)] if isinstance(value, ast.Constant) else _looped(module, value)
            numbered = (
                (item, n.value) for item, n in items if isinstance(n, ast.Constant) and isinstance(n.value, int)
            )
            found.setdefault(name, []).extend(numbered)
    return found


def _sources(module: Module, configs: ast.expr) -> list[ast.expr]:
    """The expression's parts, and those of the globals and functions that it names."""
    names = [node for node in ast.walk(configs) if isinstance(node, ast.Name)]
    wholes: list[ast.AST] = [configs, *(module.function(name.id) or module.constant(name) for name in names)]
    return [node for whole in wholes for node in ast.walk(whole) if isinstance(node, ast.expr)]


def _settings(options: ast.expr | None) -> list[tuple[str, ast.expr]]:
    if isinstance(options, ast.Dict):
        entries = zip(options.keys, options.values, strict=True)
        return [(str(key.value), value) for key, value in entries if isinstance(key, ast.Constant)]
    return [(keyword.arg or "", keyword.value) for keyword in options.keywords] if isinstance(options, ast.Call) else []


def _looped(module: Module, variable: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    for outer in module.ancestors(variable):
        for loop in [outer] if isinstance(outer, ast.For) else getattr(outer, "generators", []):
            targets = [ast.unparse(target) for target in getattr(loop.target, "elts", [loop.target])]
            if ast.unparse(variable) in targets and isinstance(items := module.constant(loop.iter), Sequence):
                at = targets.index(ast.unparse(variable))
                return [(item, item.elts[at] if isinstance(item, Sequence) else item) for item in items.elts]
    return []
