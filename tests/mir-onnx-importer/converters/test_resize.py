"""Resize with numbers that only a run can tell. `check` fails unless one compilation serves all."""

import numpy as np
import pytest
from onnx_models import expect_outputs, make_model, random, run, save
from parts import BOOL, FLOAT, INT64, fallbacks, floats, graph, ints, kinds, node

SCALED = [
    {"x": random(1, 2, 5, 7), "s": floats(1, 1, 2, 1.5)},
    {"x": random(2, 2, 8, 10), "s": floats(1, 1, 0.4, 0.7)},
    {"x": random(1, 2, 3, 9), "s": floats(1, 1, 1, 0.5)},
]
MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "asymmetric",
    "align_corners",
]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_scales_as_an_input(check, mode, mapping):
    resize = node("Resize", "x _ s", mode=mode, coordinate_transformation_mode=mapping)
    assert not fallbacks(check(resize, SCALED, opset=19))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_antialiasing_with_scales_as_an_input(check, mode):
    check(node("Resize", "x _ s", mode=mode, antialias=1, exclude_outside=1), SCALED, opset=18)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_versions_with_scales_as_an_input(check, mode):
    check(node("Resize", "x s", mode=mode), SCALED, opset=10)
    check(node("Upsample", "x s", mode=mode), SCALED[:1], opset=9)


def test_scales_from_shapes_measure_only_the_axes_that_vary(check):
    nodes = [
        node("Shape", "x", "small"),
        node("Shape", "like", "large"),
        node("Cast", "small", "from", to=FLOAT),
        node("Cast", "large", "to", to=FLOAT),
        node("Div", "to from", "s"),
        node("Resize", "x _ s"),
    ]
    runs = [{"x": random(1, 3, 4, n), "like": random(1, 3, 8, m)} for n, m in [(3, 12), (4, 6)]]
    # One checks the scales, and one is the width.
    assert kinds(check(nodes, runs)).count("Measure") == 2


@pytest.mark.parametrize("given", ["_ s", "_ _ s"])
def test_a_nan_stays_in_its_channel(tmp_path, given):
    x = np.ones((1, 3, 2, 2), np.float32)
    x[:, 1] = np.nan
    inputs = {"x": x, "s": floats(1, 1, 2, 2) if given == "_ s" else ints(1, 3, 4, 4)}
    model = make_model([node("Resize", "x " + given, mode="linear")], inputs)
    expect_outputs(save(model, tmp_path), inputs, [x.repeat(2, 2).repeat(2, 3)])


@pytest.mark.parametrize("scale", [0, -2, np.nan])
def test_a_scale_that_is_not_positive_is_refused(tmp_path, scale):
    inputs = {"x": random(4), "s": floats(scale)}
    path = save(make_model([node("Resize", "x _ s", name="zoom")], inputs), tmp_path)
    assert "node 'zoom': the scales must be positive" in run(path, inputs, status=2)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_loop_crops_a_region_on_each_trip(check, mode):
    attributes = {
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "extrapolation_value": 9.0,
    }
    steps = [
        node("Identity", "going", "again"),
        node("Gather", "regions trip", "region"),
        node("Resize", "x region _ size", "crop", mode=mode, **attributes),
    ]
    body = graph(steps, {"trip": INT64, "going": BOOL}, "again crop")
    regions = np.float32([[0, 0, 0.1, 0.2, 1, 1, 0.7, 0.9], [0, 0, -0.3, 0.55, 1, 1, 0.9, 1.2]])
    runs = [{"x": random(1, 2, 6, 5 + n), "regions": regions[:n], "n": n} for n in (2, 1)]
    constants = {"size": ints(1, 2, 3, 4), "yes": np.True_}
    check(node("Loop", "n yes", body=body), runs, constants=constants)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scales", [(0.5, 0.6), (1.7, 0.3)])
def test_corners_are_aligned_after_the_size_is_rounded(check, mode, scales):
    resize = node("Resize", "x _ s", mode=mode, coordinate_transformation_mode="align_corners")
    runs = [{"x": random(1, 1, height, width)} for height, width in [(7, 9), (3, 4), (9, 14)]]
    check(resize, runs, constants={"s": floats(1, 1, *scales)})
