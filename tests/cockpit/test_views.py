"""Every view, at each width, in light and in dark."""

import pytest
from playwright.sync_api import expect

from cockpit.history import MARKUP
from cockpit.rig import Tab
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
        f"{heal}/die": "132",
        f"{heal}/patch": "st.global",
        f"{heal}/speed": "not measured",
        f"{heal}/trust": "A trusted key signed the attestation.",
        f"/runs/{history.tune}/trust": "only under the key that came with the run",
        f"/runs/{history.tune}/speed": "PyTorch",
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
