import pytest

from agent.config import AgentConfig
from broker_coordinator.config import CoordinatorConfig
from fleetfit_core.config import load
from fleetfit_core.errors import ConfigError

BROKER = 'broker = "mqtt://127.0.0.1:1883"\n'
TASK = '[task]\ntarget = "t"\nfeatures = ["h"]\n'


def test_paths_are_relative_to_the_file_as_notepad_saves_it(tmp_path):
    text = f'node = "pi2"\n{BROKER}[[sources]]\nkind = "file"\npath = "pi2.csv"\n'
    (tmp_path / "agent.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    config = load(AgentConfig, tmp_path / "agent.toml")
    assert (config.state_dir, config.sources[0].path) == (tmp_path / "state", tmp_path / "pi2.csv")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (BROKER + "stat_dir = 's'\n" + TASK, "unknown key 'stat_dir'"),
        (BROKER + TASK + "modle = 'svr'", "unknown key 'task.modle'"),
        (BROKER + TASK + "[reuse]\ntolerence = 1", "unknown key 'reuse.tolerence'"),
        (BROKER + TASK + "[lasso]\nneighbours = 0", "neighbours"),
        (BROKER + TASK + "model = 'tree'", "task.model: .*'svr'"),
        (BROKER + TASK.replace('"h"', '" T"'), "cannot be a feature too"),
        (TASK, "missing key 'broker'"),
        ('broker = "gateway"\n' + TASK, "must look like mqtt://"),
        ('broker = "mqtt://me:hunter2@gateway"\n' + TASK, "allow_plaintext"),
        ('broker = "mqtt://localhost:99999"\n' + TASK, "[Pp]ort"),
        ("broker = mqtt://x", "not valid TOML.*line 1"),
    ],
)
def test_a_mistake_is_named_in_one_line(tmp_path, text, reason):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(ConfigError, match=f"c.toml.*{reason}") as raised:
        load(CoordinatorConfig, tmp_path / "c.toml")
    assert "\n" not in str(raised.value)
    assert "hunter2" not in str(raised.value)
