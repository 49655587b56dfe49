"""The die: the GPU's SMs, and which of them ran the offending programs."""

from collections import defaultdict

from aegis.closeups import Closeup, Roll
from aegis.hardware import Gpu
from aegis.model import Model
from aegis.observations import Device, Kind, Program
from aegis_gateway.panels.past import Absence, Past, Pick

_ON_THE_CPU = "this run was on the CPU, where a program has no SM. Run it with `--device cuda` to record them"


class Multiprocessor(Model):
    programs: int  # of the launch
    offenders: tuple[Program, ...]


class RollView(Model):
    gpu: str  # as its driver names it
    sms: tuple[Multiprocessor, ...]  # by id
    unreported: int  # offenders that have no SM
    trapped: bool


class OffenderView(Model):
    kind: Kind
    kernel: str
    element: str  # such as `y_ptr[5]`
    grid: Program
    programs: tuple[Program, ...]  # the first few thousand
    count: int
    sampled: bool


class DieView(Model):
    gpu: Gpu
    device: Device
    pick: Pick | None
    offenders: OffenderView | str  # or why there are none
    roll: RollView | str


class DiePanel(Model):
    shown: DieView | Absence


async def die_panel(past: Past, number: int, case: int | None) -> DiePanel:
    if (brief := past.brief) is None:
        detail = "The run ended before one was chosen." if past.ended else "The oracle is choosing one."
        return DiePanel(shown=Absence(title="No GPU is chosen", detail=detail))
    pick, closeup, reason = None, None, past.why_no_finding().title.lower()
    if past.findings:
        pick, closeup, _ = await past.pick(number, case)
        reason = past.why_no_closeup(past.findings[pick.finding], closeup)
    no_roll = _ON_THE_CPU if brief.device == "cpu" else (closeup and closeup.no_roll) or reason
    view = DieView(
        gpu=brief.gpu,
        device=brief.device,
        pick=pick,
        offenders=(closeup and _offenders(closeup)) or reason,
        roll=_roll(closeup, closeup.roll) if closeup and closeup.roll else no_roll,
    )
    return DiePanel(shown=view)


def _offenders(closeup: Closeup) -> OffenderView | None:
    if closeup.tile is None:
        return None
    subject = closeup.subject
    return OffenderView(
        kind=subject.kind,
        kernel=subject.kernel,
        element=f"{subject.access.argument}[{subject.access.offset}]",
        grid=closeup.tile.grid,
        programs=closeup.offenders,
        count=closeup.offending,
        sampled=closeup.sampled,
    )


def _roll(closeup: Closeup, roll: Roll) -> RollView:
    offenders: dict[int | None, list[Program]] = defaultdict(list)
    for program, sm in zip(closeup.offenders, roll.sms, strict=False):
        offenders[sm].append(program)
    sms = (Multiprocessor(programs=n, offenders=tuple(sorted(offenders[sm]))) for sm, n in enumerate(roll.programs))
    return RollView(gpu=roll.gpu, sms=tuple(sms), unreported=len(offenders[None]), trapped=roll.trapped)
