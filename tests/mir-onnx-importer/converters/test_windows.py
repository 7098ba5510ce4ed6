import numpy as np
import pytest
from onnx_models import random
from parts import fallbacks, floats, ints, kinds, node

IMAGES = [{"x": random(1, 4, 5, 7)}, {"x": random(2, 4, 8, 3)}]


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((3, 3), {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2]}),
        ((3, 2), {"strides": [2, 1], "dilations": [3, 2], "group": 2}),
        ((1, 2), {"strides": [3, 3], "pads": [2, 2, 0, 0], "group": 4}),
        ((3, 3), {"pads": [3, 0, 0, 3]}),
        ((3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((3, 3), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
    ],
)
def test_conv_transpose_is_one_conv(check, kernel, attributes):
    constants = {"w": random(4, 3, *kernel), "b": random(3 * attributes.get("group", 1))}
    plan = check(node("ConvTranspose", "x w b", **attributes), IMAGES, constants=constants)
    assert [kind for kind in kinds(plan) if kind != "Copy"] == ["Conv"]
    assert not fallbacks(plan)


def test_conv_transpose_takes_weights_as_an_input_in_three_dimensions(check):
    runs = [{"x": random(1, 2, n, 3, 2), "w": random(2, 2, 3, 2, 3)} for n in (1, 4)]
    assert not fallbacks(check(node("ConvTranspose", "x w", strides=[2, 2, 1]), runs))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("mapping", ["half_pixel", "pytorch_half_pixel", "asymmetric"])
@pytest.mark.parametrize("scales", [(2, 3), (0.75, 1.25)])
def test_resize_by_scales(check, mode, mapping, scales):
    resize = node("Resize", "x _ s", mode=mode, coordinate_transformation_mode=mapping)
    assert not fallbacks(check(resize, IMAGES, constants={"s": floats(1, 1, *scales)}))


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "mode": "nearest",
            "nearest_mode": "floor",
            "coordinate_transformation_mode": "asymmetric",
        },
        {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "exclude_outside": 1},
    ],
)
def test_resize_to_the_size_of_another_input(check, attributes):
    nodes = [node("Shape", "like", "size"), node("Resize", "x _ _ size", **attributes)]
    runs = [
        {"x": random(1, 2, 9, 8), "like": random(1, 2, 4, 3)},
        {"x": random(1, 2, 3, 4), "like": random(1, 2, 7, 9)},
    ]
    assert not fallbacks(check(nodes, runs, opset=18))


def test_resize_reads_a_scale_as_it_was_written(check):
    runs = [{"x": random(1, 1, 1, n)} for n in (10, 20)]
    check(node("Resize", "x _ s", mode="linear"), runs, constants={"s": floats(1, 1, 1, 0.7)})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_older_resizes(check, mode):
    scales = {"s": floats(1, 1, 2, 1.5)}
    check(node("Upsample", "x", mode=mode, scales=scales["s"].tolist()), IMAGES, opset=7)
    check(node("Upsample", "x s", mode=mode), IMAGES, constants=scales, opset=9)
    check(node("Resize", "x s", mode=mode), IMAGES, constants=scales, opset=10)
    check(
        node("Resize", "x s", mode=mode), IMAGES, constants={"s": floats(1, 1, 0.6, 0.8)}, opset=10
    )


def test_local_response_norm(check):
    assert not fallbacks(check(node("LRN", "x", size=3, alpha=0.5), IMAGES))


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_indices(check, order):
    attributes = {"strides": [2, 2], "pads": [1, 0, 1, 1], "ceil_mode": 1, "storage_order": order}
    check(node("MaxPool", "x", "y i", kernel_shape=[3, 2], **attributes), IMAGES)


def test_lp_pools(check):
    check(node("LpPool", "x", kernel_shape=[2, 2], p=3, pads=[1, 0, 0, 1]), IMAGES, opset=18)
    check(node("GlobalLpPool", "x"), IMAGES)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("aligns", [0, 1])
def test_grid_sample(check, mode, padding, aligns):
    runs = [{**run, "g": 1.7 * random(len(run["x"]), 3, 4 + i, 2)} for i, run in enumerate(IMAGES)]
    sample = node("GridSample", "x g", mode=mode, padding_mode=padding, align_corners=aligns)
    assert not fallbacks(check(sample, runs, opset=20))


@pytest.mark.parametrize("ratio", [0, 2])
def test_roi_align_with_any_number_of_regions(check, ratio):
    boxes = np.float32([[0, 0, 6, 4], [1.5, 2, 3, 3], [-2, 1, 9, 12]])
    runs = [{"x": random(2, 3, 8, 7), "r": boxes[:n], "b": ints(1, 0, 1)[:n]} for n in (3, 1, 0)]
    check(node("RoiAlign", "x r b", output_height=2, output_width=3, sampling_ratio=ratio), runs)


def test_max_roi_pool(check):
    boxes = np.float32([[0, 0, 0, 6, 4], [1, 1.5, 2, 3, 3], [1, 5, 6, 12, 12]])
    runs = [{"x": random(2, 3, 8, 7), "r": boxes[:n]} for n in (3, 1)]
    check(node("MaxRoiPool", "x r", pooled_shape=[2, 3]), runs)


def test_deform_conv_with_groups(check):
    runs = [
        {"x": random(n, 4, 5, 6), "o": 2 * random(n, 16, 3, 5), "m": random(n, 8, 3, 5)}
        for n in (1, 2)
    ]
    attributes = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [1, 0, 0, 0]}
    constants = {"w": random(6, 2, 2, 2), "b": random(6)}
    check(node("DeformConv", "x w o b m", **attributes), runs, constants=constants, opset=19)


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_an_empty_auto_pad_leaves_ceil_mode_in_force(check, operator):
    pool = node(operator, "x", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, auto_pad="")
    check(pool, IMAGES)
