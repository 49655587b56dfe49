"""One version of a source, described for its reviewer. What cannot be measured becomes a note, and stops nothing."""

from collections import Counter

from aegis.inspection import Version
from aegis.jobs import Inspect, Inspected
from aegis.sources import Source
from aegis_sandbox.lane import Lane
from aegis_sandbox.link import Trouble
from aegis_sandbox.messages import Profile, Profiled, Studied, Study
from aegis_sandbox.workshop import Workshop

# In steps: a large dot takes seconds to compile, for each architecture.
PATIENCE = 4


def inspect(workshop: Workshop, job: Inspect) -> Inspected:
    source, reference = job.source or workshop.original, workshop.link("reference", workshop.original, 0)
    try:
        with workshop.borrowed("inspector", source, 0) as inspector:
            outcome = Lane(reference, inspector, workshop.contract(), "cpu", Counter()).run(job.case)
            version = inspector.ask("compiling", Study(kernels=job.kernels), Studied, patience=PATIENCE)[0].version
    except Trouble as trouble:
        return Inspected(version=Version(notes=(f"nothing was inspected: {trouble}",)))
    if any(kernel.traffic is None for kernel in version.kernels) or not version.kernels:
        version = _noted(version, "accesses were not measured: the case did not run whole")
    if workshop.jail.device != "cuda" or not outcome.passed:
        reason = "that takes a GPU and Nsight Compute" if outcome.passed else "this version fails the case"
        return Inspected(version=_noted(version, f"bank conflicts were not counted: {reason}"))
    return Inspected(version=_with_conflicts(workshop, source, job, version))


def _with_conflicts(workshop: Workshop, source: Source, job: Inspect, version: Version) -> Version:
    if not any(build.shared_bytes for kernel in version.kernels for build in kernel.builds):
        return _noted(version, "bank conflicts were not counted: no kernel uses shared memory")
    try:
        with workshop.borrowed("profiler", source, 0) as profiler:
            request = Profile(case=job.case, contract=workshop.contract())
            conflicts = profiler.ask("Nsight Compute", request, Profiled)[0].conflicts
    except Trouble as trouble:
        return _noted(version, f"bank conflicts were not counted: {trouble}")
    kernels = (k.model_copy(update={"bank_conflicts": conflicts.get(k.site.function)}) for k in version.kernels)
    return version.model_copy(update={"kernels": tuple(kernels)})


def _noted(version: Version, note: str) -> Version:
    return version.model_copy(update={"notes": (*version.notes, note)})
