import csv
import io
import tracemalloc
import zipfile

import openpyxl
import pytest

from fleetfit_core.errors import DataError
from fleetfit_core.tables import workbook
from fleetfit_core.tables.reader import LINE_BYTES, PIECE_ROWS, TableReader, open_table

EXPECTED = [{"temp": "21.5", "humidity": "40"}, {"temp": "-3.25", "humidity": "41"}]
FORMS = {
    "commas": "temp,humidity\n21.5,40\n-3.25,41\n",
    "semicolons and decimal commas": "temp;humidity\n21,5;40\n-3,25;41\n",
    "tabs": "temp\thumidity\n21.5\t40\n-3.25\t41\n",
    "bars": "temp|humidity\n21.5|40\n-3.25|41\n",
    "aligned with spaces": "  temp  humidity\n  21.5        40\n -3.25        41 \n",
    "spaces and decimal commas": "temp humidity\n21,5 40\n-3,25 41\n",
    "quoted decimal commas": 'temp,humidity\n"21,5",40\n"-3,25",41\n',
    "everything quoted": '"temp", "humidity"\n"21.5", "40"\n"-3.25", "41"\n',
    "BOM and CRLF": "\ufefftemp,humidity\r\n21.5,40\r\n-3.25,41\r\n",
    "CR and no last line end": "temp,humidity\r21.5,40\r-3.25,41",
    "case and padding": " TEMP , Humidity \n 21.5 , 40\n-3.25,41\n",
    "title": "Boat 2, March\n\ntemp,humidity\n21.5,40\n-3.25,41\n",
    "export details": "sep=,\nDevice,Pi\nInterval,60\ntemp,humidity\n21.5,40\n-3.25,41\n",
    "units": "temp,humidity\n°C,%\n21.5,40\n-3.25,41\n",
    "wrapped names": '"temp\n",humidity\n21.5,40\n-3.25,41\n',
    "group names": "air,\ntemp,humidity\n21.5,40\n-3.25,41\n",
    "comments": "# a, b\ntemp,humidity\n21.5,40\n# 1,2\n-3.25,41\n",
    "header in a comment": "# Rate: 20\n# Columns: temp,humidity\n21.5 40 \n-3.25 41 \n",
    "numpy's header": "# temp humidity\n21.5 40\n-3.25 41\n",
    "empty rows": "\ntemp,humidity\n\n21.5,40\n  \n,\n-3.25,41\n,,\n",
    "stray separators": "temp,humidity,\n21.5,40\n-3.25,41,,\n",
    "unnamed first column": ",temp,humidity\n0,21.5,40\n1,-3.25,41\n",
    "unnamed last column": "temp,humidity,\n21.5,40,0\n-3.25,41,1\n",
    "repeated header": "temp,humidity\n21.5,40\ntemp,humidity\n-3.25,41\n",
    "new column order": "temp,humidity\n21.5,40\nHumidity,Temp\n41,-3.25\n",
    "notes left off": "temp,humidity,note\n21.5,40\n-3.25,41\n",
    "typeset minus": "temp,humidity\n21.5,40\n−3.25,41\n",
    "negatives in brackets": "temp,humidity\n21.5,40\n(3.25),41\n",
    "trailing minus": "temp,humidity\n21.5,40\n3.25-,41\n",
    "JSON lines": '{"Temp": 21.5, "humidity": 40, "x": null}\n{"temp": -3.25, "humidity": "41"}',
    "Python dicts": "{'temp': 21.5, 'humidity': 40, 'x': None}\n{'temp': -3.25, 'humidity': 41}\n",
}


def rows(text, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return list(TableReader(io.BytesIO(data), **options))


def readings(text, **options):
    return [row.reading for row in rows(text, **options)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_readings(form):
    assert readings(FORMS[form]) == EXPECTED


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p\n21,5\n22\n", ["21.5", "22"]),
        ("p;q\n1.013,25;1\n998,5;2\n1.020;3\n", ["1013.25", "998.5", "1020"]),
        ('p,q\n"1,013.25",1\n"1,020",2\n', ["1013.25", "1020"]),
        ('p,q\n"1,020",2.5\n', ["1020"]),
        ("p;q\n1,020;1\n", ["1.020"]),
        ("p;q\n1.020;1\n", ["1.020"]),
        ("p\tq\n1,020\t0,5\n", ["1.020"]),
        ("p;q\n101 325,5;1\n101'325.5;2\n", ["101325.5", "101325.5"]),
        ('p,q,note\n1.020,1,x\n1.030,2,"3,4"\n1.040,3,y\n', ["1.020", "1.030", "1.040"]),
    ],
)
def test_the_rest_of_a_file_decides_between_decimal_marks_and_thousands(text, expected):
    assert [reading["p"] for reading in readings(text)] == expected


@pytest.mark.parametrize("text", ["p\tq\n1,020\t7\n", 'p,q\n"1,020",7\n', "p;q\n1.020;0,5\n"])
def test_a_number_that_can_be_read_in_two_ways_is_not_guessed(text):
    (row,) = rows(text)
    assert "p" not in row.reading
    assert "1.020 or 1020" in dict(row.doubts)["p"]


