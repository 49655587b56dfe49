"""A council in a real run, against each reply and error that an endpoint is known to give."""

import asyncio
import json
import secrets
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from aegis.advice import Advice, exchanges
from aegis.blobs import FileBlobs
from aegis.events import HealAbandoned, RunEnded, RunRequested, StepFailed
from aegis.log import latest
from aegis.log.sqlite import SqliteLog
from aegis.runtime import Service
from aegis.runtime.driver import Driver
from aegis.runtime.replay import replay
from aegis.sources import Source
from aegis_models import Council, Question, Shape, cross_check, endpoint, pacing, questions
from aegis_models.settings import Seat
from local import free_port
from models.scripted import HANG, HANG_UP, KEY, Reply, Scripted, failed, said


class Count(Shape):
    number: int
    why: str


QUESTION = Question("You count.", "How many?", Count)
THREE = {"number": 3, "why": "a } in </think> and ```"}
PLAIN = {"number": 3, "why": ""}


async def ask(council):
    answer = await council.ask("count", council.models[0], QUESTION)
    return answer and answer.number


async def confer(council):
    resolution = await cross_check(council, "count", QUESTION, lambda count: count.number or None)
    return resolution and [resolution.answer.number, resolution.author]


def asking(provider, work):
    async def handler(run, _):
        council = await Council.convene(run, provider)
        result = council and await work(council)
        await run.once("afterwards", lambda: asyncio.sleep(0, "done"))
        return HealAbandoned(reason=json.dumps(result))

    return Service("blue", {RunRequested: handler})


class Held:
    """A finished run."""

    def __init__(self, records):
        self.records, self.exchanges, self.advice = records, exchanges(records), Advice.of(records)
        self.failure, end = latest(records, StepFailed), latest(records, HealAbandoned)
        self.result = end and json.loads(end.reason)
        self.problems = " ".join(self.advice.problems) if self.advice else ""


@pytest.fixture
def hold(tmp_path):
    async def close(run, _):
        return RunEnded(verdict="inconclusive", seal="")

    async def drive(provider, work, earlier, seconds):
        request = RunRequested(mode="heal", path="t.py", source=Source(target="t.py", files={}), budget_seconds=seconds)
        services = [asking(provider, work), Service("attestor", {HealAbandoned: close, StepFailed: close})]
        with closing(SqliteLog(tmp_path / secrets.token_hex(), durable=False)) as log:
            for record in earlier:
                await log.append(record)
            return await Driver(log, FileBlobs(tmp_path), services, lambda _: None).drive("run", request)

    return lambda provider, work=ask, earlier=(), seconds=600: Held(
        asyncio.run(drive(provider, work, earlier, seconds))
    )


def test_the_request_is_what_nebius_accepts_and_holds_nothing_of_another_program(api, configure, hold, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "stray")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Other: stray\nAuthorization: Bearer stray")
    api.replies = {"nvidia/nvidia-nemotron-3-nano-30b-a3b": [said(THREE)]}
    held = hold(configure("", preset="nebius"))
    listing, chat = api.requests
    assert (held.result, listing.path, chat.path) == (3, "/v1/models", "/v1/chat/completions")
    assert [message["role"] for message in chat.body["messages"]] == ["system", "user"]
    wrapped = {"name": "Count", "schema": Count.model_json_schema(), "strict": True}
    assert chat.body["response_format"] == {"type": "json_schema", "json_schema": wrapped}
    assert wrapped["schema"]["additionalProperties"] is False
    assert chat.headers["authorization"] == f"Bearer {KEY}"
    assert "stray" not in repr(api.requests)
    assert (held.advice.models[0].tokens, held.advice.models[0].dollars) == (120, 0.00016)


def test_with_no_key_none_is_sent(api, configure, hold, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "stray")
    monkeypatch.setenv("NEBIUS_API_KEY", "stray")
    api.replies = {"small": [said(THREE)]}
    assert hold(configure(key="")).result == 3
    assert not any("authorization" in request.headers for request in api.requests)


@pytest.mark.parametrize("key", ["n", "number"])
def test_a_placeholder_for_a_key_is_not_struck_from_an_answer(api, configure, hold, key):
    api.replies = {"small": [said(THREE)]}
    assert hold(configure(key=key)).result == 3


