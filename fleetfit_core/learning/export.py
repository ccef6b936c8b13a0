"""The one exporter: a `Model` to ONNX, and a received ONNX file back to a `Model`.

The graph is plain float64 arithmetic. ONNX's own SVM operators are float32, which cannot tell one
large counter value from the next.
"""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from fleetfit_core.errors import DataError, ModelError
from fleetfit_core.learning.arrays import Floats
from fleetfit_core.learning.inference import INPUT, SCORES, Session
from fleetfit_core.learning.model import REACH, Model, decide

# Pinned, as the onnx library's defaults can be newer than a node's runtime.
OPSET, IR_VERSION = 17, 8

_PARAMETERS = ("centre", "scale", "linear", "basis", "dual", "intercept", "gamma")
_OPERATORS = {
    *("Add", "Sub", "Mul", "Div", "Min", "Clip", "Exp", "Gemm", "ReduceSumSquare", "Transpose"),
    *("ArgMax", "Greater", "Cast", "Gather", "Reshape"),
}
_PROBES = 24


def digest(file: bytes) -> str:
    return hashlib.sha256(file).hexdigest()


def export(model: Model, features: Sequence[str]) -> bytes:
    """The model as an ONNX file, which onnxruntime has been seen to run to the same answers."""
    proto = helper.make_model(
        _graph(model),
        producer_name="fleetfit",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    helper.set_model_props(proto, {"features": json.dumps(list(features))})
    file: bytes = proto.SerializeToString()
    _require_agreement(file, model)
    return file


def vet(file: bytes, expected_digest: str, features: int) -> Model:
    """The parameters of a received file, if it is exactly a graph that `export` would write.

    Nothing in the file is run. An allowed operator in the wrong place could still exhaust a
    node's memory, so the list of operators only serves to name the fault.
    """
    if digest(file) != expected_digest:
        raise ModelError("the model does not match its digest")
    try:
        proto = onnx.ModelProto.FromString(file)
    except DecodeError:
        raise ModelError("the model is not an ONNX file") from None
    graph = proto.graph
    if any(tensor.external_data or tensor.data_location for tensor in graph.initializer):
        raise ModelError("the model refers to external data")
    for node in graph.node:
        if node.domain or node.op_type not in _OPERATORS:
            raise ModelError(f"the model uses the unlisted operator {node.op_type[:40]!r}")
    if proto.ir_version != IR_VERSION or [o.version for o in proto.opset_import] != [OPSET]:
        raise ModelError(f"the model is not ONNX IR version {IR_VERSION}, opset {OPSET}")
    model = _parameters(graph)
    if len(model.centre) != features:
        raise ModelError(
            f"the model has the wrong shape: {len(model.centre)} inputs for {features} features"
        )
    if graph != _graph(model):
        raise ModelError("the model has the wrong shape: its graph is not one that fleetfit builds")
    return model


def _parameters(graph: onnx.GraphProto) -> Model:
    try:
        found = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        if "basis" not in found:
            d, k = found["linear"].shape
            found |= {"basis": np.zeros((0, d)), "dual": np.zeros((0, k)), "gamma": np.ones(())}
        arrays = {name: found[name].astype(np.float64) for name in _PARAMETERS}
        gamma = float(arrays.pop("gamma"))
        return Model(**arrays, gamma=gamma, labels=tuple(found.get("labels", ())))
    except (DataError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"the model has the wrong shape or parameters: {error}") from None


def _graph(model: Model) -> onnx.GraphProto:
    constants = {name: np.asarray(getattr(model, name), np.float64) for name in _PARAMETERS}
    constants["zero"] = np.zeros(())
    node = helper.make_node
    nodes = [
        node("Sub", [INPUT, "centre"], ["centred"]),
        node("Div", ["centred", "scale"], ["z"]),
    ]
    if not len(model.basis):
        nodes.append(node("Gemm", ["z", "linear", "intercept"], [SCORES]))
    else:
        numbers = {"two": 2.0, "lowest": -REACH, "highest": REACH}
        constants |= {name: np.full((), number) for name, number in numbers.items()}
        nodes += [
            node("Clip", ["z", "lowest", "highest"], ["levelled"]),
            node("Gemm", ["levelled", "linear", "intercept"], ["trend"]),
            node("Transpose", ["basis"], ["landmarks"]),
            node("Mul", ["landmarks", "two"], ["doubled"]),
            node("ReduceSumSquare", ["landmarks"], ["landmark_norms"], axes=[0]),
            node("ReduceSumSquare", ["z"], ["norms"], axes=[1]),
            node("Gemm", ["z", "doubled", "landmark_norms"], ["cross"], beta=-1.0),
            node("Sub", ["cross", "norms"], ["rounded_closeness"]),
            node("Min", ["rounded_closeness", "zero"], ["closeness"]),
            node("Mul", ["closeness", "gamma"], ["exponent"]),
            node("Exp", ["exponent"], ["kernel"]),
            node("Gemm", ["kernel", "dual", "trend"], [SCORES]),
        ]
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    if len(model.labels) > 2:
        nodes.append(node("ArgMax", [SCORES], ["class"], axis=1, keepdims=0))
    else:
        tensors.append(numpy_helper.from_array(np.array([-1], np.int64), "flat"))
        nodes.append(
            node("Reshape", [SCORES, "flat"], ["margin" if model.labels else "prediction"])
        )
    if len(model.labels) == 2:
        nodes += [
            node("Greater", ["margin", "zero"], ["positive"]),
            node("Cast", ["positive"], ["class"], to=TensorProto.INT64),
        ]
    if model.labels:
        tensors.append(numpy_helper.from_array(np.array(model.labels, object), "labels"))
        nodes.append(node("Gather", ["labels", "class"], ["prediction"]))
    value, double = helper.make_tensor_value_info, TensorProto.DOUBLE
    inputs = [value(INPUT, double, ["rows", len(model.centre)])]
    outputs = [
        value("prediction", TensorProto.STRING if model.labels else double, ["rows"]),
        value(SCORES, double, ["rows", len(model.intercept)]),
    ]
    used = {name for each in nodes for name in each.input}  # onnxruntime warns of any other
    tensors = [tensor for tensor in tensors if tensor.name in used]
    return helper.make_graph(nodes, "fleetfit", inputs, outputs, tensors)


def _require_agreement(file: bytes, model: Model) -> None:
    X = _probes(model)
    with np.errstate(all="ignore"):
        expected = model.scores(X)
        # Rounding grows with the terms that are summed, however small their sum.
        size = np.abs(expected).max() + np.abs(model.dual).sum() + np.abs(model.linear).sum()
    predicted, scores = Session(file).run(X)
    if not (np.isfinite(size) and np.allclose(scores, expected, rtol=0, atol=1e-9 * size)):
        raise ModelError("the ONNX model's scores disagree with its parameters")
    answers = decide(scores, len(model.labels))
    if predicted != [model.labels[int(a)] if model.labels else a for a in answers]:
        raise ModelError("the ONNX model's answers disagree with its scores")


def _probes(model: Model) -> Floats:
    """Raw readings near the model's centre and near its basis, where the kernel is not zero."""
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((_PROBES, len(model.centre)))
    if len(model.basis):
        Z = np.vstack([Z, rng.choice(model.basis, _PROBES) + 0.1 * Z, 2 * REACH * Z[:2]])
    return Z * model.scale + model.centre
