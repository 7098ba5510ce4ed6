import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import make_model, random, run, save
from onnxruntime import InferenceSession, quantization
from parts import fallbacks, kinds, microsoft, node


def test_quantized_conv_with_groups_and_a_scale_for_each_filter(check):
    generator = np.random.default_rng(0)
    constants = {
        "xs": np.float32(0.02),
        "xz": np.uint8(120),
        "w": generator.integers(-60, 60, (6, 2, 3, 3), np.int8),
        "ws": 0.01 + abs(random(6)) / 100,
        "wz": np.zeros(6, np.int8),
        "ys": np.float32(0.05),
        "yz": np.uint8(128),
        "b": generator.integers(-999, 999, 6, np.int32),
    }
    runs = [{"x": generator.integers(0, 256, (n, 4, 4 + n, 5), np.uint8)} for n in (1, 2)]
    conv = node("QLinearConv", "x " + " ".join(constants), group=2, pads=[1] * 4, strides=[2, 1])
    assert not fallbacks(check(conv, runs, constants=constants))


@pytest.mark.parametrize("zero_points", ["", "packed", "floats"])
def test_matmul_with_four_bit_weights(check, zero_points):
    generator = np.random.default_rng(0)
    constants = {
        "w": generator.integers(0, 256, (5, 3, 8), np.uint8),
        "s": random(15),
        "packed": generator.integers(0, 256, 10, np.uint8),
        "floats": 8 * abs(random(15)),
    }
    product = microsoft("MatMulNBits", f"x w s {zero_points}", K=40, N=5, bits=4, block_size=16)
    assert not fallbacks(
        check(product, [{"x": random(n, 2, 40)} for n in (1, 3)], constants=constants)
    )


def test_weights_that_are_quantized_in_blocks_are_expanded_once(check):
    generator = np.random.default_rng(0)
    nibbles = helper.tensor_dtype_to_np_dtype(TensorProto.UINT4)
    constants = {
        "w": generator.integers(0, 16, (100, 96)).astype(nibbles),
        "s": random(4, 96),
        "z": generator.integers(0, 16, (4, 96)).astype(nibbles),
    }
    nodes = [
        node("DequantizeLinear", "w s z", "wide", axis=0, block_size=32),
        node("MatMul", "x wide"),
    ]
    plan = check(nodes, [{"x": random(n, 100)} for n in (1, 3)], constants=constants, opset=21)
    assert kinds(plan) == ["FullyConnected"]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize("form", [quantization.QuantFormat.QOperator, quantization.QuantFormat.QDQ])
def test_what_the_static_quantiser_writes(tmp_path, form):
    nodes = [
        node("Conv", "x w b", "conv", pads=[1] * 4),
        node("LeakyRelu", "conv", "leaky", alpha=0.2),
        node("Sigmoid", "conv", "gate"),
        node("Mul", "leaky gate", "gated"),
        node("Add", "gated x", "sum"),
        node("Concat", "sum conv", "both", axis=1),
        node("AveragePool", "both", "small", kernel_shape=[2, 2]),
        node("GlobalAveragePool", "small", "means"),
        node("Flatten", "means", "flat"),
        node("Gemm", "flat m c", "logits", transB=1),
        node("Softmax", "logits"),
    ]
    inputs = {"x": random(2, 4, 6, 6)}
    constants = {"w": random(4, 4, 3, 3), "b": random(4), "m": random(5, 8), "c": random(5)}
    model = make_model(nodes, inputs, constants=constants)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 5]))
    path = tmp_path / "quantized.onnx"
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        save(model, tmp_path),
        path,
        Calibration(inputs),
        form,
        per_channel=True,
        reduce_range=True,
        activation_type=unsigned,
    )
    (want,) = InferenceSession(path).run(None, inputs)
    assert want.std() > 0.05
    # One step of the result is 1/256, and a tie may be rounded either way.
    np.testing.assert_allclose(run(path, inputs)[0], want, atol=1.5 / 256)


def test_weights_that_are_packed_for_a_gpu_are_refused(tmp_path):
    product = microsoft("MatMulNBits", "x w scales", K=16, N=2, block_size=16, weight_prepacked=1)
    constants = {"w": np.ones((2, 1, 8), np.uint8), "scales": random(2)}
    inputs = {"x": random(3, 16)}
    path = save(make_model([product], inputs, constants=constants), tmp_path)
    assert "weight_prepacked is not supported" in run(path, inputs, status=2)
