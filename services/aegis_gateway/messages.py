"""Between Aegis's values and the messages of `proto/`, in both directions."""

from collections.abc import Mapping
from typing import Literal, TypeVar

from grpc import StatusCode

from aegis import errors
from aegis.events import Mode, Verdict
from aegis.generated import aegis_pb2 as pb
from aegis.lessons import Lesson
from aegis.limits import DEFAULT_BUDGET_SECONDS
from aegis.log import Damage, Entry, Record, entry_of
from aegis.pulls import Destination
from aegis.submission import Submission
from aegis.summaries import summary
from aegis.variants import SearchLimits
from aegis.views import RunRow

K = TypeVar("K")
V = TypeVar("V")

# The first that fits, either way.
STATUSES: tuple[tuple[type[errors.AegisError], StatusCode], ...] = (
    (errors.Busy, StatusCode.RESOURCE_EXHAUSTED),
    (errors.OverLimit, StatusCode.RESOURCE_EXHAUSTED),
    (errors.NotFound, StatusCode.NOT_FOUND),
    (errors.Conflict, StatusCode.ALREADY_EXISTS),
    (errors.BadInput, StatusCode.INVALID_ARGUMENT),
    (errors.Unavailable, StatusCode.UNAVAILABLE),
    (errors.Corrupted, StatusCode.DATA_LOSS),
    (errors.Rejected, StatusCode.ABORTED),
    (errors.AegisError, StatusCode.FAILED_PRECONDITION),
)

_MODES: dict[pb.Mode.ValueType, Mode] = {
    pb.MODE_CHECK: "check",
    pb.MODE_HEAL: "heal",
    pb.MODE_TUNE: "tune",
    pb.MODE_UNSPECIFIED: "check",
}
_LISTED_MODES: dict[pb.Mode.ValueType, str] = {
    **_MODES,
    pb.MODE_FLEET: "fleet",
    pb.MODE_LESSONS: "lessons",
    pb.MODE_WORKLOAD: "workload",
}
_DEVICES: dict[pb.Device.ValueType, Literal["auto", "cpu", "cuda"]] = {
    pb.DEVICE_AUTO: "auto",
    pb.DEVICE_CPU: "cpu",
    pb.DEVICE_CUDA: "cuda",
    pb.DEVICE_UNSPECIFIED: "auto",
}
_VERDICTS: dict[pb.Verdict.ValueType, Verdict | None] = {
    pb.VERDICT_CLEAN: "clean",
    pb.VERDICT_DEFECTIVE: "defective",
    pb.VERDICT_HEALED: "healed",
    pb.VERDICT_TUNED: "tuned",
    pb.VERDICT_INCONCLUSIVE: "inconclusive",
    pb.VERDICT_UNSPECIFIED: None,
}


def submission_from(request: pb.SubmitRunRequest) -> Submission:
    files = {file.name: file.data or file.text.encode() for file in request.files}
    if not files:
        raise errors.BadInput("The submission has no files. Give at least the target.")
    if len(files) < len(request.files):
        raise errors.BadInput("Two of the submission's files have the same name.")
    if request.mode in _LISTED_MODES.keys() - _MODES.keys():
        kind = _LISTED_MODES[request.mode]
        raise errors.BadInput(f"A {kind} run is made by the operator's own command, so it cannot be submitted.")
    if request.dry_run and not request.pull_request:
        raise errors.BadInput("dry_run needs pull_request.")
    destination = Destination(repository=request.pull_request, dry_run=request.dry_run)
    mode, target = _known(_MODES, request.mode, "mode"), request.target or request.files[0].name
    limits = {name: getattr(request, name) for name in ("trials", "tokens", "parallel") if request.HasField(name)}
    return Submission(
        mode=mode,
        path=request.path or target,
        target=target,
        files=files,
        budget_seconds=request.budget_seconds if request.HasField("budget_seconds") else DEFAULT_BUDGET_SECONDS[mode],
        device=_known(_DEVICES, request.device, "device"),
        arch=request.arch or None,
        seed=request.seed,
        pull_request=destination if request.pull_request else None,
        limits=SearchLimits(**limits) if limits else None,
    )


def submission_to(submission: Submission, request_id: str) -> pb.SubmitRunRequest:
    destination = submission.pull_request
    return pb.SubmitRunRequest(
        mode=_key(_MODES, submission.mode),
        files=[pb.File(name=name, data=data) for name, data in submission.files.items()],
        target=submission.target,
        path=submission.path,
        device=_key(_DEVICES, submission.device),
        arch=submission.arch or "",
        seed=submission.seed,
        budget_seconds=submission.budget_seconds,
        request_id=request_id,
        pull_request=destination.repository if destination else "",
        dry_run=destination.dry_run if destination else False,
        **(submission.limits.model_dump() if submission.limits else {}),
    )


def row_from(run: pb.Run) -> RunRow:
    mode, verdict = _known(_LISTED_MODES, run.mode, "mode"), _known(_VERDICTS, run.verdict, "verdict")
    return RunRow(run=run.id, sequence=run.sequence, at=run.submitted_at, mode=mode, target=run.target, verdict=verdict)


def row_to(row: RunRow) -> pb.Run:
    mode, verdict = _key(_LISTED_MODES, row.mode), _key(_VERDICTS, row.verdict)
    return pb.Run(id=row.run, sequence=row.sequence, submitted_at=row.at, mode=mode, target=row.target, verdict=verdict)


def lesson_to(lesson: Lesson) -> pb.Lesson:
    return pb.Lesson(id=lesson.id, title=lesson.title, status=lesson.status, json=lesson.model_dump_json())


def lesson_from(message: pb.Lesson) -> Lesson:
    return Lesson.model_validate_json(message.json, extra="ignore")  # A newer gateway may say more.


def entry_from(message: pb.WatchRunResponse | pb.ReadEventsResponse) -> Entry:
    """An event is checked against its digest again, at this end."""
    if message.HasField("damage"):
        damage = message.damage
        return Damage(damage.sequence, damage.run_id, damage.event_id, damage.message)
    event = message.event
    fields = {name: getattr(event, name) for name in ("id", "type", "version", "at", "body", "digest")}
    fields["cause"] = event.cause if event.HasField("cause") else None
    fields["cause_digest"] = event.cause_digest if event.HasField("cause_digest") else None
    return entry_of({"run": event.run_id, **fields}, event.sequence)


def put_entry(entry: Entry, message: pb.WatchRunResponse | pb.ReadEventsResponse) -> None:
    if isinstance(entry, Record) and isinstance(entry := entry.readable(), Record):
        fields = entry.model_dump(exclude={"run"})
        event = pb.Event(sequence=entry.sequence, run_id=entry.run, summary=summary(entry.event), **fields)
        message.event.CopyFrom(event)
    else:
        damage = pb.Damage(sequence=entry.sequence, run_id=entry.run, event_id=entry.id, message=entry.message)
        message.damage.CopyFrom(damage)


def _known(table: Mapping[K, V], number: K, name: str) -> V:
    if number not in table:
        raise errors.BadInput(f"This Aegis knows no {name} numbered {number}.")
    return table[number]


def _key(table: Mapping[K, object], value: object) -> K:
    return next(key for key, known in table.items() if known == value)
