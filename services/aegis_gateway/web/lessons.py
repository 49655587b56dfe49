"""Searching lessons, and a person's decisions about them."""

import re
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Body, Path
from fastapi import Query as Parameter

from aegis.lessons import ID_CHARS, LAYERS, MAX_RESULTS, Lesson, Query, Status
from aegis.model import Model
from aegis_gateway.web.context import TheCockpit

# What no person has settled, the most pressing first.
QUEUE: tuple[Status, ...] = ("review", "verified", "candidate")
_ID = f"[0-9a-f]{{{ID_CHARS}}}"

LessonId = Annotated[str, Path(pattern=f"^{_ID}$")]

router = APIRouter()


class LessonCard(Model):
    id: str
    layer_name: str
    lesson: Lesson

    @classmethod
    def of(cls, lesson: Lesson) -> Self:
        return cls(id=lesson.id, layer_name=LAYERS[lesson.layer], lesson=lesson)


class LessonList(Model):
    cards: tuple[LessonCard, ...]
    more: bool


@router.get("/lessons")
async def search(
    cockpit: TheCockpit,
    words: str = "",
    shelf: Literal["queue", "canonical", "rejected", "all"] = "all",
    limit: Annotated[int, Parameter(ge=1, lt=MAX_RESULTS)] = 50,
) -> LessonList:
    """`words` may also be a lesson's id."""
    by = "id_prefix" if re.fullmatch(_ID, words.strip()) else "words"
    found: list[Lesson] = []
    for status in {"queue": QUEUE, "all": (None,)}.get(shelf, (shelf,)):
        found += await cockpit.reviewer.search(Query.of(**{by: words.strip()}, status=status, limit=limit + 1))
    return LessonList(cards=tuple(map(LessonCard.of, found[:limit])), more=len(found) > limit)


@router.post("/lessons/{lesson}/promote")
async def promote(cockpit: TheCockpit, lesson: LessonId) -> LessonCard:
    return LessonCard.of(await cockpit.reviewer.promote(lesson))


@router.post("/lessons/{lesson}/reject")
async def reject(cockpit: TheCockpit, lesson: LessonId, reason: Annotated[str, Body(embed=True)]) -> LessonCard:
    return LessonCard.of(await cockpit.reviewer.reject(lesson, reason))
