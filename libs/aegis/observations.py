"""What the sandbox measures when it runs a case."""

from collections.abc import Iterable
from typing import Literal, get_args

from aegis.cases import Case, Label
from aegis.model import Model

Device = Literal["cpu", "cuda"]

# Ordered from cause to effect: when one case shows several, the first explains the others.
Kind = Literal["crash", "index-overflow", "oob-write", "oob-read", "race", "uninitialized", "wrong-result"]
KINDS: tuple[Kind, ...] = get_args(Kind)

Mechanism = Literal[
    "compile-error",
    "grid-limit",
    "launch-error",
    "host-error",
    "hang",
    "wrapped-offset",
    "outside-tensor",
    "between-rows",
    "trap",
    "shared-byte",
    "read-unwritten",
    "never-written",
    "mismatch",
    "input-written",
    "autotune-trials",
]
Program = tuple[int, int, int]
IN_TF32 = "multiplies in TF32"
GPU_TOO_SMALL = "the GPU has too little free memory for this case"
OUT_OF_TIME = "the time budget ran out"


class Site(Model):
    """A piece of source. Lines count from 1, and columns from 0 in UTF-8 bytes, as in Python's `ast`."""

    file: str  # relative to the target's folder for local files, absolute for installed ones
    function: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    text: str = ""


class Access(Model):
    """One lane of one load, store or atomic."""

    site: Site
    argument: str  # the kernel's name for the pointer
    offset: int  # in elements from that pointer
    size: int  # the elements that the tensor spans
    program: Program | None  # a GPU does not tell


class Symptom(Model):
    kind: Kind
    mechanism: Mechanism
    site: Site
    message: str
    kernel: str = ""
    access: Access | None = None
    wrong: int = 0  # output elements outside the error budget

    @property
    def summary(self) -> str:
        return f"{self.kind} at {self.site.file}:{self.site.line}: {self.message}"

    @property
    def key(self) -> str:
        """Equal for the same fault seen in two cases."""
        if self.mechanism in ("mismatch", "autotune-trials", "input-written"):
            # A wrong value shows at a store, wherever it was computed, so its site tells nothing apart.
            return self.mechanism
        if self.mechanism == "never-written":
            return f"{self.mechanism} {self.kernel}"  # The store that is missing has no site.
        return f"{self.kind} {self.site.file}:{self.site.line}:{self.site.column}-{self.site.end_column}"


class TensorFacts(Model):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    source: str | None = None  # the target's argument whose storage this is


class Launch(Model):
    kernel: Site
    caller: Site | None
    grid: Program
    tensors: dict[str, TensorFacts]
    scalars: dict[str, Label]
    constants: dict[str, Label]
    configs: int = 1  # how many its autotuner chooses among


def sites_of(launches: Iterable[Launch]) -> list[Site]:
    """Their kernels, and the lines that launched them."""
    return [site for launch in launches for site in (launch.kernel, launch.caller) if site]


class Deed(Model):
    """Something that a call did outside its kernels, or that its error budget lets pass."""

    kind: Literal["operator", "bypass", "rounding", "unmasked"]
    what: str
    line: str = ""  # the text of the user's line that called an operator


UNMASKED = Deed(kind="unmasked", what="gives another value where the reference has -inf")
FORWARD_ONLY = Deed(kind="bypass", what="launches a kernel from an autograd function, whose backward pass is not run")


class Outcome(Model):
    case: Case  # as it ran: a point that `valid` excludes is moved to a near one that it allows
    device: Device = "cpu"
    status: Literal["ran", "refused", "skipped"] = "ran"
    note: str = ""  # why it was refused or skipped, or what was left out of a case that ran
    symptoms: tuple[Symptom, ...] = ()
    launches: tuple[Launch, ...] = ()
    sampled: bool = False  # too large to run whole, so only its addresses were checked
    could_wrap: bool = False  # it has a tensor of 2**31 elements or more
    compared: bool = False  # some element of its results was judged against the reference
    blunt: bool = False  # the error budget would have accepted zeros for results that are not zero
    deeds: tuple[Deed, ...] = ()  # most are known only on the interpreter, and few of a sampled case
    raw_cuda: bool = False  # it calls a CUDA extension, which the interpreter cannot follow
    signature: str = ""  # how a guarded run died

    @property
    def primary(self) -> Symptom | None:
        return min(self.symptoms, key=lambda symptom: KINDS.index(symptom.kind), default=None)

    @property
    def severity(self) -> tuple[int, ...]:
        """Lower is better: the symptoms of each kind, causes first, and then the wrong elements."""
        counts = [sum(symptom.kind == kind for symptom in self.symptoms) for kind in KINDS]
        return (*counts, sum(symptom.wrong for symptom in self.symptoms))

    @property
    def passed(self) -> bool:
        return self.status == "ran" and not self.symptoms


class Compiled(Model):
    """One specialisation of a kernel, built for the real architecture."""

    kernel: Site
    case: Case
    error: str = ""
    shared_bytes: int = 0
    autotuned: bool = False  # an autotuner drops a config that does not fit, so that is no failure
