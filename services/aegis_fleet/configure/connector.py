"""pyinfra's way to a host: one shell, reached as the other commands reach it.

So one SSH client and one configuration decide who the host is, and a whole plan takes one login.
"""

import secrets
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from pyinfra.api import StringCommand
from pyinfra.connectors.local import LocalConnector
from pyinfra.connectors.util import CommandOutput, OutputLine

from aegis.errors import Unavailable
from aegis_fleet.inventory import Host
from aegis_fleet.transport import command_on

COMMAND_SECONDS = 1800  # A driver's package builds its modules.


class Shell:
    def __init__(self, orders: IO[bytes], answers: IO[bytes], errors: IO[bytes]) -> None:
        self._orders, self._answers, self._errors = orders, answers, errors
        self._mark = secrets.token_hex(16)
        self.said = ""  # the end of what the last command wrote to standard error

    def run(self, script: str) -> tuple[bool, list[str], list[str]]:
        """Whether it succeeded, its output, and its errors. A script that arrives in part is not run at all."""
        command = f'umask 022; PATH="$PATH:/usr/sbin:/sbin" sh -c {shlex.quote(script)}'
        order = (
            f"{{ errors=$({command} 2>&1 >&3 3>&- </dev/null); }} 3>&1; "
            f'printf "\\n{self._mark}\\n%s\\n%s\\n{self._mark}\\n" $? "$errors"\n'
        )
        signal.alarm(COMMAND_SECONDS)
        with suppress(BrokenPipeError):
            self._orders.write(order.encode())
            self._orders.flush()
        output, (status, *errors) = self._until_mark(), self._until_mark()
        self.said = " ".join(errors[-3:]).strip()[-500:]
        return status == "0", output[:-1] if output[-1:] == [""] else output, list(filter(None, errors))

    def _until_mark(self) -> list[str]:
        lines: list[str] = []
        for data in self._answers:
            if (line := data.decode(errors="replace").removesuffix("\n")) == self._mark:
                return lines
            lines.append(line)
        self._errors.seek(0)
        raise Unavailable(self._errors.read().decode(errors="replace").strip()[-300:] or "the connection was lost")


@contextmanager
def open_shell(host: Host) -> Iterator[Shell]:
    def give_up(*_: object) -> None:
        raise Unavailable(f"it did not end in {COMMAND_SECONDS} s")

    signal.signal(signal.SIGALRM, give_up)
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(command_on(host, ["sh"]), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
        assert child.stdin and child.stdout
        try:
            shell = Shell(child.stdin, child.stdout, errors)
            shell.run(":")  # Takes whatever a login script printed.
            yield shell
        finally:
            with suppress(BrokenPipeError):
                child.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                child.wait(5)


class Connector(LocalConnector):
    shell: Shell

    def run_shell_command(self, command: Any, *_: Any, **__: Any) -> tuple[bool, CommandOutput]:
        succeeded, output, errors = self.shell.run(StringCommand(command).get_raw_value())
        lines = [*(OutputLine("stdout", line) for line in output), *(OutputLine("stderr", line) for line in errors)]
        return succeeded, CommandOutput(lines)

    def put_file(self, filename_or_io: Any, remote_filename: str, *_: Any, **__: Any) -> bool:
        text, path, draft = map(
            shlex.quote, (filename_or_io.getvalue().decode(), remote_filename, f"{remote_filename}~")
        )
        return self.shell.run(f"printf %s {text} > {draft} && mv {draft} {path}")[0]
