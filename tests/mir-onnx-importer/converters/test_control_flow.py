import numpy as np
import pytest
from onnx import AttributeProto, helper
from onnx_models import expect_outputs, make_model, random, run, save
from parts import BOOL, FLOAT, INT64, fallbacks, graph, ints, kinds, node

ROWS = [{"x": random(n, 3)} for n in (1, 4, 0)]
TRIP = {"i": INT64, "go": BOOL}
GO_ON = node("Identity", "go", "again")


def branches(yes, no):
    return {
        "then_branch": graph(yes, {}, yes[-1].output[0]),
        "else_branch": graph(no, {}, no[-1].output[0]),
    }


def count_rows():
    return [node("Shape", "x", "shape"), node("Gather", "shape zero", "rows")]


def test_if_on_a_shape_with_branches_of_different_sizes(check):
    choice = branches([node("Concat", "x x", "a", axis=0)], [node("MatMul", "x w", "b")])
    nodes = [
        *count_rows(),
        node("Less", "rows two", "few"),
        node("If", "few", "chosen", **choice),
        node("Relu", "chosen"),
    ]
    plan = check(
        nodes, ROWS, constants={"zero": np.int64(0), "two": np.int64(2), "w": random(3, 5)}
    )
    assert "If" in kinds(plan)
    assert not fallbacks(plan)


def test_if_on_a_shape_that_decides_a_rank(tmp_path):
    choice = branches([node("Squeeze", "x first", "a")], [node("Identity", "x", "b")])
    nodes = [*count_rows(), node("Equal", "rows one", "alone"), node("If", "alone", **choice)]
    constants = {"zero": np.int64(0), "one": np.int64(1), "first": ints(0)}
    path = save(make_model(nodes, ROWS[0], constants=constants, shapes={"x": ["n", 3]}), tmp_path)
    expect_outputs(path, ROWS[0], [ROWS[0]["x"][0]])
    expect_outputs(path, ROWS[1], [ROWS[1]["x"]])


def test_the_branch_that_is_not_taken_is_not_checked(check):
    choice = branches([node("Reshape", "x square", "a")], [node("Neg", "x", "b")])
    runs = [{"c": True, "x": random(3, 3)}, {"c": False, "x": random(2, 3)}]
    check(node("If", "c", **choice), runs, constants={"square": ints(1, 9)})


def test_loop_whose_state_grows_until_a_condition_on_data(check):
    body = [
        node("Concat", "state x", "longer", axis=0),
        node("Abs", "longer", "sizes"),
        node("ReduceSum", "sizes", "total", keepdims=0),
        node("Less", "total limit", "again"),
    ]
    loop = node(
        "Loop",
        "most go x",
        "y totals",
        body=graph(body, {**TRIP, "state": None}, "again longer total"),
    )
    runs = [{"x": random(n, 3), "most": np.int64(most)} for n, most in [(1, 99), (2, 99), (3, 1)]]
    check(loop, runs, constants={"go": np.bool_(True), "limit": np.float32(12)})


def test_a_loop_s_body_may_declare_its_count_and_condition_as_vectors(check):
    body = graph(
        [GO_ON, node("Gather", "x i", "row"), node("Not", "go", "stop")], TRIP, "again row stop"
    )
    for declared in body.input:
        declared.type.tensor_type.shape.dim.add(dim_value=1)
    loop = node("Loop", "rows go", "y stops", body=body)
    check([*count_rows(), loop], ROWS[:2], constants={"zero": np.int64(0), "go": np.array([True])})


def test_loop_with_fixed_shapes_stays_on_the_device(check):
    body = [
        GO_ON,
        node("Gather", "x i", "row"),
        node("Add", "sum row", "next"),
        node("Neg", "next", "out"),
    ]
    loop = node(
        "Loop", "rows go start", "y all", body=graph(body, {**TRIP, "sum": None}, "again next out")
    )
    constants = {"zero": np.int64(0), "go": np.bool_(True), "start": random(3)}
    plan = check([*count_rows(), loop], ROWS[:2], constants=constants)
    assert "Scan" in kinds(plan)
    assert "Loop" not in kinds(plan)


def test_a_state_may_be_the_trip_itself(check):
    body = graph([GO_ON, node("Identity", "i", "next")], {**TRIP, "last": None}, "again next")
    nodes = [
        *count_rows(),
        node("Loop", "rows go zero", "final", body=body),
        node("Range", "zero rows one", "all"),
        node("Sub", "all final"),
    ]
    check(nodes, ROWS, constants={"zero": np.int64(0), "one": np.int64(1), "go": np.bool_(True)})


def test_loop_that_builds_a_sequence(check):
    body = [
        GO_ON,
        node("Unsqueeze", "i first", "end"),
        node("Slice", "x first end first", "head"),
        node("SequenceInsert", "parts head", "more"),
    ]
    nodes = [
        *count_rows(),
        node("SequenceEmpty", "", "none"),
        node(
            "Loop", "rows go none", "all", body=graph(body, {**TRIP, "parts": None}, "again more")
        ),
        node("ConcatFromSequence", "all", axis=0),
    ]
    check(nodes, ROWS[:2], constants={"zero": np.int64(0), "go": np.bool_(True), "first": ints(0)})


def test_nested_loops_read_the_outermost_graph(check):
    inner = [node("Identity", "go2", "again2"), node("MatMul", "s w", "p"), node("Add", "p x", "t")]
    outer = [
        GO_ON,
        node(
            "Loop",
            "i go state",
            "next",
            body=graph(inner, {"j": INT64, "go2": BOOL, "s": None}, "again2 t"),
        ),
    ]
    loop = node("Loop", "most go x", body=graph(outer, {**TRIP, "state": None}, "again next"))
    runs = [{"x": random(n, 3), "most": np.int64(most)} for n, most in [(1, 4), (2, 0), (3, 2)]]
    check(loop, runs, constants={"go": np.bool_(True), "w": random(3, 3)})


