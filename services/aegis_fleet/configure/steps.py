"""The things that a host should have, and the worker that sees to them."""

import multiprocessing
import shlex
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from typing import Literal

from aegis.model import Model
from aegis_fleet.inventory import Host
from aegis_fleet.parallel import interruptible

Kind = Literal["packages", "file", "block", "link", "value", "command"]

_STARTING = threading.Lock()  # multiprocessing does not expect several threads to start processes at once


class Step(Model):
    """pyinfra finds out whether the host has it already. A `command` is planned only if the facts call for it."""

    kind: Kind
    path: str = ""
    text: str = ""  # what the path should hold, or lead to
    words: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return {
            "packages": f"install {' '.join(self.words)}",
            "file": f"write {self.path}",
            "block": f"write Aegis's lines of {self.path}",
            "link": f"link {self.path} to {self.text}",
            "value": f"set {self.path} to {self.text}",
            "command": f"run {shlex.join(self.words)}",
        }[self.kind]

    def lines(self) -> list[str]:
        return [self.title, *(f"    {line}" for line in self.text.splitlines() if self.kind in ("file", "block"))]


def file(path: str, *lines: str) -> Step:
    return Step(kind="file", path=path, text="".join(f"{line}\n" for line in ("# Written by Aegis.", *lines)))


class Order(Model):
    host: Host
    steps: tuple[Step, ...]
    apply: bool


class Answer(Model):
    changes: bool = False
    problem: str = ""


def carry_out(order: Order) -> Iterator[tuple[Step, Answer]]:
    """Stops after the first step that has a problem."""
    if not order.steps:
        return
    # Importing pyinfra takes a second, so the workers are forked from one process that has done it.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([f"{__package__}.interrupts", f"{__package__}.worker"])
    answers, theirs = context.Pipe(duplex=False)
    with answers:
        with theirs, _STARTING:
            (worker := context.Process(target=_work, args=(order, theirs), daemon=True)).start()
        assert worker.pid
        with interruptible(worker.pid):
            for step in order.steps:
                try:
                    answer = answers.recv()
                except EOFError:
                    answer = Answer(problem="it was cut short" + ", and may have been done in part" * order.apply)
                yield step, answer
                if answer.problem:
                    break
            wait([worker.sentinel])


def _work(order: Order, answers: Connection) -> None:
    from aegis_fleet.configure.worker import work

    for answer in work(order):
        answers.send(answer)
