"""What a source comes to once it is compiled, at sizes that may be too large to run."""

import json
import re
from collections import Counter

from aegis.inspection import Build
from aegis.jobs import Weigh, Weighed
from aegis.model import sha256
from aegis.observations import Outcome
from aegis_sandbox.lane import Lane
from aegis_sandbox.link import Trouble
from aegis_sandbox.messages import Listing
from aegis_sandbox.workshop import Workshop

_ENTRY = re.compile(r"\.entry\s+([\w$]+)")


def weigh(workshop: Workshop, job: Weigh) -> Weighed:
    contract, reference = workshop.contract(), workshop.link("reference", workshop.original, 0)
    with workshop.borrowed("cpu", job.source, 0) as candidate:
        lane = Lane(reference, candidate, contract, "cpu", Counter(), thorough=False, lists=True)
        try:
            calls = [lane.listed(case) for case in job.cases]
        except Trouble as trouble:
            return Weighed(problem=str(trouble))
    outcomes = tuple(outcome for outcome, _ in calls)
    builds = tuple(
        tuple(listing.builds[index].model_copy(update={"ptx": ""}) for index in listing.launched)
        for _, listing in calls
    )
    # Only one of an autotuner's configs was compiled, so nothing shows that two such sources are alike.
    autotuned = any(launch.configs > 1 for outcome in outcomes for launch in outcome.launches)
    code = job.source.digest if autotuned else sha256(json.dumps([_essence(*call) for call in calls]))
    return Weighed(outcomes=outcomes, builds=builds, code=code)


def _essence(outcome: Outcome, listing: Listing) -> object:
    """All that the GPU is asked to do, without the names that the source gives to it."""
    launches = [
        (launch.grid, [*launch.scalars.values()], [tensor.model_dump() for tensor in launch.tensors.values()])
        for launch in outcome.launches
    ]
    return [_nameless(build) for build in listing.builds], listing.launched, launches, listing.operators


def _nameless(build: Build) -> tuple[str, int]:
    entry = _ENTRY.search(build.ptx)
    name = re.compile(rf"(?<![\w.$%]){re.escape(entry[1])}(?=_param_|\()") if entry else None
    return name.sub("kernel", build.ptx) if name else build.ptx, build.shared_bytes
