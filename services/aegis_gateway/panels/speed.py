"""Speed: what a GPU timed, what the interpreter counted, and what each card's advertised peaks would allow."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from aegis.cases import Case
from aegis.hardware import GPUS, Gpu
from aegis.inspection import Inspection, Roofline, Traffic
from aegis.model import Model
from aegis.timing import Contestant, Ratio, Row
from aegis_gateway.panels.past import Past

_FASTEST_FIRST = ("fp8", "fp16", "bf16", "tf32", "fp32")


class TimingView(Model):
    """Measured. Its rates are of the point's own bytes and FLOPs, so that contestants compare."""

    contestant: Contestant
    microseconds: float
    interval: tuple[float, float] | None
    bytes_per_s: float | None
    flops_per_s: float | None


class BoundView(Model):
    """Modelled."""

    gpu: str
    bound: Literal["memory", "compute"]
    microseconds: float
    flops_per_s: float | None


class SpeedPoint(Model):
    """One amount of work: a shape that was timed, or a kernel that the interpreter counted."""

    label: str
    basis: Literal["timed", "counted"]
    bytes: int | None  # each counted once
    flops: int | None
    flops_per_byte: float | None
    format: str  # whose peak is its roof
    timings: tuple[TimingView, ...] = ()
    bounds: tuple[BoundView, ...] = ()
    over_original: Ratio | None = None  # for each byte, against the original at `baseline`
    over_pytorch: Ratio | None = None
    baseline: str | None = None


class TrafficView(Model):
    kernel: str
    before: Traffic | None
    after: Traffic | None


class ClockView(Model):
    gpu: str
    rounds: int
    noise: Ratio | None


class SpeedPanel(Model):
    gpus: tuple[Gpu, ...]
    chosen: str | None  # the name of the run's own
    clock: ClockView | str  # or why nothing was timed
    points: tuple[SpeedPoint, ...]
    case: str | None  # in which the traffic was counted
    traffic: tuple[TrafficView, ...]


async def speed_panel(past: Past) -> SpeedPanel:
    benchmark, inspection = past.verified and past.verified.benchmark, await past.inspection()
    traffic = tuple(_traffic(inspection)) if inspection else ()
    counted = [
        _point(each.kernel, "counted", each.after.distinct_bytes, each.after.flops) for each in traffic if each.after
    ]
    formats = {form for each in traffic if each.after for form in each.after.flops}
    return SpeedPanel(
        gpus=tuple(GPUS.values()),
        chosen=past.brief and past.brief.gpu.name,
        clock=ClockView(gpu=benchmark.gpu, rounds=benchmark.rounds, noise=benchmark.noise)
        if benchmark
        else _why_not(past),
        points=(*(_timed(row, formats) for row in (benchmark.rows if benchmark else ())), *counted),
        case=inspection and str(inspection.case),
        traffic=traffic,
    )


def _why_not(past: Past) -> str:
    if past.brief and past.brief.device == "cpu":
        return "this run was on the CPU, and a speed takes a GPU. Heal with `--device cuda` to time the patch"
    return "no shape could be timed on the GPU" if past.verified else past.why_no_patch()


def _traffic(inspection: Inspection) -> Iterator[TrafficView]:
    for old, new in inspection.pairs():
        if kernel := new or old:
            yield TrafficView(kernel=kernel.site.function, before=old and old.traffic, after=new and new.traffic)


def _point(
    label: str, basis: Literal["timed", "counted"], moved: int | None, flops: dict[str, int] | None
) -> SpeedPoint:
    total = None if flops is None else sum(flops.values())
    work = Traffic(loaded_bytes=0, stored_bytes=0, distinct_bytes=moved or 0, flops=flops or {})
    bounds = (
        BoundView(gpu=roof.gpu, bound=roof.bound, microseconds=us, flops_per_s=_rate(total, us))
        for roof in (Roofline.of(work, gpu) for gpu in GPUS.values())
        if moved and (us := roof.least_microseconds)
    )
    return SpeedPoint(
        label=label,
        basis=basis,
        bytes=moved,
        flops=total,
        flops_per_byte=total / moved if moved and total is not None else None,
        format=Counter(flops).most_common(1)[0][0] if flops else "fp32",
        bounds=tuple(bounds),
    )


def _timed(row: Row, formats: set[str]) -> SpeedPoint:
    """A reference often widens what its kernels multiply in narrower `formats`. The fastest one's roof is over both."""
    fastest = next((form for form in _FASTEST_FIRST if form in formats or form in (row.flops or ())), "fp32")
    point = _point(str(Case(dims=row.dims)), "timed", row.bytes_moved, row.flops and {fastest: sum(row.flops.values())})
    medians: dict[Contestant, float | None] = {
        "original": row.original_us,
        "patch": row.patch_us,
        "pytorch": row.pytorch_us,
    }
    timings = (
        TimingView(
            contestant=name,
            microseconds=us,
            interval=row.intervals_us.get(name),
            bytes_per_s=_rate(point.bytes, us),
            flops_per_s=_rate(point.flops, us),
        )
        for name, us in medians.items()
        if us
    )
    baseline = str(Case(dims=row.baseline))
    ratios = {"over_original": row.patch_over_original, "over_pytorch": row.patch_over_pytorch}
    return point.model_copy(update={"timings": tuple(timings), "format": fastest, "baseline": baseline, **ratios})


def _rate(amount: int | None, microseconds: float) -> float | None:
    return None if amount is None else amount / microseconds * 1e6
