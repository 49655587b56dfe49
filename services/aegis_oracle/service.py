"""Hears RunRequested and emits Briefed: the hardware to check against, the target's contract, and its lessons."""

from functools import partial

from aegis.events import LOCAL_POOL, Briefed, LessonsRecalled, LessonsRequested, RunRequested
from aegis.jobs import Describe, Described, Survey, Surveyed
from aegis.research import Research
from aegis.runtime import Run, Service
from aegis.runtime.run import PoolGone
from aegis_oracle.choice import choose_hardware, choose_pool
from aegis_oracle.librarian import Librarian


def service(librarian: Librarian | None = None) -> Service:
    return Service("oracle", {RunRequested: partial(brief, librarian)})


async def brief(librarian: Librarian | None, run: Run, request: RunRequested) -> Briefed:
    try:
        briefed = await _brief(run, request, "")
    except PoolGone:  # It had died, and was still listed. Nothing ties the run to it yet.
        briefed = await _brief(run, request, " again")
    recalled = await run.ask("lessons", LessonsRequested(gpu=briefed.gpu, contract=briefed.contract), LessonsRecalled)
    briefed = briefed.model_copy(update={"lessons": recalled.hints})
    triton = briefed.environment.get("triton", "")
    look_up = partial(librarian.research, briefed.gpu, triton, run.deadline) if librarian else None
    found = await run.optional("research", look_up)
    return briefed.model_copy(update={"research": Research.model_validate(found)}) if found else briefed


async def _brief(run: Run, request: RunRequested, again: str) -> Briefed:
    async def find_pool() -> str:
        return await run.roster.find(lambda pools: choose_pool(request, pools)) if run.roster else LOCAL_POOL

    pool = await run.once(f"pool{again}", find_pool)
    look = Survey(look_for_gpu=request.device != "cpu")
    survey = await run.job(f"survey{again}", "starting the sandbox", look, Surveyed, pool)
    device, gpu = choose_hardware(request, survey)
    described = await run.job(f"describe{again}", "reading the target", Describe(gpu=gpu), Described, pool)
    return Briefed(gpu=gpu, device=device, contract=described.contract, environment=survey.environment, pool=pool)
