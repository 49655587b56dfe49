"""Kills services and servers under load, and checks that nothing acknowledged is lost or doubled.

    python benchmarks/chaos.py [--kills 50] [--nodes 1|3] [--seed N]

Real checks and heals go through the gateway while a writer appends flat out. With three nodes, the log's leader is
also killed for good half way, and its disk is erased. Exits 1 if any promise is broken.
"""

import argparse
import asyncio
import itertools
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from aegis.errors import Unavailable
from aegis.events import CancelRequested, EffectRecorded
from aegis.history.audit import Trust, audit
from aegis.jetstream import streams
from aegis.jetstream.blobs import ObjectBlobs
from aegis.jetstream.connection import Connection
from aegis.jetstream.log import JetStreamLog
from aegis.log import Record, trusted
from aegis.log.ids import CANCEL_ID, REQUEST_ID
from aegis.report import Report
from aegis_attestor.keys import signing_key
from deployment import Nats, Postgres, Stack, desk_of, example, settings_of

WORK = [
    ("heal", "scale_shift.py", "healed"),
    ("check", "column_sum.py", "clean"),
    ("check", "scale_shift.py", "defective"),
]
WRITER_EVENTS = 200  # in each of the writer's runs
ELECTION_SECONDS = 120
SETTLE_SECONDS = 300


@dataclass
class Ledger:
    """What clients were told."""

    acknowledged: dict[tuple[str, str], tuple[int, str]] = field(default_factory=dict)
    expected: dict[str, str] = field(default_factory=dict)
    broken: list[str] = field(default_factory=list)
    calm: bool = False

    def note(self, record: Record) -> Record:
        self.acknowledged[record.run, record.id] = (record.sequence, record.digest)
        return record


async def submit_and_watch(stack: Stack, ledger: Ledger, mode: str, name: str, verdict: str) -> None:
    async with desk_of(stack) as desk:
        await desk.runs(limit=1)
        while not ledger.calm:
            run = await desk.submit(example(mode, name))
            ledger.expected[run] = verdict
            records = [ledger.note(trusted(entry)) async for entry in desk.watch(run)]
            if len({record.id for record in records}) < len(records):
                ledger.broken.append(f"the watch of {run} repeated an event")
            if (report := Report.of(name, records)).verdict != verdict:
                ledger.broken.append(f"{run} was {report.verdict}, not {verdict}: {report.message}")


async def write(connection: Connection, ledger: Ledger) -> None:
    log, submission = JetStreamLog(connection), example("check", "column_sum.py")
    await submission.store(ObjectBlobs(connection))

    async def append(record: Record, historic: bool = False) -> Record:
        while True:
            with suppress(Unavailable):
                return ledger.note(await log.append(record, historic=historic))

    for run in (f"writer-{number}" for number in itertools.count()):
        request = await append(Record.of(run, REQUEST_ID, submission.request(), None), historic=True)
        for number in range(WRITER_EVENTS):
            await append(Record.of(run, f"gateway.effect.{number}", EffectRecorded(value=number), request))
        await append(Record.of(run, CANCEL_ID, CancelRequested(), request))
        ledger.expected[run] = "inconclusive"
        async for entry in log.follow(run):
            if entry.id.startswith("attestor.end"):
                break
        if ledger.calm:
            return


async def log_leader(connection: Connection) -> int:
    """The node's index, as soon as there is one. Its followers may still be catching up."""
    async with asyncio.timeout(ELECTION_SECONDS):
        while True:
            with suppress(Unavailable):
                info = await connection.call(lambda: connection.js.stream_info(streams.LOG))
                if info.cluster.leader:
                    return int(info.cluster.leader.rpartition("-")[2])
            await asyncio.sleep(0.1)


async def wreck(stack: Stack, nats: Nats, postgres: Postgres, connection: Connection, args) -> Counter[str]:
    rng, kills, nodes = random.Random(args.seed), Counter(), list(nats.nodes)
    # Dealt like cards, so that even a short run hits many different victims.
    deck: list[str] = []
    await asyncio.sleep(1)
    for number in range(args.kills):
        if args.nodes > 1 and number == args.kills // 2:
            index = await log_leader(connection)
            nodes.pop(index).kill()
            shutil.rmtree(nats.store(index))
            kills["a node, for good"] += 1
        deck = deck or rng.sample(names := [*stack.services, "postgres", "nats", "nats", "nats"], len(names))
        name = deck.pop()
        victim = rng.choice({"nats": nodes, "postgres": [postgres.process], **stack.services}[name])
        await asyncio.sleep(rng.uniform(0.2, 3))
        victim.check()  # Nothing may die by itself.
        victim.kill()
        kills[name] += 1
        await asyncio.sleep(rng.uniform(0, 1))
        await asyncio.to_thread(victim.start)
    return kills


async def inspect(stack: Stack, connection: Connection, ledger: Ledger) -> None:
    log, folder = JetStreamLog(connection), stack.home("attestor") / "attestor"
    records = [trusted(entry) async for entry in log.replay()]
    stored = {(record.run, record.id): (record.sequence, record.digest) for record in records}
    lost = [key for key, value in ledger.acknowledged.items() if stored.get(key) != value]
    ends = Counter(record.run for record in records if record.type == "RunEnded")
    misended = [run for run in {record.run for record in records} | ledger.expected.keys() if ends[run] != 1]
    trust = Trust([signing_key(folder).public_key()], complete=True, copies=folder / "nats-seals")
    found = await audit(log, ObjectBlobs(connection), trust)
    counts = {"lost": len(lost), "doubled": len(records) - len(stored), "runs not ended exactly once": len(misended)}
    print(f"events: {len(records)} stored, {len(ledger.acknowledged)} acknowledged to a client")
    print(f"runs: {dict(Counter(ledger.expected.values()))} (the inconclusive are the writer's, which it cancels)")
    print(", ".join(f"{name}: {count}" for name, count in counts.items()))
    print(f"audit: {len(found.problems)} problems, {found.seals_verified} seals verified")
    ledger.broken += [f"{name}: {count}" for name, count in counts.items() if count]
    ledger.broken += [problem.message for problem in found.problems]


async def storm(stack: Stack, nats: Nats, postgres: Postgres, args) -> list[str]:
    ledger, start = Ledger(), time.monotonic()
    async with Connection.open(settings_of(nats)) as connection:
        async with asyncio.timeout(None) as limit, asyncio.TaskGroup() as load:
            for work in WORK:
                load.create_task(submit_and_watch(stack, ledger, *work))
            load.create_task(write(connection, ledger))
            kills = await wreck(stack, nats, postgres, connection, args)
            ledger.calm = True
            limit.reschedule(asyncio.get_running_loop().time() + SETTLE_SECONDS)
        await asyncio.to_thread(stack.wait_ready)
        print(f"kills in {time.monotonic() - start:.0f} s: {dict(sorted(kills.items()))}")
        await inspect(stack, connection, ledger)
    return ledger.broken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--nodes", type=int, choices=(1, 3), default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder in which to leave data and logs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        with Nats(folder, nodes=args.nodes) as nats, Postgres(folder) as postgres:
            database = postgres.create_database("aegis")
            with Stack(folder, nats, database, env={"AEGIS_ACK_SECONDS": "3"}, device="cpu") as stack:
                broken = asyncio.run(storm(stack, nats, postgres, args))
    print("\n".join(f"BROKEN: {promise}" for promise in broken) or "Every promise held.")
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())
