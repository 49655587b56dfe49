"""A pull request: where one is wanted, and what became of it."""

import re
from typing import Literal

from aegis.errors import BadInput
from aegis.model import Model

REPOSITORY = re.compile(r"\w[\w.-]{0,38}/(?!\.\.?$)[\w.-]{1,100}", re.ASCII)


class Destination(Model):
    repository: str
    dry_run: bool = False


class PullRequest(Model):
    repository: str
    status: Literal["opened", "already-open", "merged", "closed", "drafted", "failed"]
    message: str | None = None
    url: str | None = None
    base: str | None = None
    branch: str | None = None
    # What this run wrote. If an earlier one's is found, it writes nothing.
    title: str | None = None
    body: str | None = None
    files: tuple[str, ...] = ()


def check_repository(name: str) -> None:
    if "://" in name or "@" in name:  # It is not shown, since a URL may hold a token.
        raise BadInput("--pr takes OWNER/REPO, and not a URL. AEGIS_GITHUB_URL names the server.")
    if not REPOSITORY.fullmatch(name):
        raise BadInput(f"--pr must be OWNER/REPO, such as linkedin/Liger-Kernel, and is {name!r:.200}.")
