"""Hears Briefed and emits AttackFinished."""

from collections.abc import Sequence
from functools import partial

from aegis import dissecting, findings, sources
from aegis.cases import MAX_EFFORT, Case, Contract
from aegis.coverage import coverage
from aegis.errors import CannotCheck
from aegis.events import AttackFinished, Briefed, Recalled, RecallRequested, RunRequested
from aegis.findings import Finding
from aegis.jobs import Executed, Fetch, Fetched
from aegis.lessons import Probe
from aegis.observations import Outcome, sites_of
from aegis.probes import cases_for
from aegis.proving import prove
from aegis.runtime import Run, Service
from aegis.sampling import Terrain, distinct, in_turns
from aegis.variants import thin_cases, timed_cases
from aegis_models import Council, Provider, material
from aegis_red import proposals
from aegis_red.attacks import landmarks, plan
from aegis_red.campaign import Campaign
from aegis_red.deepening import deepen

EFFORTS = (1, 4, MAX_EFFORT)
MAX_FINDINGS = 8
# Half as many as an attack has, so that lessons which do not apply cost little.
MAX_PROBE_CASES = 80


def service(provider: Provider | None = None) -> Service:
    return Service("red", {Briefed: partial(attack, provider)})


async def attack(provider: Provider | None, run: Run, brief: Briefed) -> AttackFinished:
    request, contract, campaign = run.latest(RunRequested), brief.contract, Campaign(run)
    effort, first = await _scout(campaign, contract, _probes(brief))
    source = sources.parse(request.source.target, await run.blobs.get(request.source.files[request.source.target]))
    configs = max((launch.configs for outcome in first for launch in outcome.launches), default=1)
    if configs > 1:
        everyday = contract.everyday().but(effort=effort)
        first += await campaign.attack("trying each config", [everyday.but(config=n) for n in range(1, configs)])
    terrain = Terrain(contract, landmarks(first, source, brief.gpu), configs, effort)

    recalled = await run.ask("recall", RecallRequested(), Recalled)
    witnesses = list(filter(contract.admits, recalled.cases))
    cases = distinct([*witnesses, *plan(terrain, brief.gpu, request.seed)])
    if request.mode == "tune":  # A fault at these would otherwise be blamed on every variant.
        cases = distinct([*cases, *timed_cases(contract, brief.gpu), *thin_cases(contract, brief.gpu)])
    planned = list(first)  # Without the probes: a lesson has no say in which cases are run whole.
    if runnable := brief.device == "cuda" or any(outcome.status != "skipped" for outcome in first):
        planned += await campaign.attack(f"attacking with {len(cases)} cases", cases)
    if not any(outcome.symptoms for outcome in campaign.attacks):
        await campaign.revisit("running costly cases whole", "costly case", deepen(terrain, planned))
    proofs = None
    if not any(o.symptoms for o in campaign.attacks) and any(o.passed and o.launches for o in campaign.attacks):
        proved = await prove(run, campaign.attacks)
        proofs, campaign.attacks = proved.proofs, [*campaign.attacks, *proved.outcomes]
    if brief.device == "cuda":
        cases = _for_the_gpu(campaign.attacks)
        await campaign.attack(f"attacking with {len(cases)} cases on the GPU", cases, "cuda")
    # Last, so that a slow model cannot take the time of a case that the verdict needs.
    if runnable and (council := await Council.convene(run, provider)):
        await _consult(run, council, campaign, terrain, witnesses)

    causes = await _causes(campaign, terrain)
    closeups = await dissecting.of_faults(run, causes, campaign.attacks)  # while the worker is warm: a trap ends it
    found = [await campaign.explain(terrain, finding, brief.device) for finding in causes]
    covered = coverage(campaign.attacks, proofs)
    return AttackFinished(
        findings=tuple(found),
        coverage=covered.model_copy(update={"unchecked": (*covered.unchecked, *campaign.left_out)}),
        outcomes=await run.blobs.put(Executed(outcomes=tuple(campaign.attacks)).model_dump_json().encode()),
        landmarks=terrain.landmarks,
        configs=configs,
        effort=effort,
        closeups=closeups,
    )


async def _consult(run: Run, council: Council, campaign: Campaign, terrain: Terrain, earlier: Sequence[Case]) -> None:
    request, brief = run.latest(RunRequested), run.latest(Briefed)
    files = await _library_files(run, campaign.attacks[0]) | await request.source.read(run.blobs)
    question = proposals.question(brief, request.source.target, files, earlier, campaign.attacks)
    cases = await proposals.propose(council, question, terrain, request.seed)
    outcomes = await campaign.revisit(f"attacking with {len(cases)} cases from a model", "model-proposed case", cases)
    if brief.device == "cuda":
        cases = _for_the_gpu(outcomes)
        await campaign.revisit(f"attacking with {len(cases)} of them on the GPU", "model-proposed case", cases, "cuda")


async def _library_files(run: Run, everyday: Outcome) -> dict[str, bytes]:
    """A target often only calls a kernel, whose source is in an installed library."""
    paths = dict.fromkeys(site.file for site in sites_of(everyday.launches) if site.file.startswith("/"))
    if not paths:
        return {}
    job = Fetch(paths=tuple(paths)[: material.MAX_FILES])
    fetched = await run.job("fetch", "reading the library's source", job, Fetched)
    return {name: await run.blobs.get(file.original) for name, file in fetched.installed.items()}


def _for_the_gpu(outcomes: Sequence[Outcome]) -> list[Case]:
    """What failed on the interpreter is trapped later, once. Here the GPU looks for what it alone can show."""
    interpreted = (outcome for outcome in outcomes if outcome.device == "cpu")
    return distinct(o.case for o in interpreted if not (o.symptoms or o.sampled or o.status == "refused"))


async def _causes(campaign: Campaign, terrain: Terrain) -> list[Finding]:
    shrunk: list[Outcome] = []
    for failure in findings.simplest_failures(campaign.attacks)[:MAX_FINDINGS]:
        # Until it is shrunk, a failure with an odd layout may or may not need that layout.
        explained = any(findings.explains(Finding.of(cause), Finding.of(failure)) for cause in shrunk)
        if not explained or failure.case.layout != "contiguous":
            shrunk.append(await campaign.shrink(terrain, failure))
    return findings.findings([failure for failure in shrunk if await campaign.confirm(failure)])


def _probes(brief: Briefed) -> list[Case]:
    probes = (hint.action for hint in brief.lessons if isinstance(hint.action, Probe))
    return distinct(in_turns(cases_for(probe, brief.contract, brief.gpu) for probe in probes))[:MAX_PROBE_CASES]


async def _scout(campaign: Campaign, contract: Contract, probes: Sequence[Case]) -> tuple[int, list[Outcome]]:
    """Runs the everyday case and the smallest, with more effort until the smallest can be run whole."""
    everyday = await campaign.open(contract.everyday(), probes)
    if everyday.primary and everyday.primary.mechanism == "host-error":
        site = everyday.primary.site
        raise CannotCheck(f"{site.file}:{site.line}: even on the default inputs, {everyday.primary.message}")
    if everyday.status == "skipped":
        return 1, [everyday]
    for effort in EFFORTS:
        smallest = await campaign.outcome_of("running the smallest case", contract.smallest().but(effort=effort))
        if not smallest.sampled:
            break
    return effort, [everyday, smallest]
