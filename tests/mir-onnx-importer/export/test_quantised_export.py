"""A quantised graph is written back as standard QDQ, which means the same and fuses again."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_models import kernels, run, save, tool
from quantised_models import (
    FORMS,
    IMAGES,
    cosines,
    encoder,
    quantise_statically,
    residual_network,
    tokens,
)


def export(source, *flags):
    path = source.parent / "exported.onnx"
    tool("onnx2mir", source, "--standard-ops", "-o", path, *flags)
    onnx.checker.check_model(path, full_check=True)
    return path


def integer_layers(path):
    return [kernel["kind"] for kernel in kernels(path) if kernel["kind"].startswith("Integer")]


@pytest.mark.parametrize("form", FORMS)
def test_a_statically_quantised_model(tmp_path, form):
    source = quantise_statically(residual_network(), IMAGES, tmp_path, form)
    exported = export(source)
    operators = [node.op_type for node in onnx.load(exported).graph.node]
    assert (operators.count("Conv"), operators.count("Round")) == (3, 0)
    assert integer_layers(exported) == 3 * ["IntegerConv"] + ["IntegerProduct"]
    assert integer_layers(exported) == integer_layers(source)

    (want,) = run(source, IMAGES, "--backend", "interpreter", "-O0")
    step = np.diff(np.unique(want)).min()
    for (got,) in onnxruntime.InferenceSession(exported).run(None, IMAGES), run(exported, IMAGES):
        np.testing.assert_allclose(got, want, atol=1.01 * step)
        assert np.isclose(got, want).mean() > 0.9


@pytest.mark.parametrize("shape", [(2, 7), (7,)])
def test_a_model_that_we_quantised(tmp_path, shape):
    source = save(encoder(axes=["batch", "sequence"][: len(shape)]), tmp_path)
    inputs = tokens(*shape)
    exported = export(source, "--precision", "int8")
    assert exported.stat().st_size < 0.3 * source.stat().st_size
    want = run(source, inputs, "--precision", "int8")[0]
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    literal = onnxruntime.InferenceSession(exported, options)
    for outputs in literal.run(None, inputs), run(exported, inputs):
        assert cosines(outputs[0], want).min() > 0.99999
    # Its optimiser quantises each product's input a second time.
    assert cosines(onnxruntime.InferenceSession(exported).run(None, inputs)[0], want).min() > 0.999
