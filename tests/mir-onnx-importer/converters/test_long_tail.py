from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import WAYS_TO_RUN, make_model, random, run, save, tool
from parts import BOOL, FLOAT, INT64, fallbacks, floats, graph, ints, node

MATRICES = [{"x": random(3, 5)}, {"x": random(1, 2)}]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", ["n2n3", "n243"]),
        ("...ij,jk", ["n2n3", "34"]),
        ("ii,ij,kj->k", ["nn", "n3", "23"]),
        ("i,j->ji", ["n", "3"]),
        ("...i,...i->...", ["1n3", "213"]),
        ("iji->", ["n2n"]),
    ],
)
def test_einsum(check, equation, shapes):
    runs = [
        {
            name: random(*(n if c == "n" else int(c) for c in shape))
            for name, shape in zip("abc", shapes, strict=False)
        }
        for n in (2, 5)
    ]
    einsum = node("Einsum", " ".join(runs[0]), equation=equation)
    assert not fallbacks(check(einsum, runs, lambda **x: [np.einsum(equation, *x.values())]))


@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_cumulative_sum(check, exclusive, reverse):
    check(
        node("CumSum", "x axis", exclusive=exclusive, reverse=reverse),
        MATRICES,
        constants={"axis": np.int64(-1)},
    )


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max"])
def test_scatters(check, reduction):
    runs = [
        {"x": random(n, 3), "i": ints([-1], [0])[:k], "u": random(k, 3)}
        for n, k in [(4, 2), (2, 1), (3, 0)]
    ]
    check(node("ScatterND", "x i u", reduction=reduction), runs, opset=18)
    runs = [
        {"x": random(n, 3), "i": np.tile(ints(2, 0), (n, 1)), "u": random(n, 2)} for n in (4, 1)
    ]
    check(node("ScatterElements", "x i u", axis=1, reduction=reduction), runs, opset=18)


def test_a_scatter_outside_the_tensor_is_refused(tmp_path):
    inputs = {"x": random(3), "i": ints([3]), "u": random(1)}
    path = save(make_model([node("ScatterND", "x i u")], inputs), tmp_path)
    assert "index 3 is out of range for an axis of size 3" in run(path, inputs, status=2)


def test_arg_max_finds_the_first_nan_on_every_backend(check):
    runs = [{"x": floats([1, np.nan, 7, np.nan])}, {"x": floats([2, 5], [5, 5])}]
    assert not fallbacks(
        check(node("ArgMax", "x", axis=1, keepdims=0), runs, lambda x: [x.argmax(1)])
    )


def test_a_weight_that_no_strides_can_reshape_is_rearranged_once(check):
    nodes = [
        node("Transpose", "w", "t", perm=[1, 0, 2]),
        node("Reshape", "t shape", "m"),
        node("MatMul", "x m"),
    ]
    constants = {"w": random(10, 12, 50), "shape": ints(120, 50)}
    assert len(check(nodes, [{"x": random(n, 120)} for n in (1, 2)], constants=constants)) == 1


def test_older_hardmax_covers_the_trailing_axes(check):
    check(node("Hardmax", "x", axis=1), [{"x": random(n, 2, 3)} for n in (1, 2)], opset=11)


def test_hardmax_of_an_empty_axis_is_empty(check):
    check(node("Hardmax", "x"), [{"x": random(2, n)} for n in (3, 0)])


@pytest.mark.parametrize("values", [np.int32([-5, -2, -1, 0, 1, 2, 5]), np.uint8([0, 1, 2, 255])])
def test_shrink_of_integers_keeps_the_fractions_of_its_parameters(check, values):
    check(node("Shrink", "x", bias=0.5, lambd=1.5), [{"x": values}])


def test_fourier_transforms_of_any_length(check):
    def parts(z):
        return [np.stack([z.real, z.imag], -1).astype(np.float32)]

    runs = [{"x": random(2, n, 1)} for n in (1, 8, 13, 1000)]
    check(node("DFT", "x", onesided=1), runs, lambda x: parts(np.fft.rfft(x[..., 0])))
    runs = [{"x": random(2, n, 2)} for n in (3, 6)]
    check(
        node("DFT", "x", inverse=1), runs, lambda x: parts(np.fft.ifft(x[..., 0] + 1j * x[..., 1]))
    )
    inverse = node("DFT", "x", inverse=1, onesided=1)
    check(
        inverse,
        runs,
        lambda x: [np.fft.irfft(x[..., :1] + 1j * x[..., 1:], axis=1).astype(np.float32)],
    )
    runs = [{"x": random(1, n, 1)} for n in (20, 57)]
    check(
        node("STFT", "x step window"), runs, constants={"step": np.int64(5), "window": random(20)}
    )


