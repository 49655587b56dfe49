"""Starting a run, and what there is to choose from."""

import ast
from base64 import b64decode
from pathlib import Path
from typing import Literal

from fastapi import APIRouter
from pydantic import ConfigDict, Field

from aegis.errors import BadInput
from aegis.events import Mode
from aegis.hardware import GPUS
from aegis.limits import DEFAULT_BUDGET_SECONDS, DEFAULT_TRIALS, MAX_FILE_BYTES, MAX_FILES, MAX_SUBMISSION_BYTES
from aegis.model import Model
from aegis.pulls import Destination
from aegis.submission import Submission
from aegis.variants import SearchLimits
from aegis_gateway.web.context import TheCockpit

_PACKAGE = Path(__file__).parents[1]
# Where the wheel puts them, and where a checkout has them.
_EXAMPLES = (_PACKAGE / "examples", _PACKAGE.parents[1] / "kernels" / "examples")

router = APIRouter()


class Example(Model):
    name: str
    about: str
    text: str


class Menu(Model):
    examples: tuple[Example, ...]
    gpus: dict[str, str]  # from architecture to name
    budget_seconds: dict[str, float]  # each mode's default
    trials: int = DEFAULT_TRIALS
    max_files: int = MAX_FILES
    max_file_bytes: int = MAX_FILE_BYTES
    max_total_bytes: int = MAX_SUBMISSION_BYTES


class Order(Model):
    # The limit also has each string checked for surrogates, which no file name can hold.
    model_config = ConfigDict(extra="forbid", defer_build=False, str_max_length=2 * MAX_SUBMISSION_BYTES)

    mode: Mode
    target: str
    files: dict[str, str] = Field(description="From each name to its bytes, in base64.")
    device: Literal["auto", "cpu", "cuda"] = "auto"
    arch: str | None = None
    seed: int = 0
    budget_seconds: float | None = None
    trials: int | None = None
    repository: str | None = None
    dry_run: bool = False

    def submission(self) -> Submission:
        if self.dry_run and self.repository is None:
            raise BadInput("A dry run shows the pull request that would be opened, so it needs a repository.")
        destination = None if self.repository is None else Destination(repository=self.repository, dry_run=self.dry_run)
        return Submission(
            mode=self.mode,
            path=self.target,
            target=self.target,
            files={name: _decoded(name, text) for name, text in self.files.items()},
            budget_seconds=DEFAULT_BUDGET_SECONDS[self.mode] if self.budget_seconds is None else self.budget_seconds,
            device=self.device,
            arch=self.arch,
            seed=self.seed,
            pull_request=destination,
            limits=None if self.trials is None else SearchLimits(trials=self.trials),
        )


@router.get("/menu")
def menu() -> Menu:
    texts = {path.name: path.read_text("utf-8") for folder in _EXAMPLES for path in sorted(folder.glob("*.py"))}
    return Menu(
        examples=tuple(
            Example(name=name, about=ast.get_docstring(ast.parse(text)) or "", text=text)
            for name, text in texts.items()
        ),
        gpus={arch: gpu.name for arch, gpu in GPUS.items()},
        budget_seconds=DEFAULT_BUDGET_SECONDS,
    )


@router.post("/runs")
async def start(cockpit: TheCockpit, order: Order) -> str:
    """The run's id."""
    return await cockpit.desk.submit(order.submission())


def _decoded(name: str, text: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except ValueError:
        raise BadInput(f"The contents of {name!r:.300} are not base64.") from None
