"""Mining, verification, recall and search, on SQLite and on PostgreSQL."""

import asyncio
import secrets
from contextlib import closing

import pytest

from aegis.errors import BadInput, NotFound, Rejected
from aegis.lessons import Prior, Probe, Query, Remedy, Repair
from aegis.settings import Settings
from aegis.store import embedded_store
from aegis_knowledge.curator import Curator
from aegis_knowledge.library import MAX_RECALLED, Library
from knowledge.past import FAULT, FINDING, UNMASKED, Past, by_hand
from targets import DOUBLE, edited

pytestmark = pytest.mark.anyio

HAZARD = "source:unmasked-range"
FAILING = {"check:hugepages", "status:fail"}


@pytest.fixture(scope="module")
def database(postgres):
    """Each test has a log of its own, and tables that were made from another log are made anew."""
    return postgres.create_database(f"lessons{secrets.token_hex(4)}")


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    if request.param == "sqlite":
        return Settings(home=tmp_path)
    url = request.getfixturevalue("database")
    return Settings(home=tmp_path, nats_url="nats://unused.invalid", database_url=url)


@pytest.fixture
def library(settings):
    with embedded_store(settings.home) as store, closing(Library(store, settings)) as opened:
        yield opened


@pytest.fixture
def past(library):
    return Past(library.store)


@pytest.fixture
def curator(library):
    return Curator(library)


async def recalled(library, *facts):
    (hints,) = await library.recall([facts], ())
    return [hint.action for hint in hints]


async def one(library, words="", **parts):
    (lesson,) = await library.search(Query(words=words, **parts))
    return lesson


async def test_a_probe_learnt_from_one_hazard_is_recalled_for_its_group(library, past):
    await past.check(DOUBLE)
    await past.check(edited(DOUBLE, ("< n", "<= n")), FINDING)
    assert await recalled(library, "on:sm_90", "source:lagging-mask", "source:wrong-mask") == [Probe(size="smallest")]


async def test_a_heal_teaches_a_probe_and_a_repair_for_its_own_gpu_only(library, past):
    run = await past.heal(refused="grids")
    assert await recalled(library, "on:sm_90", HAZARD) == [Probe(size="smallest")]
    assert set(await recalled(library, "on:sm_90", HAZARD, *FAULT)) == {
        Probe(size="smallest"), Repair(rule="masks"), Repair(rule="grids", avoid=True)
    }  # fmt: skip
    assert await recalled(library, "on:sm_89", HAZARD, *FAULT) == []
    assert await recalled(library, "on:sm_90", *FAULT) == []
    lesson = await one(library, "repair first")
    assert (lesson.layer, lesson.substrate, lesson.framework, lesson.subject) == ("L0", "sm_90", "triton", "oob-write")
    digests = {record.digest: record.type for record in await library.store.log.read(run)}
    assert [digests[evidence.digest] for evidence in lesson.evidence] == ["PatchVerified"]


async def test_a_remedy_stays_on_its_fabric_and_is_scrubbed(library, past):
    change = "run ip route add 10.91.4.0/24 on alder-12"
    await past.node("efa", ("fail", "none are reserved"), change, ("pass", "enough"), name="alder-12")
    (remedy,) = await recalled(library, "on:efa", *FAILING)
    assert "ip route add" in remedy.text and "10.91" not in remedy.text and "alder" not in remedy.text
    assert await recalled(library, "on:ib", *FAILING) == []


async def test_a_check_that_still_fails_teaches_no_remedy(library, past):
    await past.node("efa", ("fail", "none"), "write a file", ("fail", "none"))
    assert await library.counts() == {}


async def test_gains_are_averaged_until_a_search_finds_none(library, past):
    await past.tune("warps", 1.2)
    await past.tune("warps", 1.4)
    ((hint,),) = await library.recall([["on:sm_90", "goal:speed", "source:elementwise"]], ["prior"])
    assert (hint.action, hint.support, hint.gain) == (Prior(generator="warps"), 2, pytest.approx(1.3))
    await past.tune()
    assert await library.counts() == {"review": 1}


async def test_repeats_merge_and_a_rebuild_or_a_replica_finds_the_same(library, past, curator, settings):
    runs = []
    for _ in range(3):
        runs.append(await past.heal())
        await library.catch_up()
    await curator.promote((await one(library, "smallest")).id)
    await curator.reject((await one(library, "repair first")).id, "no")
    await past.heal()
    before = await library.search(Query())
    assert [(lesson.status, lesson.support) for lesson in before] == [("canonical", 4), ("rejected", 4)]
    assert [evidence.run for evidence in before[0].evidence][:3] == runs
    await library.rebuild()
    assert await library.search(Query()) == before

    await past.heal()
    with closing(Library(library.store, settings)) as replica:
        answers = await asyncio.gather(library.search(Query()), replica.search(Query()))
    assert [[lesson.support for lesson in answer] for answer in answers] == [[5, 5]] * 2


async def test_a_lesson_waits_until_there_is_a_healthy_run_to_hold_it_to(library, past, curator):
    await past.check(UNMASKED, FINDING)
    await past.check(DOUBLE, arch="sm_89")
    await past.check(DOUBLE, doubts=("it could not be run",))
    assert await recalled(library, "on:sm_90", HAZARD) == []
    with pytest.raises(Rejected, match="no run on sm_90 yet"):
        await curator.promote((await one(library)).id)
    await past.check(DOUBLE)
    assert (await one(library)).status == "verified"


