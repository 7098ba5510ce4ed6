import numpy as np
import pytest
from onnx.helper import make_node
from onnx_models import expect_outputs, make_model, random, run, save


def binary(folder, name, a, b, opset, **attributes):
    inputs = {"a": a, "b": b}
    node = make_node(name, ["a", "b"], ["y"], **attributes)
    return save(make_model([node], inputs, opset=opset), folder), inputs


def test_legacy_broadcasting_starts_at_its_axis(tmp_path):
    a, b = random(2, 3, 3), random(3)
    expect_outputs(*binary(tmp_path, "Sub", a, b, 6, broadcast=1, axis=1), [a - b[:, None]])
    expect_outputs(*binary(tmp_path, "Sub", a, b, 6, broadcast=1), [a - b])
    assert "broadcast=1" in run(*binary(tmp_path, "Sub", a, b, 6), status=2)


def test_a_prelu_slope_is_per_channel_only_before_opset_7(tmp_path):
    x, slope = random(2, 3, 3), random(3)
    for opset, aligned in [(6, slope[:, None]), (7, slope)]:
        expected = np.where(x < 0, x * aligned, x)
        expect_outputs(*binary(tmp_path, "PRelu", x, slope, opset), [expected])


@pytest.mark.parametrize(
    ("base", "exponent", "expected"),
    [
        (np.int32([4, 10]), np.float32(0.5), np.int32([2, 3])),
        (np.int64([3]), np.uint8(39), np.int64([3**39])),
        (np.float32([-1]), np.int64(2**24 + 1), np.float32([-1])),
        (np.float16([2]), np.float32(-2), np.float16([0.25])),
    ],
)
def test_pow_has_the_base_s_type_and_the_exponent_s_value(tmp_path, base, exponent, expected):
    expect_outputs(*binary(tmp_path, "Pow", base, np.asarray(exponent), 15), [expected])


@pytest.mark.parametrize("name", ["And", "Or", "Xor"])
def test_logic_broadcasts_both_ways_and_takes_only_bools(tmp_path, name):
    a, b = np.array([[False], [True]]), np.array([False, True])
    expected = getattr(np, f"logical_{name.lower()}")(a, b)
    expect_outputs(*binary(tmp_path, name, a, b, 7), [expected])
    assert "bool" in run(*binary(tmp_path, name, np.int32(a), np.int32(b), 7), status=2)
