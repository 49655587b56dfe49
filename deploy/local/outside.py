"""The outside services that `--allow` opens, and which of Aegis's services get their settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from local.host import LocalError

# How this machine reaches the outside. A proxy's address may hold a password.
_ROUTE = (
    "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE",
)  # fmt: skip


@dataclass(frozen=True)
class Outside:
    services: tuple[str, ...]
    prefixes: tuple[str, ...]  # of the variables that they get
    needs_one_of: tuple[str, ...]


OUTSIDE = {
    "models": Outside(
        ("red", "blue", "evolver"), ("AEGIS_MODEL_", "NEBIUS_API_KEY"), ("AEGIS_MODEL_PRESET", "AEGIS_MODEL_URL")
    ),
    "research": Outside(("oracle",), ("AEGIS_TAVILY_", "TAVILY_API_KEY"), ("TAVILY_API_KEY",)),
    "pull-requests": Outside(("attestor",), ("AEGIS_GITHUB_",), ("AEGIS_GITHUB_TOKEN",)),
}


def granted(allowed: Iterable[str], environ: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """By service, its share of the caller's variables."""
    shares: dict[str, dict[str, str]] = {}
    for name in allowed:
        outside = OUTSIDE[name]
        if not any(map(environ.get, outside.needs_one_of)):
            raise LocalError(f"--allow {name} needs {' or '.join(outside.needs_one_of)} in the environment.")
        share = {key: value for key, value in environ.items() if key.startswith(outside.prefixes) or key in _ROUTE}
        shares |= dict.fromkeys(outside.services, share)
    return shares
