"""One search with Tavily. Whatever comes back is a stranger's text, and is cut to plain, short lines."""

import asyncio
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import SecretStr, ValidationError

from aegis.model import Model
from aegis.outside import one_line, without_key
from aegis.research import Quotation

MAX_RESULTS = 4
MAX_TITLE = 160
MAX_TEXT = 1000
MAX_DETAIL = 200

_URL = re.compile(r"https?://[!-~]{1,500}")
# By name, since the client is imported only when it is used. Its errors have no common base.
_MEANINGS = {
    "BadRequestError": "would not take the query",
    "InvalidAPIKeyError": "refused TAVILY_API_KEY",
    "ForbiddenError": "refused, as it does past a plan's limit",
    "UsageLimitExceededError": "is at its rate limit",
    "TimeoutError": "did not answer in time",
    "JSONDecodeError": "sent something other than search results",
}


@dataclass(frozen=True)
class Query:
    text: str  # Tavily takes at most 400 characters
    domains: tuple[str, ...]


class SearchFailed(Exception):
    pass


class _Result(Model):
    url: str
    title: str | None = None
    content: str | None = None


async def search(url: str, key: SecretStr, query: Query, seconds: float) -> tuple[Quotation, ...]:
    from tavily import AsyncTavilyClient

    try:
        async with AsyncTavilyClient(key.get_secret_value(), api_base_url=url) as client, asyncio.timeout(seconds):
            answer = await client.search(query.text, max_results=MAX_RESULTS, include_domains=list(query.domains))
        results = list(answer["results"])
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        detail = f"HTTP {status}" if status else one_line(without_key(str(error), key), MAX_DETAIL)
        meaning = _MEANINGS.get(type(error).__name__, "failed")
        raise SearchFailed(f"Tavily {meaning}" + f" ({detail})" * bool(detail)) from None
    return tuple(filter(None, (_quotation(result, key) for result in results[:MAX_RESULTS])))


def _quotation(result: object, key: SecretStr) -> Quotation | None:
    try:
        page = _Result.model_validate(result)
    except ValidationError:
        return None
    url, title, text = (without_key(field or "", key) for field in (page.url, page.title, page.content))
    if not (_URL.fullmatch(url) and (text := one_line(text, MAX_TEXT))):
        return None
    return Quotation(url=url, title=one_line(title, MAX_TITLE), text=text, retrieved=f"{datetime.now(UTC):%Y-%m-%d}")
