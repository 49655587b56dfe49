"""How smooth the cockpit stays with a long list of runs, and with one long run.

    python benchmarks/smoothness.py [--runs 10000] [--events 10000]

A real `aegis ui` serves a Chromium with no GPU. The events are those of a heal on an H100, repeated. Each motion moves
once a frame, and the gaps between frames are measured in the page. Exits 1 if a target is missed.
"""

import argparse
import asyncio
import itertools
import lzma
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from playwright.sync_api import Page, expect

from aegis.events import JobFinished, PatchVerified
from aegis.history import transfer
from aegis.history.audit import Trust
from aegis.log import Record
from aegis.log.sqlite import SqliteLog
from aegis.runtime.driver import Driver
from aegis.settings import Settings
from aegis.store import embedded_store
from aegis_attestor.service import Attestor

sys.path.extend(str(Path(__file__).resolve().parent.parent / folder) for folder in ("tests", "deploy"))
from cockpit.rig import H100_EXPORT, H100_RUN, Tab, Ui, chromium

# At 60 Hz: 19 frames of 20 come no more than one late.
FRAME_MS = 34
ANSWER_MS, OPEN_MS = 500, 3000
FRAMES = 300
LIVE_EVENTS, LIVE_PER_SECOND = 500, 100
LONG = "long"

MOTION = """async ([kind, frames]) => {
    const list = document.querySelector("[role=listbox]"), slider = document.querySelector("[type=range]");
    const move = {
        scroll: (share) => list.scrollTo(0, share * list.scrollHeight),
        drag: (share) => {
            const value = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value");
            value.set.call(slider, Math.ceil(share * slider.max));
            slider.dispatchEvent(new Event("input", { bubbles: true }));
        },
        watch: () => {},
    }[kind];
    const times = [];
    for (let frame = 1; frame <= frames; frame++) {
        times.push(await new Promise(requestAnimationFrame));
        move(frame / frames);
    }
    return times.slice(1).map((time, index) => time - times[index]);
}"""


def copied(run: str, records: Iterable[Record], made: dict[str, Record], suffix: str = "") -> Iterator[Record]:
    """Into another run. `made` has the latest copy of each id, for the causes."""
    for record in records:
        made[record.id] = Record.of(run, record.id + suffix, record.event, made.get(record.cause))
        yield made[record.id]


def short_runs(heal: list[Record], count: int) -> Iterator[Record]:
    """The list reads only a run's first and last events."""
    for number in range(count):
        request = heal[0].event.model_copy(update={"path": f"kernels/op_{number}.py"})
        yield (first := Record.of(f"{number:012x}", heal[0].id, request, None))
        yield Record.of(first.run, heal[-1].id, heal[-1].event, first)


def long_run(heal: list[Record], count: int) -> Iterator[Record]:
    """The heal with its jobs over and over, and so far that the attestor's two events make it `count`."""
    gate = [type(record.event) for record in heal].index(PatchVerified)
    answers = [record for record in heal if isinstance(record.event, JobFinished)]
    jobs = [record for record in heal if any(record.id in (answer.id, answer.cause) for answer in answers)]
    made: dict[str, Record] = {}
    yield from copied(LONG, heal[:gate], made)
    again = itertools.chain.from_iterable(copied(LONG, jobs, dict(made), f"-{turn}") for turn in itertools.count())
    yield from itertools.islice(again, count - gate - 3)
    yield from copied(LONG, [heal[gate]], made)


async def append(home: Path, records: Iterable[Record], pause: float = 0) -> None:
    with closing(SqliteLog(home / "events.sqlite", durable=False)) as log:
        for record in records:
            await log.append(record)
            await asyncio.sleep(pause)


async def prepare(home: Path, runs: int) -> list[Record]:
    with embedded_store(home) as store, lzma.open(H100_EXPORT) as export:
        await transfer.import_lines(export, store.log, store.blobs, Trust())
        heal = await store.log.read(H100_RUN)
        await append(home, short_runs(heal, runs - 2))
    return heal


async def attest(home: Path) -> None:
    with embedded_store(home) as store:
        await Driver(store.log, store.blobs, [Attestor(Settings(home=home)).service()], lambda _: None).conclude(LONG)


