"""ONNX's "light" networks, with seeded weights in place of their uniform ones."""

import os
import tarfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx_models import kernels, random, run, save

OUTSIDE = Path(os.environ.get("MIR_ACCEPTANCE", "absent"))
if not OUTSIDE.is_dir():
    pytest.skip("there are no outside cases", allow_module_level=True)

ARCHIVES = sorted(OUTSIDE.glob("conformance/*.tar.xz"))


def read_networks():
    for path in ARCHIVES:
        with tarfile.open(path) as archive:
            for member in archive:
                if "light/" in member.name and member.name.endswith(".onnx"):
                    yield pytest.param(
                        archive.extractfile(member).read(), id=Path(member.name).stem
                    )


def with_random_weights(model):
    graph, generator = model.graph, np.random.default_rng(0)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    variances = {node.input[4] for node in graph.node if node.op_type == "BatchNormalization"}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, name = constants[node.input[0]], node.output[0]
        weights = generator.random(shape, np.float32) * 2 - 1
        if name in variances:
            weights = 1 + weights / 2
        elif len(shape) > 1:
            weights *= np.float32(np.sqrt(6 / np.prod(shape[1:])))
        graph.initializer.append(numpy_helper.from_array(weights, name))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    model.ir_version = max(model.ir_version, 4)
    return model


@pytest.mark.parametrize("content", list(read_networks()))
def test_logits_agree_with_onnxruntime(tmp_path, content):
    path = save(with_random_weights(onnx.load_from_string(content)), tmp_path)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    peer = onnxruntime.InferenceSession(path, options)
    inputs = {x.name: random(*x.shape) for x in peer.get_inputs()}
    (want,), (got,) = peer.run(None, inputs), run(path, inputs)
    assert want.std() > 1e-3 * np.abs(want).max() > 0
    np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5 * np.abs(want).max())
    assert not any(kernel["fallback"] for kernel in kernels(path))
    path.unlink()
