"""Sizes that come from data. `check` fails unless the model is compiled once for all of them."""

import numpy as np
import pytest
from onnx_models import make_model, random, run, save
from parts import INT64, fallbacks, floats, ints, kinds, node


def test_range_whose_limit_is_computed(check):
    nodes = [
        node("Ceil", "durations", "frames"),
        node("ReduceSum", "frames", "total", keepdims=0),
        node("Cast", "total", "limit", to=INT64),
        node("Range", "zero limit one", "steps"),
        node("Mul", "steps steps"),
    ]
    runs = [{"durations": floats(*values)} for values in [(1.5, 2.2), (0,), (-4, 1, 1)]]
    plan = check(nodes, runs, constants={"zero": np.int64(0), "one": np.int64(1)})
    assert kinds(plan).count("Measure") == 1
    assert not fallbacks(plan)


def test_the_shape_of_a_data_dependent_value_can_be_read(check):
    nodes = [
        node("Relu", "x", "positive"),
        node("NonZero", "positive", "where"),
        node("Shape", "where", "shape"),
        node("ConstantOfShape", "shape"),
    ]
    check(nodes, [{"x": random(2, 5)}, {"x": random(3, 4)}, {"x": -abs(random(1, 2))}])


def test_equal_masks_share_one_size(check):
    nodes = [node("Compress", "x keep", "a"), node("Compress", "z keep", "b"), node("Add", "a b")]
    runs = [{"x": random(n), "z": 2 * random(n), "keep": random(n) > 0} for n in (7, 4)]
    assert kinds(check(nodes, runs)).count("NonZero") == 1


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_with_bounds_from_data(check, step):
    bounds = [(1, 5), (-3, 2**63 - 1), (4, -(2**63)), (99, -2), (-99, 3), (0, 0)]
    runs = [
        {"x": random(6 + i % 2, 2), "a": ints(a), "b": ints(b)} for i, (a, b) in enumerate(bounds)
    ]

    def oracle(x, a, b):
        # Going backwards, ONNX moves a start that lies before the axis to its first element.
        return [x[max(a[0], -len(x)) : b[0] : step]]

    check(
        node("Slice", "x a b axis step"),
        runs,
        oracle,
        constants={"axis": ints(0), "step": ints(step)},
    )


def test_reshape_to_sizes_from_data(check):
    runs = [
        {"x": random(n, 6), "s": ints(*s)}
        for n, s in [(2, (0, -1, 2)), (4, (-1, 0, 1)), (1, (1, 2, 3))]
    ]
    check(node("Reshape", "x s"), runs)


def test_the_known_part_of_a_shape_stays_known(check):
    nodes = [node("Concat", "n three", "shape", axis=0), node("Expand", "x shape")]
    runs = [{"x": random(1, 1), "n": ints(n)} for n in (2, 0)]
    assert kinds(check(nodes, runs, constants={"three": ints(3)})).count("Measure") == 1


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_pads_from_data(check, mode):
    runs = [{"x": random(n, 4), "p": ints(*p)} for n, p in [(3, (1, 0, 2, 3)), (5, (-1, 2, 0, -1))]]
    check(node("Pad", "x p", mode=mode), runs)


def test_tile_top_k_and_one_hot_with_counts_from_data(check):
    runs = [{"x": random(n, 4), "k": ints(k), "r": ints(k, 2)} for n, k in [(2, 3), (3, 1)]]
    nodes = [
        node("Tile", "x r", "tiled"),
        node("TopK", "x k", "best at"),
        node("OneHot", "at k values"),
    ]
    check(nodes, runs, constants={"values": floats(2, 5)}, outputs=["tiled", "best", "at", "y"])


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(check, is_sorted):
    runs = [{"x": np.round(2 * random(n))} for n in (12, 1)]
    check(node("Unique", "x", "y first which counts", sorted=is_sorted), runs)


def test_non_max_suppression(check):
    runs = [{"boxes": random(2, n, 4), "scores": random(2, 3, n)} for n in (20, 5)]
    constants = {"most": ints(4), "overlap": floats(0.2), "least": floats(0.1)}
    check(node("NonMaxSuppression", "boxes scores most overlap least"), runs, constants=constants)


def test_a_requirement_on_a_measured_size_is_checked(tmp_path):
    inputs = {"x": floats(1, 0, 1, 1), "z": ints(1, 2)}
    nodes = [node("NonZero", "x", "where"), node("Add", "where z", name="sum")]
    message = run(save(make_model(nodes, inputs), tmp_path), inputs, status=2)
    assert "node 'sum'" in message
    assert "= 3 can't broadcast to 2" in message


def test_a_negative_size_is_refused(tmp_path):
    inputs = {"s": ints(2, -3)}
    path = save(make_model([node("ConstantOfShape", "s")], inputs), tmp_path)
    assert "a size can't be -3" in run(path, inputs, status=2)
