import mir.backend
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import random


def test_prepares_a_model_and_names_its_outputs(layer):
    path, expected = layer
    x = random(2, 4)
    prepared = mir.backend.prepare(onnx.load(path))
    for inputs in ([x], x, {"x": x}):
        outputs = prepared.run(inputs)
        np.testing.assert_allclose(outputs, expected(x), atol=1e-5)
        assert outputs["p"] is outputs[1]
    with pytest.raises(mir.Error, match="takes 1 inputs"):
        prepared.run([x, x])


def test_runs_a_lone_node():
    node = helper.make_node("Clip", ["x", "", "most"], ["y"])
    (y,) = mir.backend.run_node(node, [np.float32([-1, 5]), np.float32(2)], backend="interpreter")
    assert y.tolist() == [-1, 2]


def test_a_misspelt_argument_is_not_ignored(layer):
    with pytest.raises(TypeError, match="bakend"):
        mir.backend.prepare(layer[0], bakend="interpreter")


def test_knows_its_devices(layer):
    assert mir.backend.supports_device("CPU") and not mir.backend.supports_device("TPU")
    with pytest.raises(mir.Error, match="TPU"):
        mir.backend.prepare(layer[0], "TPU")
