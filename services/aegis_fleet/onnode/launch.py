"""Starts this node's ranks of an all-reduce, and gathers what they print."""

from __future__ import annotations

import json
import os
import select
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

MAX_LOG_BYTES = 2**20
PAUSE_MILLISECONDS = 50


def answer(program: str, ranks: list[dict[str, Any]], settings: dict[str, str], patience: float) -> dict[str, Any]:
    before, deadline = _sent(), time.monotonic() + patience
    environment = {name: value for name, value in os.environ.items() if name != "NCCL_DEBUG_FILE"}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        (script := Path(folder, "rank.py")).write_text(program)
        logs = [Path(folder, f"{number}.log") for number in range(len(ranks))]
        children = []
        for rank, log in zip(ranks, logs):
            child = subprocess.Popen(
                [sys.executable, str(script), json.dumps({**rank, "result": str(log.with_suffix(".json"))})],
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context(log.open("wb")),
                stderr=subprocess.STDOUT,
                env={**environment, **settings},
                cwd=folder,
            )
            stack.callback(child.kill)
            children.append(child)
        # sshd sends no signal when its client leaves, but it closes the pipe. Ranks must not keep GPUs for nobody.
        caller = select.poll()
        caller.register(sys.stdout, select.POLLHUP)
        # Once one rank has failed, the others would only wait for it.
        while (
            None in (codes := [child.poll() for child in children]) and not any(codes) and time.monotonic() < deadline
        ):
            if caller.poll(PAUSE_MILLISECONDS):
                break
        outcomes = [_outcome(code, log) for code, log in zip(codes, logs)]
    return {"ranks": outcomes, "sent": {name: count - before.get(name, 0) for name, count in _sent().items()}}


def _outcome(code: int | None, log: Path) -> dict[str, Any]:
    result = None
    with suppress(OSError, ValueError):
        result = json.loads(log.with_suffix(".json").read_text())
    with log.open("rb") as file:
        return {"exit_code": code, "log": file.read(MAX_LOG_BYTES).decode(errors="replace"), "result": result}


def _sent() -> dict[str, int]:
    with suppress(OSError):
        rows = (line.partition(":") for line in Path("/proc/net/dev").read_text().splitlines()[2:])
        return {name.strip(): int(counts.split()[8]) for name, _, counts in rows}
    return {}
