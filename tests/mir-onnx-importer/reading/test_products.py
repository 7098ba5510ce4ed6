import itertools

import numpy as np
import pytest
from onnx.helper import make_node
from onnx_models import expect_outputs, kernels, make_model, operations, random, run, save, tool


def gemm(folder, inputs, opset=17, **attributes):
    node = make_node("Gemm", list(inputs), ["y"], "fc", **attributes)
    return save(make_model([node], inputs, opset=opset), folder)


def test_a_full_gemm_is_lowered_and_fused_again(tmp_path):
    a, b, c = random(5, 4), random(6, 5), random(6)
    inputs = {"a": a, "b": b, "c": c}
    path = gemm(tmp_path, inputs, alpha=1.5, beta=-0.5, transA=1, transB=1)
    assert operations(path, "-O0") == {"Transpose": 2, "FullyConnected": 1, "Mul": 2, "Add": 1}
    assert operations(path) == {"FullyConnected": 1}
    expect_outputs(path, inputs, [1.5 * a.T @ b.T - 0.5 * c])


def test_factors_of_one_need_no_mul(tmp_path):
    path = gemm(tmp_path, {"a": random(4, 5), "b": random(5, 6), "c": random(4, 1)})
    assert operations(path, "-O0") == {"FullyConnected": 1, "Add": 1}


def test_beta_zero_never_reads_c(tmp_path):
    inputs = {"a": random(2, 3), "b": random(3, 2), "c": np.full(2, np.nan, np.float32)}
    expect_outputs(gemm(tmp_path, inputs, beta=0.0), inputs, [inputs["a"] @ inputs["b"]])


def test_an_integer_gemm_keeps_fractional_factors(tmp_path):
    inputs = {name: np.array([[x]], np.int32) for name, x in {"a": 3, "b": 5, "c": 3}.items()}
    path = gemm(tmp_path, inputs, alpha=0.5, beta=0.5)
    expect_outputs(path, inputs, [np.array([[9]], np.int32)])


def test_a_float16_product_is_scaled_before_it_is_rounded(tmp_path):
    inputs = {name: np.full((1, 4), 256, np.float16) for name in "ab"}
    path = gemm(tmp_path, inputs, alpha=2.0**-10, transB=1)
    expect_outputs(path, inputs, [np.array([[256]], np.float16)])


@pytest.mark.parametrize(("opset", "shape"), [(17, (2, 4, 6)), (17, (5,)), (6, (6,))])
def test_c_broadcasts_one_way_and_only_when_allowed(tmp_path, opset, shape):
    inputs = {"a": random(4, 5), "b": random(5, 6), "c": random(*shape)}
    assert "node 'fc' (Gemm)" in run(gemm(tmp_path, inputs, opset), inputs, status=2)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)),
        ((3,), (2, 3, 4)),
        ((2, 4, 3), (3,)),
        ((2, 1, 4, 3), (5, 3, 2)),
        ((4, 0), (0, 2)),
        ((0, 4, 3), (1, 3, 2)),
    ],
)
def test_matmul_follows_numpy(tmp_path, left, right, dtype):
    inputs = {"a": (9 * random(*left)).astype(dtype), "b": (9 * random(*right)).astype(dtype)}
    path = save(make_model([make_node("MatMul", ["a", "b"], ["y"])], inputs), tmp_path)
    expect_outputs(path, inputs, [inputs["a"] @ inputs["b"]], atol=1e-4)


@pytest.mark.parametrize("flags", list(itertools.product([0, 1], repeat=4)))
def test_fused_matmul_applies_trans_batch_first(tmp_path, flags):
    def stored(x, trans, trans_batch):
        x = x.swapaxes(-1, -2) if trans else x
        return np.ascontiguousarray(np.moveaxis(x, -2, 0) if trans_batch else x)

    a, b = random(2, 3, 4, 5), random(1, 3, 5, 6)
    inputs = {"a": stored(a, *flags[:2]), "b": stored(b, *flags[2:])}
    attributes = dict(zip(["transA", "transBatchA", "transB", "transBatchB"], flags, strict=True))
    node = make_node("FusedMatMul", "ab", "y", domain="com.microsoft", alpha=0.5, **attributes)
    path = save(make_model([node], inputs), tmp_path)
    expect_outputs(path, inputs, [0.5 * a @ b])
    assert [(k["kind"], k["fallback"]) for k in kernels(path)] == [("FullyConnected", False)]


def test_a_float64_product_on_more_threads_than_openblas_has_buffers(tmp_path):
    # Each of the 256 blocks outlasts a time slice, so that they overlap even on few cores.
    nodes = [
        make_node("Gemm", ["a", "a"], ["all"], transB=1),
        make_node("ReduceMin", ["all"], ["y"]),
    ]
    a = np.ones((4096, 3072))
    np.save(tmp_path / "a.npy", a)
    path = save(make_model(nodes, {"a": a}), tmp_path)
    done = tool("mir", "run", path, "--inputs", tmp_path, "--outputs", tmp_path, "--threads", 256)
    assert "OpenBLAS" not in done.stdout + done.stderr
    assert np.load(tmp_path / "y.npy") == 3072
