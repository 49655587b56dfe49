"""A pull request's branch, commit and words, before any of it leaves the machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from aegis import sources
from aegis.artifacts import call_arguments, literal
from aegis.errors import Conflict
from aegis_attestor.pulls import description
from aegis_attestor.pulls.fix import Fix
from aegis_attestor.pulls.layout import Layout, Tree, locate

_TEST = '''\
"""Runs {kernel} on inputs that once broke it.

Aegis checks each access that the kernel makes, and compares the results with PyTorch's.
"""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[{depth}]
TARGET = ROOT / {target}


def test_{name}():
    aegis = pytest.importorskip("aegis_cli.testing", reason="needs aegis-triton")
'''


@dataclass(frozen=True)
class Draft:
    branch: str
    title: str
    message: str
    body: str
    files: Mapping[str, bytes]  # by path in the repository
    diff: bytes

    @classmethod
    def of(cls, fix: Fix, tree: Tree) -> Self:
        layout = Layout.of(fix, tree)
        added: dict[str, bytes] = {}
        if fix.heal.tuning:
            body = description.body_of_a_tune(fix, layout, fix.heal.tuning)
        else:
            name = f"{fix.kernel.strip('_')}_{fix.identity(layout.paths)}"
            test_path, support = f"{layout.tests}/test_{name}.py", f"{layout.tests}/aegis_targets/{name}"
            test = _test(fix, layout, test_path, support)
            added = {test_path: test.encode()} | {f"{support}/{name}": fix.original[name] for name in layout.carried}
            body = description.body(fix, layout, test_path, test)
        if taken := added.keys() & tree.keys():
            raise Conflict(f"The repository already has {min(taken)}, so this was fixed before. It is left as it is.")
        files = {layout.paths[name]: data for name, data in fix.patched.items()} | added
        before = dict.fromkeys(added, b"") | {layout.paths[name]: fix.original[name] for name in fix.patched}
        return cls(
            branch=branch_of(fix, tree),
            title=description.title(fix),
            message=description.commit_message(fix),
            body=body,
            files=files,
            diff=sources.diff(before, files),
        )


def branch_of(fix: Fix, tree: Tree) -> str:
    """Its name is how a later run finds the pull request."""
    return f"aegis/{'tune' if fix.heal.tuning else 'fix'}-{fix.identity(locate(fix, tree))}"


def _test(fix: Fix, layout: Layout, path: str, support: str) -> str:
    target = fix.heal.target
    roots = [*layout.roots, *[support] * (target in layout.paths and bool(layout.carried))]
    folders = ", ".join(f"ROOT / {literal(root)}" if root else "ROOT" for root in roots)
    text = _TEST.format(
        kernel=fix.kernel,
        depth=len(PurePosixPath(path).parts) - 1,
        target=literal(layout.paths.get(target, f"{support}/{target}")),
        name=f"{fix.kernel.strip('_')}_{fix.findings[0].symptom.kind.replace('-', '_')}",
    )
    for finding in fix.findings:
        arguments = ["TARGET", *[f"import_from=[{folders}]"] * bool(roots), *call_arguments(finding, fix.heal.arch)]
        text += f"    aegis.reproduce(  # {finding.symptom.kind}\n"
        text += "".join(f"        {argument},\n" for argument in arguments) + "    )\n"
    return text