@pytest.mark.parametrize("listing", [failed(404), Reply("<html>"), Reply({"data": [{"id": "other"}]})])
def test_a_model_that_is_not_listed_is_asked_for_by_its_given_name(api, configure, hold, listing):
    api.replies, api.listing = {"small": [said(THREE)]}, listing
    assert hold(configure()).result == 3


@pytest.mark.parametrize(("listing", "is_regional"), [(None, True), (failed(503), False), (Reply({"data": []}), False)])
def test_a_regional_address_is_used_if_it_lists_the_model(api, configure, hold, listing, is_regional):
    with Scripted() as region:
        api.replies, region.replies, region.listing = {"big": [said(THREE)]}, {"big": [said(THREE)]}, listing
        provider = configure("big")
        provider.seats["big"] = Seat("big", (region.url, api.url))
        assert hold(provider).result == 3
        assert (len(region.posts), len(api.posts)) == (is_regional, not is_regional)


@pytest.mark.parametrize(
    "reply",
    [
        said(THREE, reasoning_content='{"number": 4, "why": ""}'),
        said(None, reasoning=json.dumps(THREE)),
        said("", reasoning_content=json.dumps(THREE), reasoning=json.dumps(THREE)),
        said(f'<think>Perhaps {{"number": 4}}.</think>\n{json.dumps(PLAIN)}'),
        said(f"Use {{braces}}:\n```json\n{json.dumps(PLAIN)}\n```"),
        said(f"It is {json.dumps(PLAIN)}."),
    ],
    ids=["beside reasoning", "in reasoning", "in both", "after thinking", "fenced", "in prose"],
)
def test_an_answer_is_found_wherever_a_model_puts_it(api, configure, hold, reply):
    api.replies = {"small": [reply]}
    held = hold(configure())
    assert (held.result, held.problems, len(api.posts)) == (3, "", 1)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (said({"number": 4, "why": "a draft"}, finish="length"), "cut off, with a limit of 16384 tokens"),
        (said(None), "was empty"),
        (said("<think>hm</think> "), "was empty"),
        (Reply({"choices": []}), "was empty"),
        (said("three"), "was not JSON"),
        (said('{"number": 3, "why": "\\ud800"}'), "was not JSON"),
        (said("[" * 100_000), "was not JSON"),
        (said({"number": "many", "why": ""}), "did not fit the schema, at number"),
        (said({"number": 4, "why": "x" * questions.MAX_ANSWER_BYTES}), "over the limit of 64 KiB"),
        (Reply(" " * 2 * endpoint.MAX_BODY_BYTES), "over the limit of 4 MiB"),
        (Reply("<html>Sign in</html>"), "something other than a completion"),
    ],
)
def test_a_reply_that_cannot_be_used_gets_one_more_try_without_thinking(api, configure, hold, reply, problem):
    api.replies = {"small": [reply, said(THREE)]}
    held = hold(configure())
    first, second = (request.body for request in api.posts)
    assert held.result == 3
    assert problem in held.problems
    assert problem in api.posts[1].text
    assert (first.get("chat_template_kwargs"), second["chat_template_kwargs"]) == (None, {"enable_thinking": False})
    assert "reasoning_effort" not in second


def test_there_is_no_third_try(api, configure, hold):
    api.replies = {"small": [said("")]}
    assert (hold(configure()).result, len(api.posts)) == (None, 2)


def test_a_plainer_request_follows_each_objection_and_is_remembered(api, configure, hold):
    objections = [
        failed(400, "Use 'max_completion_tokens' instead."),
        Reply({"detail": [{"loc": []}]}, 422),
        failed(400),
    ]
    api.replies = {"small": [*objections, said(THREE)]}
    provider = configure()
    assert [hold(provider).result for _ in range(2)] == [3, 3]
    forms = [request.body.get("response_format", {}).get("type") for request in api.posts]
    assert forms == ["json_schema", "json_schema", "json_object", None, None]
    assert ["max_tokens" in request.body for request in api.posts] == [True, False, False, False, False]
    assert '"number":{"type":"integer"}' in api.posts[-1].text


def test_a_server_without_the_thinking_switch_is_asked_without_it(api, configure, hold):
    api.replies = {"small": [said(""), failed(400, "Unknown parameter: chat_template_kwargs"), said(THREE)]}
    assert hold(configure()).result == 3
    assert api.posts[2].body.keys() == api.posts[0].body.keys()


