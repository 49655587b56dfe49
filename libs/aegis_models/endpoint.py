"""One OpenAI-compatible address: requests, retries, and its errors in words."""

import asyncio
import json
import random
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import openai
from pydantic import SecretStr

from aegis.advice import Trouble
from aegis.outside import one_line, without_key
from aegis_models import pacing
from aegis_models.questions import NoAnswer

MAX_BODY_BYTES = 4 * 2**20
MAX_ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 1.0
CONNECT_SECONDS = 10.0
MAX_DETAIL = 300

_PASSING = (408, 429, 500, 502, 503, 504, 529)
_REFUSALS = {
    401: "refused the key",
    402: "wants payment, so check the account's balance",
    403: "does not allow this key that",
    404: "has no such model or path, and a model may have been retired",
}
_JSON = {"accept": "application/json", "content-type": "application/json"}


class Objection(NoAnswer):
    """The server found fault with the request, and might take it in another form."""


@cache
def _authorities() -> ssl.SSLContext:
    """The system's, or SSL_CERT_FILE's. Loading them costs more than all the rest of a request."""
    return ssl.create_default_context()


class _Wire(openai.DefaultAsyncHttpxClient):
    """Sends only what Aegis chose, to the address that it chose, and reads only so much.

    Left alone, the client adds the OPENAI_* variables of some other program as headers, and follows redirects.
    """

    def __init__(self, key: SecretStr | None) -> None:
        super().__init__(verify=_authorities())
        self._key = key

    async def send(self, request: Any, **_: Any) -> Any:
        login = {"authorization": f"Bearer {self._key.get_secret_value()}"} if self._key else {}
        plain = self.build_request(
            request.method, request.url, content=request.content, headers=_JSON | login, extensions=request.extensions
        )
        body = bytearray()
        async with aclosing(await super().send(plain, stream=True, follow_redirects=False)) as response:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    break
        headers = {name: value for name, value in response.headers.items() if name != "content-encoding"}
        return type(response)(response.status_code, headers=headers, content=bytes(body), request=request)


class Endpoint:
    def __init__(self, url: str, key: SecretStr | None) -> None:
        self.host = urlsplit(url).netloc
        self._url, self._key = url, key
        self._quiet_until = 0.0

    async def models(self, deadline: float) -> bytes:
        return await self._request(lambda api: api.models.with_raw_response.list(), deadline, billable=False)

    async def chat(self, arguments: dict[str, Any], deadline: float) -> bytes:
        return await self._request(
            lambda api: api.chat.completions.with_raw_response.create(**arguments), deadline, billable=True
        )

    async def _request(
        self, call: Callable[[openai.AsyncOpenAI], Awaitable[Any]], deadline: float, *, billable: bool
    ) -> bytes:
        """Retries here, since the client's own retries know neither the run's deadline nor the reset headers."""
        problem, pause = f"{self.host} is at its rate limit", self._quiet_until - time.monotonic()
        for attempt in range(MAX_ATTEMPTS):
            if pause > 0 and time.monotonic() + pause >= deadline:
                raise NoAnswer("unavailable", f"{problem}; there was no time to wait {pause:.0f} s and try again")
            await asyncio.sleep(pause)
            pause = FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(1, 1.25)
            try:
                return await self._attempt(call, deadline, billable)
            except openai.APIConnectionError as error:
                cause = self._quoted(str(error.__cause__ or "") or error.message)
                problem = f"{self.host} could not be reached ({cause})"
            except openai.APIStatusError as error:
                if error.status_code not in _PASSING:
                    raise self._final(error) from None
                problem = f"{self.host} answered {self._status(error)}"
                if (asked := pacing.after_failure(error.response.headers)) is not None:
                    pause, self._quiet_until = asked, time.monotonic() + asked
        raise NoAnswer("unavailable", f"{problem}, {MAX_ATTEMPTS} times")

    async def _attempt(
        self, call: Callable[[openai.AsyncOpenAI], Awaitable[Any]], deadline: float, billable: bool
    ) -> bytes:
        seconds, patience = deadline - time.monotonic(), openai.Timeout(None, connect=CONNECT_SECONDS)
        try:
            api = openai.AsyncOpenAI(
                base_url=self._url, api_key="unused", max_retries=0, timeout=patience, http_client=_Wire(self._key)
            )
            async with api, asyncio.timeout(seconds):
                response = await call(api)
        except TimeoutError:
            raise NoAnswer("unavailable", f"{self.host} did not answer in {seconds:.0f} s", billed=billable) from None
        except (openai.APIConnectionError, openai.APIStatusError):
            raise
        except Exception as error:  # Such as a proxy setting that it cannot use. The run goes on without it.
            raise NoAnswer("unavailable", f"the client for {self.host} failed: {self._quoted(repr(error))}") from None
        self._quiet_until = time.monotonic() + pacing.after_success(response.headers)
        if len(body := bytes(response.content)) > MAX_BODY_BYTES:
            raise NoAnswer("malformed", f"its reply was over the limit of {MAX_BODY_BYTES >> 20} MiB", billed=billable)
        return body

    def _final(self, error: openai.APIStatusError) -> NoAnswer:
        code = error.status_code
        if code in (400, 413, 422):
            return Objection("declined", f"{self.host} would not take the question: {self._status(error)}")
        meaning = "redirects, so give its new address" if 300 <= code < 400 else _REFUSALS.get(code, "failed")
        trouble: Trouble = "refused" if code < 500 else "unavailable"
        return NoAnswer(trouble, f"{self.host} {meaning}: {self._status(error)}")

    def _status(self, error: openai.APIStatusError) -> str:
        said = error.body.get("message") or error.body.get("detail") if isinstance(error.body, dict) else None
        said = said or error.body or ""
        detail = self._quoted(said if isinstance(said, str) else json.dumps(said))
        return f"HTTP {error.status_code}" + f" ({detail})" * bool(detail)

    def _quoted(self, text: str) -> str:
        return one_line(without_key(text, self._key), MAX_DETAIL)
