"""Comparing results with the reference's. This runs in the supervisor, outside both workers.

The error budget has two parts. The first needs no more work: a few units in the last place, and a share of
each row's scale. Most cases pass on that. The second is measured on demand, by running the reference in
float64: its own rounding error, and how far its results move when everything is disturbed by rounding.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aegis.cases import Case, Tolerance
from aegis_sandbox.floats import Array
from aegis_sandbox.messages import Expected, Packed, Result

EPS32 = 2.0**-23
TF32_NOISE = 2.0**-10
# Rounding tips a quantised value by a step or two. An integer that moves further is an index among ties.
MAX_TIP = 2
# The element reported is the first that is this many budgets off, or else the worst.
GROSS = 1000
# Kernels often write a number at least this low in place of -inf.
AS_GOOD_AS_MASKED = -1e4
# What `empty` is filled with: NaN in every float format, or huge but finite, since `maximum` swallows NaN.
POISONS = (0xFF, 0x7B)
_POISON_BYTES = bytes([POISONS[1]])
_POISON_VALUES = [
    np.frombuffer(_POISON_BYTES * 4, "<f4")[0],
    np.frombuffer(bytes(2) + _POISON_BYTES * 2, "<f4")[0],  # bfloat16
    np.frombuffer(_POISON_BYTES * 2, "<f2")[0],
]


@dataclass(frozen=True)
class Format:
    eps: float
    least: float  # the smallest difference that is not lost to underflow
    most: float


# Triton's constants are float32, and GPUs flush its subnormals in places, so float64 is held to float32's.
FORMATS = {
    "float64": Format(EPS32, 2.0**-126, float(np.finfo(np.float64).max)),
    "float32": Format(EPS32, 2.0**-126, 3.4028e38),
    "bfloat16": Format(2.0**-7, 2.0**-126, 3.3895e38),
    "float16": Format(2.0**-10, 2.0**-23, 65504.0),
    "float8_e4m3fn": Format(2.0**-4, 2.0**-9, 448.0),
    "float8_e5m2": Format(2.0**-3, 2.0**-16, 57344.0),
}


@dataclass(frozen=True)
class Calibration:
    exact: Array
    spread: Array


@dataclass(frozen=True)
class Mismatch:
    name: str
    element: int
    message: str
    wrong: int = 1
    got: float = 0.0
    budget: float = 0.0
    beyond_doubt: bool = True  # no calibration could excuse it
    widespread: bool = False  # too many elements for bad luck in a calibration to explain
    of_value: bool = False  # as opposed to a shape, a dtype or a count


@dataclass(frozen=True)
class Judgement:
    mismatch: Mismatch | None
    compared: bool = True
    blunt: bool = False
    unmasked: bool = False  # an ordinary number stands where the reference has -inf, which is no mismatch


def arrays(results: Sequence[Result], buffers: Sequence[bytearray]) -> list[Array]:
    """Raises ValueError if a worker's buffers are not what it said they are."""
    if any(result.stored_as[1:2] not in tuple("fiub") for result in results):
        raise ValueError("results that are not numbers")
    return [np.frombuffer(data, r.stored_as).reshape(r.shape) for r, data in zip(results, buffers, strict=True)]


@dataclass(frozen=True)
class Standard:
    """What one case's results are held to."""

    case: Case
    expected: Expected
    wanted: list[Array]
    tolerance: Tolerance | None
    noise: float  # the coarsest rounding that the kernel may use in its arithmetic

    def judge(self, results: Sequence[Result], got: Sequence[Array], calibrations: Sequence[Calibration]) -> Judgement:
        if mismatch := _different_form(self.expected.results, results, self.noise):
            return Judgement(mismatch)
        mismatches, compared, sharp, zero = [], False, False, True
        for index, pair in enumerate(zip(self.expected.results, results, strict=True)):
            result = max(pair, key=lambda side: FORMATS[side.dtype].eps if side.dtype in FORMATS else 0)
            calibration = calibrations[index] if calibrations else None
            with np.errstate(all="ignore"):
                wanted = self.wanted[index].astype(np.float64)
                judged = np.isfinite(wanted) & np.isfinite(calibration.exact if calibration else 0)
                size = np.where(judged, abs(wanted), 0)
                budget = self._budget(result, size, wanted, calibration)
                if mismatch := _outside(result, self.wanted[index], got[index], budget, judged):
                    mismatches.append(mismatch)
            sharp = sharp or bool((judged & (size > budget)).any())
            # A sharp element is one that was compared, and it settles that the judgement is not blunt.
            compared = compared or sharp or bool(judged.any())
            zero = zero and not sharp and not size.any()
        first = min(mismatches, key=lambda mismatch: not mismatch.beyond_doubt, default=None)
        # Where zeros are the right answer, accepting them says nothing either way.
        blunt = not sharp and (not zero or self.case.values != "as-given")
        unmasked = self.case.values == "as-given" and any(map(_is_unmasked, self.wanted, got))
        return Judgement(first, compared, blunt, unmasked)

    def _budget(self, result: Result, size: Array, wanted: Array, calibration: Calibration | None) -> Array:
        if self.tolerance:
            return self.tolerance.atol + self.tolerance.rtol * size
        measured = 0 if calibration is None else 2 * calibration.spread
        own = None if calibration is None else np.nan_to_num(abs(wanted - calibration.exact), posinf=0)
        form = FORMATS.get(result.dtype)
        if form is None:
            # Integers are exact, unless rounding could tip them, as in quantising or taking an argmax.
            moved = np.zeros_like(size) + np.maximum(measured / 2, 0 if own is None else own)
            return np.where(moved > MAX_TIP, np.inf, moved)
        length = max(self.expected.input_elements / max(size.size, 1), 1)
        share = EPS32 * (32 + 2 * math.sqrt(length)) + self.noise
        # Terms of about the inputs' size may cancel, as in 1 + tanh(x), and leave their rounding behind.
        scale = min(self.expected.input_scale or 1.0, 1000.0 if self.case.values == "large" else 1.0)
        budget = 2 * form.eps * size + share * (size + _row_max(size)) + 16 * EPS32 * scale + form.least
        if own is not None:
            budget = budget + measured + 4 * _row_max(np.maximum(own - form.eps * size, 0))
        return np.asarray(budget)


