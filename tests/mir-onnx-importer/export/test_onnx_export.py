"""Graphs in the text form, exported, checked by ONNX, and run by onnxruntime and by us."""

# ruff: noqa: E501

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnx_models import make_model, random, run, save, tool

MATRICES = {"a": ("f32[m, 4]", random(3, 4)), "b": ("f32[4, 5]", random(4, 5))}
BATCHES = {"a": ("f32[4, 4, 4]", random(4, 4, 4)), "b": ("f32[4, 4, 4]", random(4, 4, 4)[::-1])}
ROWS = {"a": ("f32[m, n]", random(5, 4))}
IMAGE = {"a": ("f32[1, 2, n]", random(1, 2, 7)), "b": ("f32[2, 2, 3]", random(2, 2, 3))}
EDGES = {"a": ("f32[n]", np.float32([-1, -0.5, -1e-9, 0, 1e-9, 3, np.inf]))}
INTEGERS = {"a": ("i32[4]", np.int32([7, -7, 7, -7])), "b": ("i32[4]", np.int32([2, 2, -2, -2]))}
WINDOW = "strides = [2], dilations = [1]"

GRAPHS = {
    "gemm": (MATRICES, "%y = FullyConnected %a, %b, f32[1](2) {epilogue = Tanh(Add($0, $1))}"),
    "raw product read twice": (MATRICES, "%y = FullyConnected %a, %b {epilogue = Add($0, $0)}"),
    "zero scale": (MATRICES, "%y = FullyConnected %a, %b {scale = 0, perm_result = [1, 0]}"),
    "every flag": (BATCHES, "%y = FullyConnected %a, %b {scale = 2, perm_a = [1, 2, 0], perm_b = [1, 0, 2], perm_result = [0, 2, 1]}"),
    "no flag fits": (BATCHES, "%y = FullyConnected %a, %b {perm_a = [2, 1, 0], perm_result = [2, 0, 1]}"),
    "attention": (BATCHES, "%y = Attention %a, %b, %a, %b {scale = 0.5, scores = Add($0, $1), zero_nan = true}"),
    "layer norm": (MATRICES, "%y = Norm %a, f32[4](1, 2, 3, 4) {epsilon = 0.1, centered = true, epilogue = Mul($0, $1)}"),
    "rms norm": (ROWS, "%y = Norm %a {epsilon = 0.1}"),
    "reshape": (ROWS, "%y = Reshape %a {shape = [n, 1, m]}"),
    "reshape to nothing": ({"a": ("f32[m, n, 2]", random(0, 3, 2))}, "%y = Reshape %a {shape = [m, 2*n]}"),
    "reverse": (ROWS, "%y = Slice %a {axis = 0, start = m - 1, extent = m, step = -1}"),
    "extents": (ROWS, "%y = Dims {values = [div(n - 3*m, 2), min(m, n), max(m*m, n), div(m, n + 1)], shape = [2, 2]}"),
    "two indices": (ROWS, "%y = Gather %a, i64[2](-1, 2), i64[2](0, -3) {axis = 0}"),
    "dynamic padding": (IMAGE, f"%y = Conv %a, %b, f32[2, 1](1, 2) {{{WINDOW}, pads_before = [0], pads_after = [n - 2*div(n, 2) + 1], epilogue = Add($0, $1)}}"),
    "overhanging pool": (IMAGE, f"%y = Pool %a {{kind = mean, kernel = [2], {WINDOW}, pads_before = [0], pads_after = [0], extents = [div(n + 1, 2)]}}"),
    "scatter": (ROWS, "%y = Scatter %a, f32[3](1, 2, 3), i64[3](0, -1, 0), i64[3](1, 2, 1) {axis = 0, reduces = true, reduction = sum}"),
    "cumulative sum": (ROWS, "%y = Cumulative %a {kind = sum, axis = 1}"),
    "top k": (ROWS, "%y = TopK %a {count = 2, largest = false}"),
    "inverse transform": ({"a": ("f32[1, n, 2]", random(1, 4, 2))}, "%y = Fourier %a {inverse = true}"),
    "determinant": (BATCHES, "%y = Determinant %a"),
    "expm1": (EDGES, "%y = Expm1 %a"),
    "log1p": (EDGES, "%y = Log1p %a"),
    "float remainder": (ROWS, "%y = Mod %a, -0.3"),
    "floored remainder": (INTEGERS, "%y = Mod %a, %b"),
    "truncated remainder": (INTEGERS, "%y = Rem %a, %b"),
    "division by zero": ({"a": ("i64[2]", np.int64([0, -3]))}, "%y = Div i64[2](5, 7), %a"),
    "input as output": (ROWS, '%y = Reshape %a {shape = [m, n]}\noutput "a" = %a'),
    "one value twice": (ROWS, '%y = Neg %a\noutput "Neg" = %y\noutput "constant" = %y'),
}  # fmt: skip


