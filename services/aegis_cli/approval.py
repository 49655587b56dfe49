"""How an operator approves a plan, for nodes or for a cluster: by its digest, or at a terminal."""

import sys
from contextlib import suppress

import typer

from aegis.errors import BadInput

SHORT_DIGEST_CHARS = 12


def short(digest: str) -> str:
    return digest[:SHORT_DIGEST_CHARS]


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask(digest: str, summary: str) -> None:
    with suppress(typer.Abort):
        if typer.confirm(f"Apply plan {short(digest)}, {summary}?", err=True):
            return
    raise BadInput("The plan was not approved, and nothing was changed.")


def check(digest: str, given: str, shown_by: str) -> None:
    """`shown_by` is the command that prints the plan."""
    if len(given) < SHORT_DIGEST_CHARS:
        raise BadInput(
            f"Nothing was changed. Read `{shown_by}`, and give --approve the first {SHORT_DIGEST_CHARS} "
            "or more characters of its digest."
        )
    if not digest.startswith(given.lower()):
        raise BadInput(
            f"Nothing was changed: {given} is not this plan's digest. The files, the nodes or the place that the plan "
            f"goes to differ from what was approved. Read `{shown_by}` again."
        )
