"""Whether a target could fail a useless kernel. If it could not, passing it says nothing of a patch."""

from collections.abc import Sequence

from aegis.cases import Case, volume
from aegis.errors import CannotCheck
from aegis.jobs import Challenge, Challenged
from aegis.observations import IN_TF32, Outcome
from aegis.runtime import Run

# The first usually catches every impostor, and ends the job.
MAX_CASES = 48


async def challenge(run: Run, everyday: Case, attacks: Sequence[Outcome]) -> None:
    whole = [outcome.case for outcome in attacks if outcome.status == "ran" and not outcome.sampled]
    kinds: dict[object, Case] = {}  # one of each value class, for each choice of dtypes and flags and each scale
    for case in whole:
        kinds.setdefault((case.values, *case.choices.values(), volume(case.dims).bit_length() // 4), case)
    tf32 = any(deed.what == IN_TF32 for outcome in attacks for deed in outcome.deeds)
    job = Challenge(
        cases=(everyday, *sorted(kinds.values(), key=lambda case: volume(case.dims))[:MAX_CASES]), used_tf32=tf32
    )
    caught = (await run.job("challenge", "checking that the target can fail", job, Challenged)).caught
    if survivor := next((name for name in caught if not caught[name]), None):
        raise CannotCheck(
            f"No patch can be verified against this target, since a kernel that {survivor} would pass it. "
            "Set a tighter TOLERANCE, or let `inputs` and VALUES give data that tells the two apart."
        )
