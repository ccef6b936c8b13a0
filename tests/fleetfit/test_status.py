import io
import subprocess
import sys

import pytest
from rich.console import Console

from fleetfit import status
from fleetfit.terminal import plain
from tests.observed import ODD_LABELS, ODD_NAMES, odd_fleet


def printed(view, detail=None):
    console = Console(file=io.StringIO(), width=300)
    console.print(status.render(view, detail))
    return console.file.getvalue()


def test_names_and_labels_reach_the_terminal_as_text_with_trouble_first(memory_fleet):
    fleet = odd_fleet(memory_fleet)
    fleet.kill(fleet.agents["__proto__"])
    fleet.run(1)
    view = fleet.coordinator.view(fleet.now)
    table = printed(view)
    assert table.startswith("1 of 4 nodes needs attention.")
    rows = [row.strip() for row in table.splitlines() if "%  " in row]
    assert rows[0].split()[:2] == ["__proto__", "offline"]
    for name in ODD_NAMES:
        assert any(row.startswith(plain(name)) for row in rows)
        page = printed(view, fleet.coordinator.detail(name, fleet.now))
        assert page.startswith(plain(name))
        assert any(f"predicted {plain(label)}" in page for label in ODD_LABELS)
        assert (table + page).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("fleetfit.cli", {"numpy", "pydantic", "flask"}),
        ("fleetfit.status", {"sklearn", "scipy", "onnx", "onnxruntime", "flask", "waitress"}),
    ],
)
def test_a_quick_command_imports_nothing_slow(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not unwanted & set(loaded.stdout.split())
