"""Each limit of docs/limits.md: within it a model works, and past it the refusal is quick."""

import numpy as np
import pytest
from capped import IS_SANITIZED, MIB, capped
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx_models import expect_outputs, kernels, make_model, operations, random, run, save, tool

X = random(2)
LOCAL = helper.make_opsetid("local", 1)


def refusal(model, folder):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    message = capped("onnx2mir", path, "-o", folder / "out.mir", status=2).message
    assert str(path) in message
    assert not (folder / "out.mir").exists()
    return message


def filled(shape, name="y"):
    return [
        make_node("Constant", [], [f"{name}_shape"], value_ints=shape),
        make_node("ConstantOfShape", [f"{name}_shape"], [name], f"fill_{name}"),
    ]


def subgraph(nodes, inputs, outputs):
    declared = [[helper.make_empty_tensor_value_info(n) for n in x] for x in (inputs, outputs)]
    return helper.make_graph(nodes, "body", *declared)


def with_functions(bodies, **attributes):
    """Function fK has the nodes bodies[K], from x to y. The model calls the last."""
    call = make_node(f"f{len(bodies) - 1}", ["x"], ["y"], domain="local", **attributes)
    model = make_model([call], {"x": X})
    model.opset_import.append(LOCAL)
    for i, nodes in enumerate(bodies):
        function = helper.make_function("local", f"f{i}", "x", "y", nodes, model.opset_import)
        model.functions.append(function)
    return model


def call(number, source="x", result="y"):
    return make_node(f"f{number}", [source], [result], domain="local")


def test_rank(tmp_path):
    x = random(*[1] * 10, 2, 3)
    path = save(make_model([make_node("Transpose", "x", "y")], {"x": x}), tmp_path)
    expect_outputs(path, {"x": x}, [x.T])
    model = make_model([make_node("Neg", "x", "y")], {"x": x[None]})
    assert "input 'x': rank 13 is above the limit of 12" in refusal(model, tmp_path)


@pytest.mark.parametrize("operator", ["Expand", "Reshape", "Tile", "Pad", "Unsqueeze", "Split"])
@pytest.mark.parametrize("length", [100_000, 1 << 30])
def test_a_long_list_made_from_nothing(tmp_path, operator, length):
    one = numpy_helper.from_array(np.int64([1]))
    nodes = [make_node("ConstantOfShape", "n", "s", value=one), make_node(operator, "xs", "y")]
    model = make_model(nodes, {"x": X}, constants={"n": np.int64([length])})
    assert f"({operator})" in refusal(model, tmp_path)


def nested_ifs(depth):
    """Built from the outside in, because protobuf's Python can't copy a deep message."""
    model = make_model([], {"x": X, "c": np.array(True)})
    graph = model.graph
    for level in range(depth):
        name = graph.output[0].name
        node = graph.node.add()
        node.CopyFrom(make_node("If", "c", [name], else_branch=subgraph([], [], "x")))
        graph = node.attribute.add(name="then_branch", type=5).g
        graph.output.add(name=f"y{level}")
    graph.node.append(make_node("Neg", "x", [graph.output[0].name]))
    return model


