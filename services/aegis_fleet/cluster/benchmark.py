"""Judges a benchmark that has succeeded. One that fell back to TCP succeeds too, so its log is read."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from aegis.errors import CannotCheck
from aegis.model import Model
from aegis_fleet.cluster.api import Api
from aegis_fleet.cluster.objects import Json, dig
from aegis_fleet.cluster.readiness import Outcome
from aegis_fleet.facts import Fabric
from aegis_fleet.nccl import diagnose

# The job keeps its reading, since its pods and their logs do not last.
READING_ANNOTATION = "aegis/reading"
MAX_LOG_BYTES = 64 * 2**20
_BANDWIDTH = re.compile(rb"Avg bus bandwidth\s*:\s*(\d{1,9}(?:\.\d+)?)")


class Reading(Model):
    transport: str
    advice: str
    busbw: float | None  # GB/s


def kept_reading(job: Json) -> Reading | None:
    with suppress(ValueError):
        return Reading.model_validate_json(dig(job, "metadata", "annotations", READING_ANNOTATION) or "")
    return None


def read_logs(api: Api, pods: Sequence[Json], nodes: int) -> Reading:
    """Raises `CannotCheck` if they do not show a transport."""
    pods = [pod for pod in pods if dig(pod, "status", "phase") == "Succeeded"]  # and not an attempt before those
    bandwidths: list[float] = []

    def logs() -> Iterator[bytes]:
        for pod in pods:
            log = api.log(pod, MAX_LOG_BYTES)
            bandwidths.extend(map(float, _BANDWIDTH.findall(log)))
            yield log + b"\n"

    if not pods:
        raise CannotCheck("its pods are gone.")
    found = diagnose(logs())
    if found.gate == "unknown":
        raise CannotCheck(found.cause)
    if found.single_node and nodes > 1:
        raise CannotCheck("its ranks did not join across nodes, so nothing was sent over the fabric.")
    advice = f"{found.cause} {found.fix}" if found.fallback else ""
    busbw = min(bandwidths, default=None)
    return Reading(transport=found.transport or "no network", advice=advice, busbw=busbw)


def judge(reading: Reading, fabric: Fabric, nodes: int, floor: float | None) -> Outcome:
    used = f"used {reading.transport}" + ("" if reading.busbw is None else f", at {reading.busbw:g} GB/s")
    if nodes > 1 and fabric != "tcp" and reading.transport != fabric:
        return Outcome("fail", f"{used}, though the nodes have {fabric}. {reading.advice}".strip())
    if floor and reading.busbw is None:
        return Outcome("unknown", f"{used}, and printed no `Avg bus bandwidth` line")
    if floor and reading.busbw is not None and reading.busbw < floor:
        return Outcome("fail", f"{used}, which is under {floor:g} GB/s")
    return Outcome("pass", used)
