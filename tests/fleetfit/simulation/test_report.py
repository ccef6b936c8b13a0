import json

import pytest
from playwright.sync_api import expect

from tests.browser import visit
from tests.memory import line
from tests.processes import fleetfit

NAMES = ("</script><h1>a", "b & 'c'", "d")


@pytest.mark.parametrize("target", [("--target", "y", "--strategy", "lasso"), ()])
def test_the_report_is_one_file_that_shows_what_the_result_says(tmp_path, target):
    rows = [
        f"{name},{reading['x']},{reading['y']}"
        for seed, name in enumerate(NAMES)
        for reading in line(100, seed=seed)
    ]
    (tmp_path / "fleet.csv").write_text("\n".join(["pi,x,y", *rows]))
    options = ("--node-column", "pi", "--kernel", "linear", "--out", tmp_path / "out", *target)
    run = fleetfit("simulate", tmp_path / "fleet.csv", *options)
    assert run.returncode == 0, run.stderr
    result = json.loads((tmp_path / "out" / "result.json").read_text())["nodes"][NAMES[0]]
    report = (tmp_path / "out" / "report.html").rename(tmp_path / "alone.html")
    assert str(tmp_path) not in report.read_text("utf-8")
    with visit(report.as_uri()) as page:
        expect(page.locator("h1")).to_have_text("All 3 nodes are well")
        expect(page.locator(".mark")).to_have_count(3)
        expect(page.locator("#heatmap image")).to_be_visible()
        if target:
            expect(page.locator(".costs")).to_contain_text("Lasso")
            expect(page.locator("#residuals polyline")).to_have_count(2)
            expect(page.locator("#path .dot").first).to_be_visible()
        page.locator("#nodes").get_by_role("link", name=NAMES[0]).click()
        expect(page.locator(".reason")).to_have_text(result["why"])
        expect(page.locator("#predictions circle")).to_have_count(30)
        score = result["held_out"]
        shown = f"{score['rmse']:#.3g}" if target else f"{score['flagged']:.1%}"
        expect(page.locator(".tile", has_text="Held-out")).to_contain_text(shown)
