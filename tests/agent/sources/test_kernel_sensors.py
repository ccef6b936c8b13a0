import errno
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from agent.sources import devices
from fleetfit_core.errors import SourceError
from tests.sampling import Sampling, read_once, write_tree

BME280 = {
    "name": "bme280",
    "in_temp_input": 23400,
    "in_humidityrelative_input": 45600,
    "in_pressure_input": 101.325,
    "in_temp_oversampling_ratio": 2,
}
PROBE = "28-0316a279d1ff"


def w1_report(thousandths, crc="YES", scratchpad="72 01 4b 46 7f ff 0e 10 57"):
    return f"{scratchpad} : crc=57 {crc}\n{scratchpad} t={thousandths}"


def test_iio_values_are_in_degrees_percent_and_hectopascals(tmp_path):
    write_tree(tmp_path / "iio:device0", BME280)
    assert read_once(tmp_path, kind="iio", root=".") == {
        "temperature": 23.4,
        "humidity": 45.6,
        "pressure": 1013.25,
    }


def test_a_raw_iio_channel_gets_its_offset_before_its_scale(tmp_path):
    files = {"in_temp_raw": 1000, "in_temp_offset": -200, "in_temp_scale": 25}
    files |= {"in_voltage0_raw": 100, "in_voltage1_raw": 100}
    files |= {"in_voltage_scale": 2, "in_voltage1_scale": 3}
    write_tree(tmp_path / "iio:device0", {"name": "adc", **files})
    values = read_once(tmp_path, kind="iio", root=".")
    assert values == {"temperature": 20, "voltage0": 0.2, "voltage1": 0.3}


@pytest.mark.parametrize(
    ("kind", "folder", "attribute"),
    [("iio", "iio:device", "in_temp_input"), ("hwmon", "hwmon", "temp1_input")],
)
@pytest.mark.parametrize("numbers", [(0, 1), (1, 0)])
def test_devices_are_found_by_name_whatever_their_numbers(
    tmp_path, kind, folder, attribute, numbers
):
    write_tree(tmp_path / f"{folder}{numbers[0]}", {"name": "dht11@4", attribute: 23400})
    write_tree(tmp_path / f"{folder}{numbers[1]}", {"name": "cpu", attribute: 55000})
    assert read_once(tmp_path, kind=kind, root=".", device="dht11") == {"temperature": 23.4}
    with pytest.raises(SourceError, match=r"several sensors; set device to one of: .*dht11@4"):
        read_once(tmp_path, kind=kind, root=".")


def test_two_chips_of_one_kind_are_told_apart_by_their_addresses(tmp_path):
    (tmp_path / "bus").mkdir()
    for number, address in enumerate(["1-0076", "1-0077"]):
        folder = tmp_path / address / f"iio:device{number}"
        write_tree(folder, {"name": "bme280", "in_temp_input": number * 1000})
        (tmp_path / "bus" / folder.name).symlink_to(folder)
    assert read_once(tmp_path, kind="iio", root="bus", device="1-0077") == {"temperature": 1}


def test_a_dht22s_wrong_sign_is_refused_and_a_true_frost_is_not(tmp_path):
    write_tree(tmp_path / "iio:device0", {"name": "dht11", "in_temp_input": -3276700})
    with pytest.raises(SourceError, match="impossible temperature"):
        read_once(tmp_path, kind="iio", root=".")
    write_tree(tmp_path / "iio:device0", {"in_temp_input": -5000})
    assert read_once(tmp_path, kind="iio", root=".") == {"temperature": -5}


@pytest.mark.parametrize("failures", [(errno.EIO, 0), (errno.ETIMEDOUT,)])
def test_a_failing_dht_invents_nothing_and_is_logged_once(tmp_path, monkeypatch, caplog, failures):
    write_tree(tmp_path / "iio:device0", {"name": "dht11", "in_temp_input": 23400})
    real, outcomes = Path.read_text, iter(failures * 10_000)

    def flaky(path, **options):
        if path.name == "in_temp_input" and (code := next(outcomes)):
            raise OSError(code, "driver")
        return real(path, **options)

    monkeypatch.setattr(Path, "read_text", flaky)
    other = {"kind": "simulated", "channels": {"humidity": "humidity"}}
    with Sampling(tmp_path, {"kind": "iio", "root": "."}, other) as run:
        run.until(lambda: run.errors.get("iio", 0) >= 5 and len(run.readings) >= 10)
    found = {reading.get("temperature") for reading in run.readings}
    assert found == ({None, 23.4} if 0 in failures else {None})
    assert any("humidity" in r and "temperature" not in r for r in run.readings)
    assert len(caplog.records) == 1


def test_hwmon_values_are_in_plain_units(tmp_path):
    files = {"temp1_input": 48312, "in0_input": 20, "in1_input": 5100, "power1_input": 2_500_000}
    write_tree(tmp_path / "hwmon3", {"name": "ina219", "temp1_crit": 110000, **files})
    values = read_once(tmp_path, kind="hwmon", root=".")
    assert values == {"temperature": 48.312, "voltage0": 0.02, "voltage1": 5.1, "power": 2.5}
    write_tree(tmp_path / "hwmon3", {"temp1_fault": 1})
    with pytest.raises(SourceError, match="faulty"):
        read_once(tmp_path, kind="hwmon", root=".")


@pytest.mark.parametrize("thousandths", [23125, 0, -10125])
def test_a_one_wire_probe_gives_degrees_at_and_below_zero_too(tmp_path, thousandths):
    write_tree(tmp_path, {f"{PROBE}/w1_slave": w1_report(thousandths), "00-4000/name": "ghost"})
    assert read_once(tmp_path, kind="w1", root=".") == {"temperature": thousandths / 1000}


@pytest.mark.parametrize(
    "report",
    [
        w1_report(85000),
        w1_report(127937),
        w1_report(0, scratchpad=" ".join(["00"] * 9)),
        w1_report(23125, crc="NO"),
        "",
    ],
)
def test_a_one_wire_probes_known_bad_values_are_failed_reads(tmp_path, report):
    write_tree(tmp_path / PROBE, {"w1_slave": report})
    with pytest.raises(SourceError, match=PROBE):
        read_once(tmp_path, kind="w1", root=".")


def test_a_probe_that_vanishes_is_counted_and_read_again_when_it_returns(tmp_path):
    write_tree(tmp_path / PROBE, {"w1_slave": w1_report(1000)})
    with Sampling(tmp_path, {"kind": "w1", "root": ".", "device": PROBE}) as run:
        run.column("temperature", 1)
        shutil.rmtree(tmp_path / PROBE)
        run.complains("there is no sensor")
        write_tree(tmp_path / PROBE, {"w1_slave": w1_report(2000)})
        run.until(lambda: run.readings[-1] == {"temperature": 2})


def test_a_permission_error_names_the_device_and_its_group(monkeypatch):
    device = Path("ttyUSB0")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", lambda _: SimpleNamespace(st_gid=20))
        patch.setattr(devices.grp, "getgrgid", {20: SimpleNamespace(gr_name="dialout")}.get)
        reason = devices.explain(device, OSError(errno.EACCES, "denied"))
    assert reason == "no permission to read ttyUSB0; add the agent's user to the group 'dialout'"