def test_nested_subgraphs(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(nested_ifs(48).SerializeToString())
    tool("onnx2mir", path)
    np.testing.assert_array_equal(
        run(path.with_suffix(".mir"), {"x": X, "c": np.array(True)})[0], -X
    )
    for depth in (49, 200):
        assert "nested deeper than the limit of 48" in refusal(nested_ifs(depth), tmp_path)


def test_nested_functions(tmp_path):
    def chain(depth):
        return with_functions(
            [[make_node("Neg", "x", "y")], *([call(i)] for i in range(depth - 1))]
        )

    expect_outputs(save(chain(48), tmp_path), {"x": X}, [-X])
    for depth in (49, 20_000):
        assert "nested deeper than the limit of 48" in refusal(chain(depth), tmp_path)


def test_a_function_that_calls_itself(tmp_path):
    assert "function 'f1' calls itself" in refusal(with_functions([[call(1)], [call(0)]]), tmp_path)


def test_function_expansion(tmp_path):
    def doubling(levels):
        twice = [[call(i, "x", "half"), call(i, "half", "y")] for i in range(levels)]
        return with_functions([[make_node("Neg", "x", "y")], *twice])

    np.testing.assert_array_equal(run(save(doubling(10), tmp_path), {"x": X})[0], X)
    assert "limit of 2000000 nodes" in refusal(doubling(40), tmp_path)


def test_a_graph_that_doubles_as_it_is_passed_on(tmp_path):
    def passing_on(number):
        choice = make_node("If", "x", "z")
        for name in ("then_branch", "else_branch"):
            choice.attribute.add(name=name, type=5, ref_attr_name="g")
        node = call(number)
        node.attribute.append(helper.make_attribute("g", subgraph([choice], [], "z")))
        return [node]

    bodies = [[make_node("Neg", "x", "y")], *map(passing_on, range(40))]
    model = with_functions(bodies, g=subgraph([make_node("Neg", "x", "z")], [], "z"))
    assert "past the limit" in refusal(model, tmp_path)


def nested_loops(depth):
    nodes = [make_node("Neg", [f"x{depth}"], [f"y{depth}"])]
    for level in range(depth, 0, -1):
        body = subgraph(nodes, [f"i{level}", f"c{level}", f"x{level}"], [f"c{level}", f"y{level}"])
        nodes = [make_node("Loop", ["one", "", f"x{level - 1}"], [f"y{level - 1}"], body=body)]
    return make_model(nodes, {"x0": X}, ["y0"], {"one": np.int64(1)})


def test_nested_loops(tmp_path):
    expect_outputs(save(nested_loops(8), tmp_path), {"x0": X}, [-X])
    assert "past the limit" in refusal(nested_loops(28), tmp_path)


@pytest.mark.parametrize("reader", [None, "ReduceSum", "NonZero"])
def test_a_tiny_model_that_asks_for_a_terabyte(tmp_path, reader):
    nodes = [*filled([1 << 19, 1 << 19], "a"), make_node(reader or "Identity", "a", "y")]
    message = refusal(make_model(nodes, {}), tmp_path)
    assert "node 'fill_a'" in message
    assert "1.0 TiB" in message


def test_a_sparse_terabyte(tmp_path):
    model = make_model([make_node("Neg", "w", "y")], {})
    parts = numpy_helper.from_array(X[:1], "w"), numpy_helper.from_array(np.int64([0]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [1 << 19, 1 << 19]))
    assert "initializer 'w': it is too large" in refusal(model, tmp_path)


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_a_terabyte_that_only_the_input_asks_for(tmp_path, backend):
    shape = np.int64([1 << 19, 1 << 19])
    path = save(make_model([make_node("ConstantOfShape", "x", "y")], {"x": shape}), tmp_path)
    np.save(tmp_path / "x.npy", shape)
    flags = ["--inputs", tmp_path, "--backend", backend, "--threads", 1]
    assert "1.0 TiB" in capped("mir", "run", path, *flags, status=2).message


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_memory_is_limited_in_all(tmp_path, backend):
    names = [f"y{i}" for i in range(8)]
    nodes = [node for i, name in enumerate(names) for node in filled([1 << 10, 256 + i], name)]
    command = ["mir", "run", save(make_model(nodes, {}, names), tmp_path), "--threads", 1]
    command += ["--backend", backend]
    capped(*command, MIR_MEMORY_MIB="64")
    assert "limit of 4.0 MiB" in capped(*command, status=2, MIR_MEMORY_MIB="4").message


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer can't run under a cap on addresses")
def test_memory_that_the_system_refuses(tmp_path):
    path = save(make_model(filled([1 << 15, 1 << 14]), {}), tmp_path)
    usage = capped("mir", "run", path, "--threads", 1, status=2, MIR_MEMORY_MIB=str(1 << 30))
    assert "2.0 GiB" in usage.message


def test_a_needed_constant_that_is_too_large_to_compute(tmp_path):
    nodes = [
        *filled([1 << 30], "a"),
        make_node("ReduceSum", "a", "b"),
        make_node("Cast", "b", ["axes"], to=TensorProto.INT64),
        make_node("Unsqueeze", ["x", "axes"], "y"),
    ]
    assert "'axes' must be known" in refusal(make_model(nodes, {"x": X}), tmp_path)


def test_an_extent_that_grows_too_complex_is_computed_on_each_run(tmp_path):
    nodes = [make_node("Shape", "x", ["n"]), make_node("Add", ["n", "one"], ["n0"])]
    nodes += [make_node("Mul", [f"n{i}", f"n{i}"], [f"n{i + 1}"]) for i in range(40)]
    model = make_model(nodes, {"x": X}, ["n40"], {"one": np.int64(0)}, shapes={"x": ["n"]})
    path = save(model, tmp_path)
    capped("mir", "info", path)
    assert run(path, {"x": np.float32([0])})[0].tolist() == [1]


def test_an_extent_that_nests_too_deep(tmp_path):
    def halving(times):
        extent = "div(" * times + "n" + ", m)" * times
        lines = [
            "mir 1",
            "input %x: f32[n, m]",
            f"%y = Iota {{extent = {extent}}}",
            'output "y" = %y',
        ]
        (tmp_path / "model.txt").write_text("\n".join(lines))
        return tmp_path / "model.txt"

    capped("mir", "info", halving(64))
    assert "too complex" in capped("mir", "info", halving(65), status=2).message


@pytest.mark.parametrize("attribute", ["kernel_shape", "strides", "dilations", "pads"])
def test_a_window_that_is_too_large(tmp_path, attribute):
    def pool(size):
        sizes = {"kernel_shape": [1], attribute: [size] * (2 if attribute == "pads" else 1)}
        node = make_node("MaxPool", "x", "y", **sizes)
        return make_model([node], {"x": random(1, 1, 2)}, shapes={"x": [1, 1, "n"]})

    capped("mir", "info", save(pool(2**31 - 1), tmp_path))
    assert str(2**31) in refusal(pool(2**31), tmp_path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("%y = Constant {value = f32[1000000000] @0}", "too short to hold f32[1000000000]"),
        ("input %y: f32[" + "min(" * 100_000, "nested more than"),
        ("body ^0\n" * 100_000, "nested more than"),
    ],
    ids=["constant", "extent", "bodies"],
)
def test_limits_of_the_text_form(tmp_path, line, cause):
    (tmp_path / "model.txt").write_text(f"mir 1\n{line}\n")
    assert cause in capped("mir", "info", tmp_path / "model.txt", status=2).message


