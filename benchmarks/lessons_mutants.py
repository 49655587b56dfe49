"""What lessons save on defects that nobody chose: random edits to correct targets that were not learnt from.

    python benchmarks/lessons_mutants.py HOME [--mutants 30] [--seed N]

HOME has learnt already, as DIR/learnt has after `lessons.py --keep DIR`. Each mutant is checked with an empty home and,
if it is defective, with a copy of that one. Exits 1 if a verdict or a finding differs between the two.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from random import Random

from corpus import CORPUS
from lessons import MEASURES, heal
from mutants import mutants

STYLES = CORPUS / "styles"


def drawn(rng: Random) -> Iterator[tuple[str, str]]:
    """A description and a source. The kinds take turns, or over half of the edits would be to strides."""
    kinds = defaultdict(list)
    for name, entry in json.loads((STYLES / "expected.json").read_text()).items():
        path = STYLES / ("fixed" if entry["defective"] else "targets") / f"{name}.py"
        for kind, change, text in mutants(path.read_text()):
            kinds[kind].append((f"{name}, {change}", text))
    for turn in zip(*(rng.sample(pool, len(pool)) for pool in kinds.values()), strict=False):
        yield from ((description, text()) for description, text in turn)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--mutants", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    args, pairs = parser.parse_args(), []
    for description, text in islice(drawn(Random(args.seed)), args.mutants):
        with tempfile.TemporaryDirectory() as scratch:
            (target := Path(scratch, "mutant.py")).write_text(text)
            empty = heal(target, Path(scratch, "empty"), "check")
            if (row := empty.outcome[0]) == "defective":
                taught = heal(target, shutil.copytree(args.home, Path(scratch, "taught")), "check")
                pairs.append((empty, taught))
                row = f"{len(taught.report['lessons'])} lessons, {empty.counts['first']} → {taught.counts['first']}"
                row += " DIFFERS" * (empty.outcome != taught.outcome)
            print(f"{row:<18} {description}", flush=True)

    print(f"\n{len(pairs)} defective, {sum(bool(taught.report['lessons']) for _, taught in pairs)} with a lesson")
    before, after = (sum(pair[side].counts["first"] for pair in pairs) for side in (0, 1))
    print(f"{MEASURES['first']}: {before} → {after}")
    return int(any(empty.outcome != taught.outcome for empty, taught in pairs))


if __name__ == "__main__":
    sys.exit(main())
