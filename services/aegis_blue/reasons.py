"""Why a heal was abandoned, in a sentence that says what to do next."""

from pathlib import PurePosixPath

from aegis.cases import Contract
from aegis.events import PatchRejected
from aegis.findings import Finding
from aegis.observations import Kind, Symptom
from aegis_blue.bench import Trial

_ADVICE: dict[Kind, str] = {
    "crash": "make the kernel compile and launch there, or take that input out of DOMAIN",
    "index-overflow": "compute that offset in int64",
    "oob-write": "check how that address is computed, since no mask made it right",
    "oob-read": "check how that address is computed, since no mask made it right",
    "race": "give each element one writer, or combine the programs' results with atomics",
    "uninitialized": "make sure that every element is written before it is read or returned",
    "wrong-result": "compare the kernel's arithmetic with `reference` at that input",
}


def uncured(nearest: Trial, contract: Contract, obstacle: str) -> str:
    """`obstacle` is what stopped the search early, if anything did."""
    lead = next(outcome for outcome in nearest.outcomes if outcome.primary)
    assert lead.primary is not None
    symptom, case = lead.primary, lead.case
    if PurePosixPath(symptom.site.file).is_absolute():
        return (
            f"The {symptom.kind} is at {_place(symptom)}, in a file that Aegis cannot patch: "
            "it is PyTorch's or Triton's own, over 1 MiB, or no plain module. Send the reproducer to its maintainers."
        )
    advice = _ADVICE[symptom.kind]
    in_place = [name for name in contract.mutates if name in (case.layout_args or contract.mutates)]
    if case.layout in ("transposed", "sliced") and in_place:
        advice = f"pass the strides of `{in_place[0]}` to the kernel, since a copy of it would lose the writes"
    opening = f"The search stopped, because {obstacle}, before it mended" if obstacle else "No repair rule mends"
    helped = f" These repairs helped with the rest: {' '.join(nearest.draft.sentences)}" * bool(nearest.draft.applied)
    return (
        f"{opening} the {symptom.kind} in `{symptom.site.function}` ({symptom.site.file}) at {case}: {advice}.{helped}"
    )


def unseen(finding: Finding) -> str:
    symptom = finding.symptom
    cause = "shows only on the GPU" if finding.needs_gpu else "could not be run again"
    return (
        f"The {symptom.kind} at {_place(symptom)} {cause}, and repairs are screened on the interpreter: "
        f"{_ADVICE[symptom.kind]}."
    )


def rejected(rejection: PatchRejected) -> str:
    count = rejection.proposal.round
    return (
        f"The verifier rejected {count} patch{'es' * (count > 1)}, the last at its {rejection.stage} stage "
        f"({rejection.reason.rstrip('.')}). Start from its repairs: {' '.join(rejection.proposal.repairs)}"
    )


def _place(symptom: Symptom) -> str:
    return f"{symptom.site.file}:{symptom.site.line}"