def _is_unmasked(wanted: Array, got: Array) -> bool:
    return not (got[wanted == -np.inf] <= AS_GOOD_AS_MASKED).all()


def _row_max(values: Array) -> Array:
    return values.max(axis=-1, keepdims=True, initial=0) if values.ndim else values


def _different_form(wanted: Sequence[Result], got: Sequence[Result], noise: float) -> Mismatch | None:
    name = got[0].name if got else ""
    if [result.name for result in wanted] != [result.name for result in got]:
        listed = [", ".join(result.name for result in side) or "nothing" for side in (got, wanted)]
        return Mismatch(name, 0, f"`candidate` gives {listed[0]}, and `reference` gives {listed[1]}")
    for ours, theirs in zip(wanted, got, strict=True):
        if ours.shape != theirs.shape:
            return Mismatch(ours.name, 0, f"{ours.name} has shape {theirs.shape}, and the reference's is {ours.shape}")
        expected, found = FORMATS.get(ours.dtype), FORMATS.get(theirs.dtype)
        # A float32 reference may stand for a result in the inputs' own half precision, but for nothing coarser.
        if (expected is None) != (found is None) or (expected and found and found.eps > max(expected.eps, noise)):
            return Mismatch(ours.name, 0, f"{ours.name} is {theirs.dtype}, and the reference's is {ours.dtype}")
    return None


def _outside(result: Result, wanted: Array, got: Array, budget: Array, judged: Array) -> Mismatch | None:
    error = abs(np.subtract(got, wanted, dtype=np.float64))
    form = FORMATS.get(result.dtype)
    if form is None:
        error = np.maximum(error, got != wanted)  # Past 2**53, float64 cannot tell integers apart.
    if (error <= budget).all():
        return None
    center, found = wanted.astype(np.float64), got.astype(np.float64)
    # At the very top of a format, rounding alone decides between its largest value and infinity.
    brink = np.isinf(found) & (np.sign(found) * center + budget >= (form.most if form else np.inf))
    bad = (judged & ~(error <= budget) & ~brink).reshape(-1)
    if not bad.any():
        return None
    far_from_the_top = abs(center) < (form.most / 4 if form else 0)
    blown = np.isnan(found) | ((np.isinf(found) | np.isin(found, _POISON_VALUES)) & far_from_the_top)
    hopeless = bad & blown.reshape(-1)
    excess = np.where(bad, np.nan_to_num(error / (budget + 1e-300)).reshape(-1), -1)
    element = int((hopeless if hopeless.any() else excess >= min(excess.max(), GROSS)).argmax())
    index = ", ".join(map(str, np.unravel_index(element, result.shape))) if result.shape else ""
    value, right, allowed = (float(np.reshape(array, -1)[element]) for array in (found, center, budget))
    message = (
        f"{result.name}{f' at [{index}]' if index else ''} is {value:.7g} where the reference has {right:.7g} "
        f"(± {allowed:.2g}); {int(bad.sum())} of {bad.size} wrong"
    )
    wrong = int(bad.sum())
    widespread = int((excess >= GROSS).sum()) >= max(bad.size // 4, 16) and form is not None
    return Mismatch(result.name, element, message, wrong, value, allowed, bool(hopeless.any()), widespread, True)


def written_input(
    arguments: Sequence[Packed], before: Sequence[bytearray], kept: Sequence[str], after: Sequence[bytearray]
) -> Mismatch | None:
    """The first input whose bits the call changed."""
    final = dict(zip(kept, after, strict=True))
    for argument in arguments:
        if argument.buffer is None or argument.name not in final or not math.prod(argument.shape):
            continue
        width = len(final[argument.name]) // math.prod(argument.shape)
        strides = [stride * width for stride in argument.strides]
        old = np.ndarray(argument.shape, f"V{width}", before[argument.buffer], argument.offset * width, strides)
        if old.tobytes() != final[argument.name]:
            changed = old.reshape(-1) != np.frombuffer(final[argument.name], f"V{width}")
            message = f"the input `{argument.name}` is overwritten. If that is meant, name it in MUTATES"
            return Mismatch(argument.name, int(changed.argmax()), message, int(changed.sum()))
    return None
