"""Nonsense on every topic, and a node that lies."""

import itertools
import json
import random
import zlib

import msgpack
import numpy as np
import onnx
import pytest

from fleetfit_core import limits
from fleetfit_core.learning.export import digest
from fleetfit_core.protocol import work
from fleetfit_core.protocol.codec import decode, encode
from fleetfit_core.protocol.party import Publish
from tests.memory import TASK, TOPICS, line

NONSENSE = [
    b"",
    b"\xff\xfe",
    b"[]",
    b'{"v": 1, "boot": "x", "beat"',
    b"[" * 100_000,
    b'{"v": 1, "value": NaN, "first": 0, "uptime": NaN, "beat": NaN}',
    b"\x01\x00" + b"\x91" * 100_000,
    b"\x02\x00\x80",
    bytes(limits.MESSAGE_BYTES + 1),
]


def started(memory_fleet, names="abc", **options):
    fleet = memory_fleet(**options)
    fleet.start_coordinator()
    for seed, name in enumerate(names):
        fleet.start_agent(name, line(200, seed=seed))
    return fleet


def test_nonsense_on_every_topic_is_counted_and_the_next_good_message_is_handled(memory_fleet):
    fleet = started(memory_fleet)
    fleet.settle()
    future = json.loads(fleet.payloads("a/status")[-1]) | {"v": 2}
    bad = [*NONSENSE, json.dumps(future).encode()]
    to_node = [TOPICS.to_node("a", leaf) for leaf in ("announcement", "hold", "label", "other")]
    to_node += [TOPICS.request("a", "main"), TOPICS.announcement]
    to_hub = [TOPICS.from_node("a", leaf) for leaf in ("online", "status")]
    to_hub += [TOPICS.from_task("a", "main", leaf) for leaf in ("reply", "prediction", "alert")]
    to_hub += [TOPICS.operator("x", "query"), TOPICS.announcement]
    for topic in {*to_node, *to_hub}:
        for payload in bad:
            fleet.publish(Publish(topic, payload))
    fleet.run(61)
    view = fleet.coordinator.view(fleet.now)
    assert view.nodes["a"].refused == len(to_node) * len(bad)
    assert view.refused == len(to_hub) * len(bad)
    fleet.coordinator.retrain()
    assert fleet.settle().cycles == view.cycles + 1


def rewrite(payload, change):
    """The binary payload with `change` applied to each array and number in it."""

    def walk(value):
        if isinstance(value, dict):
            return {key: walk(item) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item) for item in value]
        if isinstance(value, msgpack.ExtType):
            shape = np.frombuffer(value.data, "<u4", value.data[0], 1)
            array = np.frombuffer(value.data, "<f8", offset=1 + shape.nbytes).reshape(shape)
            array = np.asarray(change(array), "<f8")
            head = bytes([array.ndim]) + np.array(array.shape, "<u4").tobytes()
            return msgpack.ExtType(1, head + array.tobytes())
        return float(np.ravel(change(np.array([value])))[0]) if isinstance(value, float) else value

    body = msgpack.unpackb(zlib.decompress(payload[2:]) if payload[1] else payload[2:])
    key = "answer" if "answer" in body else "work"
    return b"\x01\x00" + msgpack.packb(body | {key: walk(body[key])})


@pytest.mark.parametrize("factor", [-1, 30, 1e6, 1e25, 1e300, np.nan])
@pytest.mark.parametrize(
    ("strategy", "kind"),
    [
        ("auto", "parameters"),
        *itertools.product(["auto", "lasso", "mocha"], ["surveyed", "solved"]),
    ],
)
def test_one_node_sending_absurd_parameters_cannot_ruin_the_others(
    memory_fleet, strategy, factor, kind
):
    fleet = started(
        memory_fleet,
        "abcde",
        task=TASK | {"strategy": strategy},
        timing={"work_deadline": 20, "round_deadline": 2},
    )
    fleet.feed("a", line(300))  # which makes it the first choice of donor

    def lie(message):
        if (
            message.topic.endswith("/a/main/reply")
            and decode(work.Reply, message.payload).answer.kind == kind
        ):
            with np.errstate(over="ignore"):
                return message._replace(payload=rewrite(message.payload, lambda a: a * factor))
        return message

    fleet.tamper = lie
    fleet.run(until=lambda: fleet.coordinator.library.ledger.cycles)
    assert not fleet.coordinator.view(fleet.now).warnings
    assert max(fleet.error(name, line(200, seed=99)) for name in "bcde") < 0.2


@pytest.mark.parametrize("seed", range(12))
def test_fuzzed_requests_and_replies_never_stop_a_fleet(memory_fleet, seed):
    rng = random.Random(seed)
    strategy = ["auto", "lasso", "mocha"][seed % 3]
    fleet = started(memory_fleet, task=TASK | {"strategy": strategy, "kernel": "rbf"})
    reshapes = [np.transpose, lambda a: np.concatenate([a, a]), lambda a: a[..., None], np.negative]

    def mangle(message):
        if not message.topic.endswith(("/request", "/reply")) or rng.random() < 0.7:
            return message
        if rng.random() < 0.5:
            payload = rewrite(
                message.payload, lambda a: rng.choice(reshapes)(a) if rng.random() < 0.2 else a
            )
        else:
            cut = rng.randrange(len(message.payload))
            payload = message.payload[:cut] + rng.choice(
                [b"", b"\xc0" + message.payload[cut + 1 :]]
            )
        return message._replace(payload=payload)

    fleet.tamper = mangle
    fleet.run(until=lambda: fleet.coordinator.library.ledger.cycles)
    fleet.tamper = lambda message: message
    view = fleet.settle()
    assert not view.warnings
    assert all(node.origin for node in view.nodes.values())


def wrong_digest(file):
    return work.OnnxFile(content=file, sha256=digest(b""))


def edited(edit):
    def spoil(file):
        edit((proto := onnx.load_from_string(file)).graph)
        return work.OnnxFile(
            content=proto.SerializeToString(), sha256=digest(proto.SerializeToString())
        )

    return spoil


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (wrong_digest, "digest"),
        (
            edited(lambda g: g.initializer[0].external_data.add(key="location", value="x")),
            "external",
        ),
        (edited(lambda g: setattr(g.node[0], "op_type", "Loop")), "unlisted operator"),
        (edited(lambda g: g.initializer[0].dims.append(1)), "wrong shape"),
    ],
)
def test_a_bad_model_is_refused_and_the_old_one_keeps_running(memory_fleet, spoil, reason):
    fleet = started(memory_fleet)
    fleet.settle()
    agent, before = fleet.agents["a"], fleet.model("a")
    other = fleet.agents["b"].assignment.models.current
    delivery = work.Deliver(onnx=spoil(other.built.onnx), info=other.info)
    request = work.Request(task=other.task, boot=agent.boot, serial=2**40, work=delivery)
    fleet.publish(Publish(TOPICS.request("a", "main"), encode(request)))
    fleet.run(61)
    assert reason in fleet.coordinator.view(fleet.now).nodes["a"].problems[0]
    fleet.feed("a", line(1))
    assert json.loads(fleet.payloads("a/main/prediction")[-1])["model"] == before.id
