"""Settings from the environment. Models and research read their own."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import AliasChoices, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from aegis.errors import BadInput


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="AEGIS_", env_ignore_empty=True, allow_inf_nan=False)

    home: Path = Field(default_factory=lambda: user_data_path("aegis"))
    # What one step of target code may take: `inputs`, `reference` or `candidate` on one case.
    step_seconds: float = Field(default=30.0, gt=0)
    worker_memory_mib: int = Field(default=1536, ge=512)
    no_isolation: bool = False  # as --no-isolation, for reproducers, which take no flags
    gpu_lock: Path | None = None  # sandboxes that share this file time one at a time. None is one in the home

    nats_url: str | None = Field(default=None, repr=False)  # selects the distributed mode
    nats_user: str | None = None
    nats_password: SecretStr | None = None
    nats_ca: Path | None = None
    nats_replicas: int | None = Field(default=None, ge=1, le=5)  # None is 3 on a cluster, and otherwise 1
    database_url: SecretStr | None = None
    # How long a silent replica keeps an event before another gets it.
    ack_seconds: float = Field(default=15.0, ge=1)
    # How long a run waits for a sandbox that suits it to start, or to come back.
    sandbox_wait_seconds: float = Field(default=30.0, ge=0)
    # How long a run may wait in all, on top of its budget.
    queue_seconds: float = Field(default=3600.0, ge=0)
    queue_depth: int = Field(default=256, ge=1, le=1024)

    token: SecretStr | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_ca: Path | None = None
    plaintext: bool = False  # lets a client speak without TLS beyond loopback
    cockpit_hosts: str = ""  # with commas between: the names that browsers may call the cockpit by
    trusted_keys: Path | None = None  # a PEM file of the attestors' public keys, for the cockpit to verify with

    signing_key: SecretStr | None = None  # a PEM key, or the path of one. None is a key that the attestor makes
    # The second names are those that GitHub's and Gitea's Actions use.
    github_token: SecretStr | None = Field(None, validation_alias=AliasChoices("aegis_github_token", "github_token"))
    github_url: str = Field(
        "https://api.github.com", repr=False, validation_alias=AliasChoices("aegis_github_url", "github_api_url")
    )
    github_repositories: str = "*"  # patterns with commas between: where the token may be used

    @property
    def attestor_folder(self) -> Path:
        return self.home / "attestor"

    @property
    def signing_key_file(self) -> Path | None:
        given = self.signing_key.get_secret_value() if self.signing_key else None
        return None if given is None or "-----BEGIN " in given else Path(given)

    @property
    def seals_folder(self) -> Path:
        """One home can serve both modes, and neither log holds the other's runs."""
        return self.attestor_folder / ("nats-seals" if self.nats_url else "seals")


def load_settings() -> Settings:
    try:
        settings = Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadInput(f"AEGIS_{str(problem['loc'][0]).upper()} is {problem['input']!r}: {problem['msg']}.") from None
    return settings.model_copy(update={"home": settings.home.expanduser().absolute()})