def test_gemm_of_opset_29_takes_any_rank(check):
    w, c = random(3, 4), random(4)
    runs = [{"x": random(n, 3, 2)} for n in (1, 2)]
    gemm = node("Gemm", "x w c", transA=1, alpha=2.0)
    check(gemm, runs, lambda x: [2 * x.mT @ w + c], constants={"w": w, "c": c}, opset=29)


@pytest.mark.parametrize("indices", [ints(1, 5), ints([0, 1], [1, 2])])
def test_sparse_initializers(check, indices):
    values = numpy_helper.from_array(floats(7, 9), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])
    dense = floats([0, 7, 0], [0, 0, 9])
    runs = [{"x": random(2, 3)}]
    check(
        node("Add", "x w"),
        runs,
        lambda x: [x + dense],
        edit=lambda m: m.graph.sparse_initializer.append(sparse),
    )


@pytest.mark.parametrize(
    "name",
    [
        "FLOAT8E4M3FN",
        "FLOAT8E4M3FNUZ",
        "FLOAT8E5M2",
        "FLOAT8E5M2FNUZ",
        "FLOAT6E2M3",
        "FLOAT6E3M2",
        "FLOAT4E2M1",
    ],
)
def test_narrow_floats_round_every_half_as_numpy_does(check, name):
    code = getattr(TensorProto, name)
    narrow = helper.tensor_dtype_to_np_dtype(code)
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    runs = [{"x": halves[np.isfinite(halves)].astype(np.float32)}]
    nodes = [node("Cast", "x", "y", to=code, saturate=0)]
    check(nodes, runs, lambda x: [x.astype(narrow)], tolerance=0, opset=28)


def draws(tmp_path, nodes, *flags, **constants):
    inputs = {"x": np.full((200, 100), 0.25, np.float32)}
    return run(save(make_model(nodes, inputs, constants=constants), tmp_path), inputs, *flags)[0]


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (node("RandomUniformLike", "x", low=1.0, high=4.0, seed=1.0), 2.5, 0.75**0.5),
        (node("RandomNormal", "", shape=[20000], mean=2.0, scale=3.0, seed=1.0), 2, 3),
        (node("Bernoulli", "x", seed=1.0), 0.25, 0.1875**0.5),
        (node("Dropout", "x _ training", seed=1), 0.25, 0.25),
        (node("Multinomial", "odds", sample_size=20000, seed=1.0), 2.1, 1.29**0.5),
    ],
)
def test_seeded_draws_have_their_distribution_on_every_backend(tmp_path, draw, mean, deviation):
    constants = {
        "training": np.bool_(True),
        "odds": floats([np.log(2), -np.inf, np.log(3), np.log(5)]),
    }
    first, *others = (draws(tmp_path, [draw], *flags, **constants) for flags in WAYS_TO_RUN)
    assert abs(first.mean() - mean) < 0.03 * deviation
    assert abs(first.std() / deviation - 1) < 0.03
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-4)


def test_unseeded_draws_differ_between_nodes_and_runs(tmp_path):
    nodes = [
        node("RandomNormalLike", "x", "a"),
        node("RandomNormalLike", "x", "b"),
        node("Sub", "a b"),
    ]
    first, second = draws(tmp_path, nodes), draws(tmp_path, nodes)
    assert first.std() > 1.3
    assert (first - second).std() > 1.9


def test_seeded_draws_differ_between_the_trips_of_a_loop(tmp_path):
    body = [
        node("Identity", "go", "again"),
        node("RandomUniform", "", "u", shape=[2], seed=1.0, dtype=FLOAT),
    ]
    loop = node("Loop", "trips _", body=graph(body, {"i": INT64, "go": BOOL}, "again u"))
    assert len(np.unique(draws(tmp_path, [loop], trips=np.int64(5)))) == 10


def test_the_manual_lists_the_converter_table():
    manual = Path(__file__).parents[3] / "docs/operators.md"
    assert manual.read_text().endswith(tool("mir", "ops").stdout), "run ./dev operators"
