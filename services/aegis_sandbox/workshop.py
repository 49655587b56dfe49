"""The workers of one run, kept warm from job to job, and the jobs that they do."""

import itertools
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from aegis.cases import Case, Contract
from aegis.errors import BadInput, CannotCheck
from aegis.jobs import Arm, Built, Execute, Executed, Fetch, Fetched, Screen, Screened
from aegis.model import sha256
from aegis.observations import OUT_OF_TIME, Compiled, Device, Outcome
from aegis.sources import Source
from aegis_sandbox.lane import Lane
from aegis_sandbox.link import Jail, Link, Trouble
from aegis_sandbox.messages import Locate, Located, Role

T = TypeVar("T")

MAX_LANES = 4
# After this many workers have died or trapped the GPU, the rest of a job is skipped. A timeout counts for all.
MAX_DEATHS = 3
# Another lane must import the target and warm its own caches, which a few cases do not repay.
CASES_PER_LANE = 12


class Workshop:
    def __init__(self, jail: Jail, run: str, original: Source, blobs: dict[str, bytes]) -> None:
        self.jail = jail
        self.original = original
        self.blobs = blobs  # the contents of every source that a job has named
        self._run = run
        self._width = min(len(os.sched_getaffinity(0)), MAX_LANES)
        self._links: dict[tuple[Role, str, int], Link] = {}
        self._scratches: set[str] = set()
        self._futile: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._contract: Contract | None = None

    def contract(self) -> Contract:
        if self._contract is None:
            self.link("cpu", self.original, 0).start()
            try:
                self._contract = self.link("reference", self.original, 0).loaded().contract
            except Trouble as trouble:
                raise (CannotCheck if trouble.exit or trouble.out_of_memory else BadInput)(str(trouble)) from None
        assert self._contract is not None
        return self._contract

    def fetch(self, job: Fetch) -> Fetched:
        """Leaves the files' contents in `blobs`."""
        worker = self.link("reference", self.original, 0)
        try:
            located, buffers = worker.ask("reading a library", Locate(paths=job.paths), Located)
        except Trouble as trouble:
            raise CannotCheck(str(trouble)) from None
        self.blobs |= {sha256(data): data for data in map(bytes, buffers)}
        return Fetched(installed={n: file for n, file in located.installed.items() if file.original in self.blobs})

    def execute(self, job: Execute) -> Executed:
        source = job.source or self.original
        self._retire(keep=source)
        if job.fresh or job.guarded:
            lane = self._lane(source, job.device, 0)
            lane.candidate.stop()
        if job.guarded:
            return Executed(outcomes=tuple(self._attempt(lane, lane.run_guarded, case, []) for case in job.cases))
        troubles: list[Trouble] = []

        def run(number: int, case: Case) -> Outcome:
            # A search for a known fault earns no verdict, and its cases carry the effort that showed the fault.
            lane = replace(self._lane(source, job.device, number), thorough=job.until is None)
            outcome = self._attempt(lane, lane.run, case, troubles)
            if outcome.raw_cuda and outcome.status == "skipped" and job.device != self.jail.device == "cuda":
                lane = self._lane(source, "cuda", number)
                return self._attempt(lane, lane.run, case, troubles).model_copy(update={"raw_cuda": True})
            return outcome

        def found(outcome: Outcome) -> bool:
            return outcome.primary is not None and outcome.primary.key == job.until

        lanes = 1 + len(job.cases) // CASES_PER_LANE
        return Executed(outcomes=tuple(self._in_order(run, job.cases, found, lanes)))

    def screen(self, job: Screen) -> Screened:
        def run(number: int, source: Source) -> tuple[Outcome, ...]:
            outcomes: list[Outcome] = []
            troubles: list[Trouble] = []
            with self.borrowed("cpu", source, number) as candidate:
                lane = Lane(self.link("reference", self.original, number), candidate, self.contract(), "cpu", Counter())
                for case in job.cases:
                    outcomes.append(self._attempt(lane, lane.run, case, troubles))
                    if not job.promising(outcomes[0]):
                        break
            return tuple(outcomes)

        def cured(outcomes: tuple[Outcome, ...]) -> bool:
            return job.promising(outcomes[0]) and all(outcome.passed for outcome in outcomes)

        return Screened(outcomes=tuple(self._in_order(run, job.sources, cured, len(job.sources))))

    def compile(self, source: Source, cases: Sequence[Case]) -> Built:
        def build(number: int, case: Case) -> Sequence[Compiled]:
            try:
                return self._lane(source, "cpu", number).build(case)
            except Trouble as trouble:
                raise CannotCheck(f"Compiling for {case} failed: {trouble}") from None

        self._retire(keep=source)
        built = self._in_order(build, cases, lambda _: False, len(cases))
        return Built(kernels=tuple(itertools.chain.from_iterable(built)))

    def link(self, role: Role, source: Source, number: int) -> Link:
        name = source.digest
        with self._lock:
            if (role, name, number) not in self._links:
                # Workers of one source share a folder, and so a compile cache. The reference has its own.
                scratch = f"{self._run}-{'reference' if role == 'reference' else name[:16]}"
                files = {path: self.blobs[digest] for path, digest in source.files.items()}
                self._scratches.add(scratch)
                self._links[role, name, number] = Link(self.jail, role, source.target, files, scratch, source.installed)
            return self._links[role, name, number]

    def timers(self, arms: Sequence[Arm]) -> list[Link]:
        """A worker for each arm. Any other that an earlier timing left running is stopped."""
        # A worker that has timed a candidate has lost the reference, so the two are numbered apart.
        places = ((arm.source or self.original, -1 - n if arm.reference else n) for n, arm in enumerate(arms))
        links = [self.link("timer", source, number) for source, number in places]
        for (role, _, _), link in list(self._links.items()):
            if role == "timer" and link not in links:
                link.stop()
        return links

    @contextmanager
    def borrowed(self, role: Role, source: Source, number: int) -> Iterator[Link]:
        link = self.link(role, source, number)
        try:
            yield link
        finally:
            link.stop()

    def close(self) -> None:
        with self._lock:
            for link in self._links.values():
                link.close()
            for scratch in self._scratches:
                self.jail.server.discard(scratch)

    def _lane(self, source: Source, device: Device, number: int) -> Lane:
        reference, candidate = self.link("reference", self.original, number), self.link(device, source, number)
        return Lane(reference, candidate, self.contract(), device, self._futile)

    def _retire(self, keep: Source) -> None:
        """Stops the candidates of other sources, which bounds the memory of a long heal."""
        for (role, other, _), link in list(self._links.items()):
            if role != "reference" and other != keep.digest:
                link.stop()

    def _attempt(self, lane: Lane, step: Callable[[Case], Outcome], case: Case, troubles: list[Trouble]) -> Outcome:
        if time.monotonic() >= self.jail.deadline:
            reason = f"{OUT_OF_TIME} (see --budget)"
        elif len(troubles) >= MAX_DEATHS or any(trouble.slow for trouble in troubles):
            reason = str(troubles[-1])
        else:
            try:
                outcome = step(case)
            except Trouble as trouble:
                reason = str(trouble)
                if trouble.exit:
                    troubles.append(trouble)
            else:
                if "illegal memory access" in outcome.signature:
                    troubles.append(Trouble("the GPU had trapped on earlier cases, and each trap costs a process"))
                return outcome
        return Outcome(case=case, device=lane.device, status="skipped", note=reason)

    def _in_order(
        self, work: Callable[[int, Any], T], items: Sequence[Any], enough: Callable[[T], bool], lanes: int
    ) -> list[T]:
        """The results that one lane would give, up to the first that is enough, from several at once."""
        self.contract()  # Before the lanes race to read it.
        results: dict[int, T] = {}
        pending, last = iter(range(len(items))), len(items)

        def drain(number: int) -> None:
            nonlocal last
            while (index := next(pending, last)) < last:
                results[index] = work(number, items[index])
                if enough(results[index]):
                    with self._lock:
                        last = min(last, index + 1)

        width = max(min(lanes, self._width), 1)
        with ThreadPoolExecutor(width) as pool:
            list(pool.map(drain, range(width)))
        return [results[index] for index in range(last)]