def write_text(folder, inputs, body):
    declarations = [f"input %{name}: {kind}" for name, (kind, _) in inputs.items()]
    path = folder / "graph.txt"
    path.write_text("\n".join(["mir 1", *declarations, body, 'output "y" = %y']))
    return path


@pytest.mark.parametrize("flags", [[], ["--standard-ops"]], ids=["fused", "standard"])
@pytest.mark.parametrize("name", GRAPHS)
def test_means_what_the_graph_means(tmp_path, name, flags):
    inputs, body = GRAPHS[name]
    feed = {name: np.ascontiguousarray(x) for name, (_, x) in inputs.items()}
    source, exported = write_text(tmp_path, inputs, body), tmp_path / "out.onnx"
    tool("onnx2mir", source, "-O0", "-o", exported, *flags)
    onnx.checker.check_model(exported, full_check=True)
    assert not flags or all(node.domain == "" for node in onnx.load(exported).graph.node)
    expected = run(source, feed, "--backend", "interpreter", "-O0")
    tiny = 0 if inputs is EDGES else 1e-6
    for outputs in onnxruntime.InferenceSession(exported).run(None, feed), run(exported, feed):
        for got, want in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=tiny, strict=True)


def subgraph(nodes, inputs, outputs):
    def declared(types):
        return [helper.make_tensor_value_info(name, *kind) for name, kind in types.items()]

    return helper.make_graph(nodes, "body", declared(inputs), declared(outputs))


op = helper.make_node
FLOATS, COUNT, FLAG = (TensorProto.FLOAT, None), (TensorProto.INT64, []), (TensorProto.BOOL, [])
GROW = subgraph(
    [
        op("Concat", ["s", "x"], ["t"], axis=0),
        op("Identity", ["c"], ["d"]),
        op("Neg", ["x"], ["n"]),
    ],
    {"i": COUNT, "c": FLAG, "s": FLOATS},
    {"d": FLAG, "t": FLOATS, "n": FLOATS},
)
YES = subgraph([op("Abs", ["z"], ["size"])], {}, {"size": FLOATS})
NO = subgraph([op("Concat", ["z", "z"], ["twice"], axis=1)], {}, {"twice": FLOATS})
MODELS = {
    "if": [op("Neg", ["x"], ["z"]), op("Cast", ["k"], ["c"], to=TensorProto.BOOL), op("If", ["c"], ["y"], then_branch=YES, else_branch=NO)],
    "loop": [op("Loop", ["k", "", "x"], ["y", "z"], body=GROW)],
    "sequence": [op("SequenceConstruct", ["x", "x"], ["s"]), op("Neg", ["x"], ["z"]), op("SequenceInsert", ["s", "z", "k"], ["t"]), op("ConcatFromSequence", ["t"], ["y"], axis=0)],
    "measured": [op("Relu", ["x"], ["r"]), op("NonZero", ["r"], ["y"]), op("Unique", ["r"], ["z"])],
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_keeps_control_flow_and_data_dependent_shapes(tmp_path, name):
    feed = {"x": random(3, 4), "k": np.array(2)}
    source = save(make_model(MODELS[name], feed, ["y", "z"], shapes={"x": ["m", 4]}), tmp_path)
    tool("onnx2mir", source, "-o", tmp_path / "out.onnx")
    sessions = [onnxruntime.InferenceSession(path) for path in (tmp_path / "out.onnx", source)]
    for k in (0, 2) if name != "loop" else (1, 3):
        for got, want in zip(
            *(s.run(None, feed | {"k": np.array(k)}) for s in sessions), strict=True
        ):
            np.testing.assert_array_equal(got, want, strict=True)


def test_fuses_and_unfuses_a_product_and_keeps_the_metadata(tmp_path):
    nodes = [
        helper.make_node("Transpose", ["x"], ["t"], perm=[0, 2, 1]),
        helper.make_node("MatMul", ["t", "x"], ["p"]),
        helper.make_node("Div", ["p", "two"], ["y"]),
    ]
    model = make_model(nodes, {"x": random(2, 3, 4)}, constants={"two": np.float32(2)})
    helper.set_model_props(model, {"labels": "cat"})
    tool("onnx2mir", save(model, tmp_path), "--emit", "onnx")
    fused = onnx.load(tmp_path / "model.opt.onnx")
    assert [node.op_type for node in fused.graph.node] == ["FusedMatMul"]
    assert fused.metadata_props == model.metadata_props
    tool("onnx2mir", tmp_path / "model.opt.onnx", "--standard-ops", "-o", tmp_path / "plain.onnx")
    assert [opset.domain for opset in onnx.load(tmp_path / "plain.onnx").opset_import] == [""]


def test_refuses_what_onnx_cannot_say_and_writes_nothing(tmp_path):
    source = write_text(tmp_path, INTEGERS, '%y = ShiftLeft %a, %b from "shifter"')
    assert "'shifter'" in tool("onnx2mir", source, "-o", tmp_path / "out.onnx", status=2).stderr
    assert not (tmp_path / "out.onnx").exists()
