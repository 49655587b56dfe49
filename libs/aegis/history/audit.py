"""Auditing a log, in one pass that holds only the runs still open.

1. No sequence is skipped, and each event matches its digest and comes from a service that may write it.
2. Each event's cause is earlier in its run, with the digest that the event recorded.
3. Each blob that an event needs is there, and matches its name.
4. Each seal is signed by a trusted key, and lists exactly the events before it.
5. Each seal that the attestor kept a copy of is still in the log.
"""

from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey

from aegis.attestation.seal import Prefix, Seal, copy_path, names_key, signed_by
from aegis.blobs import BlobReader
from aegis.errors import Corrupted, Rejected
from aegis.events import Curated, FleetRequested, RunEnded, RunRequested
from aegis.history.references import References
from aegis.log import Damage, Entry, LogReader, Record, trusted
from aegis.log.ids import END_ID, FIRST_IDS
from aegis.verdicts import in_time

MAX_PROBLEMS = 20


@dataclass(frozen=True)
class Trust:
    keys: Sequence[EllipticCurvePublicKey] = ()
    complete: bool = False  # whether a seal by any other key is forged, or only unchecked
    copies: Path | None = None


@dataclass
class Audit:
    events: int = 0
    runs: int = 0
    seals_verified: int = 0
    seals_unchecked: int = 0  # their contents were checked, but no key was at hand for their signatures
    copies: int = 0
    unfinished: int = 0
    late: int = 0  # events that came after their run was sealed, and so count for nothing
    problems: list[Damage] = field(default_factory=list)  # the earliest, and one for each event

    def add(self, problem: Damage) -> None:
        if not (problem.id and any((known.run, known.id) == (problem.run, problem.id) for known in self.problems)):
            self.problems = sorted([*self.problems, problem], key=lambda damage: damage.sequence)[:MAX_PROBLEMS]


@dataclass(frozen=True)
class _Seen:
    sequence: int
    digest: str


async def audit(log: LogReader, blobs: BlobReader, trust: Trust) -> Audit:
    return await _Auditor(log, References(blobs), trust).run()


async def audit_run(entries: Iterable[Entry], blobs: BlobReader, keys: Sequence[EllipticCurvePublicKey]) -> Audit:
    """Of one run, up to its end."""
    return await audit(_Listed(entries), blobs, Trust(keys))


async def settled(entries: Iterable[Entry]) -> list[Record]:
    """The records of one run that its result rests on. Raises unless they pass all of an audit that needs no key."""
    run = _Listed(entries)
    if problems := (await _Auditor(run, None, Trust()).run()).problems:
        raise Corrupted(problems[0].message)
    return in_time(list(map(trusted, run.entries)))


class _Listed:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = list(entries)
        del self.entries[
            next((n for n, entry in enumerate(self.entries, 1) if entry.id == END_ID), len(self.entries)) :
        ]

    async def replay(self, run: str | None = None, after: int = 0) -> AsyncGenerator[Entry, None]:
        for entry in self.entries:
            yield entry

    async def faults(self) -> list[str]:
        return []


