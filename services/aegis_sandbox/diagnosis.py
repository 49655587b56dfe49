"""From a wrong value to a symptom: telling one cause from another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aegis.cases import Case
from aegis.observations import Device, Mechanism, Symptom
from aegis_sandbox import judge
from aegis_sandbox.judge import Judgement, Mismatch
from aegis_sandbox.link import Link
from aegis_sandbox.messages import Blame, Blamed, Called
from aegis_sandbox.referee import Referee

# Either poison is at least this large in every float format that has the range, or else NaN.
POISON_SIZE = 2**15


@dataclass
class Examination:
    """One finished call. `again` repeats it with another case or another poison."""

    referee: Referee
    candidate: Link
    device: Device
    case: Case
    poison: int
    called: Called
    again: Callable[[Case, int], tuple[Called, list[bytearray]]]

    def blame_input(self, written: Mismatch) -> Symptom:
        return _symptom(written, self._blame(written), "input-written")

    def diagnose(self, mismatch: Mismatch) -> Symptom:
        """Changes one thing at a time, to tell uninitialised memory and autotuning from wrong arithmetic."""
        blamed = self._blame(mismatch)
        if mismatch.of_value and self._follows_the_poison(mismatch, blamed):
            return _uninitialized(mismatch, blamed)
        if mismatch.of_value and self.called.trial_site:
            settled = self._repeat(mismatch, self.case.but(trials=False), 0)
            if settled and not settled[0].mismatch:
                message = f"the autotuner's trial runs leave their mark: {mismatch.message}"
                trials = {"site": self.called.trial_site, "message": message, "access": None}
                return _symptom(mismatch, blamed, "autotune-trials").model_copy(update=trials)
        return _symptom(mismatch, blamed, "mismatch")

    def _follows_the_poison(self, mismatch: Mismatch, blamed: Blamed) -> bool:
        # The interpreter's record settles the plain cases without another run.
        looks_like_poison = not abs(mismatch.got) < POISON_SIZE
        if blamed.unwritten and looks_like_poison:
            return True
        if blamed.write and not blamed.poison_read and not looks_like_poison:
            return False
        zeroed = self._repeat(mismatch, self.case, 0)
        if not zeroed or np.isclose(zeroed[1], mismatch.got, 0, mismatch.budget, equal_nan=True):
            return False
        # A race on a GPU also changes from run to run, but does not come back with the poison.
        repeated = self._repeat(mismatch, self.case, self.poison) if self.device == "cuda" else None
        return not repeated or bool(np.isclose(repeated[1], mismatch.got, 1e-3, equal_nan=True))

    def _repeat(self, mismatch: Mismatch, case: Case, poison: int) -> tuple[Judgement, float] | None:
        """The judgement of another run, and what it gave for the wrong element."""
        called, buffers = self.again(case, poison)
        if not called.results or called.results != self.called.results:
            return None
        got = judge.arrays(called.results, buffers[: len(called.results)])
        element = got[[result.name for result in called.results].index(mismatch.name)].reshape(-1)[mismatch.element]
        return self.referee.judge(called.results, got, 0), float(element)

    def _blame(self, mismatch: Mismatch) -> Blamed:
        return self.candidate.ask("`candidate`", Blame(name=mismatch.name, element=mismatch.element), Blamed)[0]


def _symptom(mismatch: Mismatch, blamed: Blamed, mechanism: Mechanism) -> Symptom:
    write = blamed.write
    writer = f"; written by program {write.program}" if write else "; no program writes it" if blamed.unwritten else ""
    return Symptom(
        kind="wrong-result",
        mechanism=mechanism,
        site=blamed.site,
        message=mismatch.message + writer * (mechanism == "mismatch"),
        kernel=blamed.kernel,
        access=write or blamed.unwritten,
        wrong=mismatch.wrong,
    )


def _uninitialized(mismatch: Mismatch, blamed: Blamed) -> Symptom:
    facts: dict[str, object] = {"message": f"memory from `empty` reaches the result: {mismatch.message}"}
    if access := blamed.unwritten:
        message = f"no program writes {access.argument}[{access.offset}] of {access.size}, which came from `empty`"
        facts = {"message": f"{message}: {mismatch.message}", "access": access}
    elif access := blamed.poison_read:
        message = f"program {access.program} reads {access.argument}[{access.offset}], which came from `empty`"
        facts = {"message": f"{message}: {mismatch.message}", "access": access, "site": access.site}
        facts["mechanism"] = "read-unwritten"
    return _symptom(mismatch, blamed, "never-written").model_copy(update={"kind": "uninitialized", **facts})
