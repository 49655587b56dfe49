"""Every view, at each width, in light and in dark."""

import re

import pytest
from playwright.sync_api import expect

from cockpit.history import MARKUP
from cockpit.rig import H100_RUN, Tab
from targets import slow

WIDTHS = (360, 768, 1440)
EVERY_LOOK = {(width, scheme) for width in WIDTHS for scheme in ("light", "dark")}


def views(history):
    """Each address, with words that it shows once it has loaded."""
    heal = f"/runs/{history.heal}"
    return {
        "/": f"{MARKUP}.py",
        "/new": "def scale_shift_kernel",
        heal: f"mask=mask)  # {MARKUP}",
        f"{heal}/fault": "out of bounds",
        f"{heal}/die": "on the CPU, where a program has no SM",
        f"{heal}/patch": "st.global",
        f"{heal}/speed": "not measured",
        f"{heal}/trust": "A trusted key signed the attestation.",
        f"/runs/{history.tune}/trust": "only under the key that came with the run",
        f"/runs/{H100_RUN}/die": "NVIDIA H100 80GB HBM3: 132 SMs",
        f"/runs/{H100_RUN}/speed": "measured on NVIDIA H100 80GB HBM3",
        "/tuning": "streaming loads",
        "/lessons": "try the masks repair first",
        "/fleet": "It blocks fabric, operator, benchmark, workload.",
    }


@pytest.mark.parametrize("audited", [{(360, "dark"), (1440, "light")}, slow(EVERY_LOOK)], ids=["two", "all"])
def test_no_view_overflows_breaks_a_rule_of_axe_or_writes_to_the_console(ui, browser, history, audited):
    problems = {}
    with Tab(browser, ui) as tab:
        for path, words in views(history).items():
            page = tab.visit(path)
            expect(page.get_by_role("main")).to_contain_text(words)
            expect(page.locator("[aria-busy]")).to_have_count(0)
            for width, scheme in sorted(EVERY_LOOK):
                page.set_viewport_size({"width": width, "height": 900})
                page.emulate_media(color_scheme=scheme)
                if found := tab.overflow() + (tab.violations() if (width, scheme) in audited else []):
                    problems[path, width, scheme] = found
            assert page.locator("main img").count() == 0
    assert problems == {}
    assert tab.console == []
    assert all(address.startswith(f"{ui.url}/") for address in tab.asked)


def test_an_h100s_log_shows_the_sms_and_the_times_that_it_recorded(ui, browser):
    with Tab(browser, ui) as tab:
        page = tab.visit(f"/runs/{H100_RUN}/die")
        expect(page.get_by_role("region", name="SM 122")).to_contain_text("(256, 0, 0)")
        page.get_by_role("radio", name="Smallest case").click()  # It is checked once the gateway has answered.
        expect(page.get_by_role("region", name="SM 124")).to_contain_text("(0, 0, 0)")

        page.get_by_role("link", name="Speed").click()
        aligned, ragged = (page.get_by_label(f"Timings at n={n},").locator("tbody tr") for n in (2**27, 2**27 - 3))
        expect(aligned).to_contain_text(["181.8[181.6, 181.8]2.95 TB/s", "181.9[181.9, 182.0]", "1388.8"])
        expect(ragged).to_contain_text(["181.6[181.5, 181.8]", "1389.1", "Originalnot measured"])
        expect(page.get_by_role("region", name="Timings")).to_contain_text(
            re.compile(r"PyTorch0\.131×[^×]* of its time")
        )

        page.get_by_role("link", name="Trust").click()
        expect(page.get_by_role("region", name="Properties")).to_contain_text("one size at a time")


def test_each_tab_can_be_drawn_at_any_moment_of_a_replay(ui, browser, history):
    with Tab(browser, ui) as tab:
        page = tab.visit(f"/runs/{history.heal}")
        expect(page.locator(".page-head")).to_contain_text("healed")
        slider, tabs = page.get_by_role("slider"), page.get_by_role("navigation", name="Views of this run")
        for position, standing in ((1, "unknown"), (int(slider.get_attribute("max")) // 2, "refuted")):
            slider.fill(str(position))
            for link in tabs.get_by_role("link").all():
                link.click()
                expect(link).to_have_attribute("aria-current", "page")
                expect(page.locator("[aria-busy]")).to_have_count(0)
                assert page.get_by_role("alert").count() == 0
            expect(page.get_by_role("listitem").filter(has_text="in-bounds")).to_contain_text(standing)
            expect(page.get_by_text("Nothing is attested.")).to_be_visible()
    assert tab.console == []
