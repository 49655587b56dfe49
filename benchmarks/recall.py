"""Times recall among 10,000 lessons and among 100,000, in turns.

    python benchmarks/recall.py [--postgres URL URL]

Lessons are drawn at random from one vocabulary, so ten times as many fire in the larger store. A recall is what a
service waits for: a look at the log's end, the query, and reading the lessons. The URLs are of two empty databases.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

from aegis.events import LessonsAdded
from aegis.lessons import Evidence, Lesson, Repair
from aegis.log import Record
from aegis.log.ids import CURATION_ID, new_run_id
from aegis.settings import Settings
from aegis.store import embedded_store
from aegis_knowledge.library import Library, lesson_list

SIZES = (10_000, 100_000)
BATCH = 10_000
SUBSTRATES = ("sm_89", "sm_90", "sm_100")
VOCABULARY = [f"fault:w{number}" for number in range(60)]
FACTS = 10
RECALLS = 300


def draw(rng: Random, number: int) -> Lesson:
    substrate, trigger = rng.choice(SUBSTRATES), tuple(rng.sample(VOCABULARY, rng.randint(2, 4)))
    seen = Evidence(run="a", event="a", digest="0" * 64, facts=(f"on:{substrate}", *trigger), imported=True)
    axes = {"layer": "L0", "substrate": substrate, "framework": "triton", "subject": "race"}
    action = Repair(rule=f"rule-{number}")
    return Lesson(
        title=f"Lesson {number}", trigger=trigger, action=action, status="canonical", evidence=(seen,), **axes
    )


async def fill(library: Library, size: int) -> None:
    rng, store = Random(size), library.store
    for start in range(0, size, BATCH):
        lessons = lesson_list().dump_json([draw(rng, number) for number in range(start, start + BATCH)])
        added = LessonsAdded(lessons=await store.blobs.put(lessons), count=BATCH)
        await store.log.append(Record.of(new_run_id(), CURATION_ID, added, None))
        await library.catch_up()
    assert await library.counts() == {"canonical": size}


async def measure(libraries: list[Library]) -> None:
    for library, size in zip(libraries, SIZES, strict=True):
        await fill(library, size)
    rng, seconds, found = Random(0), [[], []], [0, 0]
    for _ in range(RECALLS):
        facts = [f"on:{rng.choice(SUBSTRATES)}", *rng.sample(VOCABULARY, FACTS)]
        for side in rng.sample(range(2), 2):
            start = time.perf_counter()
            (hints,) = await libraries[side].recall([facts], ["repair"])
            seconds[side].append(time.perf_counter() - start)
            found[side] += len(hints)
    small, large = map(statistics.median, seconds)
    for size, median, count in zip(SIZES, (small, large), found, strict=True):
        print(f"{size:>7} lessons: median {median * 1e3:.2f} ms, {count / RECALLS:.1f} recalled each time")
    print(f"ratio: {large / small:.2f}× (target: at most 3×)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--postgres", nargs=2, metavar="URL", default=(None, None))
    with ExitStack() as stack:
        libraries = []
        for url in parser.parse_args().postgres:
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            settings = Settings(home=home, nats_url=url and "nats://unused.invalid", database_url=url)
            libraries.append(stack.enter_context(closing(Library(stack.enter_context(embedded_store(home)), settings))))
        asyncio.run(measure(libraries))


if __name__ == "__main__":
    main()
