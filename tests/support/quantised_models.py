"""Small float models, and what onnxruntime's quantisers make of them."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from onnx import TensorProto, helper
from onnx_models import make_model, random, save
from onnxruntime import quantization

FORMS = ["unsigned QDQ", "signed QDQ", "QOperator"]
IMAGES = {"x": random(2, 4, 9, 9)}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def named(operator, inputs, name, **attributes):
    """A node that has the name of its result."""
    return helper.make_node(operator, inputs.split(), [name], name, **attributes)


def residual_network():
    nodes = [
        named("Conv", "x w1 b1", "stem", pads=[1] * 4),
        named("Relu", "stem", "active"),
        named("MaxPool", "active", "pooled", kernel_shape=[2, 2]),
        named("Conv", "pooled w2", "depthwise", pads=[1] * 4, group=16),
        named("Conv", "depthwise w3", "pointwise"),
        named("Add", "pointwise pooled", "sum"),
        named("Flatten", "sum", "rows", axis=2),
        named("Gemm", "rows w4 b4", "y", transB=1),
    ]
    constants = {
        "w1": random(16, 4, 3, 3),
        "b1": random(16),
        "w2": random(16, 1, 3, 3),
        "w3": random(16, 16, 1, 1) / 4,
        "w4": random(24, 64),
        "b4": random(24),
    }
    model = make_model(nodes, IMAGES, constants=constants)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [32, 24]))
    return model


def quantise_statically(model, inputs, folder, form):
    """The weights have 7 bits, so that onnxruntime's 16-bit sums don't saturate."""
    formats, types = quantization.QuantFormat, quantization.QuantType
    path = folder / "quantised.onnx"
    quantization.quantize_static(
        save(model, folder),
        path,
        Calibration(inputs),
        formats.QOperator if form == "QOperator" else formats.QDQ,
        per_channel=True,
        reduce_range=True,
        activation_type=types.QInt8 if form == "signed QDQ" else types.QUInt8,
    )
    return path


def encoder(width=64, outlier=0, axes=("batch", "sequence")):
    """Embeddings and three layers. An outlier in each column of 'second' coarsens the rest."""
    generator = np.random.default_rng(0)
    shapes = {"table": (2000, width), "w1": (width, 3 * width), "w2": (3 * width, width)}
    shapes |= {"w3": (width, width), "narrow": (width, 2)}
    constants = {
        name: np.float32(generator.normal(0, shape[0] ** -0.5, shape))
        for name, shape in shapes.items()
    }
    # The outlier meets a zero, so the float model's results don't depend on it.
    constants["w1"][:, 0] = 0
    constants["w2"][0] = outlier
    nodes = [
        named("Gather", "table ids", "embed"),
        named("MatMul", "embed w1", "first"),
        named("Tanh", "first", "hidden"),
        named("MatMul", "hidden w2", "second"),
        named("Add", "second embed", "sum"),
        named("MatMul", "sum w3", "y"),
        named("MatMul", "y narrow", "score"),
    ]
    return make_model(nodes, tokens(2, 5), ["y", "score"], constants, shapes={"ids": axes})


def tokens(*shape):
    return {"ids": np.random.default_rng(shape).integers(0, 2000, shape)}


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
