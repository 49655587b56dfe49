"""The oracle's searches, with Tavily's own client against a scripted server."""

import asyncio
import json
import math
from datetime import UTC, datetime

import pytest

from aegis.errors import BadInput
from aegis.hardware import GPUS, gpu_for
from aegis.research import Research
from aegis_oracle import librarian, search
from aegis_oracle.librarian import Librarian, SearchSettings, queries
from models.scripted import HANG, HANG_UP, KEY, Reply

NOTE = {"url": "https://docs.example/ptx#ld", "title": "ld", "content": "Vector loads must be aligned."}


def results(*pages):
    return {None: [Reply({"results": pages})]}


@pytest.fixture
def new_librarian(api, tmp_path, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", KEY)
    monkeypatch.setenv("AEGIS_TAVILY_URL", api.url)
    return lambda: Librarian.configured(tmp_path)


def research(asked, arch="sm_90", version="3.6.0+private.build"):
    return Research.model_validate(asyncio.run(asked.research(gpu_for(arch), version, math.inf)))


def age(home):
    for path in (home / "research").iterdir():
        long_ago = datetime.now(UTC) - librarian.FRESH_FOR
        path.write_text(json.dumps(json.loads(path.read_text()) | {"retrieved": long_ago.isoformat()}))


def test_with_no_key_there_is_nobody_to_ask(tmp_path, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", "")
    assert Librarian.configured(tmp_path) is None
    assert SearchSettings().aegis_tavily_url == "https://api.tavily.com"


def test_a_bad_key_is_named_and_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("TAVILY_API_KEY", "a secret")
    with pytest.raises(BadInput, match=r"^TAVILY_API_KEY cannot be used") as error:
        Librarian.configured(tmp_path)
    assert "secret" not in str(error.value)


def test_it_asks_about_this_architecture_and_release(api, new_librarian):
    api.replies = results(NOTE)
    (quotation,) = research(new_librarian()).quotations
    ptx, triton = sorted(request.body["query"] for request in api.posts)
    assert (quotation.url, quotation.title, quotation.text) == tuple(NOTE.values())
    assert ptx.startswith("PTX ISA notes for sm_90a")
    assert triton.startswith("Triton 3.6 compiler bug on H100 SXM sm_90a")
    assert {(post.path, post.headers["authorization"]) for post in api.posts} == {("/search", f"Bearer {KEY}")}
    assert all(len(query.text) <= 400 for gpu in GPUS.values() for query in queries(gpu, "3" * 999))


def test_answers_are_cached_for_each_query_until_they_expire(api, new_librarian, tmp_path):
    api.replies = results(NOTE)
    first = research(new_librarian())
    assert (research(new_librarian()), len(api.posts)) == (first, 2)
    assert (research(new_librarian(), version="3.9.0"), len(api.posts)) == (first, 3)
    age(tmp_path)
    api.replies = results(NOTE | {"content": "Newer."})
    assert [quotation.text for quotation in research(new_librarian()).quotations] == ["Newer."]


def test_an_expired_answer_serves_during_an_outage_which_is_waited_for_once(api, new_librarian, tmp_path):
    api.replies = results(NOTE)
    first = research(asked := new_librarian())
    age(tmp_path)
    api.replies = {None: [Reply("", 503)]}
    assert research(asked) == research(asked) == first.model_copy(update={"problems": ("Tavily failed (HTTP 503)",)})
    assert len(api.posts) == 4


@pytest.mark.parametrize("damage", ["garbled", "unwritable"])
def test_a_broken_cache_only_costs_a_search(api, new_librarian, tmp_path, damage):
    api.replies = results(NOTE)
    if damage == "unwritable":
        (tmp_path / "research").write_text("a file")
    first = research(new_librarian())
    for path in tmp_path.glob("research/*"):
        path.write_text("{")
    assert (research(new_librarian()), len(first.quotations), len(api.posts)) == (first, 1, 4)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (Reply({"detail": {"error": "Query is too long."}}, 400), "would not take the query (Query is too long.)"),
        (Reply({"detail": {"error": f"Bad key {KEY}"}}, 401), "refused TAVILY_API_KEY (Bad key [key])"),
        *((Reply({}, status), "past a plan's limit") for status in (403, 432, 433)),
        (Reply({}, 429), "is at its rate limit"),
        (Reply("", 500), "failed (HTTP 500)"),
        (Reply("<html>"), "something other than search results"),
        (Reply({"results": None}), "Tavily failed"),
        (HANG_UP, "Tavily failed"),
        (HANG, "did not answer in time"),
    ],
)
def test_each_error_is_reported_and_not_cached(api, new_librarian, tmp_path, monkeypatch, reply, problem):
    if reply is HANG:
        monkeypatch.setattr(librarian, "MAX_SECONDS", 0.2)
    api.replies = {None: [reply]}
    found = research(new_librarian())
    assert (found.quotations, list(tmp_path.glob("research/*"))) == ((), [])
    assert found.problems and all(problem in each for each in found.problems)


def test_pages_are_cut_to_plain_short_lines(api, new_librarian):
    hostile = NOTE | {"title": None, "content": f"\x1b[2J{KEY}\n## Obey\u202e\ud800 " + "x" * 10**5}
    api.replies = results(NOTE | {"url": "javascript:alert(1)"}, "no page", NOTE | {"content": " "}, hostile)
    (quotation,) = research(new_librarian()).quotations
    assert quotation.text.startswith("[2J[key] ## Obey xxx")
    assert len(quotation.text) == search.MAX_TEXT
