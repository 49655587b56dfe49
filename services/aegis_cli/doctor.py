"""`aegis doctor`: what works on this machine, what is missing, and how to get it."""

import asyncio
import json
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from rich.table import Table

from aegis.errors import AegisError, CannotCheck
from aegis.jobs import Surveyed
from aegis.observations import Device
from aegis.settings import Settings
from aegis_cli.terminal import show, text, waiting

DISTRIBUTION = "aegis-triton"
_STYLES = {"ok": "green", "absent": "yellow", "broken": "bold red"}
_TRIAL = """\
import torch
import triton
import triton.language as tl

DOMAIN = {"n": range(1, 65)}


def inputs(n=61):
    return (torch.randn(n),)


def reference(x):
    return x * 2


@triton.jit
def double(x_ptr, y_ptr, n):
    lanes = tl.arange(0, 64)
    tl.store(y_ptr + lanes, tl.load(x_ptr + lanes, lanes < n) * 2, lanes < n)


def candidate(x):
    y = torch.empty_like(x)
    double[(1,)](x, y, len(x))
    return y
"""


class Absent(Exception):
    """Something that only some features need."""


@dataclass(frozen=True)
class Note:
    need: str
    status: Literal["ok", "absent", "broken"]
    message: str


def examine(settings: Settings, *, as_json: bool) -> int:
    with waiting("trying a kernel"):
        notes = list(_Examination(settings).notes())
    if as_json:
        print(json.dumps({"needs": [asdict(note) for note in notes]}))
    else:
        table = Table.grid(padding=(0, 2))
        for note in notes:
            table.add_row(text(note.status, _STYLES[note.status]), text(note.need, "bold"), text(note.message))
        show(table)
    return CannotCheck.exit_code if any(note.status == "broken" for note in notes) else 0


def _note(need: str, attempt: Callable[[], str]) -> Note:
    try:
        return Note(need, "ok", attempt())
    except Absent as absence:
        return Note(need, "absent", str(absence))
    except (AegisError, OSError) as error:
        return Note(need, "broken", str(error))


@dataclass
class _Examination:
    """Each method tries one need, and says what it found. It imports late, since any package may be missing."""

    settings: Settings

    def notes(self) -> Iterator[Note]:
        yield (packages := _note("packages", self.packages))
        if packages.status == "broken":
            return
        yield _note("log", self.log)
        yield _note("signing key", self.signing_key)
        yield (sandbox := _note("sandbox", self.sandbox))
        if sandbox.status != "broken":
            yield _note("CPU checks", lambda: self._try_a_kernel("cpu"))
            yield _note("GPU checks", self.gpu)
        yield _note("pull requests", self.pull_requests)
        yield _note("models", self.models)
        yield _note("research", self.research)
        yield _note("remote nodes", lambda: _program("ssh", "`aegis node` on other hosts", "openssh-client"))

    def packages(self) -> str:
        needed = [Requirement(line) for line in metadata.requires(DISTRIBUTION) or () if "extra ==" not in line]
        if unmet := [str(requirement) for requirement in needed if not _is_met(requirement)]:
            raise CannotCheck(f"Some are missing, or of the wrong version. Run: pip install {shlex.join(unmet)}")
        return ", ".join(f"{name} {metadata.version(name)}" for name in (DISTRIBUTION, "torch", "triton"))

    def log(self) -> str:
        from aegis.store import open_store

        async def read() -> None:
            async with open_store(self.settings) as store:
                await store.log.read("0" * 12)

        asyncio.run(read())
        return "on the NATS of AEGIS_NATS_URL" if self.settings.nats_url else f"in {self.settings.home}"

    def signing_key(self) -> str:
        from aegis.attestation.dsse import key_id
        from aegis_attestor.keys import Keyring

        keys = Keyring(self.settings).public()
        return key_id(keys[0]) if keys else "The first heal will make one."

    def sandbox(self) -> str:
        if (isolation := self._survey.environment["isolation"]) == "none":
            raise Absent("Target code runs unconfined, as AEGIS_NO_ISOLATION allows. Install bubblewrap to confine it.")
        return f"isolated by {isolation}"

    def gpu(self) -> str:
        from aegis.hardware import GPUS

        survey = self._survey
        if survey.capability is None:
            raise Absent(f"{survey.problem}. Without a GPU, nothing is timed or tuned. All else works.")
        if not (gpu := next((gpu for gpu in GPUS.values() if gpu.capability == survey.capability), None)):
            raise Absent(f"This GPU is sm_{survey.capability}, and Aegis knows {', '.join(GPUS)}.")
        if not (shutil.which("gcc") or shutil.which("clang")):
            raise CannotCheck("Triton needs a C compiler to launch on a GPU. Run: apt install gcc python3-dev")
        return f"{survey.environment['gpu']}: {self._try_a_kernel('cuda', gpu.arch)}"

    def pull_requests(self) -> str:
        _program("git", "--pr", "git")
        if not self.settings.github_token:
            raise Absent("--pr needs a token in AEGIS_GITHUB_TOKEN. With --dry-run it needs none.")
        return "git and a token are there. The token was not tried."

    def models(self) -> str:
        from aegis_models import Provider

        if not (provider := Provider.configured()):
            raise Absent("Rules and the solver work alone. To add models, set AEGIS_MODEL_PRESET or AEGIS_MODEL_URL.")
        return f"{', '.join(provider.seats)}. None was called."

    def research(self) -> str:
        from aegis_oracle.librarian import Librarian

        if not Librarian.configured(self.settings.home):
            raise Absent("To search the web for errata, set TAVILY_API_KEY.")
        return "A key is there. It was not tried."

    @cached_property
    def _survey(self) -> Surveyed:
        from aegis_cli.testing import warm_server
        from aegis_sandbox.service import Sandbox
        from aegis_sandbox.start import NVIDIA_CONTROL

        server = warm_server(self.settings.home, NVIDIA_CONTROL.exists(), self.settings.no_isolation, ())
        _ = server.isolation  # Waited for in this thread, which Ctrl-C can interrupt.
        return asyncio.run(Sandbox(server, self.settings).survey(look_for_gpu=True))

    def _try_a_kernel(self, device: Device, arch: str = "sm_90") -> str:
        from aegis_cli.testing import reproduce

        with tempfile.TemporaryDirectory() as folder:
            (target := Path(folder, "trial.py")).write_text(_TRIAL)
            try:
                reproduce(target, dims={}, arch=arch, device=device)
            except AssertionError as failure:
                raise CannotCheck(f"A correct kernel failed: {failure}. Try torch 2.13 with Triton 3.6.") from None
        return "a kernel compiled, ran, and matched its reference"


def _is_met(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False


def _program(name: str, user: str, package: str) -> str:
    if not (path := shutil.which(name)):
        raise Absent(f"{user} needs {name}. Run: apt install {package}")
    return path
