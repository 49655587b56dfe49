"""The first gate: a patch parses, leaves the contract alone, and adds nothing but what a repair needs."""

import ast
from collections.abc import Mapping
from contextlib import suppress

from aegis import sources
from aegis.errors import BadInput
from aegis_verifier import contexts, contract, thresholds
from aegis_verifier.allowlist import Code, additions


def objection(target: str, before: Mapping[str, bytes], after: Mapping[str, bytes]) -> str | None:
    """Why the patch is refused, or None."""
    if before.keys() != after.keys():
        return "the patch adds or removes a file"
    changed = [name for name in before if before[name] != after[name]]
    if not changed:
        return "the patch changes nothing"
    if strange := next((name for name in changed if name != target and not name.endswith(".py")), None):
        return f"the patch changes {strange}, which is not Python"
    try:
        modules = _modules(before) | {name: sources.parse(name, before[name]) for name in changed}
        frozen = contract.frozen_names(target, modules)
        for name in changed:
            old, new = modules[name], sources.parse(name, after[name])
            if touched := contract.touched(old, new, frozen[name]):
                return f"the patch changes `{touched}` in {name}, which is part of the contract"
            versions = (Code(contexts.without_fields(module), frozen[name]) for module in (old, new))
            if addition := next(additions(*versions), None):
                return f"the patch adds {addition} to {name}, which is not on the allowlist"
        if (largest := max(thresholds.new_numbers(before, after), default=0)) > thresholds.LARGEST:
            return (
                f"the patch adds the number {largest}, and no results are compared at sizes past that. "
                "Do the same at every size: widen an offset always, and not past a threshold"
            )
    except BadInput as error:
        return str(error)
    except SyntaxError as error:
        return f"syntax error: {error.msg}"
    except RecursionError:
        return "the patched source is nested too deeply to read"
    return None


def _modules(files: Mapping[str, bytes]) -> dict[str, ast.Module]:
    """A file that does not parse was never imported."""
    modules = {}
    for name, data in files.items():
        with suppress(BadInput):
            modules[name] = sources.parse(name, data)
    return modules
