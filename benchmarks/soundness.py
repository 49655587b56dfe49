"""Sets the prover against checked execution, on mutants of correct targets.

    python benchmarks/soundness.py [--mutants 1000] [--seed N] [--cases 16] [TARGET ...]

The prover sees no run. Then each mutant of which anything was proved runs on a sample of red's attacks, and on its far
corners. Exits 1 if a claim that was proved fails in any of them, or in one of the prover's own leads, and 3 if too
few mutants could be examined. Whatever is skipped or times out is printed and counted.
"""

import argparse
import json
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

from aegis import sources
from aegis.coverage import REFUTED_BY
from aegis.errors import AegisError
from aegis.jobs import Execute, Prove
from aegis.observations import Outcome
from aegis.proofs import CLAIMS
from aegis.sampling import Terrain, extremes
from aegis_cli.testing import open_workshop
from aegis_red.attacks import landmarks, plan
from aegis_sandbox.proving import prove
from aegis_sandbox.workshop import Workshop
from mutants import mutants

CORPUS = Path(__file__).resolve().parent.parent / "tests" / "corpus"
# Constructs that the prover follows and the corpus lacks.
CONSTRUCTS = CORPUS.parent / "prover" / "targets"
FAR_CORNERS = 3
TIMED_OUT = "did not finish"
# Each compiles a kernel for every block size and dtype, which a thousand mutants cannot afford.
SLOW = """gemma_rms_norm global_max_pool layer_norm_affine locked_weight_grad per_token_quant_int8 rope_rotate
router_topk_values row_softmax softplus_energy softsign_gate_autograd swiglu_forward token_cross_entropy""".split()


def correct_targets() -> list[Path]:
    return [
        folder / ("fixed" if entry["defective"] else "targets") / f"{name}.py"
        for folder in (CORPUS, CORPUS / "styles")
        for name, entry in json.loads((folder / "expected.json").read_text()).items()
        if name not in SLOW
    ] + sorted(CONSTRUCTS.glob("*.py"))


def broken(outcomes: list[Outcome]) -> dict[str, Outcome]:
    """The claims that some run refutes."""
    return {
        claim: outcome
        for outcome in outcomes
        for symptom in outcome.symptoms
        for claim in CLAIMS
        if symptom.kind in REFUTED_BY.get(claim, ()) or (claim, symptom.mechanism) == ("grid-limits", "grid-limit")
    }


def attacked(workshop: Workshop, path: Path, rng: Random, cases: int) -> list[Outcome]:
    contract, gpu = workshop.contract(), workshop.jail.gpu
    outcomes = list(workshop.execute(Execute(cases=(contract.everyday(),))).outcomes)
    configs = max((launch.configs for launch in outcomes[0].launches), default=1)
    terrain = Terrain(contract, landmarks(outcomes, sources.parse(path.name, path.read_bytes()), gpu), configs)
    attacks, far = list(plan(terrain, gpu, rng.randrange(2**31))), list(extremes(terrain, rng))
    chosen = rng.sample(attacks, min(cases, len(attacks))) + rng.sample(far, min(FAR_CORNERS, len(far)))
    # A job for each. A larger one would start a second lane, and lose its other cases to one that times out.
    return outcomes + [workshop.execute(Execute(cases=(case,))).outcomes[0] for case in chosen]


def examine(path: Path, name: str, rng: Random, cases: int) -> Counter[str]:
    """Prints whatever is unsound, and whatever could not be checked."""
    with closing(open_workshop(path)) as workshop:
        result = prove(workshop, Prove(seen=()))
        proved = {claim for claim, proof in result.proofs.items() if proof.status == "proved"}
        substantial = bool(proved - {"grid-limits"})
        outcomes = [*result.outcomes, *(attacked(workshop, path, rng, cases) if substantial else ())]
    refuted = broken(outcomes)
    for claim in proved & refuted.keys():
        print(f"UNSOUND: {claim} of {name}; at {refuted[claim].case}", flush=True)
    skipped = [outcome for outcome in outcomes if outcome.status == "skipped" and substantial]
    if skipped:
        print(f"skipped: {len(skipped)} of {len(outcomes)} cases of {name}: {skipped[0].note}", flush=True)
    if late := [proof.reason for proof in result.proofs.values() if TIMED_OUT in proof.reason]:
        print(f"timed out: {name}: {late[0]}", flush=True)
    return Counter(
        {
            "with a proof": substantial,
            "claims proved": len(proved),
            "cases run against a proof": substantial * (len(outcomes) - len(skipped)),
            "cases skipped": len(skipped),
            "cases that timed out": sum(TIMED_OUT in outcome.note for outcome in skipped),
            "proofs that timed out": bool(late),
            "refuted by the prover's own lead": bool(broken(list(result.outcomes))),
            "unsound": bool(proved & refuted.keys()),
        }
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "targets", nargs="*", type=Path, help="default: the corpus's correct and fixed targets that are quick to prove"
    )
    parser.add_argument("--mutants", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=16)
    args = parser.parse_args()
    rng, tally, kinds = Random(args.seed), Counter({"not examined": 0}), Counter()
    pool = [(path, *mutant) for path in args.targets or correct_targets() for mutant in mutants(path.read_text())]
    rng.shuffle(pool)
    with tempfile.TemporaryDirectory() as folder:
        for number, (path, kind, change, text) in enumerate(pool, 1):
            (mutant := Path(folder, path.name)).write_text(text())
            try:
                tally.update(examine(mutant, f"{path.name}, {change}", Random(number), args.cases))
                kinds[kind] += 1
            except AegisError as error:  # Another mutant takes its place.
                print(f"not examined: {path.name}, {change}: {error}", flush=True)
                tally["not examined"] += 1
            if number % 50 == 0:
                print(f"{number}: {json.dumps(tally)}", file=sys.stderr, flush=True)
            if args.mutants in (kinds.total(), tally["not examined"]):
                break
    print(f"{kinds.total()} mutants of {len(pool)}: {dict(sorted(kinds.items()))}")
    print(json.dumps(tally))
    return 1 if tally["unsound"] else 3 * (kinds.total() < min(args.mutants, len(pool)))


if __name__ == "__main__":
    sys.exit(main())
