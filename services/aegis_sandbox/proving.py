"""A proof, and the runs that it asks for. A counterexample counts only as the outcome of its run."""

from aegis.jobs import Execute, Prove, Proved
from aegis.observations import Outcome
from aegis.proofs import CLAIMS, Claim, Proof
from aegis.proving import witnesses
from aegis.sampling import distinct
from aegis_sandbox.link import Link, Trouble
from aegis_sandbox.messages import Reason, Reasoned
from aegis_sandbox.workshop import Workshop

# In steps. The prover's own budgets, which do not depend on the clock, end it long before this.
PATIENCE = 8


def prove(workshop: Workshop, job: Prove) -> Proved:
    contract = workshop.contract()
    outcomes: tuple[Outcome, ...] = ()

    def ask(prover: Link, seen: tuple[Outcome, ...]) -> Reasoned:
        return prover.ask("the prover", Reason(contract=contract, seen=seen), Reasoned, patience=PATIENCE)[0]

    try:
        with workshop.borrowed("prover", job.source or workshop.original, 0) as prover:
            reasoned = ask(prover, job.seen)
            cases = distinct([*reasoned.leads, *reasoned.certain.values(), *reasoned.refusals])
            outcomes = workshop.execute(Execute(cases=tuple(cases), source=job.source)).outcomes
            # These runs reach regions that no attack did, and the traces must agree with them too.
            proofs = ask(prover, witnesses(outcomes)).proofs
    except Trouble as trouble:
        return Proved(proofs=_unknown(str(trouble)), outcomes=outcomes)
    for case, outcome in zip(cases, outcomes, strict=True):
        if case in reasoned.refusals and outcome.status != "refused":
            return Proved(proofs=_unknown(f"only on symbolic sizes does the wrapper refuse {case}"), outcomes=outcomes)
    unrun = [case for case, outcome in zip(cases, outcomes, strict=True) if outcome.sampled]
    for claim, case in reasoned.certain.items():
        if case in unrun:
            reason = f"the solver finds that {claim} fails at {case}, which is too large to run whole"
            proofs[claim] = Proof(status="unknown", reason=reason, counterexample=case)
    return Proved(proofs=proofs, outcomes=outcomes)


def _unknown(reason: str) -> dict[Claim, Proof]:
    return dict.fromkeys(CLAIMS, Proof(status="unknown", reason=reason))
