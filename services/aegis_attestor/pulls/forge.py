"""The code host's API. It keeps to the calls that GitHub and Gitea both answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Literal

from github import Auth, Github, GithubException, GithubRetry, RateLimitExceededException
from github.PullRequest import PullRequest as Pull
from github.Repository import Repository

from aegis.errors import BadInput, CannotCheck
from aegis.pulls import REPOSITORY
from aegis_attestor.pulls.access import Access

RETRIES = 3
# Long enough for a secondary rate limit. The hourly one is reported, and not waited for.
MAX_WAIT_SECONDS = 90.0
_REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY)


@dataclass(frozen=True)
class Earlier:
    state: Literal["already-open", "merged", "closed"]
    url: str
    body: str


class Forge:
    """Raises BadInput for what the host refuses, and CannotCheck for what may pass."""

    def __init__(self, access: Access, repository: str) -> None:
        self._access = access
        self._client = Github(
            base_url=access.api_url,
            auth=Auth.Token(access.token) if access.token else None,
            per_page=100,
            retry=GithubRetry(total=RETRIES, backoff_factor=0.5, max_rate_limit_wait=MAX_WAIT_SECONDS),
            seconds_between_requests=None,
        )
        with self._asking(f"read {repository}"):
            self._upstream = self._client.get_repo(repository)
            # The name differs from the one given if the repository has moved.
            self.name, self.base = _name_of(self._upstream), self._upstream.default_branch
            if self._upstream.archived:
                raise BadInput(f"{self.name} is archived, and takes no pull requests.")

    def close(self) -> None:
        self._client.close()

    @cached_property
    def login(self) -> str | None:
        """None with no token, or with an app's, which is nobody's."""
        with self._asking("say whose the token is"):
            try:
                return self._client.get_user().login if self._access.token else None
            except GithubException as error:
                if error.status != HTTPStatus.FORBIDDEN or isinstance(error, RateLimitExceededException):
                    raise
                return None

    def find(self, branch: str) -> Earlier | None:
        """The pull request from this branch, in any state, whether it went through a fork or not."""
        owners = {owner.lower() for owner in (self.name.partition("/")[0], self.login) if owner}
        with self._asking(f"list the pull requests of {self.name}"):
            # Gitea ignores `head`, and sends them all.
            listed = (pull for owner in owners for pull in self._upstream.get_pulls("all", head=f"{owner}:{branch}"))
            ours = [pull for pull in listed if _branch_of(pull) == branch and owners & _owners_of(pull)]
            pull = min(ours, key=lambda pull: (pull.state != "open", pull.merged_at is None), default=None)
            if pull is None:
                return None
            return Earlier(
                "already-open" if pull.state == "open" else "merged" if pull.merged_at else "closed",
                pull.html_url,
                pull.body or "",
            )

    def writable(self) -> str:
        """The repository to push to: this one, or else the user's fork, which is made if there is none."""
        permissions = self._upstream.permissions
        if (permissions and permissions.push) or self.login is None:
            return self.name
        with self._asking(f"fork {self.name}"):
            try:
                return _name_of(self._upstream.create_fork(default_branch_only=True))
            except GithubException as error:  # Gitea refuses a second fork, where GitHub returns the first.
                forks = self._upstream.get_forks() if error.status == HTTPStatus.CONFLICT else ()
                if fork := next((fork for fork in forks if fork.owner.login == self.login), None):
                    return _name_of(fork)
                raise

    def open(self, repository: str, branch: str, title: str, body: str) -> str:
        """Returns its URL."""
        head = branch if repository == self.name else f"{repository.partition('/')[0]}:{branch}"
        with self._asking("open the pull request"):
            return self._upstream.create_pull(self.base, head, title=title, body=body).html_url

    @contextmanager
    def _asking(self, what: str) -> Iterator[None]:
        host = self._access.api_url
        try:
            yield
        except GithubException as error:
            data = error.data if isinstance(error.data, dict) else {}
            said = " ".join(str(data[key]) for key in ("message", "errors") if data.get(key))
            words = f"{host} would not {what}: {error.status} {self._access.scrub(said):.300}".rstrip(". ")
            if error.status not in _REFUSALS or isinstance(error, RateLimitExceededException):
                raise CannotCheck(f"{words}.") from None
            raise BadInput(f"{words}. Check the name, and AEGIS_GITHUB_TOKEN and its rights.") from None
        except (OSError, RuntimeError, ValueError) as error:  # The last two: a stray redirect, and broken JSON.
            raise CannotCheck(f"{host} gave no usable answer when asked to {what} ({type(error).__name__}).") from None


def _name_of(repository: Repository) -> str:
    if not REPOSITORY.fullmatch(name := repository.full_name or ""):
        raise BadInput("The server's answer names no repository. Check AEGIS_GITHUB_URL.")
    return name


def _branch_of(pull: Pull) -> str:
    """From the label, since Gitea changes `ref` once the branch is deleted."""
    return (pull.head.label or pull.head.ref).rpartition(":")[2]


def _owners_of(pull: Pull) -> set[str]:
    """A stranger's branch of the same name is not ours. A deleted fork leaves only the author."""
    fork = pull.head.repo
    return {user.login.lower() for user in (pull.user, fork.owner if fork else None) if user}
