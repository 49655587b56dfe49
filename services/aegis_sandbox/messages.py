"""What the supervisor asks of a worker, and the replies. Arrays travel beside a message as raw buffers."""

from typing import Any, Literal

from aegis.cases import Case, Contract
from aegis.closeups import Closeup, Roll, Subject
from aegis.hardware import Gpu
from aegis.inspection import Build, Version
from aegis.model import Model
from aegis.observations import Access, Compiled, Deed, Launch, Outcome, Program, Site, Symptom
from aegis.proofs import Claim, Proof
from aegis.sources import Installed

Role = Literal["reference", "cpu", "cuda", "timer", "prover", "reader", "inspector", "profiler", "roll"]
GPU_ROLES = ("cuda", "timer", "profiler", "roll")
Guard = Literal["end", "start"]

MESSAGES: dict[str, type["Message"]] = {}


class Message(Model):
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        MESSAGES[cls.__name__] = cls


class Failed(Message):
    """The reply to anything, when target code raised."""

    reason: str
    out_of_memory: bool = False


class Probe(Message):
    """Which versions are installed, and is there a GPU?"""

    look_for_gpu: bool


class Probed(Message):
    capability: int | None
    name: str = ""
    problem: str = ""
    versions: dict[str, str]


class Load(Message):
    """Import a target. One buffer follows for each file."""

    role: Role
    target: str
    files: tuple[str, ...]
    gpu: Gpu
    installed: dict[str, Installed]  # the files that stand in for a library's


class Loaded(Message):
    contract: Contract | None = None


class Locate(Message):
    """Hand out these files of installed libraries."""

    paths: tuple[str, ...]


class Located(Message):
    """One buffer follows for each file."""

    installed: dict[str, Installed]


class Packed(Model):
    """An argument of the target: a view of one of the buffers, or a plain value."""

    name: str
    buffer: int | None = None
    dtype: str = ""
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    offset: int = 0
    value: Any = None


class Prepare(Message):
    """Settle on a valid point at or near this case and, unless it is to be sampled, make its inputs."""

    case: Case


class Prepared(Message):
    case: Case | None  # None if `valid` allows nothing nearby
    arguments: tuple[Packed, ...] | None = None  # None if they are too large
    spent: bool = False


class Result(Model):
    """One of a call's results. Floats narrower than float32 travel as float32."""

    name: str
    dtype: str
    stored_as: str
    shape: tuple[int, ...]


class Expect(Message):
    """Run the reference on the inputs last prepared."""


class Expected(Message):
    results: tuple[Result, ...]
    input_noise: float  # the rounding of the coarsest floating-point input
    input_scale: float
    input_elements: int


class Calibrate(Message):
    """Run the reference in float64: once exactly, and then in pairs of opposite noise."""

    pairs: int
    input_noise: float  # the least that inputs are disturbed by
    step_noise: float  # and the results of each operator


class Calibrated(Message):
    """Two float64 buffers for each result, exact and spread; or none, if the reference cannot run in float64."""


class Impersonate(Message):
    """What would some useless kernels return for the inputs last prepared?"""


class Impersonated(Message):
    """The buffers of each follow in turn."""

    results: dict[str, tuple[Result, ...]]


class RollCall(Model):
    """Which SMs run these programs, in one launch of a call?"""

    kernel: str
    launch: int
    grid: Program
    programs: tuple[Program, ...]


class Call(Message):
    """Run the candidate. With no arguments, it makes its own: hollow on a CPU, and real on a GPU."""

    case: Case
    contract: Contract
    arguments: tuple[Packed, ...] | None
    poison: int
    guard: Guard | None = None
    build: bool = False  # compile what it launches, all the way
    listing: bool = False  # and likewise, to describe
    subject: Subject | None = None  # whose access the interpreter is to keep
    roll_call: RollCall | None = None


class Listing(Model):
    """What one call asks of the GPU."""

    builds: tuple[Build, ...] = ()
    launched: tuple[int, ...] = ()  # for each launch, which of them
    operators: tuple[str, ...] = ()  # PyTorch's, that the wrapper runs


class Called(Message):
    """The buffers are the results, and then the final bytes of each input that must not have changed."""

    status: Literal["ran", "refused", "skipped", "too-costly", "unaddressable"] = "ran"
    note: str = ""
    symptoms: tuple[Symptom, ...] = ()
    launches: tuple[Launch, ...] = ()
    results: tuple[Result, ...] | None = None  # None if the call did not finish, or was sampled
    kept: tuple[str, ...] = ()
    could_wrap: bool = False
    used_tf32: bool = False
    raw_cuda: bool = False
    deeds: tuple[Deed, ...] = ()
    trial_site: Site | None = None
    signature: str = ""
    spent: bool = False  # the worker must be replaced: its CUDA context is poisoned, or it kept an unfinished tensor
    kernels: tuple[Compiled, ...] = ()
    listing: Listing = Listing()
    closeup: Closeup | None = None
    roll: Roll | None = None


class Blame(Message):
    """Who wrote this element of a result or an input, in the last call?"""

    name: str
    element: int


class Blamed(Message):
    site: Site
    kernel: str
    write: Access | None = None
    unwritten: Access | None = None  # the element itself, if nothing wrote it
    poison_read: Access | None = None


class Reason(Message):
    """Try to prove the claims. The symbolic wrapper must agree with these real runs."""

    contract: Contract
    seen: tuple[Outcome, ...]


class Reasoned(Message):
    proofs: dict[Claim, Proof]
    leads: tuple[Case, ...]  # where something may fail
    certain: dict[Claim, Case]  # those of the leads that the solver is sure of, and that only a whole run can show
    refusals: tuple[Case, ...]  # which the proofs leave out, and so must really be refused


class Study(Message):
    """Describe the kernels of the last call, these first."""

    kernels: tuple[str, ...]


class Studied(Message):
    version: Version


class Profile(Message):
    """Make one call on the GPU, under Nsight Compute."""

    case: Case
    contract: Contract


class Profiled(Message):
    conflicts: dict[str, int]  # between banks of shared memory, by kernel


class Warm(Message):
    """Make a case's inputs on the GPU and call once."""

    case: Case
    reference: bool
    mutated: bool  # the inputs are among the results


class Warmed(Message):
    bytes_moved: int
    input_seconds: float
    flops: dict[str, int] | None = None


class Clock(Message):
    """Time a call on the inputs of each seed. The buffers of the reply are samples of their results."""

    seeds: tuple[int, ...]


class Clocked(Message):
    microseconds: float
