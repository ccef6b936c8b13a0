"""`fleetfit simulate`, as a user runs it."""

import csv
import json
import os
import signal
import subprocess
import zlib

import msgpack
import numpy as np
import onnxruntime
import psutil
import pytest

from fleetfit.simulation.broker import free_port
from tests.brokers import Subscriber
from tests.processes import FLEETFIT, fleetfit, wait_for

NO_MOSQUITTO = os.environ | {"PATH": ""}


def simulate(out, *arguments, **options):
    run = fleetfit("simulate", *arguments, "--out", out, **options)
    assert (run.returncode, run.stderr) == (0, "")
    result = json.loads((out / "result.json").read_text())
    assert all(node["origin"] for node in result["nodes"].values())
    return result, run.stdout


def predict(out, node, X):
    session = onnxruntime.InferenceSession(out / "models" / f"{node}.onnx")
    return session.run(None, {session.get_inputs()[0].name: np.array(X, float)})[0]


def write(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def test_with_nothing_given_or_installed_both_methods_help_a_synthetic_fleet(tmp_path):
    result, printed = simulate(tmp_path, env=NO_MOSQUITTO)
    assert "synthetic" in printed
    assert "amqtt" in printed
    by_origin = {"own": [], "reused": [], "lasso": []}
    for node in result["nodes"].values():
        by_origin[node["origin"]].append([node["held_out"]["rmse"], node["alone"]["rmse"]])
    reused, lasso = (np.mean(by_origin[origin], axis=0) for origin in ("reused", "lasso"))
    assert reused[0] < 1.1 * reused[1]
    assert lasso[0] < 0.95 * lasso[1]
    assert (tmp_path / "report.html").stat().st_size


def test_an_outside_subscriber_sees_reused_and_lasso_models_cross_the_broker(
    tmp_path, broker, data
):
    boats = data / "gnfuv" / "experiment_1", "--features", "humidity", "--target", "temperature"
    with Subscriber(broker.port) as subscriber:
        result, _ = simulate(tmp_path, *boats, "--kernel", "linear", "--broker", broker.url)
    for origin, kind in [("reused", "offer"), ("lasso", "deliver")]:
        name = next(name for name, node in result["nodes"].items() if node["origin"] == origin)
        requests = [
            opened(payload)["work"] for payload in subscriber.payloads(f"to/{name}/main/request")
        ]
        sent = [work for work in requests if work["kind"] == kind][-1]
        session = onnxruntime.InferenceSession(sent["onnx"]["content"])
        X = np.linspace(20, 50, 30)[:, None]
        crossed = session.run(None, {"readings": X})[0]
        # A reused model may have been moved into its recipient's scale.
        assert np.corrcoef(crossed, predict(tmp_path, name, X))[0, 1] > 0.95
    replies = [
        opened(payload)["answer"]["kind"]
        for payload in subscriber.payloads(f"from/{name}/main/reply")
    ]
    assert replies.count("solved") == result["rounds"] > 0
    with Subscriber(broker.port) as late:
        late.client.publish("end", "end")
        assert wait_for(lambda: late.messages, "a message") == [("end", b"end")]  # none retained


def opened(payload):
    return msgpack.unpackb(zlib.decompress(payload[2:]) if payload[1] else payload[2:])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("experiment", [1, 2, 3])
def test_the_boats_files_run_as_they_are(tmp_path, data, experiment, kernel):
    folder = data / "gnfuv" / f"experiment_{experiment}"
    result, _ = simulate(
        tmp_path, folder, "--features", "humidity", "--target", "temperature", "--kernel", kernel
    )
    assert list(result["nodes"]) == ["pi2", "pi3", "pi4", "pi5"]
    assert (result["features"], result["target"]) == (["humidity"], "temperature")
    assert all(0 < predict(tmp_path, node, [[35]])[0] < 70 for node in result["nodes"])


@pytest.mark.parametrize("model", ["svm", "logistic"])
def test_the_bank_models_answer_yes_and_no(tmp_path, data, model):
    table = data / "bank" / "nodes.csv"
    result, _ = simulate(
        tmp_path, table, "--node-column", "pi", "--target", "label", "--model", model
    )
    assert result["features"] == ["x", "y", "z"]
    with table.open() as file:
        rows = list(csv.DictReader(file))
    for name, node in result["nodes"].items():
        own = [row for row in rows if row["pi"] == name]
        held_out = own[len(own) - int(len(own) * 0.3) :]
        answers = predict(tmp_path, name, [[row[key] for key in "xyz"] for row in held_out])
        assert set(answers) == {"yes", "no"}
        right = np.mean(answers == [row["label"] for row in held_out])
        assert right == pytest.approx(node["held_out"]["accuracy"])
        assert node["held_out"]["balanced_accuracy"] > 0.55


def test_the_room_with_the_broken_thermometer_is_flagged_and_no_other(tmp_path, data):
    task = "--features", "co2,light,temperature", "--target", "humidity", "--strategy", "reuse"
    result, _ = simulate(tmp_path, data / "keti", *task)
    notes = {name: " ".join(node["problems"]) for name, node in result["nodes"].items()}
    assert [name for name, note in notes.items() if "'temperature'" in note] == ["419"]
    assert "419" not in {node["donor"] for node in result["nodes"].values()}


@pytest.mark.parametrize("strategy", ["auto", "lasso", "mocha", "local"])
def test_three_classes_with_awkward_names_come_back_as_written(tmp_path, strategy):
    x = np.random.default_rng(0).uniform(0, 3, 600)
    labels = np.array(["01", "=2", "käy"])
    nodes = np.tile(["../up", "a+b/#", "\x1b[31m<b>"], 200)
    write(tmp_path / "all.csv", node=nodes, x=x, state=labels[x.astype(int)])
    options = "--node-column", "node", "--target", "state", "--strategy", strategy, "--holdout", 0
    result, printed = simulate(tmp_path / "out", tmp_path / "all.csv", *options)
    assert set(result["nodes"]) == set(nodes)
    assert "\x1b" not in printed
    files = list((tmp_path / "out" / "models").iterdir())
    assert len(files) == 3
    for file in files:
        assert list(predict(tmp_path / "out", file.stem, [[0.4], [1.5], [2.6]])) == list(labels)


def test_with_no_target_each_node_learns_what_is_normal(tmp_path):
    (folder := tmp_path / "fleet").mkdir()
    for number, name in enumerate(["cold", "warm"]):
        a, b = np.random.default_rng(number).normal(20 * number, 1, (2, 600))
        write(folder / f"{name}.csv", a=a, b=b)
    result, _ = simulate(tmp_path, folder)
    assert result["target"] is None
    assert list(predict(tmp_path, "cold", [[0, 0], [20, 20]])) == ["normal", "anomaly"]
    assert list(predict(tmp_path, "warm", [[0, 0], [20, 20]])) == ["anomaly", "normal"]
    assert all(node["held_out"]["flagged"] < 0.05 for node in result["nodes"].values())


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["fleet", "--target", "tmp"], "'tmp'"),
        (["empty"], "empty"),
        (["absent"], "absent"),
        (["fleet", "--holdout", "1"], "--holdout"),
        (["fleet", "--out", "fleet/a.csv"], "cannot write"),
        (["--target", "speed"], "no column 'speed'"),
        (["--broker", "mqtt://127.0.0.1:{port}"], "cannot reach the broker"),
    ],
)
def test_a_mistake_gets_one_clear_line(tmp_path, arguments, reason):
    for folder in ("fleet", "empty"):
        (tmp_path / folder).mkdir()
    write(tmp_path / "fleet" / "a.csv", humidity=[4, 9, 3], temp=[2, 7, 5])
    run = fleetfit("simulate", *(a.format(port=free_port()) for a in arguments), cwd=tmp_path)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (1, "", 1)
    assert reason in run.stderr


@pytest.mark.parametrize("env", [os.environ, NO_MOSQUITTO], ids=["usual broker", "amqtt"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill"])
def test_an_interrupted_run_leaves_no_process_behind(env, how):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*FLEETFIT, "simulate"], env=env, **pipes) as run:
        next(line for line in run.stdout if line.startswith("..."))
        children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(how)
        assert "Traceback" not in run.communicate()[1]
    assert children
    assert run.returncode == (130 if how == signal.SIGINT else -how)
    wait_for(lambda: all(map(has_ended, children)), "the broker to end", 20)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
