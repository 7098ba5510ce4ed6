"""Models that no one graph serves. Each must agree with onnxruntime, from ONNX and from .mir."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import WAYS_TO_RUN, make_model, random, run, save, tool
from parts import BOOL, FLOAT, INT64, floats, graph, ints, node

# Every model has these too, which fuse, so that --explain tells of each compilation.
MARKER = [node("Exp", "probe", "grown"), node("Neg", "grown", "mark")]
PROBE = {"probe": random(4)}


def write_data_set(folder, inputs, outputs):
    folder.mkdir()
    for i, (name, x) in enumerate(inputs.items()):
        onnx.save_tensor(numpy_helper.from_array(np.asarray(x), name), folder / f"input_{i}.pb")
    for i, y in enumerate(outputs):
        onnx.save_tensor(numpy_helper.from_array(y), folder / f"output_{i}.pb")


@pytest.fixture
def compilations(tmp_path, peer):
    """Checks the runs in one session, and returns how often that compiled the model."""

    def compilations(nodes, runs, declared=None, **options):
        runs = [PROBE | inputs for inputs in runs]
        declared = PROBE | (declared or runs[0])
        path = save(make_model(nodes + MARKER, declared, ["y", "mark"], **options), tmp_path)
        for i, inputs in enumerate(runs):
            write_data_set(tmp_path / f"test_data_set_{i}", inputs, peer(path, inputs))
        for flags in WAYS_TO_RUN:
            tool("mir", "test", tmp_path, *flags)
        remarks = tool("mir", "test", tmp_path, "--explain").stderr.splitlines()
        tool("onnx2mir", path)
        path.rename(tmp_path / "original")
        tool("mir", "test", tmp_path)
        return sum(line.startswith("fired     fuse-") and "'mark'" in line for line in remarks)

    return compilations


def branch(*nodes):
    return graph(list(nodes), {}, nodes[-1].output[0])


def choice(condition, output, yes, no):
    return node("If", condition, output, then_branch=yes, else_branch=no)


def loop(inputs, outputs, nodes, results, states=""):
    declared = {"trip": INT64, "going": BOOL} | dict.fromkeys(states.split())
    body = graph([node("Identity", "going", "again"), *nodes], declared, f"again {results}")
    return node("Loop", inputs, outputs, body=body)


def squeeze_if_one(x, output):
    """What TorchScript writes for x.squeeze(0)."""
    return [
        node("Shape", x, "rows", end=1),
        node("Equal", "rows one", "is_one"),
        choice(
            "is_one",
            output,
            branch(node("Squeeze", f"{x} zero", "squeezed")),
            branch(node("Identity", x, "kept")),
        ),
    ]


SMALL = {"zero": ints(0), "one": ints(1), "yes": np.array(True)}


def test_axes_from_an_input_compile_once_for_each_value_not_each_size(compilations):
    runs = [{"x": random(n, n + 1), "axes": ints(n % 2)} for n in range(1, 13)]
    nodes = [node("ReduceSum", "x axes", keepdims=0)]
    assert compilations(nodes, runs, shapes={"x": ["h", "w"]}) == 2


def test_axes_that_are_computed_are_guarded(compilations):
    runs = [{"x": random(3, 4), "k": ints(k)} for k in range(8)]
    nodes = [node("Mod", "k two", "axes"), node("ReduceSum", "x axes", keepdims=0)]
    assert compilations(nodes, runs, constants={"two": ints(2)}) == 2


def test_an_undeclared_rank_compiles_once_for_each_rank(compilations):
    runs = [{"x": random(*[n] * (1 + n % 2))} for n in range(1, 13)]
    assert compilations([node("Softmax", "x")], runs, shapes={"x": None}) == 2


@pytest.mark.parametrize("nodes", [squeeze_if_one("x", "y"), [node("Squeeze", "x")]])
def test_a_rank_that_depends_on_a_size_compiles_once_for_each_outcome(compilations, nodes):
    runs = [{"x": random(n, 3)} for n in (1, 2, 3, 1, 4, 5, 0, 6, 7, 8, 9)]
    assert compilations(nodes, runs, shapes={"x": ["n", 3]}, constants=SMALL) == 2


def test_a_rank_that_depends_on_the_data_compiles_once_for_each_outcome(compilations):
    nodes = [
        node("ReduceSum", "x", "total", keepdims=0),
        node("Greater", "total nought", "is_positive"),
        choice(
            "is_positive",
            "y",
            branch(node("Unsqueeze", "x zero", "wider")),
            branch(node("Neg", "x", "negated")),
        ),
    ]
    runs = [{"x": floats(k, 1) * (-1) ** k} for k in range(10)]
    assert compilations(nodes, runs, constants=SMALL | {"nought": np.float32(0)}) == 2


@pytest.mark.parametrize(
    "impossible",
    [
        [node("Reshape", "x odd", "bad")],
        [node("Gather", "table odd", "row"), node("Add", "x row", "bad")],
        [node("Gather", "large past", "row"), node("Add", "x row", "bad")],
    ],
)
@pytest.mark.parametrize("taken", [False, True])
def test_a_branch_that_cannot_run_is_an_error_only_when_taken(
    compilations, tmp_path, impossible, taken
):
    branches = [branch(*impossible), branch(node("Neg", "x", "good"))]
    nodes = [choice("flag", "y", *(reversed(branches) if taken else branches))]
    constants = {"odd": ints(5), "past": ints(900), "table": floats(1, 2), "large": random(900)}
    inputs = {"x": random(3), "flag": np.array(taken)}
    assert compilations(nodes, [inputs], constants=constants) == 1
    message = run(tmp_path / "model.mir", PROBE | inputs | {"flag": np.array(not taken)}, status=2)
    assert "'bad'" in message or "'row'" in message


@pytest.mark.parametrize("suffix", [".onnx", ".mir"])
def test_a_fixed_dimension_may_rule_a_branch_out(tmp_path, suffix):
    one_row = branch(node("Squeeze", "x zero", "row"), node("Unsqueeze", "row zero", "same"))
    nodes = [choice("flag", "y", one_row, branch(node("Neg", "x", "negated")))]
    inputs = {"x": random(4, 3), "flag": np.array(False)}
    path = save(make_model(nodes, inputs, constants=SMALL, shapes={"x": ["n", 3]}), tmp_path)
    tool("onnx2mir", path)
    (y,) = run(path.with_suffix(suffix), inputs, "--dim", "n=4")
    np.testing.assert_array_equal(y, -inputs["x"])
    assert "5" in run(path.with_suffix(suffix), inputs, "--dim", "n=5", status=2).split(":", 2)[2]


def test_a_branch_that_reads_an_undefined_name_is_refused_at_once(tmp_path):
    nodes = [choice("flag", "y", branch(node("Neg", "ghost", "a")), branch(node("Neg", "x", "b")))]
    path = save(make_model(nodes, {"x": random(3), "flag": np.array(False)}), tmp_path)
    assert "'ghost' is not defined" in tool("onnx2mir", path, status=2).stderr


def test_a_body_that_cannot_run_is_an_error_only_with_a_trip(compilations, tmp_path):
    nodes = [loop("count yes x", "y", [node("Reshape", "x odd", "next")], "next", "state")]
    inputs = {"x": random(3), "count": np.array(0)}
    assert compilations(nodes, [inputs], constants=SMALL | {"odd": ints(5)}) == 1
    once = PROBE | inputs | {"count": np.array(1)}
    assert "'next'" in run(tmp_path / "model.mir", once, status=2)


def test_a_state_may_take_its_rank_on_the_first_trip(compilations):
    body = [node("Add", "state x", "next"), node("Cast", "trip", "slice", to=FLOAT)]
    nodes = [
        loop("count yes start", "sum trips", body, "next slice", "state"),
        node("Reshape", "sum flat", "sums"),
        node("Concat", "sums trips", axis=0),
    ]
    runs = [{"x": random(2, 3), "count": np.array(count)} for count in (3, 0, 1, 2, 9, 0, 20)]
    constants = SMALL | {"start": np.float32(0), "flat": ints(-1)}
    assert compilations(nodes, runs, constants=constants) == 2


@pytest.mark.parametrize("counts", [[4], [0, 1, 2, 5, 2]])
def test_a_state_may_gain_an_axis_on_every_trip(compilations, counts):
    nodes = [loop("count yes x", "y", [node("Unsqueeze", "state zero", "next")], "next", "state")]
    runs = [{"x": random(2), "count": np.array(count)} for count in counts]
    assert compilations(nodes, runs, constants=SMALL) == len(set(counts))


def test_a_body_that_decides_alike_on_every_trip_stays_a_loop(compilations):
    body = [
        node("Add", "trip zero", "first"),
        node("Add", "trip one", "end"),
        node("Slice", "x first end", "row"),
        *squeeze_if_one("row", "slice"),
    ]
    nodes = [node("Shape", "x", "count", end=1), loop("count yes", "y", body, "slice")]
    runs = [{"x": random(n, 3)} for n in (4, 1, 300, 7)]
    assert compilations(nodes, runs, shapes={"x": ["n", 3]}, constants=SMALL) == 1


def test_a_body_may_take_axes_from_an_input(compilations):
    body = [node("ReduceSum", "state axes", "sums"), node("Div", "state sums", "next")]
    nodes = [loop("count yes x", "y", body, "next", "state")]
    runs = [{"x": random(2, 3) + 2, "axes": ints(k % 2), "count": np.array(k)} for k in range(1, 7)]
    assert compilations(nodes, runs, constants=SMALL) == 2


@pytest.mark.parametrize("count", [3, 40])
def test_a_body_may_need_another_value_on_each_trip(compilations, count):
    body = [
        node("Mod", "trip two", "axes"),
        node("ReduceSum", "state axes", "sums"),
        node("Div", "state sums", "next"),
    ]
    nodes = [loop("count yes x", "y", body, "next", "state")]
    constants = SMALL | {"two": ints(2), "count": np.array(count)}
    runs = [{"x": random(2, 3) + shift} for shift in (2, 3, 4)]
    assert compilations(nodes, runs, constants=constants) <= 2


def test_the_items_of_a_sequence_may_differ_in_rank(compilations):
    nodes = [
        node("ReduceSum", "x", "total", keepdims=0),
        node("SequenceConstruct", "x total", "items"),
        node("SequenceAt", "items at", "item"),
        node("Shape", "item", "shape"),
        node("Cast", "shape", to=FLOAT),
    ]
    runs = [{"x": random(2, 3), "at": np.array(at)} for at in (1, 0, -1, -2)]
    assert compilations(nodes, runs) == 2


def test_one_name_may_stand_for_two_sizes(compilations):
    runs = [{"a": random(m, 4), "b": random(n, 4)} for m, n in ((2, 2), (3, 1), (2, 5), (4, 4))]
    shapes = {"a": ["batch", 4], "b": ["batch", 4]}
    assert compilations([node("Gemm", "a b", transB=1)], runs, shapes=shapes) == 2


def test_one_name_may_stand_for_two_axes_of_an_input(compilations):
    runs = [{"x": random(2, 3)}, {"x": random(4, 1)}]
    assert compilations([node("Transpose", "x")], runs, shapes={"x": ["n", "n"]}) == 2


@pytest.mark.parametrize("suffix", [".onnx", ".mir"])
def test_sizes_that_really_clash_are_refused_by_name(tmp_path, suffix):
    inputs = {"a": random(3), "b": random(2)}
    path = save(make_model([node("Add", "a b")], inputs, shapes={"a": ["n"], "b": ["n"]}), tmp_path)
    tool("onnx2mir", path)
    message = run(path.with_suffix(suffix), inputs, status=2)
    assert "'n' is 3 in input 'a' but 2 in input 'b'" in message
    fixed = run(path.with_suffix(suffix), inputs | {"b": random(1)}, "--dim", "n=3", status=2)
    assert "'b'" in fixed


def test_a_fed_initializer_costs_one_compilation(compilations):
    runs = [{"x": random(3)} | ({"gain": floats(k)} if k % 2 else {}) for k in range(6)]
    nodes = [node("Mul", "x gain")]
    assert compilations(nodes, runs, declared=runs[1], constants={"gain": floats(2)}) == 2


def test_a_fed_initializer_may_decide_the_structure(compilations):
    runs = [{"x": random(2, 3)}, {"x": random(2, 3), "axes": ints(1)}]
    nodes = [node("ReduceSum", "x axes")]
    assert compilations(nodes, runs, declared=runs[1], constants={"axes": ints(0)}) == 2


def test_an_old_model_converts_with_its_initializers_as_constants(tmp_path):
    """Before IR version 4 every weight was an input, and a file would have to hold it twice."""
    inputs = {"x": floats(1, 2), "gain": floats(10)}
    model = make_model([node("Mul", "x gain")], inputs, constants={"gain": floats(2)}, opset=8)
    model.ir_version = 3
    path = save(model, tmp_path)
    assert run(path, inputs)[0].tolist() == [10, 20]
    tool("onnx2mir", path)
    assert run(path.with_suffix(".mir"), {"x": inputs["x"]})[0].tolist() == [2, 4]
    assert "'gain' can't be fed" in run(path.with_suffix(".mir"), inputs, status=2)


def test_a_converted_file_keeps_the_dimensions_that_were_fixed(tmp_path):
    inputs = {"x": random(2, 3), "axes": ints(0)}
    model = make_model([node("ReduceSum", "x axes")], inputs, shapes={"x": ["n", 3]})
    helper.set_model_props(model, {"key": "value"})
    path = save(model, tmp_path)
    assert "structure depends on its inputs" in tool("onnx2mir", path, "--dim", "n=5").stderr
    assert "f32[5, 3]" in run(path.with_suffix(".mir"), inputs, status=2)
    assert "'axes'" in tool("onnx2mir", path, "--emit", "text", status=2).stderr


@pytest.mark.parametrize("command", ["golden", "verify", "profile", "bench"])
@pytest.mark.parametrize("suffix", [".onnx", ".mir"])
def test_every_command_takes_such_inputs(tmp_path, peer, command, suffix):
    inputs = {"a": random(2, 4), "b": random(3, 4), "k": ints(3), "gain": floats(5)}
    nodes = [
        node("Gemm", "a b", "product", transB=1),
        node("Mod", "k two", "axes"),
        node("ReduceSum", "product axes", "sums"),
        node("Mul", "sums gain"),
    ]
    shapes = {"a": ["n", 4], "b": ["n", 4]}
    model = make_model(nodes, inputs, constants={"two": ints(2), "gain": floats(1)}, shapes=shapes)
    path = save(model, tmp_path)
    tool("onnx2mir", path)
    np.savez(tmp_path / "inputs.npz", **inputs)
    flags = {"golden": ["-o", tmp_path / "golden"], "bench": ["--seconds", "0.01"]}.get(command, [])
    tool("mir", command, path.with_suffix(suffix), "--inputs", tmp_path / "inputs.npz", *flags)
    if command == "golden":
        tool("mir", "test", tmp_path / "golden")
        saved = onnx.load_tensor(tmp_path / "golden/test_data_set_0/output_0.pb")
        np.testing.assert_allclose(numpy_helper.to_array(saved), peer(path, inputs)[0], 1e-5)
