"""What the standard leaves out or has retired, and real models rely on onnxruntime to run."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnx_models import make_model, random, run, save, tool
from parts import floats, ints, kinds, node

IMAGES = [{"x": 3 * random(1, 3, 5, 7)}, {"x": 3 * random(2, 3, 8, 6)}]


def test_an_empty_part_of_a_concat_may_have_another_shape(check):
    shapes = [
        [(1, 0, 4), (2, 3, 4), (2, 1, 4)],
        [(3, 2, 5), (1, 0, 1), (3, 2, 5)],
        [(2, 1, 3), (2, 1, 3), (0, 0, 0)],
        [(2, 0, 1), (5, 0, 3), (1, 0, 2)],
    ]
    runs = [{name: random(*shape) for name, shape in zip("abc", s, strict=True)} for s in shapes]
    check(node("Concat", "a b c", axis=1), runs)


@pytest.mark.parametrize("shape", [(0,), (0, 7), (0, 0)])
def test_an_empty_constant_adds_nothing_to_a_concat(check, shape):
    runs = [{"x": random(n, 3)} for n in (2, 1)]
    constants = {"nothing": random(*shape)}
    check(node("Concat", "nothing x", axis=0), runs, lambda x: [x], constants=constants)


def test_parts_that_are_not_empty_must_still_agree(tmp_path):
    inputs = {"a": random(2, 1, 3), "b": random(3, 1, 2)}
    shapes = {"a": ["i", "j", "k"], "b": ["l", "m", "n"]}
    model = make_model([node("Concat", "a b", axis=1)], inputs, shapes=shapes)
    assert "except on axis 1" in run(save(model, tmp_path), inputs, status=2)


@pytest.mark.parametrize("name", ["Mean", "Sum", "Prod", "Min", "Max", "L2", "LogSumExp"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_reduction_of_nothing(check, name, dtype):
    runs = [{"x": random(n, 3, dtype=dtype)} for n in (2, 0)]
    reduction = node("Reduce" + name, "x", axes=[0], keepdims=0)
    check(reduction, runs, opset=11)
    check(reduction, runs[1:], opset=11)


@pytest.mark.parametrize(
    ("operator", "gates", "names"),
    [
        ("RNN", 1, ["tanh"]),
        ("GRU", 3, ["sigmoid", "TANH"]),
        ("LSTM", 4, ["sigmoid", "relu", "tanh"]),
    ],
)
def test_activations_in_any_case(check, operator, gates, names):
    def layer(names):
        return node(operator, "x w r", hidden_size=2, activations=names)

    constants = {"w": random(1, 2 * gates, 3), "r": random(1, 2 * gates, 2)}

    def oracle(x):
        proper = make_model([layer([n.title() for n in names])], {"x": x}, constants=constants)
        return onnxruntime.InferenceSession(proper.SerializeToString()).run(None, {"x": x})

    check(layer(names), [{"x": random(4, 2, 3)}], oracle, constants=constants)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("Affine", {"alpha": 2.0, "beta": -1.0}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [2, 1, 0, 0], "scale": [3, 2]}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, -2.0, 3.0]}),
        ("MeanVarianceNormalization", {}),
        ("MeanVarianceNormalization", {"across_channels": 1}),
        ("MeanVarianceNormalization", {"normalize_variance": 0}),
        ("MemcpyFromHost", {}),
        ("MemcpyToHost", {}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("Scale", {"scale": -3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ThresholdedRelu", {"alpha": 0.5}),
    ],
)
def test_retired_operators(check, operator, attributes):
    check(node(operator, "x", **attributes), IMAGES, opset=7)


def test_dynamic_slice(check):
    runs = [{**image, "a": ints(1, -3), "b": ints(n, 99)} for n, image in enumerate(IMAGES, 3)]
    check(node("DynamicSlice", "x a b axes"), runs, constants={"axes": ints(2, 3)}, opset=9)


def test_max_unpool_counts_within_the_shape_that_it_is_given(check):
    nodes = [
        node("MaxPool", "x", "best at", kernel_shape=[2, 2], strides=[2, 2]),
        node("Shape", "x", "shape"),
        node("MaxUnpool", "best at shape", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    check(nodes, IMAGES)


def test_classical_machine_learning_is_refused_as_a_whole(tmp_path):
    scaler = node("Scaler", "x", domain="ai.onnx.ml", scale=[2.0], offset=[0.0])
    model = make_model([scaler], {"x": floats(1)})
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    path = save(model, tmp_path)
    message = tool("onnx2mir", path, "-o", tmp_path / "out.mir", status=2).stderr
    assert "'ai.onnx.ml.Scaler'" in message
    assert "leaves out the domain ai.onnx.ml" in message


def test_a_norm_of_any_width_is_still_one_kernel(check):
    nodes = [
        node("ReduceMean", "x", "mean", axes=[-1]),
        node("Sub", "x mean", "deviation"),
        node("Mul", "deviation deviation", "square"),
        node("ReduceMean", "square", "variance", axes=[-1]),
        node("Add", "variance epsilon", "radicand"),
        node("Sqrt", "radicand", "root"),
        node("Div", "deviation root"),
    ]
    runs = [{"x": random(2, n)} for n in (8, 5, 0)]
    assert kinds(check(nodes, runs, constants={"epsilon": np.float32(1e-5)})) == ["Norm"]
