import itertools
import subprocess
import sys
import threading
import time

import pytest
from pydantic import ValidationError

from agent.sources.sampler import Sampler
from agent.sources.simulated import Simulated
from fleetfit_core.errors import SourceError
from tests.sampling import SETTINGS, Sampling, read_once, write_tree

SIMULATED = {"kind": "simulated", "seed": 1}


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    """Installs a driver that hands back the function it is given."""
    files = {
        "gauge_driver.py": "def connect(read):\n    return read",
        "gauge-1.dist-info/METADATA": "Name: gauge\nVersion: 1",
        "gauge-1.dist-info/entry_points.txt": "[fleetfit.sensors]\ngauge = gauge_driver:connect",
    }
    write_tree(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda read, **table: (
        {"kind": "plugin", "driver": "gauge", "options": {"read": read}} | table
    )


def test_sources_are_joined_under_the_nodes_own_names(tmp_path, plugin):
    gauge = plugin(lambda: {"Level": 2, "spare": 0}, channels={"Depth": "level"})
    with Sampling(tmp_path, SIMULATED, gauge) as run:
        run.until(lambda: {"temperature", "humidity", "depth"} in map(set, run.readings[:]))


def test_a_hung_sensor_is_counted_and_its_late_answer_is_dropped(tmp_path, plugin):
    release, calls = threading.Event(), itertools.count()

    def read():
        release.wait()
        return {"call": next(calls)}

    with Sampling(tmp_path, plugin(read, timeout=0.2), SIMULATED) as run:
        run.complains("has not answered")
        run.column("humidity", len(run.readings) + 5)
        release.set()
        run.until(lambda: "call" in run.readings[-1])
    assert 0 not in run.column("call", 0)


def test_stopping_does_not_wait_for_a_hung_sensor(tmp_path, plugin):
    release = threading.Event()
    with Sampling(tmp_path, plugin(release.wait, timeout=0.01)) as run:
        run.complains("has not answered")
    assert not run.readings
    release.set()


def test_bad_values_and_exceptions_are_counted_and_never_delivered(tmp_path, plugin):
    script = iter([lambda: float("nan"), lambda: None, lambda: 999, lambda: 1 / 0])
    gauge = plugin(lambda: {"depth": next(script, lambda: 5)()}, valid={"depth": [0, 100]})
    with Sampling(tmp_path, gauge) as run:
        assert set(run.column("depth", 2)) == {5}
    assert run.errors == {"gauge": 4}
    assert "outside 0 to 100" in run.reasons[2]
    assert "ZeroDivisionError" in run.reasons[3]


def test_old_rows_of_a_file_are_not_joined_to_todays_values(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n1,2\n")
    with Sampling(tmp_path, SIMULATED, {"kind": "file", "path": "log.csv"}, interval=0.2) as run:
        run.until(lambda: {"a": "1", "b": "2"} in run.readings)
        with (tmp_path / "log.csv").open("a", buffering=1) as log:
            run.until(lambda: len(run.readings[-1]) == 4, lambda: log.write("3,4\n"))


def test_the_wall_clock_is_never_read(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", None)
    (tmp_path / "log.csv").write_text("a,b\n1,2\n")
    with Sampling(tmp_path, SIMULATED, {"kind": "file", "path": "log.csv"}) as run:
        run.until(lambda: len(run.readings) > 5 and run.cursors)
    monkeypatch.undo()
    assert not run.errors


def test_a_file_waits_while_delivery_blocks(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n" + "1,2\n" * 2500)
    source = SETTINGS.validate_python({"kind": "file", "path": tmp_path / "log.csv"})
    sizes, turns = [], threading.Semaphore(0)
    sampler = Sampler([source], 1, {}, lambda b: (sizes.append(len(b.readings)), turns.acquire()))
    sampler.start()
    time.sleep(0.2)
    assert len(sizes) <= 1
    turns.release(3)
    Sampling(tmp_path).until(lambda: sizes == [1000, 1000, 500])
    sampler.stop()


def test_a_probe_gives_one_reading_or_the_cause_for_each_source(tmp_path):
    (tmp_path / "log.csv").write_text("a,b\n1,2\n")
    files = [{"kind": "file", "path": path} for path in ("log.csv", "old/log.csv")]
    run = Sampling(tmp_path, *files, SIMULATED)
    found = run.sampler.probe(30)
    assert found["log.csv"] == {"a": "1", "b": "2"}
    assert "does not exist" in str(found["log.csv (2)"])
    assert set(found["simulated"]) == {"temperature", "humidity"}
    assert not run.readings
    silent = Sampling(tmp_path, {"kind": "mqtt", "topic": "t"}).sampler.probe(0.05)
    assert str(silent["t"]) == "it gave no reading in 0.05 s"


def test_an_unknown_driver_is_answered_with_those_installed(tmp_path, plugin):
    with pytest.raises(SourceError, match="installed are: gauge"):
        read_once(tmp_path, kind="plugin", driver="guage")


def test_simulated_air_is_repeatable_and_drier_when_warm():
    first, second = (Simulated(kind="simulated", seed=3).open() for _ in range(2))
    day = [first() for _ in range(120)]
    assert day == [second() for _ in range(120)]
    day.sort(key=lambda reading: reading["temperature"])
    assert day[0]["humidity"] > day[-1]["humidity"] + 10


@pytest.mark.parametrize(
    ("table", "why"),
    [
        ({"kind": "file", "path": "a", "pth": "a"}, "pth"),
        ({"kind": "dht"}, "'iio'"),
        ({"kind": "mqtt", "topic": "a/#/b"}, "whole level"),
        ({"kind": "iio", "valid": {"t": [5, 1]}}, "lowest, highest"),
    ],
)
def test_a_wrong_table_is_refused(table, why):
    with pytest.raises(ValidationError, match=why):
        SETTINGS.validate_python(table)


def test_libraries_for_other_kinds_are_not_imported():
    code = "import sys, agent.sources.sampler; assert not {'openpyxl', 'serial'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
