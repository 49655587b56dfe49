"""Hears RunEnded, and mines the run.

It answers LessonsRequested with the lessons that apply, and RecallRequested with the inputs that broke this very
target before.
"""

import logging

from aegis.errors import AegisError
from aegis.events import (
    AttackFinished,
    LessonsRecalled,
    LessonsRequested,
    Recalled,
    RecallRequested,
    RunEnded,
    RunRequested,
)
from aegis.log import latest
from aegis.runtime import Run, Service
from aegis_knowledge.library import Library
from aegis_knowledge.situations import SPEED, Target, fault_facts

MAX_WITNESSES = 32

logger = logging.getLogger(__name__)


def service(library: Library) -> Service:
    async def witnesses(run: Run, _: RecallRequested) -> Recalled:
        return Recalled(cases=tuple(await library.store.views.witnesses(run.latest(RunRequested), MAX_WITNESSES)))

    async def lessons(run: Run, asked: LessonsRequested) -> LessonsRecalled:
        try:
            return await recall(run, asked)
        except AegisError as error:  # Lessons only shorten a run, so it goes on without them.
            logger.warning("run %s recalls no lessons: %s", run.id, error)
            return LessonsRecalled(hints=())

    async def recall(run: Run, asked: LessonsRequested) -> LessonsRecalled:
        request, attack = run.latest(RunRequested), latest(run.records, AttackFinished)
        facts = (await Target.read(request.source, asked.gpu, asked.contract, run.blobs)).facts
        if attack:
            found = await library.recall([facts | fault_facts(finding) for finding in attack.findings], ["repair"])
        else:
            found = await library.recall([facts], ["probe"])
            found += await library.recall([facts | {SPEED}], ["prior"]) if request.mode == "tune" else []
        return LessonsRecalled(hints=tuple({hint.id: hint for hints in found for hint in hints}.values()))

    async def follow(run: Run, _: RunEnded) -> None:
        try:
            await library.catch_up()
        except AegisError as error:  # The verdict stands, and the next question catches up or says why it cannot.
            logger.warning("run %s is not mined yet: %s", run.id, error)

    return Service("knowledge", {RecallRequested: witnesses, LessonsRequested: lessons, RunEnded: follow})
