"""The plain form of a kernel, for moves that must see every access and reduction in the kernel's own body.

It computes the same, so it is no change by itself: it goes along with a move that has no use for the kernel as written.
"""

from collections.abc import Iterator
from dataclasses import replace

from aegis.observations import Launch
from aegis_evolver.moves.parent import Change, Generator, Parent
from aegis_rewriting import edits
from aegis_rewriting.copying import has_own_lines
from aegis_rewriting.drafts import Draft
from aegis_rewriting.edits import Repair, Splice
from aegis_rewriting.inlining import inlined
from aegis_rewriting.reading import flow
from aegis_rewriting.reading.kernels import Kernel
from aegis_rewriting.reading.modules import Module, argument
from aegis_rewriting.reading.rows import SHAPED, folds
from aegis_rewriting.reading.trace import Trace
from aegis_rewriting.reading.walks import ONE

# Each takes out one call or one spelling, and has the kernel read again.
MAX_STEPS = 24


def or_plainly(generator: Generator) -> Generator:
    def propose(parent: Parent) -> Iterator[Change]:
        for kernel in parent.kernels:
            alone = replace(parent, launches=kernel.launches)
            if changes := list(generator(alone)):
                yield from changes
            elif (plain := _plain(alone)) is not alone:
                yield from generator(plain)

    return propose


def _plain(parent: Parent) -> Parent:
    """It has one kernel."""
    for _ in range(MAX_STEPS):
        (kernel,) = parent.kernels
        trace = kernel.trace
        if not (has_own_lines(trace.module, trace.kernel) and (splices := next(filter(None, _steps(trace)), None))):
            break
        files = Draft(parent.files).plus((Repair("", tuple(splices)),)).files
        after = Module(trace.module.name, files[trace.module.name])
        parent = replace(parent, files=files, launches=tuple(_moved(each, kernel, after) for each in parent.launches))
    return parent


def _steps(trace: Trace) -> Iterator[list[Splice]]:
    module = trace.module
    scopes = [*(access.scope for access in trace.accesses), *(reduction.scope for reduction in trace.reductions)]
    for call in sorted({scope.calls[-1] for scope in scopes if scope.caller}, key=module.span):
        yield inlined(trace, call)
    # A tensor of one element broadcasts as a scalar does.
    for call in folds(trace):
        if (kept := argument(call, "keep_dims")) and trace.rank_of(module.operands(call)[0], module) == 1:
            yield [edits.without_arguments(module, call, [kept])]
    for call in flow.calls(module, trace.kernel, *SHAPED):
        if (shape := argument(call, "shape", 0)) and trace.value_of(shape, module).items == (ONE,):
            yield [edits.replace(module, shape, "[]")]


def _moved(launch: Launch, kernel: Kernel, after: Module) -> Launch:
    """To where its kernel and its caller are now, since the kernel's body has grown."""
    before, function, caller = kernel.trace.module, kernel.trace.kernel, launch.caller
    grown = after.text.count(after.newline) - before.text.count(before.newline)
    if caller and caller.file == before.name and caller.line > function.lineno:
        caller = caller.model_copy(update={"line": caller.line + grown, "end_line": caller.end_line + grown})
    line, column = function.lineno, function.col_offset
    site = launch.kernel.model_copy(update={"line": line, "column": column, "end_line": line, "end_column": column})
    return launch.model_copy(update={"kernel": site, "caller": caller})
