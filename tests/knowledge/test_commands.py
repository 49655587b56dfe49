"""`aegis lessons`, and recall in real runs."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
import yaml
from typer.testing import CliRunner

from aegis.events import AttackFinished, Briefed, JobRequested, PatchVerified
from aegis.jobs import Executed
from aegis.lessons import Repair
from aegis.store import embedded_store
from aegis_blue.rules import RULES
from aegis_cli.main import app
from aegis_fleet.captures import save_capture
from aegis_knowledge import files
from aegis_red import service as red
from commands import aegis
from fleet.trees import Tree
from knowledge.past import Past, by_hand
from targets import SMALL, UNMASKED_STORE, double

SECRET = "sk-proj-" + "Zq81mTd0" * 5
REMEDY = {
    "title": "Xid 79 on sequoia", "layer": "L7", "substrate": "efa", "framework": "linux", "subject": "xid",
    "trigger": ["check:xid", "status:fail", "says:79"],
    "action": {"kind": "remedy", "text": f"Reseat the riser of birch-7 (10.4.0.17), with api_key={SECRET}"},
}  # fmt: skip


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def promoted(home):
    with embedded_store(home) as store:
        asyncio.run(Past(store).heal())
    return [aegis("lessons", "promote", line["id"][:6]).lines[0] for line in aegis("lessons", "list").lines]


def stored(*places):
    return b"".join(path.read_bytes() for place in places for path in [place, *place.glob("*")] if path.is_file())


def test_one_heal_shortens_another_and_leaks_nothing(run, tmp_path, home):
    planted = ("    mask =", f'    # {SECRET}\n    tl.static_assert(BLOCK > 0, "{SECRET}")\n    mask =')
    first = run("heal", double(tmp_path, UNMASKED_STORE, SMALL, planted, name=f"{SECRET[8:]}.py"))
    assert (first.report.verdict, first.report.lessons) == ("healed", ())
    assert first.event(PatchVerified).proposal.rules == ("masks",)

    second = run("heal", double(tmp_path, UNMASKED_STORE, SMALL, ("BLOCK=64", "BLOCK=32"), ("n, 64)", "n, 32)")))
    probe, repair = second.report.lessons
    assert (second.report.verdict, second.event(Briefed).lessons) == ("healed", (probe,))
    assert repair.action == Repair(rule="masks")
    jobs = [[r.event.summary for r in each.records if isinstance(r.event, JobRequested)] for each in (first, second)]
    assert "3 cases from lessons" in jobs[1][2] and len(jobs[1]) < len(jobs[0])
    assert aegis("log", "replay", second.report.run).code == 0

    assert len(aegis("lessons", "export", tmp_path / "out", "--verified").lines[0]["lessons"]) == 2
    assert SECRET[8:].lower().encode() not in stored(tmp_path / "out", *home.glob("lessons.*")).lower()


def test_a_probe_that_passes_has_no_say_in_which_costly_cases_run_whole(run, tmp_path, monkeypatch):
    weighed = []
    monkeypatch.setattr(red, "_probes", lambda brief: [brief.contract.everyday().but(seed=77)])
    monkeypatch.setattr(red, "deepen", lambda _, outcomes: weighed.extend(outcomes) or [])
    checked = run("check", double(tmp_path, SMALL))
    attacks = Executed.model_validate_json(checked.blob(checked.event(AttackFinished).outcomes)).outcomes
    assert [outcome.case.seed for outcome in attacks if outcome not in weighed] == [77]


def test_a_remedy_written_by_hand_is_scrubbed_and_recalled_on_its_fabric(tmp_path, home):
    def check(fabric, name, *errors):
        tree = Tree(fabric)
        tree.live["gpu_errors"] = list(errors)
        tree.files["proc/sys/kernel/hostname"] = "sequoia"
        save_capture(tree.capture(), tmp_path / name)
        return aegis("node", "check", "--root", tmp_path / name)

    fallen = "NVRM: Xid (PCI:0000:03:00): 79, GPU has fallen off the bus."
    failed = check("efa", "birch-7", fallen).lines[0]["run"]
    troubles = [line["facts"] for line in aegis("lessons", "facts", failed).lines if not line["healthy"]]
    assert any(set(REMEDY["trigger"]) < set(facts) for facts in troubles)
    (tmp_path / "lesson.yaml").write_text(yaml.safe_dump(REMEDY | {"status": "canonical"}))
    (lesson,) = aegis("lessons", "add", tmp_path / "lesson.yaml", "--run", failed).lines
    assert (lesson["status"], lesson["evidence"][0]["run"]) == ("verified", failed)
    for secret in (SECRET, "10.4.0.17", "birch-7", "sequoia"):
        assert secret.encode() not in stored(*home.glob("lessons.*"))
    assert SECRET.encode() not in stored(home, *home.glob("blobs/*"))

    again = check("efa", "cedar", fallen)
    assert f"Lesson {lesson['id']}: Reseat the riser" in again.checks()["xid"]["remedy"]
    assert [hint["id"] for hint in again.lines[0]["lessons"]] == [lesson["id"]]
    assert check("ib", "elm", fallen).lines[0]["lessons"] == []
    assert check("efa", "fir", fallen.replace("79", "48")).lines[0]["lessons"] == []
    (audit,) = aegis("log", "audit").lines
    assert (audit["intact"], audit["unfinished"]) == (True, 0)


def test_exported_lessons_import_elsewhere_and_export_the_same(promoted, tmp_path, monkeypatch):
    aegis("lessons", "export", tmp_path / "one")
    monkeypatch.setenv("AEGIS_HOME", str(tmp_path / "colleague"))
    for _ in range(2):
        imported = aegis("lessons", "import", tmp_path / "one").lines
        assert {(each["id"], each["status"], each["support"]) for each in imported} == {
            (each["id"], "canonical", 1) for each in promoted
        }
    aegis("lessons", "export", tmp_path / "two")
    one, two = ({path.name: path.read_text() for path in (tmp_path / name).iterdir()} for name in ("one", "two"))
    assert one == two
    assert aegis("lessons", "ratchet").lines[0]["sound"] == 2


def test_a_rejection_reaches_the_folder_that_holds_the_lesson(promoted, tmp_path):
    aegis("lessons", "export", tmp_path / "team")
    aegis("lessons", "reject", promoted[0]["id"])
    for folder, statuses in (("team", {"canonical", "rejected"}), ("new", {"canonical"})):
        aegis("lessons", "export", tmp_path / folder)
        assert {lesson.status for lesson in files.read_lessons([tmp_path / folder])} == statuses


def test_a_damaged_store_changes_no_verdict(run, tmp_path, home):
    (home / "lessons.sqlite").write_bytes(b"no database" * 1000)
    assert run("check", double(tmp_path, UNMASKED_STORE, SMALL)).report.verdict == "defective"


def test_the_ratchet_fails_when_evidence_leaves_the_log(promoted, home):
    assert [aegis("lessons", "ratchet").lines[0]["floor"] for _ in range(2)] == [0, 2]
    with closing(sqlite3.connect(home / "events.sqlite")) as log, log:
        for (trigger,) in log.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            log.execute(f"DROP TRIGGER {trigger}")
        log.execute("DELETE FROM events WHERE run = ?", [promoted[0]["evidence"][0]["run"]])
    for _ in range(2):
        done = aegis("lessons", "ratchet")
        assert (
            done.code == 1 and ["no longer holds" in each["problem"] for each in done.lines[0]["faults"]] == [True] * 2
        )
        aegis("lessons", "mine", "--rebuild")


def test_the_floor_only_rises(promoted):
    assert aegis("lessons", "ratchet").code == 0
    aegis("lessons", "reject", promoted[0]["id"], "--reason", "wrong on 10.4.0.17")
    assert "10.4" not in aegis("lessons", "show", promoted[0]["id"]).output
    done = aegis("lessons", "ratchet")
    assert (done.code, done.lines[0]["sound"], done.lines[0]["floor"]) == (1, 1, 2)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"evidence": []}, "Not attributed"),
        ({"action": {"kind": "repair", "rule": "gone"}}, "Not actionable"),
        (None, ""),
    ],
)
def test_the_ratchet_fails_a_folder_that_has_lost_something(promoted, tmp_path, change, problem):
    folder = tmp_path / "lessons"
    aegis("lessons", "export", folder)
    assert (aegis("lessons", "ratchet", folder).code, (folder / "floor").read_text()) == (0, "2\n")
    file = next(folder.glob("*.yaml"))
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | change) if change else "")
    done = aegis("lessons", "ratchet", folder)
    assert (done.code, done.lines[0]["sound"], (folder / "floor").read_text()) == (1, 1, "2\n")
    assert problem in json.dumps(done.lines[0]["faults"])


def test_a_ratchet_with_nothing_to_check_does_not_hold(tmp_path):
    assert "aegis lessons promote" in aegis("lessons", "export", tmp_path / "lessons", as_json=False).output
    assert aegis("lessons", "ratchet", tmp_path / "lessons").code == 2
    assert aegis("lessons", "ratchet", as_json=False).output.startswith("Nothing was checked")


def test_the_ratchet_fails_a_lesson_that_others_crowd_out(tmp_path):
    lessons = [by_hand("fault:a", action=Repair(rule=rule), status="canonical") for rule in list(RULES)[:9]]
    files.write_lessons(lessons, tmp_path / "lessons")
    (fault,) = aegis("lessons", "ratchet", tmp_path / "lessons").lines[0]["faults"]
    assert "Not retrievable" in fault["problem"]


def test_the_starter_set_is_not_promoted():
    lessons = aegis("lessons", "import", "--starter").lines
    assert {lesson["action"]["kind"] for lesson in lessons} == {"probe", "repair"}
    assert {lesson["status"] for lesson in lessons} == {"candidate"}


def test_the_second_scanner_stops_what_the_scrubber_missed(home, tmp_path, monkeypatch):
    monkeypatch.setattr("aegis_knowledge.curator.scrub", lambda text, names: text)
    with embedded_store(home) as store:
        asyncio.run(Past(store).heal())
    files.write_lessons([lesson := by_hand("source:a", title="Use AKIA" + "Q7" * 8)], tmp_path / "in")
    assert aegis("lessons", "import", tmp_path / "in").lines[0]["status"] == "verified"
    for command in (["promote", lesson.id], ["export", tmp_path / "out", "--verified"]):
        done = aegis("lessons", *command)
        assert (done.code, "AWS" in done.errors, "Q7" in done.errors) == (1, True, False)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"trigger": None, "triger": ["says:a"]}, "Did you mean 'trigger'?"),
        ({"trigger": ["colour:red"]}, "trigger[0]"),
        ({"layer": "L11"}, "layer"),
        ({"trigger": ["says:10.4.0.17"]}, "holds an address"),
        ({"action": {"kind": "repair", "rule": "10.4.0.17"}}, "holds an address"),
        ({"evidence": [{"run": "ip-10-4-0-17", "event": "a", "digest": "0" * 64, "facts": []}]}, "holds an address"),
        ({"title": "x" * 2001}, "title"),
    ],
)
def test_a_bad_lesson_is_refused_and_nothing_is_stored(tmp_path, change, words):
    fields = {name: value for name, value in (REMEDY | change).items() if value}
    (tmp_path / "lesson.yaml").write_text(yaml.safe_dump_all([REMEDY, fields]))
    done = aegis("lessons", "add", tmp_path / "lesson.yaml")
    assert (done.code, words in done.errors, SECRET in done.errors) == (2, True, False), done.errors
    assert aegis("log", "list").lines == []


def test_bad_questions_are_refused():
    for command in (["search", "--layer", "L99"], ["search", "x" * 1001], ["promote", "nothing"], ["show", "abc"]):
        assert aegis("lessons", *command).code == 2


def test_scrub_filters_bytes_and_keeps_line_endings():
    done = CliRunner().invoke(app, ["lessons", "scrub", "--host", "oak"], input=b"oak \xff 10.4.0.17\r\nmlx5_0")
    assert b"oak" not in done.stdout_bytes and b"10.4" not in done.stdout_bytes
    assert b" \xff " in done.stdout_bytes and done.stdout_bytes.endswith(b"\r\nmlx5_0")
