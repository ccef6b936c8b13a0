import json
import signal

from playwright.sync_api import expect

from tests.browser import visit
from tests.memory import line
from tests.observed import running
from tests.processes import FLEETFIT, fleetfit

NAMES = ("</script><h1>a", "b & 'c'", "d")


def simulation(folder):
    rows = [
        f"{name},{reading['x']},{reading['y']}"
        for seed, name in enumerate(NAMES)
        for reading in line(100, seed=seed)
    ]
    (folder / "fleet.csv").write_text("\n".join(["pi,x,y", *rows]))
    return "simulate", folder / "fleet.csv", "--node-column", "pi", "--out", folder / "out"


def open_first_node(page, folder):
    """Returns what result.json says of the node."""
    result = json.loads((folder / "out" / "result.json").read_text())["nodes"][NAMES[0]]
    expect(page.locator(".mark")).to_have_count(3)
    expect(page.locator("#heatmap image")).to_be_visible()
    page.locator("#nodes").get_by_role("link", name=NAMES[0]).click()
    expect(page.locator(".reason")).to_have_text(result["why"])
    return result


def test_the_report_is_one_file_that_shows_what_the_result_says(tmp_path):
    options = "--target", "y", "--kernel", "linear", "--strategy", "lasso"
    run = fleetfit(*simulation(tmp_path), *options)
    assert run.returncode == 0, run.stderr
    report = (tmp_path / "out" / "report.html").rename(tmp_path / "alone.html")
    assert str(tmp_path) not in report.read_text("utf-8")
    with visit(report.as_uri()) as page:
        expect(page.locator("h1")).to_have_text("All 3 nodes are well")
        expect(page.locator(".costs")).to_contain_text("Lasso")
        expect(page.locator("#residuals polyline")).to_have_count(2)
        expect(page.locator("#path .dot").first).to_be_visible()
        rmse = open_first_node(page, tmp_path)["held_out"]["rmse"]
        expect(page.locator(".tile", has_text="Held-out")).to_contain_text(f"{rmse:#.3g}")
        expect(page.locator("#predictions .dot")).to_have_count(30)


def test_a_live_simulation_with_no_target_streams_into_its_dashboard(tmp_path):
    with running(*FLEETFIT, *simulation(tmp_path), "--live") as live:
        url = next(text.split()[-1] for text in live.stdout if text.startswith("Dashboard"))
        next(text for text in live.stdout if text.startswith("Streaming"))
        with visit(url) as page:
            open_first_node(page, tmp_path)
            expect(page.locator("#predictions circle").nth(2)).to_be_visible()
        live.send_signal(signal.SIGINT)
        assert live.wait() == 130
