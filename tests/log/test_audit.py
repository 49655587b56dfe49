"""A real log, damaged in each way that an accident or its owner could."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from aegis import attestation
from aegis.attestation.seal import MAX_LISTED, Seal
from aegis.errors import AegisError, BadInput
from aegis.events import CancelRequested, EffectRecorded, RunEnded, StepFailed
from aegis.history.audit import Trust, audit, audit_run
from aegis.log import Record
from aegis.log.ids import CANCEL_ID, END_ID, REQUEST_ID
from aegis.log.record import MAX_BODY_BYTES
from aegis.log.sqlite import SqliteLog
from aegis.settings import Settings
from aegis.store import embedded_store
from aegis_attestor.keys import signing_key
from aegis_cli.endings import close_if_abandoned
from aegis_cli.scrutiny import with_copies
from local import Nats
from servers import aegis, flip, unpack


class Home:
    def __init__(self, stored):
        self.folder, self.key = stored / "home", attestation.load_public_key((stored / "home-key.pem").read_bytes())
        self.sql("DROP TRIGGER no_update")
        self.sql("DROP TRIGGER no_delete")
        with embedded_store(self.folder) as store:
            self.heal, self.last = (
                asyncio.run(store.log.read(row.run)) for row in asyncio.run(store.views.runs(limit=2))
            )

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.folder / "events.sqlite", isolation_level=None)) as connection:
            connection.execute(statement, values)

    def write(self, record, **changes):
        """As a forger would, with the digest made right."""
        record = record.model_copy(update=changes)
        fields = (record.model_dump() | {"digest": record.true_digest()}).values()
        self.sql(
            "INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", record.sequence or None, *fields
        )

    def audit(self, *, key=True, copies=True):
        trust = Trust([self.key] * key, key, self.folder / "attestor" / "seals" if copies else None)
        with embedded_store(self.folder) as store:
            return asyncio.run(audit(store.log, store.blobs, trust))

    def problems(self, **trust):
        return [problem.message for problem in self.audit(**trust).problems]


@pytest.fixture
def home(tmp_path):
    return Home(unpack(tmp_path))


def test_without_a_key_the_signatures_are_said_to_be_unchecked(home):
    found = home.audit(key=False)
    assert (found.problems, found.seals_verified, found.seals_unchecked) == ([], 0, 2)
    said = aegis("log", "audit", env={"AEGIS_HOME": str(home.folder)}).stdout
    assert (said.startswith("Checked only in part"), "NOT checked on 2 seals" in said) == (True, True)


def test_a_folder_without_seals_is_not_taken_for_the_copies(home):
    with pytest.raises(BadInput, match="not a folder of seals"):
        with_copies(Trust([], False), Settings(home=home.folder), None, home.folder / "attestor")


def test_any_one_event_that_is_rewritten_with_a_right_digest_is_named_first(home):
    for record in home.heal[:-1]:
        home.write(record, at="2020-01-01T00:00:00+00:00")
        assert home.problems(copies=False)[0].startswith(f"Event {record.id} of run {record.run} at sequence")
        home.write(record)
    assert home.problems() == []


def test_any_one_event_that_is_removed_is_named_even_if_the_gap_is_closed(home):
    for record in home.heal[1:-1]:
        home.sql("DELETE FROM events WHERE sequence = ?", record.sequence)
        gap, named = home.problems(copies=False)
        assert gap == f"The event at sequence {record.sequence} is missing."
        assert named.startswith(f"Event {record.id} of run {record.run} is missing")
        home.write(record)
    home.sql("DELETE FROM events WHERE sequence = 2")
    home.sql("UPDATE events SET sequence = sequence - 1 WHERE sequence > 2")
    assert [problem.id for problem in home.audit().problems] == [home.heal[1].id]


def test_an_event_slipped_in_before_the_seal_is_forged_and_one_after_it_is_late(home):
    extra = Record.of(home.heal[0].run, "red.effect.extra", EffectRecorded(value=1), home.heal[0])
    home.write(extra)
    assert (home.problems(), home.audit().late) == ([], 1)
    home.sql("UPDATE events SET sequence = -sequence - 1 WHERE sequence > 1")
    home.sql("UPDATE events SET sequence = CASE id WHEN ? THEN 2 ELSE -sequence END WHERE sequence < 0", extra.id)
    assert home.problems() == [
        f"Event {extra.id} of run {extra.run} at sequence 2 is forged: the run's seal does not list it."
    ]


def test_a_run_too_long_for_its_seal_to_list_is_sealed_whole(home):
    async def cancelled():
        request = Record.of("long", REQUEST_ID, home.heal[0].event, None)
        effects = [Record.of("long", f"red.effect.{n:020}", EffectRecorded(value=n), request) for n in range(4000)]
        with closing(SqliteLog(home.folder / "events.sqlite", durable=False)) as log:
            for record in (request, *effects, Record.of("long", CANCEL_ID, CancelRequested(), request)):
                await log.append(record)
        await close_if_abandoned(store, Settings(home=home.folder), "long")
        return await store.log.read("long")

    def problems(records):
        found = asyncio.run(audit_run(records, store.blobs, [signing_key(home.folder / "attestor").public_key()]))
        assert found.seals_verified == 1
        return [problem.message for problem in found.problems]

    with embedded_store(home.folder) as store:
        first, second, third, *rest = asyncio.run(cancelled())
        assert len(rest[-1].body) < MAX_BODY_BYTES * 2 // 3
        assert problems([first, second, third, *rest]) == []
        changed = Record.of("long", second.id, EffectRecorded(value=-1), first)
        slipped_in = Record.of("long", "red.effect.extra", EffectRecorded(value=-1), first)
        for forged in ([third], [third, second], [changed, third], [second, slipped_in, third]):
            (problem,) = problems([first, *forged, *rest])
            assert f"its first {4002 - MAX_LISTED:,} events are not those of the run's seal" in problem


def test_a_late_event_still_needs_a_true_cause(home):
    late = Record.of(home.heal[0].run, "red.result.late", StepFailed(service="red", message=""), home.heal[0])
    home.write(late, cause=None, cause_digest=None)
    assert "red.result.late" in home.problems()[0]


def test_events_that_swap_places_are_found(home):
    second, third = home.heal[1:3]
    home.write(second, sequence=3)
    home.write(third, sequence=2)
    assert home.problems()[0].startswith(f"Event {third.id} of run {third.run} at sequence 2 was moved")


def test_a_changed_verdict_is_found_without_any_key(home):
    end = home.heal[-1]
    home.write(end, body=end.body.replace("healed", "clean", 1))
    assert "its seal has another run, verdict or cause" in home.problems(key=False, copies=False)[0]


def test_a_seal_by_another_key_is_found_by_the_key_or_by_the_copy(home, tmp_path):
    end = home.heal[-1]
    seal = Seal.claimed(end.event.seal).model_copy(update={"verdict": "clean"})
    home.write(
        end, body=RunEnded(verdict="clean", seal=seal.signed(signing_key(tmp_path / "forger"))).model_dump_json()
    )
    assert "no trusted key signed its seal" in home.problems(copies=False)[0]
    assert "copy of its seal" in home.problems(key=False)[0]


def test_a_log_cut_at_its_end_is_found_by_the_copies(home):
    run = home.last[0].run
    home.sql("DELETE FROM events WHERE run = ? AND id = ?", run, END_ID)
    assert home.problems() == [f"The end of run {run} is missing: the attestor has a copy of its seal."]
    home.sql("DELETE FROM events WHERE run = ?", run)
    assert home.problems() == [f"Run {run} is missing: the attestor has a copy of its seal."]


def test_a_run_that_does_not_match_its_seal_has_no_report_and_no_whole_export(home):
    env, run = {"AEGIS_HOME": str(home.folder)}, home.heal[0].run
    attack = next(record for record in home.heal if record.type == "AttackFinished")
    home.write(attack, body=attack.event.model_copy(update={"findings": ()}).model_dump_json())
    assert (
        f"{attack.id} of run {run} at sequence {attack.sequence} was changed"
        in aegis("report", run, env=env, code=3).stderr
    )
    home.write(attack)
    home.sql("DELETE FROM events WHERE id = ?", next(r.id for r in home.heal if r.type == "JobFinished"))
    assert "is missing" in aegis("report", run, env=env, code=3).stderr
    assert "is missing" in aegis("log", "export", run, env=env, code=1).stderr


def test_an_event_with_no_real_time_is_forged(home):
    home.write(home.last[-1], at="yesterday")
    assert "Aegis writes no such time" in home.problems()[0]


def test_no_flipped_bit_in_the_schema_passes_for_a_different_log(home):
    file, whole = home.folder / "events.sqlite", home.audit()
    data = file.read_bytes()
    for place in [*range(0, 100, 3), *range(data.index(b"CREATE TABLE"), 4096, 7)]:
        file.write_bytes(data[:place] + bytes([data[place] ^ 0x80]) + data[place + 1 :])
        with suppress(AegisError):
            found = home.audit(copies=False)
            assert found.problems or found.events == whole.events


def test_every_blob_is_checked(home, tmp_path):
    blobs = sorted((home.folder / "blobs").iterdir())
    assert len(blobs) > 20
    for blob in blobs:
        shutil.move(blob, tmp_path / "aside")
        assert blob.name in home.problems()[0]
        shutil.move(tmp_path / "aside", blob)


def test_a_flipped_bit_in_the_sqlite_file_is_named(home):
    flip([home.folder / "events.sqlite"], b"attacking with")
    record = next(record for record in home.heal if "attacking with" in record.body)
    output = aegis("log", "audit", env={"AEGIS_HOME": str(home.folder)}, code=1).stdout
    assert output.startswith(
        f"DAMAGED: Event {record.id} of run {record.run} at sequence {record.sequence} was changed"
    )


@pytest.mark.parametrize(
    ("stream", "marker"), [("AEGIS_LOG", b"attacking with"), ("OBJ_aegis", b"scale_shift_kernel(x_ptr")]
)
def test_a_flipped_bit_in_the_nats_store_is_named(tmp_path, stream, marker):
    stored = unpack(tmp_path)
    flip((stored / "nats-0").glob(f"**/{stream}/msgs/*.blk"), marker)
    with Nats(stored) as nats:
        found = json.loads(aegis("log", "audit", "--json", env=nats.env("admin"), code=1).stdout)
    assert any(problem["id"] and problem["run"] for problem in found["problems"]), found
