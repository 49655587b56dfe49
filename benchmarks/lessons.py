"""What lessons save on targets that they were not learnt from.

    python benchmarks/lessons.py [--learn FOLDER] [--test FOLDER] [--jobs N] [--keep DIR]

Every target of the first corpus is run in one home. Each defective target of the second is then healed twice: with an
empty home, and with its own copy of that one, so that no tested target learns from another. Exits 1 if a verdict or a
finding differs between the two.
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from aegis.events import JobFinished, JobRequested, PatchVerified
from aegis.jobs import Execute, Executed, Screen, Screened, read_job
from aegis.store import embedded_store
from corpus import CORPUS

MEASURES = {
    "first": "jobs to the first failing case",
    "patch": "jobs to the accepted patch",
    "search": "of those, red's and blue's",
    "cases": "cases to the first failing one",
    "tried": "cases that red ran",
    "drafts": "drafts that blue ran",
    "wait": "seconds to the first failing case",
    "seconds": "seconds to the accepted patch",
}


@dataclass
class Healed:
    report: dict
    diff: bytes
    counts: dict[str, float]

    @property
    def outcome(self) -> tuple:
        return self.report["verdict"], sorted(finding["id"] for finding in self.report["findings"])


def heal(target: Path, home: Path, verb: str = "heal") -> Healed:
    command = [sys.executable, "-m", "aegis_cli", verb, str(target), "--json", "--device", "cpu", "--out", str(home)]
    done = subprocess.run(command, env=os.environ | {"AEGIS_HOME": str(home)}, capture_output=True, check=False)
    if not done.stdout:
        sys.exit(f"{target}: {done.stderr.decode()}")
    report = json.loads(done.stdout)
    diff = Path(report["patch"]).read_bytes() if report["patch"] else b""
    return Healed(report, diff, asyncio.run(count(home, report["run"])))


async def count(home: Path, run: str) -> dict[str, float]:
    """Every job counts, the oracle's and the gate's too."""
    counts, failed = dict.fromkeys(MEASURES, 0), False
    with embedded_store(home) as store:
        records = await store.log.read(run)
        answers = {record.cause: record.event for record in records if isinstance(record.event, JobFinished)}
        for record in records:
            if isinstance(record.event, PatchVerified):
                break
            if not isinstance(record.event, JobRequested):
                continue
            job = read_job(await store.blobs.get(record.event.job))
            answer, seconds = await store.blobs.get(answers[record.id].answer), answers[record.id].seconds
            counts["patch"] += 1
            counts["search"] += record.author in ("red", "blue")
            counts["first"] += not failed
            counts["wait"] += seconds * (not failed)
            counts["seconds"] += seconds
            if isinstance(job, Screen):
                counts["drafts"] += len(Screened.model_validate_json(answer).outcomes)
            for outcome in Executed.model_validate_json(answer).outcomes if isinstance(job, Execute) else ():
                counts["cases"] += not failed
                counts["tried"] += record.author == "red"
                failed = failed or bool(outcome.symptoms)
    return counts


def targets(folder: Path, *, defective_only: bool) -> list[Path]:
    expected = json.loads((folder / "expected.json").read_text())
    names = (name for name, entry in expected.items() if entry.get("defective", True) or not defective_only)
    return [folder / "targets" / f"{name}.py" for name in names]


def measure(args: argparse.Namespace, scratch: Path) -> int:
    learnt = scratch / "learnt"
    if not learnt.exists():
        for target in targets(args.learn, defective_only=False):
            print(f"learning from {target.stem}: {heal(target, learnt).report['verdict']}", flush=True)

    def both(target: Path) -> tuple[Healed, Healed]:
        empty, taught = (Path(tempfile.mkdtemp(prefix=f"{target.stem}-", dir=scratch)) for _ in range(2))
        return heal(target, empty), heal(target, shutil.copytree(learnt, taught, dirs_exist_ok=True))

    tested, pairs = targets(args.test, defective_only=True), []
    print(f"\n{'target':<26} {'verdict':<10} lessons {''.join(f'{name:>12}' for name in MEASURES)}")
    with ThreadPoolExecutor(args.jobs) as pool:
        for target, (empty, taught) in zip(tested, pool.map(both, tested), strict=True):
            pairs.append((empty, taught))
            row = "".join(f"{empty.counts[name]:.0f} → {taught.counts[name]:.0f}".rjust(12) for name in MEASURES)
            note = "  DIFFERS" if empty.outcome != taught.outcome else "  another patch" * (empty.diff != taught.diff)
            print(
                f"{target.stem:<26} {taught.outcome[0]:<10} {len(taught.report['lessons']):>7} {row}{note}", flush=True
            )

    for title, some in (("all", pairs), ("those with a lesson", [p for p in pairs if p[1].report["lessons"]])):
        print(f"\n{title}: {len(some)} targets")
        for name, words in MEASURES.items() if some else ():
            before, after = (sum(pair[side].counts[name] for pair in some) for side in (0, 1))
            print(f"  {words:<34} {before:>5.0f} → {after:<5.0f} {after / before - 1:+.0%}")
    return int(any(empty.outcome != taught.outcome for empty, taught in pairs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--learn", type=Path, default=CORPUS)
    parser.add_argument("--test", type=Path, default=CORPUS / "unseen")
    parser.add_argument("--jobs", type=int, default=1, help="tested targets at a time")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the homes here, and reuse what was learnt")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return measure(args, args.keep or Path(scratch))


if __name__ == "__main__":
    sys.exit(main())
