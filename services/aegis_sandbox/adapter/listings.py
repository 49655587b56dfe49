"""One specialisation, compiled all the way for any architecture, with what its reviewer wants to know."""

import re
import subprocess
import tempfile
from dataclasses import replace

from triton import knobs

from aegis.hardware import Gpu
from aegis.inspection import Build
from aegis_sandbox import ptx
from aegis_sandbox.adapter import compiler
from aegis_sandbox.adapter.compiler import CompileFailure, Specialisation

# The options that a launch chooses. The others follow from the architecture.
_CHOSEN = ("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion")
_USAGE = re.compile(r"REG:(\d+) STACK:(\d+)")


def listing(kernel: Specialisation, gpu: Gpu) -> tuple[Build, str]:
    """The build, and its TTGIR, which has the layouts."""
    chosen = {name: getattr(kernel.options, name) for name in _CHOSEN}
    try:
        options = compiler.backend_for(gpu.capability).parse_options(chosen)
        cubin, facts, assembly = compiler.lower(replace(kernel, options=options), gpu.capability, "cubin")
    except CompileFailure as failure:
        return Build(arch=gpu.arch, error=failure.symptom.message), ""
    except ValueError as error:
        return Build(arch=gpu.arch, error=str(error)), ""
    registers, stack_bytes = _usage(cubin)
    build = Build(
        arch=gpu.arch,
        ptx=ptx.without_debug_information(assembly),
        instructions=ptx.count(assembly),
        registers=registers,
        spill_bytes=stack_bytes,
        shared_bytes=facts.get("shared", 0),
    )
    return build, facts["ttgir"]


def _usage(cubin: bytes) -> tuple[int, int] | tuple[None, None]:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        found = _USAGE.search(subprocess.run(command, capture_output=True, text=True, check=False).stdout)
    return (int(found[1]), int(found[2])) if found else (None, None)
