"""The results and the caps. `./dev scale` measures the times, and has the full sizes."""

import numpy as np
import pytest
from capped import IS_SANITIZED, MIB, capped
from large_models import GRAPHS, X, chain, write_heavy_model
from measure import convert_and_run
from onnx.helper import make_node
from onnx_models import run, save

SMALL_STACK = 256 * 1024


def counting(x, y, p):
    """A chain of these never settles, so its result depends on the input and on the length."""
    return [make_node("Add", [x, "half"], [p]), make_node("Abs", [p], [y])]


def test_a_chain_of_100_000_nodes_needs_no_deep_stack(tmp_path):
    count = 10_000 if IS_SANITIZED else 100_000
    model = chain(counting, count)
    save(model, tmp_path)
    np.save(tmp_path / "x.npy", X)
    convert_and_run(tmp_path, stack=SMALL_STACK, seconds=60)
    expected = X
    for _ in range(count // 2):
        expected = abs(expected + np.float32(0.5))
    got = np.load(tmp_path / f"{model.graph.output[0].name}.npy")
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("name", GRAPHS)
def test_no_form_or_backend_recurses_on_a_long_graph(tmp_path, name):
    path = save(GRAPHS[name](3000), tmp_path)
    for form in ("out.dot", "out.onnx", "out.txt"):
        capped("onnx2mir", path, "-o", tmp_path / form, stack=SMALL_STACK, seconds=20)
    expected = run(path, {"x": X}, "-O0", "--backend", "interpreter")
    np.testing.assert_allclose(run(tmp_path / "out.txt", {"x": X}), expected, atol=1e-3)


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer holds on to memory")
def test_weights_that_are_copied_or_merged_do_not_stay_in_memory(tmp_path):
    x, expected = write_heavy_model(tmp_path, layer_count=48, width=1024)
    np.save(tmp_path / "y0.npy", x)
    converting, _ = convert_and_run(tmp_path)
    assert converting.resident < 256 * MIB < (tmp_path / "weights.bin").stat().st_size / 2
    got = np.load(tmp_path / "y48.npy")
    np.testing.assert_allclose(got, expected, atol=1e-3 * abs(expected).max())
    for name in ("weights.bin", "model.mir"):
        (tmp_path / name).unlink()
