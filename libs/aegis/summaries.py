"""Events in words."""

from aegis.advice import Exchange
from aegis.checks import gate
from aegis.events import (
    RULES,
    AttackFinished,
    Attested,
    Briefed,
    CancelRequested,
    ControlsNamed,
    EffectRecorded,
    Event,
    FinalistProposed,
    FinalistVetted,
    FleetChanged,
    FleetChecked,
    FleetFinished,
    FleetInspected,
    FleetPlanned,
    FleetRequested,
    FleetStepFinished,
    FloorRaised,
    GeneratorFailed,
    HealAbandoned,
    JobRequested,
    LessonPromoted,
    LessonRejected,
    LessonsAdded,
    LessonsRecalled,
    PatchProposed,
    PatchRejected,
    PatchVerified,
    PullRequestSettled,
    Recalled,
    RunEnded,
    RunRequested,
    SearchFinished,
    StepFailed,
    TimingRequested,
    TrialFinished,
    TuneAbandoned,
    VariantChecked,
    VariantProposed,
    VariantsTimed,
    WorkloadRan,
)

MAX_EFFECT_CHARS = 200


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def summary(event: Event) -> str:
    """An event in one line."""
    match event:
        case RunRequested():
            return f"{event.mode} {event.path}"
        case Briefed():
            confined = event.environment.get("isolation", "none")
            where = event.environment.get("gpu", "the GPU") if event.device == "cuda" else "the CPU"
            return f"checking for {event.gpu.arch} on {where}, " + (
                "WITHOUT ISOLATION" if confined == "none" else f"isolated by {confined}"
            )
        case JobRequested():
            return event.summary
        case Recalled():
            return f"recalled {plural(len(event.cases), 'input')} that broke this target before"
        case LessonsRecalled():
            return f"recalled {plural(len(event.hints), 'lesson')}"
        case AttackFinished():
            return f"{plural(len(event.findings), 'finding')} in {plural(event.coverage.cases, 'case')}"
        case PatchProposed():
            return f"patch {event.round}{f' by {event.author}' * (event.author != RULES)}: {' '.join(event.repairs)}"
        case PatchRejected():
            return f"patch {event.proposal.round} rejected at the {event.stage} stage: {event.reason}"
        case PatchVerified():
            return f"patch {event.proposal.round} verified on {plural(event.fresh_cases, 'fresh case')}"
        case HealAbandoned() | TuneAbandoned():
            return event.reason
        case VariantProposed():
            return f"checking trial {event.trial}"
        case VariantChecked():
            return f"trial {event.trial}: {event.problem or ('correct' if event.correct else 'nothing new')}"
        case TimingRequested():
            return f"timing trials {', '.join(map(str, event.trials))}{' afresh' * event.fresh}"
        case VariantsTimed():
            return event.problem or f"timed at {plural(len(event.heats), 'shape')}"
        case FinalistProposed():
            return f"trial {event.trial} is a finalist, and goes through the whole gate"
        case FinalistVetted(result=PatchRejected() as rejection):
            return f"trial {event.trial} rejected at the {rejection.stage} stage: {rejection.reason}"
        case FinalistVetted():
            return f"trial {event.trial} passed the gate"
        case GeneratorFailed():
            return f"{event.generator}: {event.message}"
        case StepFailed():
            return f"{event.service}: {event.message}"
        case EffectRecorded():
            return f"{Exchange.of(event.value) or event.value!s:.{MAX_EFFECT_CHARS}}"
        case CancelRequested():
            return "asked to cancel"
        case Attested():
            return "signed"
        case PullRequestSettled(pull_request=pull):
            return f"pull request {pull.status}: {pull.url or pull.message or pull.branch}"
        case TrialFinished(trial=trial):
            outcome = ", ".join(str(part) for part in (trial.status, trial.gain, trial.reason) if part)
            return f"trial {trial.number}: {trial.change.removesuffix('.')}: {outcome}"
        case SearchFinished():
            return event.tuning.headline
        case WorkloadRan():
            return ": ".join(filter(None, (event.summary, event.problem or ", ".join(f"{t:.4g}" for t in event.times))))
        case FleetRequested():
            return f"{event.command} {event.subject}"
        case FleetInspected() | FleetChanged():
            return f"{event.subject}: {event.summary}"
        case FleetChecked():
            blocking = ", ".join(f"{result.check} ({result.status})" for result in event.results if result.blocks)
            return f"{event.subject}: {blocking or gate(event.results)}"
        case FleetPlanned():
            return f"plan {event.plan[:12]}{', approved' * event.approved}: {event.summary}"
        case FleetStepFinished():
            return ": ".join(filter(None, (event.step, event.status, event.detail)))
        case FleetFinished():
            return event.message or event.verdict
        case LessonsAdded():
            return f"added {plural(event.count, 'lesson')}"
        case LessonPromoted(lesson=lesson):
            return f"promoted {lesson.id}: {lesson.title}"
        case LessonRejected(lesson=lesson):
            return f"rejected {lesson.id}: {event.reason}"
        case ControlsNamed():
            return f"the control set is {event.name!r}"
        case FloorRaised():
            return f"the floor is {plural(event.floor, 'lesson')}"
        case RunEnded():
            return event.verdict
    return ""