def test_scan_along_other_axes_and_backwards(check):
    body = graph(
        [node("Add", "sum item", "next"), node("Mul", "next item", "out")],
        {"sum": None, "item": None},
        "next out",
    )
    attributes = {
        f"scan_{side}_{what}": [1]
        for side in ("input", "output")
        for what in ("axes", "directions")
    }
    runs = [{"start": random(n), "x": random(n, steps)} for n, steps in [(2, 5), (3, 2)]]
    plan = check(node("Scan", "start x", "y all", body=body, num_scan_inputs=1, **attributes), runs)
    assert "Scan" in kinds(plan)


@pytest.mark.parametrize(
    ("inputs", "attributes"), [("x", {"keepdims": 0}), ("x", {}), ("x two", {})]
)
def test_sequences_of_unknown_length(check, inputs, attributes):
    nodes = [
        node("SplitToSequence", inputs, "parts", **attributes),
        node("SequenceAt", "parts at", "item"),
        node("SequenceErase", "parts at", "fewer"),
        node("SequenceLength", "fewer", "count"),
        node("ConcatFromSequence", "fewer", axis=0),
    ]
    runs = [{"x": random(n, 3), "at": np.int64(at)} for n, at in [(5, -1), (4, 0)]]
    check(nodes, runs, constants={"two": np.int64(2)}, outputs=["y", "item", "count"])


def test_sequences_of_known_length_cost_nothing(check):
    nodes = [
        node("SplitToSequence", "x", "parts", axis=1),
        node("SequenceAt", "parts one", "item"),
        node("Neg", "item"),
    ]
    assert kinds(check(nodes, ROWS, constants={"one": np.int64(1)})) == ["Neg"]


def test_a_position_outside_the_sequence_is_refused(tmp_path):
    inputs = {"x": random(2), "at": np.array(2)}
    nodes = [node("SequenceConstruct", "x x", "pair"), node("SequenceAt", "pair at", name="pick")]
    message = run(save(make_model(nodes, inputs), tmp_path), inputs, status=2)
    assert "'pick': position 2 is out of range for a sequence of length 2" in message


def with_functions(*functions):
    def edit(model):
        model.functions.extend(functions)
        model.opset_import.append(helper.make_opsetid("local", 1))

    return edit


def function(name, inputs, nodes, opset=17, **options):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), ["out"], nodes, opsets, **options)


def referring(target, name, reference):
    target.attribute.append(helper.make_attribute_ref(name, FLOAT, ref_attr_name=reference))
    return target


def test_functions_nest_and_take_attributes_defaults_and_overloads(check):
    leaky = referring(node("LeakyRelu", "a", "out"), "alpha", "slope")
    inner = function("Inner", "a", [leaky], attribute_protos=[helper.make_attribute("slope", 0.5)])
    other = function(
        "Inner", "a low", [node("Clip", "a low", "b"), node("Abs", "b", "out")], overload="abs"
    )
    call = referring(node("Inner", "a", "out", domain="local"), "slope", "given")
    outer = function("Outer", "a", [call], attributes=["given"])
    nodes = [
        node("Outer", "x", "p", domain="local", given=3.0),
        node("Outer", "x", "q", domain="local"),
        node("Inner", "x", "r", domain="local"),
    ]
    nodes[2].overload = "abs"

    def oracle(x):
        return [np.where(x < 0, 3 * x, x), np.where(x < 0, x / 2, x), abs(x)]

    check(nodes, ROWS, oracle, outputs=["p", "q", "r"], edit=with_functions(inner, other, outer))


@pytest.mark.parametrize("local", ["other", "x"])
def test_a_graph_that_is_passed_to_a_function_reads_the_caller_s_names(tmp_path, local):
    choice = node("If", "c", "out", else_branch=graph([node("Abs", local, "b")], {}, "b"))
    choice.attribute.append(
        helper.make_attribute_ref("then_branch", AttributeProto.GRAPH, ref_attr_name="yes")
    )
    call = node("Choose", "c negated", domain="local", yes=graph([node("Relu", "x", "a")], {}, "a"))
    inputs = {"c": np.array(True), "x": random(2, 3)}
    model = make_model([node("Neg", "x", "negated"), call], inputs)
    with_functions(function("Choose", f"c {local}", [choice], attributes=["yes"]))(model)
    if local == "x":
        assert "'x' is defined twice" in run(save(model, tmp_path), inputs, status=2)
    else:
        expect_outputs(save(model, tmp_path), inputs, [np.maximum(inputs["x"], 0)])


def test_a_function_that_calls_itself_is_refused(tmp_path):
    model = make_model([node("Again", "x", domain="local")], ROWS[0])
    with_functions(function("Again", "a", [node("Again", "a", "out", domain="local")]))(model)
    assert "'Again' calls itself" in run(save(model, tmp_path), ROWS[0], status=2)


def test_unsupported_operators_are_found_in_subgraphs(tmp_path):
    inputs = {"c": np.array(True), "x": random(2)}
    choice = branches([node("Neg", "x", "a")], [node("Mystery", "x", "b", name="deep")])
    path = save(make_model([node("If", "c", **choice)], inputs), tmp_path)
    assert "'Mystery' in node 'deep'" in run(path, inputs, status=2)
