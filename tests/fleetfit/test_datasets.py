import pytest

from fleetfit import node_tables
from fleetfit.datasets import load_fleet
from fleetfit_core import limits
from fleetfit_core.errors import DataError

GOOD = "Humidity,Temp\n40,21.5\n47,20.1\n43,22.7\n"


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path

    return write


def test_each_file_is_a_node_and_clutter_is_not(folder):
    clutter = dict.fromkeys([".pi2.csv", "~$pi2.xlsx", "README.txt", "plot.png"], "x")
    fleet = load_fleet(folder({"pi2.csv": GOOD, "pi3.CSV": GOOD, **clutter}), target=" temp")
    assert (list(fleet.nodes), fleet.features) == (["pi2", "pi3"], ("Humidity",))
    assert (fleet.target, fleet.classify) == ("temp", False)
    assert fleet.nodes["pi2"].readings[0] == {"humidity": "40", "temp": "21.5"}


def test_rows_are_counted_and_the_first_skipped_one_is_shown(folder):
    files = {"a.csv": GOOD + "41,None\nERR,20\n1\n", "blind.csv": "humidity\n40\nn/a\n42\n"}
    a, blind = load_fleet(folder(files), target="temp", features=["humidity"]).nodes.values()
    assert (a.rows, a.skipped, a.first_skipped) == (3, 3, "a.csv line 5: Temp is 'None'")
    assert a.readings[3:] == [{"humidity": "41"}]
    assert (blind.rows, blind.skipped) == (2, 1)


def test_automatic_features_are_the_measurements_alone(folder):
    lines = [",n2,sensor_id,t,logged,lat,lon,site,volts,response_time,state,rare,y"]
    for i in range(20):
        node, wobble = i % 2, i * 7 % 11
        clocks = f"{i},{i},{wobble},{i * 0.5},{1.7e9 + 9 * i}"
        rare = wobble if i < 4 else ""
        lines.append(f"{clocks},{60 + node},24.{node},s{node},5,{wobble},on,{rare},{i}")
    path = folder({"all.csv": "\n".join(lines)}) / "all.csv"
    fleet = load_fleet(path, target="y", node_column="Site")
    assert fleet.features == ("response_time",)
    assert [node.position for node in fleet.nodes.values()] == [(60, 24), (61, 24.1)]


def test_a_row_without_a_node_is_counted(folder):
    path = folder({"a.csv": "pi,x\nPi2,1\n,7\npi2,4\npi3,2\n"}) / "a.csv"
    nodes = load_fleet(path, node_column="pi").nodes
    assert {name: (n.rows, n.skipped) for name, n in nodes.items()} == {
        "Pi2": (2, 1),
        "pi3": (1, 0),
    }


@pytest.mark.parametrize(
    ("written", "classify", "expected"),
    [
        (
            ["none", "Minor", "minor", "Minor", "NA"],
            None,
            ["none", "Minor", "Minor", "Minor", None],
        ),
        (["01", "1", "1", "1.0", "None"], True, ["01", "1", "1", "1", None]),
    ],
)
def test_labels_are_kept_as_written_with_one_spelling_each(folder, written, classify, expected):
    path = folder({"a.csv": "x,y\n" + "".join(f"1.5,{name}\n" for name in written)})
    fleet = load_fleet(path, target="y", features=["x"], classify=classify)
    assert fleet.classify
    assert [reading.get("y") for reading in fleet.nodes["a"].readings] == expected


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, {}, "has no data files"),
        ({"a.csv": ""}, {}, "a.csv: it has no rows"),
        ({"a.csv": GOOD, "A.txt": GOOD}, {}, "both hold node"),
        ({"a.csv": GOOD}, {"target": "tmp"}, "did you mean 'Temp'.*'Humidity', 'Temp'"),
        ({"a.csv": GOOD, "b.csv": "x\n1\n"}, {"features": ["temp"]}, "b.csv has no column 'temp'"),
        ({"a.csv": GOOD}, {"target": "temp", "features": ["TEMP"]}, "named twice"),
        ({"a.csv": "job,x\ncook,1\n"}, {"features": ["job"]}, "'job' holds text such as 'cook'"),
        ({"a.csv": "y,x\nno,1\nno,5\n"}, {"target": "y", "classify": False}, "--model svm"),
        ({"a.csv": "y,x\n,1\n,5\n"}, {"target": "y"}, "no usable row has a value for the target"),
        ({"a.csv": "y,x\n,1\n"}, {"features": ["y"]}, "line 2: y is empty"),
        ({"a.csv": "x,t\n1,21 °C\n5,22 °C\n"}, {}, "'t' has units in its cells"),
        ({"a.csv": "x\n1\n1\n"}, {}, "name the features"),
        ({"a.csv": "p\tq\n1,020\t7\n"}, {}, "line 2, column 'p': '1,020' may be 1.020 or 1020"),
        ({"a.csv": b"pi,x\nM\xf6ksy,1\n"}, {"node_column": "pi"}, "line 2.*save the file as UTF-8"),
    ],
)
def test_bad_input_gets_one_line_with_the_cause(folder, files, options, message):
    with pytest.raises(DataError, match=message) as caught:
        load_fleet(folder(files), **options)
    assert "\n" not in str(caught.value)


def test_a_path_that_does_not_exist_is_named(tmp_path):
    with pytest.raises(DataError, match="absent: No such file"):
        load_fleet(tmp_path / "absent")


@pytest.mark.parametrize(
    ("module", "name"),
    [(limits, "NODES"), (limits, "FEATURES"), (limits, "CLASSES"), (node_tables, "VALUES")],
)
def test_input_past_a_limit_is_refused(folder, monkeypatch, module, name):
    monkeypatch.setattr(module, name, 1)
    path = folder(dict.fromkeys(["a.csv", "b.csv"], "u,v,y\n1,5,yes\n7,2,no\n"))
    with pytest.raises(DataError, match=r"limit (of|is) 1\b"):
        load_fleet(path, target="y")


@pytest.mark.parametrize(
    ("experiment", "node", "counts"), [(1, "pi2", (1532, 14)), (3, "pi5", (555, 23))]
)
def test_the_gnfuv_files_read_as_they_are(data, experiment, node, counts):
    fleet = load_fleet(data / "gnfuv" / f"experiment_{experiment}", target="temperature")
    assert [name.lower() for name in fleet.features] == ["humidity"]
    assert (fleet.nodes[node].rows, fleet.nodes[node].skipped) == counts
