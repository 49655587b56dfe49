"""The ways in which a watched call stops early.

They derive from BaseException so that a wrapper's own `except Exception` cannot turn one into a fallback.
"""

from aegis.observations import Symptom


class Unsupported(BaseException):
    """Aegis cannot model something that the call does. The kernel is not to blame."""


class NeedsGpu(Unsupported):
    """The call goes into compiled CUDA code."""


class TooCostly(BaseException):
    """The case is too large to run whole. It can still be sampled."""


class Unaddressable(BaseException):
    """The case needs a tensor larger than any machine holds."""


class Fatal(BaseException):
    """A fault after which the call cannot go on."""

    def __init__(self, symptom: Symptom) -> None:
        self.symptom = symptom