@pytest.mark.parametrize("trouble", [*map(failed, (429, 500, 503, 529)), HANG_UP], ids=[429, 500, 503, 529, "reset"])
def test_passing_trouble_is_retried_and_lasting_trouble_reported(api, configure, hold, trouble):
    api.replies = {"small": [trouble, trouble, said(THREE), trouble]}
    provider = configure()
    recovered, outage = hold(provider), hold(provider)
    assert (recovered.result, recovered.problems, outage.result) == (3, "", None)
    assert len(api.posts) == 3 + endpoint.MAX_ATTEMPTS
    assert ("could not be reached" if trouble is HANG_UP else f"HTTP {trouble.status} (no), 4 times") in outage.problems
    assert outage.exchanges[0].tokens == 0


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (failed(401, f"Bad key {KEY}\x1b[2J"), "refused the key: HTTP 401 (Bad key [key] [2J)"),
        (failed(402), "check the account's balance"),
        (failed(403), "HTTP 403"),
        (failed(404), "may have been retired"),
        (failed(307, location="/elsewhere"), "redirects"),
    ],
)
def test_a_refusal_is_reported_and_that_model_is_asked_no_more(api, configure, hold, reply, problem):
    async def twice(council):
        return [await council.ask(step, "small", QUESTION) for step in "ab"]

    api.replies = {"small": [reply]}
    held = hold(configure(), twice)
    assert (held.result, len(api.posts)) == ([None, None], 1)
    assert problem in held.problems
    assert KEY not in repr(held.records)


def test_a_question_that_is_too_long_for_the_model_is_not_sent_again(api, configure, hold):
    api.replies = {"small": [failed(400, "This model's maximum context length is 4096 tokens.")]}
    assert "maximum context length" in hold(configure()).problems
    assert len(api.posts) == 1


def test_a_question_over_the_limit_is_not_sent(api, configure, hold):
    held = hold(configure(), lambda council: council.ask("a", "small", QUESTION.plus("x" * 2**18)))
    assert ("over 192 KiB" in held.problems, api.requests) == (True, [])


def test_a_server_that_is_not_running_is_reported(configure, hold):
    port = free_port()
    assert f"127.0.0.1:{port} could not be reached" in hold(configure(url=f"http://127.0.0.1:{port}")).problems


def test_a_client_that_cannot_start_is_reported(configure, hold, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "nonsense://127.0.0.1")
    assert "the client for 127.0.0.1" in hold(configure()).problems


def test_retry_after_is_waited_for(api, configure, hold):
    api.replies = {"small": [failed(429, retry_after="0.3"), said(THREE)]}
    assert hold(configure()).result == 3
    assert api.posts[1].at - api.posts[0].at >= 0.3


def test_a_limit_that_is_used_up_is_waited_for(api, configure, hold):
    spent = Reply(said(THREE).body, headers={"x-ratelimit-remaining-tokens": 0, "x-ratelimit-reset-tokens": "300ms"})
    api.replies, provider = {"small": [spent]}, configure()
    assert [hold(provider).result for _ in range(2)] == [3, 3]
    assert api.posts[1].at - api.posts[0].at >= 0.3


def test_a_wait_past_the_deadline_is_not_begun(api, configure, hold):
    api.replies = {"small": [failed(429, retry_after="200")]}
    assert "no time to wait 200 s" in hold(configure(), seconds=300).problems
    assert len(api.posts) == 1


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "1m30.5s"}, 90.5),
        ({"x-ratelimit-over-limit": "yes", "x-ratelimit-reset-requests": "1s", "x-ratelimit-reset-tokens": "2s"}, 2),
        ({"x-ratelimit-remaining-requests": "5", "x-ratelimit-reset-requests": "1s"}, None),
        *(({"retry-after": odd}, None) for odd in ("", "soon", "-1", "nan", "inf")),
    ],
)
def test_each_way_of_naming_a_wait(headers, seconds):
    assert pacing.after_failure(headers) == seconds


def test_retry_after_may_be_a_date():
    assert 3000 < pacing.after_failure({"retry-after": format_datetime(datetime.now(UTC) + timedelta(hours=1))}) <= 3600


@pytest.mark.parametrize(("settings", "seconds"), [({"seconds": 1.5}, 600), ({}, 4)], ids=["its own", "the run's"])
def test_a_silent_model_is_left_before_the_deadline_and_counted_at_its_most(api, configure, hold, settings, seconds):
    api.replies = {"small": [HANG]}
    held = hold(configure(**settings), seconds=seconds)
    assert (held.result, held.failure) == (None, None)
    assert "did not answer in" in held.problems
    assert held.exchanges[0].tokens == len(api.posts) * (QUESTION.most_tokens + 16384)


