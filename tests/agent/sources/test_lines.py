import pytest

from agent.sources.lines import parse_line
from fleetfit_core.errors import SourceError


@pytest.mark.parametrize(
    ("line", "columns"),
    [
        ('{"t": -2.5, "h": 45}', ()),
        ("t=-2.5,h=45", ()),
        ("t: -2.5°C  h: 45%", ()),
        ("t=-2,5; h=45", ()),
        ("-2.5,45", ("t", "h")),
        ("-2,5;45;", ("t", "h")),
        ("-2.5  45\r", ("t", "h")),
    ],
)
def test_the_usual_ways_to_print_two_values(line, columns):
    assert parse_line(line, columns, "value") == {"t": "-2.5", "h": "45"}


def test_a_lone_number_takes_the_given_name():
    assert parse_line("23.5", (), "depth") == {"depth": "23.5"}


def test_a_time_or_a_hex_code_is_not_cut_down_to_a_number():
    values = parse_line("at=12:30:05 id=0x1F temp=48.3'C", (), "value")
    assert values == {"at": "12:30:05", "id": "0x1F", "temp": "48.3"}


@pytest.mark.parametrize(
    ("line", "columns"),
    [
        ("DHT test!", ("t", "h")),
        ("23.5", ("t", "h")),
        ("23.5,45", ()),
        ('{"t": 2', ()),
        ("t=2\ufffd3", ()),
        ("in t=1 out t=2", ()),
    ],
)
def test_a_line_of_another_shape_is_a_failed_read(line, columns):
    with pytest.raises(SourceError):
        parse_line(line, columns, "value")
