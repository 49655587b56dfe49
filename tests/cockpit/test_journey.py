"""What a person does in the cockpit, in a real browser."""

import asyncio
import re

from playwright.sync_api import expect

from aegis.store import embedded_store
from cockpit.history import MARKUP
from cockpit.rig import Tab, Ui, chromium
from commands import aegis
from targets import DOUBLE, SMALL, edited


def events_shown(page):
    """The waterfall draws only the rows in view, so it is scrolled through."""
    waterfall, rows = page.get_by_role("listbox", name="Events"), {}
    total = int(waterfall.get_by_role("option").first.get_attribute("aria-setsize"))
    while missing := set(range(1, total + 1)) - rows.keys():
        waterfall.evaluate("(list, share) => list.scrollTo(0, list.scrollHeight * share)", (min(missing) - 1) / total)
        expect(waterfall.locator(f"[aria-posinset='{min(missing)}']")).to_be_attached()
        drawn = waterfall.get_by_role("option").evaluate_all(
            "rows => rows.map((row) => [Number(row.ariaPosInSet), row.firstChild.dataset.event])"
        )
        rows |= dict(drawn)
    return [rows[number] for number in range(1, total + 1)]


def download(page, button, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name=button, exact=True).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def test_a_heal_outlives_its_gateway_with_each_event_shown_once_and_its_lesson_is_promoted(tmp_path, monkeypatch):
    with Ui(tmp_path / "home") as ui, chromium() as browser, Tab(browser, ui) as tab:
        page = tab.page
        page.goto(ui.link)
        page.get_by_role("link", name="Heal an example").click()
        page.get_by_label("Device").select_option("cpu")
        page.get_by_role("button", name="Start").click()
        expect(page.get_by_role("region", name="Red attacks")).to_contain_text("scale_shift.py:23")
        run, before = page.url.rpartition("/")[2], list(tab.console)

        ui.kill()
        expect(page.get_by_role("status")).to_have_text("reconnecting")
        shown_before = len(events_shown(page))
        with page.expect_request(f"**/api/runs/{run}/events") as resumed:
            ui.start()
        resumed_after = resumed.value.headers["last-event-id"]
        expect(page.locator(".page-head")).to_contain_text("healed")
        expect(page.get_by_role("region", name="Blue patches")).to_contain_text("Passed on 500 fresh cases")
        shown, outage = events_shown(page), list(tab.console)
        files = [download(page, button, tmp_path) for button in ("Attestation", "Patch", "Reproducer")]

        page.get_by_role("slider").fill(str(shown.index(next(id for id in shown if id.startswith("red."))) + 1))
        expect(page.get_by_role("region", name="Blue patches")).to_contain_text("Blue begins once red has a finding")
        expect(page).to_have_url(re.compile(r"\?at=\d+$"))
        page.reload()
        expect(page.locator(".stages [data-state=running]")).to_contain_text("attack")

        page.get_by_role("link", name="Lessons").click()
        page.get_by_role("searchbox").fill("masks repair")
        expect(page.get_by_role("article")).to_have_count(1)
        page.get_by_role("button", name="Promote").click()
        page.get_by_role("radio", name="Promoted").check()
        expect(page.get_by_role("article")).to_contain_text("canonical")
        assert ui.stop() == 0

    with embedded_store(ui.home) as store:
        records = asyncio.run(store.log.read(run))
    assert shown == [record.id for record in records]
    assert 0 < shown_before < len(shown)
    assert resumed_after == str(records[shown_before - 1].sequence)
    assert before == []
    assert all(line.startswith("Failed to load resource: net::ERR_") for line in outage)

    monkeypatch.setenv("AEGIS_HOME", str(ui.home))
    (key := tmp_path / "key.pem").write_text(aegis("key", as_json=False).output)
    assert aegis("verify", files[0], "--key", key, files[1]).lines[0]["verified"]
    assert "def test_scale_shift_oob_write" in files[2].read_text()
    (promoted,) = aegis("lessons", "list", "--status", "canonical").lines
    assert promoted["action"]["rule"] == "masks"
    assert aegis("log", "audit").lines[0].items() >= {"intact": True, "seals_verified": 2}.items()


def test_a_run_is_pasted_or_uploaded_and_cancelled_and_bad_input_is_explained(ui, browser, tmp_path):
    head, mark, kernels = edited(DOUBLE, SMALL).partition("@triton.jit")
    (module := tmp_path / "ops.py").write_text(head.partition("DOMAIN")[0] + mark + kernels)
    (target := tmp_path / "uploaded.py").write_bytes(
        f"# coding: latin-1\n# é\n{head}from ops import candidate\n".encode("latin-1")
    )
    (large := tmp_path / "large.py").write_bytes(b"#" * (2**20 + 1))
    with Tab(browser, ui) as tab:
        page = tab.visit("/new")
        start = page.get_by_role("button", name="Start")
        page.get_by_role("radio", name="Paste").check()
        page.get_by_label("Python source").fill("x = 1\ndef (")
        start.click()
        expect(page.get_by_role("alert")).to_contain_text(re.compile("target.py.*2"))
        page.get_by_label("Python source").fill(f"{DOUBLE}\nimport time\ntime.sleep(600)\n")
        start.click()
        expect(page.get_by_role("list", name="Stages")).to_contain_text("reading the target")
        page.get_by_role("button", name="Cancel run").click()
        expect(page.get_by_text("The run was cancelled.")).to_be_visible()
        expect(page.locator(".stages [data-state=stopped]")).to_contain_text("brief")

        tab.visit("/new")
        page.get_by_role("radio", name="Upload").check()
        page.get_by_role("radio", name="check").check()
        page.locator("[type=file]").set_input_files(large)
        start.click()
        expect(page.get_by_role("alert")).to_contain_text("large.py is over 1 MiB")
        page.locator("[type=file]").set_input_files([module, target])
        page.get_by_label("Which is the target").select_option(target.name)
        start.click()
        expect(page.locator(".page-head")).to_contain_text(re.compile("uploaded.py.*clean"))


def test_the_keyboard_unlocks_the_page_finds_a_run_and_rejects_a_lesson(ui, browser, history):
    with Tab(browser, ui) as tab:
        page = tab.page
        page.goto(f"/#token={'wrong' * 4}")
        page.get_by_label("Token").fill(ui.token)
        page.keyboard.press("Enter")
        runs = page.get_by_role("listbox").get_by_role("option")
        page.get_by_role("searchbox").fill("NODE check")
        expect(runs).to_have_count(2)
        page.get_by_label("verdict").select_option("defective")
        expect(runs).to_have_text([re.compile(history.nodes)])
        page.get_by_label("verdict").select_option("")
        page.get_by_role("searchbox").fill("%")
        expect(page.get_by_text("No run matches.")).to_be_visible()
        page.get_by_role("searchbox").fill(history.heal[:8])
        expect(runs).to_have_text([re.compile(history.heal)])
        page.get_by_label("verdict").focus()
        for key in ("Tab", "End", "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("heading", level=1)).to_have_text(f"{MARKUP}.py")
        assert ui.token not in page.url

        tab.visit("/lessons?shelf=all&words=generator")
        page.get_by_role("button", name="Reject").press("Enter")
        page.get_by_label("Reason").fill("It was <b>luck</b>")
        page.keyboard.press("Enter")
        expect(page.get_by_role("article")).to_contain_text(re.compile("rejected.*It was <b>luck</b>"))
