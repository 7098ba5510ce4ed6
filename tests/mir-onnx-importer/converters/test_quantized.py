import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import make_model, random, run, save
from onnxruntime import InferenceSession, quantization
from parts import fallbacks, microsoft, node
from quantised_models import Calibration


def integers(low, high, shape, dtype):
    return np.random.default_rng(shape).integers(low, high, shape, dtype)


def weights(shape, dtype):
    """Small enough that no pair of products saturates in onnxruntime's 16-bit sums."""
    return integers(-60, 60, shape, dtype) if dtype == np.int8 else integers(0, 120, shape, dtype)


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


def test_convolution_and_pooling_with_the_channels_last(check):
    constants = {
        "xs": np.float32(0.02),
        "xz": np.uint8(120),
        "w": weights((6, 4, 3, 3), np.int8),
        "ws": np.float32(0.01),
        "wz": np.int8(0),
        "ys": np.float32(0.05),
        "yz": np.uint8(128),
    }
    nodes = [
        microsoft("QLinearConv", "x " + " ".join(constants), "c", channels_last=1, pads=[1] * 4),
        microsoft("NhwcMaxPool", "c", kernel_shape=[2, 3], strides=[2, 1]),
    ]
    runs = [{"x": integers(0, 256, (n, 4 + n, 5, 4), np.uint8)} for n in (1, 2)]
    assert not fallbacks(check(nodes, runs, constants=constants))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_where_brings_both_sides_to_the_scale_of_its_result(check, dtype):
    scales = {"as": np.float32(0.11), "bs": np.float32(0.37), "ys": np.float32(0.23)}
    zero_points = {"az": dtype(3), "bz": dtype(70), "yz": dtype(40)}
    runs = [
        {
            "c": random(n, 1) > 0,
            "a": integers(0, 127, (n, 50), dtype),
            "b": integers(0, 127, (50,), dtype),
        }
        for n in (4, 7)
    ]
    where = microsoft("QLinearWhere", "c a as az b bs bz ys yz")
    assert not fallbacks(check(where, runs, constants=scales | zero_points))


def test_a_product_of_16_bit_integers(check):
    runs = [{"a": integers(-9999, 9999, (n, 7), np.int16)} for n in (1, 3)]
    constants = {"b": integers(-9999, 9999, (7, 5), np.int16)}
    check(microsoft("MatMulInteger16", "a b"), runs, constants=constants, tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("columns", [(), (24,)])
def test_attention_with_a_quantized_projection(check, dtype, columns):
    constants = {
        "w": weights((8, 24), dtype),
        "b": random(24),
        "xs": np.float32(0.01),
        "ws": np.float32(0.01 + abs(np.random.default_rng(0).normal(size=columns)) / 100),
        "xz": np.uint8(125),
        "wz": np.full(columns, 60 if dtype == np.uint8 else 0, dtype),
    }
    runs = [
        {"x": integers(0, 256, (len(n), length, 8), np.uint8), "n": np.int32(n)}
        for length, n in [(3, [3]), (5, [2, 5])]
    ]
    attention = microsoft("QAttention", "x w b xs ws n xz wz", num_heads=2)
    assert not fallbacks(check(attention, runs, constants=constants))


def test_quantized_attention_goes_on_from_its_past(check):
    scale = np.float32(0.01)
    constants = {"w": weights((8, 24), np.int8), "b": random(24), "s": scale, "z": np.uint8(125)}
    runs = [
        {"x": integers(0, 256, (2, new, 8), np.uint8), "past": random(2, 2, 2, old, 4)}
        for new, old in [(1, 4), (3, 2)]
    ]
    attention = microsoft(
        "QAttention", "x w b s s _ z _ past", "y present", num_heads=2, unidirectional=1
    )
    check(attention, runs, constants=constants)


@pytest.mark.parametrize("has_segments", [True, False])
def test_quantized_embeddings(check, has_segments):
    shapes = {"word": (9, 8), "position": (6, 8), "segment": (2, 8), "gamma": (8,), "beta": (8,)}
    constants = {}
    for i, (name, shape) in enumerate(shapes.items()):
        constants[name] = integers(i, 256, shape, np.uint8)
        constants[f"{name}_scale"] = np.float32(0.01 * (i + 1))
        constants[f"{name}_zero"] = np.uint8(100 + 10 * i)
    names = ["ids", "segment_ids", *shapes, "mask"]
    names += [f"{name}_{part}" for part in ("scale", "zero") for name in shapes]
    names = ["_" if "segment" in name and not has_segments else name for name in names]
    runs = [
        {
            "ids": integers(0, 9, (n, n + 3), np.int32),
            "segment_ids": integers(0, 2, (n, n + 3), np.int32),
            "mask": np.tri(n, n + 3, 1, np.int32),
        }
        for n in (1, 3)
    ]
    embed = microsoft("QEmbedLayerNormalization", " ".join(names), "y count", epsilon=1e-5)
    assert not fallbacks(check(embed, runs, constants=constants))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("dtype", "columns"), [(np.int8, ()), (np.int8, (20,)), (np.uint8, ())])
def test_an_lstm_that_quantizes_as_it_goes(check, direction, dtype, columns):
    directions = 2 if direction == "bidirectional" else 1
    constants = {
        "w": weights((directions, 3, 20), dtype),
        "r": weights((directions, 5, 20), dtype),
        "b": random(directions, 40),
        "ws": 0.01 + abs(random(directions, *columns)) / 100,
        "rs": 0.02 - abs(random(directions, *columns)) / 200,
        "z": np.full((directions, *columns), 60 if dtype == np.uint8 else 0, dtype),
    }
    runs = [
        {"x": random(steps, n, 3), "h": random(directions, n, 5)} for steps, n in [(1, 1), (4, 3)]
    ]
    layer = microsoft(
        "DynamicQuantizeLSTM",
        "x w r b _ h h _ ws z rs z",
        "y h1 c1",
        hidden_size=5,
        direction=direction,
    )
    assert not fallbacks(check(layer, runs, constants=constants))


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