@pytest.mark.parametrize(
    ("settings", "name"), [({"tokens": 3000}, "TOKENS"), ({"dollars": 0.003, "prices": "1/1"}, "DOLLARS")]
)
def test_the_budget_caps_each_reply_and_then_stops_the_questions(api, configure, hold, settings, name):
    async def often(council):
        return [bool(await council.ask(step, "small", QUESTION)) for step in "abc"]

    api.replies = {"small": [said(THREE, usage=(100, 1100))]}
    held = hold(configure(**settings), often)
    assert held.result == [True, True, False]
    limits = [request.body["max_tokens"] + QUESTION.most_tokens for request in api.posts]
    assert limits == pytest.approx([3000, 1800], abs=1)
    assert f"budget (AEGIS_MODEL_{name})" in held.problems


def test_questions_that_are_asked_at_once_cannot_overspend_even_with_no_usage_reported(api, configure, hold):
    api.replies = {"small": [said(THREE, usage=None)], "big": [said(THREE, usage=None)]}
    held = hold(configure("small,big", tokens=4000), confer)
    assert [(usage.tokens, usage.dollars) for usage in held.advice.models] == [(2000, None), (2000, None)]


def counts(*numbers):
    return [
        said({"number": number, "why": f"because {number}"}) if number is not None else failed(402)
        for number in numbers
    ]


@pytest.mark.parametrize(
    ("replies", "result", "questions"),
    [
        ({"a": counts(3), "b": counts(3), "c": counts(3)}, [3, "c"], 3),
        ({"a": counts(3), "b": counts(4), "c": counts(5, 6)}, [6, "c"], 4),
        ({"a": counts(3), "b": counts(3), "c": counts(5, None)}, [3, "b"], 4),
        ({"a": counts(3), "b": counts(0), "c": counts(0, 0)}, [3, "a"], 4),
        ({"a": counts(3), "b": counts(4, 7), "c": counts(None)}, [7, "b"], 4),
        ({"a": counts(3), "b": counts(None), "c": counts(None)}, [3, "a"], 3),
        ({"a": counts(None), "b": counts(None), "c": counts(None)}, None, 3),
    ],
    ids=["agreed", "synthesized", "majority", "only usable", "next synthesizer", "alone", "nobody"],
)
def test_a_cross_check(api, configure, hold, replies, result, questions):
    api.replies = replies
    assert (hold(configure("a,b,c"), confer).result, len(api.posts)) == (result, questions)
    assert ["because 3" in request.text for request in api.posts] == [False, False, False, True][:questions]


def test_a_resumed_run_pays_only_for_what_it_had_not_recorded(api, configure, hold):
    api.replies = {"small": counts(3), "big": counts(4)}
    provider = configure("small,big")
    whole = hold(provider, confer)
    for cut in range(1, len(whole.records)):
        api.requests.clear()
        assert hold(provider, confer, whole.records[:cut]).result == whole.result
        assert len(api.posts) == 3 - len(exchanges(whole.records[:cut]))


def test_settings_may_change_while_a_run_is_interrupted(api, configure, hold):
    api.replies = {"small": [said(THREE)]}
    without, seated = hold(None).records, hold(configure()).records
    api.requests.clear()
    assert [record.type for record in without] == ["RunRequested", "EffectRecorded", "HealAbandoned", "RunEnded"]
    assert hold(configure(), earlier=without[:2]).result is None
    assert hold(None, earlier=seated[:3]).result == 3
    assert "no longer configured" in hold(None, earlier=seated[:2]).problems
    assert api.requests == []


def test_a_run_replays_offline_under_any_settings_and_a_changed_question_shows(api, configure, hold, tmp_path):
    def differences(held, provider, work=confer):
        found = asyncio.run(replay(held.records, FileBlobs(tmp_path), [asking(provider, work)]))
        return [detail for difference in found.differences for detail in difference.details]

    api.replies = {"small": [said(""), *counts(3)], "big": counts(4)}
    helped, alone = hold(configure("small,big"), confer), hold(None, confer)
    api.requests.clear()
    assert differences(helped, None) == differences(helped, configure("other")) == differences(alone, configure()) == []
    assert differences(helped, None, lambda council: council.ask("count", "small", QUESTION.plus("Really?")))
    assert api.requests == []