def test_two_columns_with_one_name_are_not_guessed_between():
    (row,) = rows("a,A,b\n1,2,3\n")
    assert row.reading == {"b": "3"}
    assert "rename" in dict(row.doubts)["a"]


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("5,6", "3 columns and this row 2"),
        ("5,6,7,8", "3 columns and this row 4"),
        ("5,6\0\0\0,7", "zero bytes"),
        ('5,"6,7', "quote"),
        ("Total,6,7", "sums up"),
        ("5," + "6" * LINE_BYTES + ",7", "too long"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_line_costs_only_itself(line, why):
    *good, bad, last = rows("a,b,c\r\n" + "1,2,3\r\n" * 3 + line + '\r\n7,8,"9"\r\n')
    assert len(good) == 3
    assert (bad.line, bad.reading) == (5, {})
    assert why in bad.problem
    assert (last.line, last.reading) == (6, {"a": "7", "b": "8", "c": "9"})


def test_a_quoted_cell_may_span_lines():
    first, second = rows('a,note,b\n1,"door\nopen, ""wide""",2\n3,x,4\n')
    assert first.reading == {"a": "1", "note": 'door open, "wide"', "b": "2"}
    assert second.line == 4


def test_a_sensor_that_is_dead_at_first_does_not_hide_the_header():
    found = readings("time,temp\n" + "2024-01-01 10:00:00,None\n" * 500 + "2024-01-02,21.5\n")
    assert len(found) == 501
    assert found[-1]["temp"] == "21.5"


def test_a_damaged_first_row_is_not_taken_for_the_header():
    assert readings("node,temp\npi2,ERR\npi2,20\n")[1] == {"node": "pi2", "temp": "20"}


def test_a_spreadsheet_error_is_a_cell_and_not_a_comment():
    assert len(rows("a,b\n1,2\n#DIV/0!,3\n#N/A,4\n")) == 3


@pytest.mark.parametrize("header", ["0,1,2", "time,400,410", "#,a,b"])
def test_odd_headers_are_headers(header):
    (reading,) = readings(header + "\n7,8.5,9\n")
    assert list(reading) == header.split(",")


def test_given_names_serve_only_where_there_is_no_header():
    assert readings("21.5,40\n-3.25,41\n", columns=("temp", "humidity")) == EXPECTED
    assert readings(FORMS["commas"], columns=("x", "y")) == EXPECTED


def test_nested_records_are_flattened_and_nothing_is_evaluated():
    text = "{'a': {'b': 1}, 'on': True, 'c': \"it's None\"}\n{'a': print(1)}\n{'a': nan}\n"
    first, second, third = rows(text)
    assert first.reading == {"a.b": "1", "on": "true", "c": "it's None"}
    assert "JSON" in second.problem
    assert third.reading == {"a": "NaN"}


def test_half_a_surrogate_pair_does_not_make_a_reading_unstorable():
    assert readings(r'{"a\ud800": "b\udc00", "c": 1}') == [{"a?": "b?", "c": "1"}]


@pytest.mark.parametrize("depth", [20, 20_000])
def test_a_deeply_nested_record_is_skipped(depth):
    deep, good = rows('{"a":' * depth + "1" + "}" * depth + '\n{"a": 2}\n')
    assert deep.problem
    assert good.reading == {"a": "2"}


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (b"", "no rows"),
        (b"a,b\n", "no rows"),
        (bytes(600_000), "no rows"),
        (b"1.5,2\n3.5,4\n", "line 1 has 2 values, but no line above"),
        (b"a,b\n1,5,2,5\n", "line 2 has 4 values"),
        ("a,b\n1,2\n".encode("utf-16"), "save it as UTF-8"),
        ("°C,b\n1,2\n".encode("cp1252"), "save the file as UTF-8"),
        (b'[\n {"a": 1},\n {"a": 2}\n]', "one JSON object on each line"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_table_is_refused_with_the_cause(data, why):
    with pytest.raises(DataError, match=why):
        rows(data)


def test_a_long_file_is_read_in_bounded_pieces_and_memory():
    reader = TableReader(io.BytesIO(b"a,b\n" + (b"1." + b"5" * 1000 + b",2\n") * 12_000))
    tracemalloc.start()
    sizes = [len(piece) for piece in iter(lambda: reader.read(finished=True), [])]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == 12_000
    assert max(sizes) <= PIECE_ROWS
    assert peak < 3_000_000


def test_a_workbook_is_read_from_its_sheet_of_data(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "made in 2024"])
    sheet = book.create_sheet()
    for row in (["Boat 2"], [], ["Temp", "Humidity"], [21.5, 40], [None], ["-3,25", " 41"]):
        sheet.append(row)
    book.save(tmp_path / "pi2.XLSX")
    with open_table(tmp_path / "pi2.XLSX") as file:
        found = list(TableReader(file))
    assert [row.reading for row in found] == EXPECTED
    assert [row.line for row in found] == [4, 6]


def test_a_damaged_or_huge_workbook_is_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("sheet", bytes(2000))
    with pytest.raises(DataError, match="not a readable xlsx"):
        open_table(tmp_path / "a.xlsx")
    monkeypatch.setattr(workbook, "UNPACKED_BYTES", 1000)
    with pytest.raises(DataError, match="unpacks to more"):
        open_table(tmp_path / "a.xlsx")


def test_every_raw_arem_file_matches_a_plain_parse(data):
    paths = sorted((data / "arem").glob("*/*.csv"))
    assert len(paths) == 88
    for path in paths:
        lines = path.read_text().splitlines()
        names = lines[4].removeprefix("# Columns: ").split(",")
        cells = [line.replace(",", " ").split() for line in lines[5:] if line]
        assert readings(path.read_bytes()) == [dict(zip(names, c, strict=True)) for c in cells]


def test_the_raw_bank_file_matches_the_csv_module(data):
    path = data / "bank" / "bank-additional.csv"
    with path.open() as file:
        assert readings(path.read_bytes()) == list(csv.DictReader(file, delimiter=";"))
