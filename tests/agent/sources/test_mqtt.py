import json

import pytest

from tests.sampling import Sampling


def heard(base, table, *messages):
    with Sampling(base, {"kind": "mqtt", **table}) as run:
        for topic, payload in messages:
            text = payload if isinstance(payload, str) else json.dumps(payload)
            run.sampler.message(topic, text.encode())
        run.until(lambda: run.readings and len(run.readings[-1]) >= 2)
    return run


def test_tasmotas_nested_values_get_plain_names_and_celsius(tmp_path):
    report = {"AM2301": {"Temperature": 68.0, "Humidity": 45.6}, "TempUnit": "F"}
    run = heard(tmp_path, {"topic": "tele/boat/SENSOR"}, ("tele/boat/SENSOR", report))
    assert run.readings == [{"temperature": 20, "humidity": 45.6, "tempunit": "F"}]
    assert run.sampler.topics == ("tele/boat/SENSOR",)


def test_two_tasmota_sensors_are_picked_by_their_full_names(tmp_path):
    report = {"AM2301": {"Temperature": 20, "Humidity": 45}, "DS18B20": {"Temperature": 9}}
    channels = {"water": "DS18B20.Temperature", "humidity": "AM2301.Humidity"}
    run = heard(tmp_path, {"topic": "t", "channels": channels}, ("t", report))
    assert run.readings == [{"water": 9, "humidity": 45}]


def test_zigbee2mqtts_absent_keys_are_filled_from_recent_messages(tmp_path):
    messages = [("z/a", {"temperature": 21}), ("z/b", {"other": 1}), ("z/a", {"occupancy": True})]
    run = heard(tmp_path, {"topic": "z/a"}, *messages)
    assert run.readings[-1] == {"temperature": 21, "occupancy": 1}


def test_esphomes_bare_numbers_are_named_by_their_topics(tmp_path):
    messages = [("boat/sensor/temperature/state", "21.5"), ("boat/sensor/humidity/state", "40")]
    run = heard(tmp_path, {"topic": "boat/sensor/+/state"}, *messages)
    assert run.readings[-1] == {"temperature": 21.5, "humidity": 40}


@pytest.mark.parametrize(
    "payload", ["nan", '{"a": ', "[" * 60_000, "1" * 70_000, '{"a": NaN}'], ids=len
)
def test_a_bad_message_is_counted_and_the_next_is_used(tmp_path, payload):
    run = heard(tmp_path, {"topic": "t"}, ("t", payload), ("t", {"a": 1, "b": 2}))
    assert (run.errors, run.readings) == ({"t": 1}, [{"a": 1, "b": 2}])


def test_a_cleared_topic_is_no_reading_and_silence_is_reported(tmp_path):
    with Sampling(tmp_path, {"kind": "mqtt", "topic": "t", "max_age": 0.05}) as run:
        run.sampler.message("t", b"")
        run.complains("no usable value")
    assert not run.readings


def test_a_flood_never_blocks_the_link_and_its_loss_is_reported(tmp_path):
    run = Sampling(tmp_path, {"kind": "mqtt", "topic": "t"})
    for _ in range(1500):
        run.sampler.message("t", b"1")
    with run:
        run.complains("dropped")
