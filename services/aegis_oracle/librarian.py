"""PTX ISA notes and Triton errata for a run's hardware, from Tavily and from a cache of its answers."""

import asyncio
import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, AwareDatetime, JsonValue, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from aegis.blobs import write_atomically
from aegis.errors import BadInput
from aegis.hardware import Gpu
from aegis.model import Model, sha256
from aegis.outside import checked_key, checked_url
from aegis.research import Quotation, Research
from aegis_oracle.search import Query, SearchFailed, search

TAVILY_URL = "https://api.tavily.com"
FRESH_FOR = timedelta(days=7)
MAX_SECONDS = 20.0
# Of the run's remaining time, which it needs for checking.
TIME_SHARE = 0.1
# After a failure, so that a folder of targets does not wait for it once each.
QUIET_SECONDS = 300.0


class SearchSettings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True)

    tavily_api_key: Annotated[SecretStr, AfterValidator(checked_key)] | None = None
    aegis_tavily_url: Annotated[str, AfterValidator(checked_url)] = TAVILY_URL


class _Entry(Model):
    query: str
    retrieved: AwareDatetime
    quotations: tuple[Quotation, ...]

    @property
    def is_fresh(self) -> bool:
        return timedelta(0) <= datetime.now(UTC) - self.retrieved < FRESH_FOR


def queries(gpu: Gpu, triton_version: str) -> tuple[Query, ...]:
    """Made of public facts alone: not even the tag of a private Triton build is sent."""
    release = re.match(r"[0-9]{1,3}\.[0-9]{1,3}", triton_version)
    triton = f"Triton {release[0]}" if release else "Triton"
    return (
        Query(f"PTX ISA notes for {gpu.arch}: alignment, predicated loads and stores, atomics", ("docs.nvidia.com",)),
        Query(
            f"{triton} compiler bug on {gpu.name} {gpu.arch}: wrong results, illegal memory access",
            ("github.com", "triton-lang.org"),
        ),
    )


class Librarian:
    def __init__(self, url: str, key: SecretStr, folder: Path) -> None:
        self._url, self._key, self._folder = url, key, folder
        self._failures: dict[Query, tuple[float, str]] = {}

    @classmethod
    def configured(cls, home: Path) -> Self | None:
        """None without a key, since Tavily's client would then call all the same."""
        try:
            settings = SearchSettings()
        except ValidationError as error:
            problem = error.errors()[0]  # Its input is not shown, since that may be a key.
            reason = problem["msg"].removeprefix("Value error, ")
            raise BadInput(f"{str(problem['loc'][0]).upper()} cannot be used: {reason}.") from None
        key = settings.tavily_api_key
        return cls(settings.aegis_tavily_url, key, home / "research") if key else None

    async def research(self, gpu: Gpu, triton_version: str, deadline: float) -> JsonValue:
        """A `Research`, as it is recorded."""
        seconds = min(MAX_SECONDS, TIME_SHARE * (deadline - time.monotonic()))
        found = await asyncio.gather(*(self._look_up(query, seconds) for query in queries(gpu, triton_version)))
        quotations = {quotation.url: quotation for part in found for quotation in part.quotations}
        problems = dict.fromkeys(problem for part in found for problem in part.problems)
        return Research(quotations=tuple(quotations.values()), problems=tuple(problems)).model_dump(mode="json")

    async def _look_up(self, query: Query, seconds: float) -> Research:
        """An expired answer still serves while Tavily is down. Its quotations say how old they are."""
        path, cached = self._folder / f"{sha256(f'{self._url} {query}')}.json", None
        with suppress(OSError, ValidationError):
            cached = _Entry.model_validate_json(path.read_bytes())
        if cached and cached.is_fresh:
            return Research(quotations=cached.quotations)
        quiet_until, problem = self._failures.get(query, (0.0, ""))
        if time.monotonic() >= quiet_until:
            try:
                quotations = await search(self._url, self._key, query, seconds)
            except SearchFailed as failure:
                self._failures[query] = time.monotonic() + QUIET_SECONDS, (problem := str(failure))
            else:
                entry = _Entry(query=query.text, retrieved=datetime.now(UTC), quotations=quotations)
                with suppress(OSError):  # Without a cache, the next run only asks again.
                    self._folder.mkdir(parents=True, exist_ok=True)
                    write_atomically(path, entry.model_dump_json().encode())
                return Research(quotations=quotations)
        return Research(quotations=cached.quotations if cached else (), problems=(problem,))
