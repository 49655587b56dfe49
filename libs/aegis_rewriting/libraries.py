"""Which files of installed libraries a patch may need: those that some runs name, and their kernels' helpers."""

import ast
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from aegis.observations import Outcome, Site, sites_of
from aegis_rewriting.reading.modules import Project
from aegis_rewriting.reading.trace import Trace

# A library may have thousands of files, and a call goes through a few.
MAX_FILES = 40


def wanted(project: Project, outcomes: Sequence[Outcome]) -> list[str]:
    """By absolute path where the sandbox gave one, and else by path from an import root."""
    sites = list(dict.fromkeys(site for outcome in outcomes for site in _sites(outcome)))
    for kernel in dict.fromkeys(launch.kernel for outcome in outcomes for launch in outcome.launches):
        if (module := project.module(kernel.file)) and (function := module.at(kernel, ast.FunctionDef)):
            Trace(project, module, function)  # It looks up every helper, and the project notes those that it lacks.
    named = (site.file for site in sites if PurePosixPath(site.file).is_absolute())
    return list(dict.fromkeys([*named, *sorted(project.lacking)]))[:MAX_FILES]


def _sites(outcome: Outcome) -> Iterator[Site]:
    yield from (symptom.site for symptom in outcome.symptoms)
    yield from sites_of(outcome.launches)
