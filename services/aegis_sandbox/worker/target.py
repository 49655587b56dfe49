"""A target file, imported."""

import importlib.machinery
import importlib.util
import inspect
import math
import random
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import torch

from aegis import pairs
from aegis.cases import Dims, Label
from aegis.errors import BadInput
from aegis.sources import REQUIRED_NAMES, Installed
from aegis_sandbox.adapter.sites import SOURCE_FOLDER
from aegis_sandbox.worker import libraries
from aegis_sandbox.worker.failures import Withheld
from aegis_sandbox.worker.pair import as_target

MODULE_NAME = "aegis_target"
PROBLEM_MODULE_NAME = "aegis_problem"
_PURPOSE = {
    "DOMAIN": "a dict from each parameter of `inputs` to a range or a tuple of choices",
    "inputs": "a function that makes the arguments for one point of DOMAIN",
    "reference": "the same computation in plain PyTorch",
    "candidate": "the function that launches the Triton kernels",
}


def label(choice: Any) -> Label:
    if isinstance(choice, int | None) or (isinstance(choice, float) and math.isfinite(choice)):
        return choice
    return str(getattr(choice, "__name__", choice)).encode(errors="backslashreplace").decode()


class Target:
    def __init__(self, name: str, module: ModuleType) -> None:
        self.name = name
        self.module = module
        if not any(hasattr(module, required) for required in REQUIRED_NAMES):
            raise BadInput(
                f"{name} is not a target: it defines none of DOMAIN, `inputs`, `reference` and `candidate`. "
                "`aegis init FILE:FUNCTION` drafts one for a function that launches a kernel."
            )
        for required in REQUIRED_NAMES:
            found = getattr(module, required, None)
            if not (isinstance(found, dict) if required == "DOMAIN" else callable(found)):
                problem = "has no" if found is None else f"has a {type(found).__name__} for"
                raise BadInput(f"{name} {problem} `{required}`. It must be {_PURPOSE[required]}.")
        self._names = _positional_names(module.reference) or _positional_names(module.candidate)
        self._defaults = {name: p.default for name, p in inspect.signature(module.inputs).parameters.items()}

    @classmethod
    def load(
        cls, name: str, files: Mapping[str, bytearray], scratch: Path, installed: Mapping[str, Installed] | None = None
    ) -> "Target":
        if installed:
            libraries.overlay(installed, _written({file: files[file] for file in installed}, scratch))
        folder = write_files({file: data for file, data in files.items() if file not in (installed or ())}, scratch)
        module = import_file(MODULE_NAME, folder / name)
        if not pairs.is_solution(vars(module)):
            return cls(name, module)
        problem = module
        if pairs.lacks_problem(vars(module)):
            problem = import_file(PROBLEM_MODULE_NAME, pairs.problem_for(folder / name))
        _teach_the_factories()
        return cls(name, as_target(module, problem, seed_everything))

    def withhold_reference(self) -> None:
        def withheld(*_: object, **__: object) -> NoReturn:
            raise Withheld("`reference` was called in the candidate's process, which is not given it")

        vars(self.module)["reference"] = withheld

    def resolve(self, dims: Dims) -> dict[str, Any]:
        """From labels back to the objects in DOMAIN."""

        def choice(name: str, wanted: Label) -> Any:
            points = self.module.DOMAIN[name]
            options = () if isinstance(points, range) else (*points, self._defaults.get(name))
            return next((option for option in options if label(option) == wanted), wanted)

        return {name: choice(name, wanted) for name, wanted in dims.items()}

    def inputs(self, dims: Dims, seed: int, *, extremes: bool) -> dict[str, Any]:
        seed_everything(seed)
        with _planting_extremes(seed) if extremes else nullcontext():
            made = self.module.inputs(**self.resolve(dims))
        return self.named(made)

    def named(self, made: Any) -> dict[str, Any]:
        values = made if isinstance(made, tuple | list) else (made,)
        names = [*self._names, *(f"arg{position}" for position in range(len(self._names), len(values)))]
        return dict(zip(names, values, strict=False))


def write_files(files: Mapping[str, bytearray], scratch: Path) -> Path:
    """Returns their folder, from which they can now be imported."""
    folder = _written(files, scratch)
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    return folder


def _written(files: Mapping[str, bytearray], scratch: Path) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch), SOURCE_FOLDER)
    for relative, data in files.items():
        (folder / relative).parent.mkdir(parents=True, exist_ok=True)
        (folder / relative).write_bytes(data)
    return folder


def import_file(name: str, path: Path) -> ModuleType:
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    seed_everything(0)  # Constants drawn at import must be equal in the reference's process and the candidate's.
    loader.exec_module(module)
    return module


def seed_everything(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)


def _positional_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a builtin, as in `reference = torch.add`
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


@cache
def _teach_the_factories() -> None:
    """`torch.device` learns the factory functions on its first use, and has to find the real `randint` among them."""
    with torch.device("cpu"):
        torch.empty(0)


@contextmanager
def _planting_extremes(seed: int) -> Iterator[None]:
    """Makes `torch.randint` draw both ends of its range, which it could do, and at large sizes seldom does."""
    randint = torch.randint
    _teach_the_factories()

    def planted(*args: Any, **kwargs: Any) -> torch.Tensor:
        drawn: torch.Tensor = randint(*args, **kwargs)
        bounds = [arg for arg in args if isinstance(arg, int)]
        high = kwargs["high"] if "high" in kwargs else bounds.pop() if bounds else None
        low = kwargs.get("low", bounds[0] if bounds else 0)
        if drawn.numel() and isinstance(high, int):
            # The first and last elements are the ones that a sampled run is sure to reach.
            first, last = (0, -1) if seed // 2 % 2 else (-1, 0)
            drawn.view(-1)[first] = low
            drawn.view(-1)[last] = high - 1
        return drawn

    torch.randint = planted
    try:
        yield
    finally:
        torch.randint = randint
