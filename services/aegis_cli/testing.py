"""`reproduce`, which reproducers call. It is the whole of Aegis's public Python API."""

import atexit
import os
import secrets
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

from aegis.cases import Case, Label, Layout, Values
from aegis.errors import AegisError, BadInput, CannotCheck
from aegis.gathering import gather
from aegis.hardware import gpu_for
from aegis.jobs import Execute
from aegis.model import sha256
from aegis.observations import Device, Outcome
from aegis.settings import load_settings
from aegis.sources import Source
from aegis_sandbox.jail import ForkServer
from aegis_sandbox.link import Jail
from aegis_sandbox.start import start_server
from aegis_sandbox.workshop import Workshop

__all__ = ["reproduce"]


def reproduce(
    target: str | os.PathLike[str],
    *,
    dims: Mapping[str, Label],
    layout: Layout = "contiguous",
    layout_args: Sequence[str] | None = None,
    values: Values = "as-given",
    values_at: Sequence[str] | None = None,
    seed: int = 0,
    config: int = 0,
    config_shift: int = 0,
    trials: bool = False,
    effort: int = 1,
    program: tuple[int, int, int] | None = None,
    arch: str = "sm_90",
    device: Device = "cpu",
    import_from: Sequence[str | os.PathLike[str]] = (),
) -> None:
    """Runs one case of a target file in the sandbox, and raises AssertionError unless it passes.

    A case that is refused, or that cannot be checked, does not pass. The folders of `import_from` come before
    anything installed, so that a checkout is tested and not a release.
    """
    __tracebackhide__ = True
    names = None if layout_args is None else tuple(layout_args)
    case = Case(dims=dict(dims), layout=layout, layout_args=names, values=values, seed=seed, effort=effort)
    case = case.but(values_at=None if values_at is None else tuple(values_at))
    tuned = case.but(config=config, config_shift=config_shift, trials=trials, program=program)
    try:
        (outcome,) = run_cases(Path(target), [tuned], arch, device, [Path(folder) for folder in import_from])
    except AegisError as error:
        raise error.with_traceback(None) from None  # The sentence is for the reader, and Aegis's frames are not.
    if symptom := outcome.primary:
        raise AssertionError(symptom.summary)
    if outcome.status != "ran" or outcome.note or not outcome.launches:
        raise AssertionError(f"{outcome.case} was not checked: {outcome.note or 'no kernel was launched'}")


def run_cases(
    target: Path, cases: Sequence[Case], arch: str = "sm_90", device: Device = "cpu", import_from: Sequence[Path] = ()
) -> Sequence[Outcome]:
    """Sizes that a case leaves out take their defaults."""
    with closing(open_workshop(target, arch, device, import_from)) as workshop:
        everyday = workshop.contract().everyday()
        whole = tuple(case.but(dims=everyday.dims | case.dims) for case in cases)
        if stray := next((case for case in whole if not workshop.contract().admits(case)), None):
            raise CannotCheck(f"{stray} is outside what {target.name} claims to support.")
        return workshop.execute(Execute(cases=whole, device=device)).outcomes


def open_workshop(
    target: Path, arch: str = "sm_90", device: Device = "cpu", import_from: Sequence[Path] = ()
) -> Workshop:
    """The sandbox alone, with no log and no other service."""
    settings, files = load_settings(), gather(target)
    source = Source(target=target.name, files={name: sha256(data) for name, data in files.items()})
    if missing := [folder for folder in import_from if not folder.is_dir()]:
        raise BadInput(f"`import_from` names {missing[0]}, which is not a folder.")
    folders = tuple(str(folder.resolve()) for folder in import_from)
    server = warm_server(settings.home, device == "cuda", settings.no_isolation, folders)
    jail = replace(Jail.of(server, gpu_for(arch), settings), device=device)
    return Workshop(jail, secrets.token_hex(6), source, {sha256(data): data for data in files.values()})


@cache
def warm_server(home: Path, want_gpu: bool, allow_unisolated: bool, import_from: tuple[str, ...]) -> ForkServer:
    sys.path[:0] = import_from  # The jail takes over the path as it is when it starts.
    try:
        server = start_server(home, want_gpu=want_gpu, allow_unisolated=allow_unisolated)
    finally:
        del sys.path[: len(import_from)]
    atexit.register(server.close)
    return server
