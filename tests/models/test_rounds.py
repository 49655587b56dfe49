"""Blue's repair rounds with scripted models, between a scripted sandbox and a scripted gate."""

import asyncio

import pytest

from aegis.advice import exchanges
from aegis.blobs import FileBlobs
from aegis.events import PatchProposed
from aegis.runtime.replay import replay
from aegis_blue import service as blue
from blue.scenes import TARGET, Stage
from blue.test_service import BROKEN, HEALED, World
from models.scripted import failed, said

STORE = Stage(BROKEN).site("tl.store(").line


def storing(value, summary="Stores it."):
    edit = {"file": TARGET, "first_line": STORE, "last_line": STORE, "text": f"    tl.store(x_ptr + offs, {value})"}
    return said({"edits": [edit], "summary": summary})


def proposals(records):
    return [record.event for record in records if isinstance(record.event, PatchProposed)]


@pytest.fixture
def world(tmp_path, configure):
    """No rule mends its defect."""
    hang = {"kind": "crash", "mechanism": "hang"}
    return World(FileBlobs(tmp_path), tmp_path, fault=hang, provider=configure("small,big"))


def test_no_model_is_asked_what_a_rule_can_mend(api, world):
    world.fault = {}
    world.heal()
    assert (world.proposed, api.requests) == ([HEALED], [])


def test_each_model_has_its_turn_and_then_they_confer_each_seeing_the_last_rejection(api, world):
    world.rejections = 99
    api.replies = {"small": list(map(storing, (1, 3, 6))), "big": list(map(storing, (2, 4, 5, "(6)")))}
    records = world.heal()
    assert [(each.round, each.author) for each in proposals(records)] == [
        (1, "small"),
        (2, "big"),
        (3, "big"),
        (4, "big"),
    ]
    assert world.proposed == [BROKEN.replace("0.0", value) for value in ("1", "2", "5", "(6)")]
    assert api.asked[:2] == ["small", "big"]
    first, *later = (request.text for request in api.posts)
    assert f"{STORE}|    tl.store(x_ptr + offs, 0.0)" in first
    assert f"crash at {TARGET}:{STORE}" in first
    assert "The gate rejected it" not in first
    for text, rejected in zip(later, (1, 2, 2, 2, 5, 5), strict=True):
        assert f"+    tl.store(x_ptr + offs, {rejected})" in text
        assert "its compile stage\n- it does not build" in text
    assert world.reason.startswith("No repair rule mends the crash")
    assert world.reason.endswith("rejected 4 patches from models, the last at its compile stage (it does not build).")


def test_a_model_sees_why_the_rules_were_rejected_and_a_model_s_patch_is_never_run_by_blue(api, world):
    world.fault, world.rejections = {}, 99
    api.replies = {"small": [storing(1)], "big": [storing(2)]}
    records = world.heal()
    authors = [each.author for each in proposals(records)]
    assert (authors[0], authors[-2:]) == ("rules", ["small", "big"])
    assert "it does not build" in api.posts[0].text
    first = next(number for number, record in enumerate(records) if exchanges([record]))
    assert "JobRequested" not in [record.type for record in records[first:]]


def test_an_answer_that_makes_no_patch_is_explained_to_the_next_model(api, world):
    api.replies = {"small": [storing("0.0")], "big": [storing(2, "Two.\n\x1b[2J# " + "x" * 999)]}
    (proposal,) = proposals(world.heal())
    assert "small: it changes no code" in api.posts[1].text
    assert proposal.repairs == ("Two. [2J# " + "x" * 229 + "…",)


def test_a_model_cannot_edit_a_file_that_it_was_not_shown(api, world):
    stray = {"edits": [{"file": "../x.py", "first_line": 1, "last_line": 1, "text": "a"}], "summary": ""}
    api.replies = {"small": [said(stray)], "big": [said(stray)]}
    world.heal()
    assert not world.proposed
    assert "did not fit the schema, at edits.0.file" in world.reason


def test_an_outage_leaves_the_rules_reason_and_adds_its_own(api, world):
    api.replies = {"small": [failed(402)], "big": [failed(503)]}
    world.heal()
    assert world.reason.startswith("No repair rule mends the crash")
    assert "No model gave a patch (big: " in world.reason
    assert api.asked == ["small", *["big"] * 4]


def test_the_budget_holds_across_rounds(api, world, configure):
    world.rejections, world.provider = 99, configure("small,big", tokens=10_000)
    api.replies = {"small": [said(storing(1).body["choices"][0]["message"]["content"], usage=(1000, 8000))]}
    world.heal()
    assert (api.asked, len(world.proposed)) == (["small"], 1)


def test_no_model_is_asked_about_a_file_that_cannot_be_patched(api, world):
    world.fault = {"site": Stage(BROKEN).site("tl.store(").model_copy(update={"file": "/site-packages/ops.py"})}
    world.heal()
    assert ("/site-packages/ops.py" in world.reason, api.requests) == (True, [])


def test_rounds_resume_from_any_point_and_replay_with_no_model(api, world):
    world.rejections = 99
    api.replies = {"small": [storing(1)], "big": [storing(2)]}
    records, proposed, reason = world.heal(), list(world.proposed), world.reason
    for cut in range(1, len(records) - 1):
        api.requests.clear()
        resumed = world.heal(records[:cut])
        assert (proposals(resumed), world.reason) == (proposals(records), reason)
        assert len(api.posts) == len(exchanges(records[cut:]))
    found = asyncio.run(replay(records, world.blobs, [blue.service()]))
    assert (found.differences, found.cut_short) == ([], 0)
    assert found.decisions > len(proposed) == 2
