"""The program on the standard input of `python3 -`. A call to `main` is appended to it."""

from __future__ import annotations

import importlib
import json
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# A login script may print things too.
MARK = "aegis-answer "


class Carried:
    """Imports modules from the sources that came along."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in self._sources else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), module.__dict__)


def main(message: str) -> None:
    order = json.loads(message)
    sys.meta_path.insert(0, Carried(order["sources"]))
    answer = importlib.import_module(order["module"]).answer(**order["arguments"])
    print(f"\n{MARK}{json.dumps(answer)}", flush=True)
    os._exit(0)  # A thread may be stuck in the driver.
