"""Takes one host's steps with pyinfra, in a process of its own, since pyinfra runs on gevent and global state."""

import io
import logging
from collections.abc import Iterator
from typing import Any

from pyinfra import host as current
from pyinfra.api import Config, Inventory, QuoteString, State, StringCommand, operation
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operation import add_op
from pyinfra.api.operations import run_host_op
from pyinfra.context import ctx_host, ctx_state
from pyinfra.facts.files import FileContents
from pyinfra.facts.server import Which
from pyinfra.operations import apt, files, server

from aegis.errors import AegisError, BadInput
from aegis_fleet.configure.connector import Connector, Shell, open_shell
from aegis_fleet.configure.steps import Answer, Order, Step

BEGIN, END = "# Begin Aegis", "# End Aegis"


@operation()
def take(step: Step) -> Iterator[Any]:
    match step.kind:
        case "packages":
            commands = list(server.packages._inner(list(step.words)))
            if commands and current.get_fact(Which, command="apt"):
                yield from apt.update._inner()
            yield from commands
        case "file":
            yield from files.put._inner(io.BytesIO(step.text.encode()), step.path)
        case "block":
            text = with_block(current.get_fact(FileContents, path=step.path) or [], step.text)
            yield from files.put._inner(io.BytesIO(text.encode()), step.path)
        case "link":
            yield from files.link._inner(step.path, target=step.text)
        case "value":
            if current.get_fact(FileContents, path=step.path) != [step.text]:
                yield StringCommand("echo", QuoteString(step.text), ">", QuoteString(step.path))
        case "command":
            yield StringCommand(*map(QuoteString, step.words))


def with_block(lines: list[str], block: str) -> str:
    """The block goes first, since NCCL keeps the first value that it reads for a name."""
    if BEGIN in lines and END in lines[(start := lines.index(BEGIN)) :]:
        lines = lines[:start] + lines[lines.index(END, start) + 1 :]
    return "".join(f"{line}\n" for line in (BEGIN, *block.splitlines(), END, *lines))


def work(order: Order) -> Iterator[Answer]:
    logging.disable()  # The answers say what failed.
    try:
        with open_shell(order.host) as shell:
            if order.apply and not shell.run("test -w /etc")[0]:
                raise BadInput("this user may not write to /etc. Log in as root, or set `sudo: true`")
            yield from _answers(order, shell)
    except (AegisError, PyinfraError, OSError) as error:
        yield Answer(problem=str(error) or type(error).__name__)


def _answers(order: Order, shell: Shell) -> Iterator[Answer]:
    state = State(Inventory((["@local"], {})), Config(), check_for_changes=False)
    (host,) = state.inventory
    host.connector = Connector(state, host)
    host.connector.shell = shell
    host.connect()
    state.activate_host(host)
    for step in order.steps:
        state.is_executing = False
        with ctx_state.use(state), ctx_host.use(host):
            result = add_op(state, take, step)[host]
            state.is_executing = order.apply
            if order.apply and not run_host_op(state, host, state.get_op_order()[-1]):
                raise AegisError(shell.said or "it failed, and did not say why")
            yield Answer(changes=result.did_change() if order.apply else result.will_change)
