"""Opening a pull request at most once. Every step can be repeated, and the host is the record of what was done."""

import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from aegis.errors import AegisError, BadInput, CannotCheck, Conflict
from aegis.locks import exclusive
from aegis.model import sha256
from aegis.pulls import Destination, PullRequest
from aegis.settings import Settings
from aegis_attestor.pulls.access import Access
from aegis_attestor.pulls.clone import Clone
from aegis_attestor.pulls.draft import Draft, branch_of
from aegis_attestor.pulls.fix import Fix
from aegis_attestor.pulls.forge import Earlier, Forge
from aegis_attestor.pulls.layout import assumed_tree


@dataclass(frozen=True)
class Settled:
    pull_request: PullRequest
    exit_code: int
    diff: bytes | None


def look_ahead(settings: Settings, destination: Destination) -> None:
    """Raises BadInput if the pull request is bound to fail. An outage may be over by the time that it matters."""
    access = Access.of(settings, destination)
    if not destination.dry_run:
        with suppress(CannotCheck):
            Forge(access, destination.repository).close()


def settle(settings: Settings, destination: Destination, fix: Fix) -> Settled:
    """Never raises, since whatever goes wrong here, the patch is verified."""
    return _Attempt(settings, destination, fix).run()


class _Attempt:
    def __init__(self, settings: Settings, destination: Destination, fix: Fix) -> None:
        self._settings, self._destination, self._fix = settings, destination, fix
        self._access: Access | None = None
        self._base: str | None = None  # known once the repository has been read
        self._draft: Draft | None = None

    def run(self) -> Settled:
        # Gitea can accept the same pull request twice, if both come at once.
        lock = self._settings.attestor_folder / "locks" / sha256(self._destination.repository.lower())[:16]
        try:
            self._access = access = Access.of(self._settings, self._destination)
            with (
                exclusive(lock),
                closing(Forge(access, self._destination.repository)) as forge,
                tempfile.TemporaryDirectory(prefix="aegis-pull-") as folder,
            ):
                return self._open(access, forge, Clone(Path(folder), access, forge.name, forge.base))
        except Exception as error:
            return self._failed(error)

    def _open(self, access: Access, forge: Forge, clone: Clone) -> Settled:
        tree, self._base = clone.tree(), forge.base
        # Before the files are compared: once it is merged, they differ.
        if earlier := forge.find(branch := branch_of(self._fix, tree)):
            return self._found(earlier, branch)
        self._draft = draft = Draft.of(self._fix, tree)
        if self._destination.dry_run:
            return self._settled("drafted")
        repository, author = forge.writable(), forge.login or "aegis[bot]"
        email = f"{author}@users.noreply.{urlsplit(access.web_url).hostname}"
        try:
            clone.push(clone.commit(draft.files, tree, draft.message, author, email), repository, branch)
            return self._settled("opened", url=forge.open(repository, branch, draft.title, draft.body))
        except AegisError:
            # The host may have done it and lost its answer, or another run may have come first.
            if earlier := forge.find(branch):
                return self._found(earlier, branch)
            raise

    def _found(self, earlier: Earlier, branch: str) -> Settled:
        self._draft, message, code = None, None, 0
        if earlier.state == "closed":
            code, message = Conflict.exit_code, f"{earlier.url} was closed, and Aegis opens no second. Reopen that one."
        elif self._fix.patch_digest not in earlier.body:
            message = "It was made for the same code, but does not name this run's patch. Compare the two."
        return self._settled(earlier.state, code, url=earlier.url, branch=branch, message=message)

    def _failed(self, error: Exception) -> Settled:
        known = isinstance(error, AegisError)
        words = str(error) if known else f"The pull request failed with {type(error).__name__}: {error}"
        message = (self._access.scrub(words) if self._access else words)[:2000]
        if self._base is None:
            with suppress(BadInput):
                self._draft = Draft.of(self._fix, assumed_tree(self._fix))
                message += " The repository was not read, so the draft's paths and branch are guesses."
            if self._destination.dry_run and self._access and self._draft:
                return self._settled("drafted", message=message)
        return self._settled("failed", getattr(error, "exit_code", AegisError.exit_code), message=message)

    def _settled(self, status: str, exit_code: int = 0, **facts: str | None) -> Settled:
        draft = self._draft
        written = (
            {"branch": draft.branch, "title": draft.title, "body": draft.body, "files": [*draft.files]} if draft else {}
        )
        known = {"repository": self._destination.repository, "status": status, "base": self._base}
        return Settled(PullRequest.model_validate(known | written | facts), exit_code, draft.diff if draft else None)
