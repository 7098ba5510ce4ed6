"""The nine classic networks that come with the onnx package, with random weights."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx_models import kernels, run, save

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
NAMES = """bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19
    zfnet512"""


def with_random_weights(model):
    """The files fill each weight with one number, which makes every class equally likely."""
    graph = model.graph
    generator = np.random.default_rng(0)
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    positive = {n.input[i] for n in graph.node if n.op_type == "BatchNormalization" for i in (1, 4)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        weight = generator.random(shape, np.float32) - 0.5
        if node.output[0] in positive:
            weight = 0.75 + weight / 2
        elif len(extents := shape[shape > 1]) > 1:
            weight *= np.float32(np.sqrt(18 / np.prod(extents[1:])))
        graph.initializer.append(numpy_helper.from_array(weight, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    model.ir_version = 7
    return model


@pytest.mark.parametrize("name", NAMES.split())
def test_the_logits_agree_with_onnxruntime(tmp_path, name):
    path = save(with_random_weights(onnx.load(LIGHT / f"light_{name}.onnx")), tmp_path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    peer = onnxruntime.InferenceSession(path, options)
    (image,) = peer.get_inputs()
    inputs = {image.name: np.random.default_rng(1).normal(size=image.shape).astype(np.float32)}
    (want,) = peer.run(None, inputs)
    del peer
    (got,) = run(path, inputs)
    assert not any(kernel["fallback"] for kernel in kernels(path))
    path.unlink()
    assert want.std() > 0.01 * abs(want).max() > 0
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4 * want.std())
