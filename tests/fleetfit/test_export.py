import csv

import pytest

from fleetfit.export import write_tables
from tests.observed import ODD_NAMES, odd_fleet


@pytest.mark.parametrize("separator", [",", ";"])
def test_no_cell_is_a_formula_or_an_escape(memory_fleet, tmp_path, separator):
    fleet = odd_fleet(memory_fleet)
    write_tables([fleet.coordinator.detail(name, fleet.now) for name in ODD_NAMES], tmp_path)
    cells = set()
    for path in tmp_path.glob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            cells.update(cell for row in csv.reader(file, delimiter=separator) for cell in row)
    assert all(cell.isprintable() and not cell.startswith(("=", "+", "@")) for cell in cells)
    if separator == ",":
        assert {ODD_NAMES[0], f"'{ODD_NAMES[1]}", r"\x1b[2Jred\n/+/#", "'=cmd()"} <= cells
