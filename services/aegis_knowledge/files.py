"""Lessons as YAML files, one each, for a team to review and keep in git."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from aegis.blobs import write_atomically
from aegis.documents import read_documents, read_text
from aegis.errors import BadInput, OverLimit
from aegis.lessons import Lesson

STARTER = Path(__file__).with_name("starter")
FLOOR_FILE = "floor"
MAX_LESSONS = 10_000


def read_lessons(paths: Iterable[Path]) -> list[Lesson]:
    """A folder stands for the YAML files in it. What a file says of its evidence was seen in another log."""
    lessons: list[Lesson] = []
    for path in paths:
        for file in sorted(path.glob("*.y*ml")) if path.is_dir() else [path]:
            lessons += (_from_elsewhere(document.parse(Lesson)) for document in read_documents(file, "a lesson"))
            if len(lessons) > MAX_LESSONS:
                raise OverLimit(f"{path} brings the lessons to over {MAX_LESSONS}, the limit for one command.")
    return lessons


def write_lessons(lessons: Sequence[Lesson], folder: Path) -> None:
    """Files of other lessons stay: they may be a colleague's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for lesson in lessons:
            fields = lesson.model_dump(mode="json", exclude_none=True, exclude={"evidence": {"__all__": {"imported"}}})
            fields = {name: value for name, value in fields.items() if value != ""}
            text = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None, width=116)
            write_atomically(file_of(lesson, folder), text.encode())
    except OSError as error:
        raise BadInput(f"Cannot write lessons to {folder}: {error.strerror}.") from None


def file_of(lesson: Lesson, folder: Path) -> Path:
    return folder / f"{lesson.subject}-{lesson.id}.yaml"


def read_floor(folder: Path) -> int:
    file = folder / FLOOR_FILE
    text = read_text(file, 2**10, "a floor").strip() if file.exists() else "0"
    if not (text.isascii() and text.isdigit()):
        raise BadInput(f"{file} should hold one whole number.")
    return int(text)


def write_floor(folder: Path, floor: int) -> None:
    write_atomically(folder / FLOOR_FILE, f"{floor}\n".encode())


def _from_elsewhere(lesson: Lesson) -> Lesson:
    return lesson.but(evidence=tuple(each.model_copy(update={"imported": True}) for each in lesson.evidence))
