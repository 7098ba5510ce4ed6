"""A golden of a quantised model allows a value that rounds to the next step, and no more."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx_models import WAYS_TO_RUN, make_model, run, save, tool
from quantised_models import FORMS, IMAGES, encoder, named, quantise_statically, residual_network


def golden_of(model, inputs, *flags):
    folder = model.parent
    np.savez(folder / "inputs.npz", **inputs)
    tool("mir", "golden", model, "--inputs", folder / "inputs.npz", "-o", folder / "golden", *flags)
    return folder / "golden"


def judge(golden, y, status):
    theirs = golden.parent / "theirs"
    theirs.mkdir(exist_ok=True)
    np.save(theirs / "y.npy", y)
    return tool("mir", "test", golden, "--outputs", theirs, status=status).stdout


@pytest.mark.parametrize("form", FORMS)
def test_our_backends_and_onnxruntime_pass(tmp_path, form):
    model = quantise_statically(residual_network(), IMAGES, tmp_path, form)
    golden = golden_of(model, IMAGES)
    for flags in WAYS_TO_RUN:
        tool("mir", "test", golden, *flags)
    judge(golden, onnxruntime.InferenceSession(model).run(None, IMAGES)[0], 0)
    tool("mir", "verify", model, "--inputs", tmp_path / "inputs.npz")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("w3_scale", lambda scale: scale * np.float32(1.02)),
        ("w4_scale", lambda scale: scale * np.float32(1.02)),
        ("depthwise_scale", lambda scale: scale * np.float32(1.02)),
        ("w1_zero_point", lambda zero: zero + 1),
        ("sum_zero_point", lambda zero: zero + 1),
    ],
)
def test_a_wrong_scale_or_zero_point_fails(tmp_path, name, change):
    path = quantise_statically(residual_network(), IMAGES, tmp_path, "unsigned QDQ")
    golden = golden_of(path, IMAGES)
    model = onnx.load(path)
    (right,) = [tensor for tensor in model.graph.initializer if tensor.name == name]
    model.graph.initializer.append(
        numpy_helper.from_array(np.asarray(change(numpy_helper.to_array(right))), "wrong")
    )
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear":
            node.input[:] = ["wrong" if given == name else given for given in node.input]
    onnx.save(model, tmp_path / "wrong.onnx")
    judge(golden, run(tmp_path / "wrong.onnx", IMAGES)[0], 1)


def test_only_values_near_a_tie_may_take_the_next_step(tmp_path):
    steps = np.arange(200)
    is_tie = steps % 50 == 0
    inputs = {"x": np.float32((steps + 0.5 * is_tie) * 0.1)}
    constants = {"scale": np.float32(0.1), "zero": np.uint8(3)}
    nodes = [named("QuantizeLinear", "x scale zero", "y")]
    golden = golden_of(save(make_model(nodes, inputs, constants=constants), tmp_path), inputs)
    judge(golden, np.uint8(steps + 3), 0)
    judge(golden, np.uint8(steps + 3 + is_tie), 0)
    judge(golden, np.uint8(steps + 3 + 3 * is_tie), 1)
    assert "the mean error" in judge(golden, np.uint8(steps + 4), 1)


def test_with_a_precision_it_holds_the_quantised_model(tmp_path):
    inputs = {"ids": np.int64([[5, 1999, 7]])}
    golden = golden_of(save(encoder(), tmp_path), inputs, "--precision", "int8")
    assert "mean_error" in json.loads((golden / "data.json").read_text())["outputs"][0]
    assert "IntegerProduct" in tool("mir", "plan", golden / "model.mir").stdout
    for flags in WAYS_TO_RUN:
        tool("mir", "test", golden, *flags)
