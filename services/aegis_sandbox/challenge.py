"""Whether a target can fail: impostors' results, judged as a kernel's would be."""

from aegis.cases import Case
from aegis.errors import CannotCheck
from aegis.jobs import Challenge, Challenged
from aegis_sandbox import judge
from aegis_sandbox.link import Trouble
from aegis_sandbox.messages import Impersonate, Impersonated, Prepare, Prepared
from aegis_sandbox.referee import Referee
from aegis_sandbox.workshop import Workshop


def challenge(workshop: Workshop, job: Challenge) -> Challenged:
    caught: dict[str, bool] = {}
    troubles = []
    for case in job.cases:
        try:
            _try(workshop, case, caught, used_tf32=job.used_tf32)
        except Trouble as trouble:  # A reference need not accept every value class.
            troubles.append(trouble)
        if caught and all(caught.values()):
            break
    if len(troubles) == len(job.cases):
        raise CannotCheck(f"Whether the target can fail a useless kernel could not be checked: {troubles[0]}")
    return Challenged(caught=caught)


def _try(workshop: Workshop, case: Case, caught: dict[str, bool], *, used_tf32: bool) -> None:
    reference = workshop.link("reference", workshop.original, 0)
    prepared, _ = reference.ask("`inputs`", Prepare(case=case), Prepared)
    if prepared.case is None or prepared.arguments is None:
        return
    referee = Referee(reference, prepared.case, workshop.contract().tolerance, used_tf32=used_tf32)
    impersonated, buffers = reference.ask("`reference`", Impersonate(), Impersonated)
    for name, results in impersonated.results.items():
        got, buffers = judge.arrays(results, buffers[: len(results)]), buffers[len(results) :]
        if not caught.get(name) and (judgement := referee.judge(results, got)).compared:
            caught[name] = judgement.mismatch is not None or judgement.unmasked
