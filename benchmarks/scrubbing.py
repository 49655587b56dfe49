"""Scores the scrubber on labelled lines, and measures its time against length on hostile ones.

    python benchmarks/scrubbing.py [--cases FILE.jsonl] [--kib 32]

A case is `{"text": ..., "must_remove": [...], "must_keep": [...]}`. Each hostile line is timed at `--kib` and at eight
times that. Exits 1 if a case fails, or if the longer line costs over twice as much a character.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from aegis_knowledge.scrubbing import scrub, scrub_stream

LOG = Path(__file__).parent.parent / "tests/fleet/logs/job-01.log"
GROWTH = 8
MAX_SLOWDOWN = 2  # a character; quadratic time would give GROWTH
# Each almost matches a rule, or matches one as often as it can.
UNITS = [
    *(
        "a",
        "1",
        " ",
        "a.",
        "1.",
        "a-",
        "a--",
        "a1-",
        "a_",
        "a:",
        "1:",
        "::",
        "ab:",
        "a@",
        "d'",
        "\\",
        '"',
        "aB3",
        "%40",
    ),
    *("://", "://a:", "/home/", "password=", 'token="', "password ", "host=a,", "node ", "--a", "eyJ", "arn:aws:"),
    *("\x1b[0m", "<ip-1>", "10.0.0.1 ", "-----BEGIN A-----", "login ", "guid"),
]


def repeated(unit: str, length: int) -> str:
    return unit * (length // len(unit))


def different_hosts(length: int) -> str:
    return "".join(f"host=a-{number:06} " for number in range(length // 14))


def learned_prefixes(length: int) -> str:
    return "".join(f"host=a{'-a' * words}1 " for words in range(15)) + repeated("a-", length)


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def score(path: Path) -> bool:
    cases = [json.loads(line) for line in path.read_text().splitlines()]
    streamed = scrub_stream(case["text"] + "\n" for case in cases)
    passed = 0
    for case, in_stream in zip(cases, streamed, strict=True):
        outputs = (scrub(case["text"]), in_stream)
        leaked = [value for value in case["must_remove"] if any(value in output for output in outputs)]
        lost = [value for value in case["must_keep"] if any(value not in output for output in outputs)]
        passed += not (leaked or lost)
        if leaked or lost:
            print(f"leaked {leaked} and lost {lost} in: {case['text']}")
    print(f"{passed} of {len(cases)} cases pass, both alone and as one stream")
    return passed == len(cases)


def is_linear(length: int) -> bool:
    lines = {repr(unit): partial(repeated, unit) for unit in UNITS}
    lines |= {"different hosts": different_hosts, "learned prefixes": learned_prefixes}
    worst = 0.0
    for name, line in lines.items():
        short, long = (seconds(partial(scrub, line(size))) / size for size in (length, length * GROWTH))
        worst = max(worst, long / short)
        print(f"{name:24} {short * 1e6:5.1f} then {long * 1e6:5.1f} µs a character")
    print(f"At {GROWTH} times the length, a character costs at most {worst:.2f} times as much ({len(lines)} lines)")
    return worst <= MAX_SLOWDOWN


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--kib", type=int, default=32)
    arguments = parser.parse_args()
    correct = score(arguments.cases) if arguments.cases else True
    log = LOG.read_text().splitlines(keepends=True) * 20
    speed = sum(map(len, log)) / 1024 / seconds(lambda: list(scrub_stream(log)))
    print(f"An NCCL log streams at {speed:.0f} KiB a CPU second")
    sys.exit(not (is_linear(arguments.kib * 1024) and correct))


if __name__ == "__main__":
    main()
