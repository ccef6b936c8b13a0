from math import isnan

import pytest

from fleetfit_core.readings import channel, label, number


def test_names_match_whatever_their_case_padding_and_accents():
    assert channel("  Air\xa0 TEMPe\u0301rature ") == channel("air température")


@pytest.mark.parametrize(("value", "expected"), [("01", 1), (" -2.5e3", -2500), (0.0, 0)])
def test_numbers_come_from_text_and_floats(value, expected):
    assert number(value) == expected


@pytest.mark.parametrize(
    "value", [None, "", "None", "n/a", "nan", "-inf", "1e31", "1_000", "12 kg", 1e300, 10**400]
)
def test_what_is_no_usable_number_is_nan(value):
    assert isnan(number(value))


@pytest.mark.parametrize("text", ["01", "1.0", "none", "Yes"])
def test_labels_stay_as_written(text):
    assert label(text) == text


def test_a_sensors_whole_number_is_the_same_class_as_a_files():
    assert [label(1.0), label(2.5)] == ["1", "2.5"]


@pytest.mark.parametrize("value", [None, " ", "N/A", "NaN", "null", "?", "#N/A", float("nan")])
def test_missing_labels_are_none(value):
    assert label(value) is None
