"""Noticing when one autotuned launch may depend on which config won another.

Every config of every autotuner is traced, but not every combination. That is enough while the winners stay unknown to
the wrapper.
"""

import dis
from functools import cache
from types import CodeType
from typing import Any

from triton.runtime.autotuner import Autotuner

from aegis_sandbox.adapter.symbolic.path import unmodelled

_KEEPING = frozenset(("STORE_DEREF", "STORE_GLOBAL", "STORE_SUBSCR", "STORE_ATTR", "append", "update", "setdefault"))


class Winners:
    def __init__(self) -> None:
        self.forget()
        Autotuner.best_config = property(self._read, lambda tuner, config: vars(tuner).update(best_config=config))

    def forget(self) -> None:
        self._launches, self._known = 0, False

    def note_launch(self, grid: Any) -> None:
        """Of a kernel with several configs. A grid function is told the winner, and may keep it."""
        self._launches += 1
        self._known |= hasattr(grid, "__code__") and _keeps_something(grid.__code__)
        self._check()

    def _read(self, tuner: Any) -> Any:
        if "best_config" not in vars(tuner):
            raise AttributeError("best_config")
        self._known = True
        self._check()
        return vars(tuner)["best_config"]

    def _check(self) -> None:
        if self._known and self._launches > 1:
            raise unmodelled("looks at which config won, and makes several autotuned launches")


@cache
def _keeps_something(code: CodeType) -> bool:
    return not _KEEPING.isdisjoint({*code.co_names, *(step.opname for step in dis.get_instructions(code))})