class _Auditor:
    def __init__(self, log: LogReader, references: References | None, trust: Trust) -> None:
        self._log = log
        self._references = references
        self._trust = trust
        self._open: dict[str, dict[str, _Seen]] = {}
        # Listed first: a copy is made after its seal is stored, so each of these must turn up.
        self._copies = {path.stem for path in trust.copies.glob("*.json")} if trust.copies else set()
        self._found = Audit(copies=len(self._copies))
        self._sequence = 0

    async def run(self) -> Audit:
        async for entry in self._log.replay():
            self._sequence = entry.sequence
            await self._check(entry.readable() if isinstance(entry, Record) else entry)
        for run in sorted(self._copies):
            self._miss_seal(run)
        for fault in await self._log.faults():
            self._found.add(Damage(self._sequence, "", "", fault))
        self._found.unfinished = len(self._open)
        return self._found

    async def _check(self, entry: Entry) -> None:
        if isinstance(entry, Damage):
            self._found.add(entry)
            return
        self._found.events += 1
        self._found.runs += entry.id in FIRST_IDS
        earlier = self._open[entry.run] if entry.run in self._open else await self._recall(entry)
        self._check_cause(entry, earlier)
        if self._references:
            await self._check_blobs(entry, self._references)
        if END_ID in earlier:
            self._found.late += 1
        elif isinstance(entry.event, RunEnded):
            self._open.pop(entry.run, None)
            self._check_seal(entry, entry.event, earlier)
        else:
            earlier[entry.id] = _Seen(entry.sequence, entry.digest)
            self._open[entry.run] = earlier

    async def _check_blobs(self, record: Record, references: References) -> None:
        try:
            async for _ in references.unseen(record):
                pass
        except Corrupted as error:
            self._found.add(record.damage(f"needs a blob that is damaged. {str(error).rstrip('.')}"))

    async def _recall(self, record: Record) -> dict[str, _Seen]:
        """What came before in a run that is no longer held."""
        entries = [] if record.id in FIRST_IDS else [entry async for entry in self._log.replay(record.run)]
        before = (entry for entry in entries if isinstance(entry, Record) and entry.sequence < record.sequence)
        return {entry.id: _Seen(entry.sequence, entry.digest) for entry in before}

    def _check_cause(self, record: Record, earlier: dict[str, _Seen]) -> None:
        first = isinstance(record.event, RunRequested | FleetRequested | Curated)
        kinds = (first, record.cause is None, isinstance(record.event, RunEnded))
        if kinds != (record.id in FIRST_IDS, record.id in FIRST_IDS, record.id == END_ID):
            self._found.add(record.damage(f"is forged: no {record.type} has this id and cause"))
        elif record.cause is not None:
            self._expect(record.run, record.cause, record.cause_digest, earlier, f"event {record.id}")

    def _check_seal(self, end: Record, ended: RunEnded, earlier: dict[str, _Seen]) -> None:
        if self._trust.copies and end.run in self._copies:
            self._copies.remove(end.run)
            if (copy := self._copy(end.run)) != ended.seal:
                self._compare_with_copy(end.run, copy, earlier)
                self._found.add(end.damage("is forged, or the attestor's copy of its seal is: they differ"))
        try:
            seal = Seal.claimed(ended.seal)
        except Rejected as error:
            self._found.add(end.damage(f"is forged: {error}"))
            return
        if signed_by(ended.seal, self._trust.keys):
            self._found.seals_verified += 1
        elif self._trust.complete or names_key(ended.seal, self._trust.keys):
            self._found.add(end.damage("is forged: no trusted key signed its seal"))
        else:
            self._found.seals_unchecked += 1
        if (seal.run, seal.verdict, list(seal.events)[-1:]) != (end.run, ended.verdict, [end.cause]):
            self._found.add(end.damage("was changed: its seal has another run, verdict or cause"))
        self._compare(end.run, seal, earlier, "the run's seal")

    def _compare(self, run: str, seal: Seal, earlier: dict[str, _Seen], witness: str) -> None:
        for event_id, digest in seal.events.items():
            self._expect(run, event_id, digest, earlier, witness)
        sealed = [(earlier[event_id].sequence, event_id) for event_id in seal.events if event_id in earlier]
        for place, expected in zip(sorted(sealed), sealed, strict=True):
            if place != expected:
                self._found.add(Damage.at(place[0], run, place[1], f"was moved: {witness} has it elsewhere"))
                break
        first, last = min(sealed, default=(0,))[0], max(sealed, default=(0,))[0]
        if seal.prefix:
            before = [(event_id, seen.digest) for event_id, seen in earlier.items() if seen.sequence < first]
            if Prefix.of(before) != seal.prefix:
                problem = f"its first {seal.prefix.count:,} events are not those of {witness}"
                self._found.add(Damage(first, run, "", f"Run {run} was changed: {problem}."))
            earlier = {event_id: seen for event_id, seen in earlier.items() if seen.sequence >= first}
        for event_id, seen in earlier.items():
            if seen.sequence > last:
                self._found.late += 1
            elif event_id not in seal.events:
                self._found.add(Damage.at(seen.sequence, run, event_id, f"is forged: {witness} does not list it"))

    def _expect(self, run: str, event_id: str, digest: str | None, earlier: dict[str, _Seen], witness: str) -> None:
        if (seen := earlier.get(event_id)) is None:
            message = Damage.at(0, run, event_id, f"is missing: {witness} names it").message
            self._found.add(Damage(self._sequence, run, event_id, message))
        elif seen.digest != digest:
            problem = f"was changed: its digest is {seen.digest}, and {witness} recorded {digest}"
            self._found.add(Damage.at(seen.sequence, run, event_id, problem))

    def _miss_seal(self, run: str) -> None:
        if run in self._open:
            self._compare_with_copy(run, self._copy(run), self._open[run])
        what = f"The end of run {run}" if run in self._open else f"Run {run}"
        self._found.add(Damage(self._sequence, run, END_ID, f"{what} is missing: the attestor has a copy of its seal."))

    def _compare_with_copy(self, run: str, copy: str, earlier: dict[str, _Seen]) -> None:
        try:
            self._compare(run, Seal.claimed(copy), earlier, "the attestor's copy of the seal")
        except Rejected:
            self._found.add(Damage(self._sequence, run, "", f"The attestor's copy of the seal of {run} is damaged."))

    def _copy(self, run: str) -> str:
        assert self._trust.copies
        return copy_path(self._trust.copies, run).read_text(errors="replace")
