"""From checks and heals: the inputs that showed a fault, the rules that mended it, and those that the gate refused."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from aegis.blobs import BlobReader
from aegis.events import AttackFinished, Briefed, PatchRejected, PatchVerified, RunRequested
from aegis.findings import Finding
from aegis.lessons import Action, Layer, Lesson, Probe, Repair
from aegis.log import Record, latest
from aegis.probes import probe_for
from aegis_knowledge.situations import Sighting, Target, fault_facts
from aegis_knowledge.source.hazards import GROUPS, HAZARDS, groups_of

_OF_THE_LAUNCH = ("grid-limit", "launch-error", "autotune-trials")


async def mine(records: Sequence[Record], blobs: BlobReader) -> AsyncIterator[Sighting]:
    request, brief = latest(records, RunRequested), latest(records, Briefed)
    attack, verified = latest(records, AttackFinished), latest(records, PatchVerified)
    if not (request and brief and attack):
        return
    source = verified.proposal.source.unpatched(request.source) if verified else request.source
    before = await Target.read(source, brief.gpu, brief.contract, blobs)
    after = await Target.read(verified.proposal.source, brief.gpu, brief.contract, blobs) if verified else None
    # Where there is a patch, the hazards that it took away are the ones that mattered.
    suspects = [name for name in before.hazards if not (after and name in after.hazards)]
    accepted = verified.proposal.rules if verified else ()

    def teach(record: Record, finding: Finding, lessons: Iterable[Lesson]) -> Sighting:
        return Sighting.at(record, before.facts | fault_facts(finding), lessons)

    for record in records:
        match record.event:
            case AttackFinished() if attack.is_clean:
                yield Sighting.at(record, before.facts, healthy=True)
            case AttackFinished(findings=findings):
                for finding in findings:
                    probe = probe_for(finding.witness, attack.terrain(brief.contract), brief.gpu)
                    yield teach(record, finding, _probes(before, finding, probe, suspects))
            case PatchRejected(proposal=proposal) if attack.findings:
                refused = [rule for rule in proposal.rules if rule not in accepted]
                for finding, rule in _pairs(attack.findings, refused):
                    yield teach(record, finding, _repairs(before, finding, Repair(rule=rule, avoid=True), suspects))
            case PatchVerified() if after and attack.findings:
                yield Sighting.at(record, after.facts, healthy=True)
                for finding, rule in _pairs(attack.findings, accepted):
                    yield teach(record, finding, _repairs(before, finding, Repair(rule=rule), suspects))


def _pairs(findings: Sequence[Finding], rules: Sequence[str]) -> Iterable[tuple[Finding, str]]:
    """Blue mends the findings in their order."""
    return zip(findings if len(findings) == len(rules) else [findings[0]] * len(rules), rules, strict=True)


def _causes(finding: Finding, suspects: Iterable[str]) -> list[str]:
    return [name for name in suspects if finding.symptom.kind in HAZARDS[name].causes]


def _probes(target: Target, finding: Finding, probe: Probe, suspects: Iterable[str]) -> Iterator[Lesson]:
    causes = _causes(finding, suspects)
    triggers = {name: HAZARDS[name].words for name in causes} | {
        name: GROUPS[name].words for name in groups_of(*causes)
    }
    for name, words in triggers.items():
        yield _lesson(target, finding, f"With {words}, try {probe} first", [f"source:{name}"], probe)


def _repairs(target: Target, finding: Finding, repair: Repair, suspects: Iterable[str]) -> Iterator[Lesson]:
    symptom, facts = finding.symptom, fault_facts(finding)
    advice = f"try the {repair.rule} repair {'last: the gate refused it' if repair.avoid else 'first'}"
    for name in _causes(finding, suspects) or [""]:
        title = f"For {symptom.kind} ({symptom.mechanism}){f' with {HAZARDS[name].words}' if name else ''}, {advice}"
        yield _lesson(target, finding, title, [*facts, *[f"source:{name}"] * bool(name)], repair)


def _lesson(target: Target, finding: Finding, title: str, trigger: Iterable[str], action: Action) -> Lesson:
    layer: Layer = "L1" if finding.symptom.mechanism in _OF_THE_LAUNCH else "L0"
    return Lesson(
        title=title,
        layer=layer,
        substrate=target.substrate,
        framework="triton",
        subject=finding.symptom.kind,
        trigger=tuple(trigger),
        action=action,
    )
