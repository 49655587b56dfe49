import os
import sys
from contextlib import ExitStack
from unittest.mock import patch

import pytest
import torch
import triton
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from aegis.cases import Case
from aegis.hardware import gpu_for
from aegis_kernels._sizes import gpu_at
from aegis_sandbox.adapter import launches, stand_in
from aegis_sandbox.adapter.cpu import Interpreter
from aegis_sandbox.monitor.memory import Memory

MODULES = [module for name, module in sys.modules.items() if name.startswith("aegis_kernels.")]
JITTED = {value for module in MODULES for value in vars(module).values() if isinstance(value, JITFunction)}


def forget():
    gpu_at.cache_clear()
    for function in JITTED:
        function.device_caches.clear()


@pytest.fixture
def launch_on():
    """Lets the kernels take CPU tensors, and gives their launches to an engine until the test ends.

    The sandbox does that for a process's whole life, so all that it replaces is put back here.
    """
    with ExitStack() as stack:

        def install(engine):
            stack.enter_context(patch.dict(os.environ))
            for owner, name in (JITFunction, "_do_compile"), (Autotuner, "run"), (triton.runtime.driver, "_active"):
                stack.enter_context(patch.object(owner, name, getattr(owner, name)))
            real = dict(vars(torch.cuda))
            stand_in.pretend(engine.gpu)
            answers = {name: getattr(torch.cuda, name) for name in ("get_device_properties", "set_device")}
            vars(torch.cuda).update(real)
            stack.enter_context(patch.multiple(torch.cuda, **answers))
            for module in MODULES:
                if hasattr(module, "check_devices"):
                    stack.enter_context(patch.object(module, "check_devices", lambda **_: None))
            engine.begin(launches.Call(Case(dims={}), {}, set()), Memory(sys.maxsize, sampled=False))
            launches.install(engine)
            forget()
            stack.callback(forget)

        yield install


class WithoutCompiler(Interpreter):
    """Asking the compiler takes most of a small launch's time, and is the job of the other tests."""

    def _compile_if_new(self, *_):
        pass

    _check_shared_memory = _compile_if_new


@pytest.fixture
def on(device, launch_on):
    """The device for tensors. On a CPU the kernels run on the interpreter, which must see no stray access or race."""
    if device == "cuda":
        yield device
        return
    launch_on(engine := WithoutCompiler(gpu_for("sm_90")))
    yield device
    assert not engine.memory.symptoms