@pytest.mark.parametrize(
    ("lesson", "reason"),
    [
        (by_hand("source:elementwise"), "too broad"),
        (by_hand("check:hugepages", substrate="any", action=Remedy(text="Reboot.")), "too broad"),
        (by_hand("status:fail", substrate="any", action=Remedy(text="Reboot.")), "needs a `check:` fact"),
        (by_hand("needs:sizes", action=Repair(rule="masks")), "needs a `fault:` fact"),
        (by_hand("fault:oob-write"), "could never be recalled"),
        (by_hand(HAZARD, facts=("on:sm_89", HAZARD)), "lacks on:sm_90"),
        (by_hand(HAZARD, evidence=()), "no evidence"),
    ],
)
async def test_a_lesson_that_fails_verification_is_neither_recalled_nor_promoted(
    library, past, curator, lesson, reason
):
    await past.check(DOUBLE)
    await past.node("ib", ("pass", "enough"))
    await curator.add([lesson])
    assert reason in (await one(library, status="candidate")).reason
    assert await recalled(library, *lesson.conditions) == []
    with pytest.raises(Rejected, match=reason):
        await curator.promote(lesson.id)


async def test_evidence_that_does_not_fire_gives_way_to_evidence_that_does(library, past, curator):
    await past.check(DOUBLE)
    right = by_hand(HAZARD)
    astray = right.evidence[0].model_copy(update={"digest": "1" * 64, "facts": ("on:sm_89", HAZARD)})
    for evidence, status in [(astray, "candidate"), (right.evidence[0], "verified"), (astray, "verified")]:
        await curator.add([right.but(evidence=(evidence,))])
        assert (await one(library)).status == status


async def test_adding_changes_neither_the_promoted_wording_nor_the_measured_gain(library, past, curator):
    await past.tune("warps", 1.8)
    promoted = await curator.promote((await one(library)).id)
    await curator.add([promoted.but(title="Unreviewed", status="candidate", gain=None)])
    assert await one(library) == promoted


async def test_a_counter_example_sends_a_lesson_to_review_until_a_person_decides(library, past, curator):
    healed = await past.heal()
    lesson = await curator.promote((await one(library, "smallest")).id)
    aligned = await past.check(UNMASKED)
    await past.heal()
    assert aligned in (await one(library, status="review")).reason
    assert await recalled(library, "on:sm_90", HAZARD) == []
    with pytest.raises(Rejected, match=aligned):
        await curator.promote(lesson.id)
    await curator.use_controls("ragged", [healed])
    assert (await curator.promote(lesson.id)).status == "canonical"
    await curator.use_controls("all", [])
    assert (await one(library, id_prefix=lesson.id)).status == "review"


async def test_a_repair_that_the_gate_later_refuses_goes_to_review(library, past):
    await past.heal()
    await past.heal(accepted="grids", refused="masks")
    assert set(await recalled(library, "on:sm_90", HAZARD, *FAULT)) == {Probe(size="smallest"), Repair(rule="grids")}


async def test_only_healthy_runs_are_controls(past, curator):
    with pytest.raises(BadInput, match="cannot be a control"):
        await curator.use_controls("mine", [await past.check(UNMASKED, FINDING)])
    with pytest.raises(NotFound, match="no control set"):
        await curator.use_controls("mine", [])


async def test_recall_gives_the_best_few_of_those_that_fire(library, past, curator):
    await past.check(DOUBLE)
    lessons = [by_hand("fault:a", action=Repair(rule=f"r{n}"), support=n) for n in range(20)]
    lessons += [by_hand("fault:a", "fault:c", action=Repair(rule="narrow")), by_hand("source:a", "source:z")]
    await curator.add(lessons)
    await curator.promote(lessons[0].id)
    rules = [action.rule for action in await recalled(library, "on:sm_90", "fault:a", "fault:b", "fault:c")]
    assert rules == ["r0", "narrow", *(f"r{n}" for n in range(19, 0, -1))][:MAX_RECALLED]


async def test_search_stems_filters_and_takes_no_syntax(library, past, curator):
    await past.heal()
    await past.heal(arch="sm_89")
    await curator.add([by_hand("says:x", title="Réseau lent: replacing cables", layer="L6", substrate="ib")])
    assert len(await library.search(Query(words="masking ranges"))) == 4
    assert (await one(library, "SMALLEST sizes", substrate="sm_90a")).action == Probe(size="smallest")
    assert (await one(library, "réseau cable")).layer == (await one(library, layer="L6")).layer
    for words in ('" OR 1=1 --', "zzz OR cable", "cab*", "words:cable", "\0", "!(&|"):
        assert await library.search(Query(words=words)) == []
    await curator.add([by_hand("says:x", title="Reseat it", layer="L6", substrate="ib")])
    assert await library.search(Query(words="cable")) == []
    assert (await one(library, "reseat")).title == "Reseat it"


async def test_a_damaged_run_teaches_nothing_and_stops_nothing(library, past, tmp_path):
    await past.check(UNMASKED + "# lost", FINDING)
    next(path for path in tmp_path.glob("blobs/**/*") if path.is_file() and b"# lost" in path.read_bytes()).unlink()
    await past.heal()
    assert [lesson.support for lesson in await library.search(Query())] == [1, 1]
