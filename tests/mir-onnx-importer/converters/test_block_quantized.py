import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import make_model, random, run, save, tool
from parts import fallbacks, kinds, microsoft, node


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def refusal(operator, inputs, constants, folder):
    path = save(make_model([operator], inputs, constants=constants), folder)
    return run(path, inputs, status=2)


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


def test_four_bit_weights_stay_packed_in_a_file_and_are_exported_as_floats(tmp_path):
    constants = {"w": random_bytes(256, 8, 16), "s": random(256, 8)}
    product = microsoft("MatMulNBits", "x w s", K=256, N=256, bits=4, block_size=32)
    inputs = {"x": random(3, 256)}
    path = save(make_model([product], inputs, constants=constants), tmp_path)
    (expected,) = run(path, inputs)
    for form, name in (("mir", "packed.mir"), ("onnx", "floats.onnx")):
        tool("onnx2mir", path, "--emit", form, "-o", tmp_path / name)
        np.testing.assert_allclose(run(tmp_path / name, inputs)[0], expected, 1e-4, 1e-4)
    assert (tmp_path / "packed.mir").stat().st_size < 1.1 * path.stat().st_size
    tool("mir", "verify", path)


@pytest.mark.parametrize(("depth", "kind"), [(128, "PackedProduct"), (100, "FullyConnected")])
def test_weights_that_are_quantized_in_whole_blocks_stay_packed(check, depth, kind):
    generator = np.random.default_rng(0)
    nibbles = helper.tensor_dtype_to_np_dtype(TensorProto.UINT4)
    constants = {
        "w": generator.integers(0, 16, (depth, 96)).astype(nibbles),
        "s": random(4, 96),
        "z": generator.integers(0, 16, (4, 96)).astype(nibbles),
    }
    nodes = [
        node("DequantizeLinear", "w s z", "wide", axis=0, block_size=32),
        node("MatMul", "x wide"),
    ]
    plan = check(nodes, [{"x": random(n, depth)} for n in (1, 3)], constants=constants, opset=21)
    assert kinds(plan) == [kind]


def test_weights_that_are_packed_for_a_gpu_are_refused(tmp_path):
    product = microsoft("MatMulNBits", "x w scales", K=16, N=2, block_size=16, weight_prepacked=1)
    constants = {"w": np.ones((2, 1, 8), np.uint8), "scales": random(2)}
    inputs = {"x": random(3, 16)}
    assert "weight_prepacked is not supported" in refusal(product, inputs, constants, tmp_path)


REORDERED = {
    "w": random_bytes(5, 3, 8),
    "s": random(5, 3),
    "g": np.random.default_rng(0).permutation(48).astype(np.int32) // 16,
}


def reordered_product(inputs):
    return microsoft("MatMulNBits", inputs, K=48, N=5, bits=4, block_size=16)


@pytest.mark.parametrize("zero_points", ["_", "z"])
def test_group_indices_choose_the_block_of_each_row(check, zero_points):
    constants = {**REORDERED, "z": 8 * abs(random(5, 3))}
    runs = [{"x": random(n, 48)} for n in (1, 3)]
    plan = check(reordered_product(f"x w s {zero_points} g"), runs, constants=constants)
    assert kinds(plan) == ["Gather", "PackedProduct"]


def test_groups_of_unequal_sizes_are_expanded(check):
    constants = REORDERED | {"g": np.int32(np.arange(48) % 5 % 3)}
    plan = check(reordered_product("x w s _ g"), [{"x": random(2, 48)}], constants=constants)
    assert kinds(plan) == ["FullyConnected"]


def test_group_indices_choose_packed_zero_points_too(check):
    """onnxruntime's CPU kernel drops these zero points, so it can't be the oracle."""
    zero_points = random_bytes(5, 2)

    def nibbles(packed):
        return np.stack([packed & 15, packed >> 4], -1).reshape(5, -1).astype(np.float32)

    def oracle(x):
        steps = nibbles(REORDERED["w"]) - nibbles(zero_points)[:, REORDERED["g"]]
        return [x @ (steps * REORDERED["s"][:, REORDERED["g"]]).T]

    runs = [{"x": random(n, 48)} for n in (1, 3)]
    check(reordered_product("x w s z g"), runs, oracle, constants={**REORDERED, "z": zero_points})


@pytest.mark.parametrize(
    ("groups", "message"),
    [([0] * 15 + [1], "g_idx holds 1"), ([-1] * 16, "g_idx holds -1"), ([0] * 9, "9 entries")],
)
def test_group_indices_that_do_not_suit_the_weights_are_refused(tmp_path, groups, message):
    product = microsoft("MatMulNBits", "x w s _ g", K=16, N=2, block_size=16)
    constants = {"w": random_bytes(2, 1, 8), "s": random(2), "g": np.int32(groups)}
    assert message in refusal(product, {"x": random(3, 16)}, constants, tmp_path)


INDICES = [{"i": np.int64([[0, 6, -1]])}, {"i": np.int64([[3, 3], [-7, 2]])}]


@pytest.mark.parametrize("zero_points", ["", "z"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_rows_of_a_packed_table(check, bits, zero_points):
    # Three blocks, of which the last is short, so that the zero points don't fill their bytes.
    constants = {
        "t": random_bytes(7, 40 * bits // 8),
        "s": random(7, 3),
        "z": random_bytes(7, -(-3 * bits // 8)),
    }
    lookup = microsoft("GatherBlockQuantized", f"t i s {zero_points}", bits=bits, block_size=16)
    assert not fallbacks(check(lookup, INDICES, constants=constants))


@pytest.mark.parametrize("zero_points", ["", "z"])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 0), (1, 1), (-1, 1)])
@pytest.mark.parametrize(("element", "lowest"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_a_four_bit_table_along_any_axes(
    check, element, lowest, gather_axis, quantize_axis, zero_points
):
    generator = np.random.default_rng(0)
    shape = [18, 20, 34]
    blocks = list(shape)
    blocks[quantize_axis] = -(-shape[quantize_axis] // 16)
    nibbles = helper.tensor_dtype_to_np_dtype(element)
    constants = {
        "t": generator.integers(lowest, lowest + 16, shape).astype(nibbles),
        "s": random(*blocks),
        "z": generator.integers(lowest, lowest + 16, blocks).astype(nibbles),
    }
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    lookup = microsoft("GatherBlockQuantized", f"t i s {zero_points}", block_size=16, **axes)
    assert not fallbacks(check(lookup, INDICES, constants=constants, opset=21))


def test_a_table_with_too_few_scales_is_refused(tmp_path):
    lookup = microsoft("GatherBlockQuantized", "t i s", block_size=16)
    constants = {"t": random_bytes(7, 16), "s": random(7, 1)}
    assert "one entry for each block" in refusal(lookup, INDICES[0], constants, tmp_path)


def test_a_row_outside_the_table_is_an_error(tmp_path):
    lookup = microsoft("GatherBlockQuantized", "t i s", block_size=16)
    constants = {"t": random_bytes(7, 16), "s": random(7, 2)}
    assert "out of range" in refusal(lookup, {"i": np.int64([7])}, constants, tmp_path)
