"""Where rounding alone can make a NaN there is no tolerance, and the commands say so."""

import numpy as np
import pytest
from onnx.helper import make_node
from onnx_models import make_model, random, save, tool


def case(folder, scales):
    """Each row of the product is scaled. At 1e37, another order of its sum could overflow."""
    x = random(2, 8) * np.float32(scales)[:, None]
    nodes = [make_node("MatMul", ["x", "w"], ["y"], "fc")]
    model = save(make_model(nodes, {"x": x}, constants={"w": random(8, 40)}), folder)
    np.save(folder / "x.npy", x)
    return model, "-i", f"x={folder / 'x.npy'}"


def test_an_ordinary_model_has_nothing_unchecked(tmp_path):
    arguments = case(tmp_path, [1, 1])
    assert "checked" not in tool("mir", "verify", *arguments).stdout
    assert "checked" not in tool("mir", "golden", *arguments, "-o", tmp_path / "golden").stdout


def test_verify_does_not_call_such_an_output_checked(tmp_path):
    report = tool("mir", "verify", *case(tmp_path, [1e37, 1e37])).stdout
    assert "and 0 steps agree" in report
    assert "unchecked: 80 of 80 elements of step 0, 'FullyConnected' (node 'fc')" in report
    assert "output 'y': not checked" in report


@pytest.mark.parametrize("flags", [[], ["--per-node"]])
def test_golden_does_not_either(tmp_path, flags):
    done = tool("mir", "golden", *case(tmp_path, [1e37, 1e37]), "-o", tmp_path / "golden", *flags)
    assert "output 'y': f32[2, 40], not checked: none of its 80 elements" in done.stdout
    assert ("80 elements of the cases of one node" in done.stderr) == bool(flags)


def test_golden_counts_the_elements_of_a_root_that_rounding_can_make_nan(tmp_path):
    x = np.float32([[0.1, -0.1], [3, 1]])
    nodes = [make_node("ReduceSum", ["x", "axes"], ["s"]), make_node("Sqrt", ["s"], ["y"])]
    model = save(make_model(nodes, {"x": x}, constants={"axes": np.int64([1])}), tmp_path)
    np.save(tmp_path / "x.npy", x)
    done = tool("mir", "golden", model, "-i", f"x={tmp_path / 'x.npy'}", "-o", tmp_path / "golden")
    assert "but 1 of 2 elements are unchecked" in done.stdout
