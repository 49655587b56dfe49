"""A target often only calls a kernel, whose source is in an installed library."""

from aegis.events import AttackFinished, Briefed
from aegis.jobs import Execute, Executed, Fetch, Fetched, read_outcomes
from aegis.runtime import Run
from aegis.sources import Source
from aegis.variants import timed_cases
from aegis_rewriting import libraries
from aegis_rewriting.reading.modules import Project

# The wrapper's and the kernel's files, then their helpers', and then those helpers' own.
MAX_FETCHES = 3


async def with_libraries(run: Run, source: Source, attack: AttackFinished) -> Source:
    """The source, with the library files that its launches go through."""
    brief, asked = run.latest(Briefed), set[str]()
    cases = tuple(timed_cases(brief.contract, brief.gpu))
    attacks = await read_outcomes(run.blobs, attack.outcomes)
    outcomes = tuple(outcome for outcome in attacks if outcome.launches and outcome.device == "cpu")
    for number in range(MAX_FETCHES):
        project = Project(source.target, await source.read(run.blobs))
        if not (paths := [path for path in libraries.wanted(project, outcomes) if path not in asked]):
            break
        asked.update(paths)
        fetched = await run.job(f"fetch-{number}", "reading the library's source", Fetch(paths=tuple(paths)), Fetched)
        if not (new := {name: file for name, file in fetched.installed.items() if name not in source.files}):
            break
        files = source.files | {name: file.original for name, file in new.items()}
        source = Source(target=source.target, files=dict(sorted(files.items())), installed=source.installed | new)
        # Only a run of this source names the library's files as it does.
        job = Execute(cases=cases, source=source)
        outcomes = (await run.job(f"follow-{number}", "following the launches", job, Executed)).outcomes
    return source
