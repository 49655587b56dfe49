"""`reproduce`, which reproducers call. It is the whole of Aegis's public Python API."""

import atexit
import math
import os
import secrets
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from aegis import sources
from aegis.cases import Case, Label, Layout, Values
from aegis.errors import CannotCheck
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
) -> None:
    """Runs one case of a target file in the sandbox, and raises AssertionError unless it passes.

    A case that is refused, or that cannot be checked, does not pass.
    """
    __tracebackhide__ = True
    names = None if layout_args is None else tuple(layout_args)
    case = Case(dims=dict(dims), layout=layout, layout_args=names, values=values, seed=seed, effort=effort)
    case = case.but(values_at=None if values_at is None else tuple(values_at))
    tuned = case.but(config=config, config_shift=config_shift, trials=trials, program=program)
    (outcome,) = run_cases(Path(target), [tuned], arch, device)
    if symptom := outcome.primary:
        raise AssertionError(f"{symptom.kind} at {symptom.site.file}:{symptom.site.line}: {symptom.message}")
    if outcome.status != "ran" or outcome.note or not outcome.launches:
        raise AssertionError(f"{outcome.case} was not checked: {outcome.note or 'no kernel was launched'}")


def run_cases(target: Path, cases: Sequence[Case], arch: str = "sm_90", device: Device = "cpu") -> Sequence[Outcome]:
    """Sizes that a case leaves out take their defaults."""
    with closing(open_workshop(target, arch, device)) as workshop:
        everyday = workshop.contract().everyday()
        whole = tuple(case.but(dims=everyday.dims | case.dims) for case in cases)
        if stray := next((case for case in whole if not workshop.contract().admits(case)), None):
            raise CannotCheck(f"{stray} is outside what {target.name} claims to support.")
        return workshop.execute(Execute(cases=whole, device=device)).outcomes


def open_workshop(target: Path, arch: str = "sm_90", device: Device = "cpu") -> Workshop:
    """The sandbox alone, with no log and no other service."""
    settings, files = load_settings(), sources.gather(target)
    source = Source(target=target.name, files={name: sha256(data) for name, data in files.items()})
    server = _server(settings.home, device == "cuda", settings.no_isolation)
    jail = Jail(server, gpu_for(arch), settings.step_seconds, settings.worker_memory_mib * 2**20, math.inf)
    return Workshop(jail, secrets.token_hex(6), source, {sha256(data): data for data in files.values()})


@cache
def _server(home: Path, want_gpu: bool, allow_unisolated: bool) -> ForkServer:
    server = start_server(home, want_gpu=want_gpu, allow_unisolated=allow_unisolated)
    atexit.register(server.close)
    return server
