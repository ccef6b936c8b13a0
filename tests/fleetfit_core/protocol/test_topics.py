from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from fleetfit_core.protocol.topics import ANY, Topics, file_name, parse

topics = Topics("boats")
names = st.text(min_size=1, max_size=128) | st.text("%2F/+#.$ \\", min_size=1, max_size=4)


@given(names, names)
def test_any_name_is_one_topic_level_of_its_own(name, other):
    topic = topics.from_node(name, "status")
    assert parse(topic) == ("from", name, "status")
    assert topic_matches_sub(topics.from_node(ANY, "status"), topic)
    assert topic_matches_sub(topics.to_node(other, "#"), topics.request(name, "main")) == (
        name == other
    )


@given(names, names)
def test_any_name_is_one_file_of_its_own(name, other):
    file = f"{file_name(name)}.onnx"
    assert Path("models", file).parent == Path("models")
    assert len(file.encode()) < 255
    assert (file_name(name) == file_name(other)) == (name == other)


def test_ordinary_names_stay_readable():
    assert (
        topics.from_task("Alajärvi Möksy", "main", "alert")
        == "fleetfit/boats/from/Alajärvi%20Möksy/main/alert"
    )
    assert file_name("Alajärvi Möksy") == "Alajärvi Möksy"
