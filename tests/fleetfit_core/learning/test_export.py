import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVR

from fleetfit_core.errors import ModelError
from fleetfit_core.learning import export as exporter
from fleetfit_core.learning.export import digest, export, vet
from fleetfit_core.learning.inference import Session
from fleetfit_core.learning.model import Model
from fleetfit_core.learning.rows import Rows, Spec
from fleetfit_core.learning.svm.tuning import fit


def stock(file, X):
    session = onnxruntime.InferenceSession(file)
    (only_input,) = session.get_inputs()
    return session.run(None, {only_input.name: X})[0]


def random_model(seed=0, features=3, landmarks=5, labels=()):
    rng, k = np.random.default_rng(seed), len(labels) if len(labels) > 2 else 1
    shapes = [(features, k), (landmarks, features), (landmarks, k), (k,)]
    centre, scale = rng.normal(size=features) * 1e5, rng.uniform(0.1, 1e3, features)
    return Model(centre, scale, *(rng.normal(size=shape) for shape in shapes), 0.3, labels)


@given(
    seed=st.integers(0, 1000),
    features=st.integers(1, 6),
    landmarks=st.sampled_from([0, 1, 9]),
    labels=st.sampled_from([(), ("no", "yes"), ("01", "1.0", "käynnissä <b>")]),
)
def test_any_model_survives_export_and_vetting(seed, features, landmarks, labels):
    model = random_model(seed, features, landmarks, labels)
    file = export(model, [f"f{i}" for i in range(features)])
    onnx.checker.check_model(file, full_check=True)
    X = np.random.default_rng(seed).normal(size=(150, features)) * model.scale + model.centre
    expected = model.predict(X)
    if labels:
        assert stock(file, X).tolist() == [labels[int(code)] for code in expected]
    else:
        np.testing.assert_allclose(stock(file, X), expected, atol=1e-9)
    np.testing.assert_array_equal(vet(file, digest(file), features).scores(X), model.scores(X))
    assert Session(file).run(X)[0] == stock(file, X).tolist()


def test_an_export_agrees_with_scikit_learn_on_pascals_and_a_large_counter():
    rng = np.random.default_rng(1)
    X = np.column_stack([101_325 + rng.normal(size=200) * 40, 1.8e12 + np.arange(200.0)])
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    svr = SVR(gamma=0.7, epsilon=0.01).fit(Z, np.sin(3 * Z[:, 1]) + Z[:, 0])
    parts = np.zeros((2, 1)), svr.support_vectors_, svr.dual_coef_.T, svr.intercept_
    file = export(Model(X.mean(axis=0), X.std(axis=0), *parts, 0.7), ["pressure", "counter"])
    np.testing.assert_allclose(stock(file, X), svr.predict(Z), atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("target", ["pascals", "counter", "flat"])
def test_tuned_models_of_awkward_signals_export_exactly(kernel, target):
    rng = np.random.default_rng(2)
    pressure, counter = 101_325 + rng.normal(size=300) * 200, 4e12 + rng.permutation(300) * 1.0
    X = np.column_stack([pressure, counter, np.full(300, 7.0)])
    y = {"pascals": pressure + 50, "counter": counter + 1, "flat": np.full(300, 22.0)}[target]
    model = fit(Rows(X, y), Spec("svr", kernel)).model
    predicted = stock(export(model, "abc"), X)
    np.testing.assert_allclose(predicted, model.predict(X), rtol=1e-13)
    assert np.sqrt(np.mean((predicted - y) ** 2)) <= 0.2 * y.std() + 1e-9


def test_an_export_that_disagrees_with_its_parameters_is_not_released(monkeypatch):
    other = exporter._graph(random_model(seed=9))
    monkeypatch.setattr(exporter, "_graph", lambda _: other)
    with pytest.raises(ModelError, match="disagree"):
        export(random_model(), "abc")


def name_a_file(proto):
    proto.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    proto.graph.initializer[0].external_data.add(key="location", value="readings.csv")


def add_a_loop(proto):
    proto.graph.node[0].op_type = "Loop"


def rewire(proto):
    proto.graph.node[0].op_type = "Add"


def drop_a_parameter(proto):
    del proto.graph.initializer[0]


def use_a_newer_opset(proto):
    proto.opset_import[0].version = 99


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (name_a_file, "external data"),
        (add_a_loop, "unlisted operator 'Loop'"),
        (rewire, "not one that fleetfit builds"),
        (drop_a_parameter, "wrong shape"),
        (use_a_newer_opset, "opset"),
    ],
)
def test_vetting_names_what_is_wrong(spoil, reason):
    proto = onnx.load_from_string(export(random_model(), "abc"))
    spoil(proto)
    file = proto.SerializeToString()
    with pytest.raises(ModelError, match=reason):
        vet(file, digest(file), 3)


def test_vetting_refuses_a_wrong_digest_or_width():
    file = export(random_model(), "abc")
    with pytest.raises(ModelError, match="digest"):
        vet(file, digest(b"other"), 3)
    with pytest.raises(ModelError, match="3 inputs for 2 features"):
        vet(file, digest(file), 2)


def test_vetting_a_mangled_file_raises_only_model_errors():
    file, rng = export(random_model(labels=("a", "b")), "abc"), np.random.default_rng(0)
    refused = 0
    for _ in range(1500):
        mangled = bytearray(file)
        mangled[rng.integers(len(file))] = rng.integers(256)
        try:
            vet(bytes(mangled), digest(mangled), 3)
        except ModelError:
            refused += 1
    assert refused > 500  # the others changed a parameter, which is still a model
