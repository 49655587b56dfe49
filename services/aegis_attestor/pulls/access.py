"""The code host, and the token for it."""

import base64
import re
import shutil
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Self
from urllib.parse import urlsplit

from aegis.addresses import Address
from aegis.errors import BadInput
from aegis.pulls import Destination, check_repository
from aegis.settings import Settings

_URL = re.compile(r"https?://(\[[0-9a-fA-F:]+\]|[\w.-]+)(:\d{1,5})?(/[\w.~-]+)*", re.ASCII)
_API_PATH = re.compile("/api/v[13]$")
_TOKEN = re.compile("[!-~]{8,4096}")


@dataclass(frozen=True)
class Access:
    api_url: str
    web_url: str
    token: str | None = field(repr=False)

    @classmethod
    def of(cls, settings: Settings, destination: Destination) -> Self:
        """Refuses all that is known to be wrong without asking the host."""
        check_repository(name := destination.repository)
        if not any(fnmatchcase(name.lower(), p.strip()) for p in settings.github_repositories.lower().split(",")):
            raise BadInput(f"The attestor's AEGIS_GITHUB_REPOSITORIES does not allow {name}.")
        token = settings.github_token.get_secret_value().strip() if settings.github_token else None
        if token is None and not destination.dry_run:
            raise BadInput("--pr needs a token. Set AEGIS_GITHUB_TOKEN where the attestor runs, or add --dry-run.")
        if token is not None and not _TOKEN.fullmatch(token):
            raise BadInput("AEGIS_GITHUB_TOKEN must be 8 to 4,096 printable ASCII characters, with no spaces.")
        if shutil.which("git") is None:
            raise BadInput("--pr needs git. Install it where the attestor runs.")
        api_url = settings.github_url.rstrip("/")
        return cls(api_url, _web_url(api_url, settings), token)

    @property
    def basic(self) -> str:
        """The token as git sends it. GitHub and Gitea ignore the user's name."""
        return base64.b64encode(f"x-access-token:{self.token}".encode()).decode()

    def git_url(self, repository: str) -> str:
        """Never the one that the host suggests, so the token goes only where the settings say."""
        return f"{self.web_url}/{repository}.git"

    def scrub(self, words: str) -> str:
        return words.replace(self.basic, "***").replace(self.token, "***") if self.token else words


def _web_url(api_url: str, settings: Settings) -> str:
    parts = urlsplit(api_url) if _URL.fullmatch(api_url) else None
    if parts is None or not (_API_PATH.search(api_url) or (parts.netloc.startswith("api.") and not parts.path)):
        raise BadInput(  # It is not shown, since it may hold a password.
            "AEGIS_GITHUB_URL must be the API's address, with no user or query: https://HOST/api/v3 for "
            "GitHub Enterprise Server, https://HOST/api/v1 for Gitea, or https://api.HOST."
        )
    if parts.scheme == "http" and not (settings.plaintext or Address(parts.hostname or "", 0).is_loopback):
        raise BadInput("AEGIS_GITHUB_URL would send the token unencrypted. Use https, or set AEGIS_PLAINTEXT=1.")
    return _API_PATH.sub("", api_url) if parts.path else api_url.replace("//api.", "//", 1)
