"""What is special to the log on NATS: its server, its stream and its users."""

import asyncio
import io
from contextlib import suppress

import pytest
from nats.js.errors import APIError

from aegis.errors import BadInput, CannotCheck, Corrupted, Unavailable
from aegis.events import SERVICES, EffectRecorded, HealAbandoned
from aegis.jetstream import connection as connecting
from aegis.jetstream import streams
from aegis.jetstream.blobs import ObjectBlobs
from aegis.jetstream.connection import Connection, Denied
from aegis.jetstream.log import JetStreamLog
from aegis.log import Record
from servers import settings_on

pytestmark = pytest.mark.anyio


def effect(author, value=None):
    return Record.of("r", f"{author}.effect.a", EffectRecorded(value=value), None)


@pytest.fixture
async def admin(nats, monkeypatch):
    monkeypatch.setattr(connecting, "REQUEST_SECONDS", 1.0)  # A denial shows only as a timeout.
    async with Connection.open(settings_on(nats)) as connection:
        yield connection


async def test_each_user_appends_its_own_events_and_no_others(nats, admin):
    async def authors_allowed(user):
        async with Connection.open(settings_on(nats, user)) as connection:
            appends = (JetStreamLog(connection).append(effect(author, user)) for author in SERVICES)
            results = await asyncio.gather(*appends, return_exceptions=True)
        return [author for author, result in zip(SERVICES, results, strict=True) if not isinstance(result, Denied)]

    assert await asyncio.gather(*map(authors_allowed, SERVICES)) == [[user] for user in SERVICES]
    stored = await JetStreamLog(admin).read("r")
    assert {record.author: record.event.value for record in stored} == {user: user for user in SERVICES}


async def test_another_services_event_under_ones_own_subject_is_forged(nats, admin):
    async with Connection.open(settings_on(nats, "sandbox")) as sandbox:
        await JetStreamLog(sandbox).append(Record.of("r", "sandbox.result.a", HealAbandoned(reason=""), None))
        await sandbox.js.publish(
            streams.subject_of("r", "sandbox.result.b"), effect("verifier").model_dump_json().encode()
        )
    messages = [entry.message async for entry in JetStreamLog(admin).replay()]
    assert "is forged: sandbox may not write HealAbandoned" in messages[0]
    assert "is forged: it claims to be verifier.effect.a" in messages[1]


async def test_no_service_can_delete_or_alter_a_stream(nats, admin):
    record, digest = await JetStreamLog(admin).append(effect("red")), await ObjectBlobs(admin).put(b"kept")

    async def failures(user):
        async with Connection.open(settings_on(nats, user)) as connection:
            js, attempts = connection.js, []
            for config in streams.configs(1):
                attempts += [js.delete_stream(config.name), js.purge_stream(config.name), js.delete_msg(config.name, 1)]
                attempts.append(js.update_stream(config.evolve(max_age=1, duplicate_window=1)))
            attempts.append(js.delete_consumer(streams.LOG, "verifier"))
            return all(
                isinstance(result, Exception) for result in await asyncio.gather(*attempts, return_exceptions=True)
            )

    assert all(await asyncio.gather(*map(failures, SERVICES)))
    assert (await JetStreamLog(admin).read("r"), await ObjectBlobs(admin).get(digest)) == ([record], b"kept")


@pytest.mark.parametrize(
    "reply", [f"$JS.API.STREAM.DELETE.{streams.LOG}", streams.subject_of("r", "verifier.effect.a")]
)
async def test_a_reply_subject_gives_a_user_no_further_rights(nats, admin, reply):
    """The server answers an acknowledgement on any subject, with the empty message that a deletion wants."""
    async with Connection.open(settings_on(nats, "sandbox")) as sandbox:
        record = await JetStreamLog(sandbox).append(effect("sandbox"))
        await sandbox.js.add_consumer(streams.LOG, name="pool", durable_name="pool")
        (message,) = await (await sandbox.js.pull_subscribe_bind("pool", streams.LOG)).fetch(1)
        await sandbox.client.publish(message.reply, b"+WPI", reply=reply)
        await sandbox.client.publish(f"$JS.API.STREAM.INFO.{streams.LOG}", reply=reply)
        await message.ack_sync()
    await asyncio.sleep(0.5)
    assert [entry async for entry in JetStreamLog(admin).replay()] == [record]


@pytest.mark.parametrize("headers", [None, {"Nats-Rollup": "sub"}, {"Nats-Rollup": "all"}])
async def test_an_author_cannot_overwrite_its_own_event(nats, admin, headers):
    record = await JetStreamLog(admin).append(effect("red"))
    async with Connection.open(settings_on(nats, "red")) as red:
        with pytest.raises(APIError):
            await red.js.publish(streams.subject_of("r", record.id), b"other", headers=headers)
    assert await JetStreamLog(admin).read("r") == [record]


async def test_an_append_rides_out_a_crash_and_is_still_a_duplicate(nats, admin):
    log = JetStreamLog(admin)
    first = await log.append(effect("red", 1))
    nats.nodes[0].kill()
    again = asyncio.create_task(log.append(effect("red", 2)))
    await asyncio.to_thread(nats.nodes[0].start)
    assert await again == first


async def test_a_blob_is_an_ordinary_object_that_a_later_one_cannot_hide(admin):
    blobs, data = ObjectBlobs(admin), bytes(range(256)) * 3000
    digest, file = await blobs.put(data), io.BytesIO()
    await (await admin.js.object_store(streams.BUCKET)).get(digest, writeinto=file)
    assert file.getvalue() == data
    await blobs._write(digest, b"other")
    assert await blobs.get(digest) == data
    await blobs._write("0" * 64, b"other")
    with pytest.raises(Corrupted, match="changed after it was stored"):
        await blobs.get("0" * 64)


async def refusal(settings, kind):
    with pytest.raises(kind) as caught:
        async with Connection.open(settings):
            pass
    return str(caught.value)


async def test_a_stream_that_would_forget_is_refused_and_left_alone(nats, admin):
    await admin.js.update_stream(streams.configs(1)[0].evolve(max_age=3600))
    assert "max_age is 3600" in await refusal(settings_on(nats), CannotCheck)
    assert (await admin.js.stream_info(streams.LOG)).config.max_age == 3600


async def test_an_old_server_a_wrong_password_and_no_server_are_each_named(nats, monkeypatch):
    monkeypatch.setattr(connecting, "OLDEST_SERVER", (99, 10, 23))
    assert "needs nats-server 99.10.23 or later" in await refusal(settings_on(nats), CannotCheck)
    assert "refused the login" in await refusal(settings_on(nats, nats_password="wrong"), BadInput)
    assert "must look like" in await refusal(settings_on(nats, nats_url="nats://127.0.0.1:port"), BadInput)
    nats.nodes[0].kill()
    monkeypatch.setattr(connecting, "PATIENCE_SECONDS", 0.5)
    message = await refusal(settings_on(nats, nats_url=nats.url.replace("//", "//admin:hush@")), Unavailable)
    assert ("Cannot reach NATS at 127.0.0.1" in message, "hush" in message) == (True, False)


async def test_connecting_ends_even_if_the_client_loses_its_cancellation(nats, monkeypatch):
    async def fails_as_it_is_cancelled(client, server):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(0.2)
        raise ConnectionRefusedError

    monkeypatch.setattr(connecting.Client, "_connect_to_server", fails_as_it_is_cancelled)
    monkeypatch.setattr(connecting, "PATIENCE_SECONDS", 0.1)
    assert "Cannot reach NATS" in await refusal(settings_on(nats), Unavailable)
