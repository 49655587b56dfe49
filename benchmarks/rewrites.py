"""Applies each of the evolver's generators to every correct kernel of the corpus, and runs what it makes.

    python benchmarks/rewrites.py [--only GENERATOR...] [--chain] [--cases N] [TARGET...]

A generator's first change must pass the gate's first stage, random cases, and the far corner of DOMAIN. With `--chain`
each change is made to the last one's result, and not to the original.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from random import Random

from aegis import sources
from aegis.cases import Case
from aegis.gathering import gather
from aegis.jobs import Execute
from aegis.model import sha256
from aegis.observations import Outcome
from aegis.sampling import Terrain, draw
from aegis_cli.testing import open_workshop
from aegis_evolver.moves import GENERATORS, Parent
from aegis_verifier import syntax

CORPUS = Path(__file__).resolve().parent.parent / "tests" / "corpus"
# Even, so that hints apply, but no multiple of 16; and more rows than a persistent grid has programs.
RAGGED = 1100


def tried(path: Path, generators: Sequence[str], count: int, chain: bool) -> Iterator[tuple[str, str]]:
    """Each generator that applies, with what is wrong with its change, if anything."""
    with closing(open_workshop(path)) as workshop:
        contract, original, rng = workshop.contract(), gather(path), Random(0)
        ragged = contract.everyday().at({axis.name: axis.floor(RAGGED) for axis in contract.size_axes})
        corner = contract.everyday().at({axis.name: axis.sizes[-1] for axis in contract.size_axes})

        def run(files: Mapping[str, bytes], cases: Sequence[Case]) -> Sequence[Outcome]:
            workshop.blobs |= {sha256(data): data for data in files.values()}
            source = sources.Source(target=path.name, files={name: sha256(data) for name, data in files.items()})
            return workshop.execute(Execute(cases=tuple(cases), source=source)).outcomes

        parent = Parent(path.name, original, contract, workshop.jail.gpu, run(original, [ragged])[0].launches)
        for name in generators:
            if not (change := next(iter(GENERATORS[name](parent)), None)):
                continue
            outcomes = run(change.files, [ragged, corner, *(draw(Terrain(contract), rng) for _ in range(count))])
            faults = (f"at {each.case}, {each.primary.message}" for each in outcomes if each.primary)
            fault = syntax.objection(path.name, original, change.files) or next(faults, "")
            if not fault and not any(outcome.compared for outcome in outcomes):
                fault = f"no result was compared: {outcomes[-1].note}"
            yield name, fault and f"{fault}\n{sources.diff(parent.files, change.files).decode()}"
            if chain and not fault:
                parent = Parent(path.name, change.files, contract, parent.gpu, outcomes[0].launches)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", type=Path, default=sorted(CORPUS.glob("**/fixed/*.py")))
    parser.add_argument("--only", nargs="+", choices=GENERATORS, default=list(GENERATORS))
    parser.add_argument("--cases", type=int, default=8)
    parser.add_argument("--chain", action="store_true")
    options = parser.parse_args()
    applied, wrong = Counter[str](), Counter[str]()
    for path in options.targets:
        results = dict(tried(path, options.only, options.cases, options.chain))
        print(f"{path.stem}: {' '.join(results)}", flush=True)
        applied.update(results.keys())
        for name in filter(results.get, results):
            wrong[name] += 1
            print(f"WRONG {name}: {results[name]}", flush=True)
    print(f"\n| Generator | Applies, of {len(options.targets)} | Wrong |\n|---|---|---|")
    print("\n".join(f"| `{name}` | {applied[name]} | {wrong[name]} |" for name in options.only))
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
