import pickle

import mir
import numpy as np
import pytest
from onnx import helper
from onnx_models import make_model, node, random


def model(inputs="x", outputs="y", **attributes):
    own = node("Own", inputs, outputs, domain="ours", **attributes)
    constants = {"w": random(6, 3)}
    made = make_model(
        [own], {"x": random(2, 6)}, outputs.split(), constants, shapes={"x": ["n", 6]}
    )
    made.opset_import.append(helper.make_opsetid("ours", 2))
    return made.SerializeToString()


def session(convert, contents=None, **options):
    converter = mir.Converter("Own", convert, domain="ours")
    return mir.InferenceSession(contents or model(), converters=[converter], **options)


def swish(node):
    x = node.input(0)
    return x * (x * node.number("beta", 1.0)).apply("Sigmoid")


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_an_operator_runs_at_any_size_and_survives_a_pickle(backend):
    own = pickle.loads(pickle.dumps(session(swish, model(beta=2.0), backend=backend)))
    for x in (random(1, 6), random(5, 6)):
        np.testing.assert_allclose(own.run(None, {"x": x})[0], x / (1 + np.exp(-2 * x)), atol=1e-6)


def test_values_have_the_meanings_of_numpy():
    def convert(node):
        x, w = node.inputs()
        rows = x.shape[0]
        assert (x.shape[1], x.dtype, node.version) == (6, np.float32, 2)
        halves = x.reshape([2 * rows, 3]).transpose([1, 0]).slice(-1, 0, rows, 2)
        picked = x.gather(node.constant(node.integers("columns")), axis=1)
        return [
            (1 - x @ w).softmax().concat(picked / 4, axis=-1),
            halves.where(halves > 0, -1).reduce("sum", [0]) + node.iota(rows).astype(np.float32),
        ]

    x = random(4, 6)
    y, z = session(convert, model("x w", "y z", columns=[5, 0])).run(None, {"x": x})
    weights = np.exp(1 - x @ random(6, 3))
    weights /= weights.sum(1, keepdims=True)
    np.testing.assert_allclose(y, np.hstack([weights, x[:, [5, 0]] / 4]), atol=1e-6)
    halves = x.reshape(8, 3).T[:, ::2]
    expected = np.where(halves > 0, halves, -1).sum(0, keepdims=True) + np.arange(4)
    np.testing.assert_allclose(z, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda node: 1 / 0, "ZeroDivisionError"),
        (lambda node: node.integer("size"), "size"),
        (lambda node: node.input(0).apply("Frobnicate"), "no function 'Frobnicate'"),
        (lambda node: node.input(0).apply("Add"), "Add"),
        (lambda node: node.input(0).softmax(2), "no axis 2"),
        (lambda node: node.input(0) if node.input(0) > 0 else None, "use where"),
        (lambda node: np.ones(3), "returns mir.Value"),
    ],
)
def test_a_mistake_is_an_error_that_names_the_node(convert, message):
    with pytest.raises(mir.Error, match=f"Own.*{message}"):
        session(convert)


def test_a_value_that_is_kept_too_long_is_refused():
    kept = []
    session(lambda node: kept.append(node.input(0)) or -kept[0])
    with pytest.raises(mir.Error, match="only until its converter returns"):
        kept[0] + 1
