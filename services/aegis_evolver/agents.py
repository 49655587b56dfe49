"""Models as generators: each alone, and all together with a synthesizer. The bandit learns which of them pays.

A model's change goes straight to the verifier, whose first stage only reads it.
"""

import asyncio
import re
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from aegis.events import Briefed
from aegis.observations import sites_of
from aegis.runtime import Run
from aegis.tuning import MODEL_PREFIX, Trial
from aegis_evolver.moves import Change, Parent
from aegis_models import Council, Question, consult, edits, material
from aegis_models.edits import Patch, Unusable

TOGETHER = "council"
# A generator whose offer is empty is not asked about that parent again, so a slip gets a second chance.
ATTEMPTS = 2

INSTRUCTIONS = f"""\
You make a Triton kernel faster by exactly one change, such as fusing two launches, reordering loops, or keeping a value
in registers. Other generators vary block sizes, warps and stages, so leave those alone. Repeat no earlier trial.
Each edit replaces the lines from `first_line` to `last_line` of a file, as numbered here, with `text`: whole lines,
indented, without numbers. `summary` is one sentence on what you changed. If you see no gain, give no edits.
A gate compares your version with `reference` on fresh inputs from all of DOMAIN before it is timed. It rejects one that
touches DOMAIN, `inputs`, `reference` or the options, imports anything but Triton, its libdevice, torch or math, adds
`assert`, `raise` or `try`, lowers the precision, keeps anything between calls, or does the work in PyTorch.
{material.CAUTION}"""


@dataclass(frozen=True)
class Idea:
    change: Change | None
    author: str
    seconds: float
    tokens: int


class Agents:
    def __init__(self, run: Run, council: Council) -> None:
        self._run, self._council = run, council
        self._models: dict[str, str | None] = {}
        for model in council.models:
            name = _name_of(model)
            self._models[f"{name}-{len(self._models)}" if name in self._models else name] = model
        if len(council.models) > 1:
            self._models[TOGETHER] = None
        # One question at a time: each must know what the last one spent, and a replay must ask in the same order.
        self._turn = asyncio.Lock()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._models)

    async def ask(
        self, step: str, name: str, parent: Parent, costs: Mapping[str, float], history: Sequence[Trial]
    ) -> Idea:
        async with self._turn:
            start, before = time.monotonic(), self._council.tokens_spent
            question = _question(self._run.latest(Briefed), parent, costs, history)
            change, author = await self._change(step, self._models[name], question, parent)

            async def elapsed() -> float:
                return round(time.monotonic() - start, 3)

            seconds = await self._run.once(f"{step} seconds", elapsed)
            return Idea(change, author, seconds, self._council.tokens_spent - before)

    async def _change(
        self, step: str, model: str | None, question: Question[Patch], parent: Parent
    ) -> tuple[Change | None, str]:
        for attempt in range(ATTEMPTS):
            reply = await consult(self._council, f"{step}.{attempt}", model, question, partial(_meaning, parent))
            if reply is None or not reply.answer.edits:
                break
            try:
                files = edits.patched(parent.files, reply.answer)
            except Unusable as why:
                question = question.plus(f"An earlier answer could not be used: {why}.")
                continue
            return Change("kernel", reply.answer.sentence, files), reply.author
        return None, ""


def _name_of(model: str) -> str:
    """In the letters that a lesson may use for a generator."""
    return MODEL_PREFIX + re.sub("[^a-z0-9.]+", "-", model.lower().rpartition("/")[2])[:52]


def _meaning(parent: Parent, patch: Patch) -> Hashable | None:
    try:
        return edits.meaning(parent.files, edits.patched(parent.files, patch))
    except Unusable:
        return None


def _question(brief: Briefed, parent: Parent, costs: Mapping[str, float], history: Sequence[Trial]) -> Question[Patch]:
    def outcome(trial: Trial) -> str:
        return ", ".join(str(part) for part in (trial.status, trial.gain, trial.reason) if part)

    sites = material.located(sites_of(parent.launches), parent.files)
    shown = material.shown_files(parent.target, parent.files, sites)
    sections = material.joined(
        material.listing(shown, sites),
        material.hardware(brief),
        material.launches(parent.launches),
        material.listed("Its compiled code", (f"{name}: {value:g}" for name, value in costs.items())),
        material.listed("Earlier trials, newest first", (f"{t.change} ({outcome(t)})" for t in reversed(history))),
        material.quotations(brief),
    )
    return Question(INSTRUCTIONS, sections, edits.patch_shape(tuple(shown), max(map(len, shown.values()))))
