"""The page in a real browser. tests/system/test_observing.py has it watch real services."""

import itertools
from urllib.parse import quote

from playwright.sync_api import expect

from tests.browser import visit
from tests.memory import line
from tests.observed import ODD_LABELS, ODD_NAMES, ODD_TARGET, occupied, odd_fleet, served

PHONE = {"width": 360, "height": 700}
TOKEN = "0123456789abcdef"


def test_names_columns_and_labels_stay_text_and_fit_a_phone(memory_fleet):
    with (
        served(odd_fleet(memory_fleet).coordinator, token=TOKEN) as (url, _),
        visit(url, viewport=PHONE, http_credentials={"username": "", "password": TOKEN}) as page,
    ):
        links = page.locator("#nodes td:first-child a")
        expect(links).to_have_count(4)
        assert sorted(links.all_text_contents()) == sorted(ODD_NAMES)
        assert page.title().startswith("<Fleet>")
        assert page.locator("main").locator("img, b, i, script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        for name in ODD_NAMES:
            page.goto(f"{url}#node={quote(name)}")
            expect(page.locator("h1")).to_have_js_property("textContent", name)
            expect(page.locator("#predictions")).to_contain_text(ODD_LABELS[1])
            assert ODD_TARGET in page.locator("main").text_content()
            assert page.locator("main").locator("img, i, script").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_large_table_sorts_filters_and_pages_while_the_coordinator_is_busy(memory_fleet):
    fleet = memory_fleet(timing={"settle": 3600})
    fleet.start_coordinator()
    for number in range(1, 121):
        fleet.start_agent(f"pi{number}", line(number))
    fleet.run(120)
    fleet.kill(fleet.agents["pi77"])
    fleet.run(1)
    with served(fleet.coordinator) as (url, loop), visit(url) as page:
        names = page.locator("#nodes td:first-child")
        expect(names).to_have_count(50)
        assert names.all_text_contents()[:4] == ["pi77", "pi1", "pi2", "pi3"]
        places = page.locator(".mark").evaluate_all(
            "marks => marks.map(mark => mark.querySelector('.shape').getBoundingClientRect())"
        )
        assert len(places) == 120
        for a, b in itertools.combinations(places, 2):
            assert max(abs(a["x"] - b["x"]), abs(a["y"] - b["y"])) > a["width"]
        with occupied(loop):
            page.get_by_role("button", name="Readings").dblclick()
            expect(names.first).to_have_text("pi120")
            page.get_by_role("button", name="Next").click()
            expect(names.first).to_have_text("pi70")
            page.get_by_label("Filter").press_sequentially("PI7")
            expect(page.locator("#pulse")).to_contain_text("busy")
            expect(page.get_by_label("Filter")).to_be_focused()
            expect(names).to_have_count(11)
            page.get_by_role("button", name="1 offline").first.click()
            expect(names).to_have_text(["pi77"])
