"""Has the keeper run the workload's command with a setting."""

import asyncio
import json
import os
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from aegis.errors import CannotCheck
from aegis_evolver.workload import keeper
from aegis_evolver.workload.spec import Setting, Workload

LAST_WORDS_CHARS = 300


@dataclass(frozen=True)
class Ran:
    output: str  # standard output and standard error together
    seconds: float
    problem: str


class Runner:
    def __init__(self, workload: Workload, folder: Path, process: Process, output: int) -> None:
        self._workload, self._folder, self._process, self._output = workload, folder, process, output

    async def run(self, setting: Setting) -> Ran:
        variables = {**os.environ, **self._workload.variables(setting)}
        order = keeper.Order(
            arguments=self._workload.arguments(setting),
            env={name: value for name, value in variables.items() if value is not None},
            folder=str(self._folder),
            timeout=self._workload.timeout,
        )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(f"{json.dumps(order)}\n".encode())
        if not (line := await self._process.stdout.readline()):
            raise CannotCheck("The process that runs the workload's command has stopped.")
        result: keeper.Result = json.loads(line)
        size = min(os.fstat(self._output).st_size, keeper.MAX_OUTPUT_BYTES)
        output, problem = os.pread(self._output, size, 0).decode(errors="replace"), result["problem"]
        if problem and (last := output.rstrip().rpartition("\n")[2]):
            problem += f" Its last line: {last[-LAST_WORDS_CHARS:]}"
        return Ran(output, result["seconds"], problem)


@asynccontextmanager
async def open_runner(workload: Workload, folder: Path) -> AsyncIterator[Runner]:
    with tempfile.TemporaryFile() as file:
        output = file.fileno()
        command = (sys.executable, "-P", "-m", keeper.__name__, str(output))
        # In a session of its own, it outlives a signal to this process's group.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, pass_fds=[output], start_new_session=True
        )
        try:
            yield Runner(workload, folder, process, output)
        finally:
            assert process.stdin
            with suppress(ConnectionError):
                process.stdin.close()
            await process.wait()
