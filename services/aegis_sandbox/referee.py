"""The reference's answer for the case last prepared, and an error budget that is measured only when it must be."""

from collections.abc import Sequence

import numpy as np

from aegis.cases import Case, Tolerance
from aegis_sandbox import judge
from aegis_sandbox.floats import Array
from aegis_sandbox.judge import Calibration, Judgement, Standard
from aegis_sandbox.link import Link
from aegis_sandbox.messages import Calibrate, Calibrated, Expect, Expected, Result

# Most near misses are settled by one pair of disturbed runs. A finding has to survive many.
CALIBRATION_PAIRS = (1, 12)


class Referee:
    def __init__(self, reference: Link, case: Case, tolerance: Tolerance | None, *, used_tf32: bool) -> None:
        expected, wanted = reference.ask("`reference`", Expect(), Expected)
        self._reference = reference
        self._half = expected.input_noise if expected.input_noise >= judge.TF32_NOISE else 0.0
        self._tf32 = judge.TF32_NOISE * used_tf32
        noise = max(self._half, self._tf32)
        self._standard = Standard(case, expected, judge.arrays(expected.results, wanted), tolerance, noise)
        self._calibrations: list[Calibration] = []

    def judge(self, results: Sequence[Result], got: Sequence[Array], rounds: int | None = None) -> Judgement:
        """`rounds` limits the calibrations that this may ask for."""
        judgement = self._standard.judge(results, got, self._calibrations)
        for pairs in () if self._standard.tolerance else CALIBRATION_PAIRS[:rounds]:
            mismatch = judgement.mismatch
            if not mismatch or mismatch.beyond_doubt or (self._calibrations and mismatch.widespread):
                break
            self._calibrate(pairs)
            judgement = self._standard.judge(results, got, self._calibrations)
        return judgement

    def _calibrate(self, pairs: int) -> None:
        request = Calibrate(pairs=pairs, input_noise=2 * self._tf32, step_noise=self._half / 2)
        _, buffers = self._reference.ask("`reference`", request, Calibrated)
        self._calibrations = [
            Calibration(np.frombuffer(exact).reshape(wanted.shape), np.frombuffer(spread).reshape(wanted.shape))
            for wanted, exact, spread in zip(self._standard.wanted, buffers[::2], buffers[1::2], strict=False)
        ]
