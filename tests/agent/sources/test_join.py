from agent.sources.join import Join
from tests.sampling import SETTINGS

TABLES = {
    "dht": {"kind": "iio"},
    "cpu": {"kind": "hwmon"},
    "radio": {"kind": "mqtt", "topic": "t", "max_age": 100},
    "log": {"kind": "file", "path": "log.csv", "max_age": 30},
}


def make():
    return Join({name: SETTINGS.validate_python(table) for name, table in TABLES.items()}, 10)


def test_a_polled_value_is_used_once_and_a_streamed_one_until_it_is_old():
    join = make()
    join.put("dht", {"a": 1}, 0)
    join.put("radio", {"b": 2}, 0)
    assert join.take(1) == {"a": 1, "b": 2}
    assert join.take(2) is None
    join.put("cpu", {"c": 3}, 10)
    assert join.take(10) == {"b": 2, "c": 3}
    join.put("cpu", {"c": 4}, 101)
    assert join.take(101) == {"c": 4}


def test_a_failure_ends_the_values_before_it():
    join = make()
    join.put("radio", {"b": 2}, 0)
    join.drop("radio")
    join.put("dht", {"a": 1}, 0)
    assert join.take(0) == {"a": 1}


def test_a_second_sensor_never_stands_in_for_the_first_under_one_name():
    join = make()
    join.put("dht", {"temperature": 20}, 0)
    join.drop("dht")
    assert "dht and cpu both give 'temperature'" in join.put("cpu", {"temperature": 55}, 0)
    assert join.take(0) is None


def test_a_live_file_sets_the_pace_until_it_goes_quiet():
    join = make()
    join.put("dht", {"a": 1}, 0)
    assert join.complete("log", {"x": "5", "y": "6"}, 1) == {"a": 1, "x": "5", "y": "6"}
    assert join.take(2) is None
    assert join.complete("log", {"x": "7"}, 20) == {"x": "7"}
    join.put("dht", {"a": 2}, 60)
    assert join.take(60) == {"a": 2}


def test_ever_new_channel_names_do_not_fill_the_memory():
    join = make()
    assert "more than" in join.put("radio", {str(n): n for n in range(5000)}, 0)
    assert len(join.take(0)) == 1024
