"""Reading an exception from target code: a refusal, a defect, or a limit of the sandbox."""

import dis
import re

from aegis.errors import AegisError
from aegis_sandbox.adapter import sites
from aegis_sandbox.adapter.stand_in import UNANSWERED
from aegis_sandbox.monitor.signals import Unsupported

_OUT_OF_MEMORY = re.compile(r"can't allocate memory|Cannot allocate memory|out of memory|bad_alloc")
_NEEDS_A_GPU = re.compile(
    rf"CUDA|cuda|NVIDIA|not implemented for|Could not run|SimpleNamespace|accelerator|cpu backend|{UNANSWERED}"
)
_ASKS_THE_GPU = re.compile(r"\btorch\.(cuda|accelerator)\b")
# With no GPU these give None or nothing, and the error comes only when that is used.
_EMPTY_ANSWERS = {"accelerator", "cudnn", "default_generators"}
_RAISE = dis.opmap["RAISE_VARARGS"]
_ASSERTING = {"_check", "_check_with", "_assert", "_check_value", "_check_type"}
MAX_MESSAGE = 400


class Withheld(Unsupported):
    """The candidate reached for `reference`."""


def explain(error: BaseException) -> str:
    if isinstance(error, AegisError | Unsupported):
        return str(error)
    if is_out_of_memory(error) and "CUDA" in str(error):
        text = "the GPU ran out of memory, which other processes may be holding"
    elif is_out_of_memory(error):
        text = "it ran out of memory (see AEGIS_WORKER_MEMORY_MIB)"
    else:
        first = str(error).strip().partition("\n")[0][:MAX_MESSAGE]
        text = f"{type(error).__name__}: {first}" if first else type(error).__name__
    if isinstance(error, ModuleNotFoundError):
        text += ". Install it where the sandbox runs, put it on PYTHONPATH there, or keep it in the target's folder"
    elif isinstance(error, ImportError) and "no known parent package" in text:
        text += ". A target is not part of a package, so import by the full name"
    elif isinstance(error, SystemExit):
        text += '. A target is imported, so keep what a script does under `if __name__ == "__main__":`'
    site = sites.raised_at(error)
    return f"{site.file}:{site.line}, in {site.function}: {text}" if site else text


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def is_refusal(error: Exception) -> bool:
    """Whether the user's own code raised this on purpose."""
    steps = [step for step in sites.steps_of(error) if step.tb_frame.f_code.co_name not in _ASSERTING]
    last, through_torch_check = steps[-1], steps[-1].tb_next is not None
    deliberate = through_torch_check or last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE
    return deliberate and sites.is_users(last.tb_frame)


def is_from_a_launch(error: Exception) -> bool:
    modules = (step.tb_frame.f_globals.get("__name__") for step in sites.steps_of(error))
    return "triton.runtime.jit" in modules


def is_the_sandboxes(error: Exception, *, on_gpu: bool) -> bool:
    """Whether the same code might well succeed outside: with a GPU, a network, more memory or more files."""
    environmental = isinstance(error, OSError | ImportError | NotImplementedError) or is_out_of_memory(error)
    return environmental or (not on_gpu and _wants_a_gpu(error))


def _wants_a_gpu(error: Exception) -> bool:
    if _NEEDS_A_GPU.search(str(error)):
        return True
    if isinstance(error, ArithmeticError):  # The numbers that the stand-in gives are those of the real GPU.
        return False
    frames = [step.tb_frame for step in sites.steps_of(error) if sites.is_users(step.tb_frame)]
    asked = any(_EMPTY_ANSWERS.intersection(frame.f_code.co_names) for frame in frames)
    if asked and isinstance(error, AttributeError | LookupError | TypeError):
        return True
    site = sites.raised_at(error)
    return bool(site and _ASKS_THE_GPU.search(site.text))
