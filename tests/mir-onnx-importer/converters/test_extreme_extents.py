"""Integers at the ends of their types, and formulas for extents that grow without bound."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import expect_outputs, kernels, make_model, random, run, save
from parts import INT64, ints, kinds, node

LARGEST, SMALLEST = 2**63 - 1, -(2**63)
MATRICES = [{"x": random(n, m)} for n, m in [(5, 3), (1, 4), (0, 2)]]


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        (1, LARGEST, LARGEST),
        (0, LARGEST - 1, 2**31 - 1),
        (SMALLEST, 2**58, 2**35),
        (-1, SMALLEST, SMALLEST),
        (LARGEST, SMALLEST + 1, -(2**31)),
        (-2, 2**31 - 1, 1),
    ],
)
def test_two_slices_with_extreme_constants(check, start, end, step):
    nodes = [node("Slice", "x a b axes step", "half"), node("Slice", "half a b axes step")]
    bounds = {"a": ints(start, start), "b": ints(end, end), "step": ints(step, step)}
    part = (slice(start, end, step),) * 2
    plan = check(
        nodes, MATRICES, lambda x: [x[part][part]], constants={**bounds, "axes": ints(0, 1)}
    )
    assert "Measure" not in kinds(plan)


def test_slice_with_steps_from_data(check):
    bounds = [(1, 6, 2), (-1, SMALLEST, -3), (2, LARGEST, LARGEST), (4, 0, SMALLEST), (4, 2, 1)]
    runs = [{"x": random(7, 2), "a": ints(a), "b": ints(b), "s": ints(s)} for a, b, s in bounds]

    def oracle(x, a, b, s):
        return [x[a[0] : b[0] : s[0]]]

    check(node("Slice", "x a b axis s"), runs, oracle, constants={"axis": ints(0)})


@pytest.mark.parametrize(
    ("operator", "inputs"),
    [
        ("Slice", {"x": random(4), "a": ints(0), "b": ints(4), "axis": ints(0), "s": ints(0)}),
        ("Range", {"a": np.int64(0), "b": np.int64(4), "s": np.int64(0)}),
    ],
)
def test_a_step_of_zero_from_data_is_refused(tmp_path, operator, inputs):
    path = save(make_model([node(operator, " ".join(inputs))], inputs), tmp_path)
    assert "can't be 0" in run(path, inputs, status=2)


@pytest.mark.parametrize(
    ("start", "limit", "delta"),
    [(0, 5, LARGEST), (SMALLEST, LARGEST, 2**62), (LARGEST, -1, SMALLEST), (3, SMALLEST, 1)],
)
def test_range_between_extremes(check, start, limit, delta):
    numbers = {"a": np.int64(start), "b": np.int64(limit), "d": np.int64(delta)}

    def oracle(**_):
        return [ints(*range(start, limit, delta))]

    check(node("Range", "a b d"), [numbers], oracle)
    check(node("Range", "a b d"), [{}], oracle, constants=numbers)


def test_range_over_a_size_with_the_longest_step(check):
    nodes = [node("Size", "x", "n"), node("Range", "one n step")]
    constants = {"one": np.int64(1), "step": np.int64(LARGEST)}
    check(nodes, MATRICES, lambda x: [ints(*range(1, x.size, LARGEST))], constants=constants)


@pytest.mark.parametrize("kind", [TensorProto.INT32, INT64])
def test_a_size_of_minus_one_is_turned_into_the_largest_integer(check, kind):
    integer = np.int64 if kind == INT64 else np.int32
    nodes = [
        node("Shape", "x", "shape"),
        node("Cast", "shape", "extents", to=kind),
        node("Sub", "extents two", "sizes"),
        node("Equal", "sizes minus_one", "is_open"),
        node("Where", "is_open largest sizes", "ends"),
        node("Slice", "x starts ends"),
    ]
    numbers = {"two": 2, "minus_one": -1, "largest": np.iinfo(integer).max, "starts": [0, 0]}
    check(nodes, MATRICES, constants={name: integer(x) for name, x in numbers.items()})


@pytest.mark.parametrize("operator", ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less"])
@pytest.mark.parametrize("number", [LARGEST, SMALLEST, LARGEST - 2])
def test_a_shape_and_an_extreme_wrap_as_tensors_do(check, operator, number):
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Mod": np.mod}
    functions |= {"Min": np.minimum, "Max": np.maximum, "Less": np.less, "Div": lambda a, _: 0 * a}
    nodes = [node("Shape", "x", "shape"), node(operator, "shape number")]

    def oracle(x):
        return [functions[operator](ints(*x.shape), ints(number))]

    check(nodes, [{"x": random(n, 3)} for n in (1, 5)], oracle, constants={"number": ints(number)})


def test_two_axes_that_end_at_a_size_plus_int32_max(check):
    nodes = [
        node("Shape", "x", "shape"),
        node("Mul", "shape far", "scaled"),
        node("Sub", "scaled far", "ends"),
        node("Slice", "x starts ends", "part"),
        node("Neg", "part"),
    ]
    check(nodes, MATRICES, constants={"far": ints(2**31 - 1), "starts": ints(0, 1)})


def test_a_resampler_with_a_long_stride(check):
    nodes = [
        node("Conv", "x filters", "phases", pads=[17, 458], strides=[441]),
        node("Transpose", "phases", "frames", perm=[0, 2, 1]),
        node("Flatten", "frames", "samples"),
        node("Shape", "x", "n", start=2),
        node("Mul", "n up", "scaled"),
        node("Add", "scaled almost", "padded"),
        node("Div", "padded down", "length"),
        node("Slice", "samples zero length one"),
    ]
    numbers = {"up": 160, "down": 441, "almost": 440, "zero": 0, "one": 1}
    constants = {name: ints(x) for name, x in numbers.items()} | {"filters": random(160, 1, 475)}
    plan = check(nodes, [{"x": random(1, 1, n)} for n in (1000, 30)], constants=constants)
    assert "Measure" not in kinds(plan)


def test_a_long_chain_of_slices_by_computed_bounds(tmp_path):
    nodes = []
    for i in range(12):
        nodes += [
            node("Shape", f"x{i}", f"n{i}"),
            node("Div", f"n{i} nine", f"cut{i}"),
            node("Neg", f"cut{i}", f"back{i}"),
            node("Sub", f"back{i} one", f"end{i}"),
            node("Slice", f"x{i} cut{i} end{i}", f"x{i + 1}"),
        ]
    x = y = random(300, 250)
    for _ in range(12):
        y = y[tuple(slice(n // 9, -(n // 9) - 1) for n in y.shape)]
    constants = {"nine": ints(9), "one": ints(1)}
    path = save(
        make_model(nodes, {"x0": x}, ["x12"], constants, shapes={"x0": ["n", "m"]}), tmp_path
    )
    assert "Measure" in kinds(kernels(path))
    expect_outputs(path, {"x0": x}, [y])


def test_a_size_that_nests_deeply(check):
    nodes = [node("Shape", "x", "n0")]
    for i in range(80):
        nodes += [node("Mul", f"n{i} five", f"m{i}"), node("Div", f"m{i} six", f"d{i}")]
        nodes += [node("Add", f"d{i} five", f"n{i + 1}")]
    nodes.append(node("ConstantOfShape", "n80"))
    check(nodes, MATRICES, constants={"five": ints(5), "six": ints(6)})


def test_a_product_of_long_sums(check):
    shapes = [[(1 + (i + run) % 2, 1 + i % 3 % 2, 1) for i in range(24)] for run in range(2)]
    runs = [{f"x{i}": random(*shape) for i, shape in enumerate(each)} for each in shapes]
    nodes = [node("Shape", f"x{i}", f"s{i}") for i in range(24)]
    nodes += [node("Sum", " ".join(f"s{i}" for i in range(24)), "total")]
    nodes += [node("ConstantOfShape", "total")]

    def name_every_extent(model):
        for value in model.graph.input:
            for axis, dim in enumerate(value.type.tensor_type.shape.dim):
                dim.dim_param = f"{value.name}_{axis}"

    def oracle(**inputs):
        return [np.zeros(np.sum([x.shape for x in inputs.values()], 0), np.float32)]

    assert "Measure" in kinds(check(nodes, runs, oracle, edit=name_every_extent))


def test_the_length_after_a_conv_is_known_not_to_be_minus_one(check, tmp_path):
    nodes = [
        node("Conv", "x w", "once", strides=[5]),
        node("Conv", "once w", "twice", strides=[2]),
        node("Shape", "twice", "shape"),
        node("Equal", "shape minus_one"),
    ]
    constants = {"w": random(1, 1, 10), "minus_one": ints(-1)}
    runs = [{"x": random(1, 1, n)} for n in (60, 99)]
    check(nodes, runs, constants=constants)
    assert "Dims" not in (tmp_path / "model.txt").read_text()
