"""Where the verified files lie in the repository, and what of them it lacks."""

import hashlib
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Self

from aegis import pairs, sources
from aegis.errors import Conflict, NotFound, OverLimit
from aegis_attestor.pulls.fix import Fix

FILE_MODE = "100644"
MAX_CARRIED_BYTES = 128 << 10
_REGULAR = (FILE_MODE, "100755")
_REMEDY = "Update your copy from the repository, and heal again."


@dataclass(frozen=True)
class Entry:
    mode: str
    blob: str

    @classmethod
    def of(cls, data: bytes, algorithm: str = "sha1") -> Self:
        return cls(FILE_MODE, hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest())

    def holds(self, data: bytes) -> bool:
        return self.mode in _REGULAR and self.blob == self.of(data, "sha1" if len(self.blob) == 40 else "sha256").blob


Tree = Mapping[str, Entry]


@dataclass(frozen=True)
class Layout:
    paths: Mapping[str, str]  # of each verified file that the repository has, by its name in the source
    roots: tuple[str, ...]  # the folders from which those are imported
    carried: tuple[str, ...]  # what the test needs and the repository lacks, by name
    drifted: tuple[str, ...]  # files of a package that differ there, and that no failing input is known to reach
    tests: str

    @classmethod
    def of(cls, fix: Fix, tree: Tree) -> Self:
        """Raises unless the repository holds what was verified."""
        paths, target = locate(fix, tree), fix.heal.target
        for name, path in paths.items():
            if tree[path].holds(fix.patched[name]):
                raise Conflict(f"{path} already has this patch in the repository.")
            _require_same(fix, name, path, tree)
        beside = {_root(path, name) for name, path in paths.items() if name not in fix.heal.libraries}
        # Modules beside a target come first, so one that lies elsewhere might not import the patched ones.
        if (theirs := _exact(fix, target, tree)) and beside <= {_root(theirs, target)}:
            paths[target] = theirs
        for names in _packages(fix):
            paths |= _place(fix, names, tree, paths)
        reached = {site.file for site in fix.sites()}
        for name, path in paths.items():
            if "/" not in name or reached & {name, fix.homes[name]}:
                _require_same(fix, name, path, tree)
        drifted = (path for name, path in paths.items() if not (path in tree and tree[path].holds(fix.original[name])))
        roots = dict.fromkeys(_root(path, name) for name, path in paths.items() if name != target)
        tests = _test_folder(paths[min(fix.patched)], tree)
        carried = _carried(fix, tree, paths) if fix.findings else ()  # With no defect, there is no test.
        return cls(paths, tuple(roots), carried, tuple(sorted(drifted)), tests)


def locate(fix: Fix, tree: Tree) -> dict[str, str]:
    """The path of each patched file, whatever it now holds there."""
    paths = {}
    for name, patched in fix.patched.items():
        if not (nearest := _nearest(fix, name, tree)):
            raise NotFound(f"The patch is to {name}, and no path in the repository ends that way. Check --pr.")
        same = [path for path in nearest if tree[path].holds(fix.original[name]) or tree[path].holds(patched)]
        if len(same) > 1:
            raise Conflict(f"{name} could be {same[0]} or {same[1]}. Run the heal in a checkout of the repository.")
        paths[name] = (same or nearest)[0]
    return paths


def assumed_tree(fix: Fix) -> Tree:
    """For want of the real one: a repository with each file under its own name, and the target only if patched."""
    names = fix.original.keys() - ({fix.heal.target} - fix.patched.keys())
    return {name: Entry.of(fix.original[name]) for name in names}


def _nearest(fix: Fix, name: str, tree: Tree) -> list[str]:
    """Of the paths that end in the name, those whose folders have most in common with the requester's."""
    home = fix.homes[name].split("/")

    def shared(path: str) -> int:
        return len(
            list(takewhile(lambda pair: pair[0] == pair[1], zip(path.split("/")[::-1], home[::-1], strict=False)))
        )

    scores = {path: shared(path) for path in tree if f"/{path}".endswith(f"/{name}")}
    return sorted(path for path, score in scores.items() if score == max(scores.values()))


def _exact(fix: Fix, name: str, tree: Tree) -> str | None:
    return next((path for path in _nearest(fix, name, tree) if tree[path].holds(fix.original[name])), None)


def _root(path: str, name: str) -> str:
    return path.removesuffix(name).rstrip("/")


def _packages(fix: Fix) -> list[list[str]]:
    """The files besides the target, by the name that imports them."""
    packages: dict[str, list[str]] = {}
    for name in sorted(fix.original.keys() - {fix.heal.target}):
        packages.setdefault(name.partition("/")[0], []).append(name)
    return list(packages.values())


def _place(fix: Fix, names: list[str], tree: Tree, known: Mapping[str, str]) -> dict[str, str]:
    """A module or a package is in the repository as a whole, or not at all."""
    roots = [_root(path, name) for name, path in sorted(known.items(), key=lambda item: item[0] not in names)]
    largest = max(names, key=lambda name: len(fix.original[name]))
    roots += [_root(path, largest)] if (path := _exact(fix, largest, tree)) else []
    root = next((root for root in roots if any(posixpath.join(root, name) in tree for name in names)), None)
    return {} if root is None else {name: known.get(name, posixpath.join(root, name)) for name in names}


def _require_same(fix: Fix, name: str, path: str, tree: Tree) -> None:
    if path not in tree or not tree[path].holds(fix.original[name]):
        raise Conflict(f"{path} in the repository differs from the {name} that was verified. {_REMEDY}")


def _carried(fix: Fix, tree: Tree, paths: Mapping[str, str]) -> tuple[str, ...]:
    target = fix.heal.target
    names = sorted(fix.original.keys() - paths.keys() - set(fix.heal.libraries))
    if target in paths and pairs.lacks_problem(pairs.defined(sources.parse(target, fix.original[target]))):
        # A KernelBench solution finds its problem by where it lies, so no copy elsewhere would do.
        for name in names:
            if not any(entry.holds(fix.original[name]) for entry in tree.values()):
                raise NotFound(f"{paths[target]} needs {name}, which the repository lacks, so no test could run there.")
        return ()
    if sum(len(fix.original[name]) for name in names) > MAX_CARRIED_BYTES:
        raise OverLimit(
            f"The test needs over {MAX_CARRIED_BYTES >> 10} KiB of files that the repository lacks, such as "
            f"{names[-1]}. Make the target import less."
        )
    return tuple(names)


def _test_folder(patched: str, tree: Tree) -> str:
    """The nearest above the patched file."""
    for folder in (parent / name for parent in PurePosixPath(patched).parents for name in ("tests", "test")):
        if any(path.startswith(f"{folder}/") for path in tree):
            return str(folder)
    return "tests"
