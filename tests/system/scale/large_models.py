"""Models that are large in one way each."""

import numpy as np
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_models import make_model, random

X = random(2, 8)
CONSTANTS = {
    "half": np.float32(0.5),
    "flip": np.eye(8, dtype=np.float32)[::-1],
    "huge": np.float32(1e30),
    "fold": np.tile(np.eye(8, dtype=np.float32) / 2, (2, 1)),
    "end": np.int64([2**63 - 1]),
    "first": np.int64([0]),
    "rest": np.int64([-1]),
    "ones": np.ones(8, np.float32),
}


def subgraph(nodes):
    outputs = [helper.make_empty_tensor_value_info(nodes[-1].output[0])]
    return helper.make_graph(nodes, "branch", [], outputs)


# Each gives a few nodes from x to y, and names what lies between with the prefix p.


def elementwise(x, y, p):
    return [make_node("Mul", [x, "half"], [p]), make_node("Cos", [p], [y])]


def views(x, y, p):
    return [make_node("Transpose", [x], [p]), make_node("Transpose", [p], [y])]


def layers(x, y, p):
    return [
        make_node("Constant", [], [p + "b"], value_floats=[0, 0, 0, 0, 0, 0, 0, int(p[1:]) / 1e6]),
        make_node("MatMul", [x, "flip"], [p + "m"]),
        make_node("Add", [p + "m", p + "b"], [p + "a"]),
        make_node("Add", [p + "a", x], [p + "r"]),
        make_node("LayerNormalization", [p + "r", "ones"], [y]),
    ]


def shape_arithmetic(x, y, p):
    return [
        make_node("Shape", [x], [p + "s"]),
        make_node("Gather", [p + "s", "first"], [p + "n"]),
        make_node("Concat", [p + "n", "rest"], [p + "t"], axis=0),
        make_node("Softmax", [x], [p + "e"]),
        make_node("Reshape", [p + "e", p + "t"], [y]),
    ]


def one_value_many_readers(x, y, p):
    return [
        make_node("LeakyRelu", ["x"], [p], alpha=int(p[1:]) / 1e6),
        make_node("Max", [x, p], [y]),
    ]


def branches(x, y, p):
    yes, no = ([make_node(kind, [x], [p + kind])] for kind in ("Cos", "Sin"))
    return [
        make_node("ReduceMax", [x], [p + "m"], keepdims=0),
        make_node("Less", [p + "m", "half"], [p + "c"]),
        make_node("If", [p + "c"], [y], then_branch=subgraph(yes), else_branch=subgraph(no)),
    ]


def sizes_from_data(x, y, p):
    """Each has a new size, which a branch uses and a requirement holds to the old one."""
    yes, no = ([make_node(kind, [p + "k"], [p + kind])] for kind in ("Cos", "Sin"))
    return [
        make_node("ReduceMax", [x], [p + "m"], axes=[1], keepdims=0),
        make_node("Less", [p + "m", "huge"], [p + "c"]),
        make_node("Compress", [x, p + "c"], [p + "k"], axis=0),
        make_node("ReduceMax", [x], [p + "t"], keepdims=0),
        make_node("Less", [p + "t", "huge"], [p + "f"]),
        make_node("If", [p + "f"], [p + "i"], then_branch=subgraph(yes), else_branch=subgraph(no)),
        make_node("Concat", [p + "i", "x"], [p + "j"], axis=1),
        make_node("MatMul", [p + "j", "fold"], [y]),
    ]


def slices_from_data(x, y, p):
    """Each is a view of the one before, from a row that only the run can tell."""
    return [
        make_node("ReduceMax", [x], [p + "m"], keepdims=0),
        make_node("Greater", [p + "m", "huge"], [p + "c"]),
        make_node("Cast", [p + "c"], [p + "i"], to=TensorProto.INT64),
        make_node("Add", [p + "i", "first"], [p + "s"]),
        make_node("Slice", [x, p + "s", "end"], [y]),
    ]


def chain(block, count):
    nodes, x = [], "x"
    while len(nodes) < count:
        y = f"y{len(nodes)}"
        nodes += block(x, y, f"p{len(nodes)}")
        x = y
    return make_model(nodes, {"x": X}, [x], CONSTANTS, shapes={"x": ["n", 8]})


def split_and_join(count):
    """Two nodes with as many outputs and inputs as there are nodes between them."""
    parts, results = ([f"{kind}{i}" for i in range(count)] for kind in "pr")
    nodes = [
        make_node("Tile", ["x", "repeats"], ["wide"]),
        make_node("Split", ["wide"], parts, axis=1),
        *(make_node("Cos", [part], [result]) for part, result in zip(parts, results, strict=True)),
        make_node("Concat", results, ["y"], axis=1),
    ]
    return make_model(nodes, {"x": X}, constants={"repeats": np.int64([1, count])})


def joined_sizes_from_data(count):
    """One Concat of parts whose sizes all come from data."""
    nodes, parts = [], [f"p{i}" for i in range(count // 3)]
    levels = {part + "l": np.float32(i / len(parts)) for i, part in enumerate(parts)}
    for part in parts:
        nodes.append(make_node("Greater", ["x", part + "l"], [part + "g"]))
        nodes.append(make_node("NonZero", [part + "g"], [part + "n"]))
        nodes.append(make_node("Cast", [part + "n"], [part], to=TensorProto.FLOAT))
    nodes.append(make_node("Concat", parts, ["y"], axis=1))
    return make_model(nodes, {"x": X}, constants=levels)


BLOCKS = [
    elementwise,
    views,
    layers,
    shape_arithmetic,
    one_value_many_readers,
    branches,
    sizes_from_data,
    slices_from_data,
]
GRAPHS = {block.__name__: lambda count, block=block: chain(block, count) for block in BLOCKS}
GRAPHS["split_and_join"] = split_and_join
GRAPHS["joined_sizes_from_data"] = joined_sizes_from_data


def write_heavy_model(folder, layer_count, width):
    """Layers of three projections each.
    Every other layer lies at an odd offset, and must be copied. Returns an input and its output."""
    x = expected = random(1, width)
    model = make_model([], {"y0": x}, [f"y{layer_count}"], {"heads": np.int64([1, 1, width])})
    weights = random(width, width) * np.float32(np.sqrt(3 / width))
    with open(folder / "weights.bin", "wb") as file:
        for layer in range(layer_count):
            file.write(b"\0" * (4 - file.tell() % 4 + layer % 2))
            total = 0
            for name in (f"{kind}{layer}" for kind in "qkv"):
                weights[0] = np.roll(weights[0], 1)
                total = total + expected @ weights
                tensor = model.graph.initializer.add(name=name, dims=weights.shape)
                tensor.data_type, tensor.data_location = TensorProto.FLOAT, TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value="weights.bin")
                tensor.external_data.add(key="offset", value=str(file.tell()))
                file.write(weights.data)
                model.graph.node.append(make_node("MatMul", [f"y{layer}", name], [name + "m"]))
                model.graph.node.append(make_node("Reshape", [name + "m", "heads"], [name + "h"]))
            heads = [f"{kind}{layer}h" for kind in "qkv"]
            model.graph.node.append(make_node("Mean", heads, [f"y{layer + 1}"]))
            expected = total / 3
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return x, expected.reshape(1, 1, width)
