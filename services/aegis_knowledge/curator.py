"""What a person decides. Each decision is a run of one event, which the attestor seals."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence

from aegis.errors import BadInput, NotFound, Rejected
from aegis.events import ControlsNamed, Curated, FloorRaised, LessonPromoted, LessonRejected, LessonsAdded
from aegis.lessons import MAX_EVIDENCE, MAX_TEXT_CHARS, Lesson, Query, Remedy
from aegis.log import Record
from aegis.log.ids import CURATION_ID, new_run_id
from aegis_knowledge.library import Library, lesson_list
from aegis_knowledge.scrubbing import scrub
from aegis_knowledge.scrubbing.scanner import leaks
from aegis_knowledge.situations import Sighting
from aegis_knowledge.tables import ALL_HEALTHY


class Curator:
    def __init__(self, library: Library, seal: Callable[[str], Awaitable[None]] | None = None) -> None:
        """`seal` is for where no attestor is listening."""
        self.library = library
        self._seal = seal

    async def search(self, query: Query) -> list[Lesson]:
        return await self.library.search(query)

    async def promote(self, lesson_id: str) -> Lesson:
        lesson = await self._find(lesson_id)
        if lesson.status == "canonical":
            return lesson
        objection = await self.library.verify(lesson)
        if reason := objection.reason if objection else leak_in(lesson):
            raise Rejected(f"Lesson {lesson.id} cannot be promoted. {reason}")
        await self._record(LessonPromoted(lesson=lesson, controls=(await self.library.controls())[0]))
        return await self._find(lesson.id)

    async def reject(self, lesson_id: str, reason: str) -> Lesson:
        if len(reason) > MAX_TEXT_CHARS or "\0" in reason:
            raise BadInput(f"A reason is text of at most {MAX_TEXT_CHARS} characters.")
        lesson, reason = await self._find(lesson_id), _scrubbed(reason or "A person rejected it.", ())
        if (lesson.status, lesson.reason) != ("rejected", reason):
            await self._record(LessonRejected(lesson=lesson, reason=reason))
        return await self._find(lesson.id)

    async def add(self, lessons: Sequence[Lesson], names: Sequence[str] = ()) -> list[str]:
        """All or none. Returns their ids, which scrubbing may have changed. `names` are hosts to scrub."""
        clean = [_clean(lesson, names) for lesson in lessons]
        for lesson in clean:
            if lesson.status == "canonical" and (leak := leak_in(lesson)):
                raise Rejected(f"Nothing was added. Lesson {lesson.id} cannot be canonical. {leak}")
        digest = await self.library.store.blobs.put(lesson_list().dump_json(clean))
        await self._record(LessonsAdded(lessons=digest, count=len(clean)))
        return [lesson.id for lesson in clean]

    async def use_controls(self, name: str, runs: Sequence[str]) -> None:
        if name == ALL_HEALTHY and runs:
            raise BadInput(f"The control set {ALL_HEALTHY!r} is every healthy run. Give your own another name.")
        if unhealthy := sorted(set(runs) - set((await self.library.controls(ALL_HEALTHY))[1])):
            raise BadInput(f"Run {unhealthy[0]} cannot be a control: nothing in it was shown to be healthy.")
        if not (runs or name == ALL_HEALTHY or (await self.library.controls(name))[1]):
            raise NotFound(f"There is no control set called {name!r:.100}. Give its runs.")
        await self._record(ControlsNamed(name=name, runs=tuple(runs)))

    async def raise_floor(self, floor: int) -> None:
        await self._record(FloorRaised(floor=floor))

    async def _find(self, lesson_id: str) -> Lesson:
        return await find(self.library.search, lesson_id)

    async def _record(self, decision: Curated) -> None:
        run = new_run_id()
        await self.library.store.log.append(Record.of(run, CURATION_ID, decision, None))
        if self._seal:
            await self._seal(run)


async def find(search: Callable[[Query], Awaitable[list[Lesson]]], prefix: str) -> Lesson:
    found = await search(Query.of(id_prefix=prefix, limit=2)) if re.fullmatch("[0-9a-f]{1,12}", prefix) else []
    if len(found) != 1:
        raise NotFound(f"{'Several' if found else 'No'} lessons start with {prefix!r}. `aegis lessons list` has all.")
    return found[0]


def witnessed(lesson: Lesson, runs: Iterable[Sequence[Sighting]]) -> Lesson:
    """With evidence from each run: the trouble in it that comes nearest to the trigger, whether or not it fires."""
    evidence = list(lesson.evidence)
    for sightings in runs:
        troubles = (each for each in sightings if not each.healthy)
        evidence.append(max(troubles, key=lambda each: len(each.facts & {*lesson.conditions})).evidence)
    return lesson.but(evidence=tuple(evidence[:MAX_EVIDENCE]), support=max(lesson.support, len(evidence)))


def leak_in(lesson: Lesson) -> str | None:
    """The second scanner's word. It shares no rule with the scrubber."""
    texts = (lesson.title, lesson.reason, *map(str, lesson.action.model_dump().values()), *_tokens(lesson))
    kinds = leaks("\n".join(texts))
    return f"The second scanner finds in it: {', '.join(kinds)}. Reword it, and add it again." if kinds else None


def _clean(lesson: Lesson, names: Sequence[str]) -> Lesson:
    if any(scrub(token, names) != token for token in _tokens(lesson)):
        # Scrubbing these would change what the lesson means.
        title = _scrubbed(lesson.title, names)
        raise BadInput(
            f"Nothing was added. An axis, a fact or an id of {title!r:.100} holds an address, a name or a key."
        )
    action = Remedy(text=_scrubbed(lesson.action.text, names)) if isinstance(lesson.action, Remedy) else lesson.action
    return lesson.but(title=_scrubbed(lesson.title, names), reason=_scrubbed(lesson.reason, names), action=action)


def _scrubbed(text: str, names: Sequence[str]) -> str:
    return scrub(text, names)[:MAX_TEXT_CHARS].encode(errors="replace").decode()


def _tokens(lesson: Lesson) -> list[str]:
    facts = {*lesson.conditions, *(fact for evidence in lesson.evidence for fact in evidence.facts)}
    names = [lesson.framework, lesson.subject, *(name for each in lesson.evidence for name in (each.run, each.event))]
    names += [str(value) for value in lesson.action.model_dump(include={"rule", "generator"}).values()]
    return [*names, *sorted(fact.partition(":")[2] for fact in facts)]
