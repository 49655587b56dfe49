"""Finds the function, has the sandbox try each guess at its inputs, and writes the best draft."""

import json
import secrets
import shlex
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from aegis import sources
from aegis.errors import BadInput, CannotCheck
from aegis.gathering import gather
from aegis.hardware import gpu_for
from aegis.settings import Settings
from aegis_cli import terminal
from aegis_cli.drafting.captured import find_capture, inputs_of
from aegis_cli.drafting.draft import Draft, Inputs, Name
from aegis_cli.drafting.guesses import guesses
from aegis_sandbox.jail import ForkServer
from aegis_sandbox.link import Jail, Link, Trouble
from aegis_sandbox.sightings import Capture
from aegis_sandbox.trials import Inspect, Inspected, Tried, Try

ARCH = "sm_90"
SOURCE_LAYOUT = Path("src")


@dataclass(frozen=True)
class Request:
    function: Name
    out: Path
    reference: Name | None
    capture: Capture | None
    overwrite: bool

    @classmethod
    def of(
        cls, function: str, out: Path | None, reference: str | None, report: Path | None, *, overwrite: bool
    ) -> "Request":
        folder, name = _locate(function)
        out = out or folder / f"{name.function.removesuffix('.apply').replace('.', '_').strip('_')}_target.py"
        if out.suffix != ".py" or not out.parent.is_dir():
            raise BadInput(f"--out must name a .py file in a folder that exists, and {out} is not one.")
        if out.exists() and not overwrite:
            raise BadInput(f"{out} exists. Choose another file with --out, or replace it with --force.")
        names = [name, *([_locate(reference)[1]] if reference else [])]
        if out.stem in [each.module.partition(".")[0] for each in names]:
            raise BadInput(f"{out} would take the place of the module that it imports. Choose another with --out.")
        capture = find_capture(report, name) if report else None
        return cls(name, out, names[1] if reference else None, capture, overwrite)


def init(request: Request, server: ForkServer, settings: Settings, *, as_json: bool) -> None:
    with terminal.waiting(f"trying {request.function} in the sandbox"):
        draft, out = make_draft(request, server, settings), request.out
    try:
        with out.open("w" if request.overwrite else "x", encoding="utf-8") as file:
            file.write(draft.text())
    except OSError as error:
        raise BadInput(f"Cannot write {out}: {error.strerror}. Choose another file with --out.") from None
    if as_json:
        print(json.dumps({"target": str(out), "function": str(draft.function), "todo": draft.todo()}))
        return
    heading = terminal.verbatim(terminal.text(f"Drafted {out}. Before `aegis check {shlex.quote(str(out))}`:"))
    steps = (terminal.text(f"  {number}. {step}") for number, step in enumerate(draft.todo(), 1))
    terminal.show(terminal.page([heading, *steps]))


def make_draft(request: Request, server: ForkServer, settings: Settings) -> Draft:
    # This stands where the draft will, so that whatever it can import, the draft can.
    taken = {"function"}
    imports = [name.imported(taken) for name in (request.function, request.reference) if name]
    stub = "".join(f"{statement}\n" for statement, _ in imports) + f"function = {imports[0][1]}\n"
    files, scratch = gather(request.out, stub.encode()), secrets.token_hex(6)
    jail = Jail.of(server, gpu_for(ARCH), settings)
    try:
        with closing(Link(jail, "reader", request.out.name, files, scratch)) as link:
            function = link.ask("reading the function", Inspect(), Inspected)[0]
            return _best(request, link, _options(request, function))
    except Trouble as trouble:
        reason = str(trouble).removeprefix(f"{request.out.name}:").lstrip("0123456789").removeprefix(", in <module>: ")
        kind = CannotCheck if trouble.exit or trouble.out_of_memory else BadInput
        raise kind(f"No target can be drafted for {request.function}: {reason}") from None
    finally:
        server.discard(scratch)


def _options(request: Request, function: Inspected) -> Iterable[Inputs]:
    if request.capture:
        return [inputs_of(request.capture, function)]
    if function.wrappings is not None:
        raise BadInput(
            f"{request.function} is a kernel, and nothing says what grid it takes. Name the function that launches "
            "it, or give --from a file that `pytest --aegis --aegis-json FILE` wrote."
        )
    return guesses(function)


def _best(request: Request, link: Link, options: Iterable[Inputs]) -> Draft:
    """The first that runs without fault, or else the one that got furthest."""
    trials: list[tuple[Draft, Tried]] = []
    for inputs in options:
        draft = Draft(request.function, inputs, request.reference)
        trial = Try(draft=draft.text(), with_reference=request.reference is not None)
        tried = link.ask("the function", trial, Tried)[0]
        if tried.reference_launches:
            raise BadInput(f"{request.reference} launches a Triton kernel. A reference must be plain PyTorch.")
        trials.append((draft, tried))
        if not _doubts(tried):
            break
    draft, tried = min(trials, key=lambda trial: (not trial[1].launches, len(_doubts(trial[1]))))
    doubts = [*_doubts(tried), *(argument.doubt for argument in draft.inputs.arguments if argument.doubt)]
    return replace(draft, mutates=tried.mutated, doubts=tuple(doubts))


def _doubts(tried: Tried) -> list[str]:
    doubts = [f"a trial call did not get through ({tried.problem})"] if tried.problem else []
    if symptom := tried.symptom:
        doubts.append(f"a trial call showed a fault, the kernel's or the draft's ({symptom.summary})")
    if not (doubts or tried.launches):
        doubts.append("a trial call launched no Triton kernel")
    if tried.reference_problem:
        doubts.append(f"the reference rejected them ({tried.reference_problem})")
    return doubts


def _is_only_in(folder: Path, package: str) -> bool:
    """Whether a package is there, and neither in the working folder nor installed. Finding it imports nothing."""
    here, there = ((root / package).is_dir() or (root / f"{package}.py").is_file() for root in (Path(), folder))
    return there and not here and find_spec(package) is None


def _locate(spec: str) -> tuple[Path, Name]:
    """The folder from which a local module is imported, and the function's name there."""
    module, _, function = spec.rpartition(":")
    folder = Path()
    if module.endswith(".py"):
        if not Path(module).is_file():
            raise BadInput(f"{module} is not a file.")
        folder, module = sources.module_name(Path(module))
    if not (name := Name(module, function)).well_formed:
        raise BadInput(f"{spec!r:.200} is not an importable MODULE:FUNCTION, such as ops.norm:rms or ops/norm.py:rms.")
    if folder == Path() and _is_only_in(SOURCE_LAYOUT, module.partition(".")[0]):
        folder = SOURCE_LAYOUT
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder, name