WEIGHT = random(300, 300)
TEMPTATIONS = {
    "fill": [*filled([1 << 12, 1 << 12], "a"), make_node("Exp", "a", "y")],
    "tile": [make_node("Tile", ["w", "many"], "y")],
    "range": [make_node("Range", ["zero", "large", "unit"], "y")],
    "outer_product": [
        make_node("Flatten", "w", "a", axis=2),
        make_node("Gemm", "aa", "y", transB=1),
    ],
    "doubling": [make_node("Concat", "ww", ["0"], axis=0)]
    + [make_node("Concat", [f"{i}", f"{i}"], [f"{i + 1}"], axis=0) for i in range(16)]
    + [make_node("Neg", ["16"], "y")],
    "many_readers": [
        node
        for i in range(100)
        for node in (
            make_node("LeakyRelu", "w", [f"w{i}"], alpha=i + 2.0),
            make_node("MatMul", [f"x{i}" if i else "x", f"w{i}"], [f"x{i + 1}" if i < 99 else "y"]),
        )
    ],
    "widening": [make_node("Cast", ["half"], "a", to=1), make_node("MatMul", "xa", "y")],
    "dequantising": [
        make_node("DequantizeLinear", ["bytes", "unit"], "a"),
        make_node("MatMul", "xa", "y"),
    ],
    "slow": [
        make_node("Reshape", ["unit", "image"], "a"),
        make_node("MaxPool", "a", "y", kernel_shape=[99_999] * 2, pads=[49_999] * 4),
    ],
}


@pytest.mark.parametrize("name", TEMPTATIONS)
def test_folding_neither_inflates_a_model_nor_stalls_on_it(tmp_path, name):
    constants = {"w": WEIGHT, "many": np.int64([64, 64]), "image": np.int64([1, 1, 1, 1])}
    constants |= {"zero": np.float32(0), "large": np.float32(1 << 24), "unit": np.float32(1)}
    constants |= {"half": WEIGHT.astype(np.float16), "bytes": (50 * WEIGHT).astype(np.int8)}
    read = {each for node in TEMPTATIONS[name] for each in node.input}
    constants = {key: value for key, value in constants.items() if key in read}
    path = save(make_model(TEMPTATIONS[name], {"x": WEIGHT}, constants=constants), tmp_path)
    capped("onnx2mir", path, memory=512 * MIB)
    graph_text = 1000 + 300 * len(TEMPTATIONS[name])
    assert path.with_suffix(".mir").stat().st_size < path.stat().st_size + graph_text


def test_a_converted_integer_product_stays_one_operation(tmp_path):
    node = make_node("MatMulInteger", ["x", "w", "zero"], "y")
    inputs = {"x": np.ones((2, 300), np.uint8), "zero": np.uint8(3)}
    path = save(
        make_model([node], inputs, constants={"w": (50 * WEIGHT).astype(np.int8)}), tmp_path
    )
    capped("onnx2mir", path)
    assert operations(path.with_suffix(".mir"), "-O0")["IntegerProduct"] == 1


def test_narrow_weights_are_widened_once_at_the_start_or_in_the_file(tmp_path):
    constants = {"half": WEIGHT.astype(np.float16)}
    path = save(make_model(TEMPTATIONS["widening"], {"x": WEIGHT}, constants=constants), tmp_path)
    for flags, width in (([], 2), (["--expand-weights"], 4)):
        capped("onnx2mir", path, *flags)
        assert path.with_suffix(".mir").stat().st_size // WEIGHT.size == width
        assert len(kernels(path.with_suffix(".mir"))) == 1