class Scores:
    def __init__(self, page: Page) -> None:
        self.page, self.missed = page, False
        self._devtools = page.context.new_cdp_session(page)
        self._devtools.send("Performance.enable")

    def wait(self, what: str, act: Callable[[], object], selector: str, words: str, target_ms: float) -> None:
        start = time.perf_counter()
        act()
        self.page.wait_for_function(
            "([selector, words]) => document.querySelector(selector)?.textContent.includes(words)",
            arg=[selector, words],
        )
        self._tell(what, 1000 * (time.perf_counter() - start), target_ms, "")

    def motion(self, what: str, kind: str) -> None:
        before = self._busy_ms()
        gaps = self.page.evaluate(MOTION, [kind, FRAMES])
        busy = (self._busy_ms() - before) / FRAMES
        elements = self.page.evaluate("document.querySelectorAll('*').length")
        more = f"median {statistics.median(gaps):.0f}, longest {max(gaps):.0f}; work {busy:.1f}; {elements} elements"
        self._tell(f"{what}, 95th percentile frame", statistics.quantiles(gaps, n=20)[-1], FRAME_MS, more)

    def _busy_ms(self) -> float:
        """The CPU time of the page's own thread, which a loaded machine changes less than it does the frames."""
        metrics = self._devtools.send("Performance.getMetrics")["metrics"]
        return next(1000 * metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

    def _tell(self, what: str, ms: float, target_ms: float, more: str) -> None:
        self.missed |= ms > target_ms
        print(f"{what:<62} {ms:5.0f} ms {'≤' if ms <= target_ms else 'OVER'} {target_ms:<5} {more}", flush=True)


def the_list(tab: Tab, scores: Scores, runs: int) -> None:
    page = tab.page
    scores.wait(f"Open {runs:,} runs", partial(tab.visit, "/"), "output", f"{runs:,} runs", OPEN_MS)
    scores.motion("Scroll through them all", "scroll")
    expect(page.get_by_role("option").last).to_contain_text(H100_RUN)
    home = partial(page.get_by_role("listbox").evaluate, "list => list.scrollTo(0, 0)")
    scores.wait("Jump to the other end", home, "[role=listbox]", LONG, ANSWER_MS)
    search = partial(page.get_by_role("searchbox").fill, "op_7.py")
    scores.wait("Search them", search, "[role=listbox]", "op_7.py", ANSWER_MS)


def the_live_run(tab: Tab, scores: Scores, home: Path, rest: list[Record], events: int) -> None:
    so_far = f"{events - len(rest) - 2:,} events"
    scores.wait(f"Open a run at {so_far}", partial(tab.visit, f"/runs/{LONG}"), ".waterfall", so_far, OPEN_MS)
    with ThreadPoolExecutor(1) as writer:  # Playwright holds this thread's event loop.
        arriving = writer.submit(asyncio.run, append(home, rest, 1 / LIVE_PER_SECOND))
        scores.motion(f"Watch up to {LIVE_PER_SECOND} more arrive a second", "watch")
        arriving.result()
        writer.submit(asyncio.run, attest(home)).result()
    expect(tab.page.locator(".page-head")).to_contain_text("healed")


def the_ended_run(tab: Tab, scores: Scores, events: int) -> None:
    page, visit = tab.page, partial(tab.visit, f"/runs/{LONG}")
    scores.wait(f"Open it, ended at {events:,}, on a restarted gateway", visit, ".page-head", "healed", OPEN_MS)
    expect(page.locator(".waterfall")).to_contain_text(f"{events:,} events")
    scores.motion("Scroll its waterfall", "scroll")
    scores.motion("Drag its slider from end to end", "drag")
    fault = page.get_by_role("link", name="Fault").click
    scores.wait("Open its fault", fault, "main", "The lanes of a warp", ANSWER_MS)
    scores.motion("Drag the slider there", "drag")
    trust = page.get_by_role("link", name="Trust").click
    scores.wait("Audit it, in Trust", trust, "main", "A trusted key signed exactly these events", OPEN_MS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--events", type=int, default=10_000)
    args = parser.parse_args()
    if min(args.runs, args.events) < 2 * LIVE_EVENTS:
        parser.error(f"--runs and --events must be at least {2 * LIVE_EVENTS}")
    with tempfile.TemporaryDirectory() as folder:
        heal = asyncio.run(prepare(home := Path(folder, "home"), args.runs))
        records = list(long_run(heal, args.events))
        asyncio.run(append(home, records[:-LIVE_EVENTS]))
        with embedded_store(home) as store:  # as the commands that made so many runs would have
            asyncio.run(store.views.catch_up())
        with Ui(home) as ui, chromium() as browser, Tab(browser, ui) as tab:
            print(f"Chromium {browser.version}")
            scores = Scores(tab.page)
            the_list(tab, scores, args.runs)
            the_live_run(tab, scores, home, records[-LIVE_EVENTS:], args.events)
            tab.page.goto("about:blank")
            ui.stop()
            ui.start()
            the_ended_run(tab, scores, args.events)
    print(*tab.console, sep="\n", end="")
    sys.exit(scores.missed or bool(tab.console))


if __name__ == "__main__":
    main()
