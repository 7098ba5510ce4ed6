"""A small text encoder, with each way of masking it and of reading it."""

import numpy as np
from onnx import TensorProto
from onnx_models import make_model, node

WIDTH, HEADS, LONGEST, VOCABULARY = 32, 4, 24, 50
# Full, padded on the right, padded on the left, with holes, and with one token.
MASK = np.int64(
    [
        [1] * 11,
        [1] * 4 + [0] * 7,
        [0] * 6 + [1] * 5,
        [0, 1, 1, 0, 0, 1, 0, 1, 0, 0, 0],
        [1] + [0] * 10,
    ]
)

READERS = {
    "every position": [node("Identity", "states")],
    "masked mean": [
        node("Unsqueeze", "real two", "real_3d"),
        node("Mul", "states real_3d", "kept"),
        node("ReduceSum", "kept one", "sum"),
        node("ReduceSum", "real_3d one", "count"),
        node("Max", "count unit", "divisor"),
        node("Div", "sum divisor"),
    ],
    "first token": [node("Gather", "states first", axis=1)],
    "last token": [node("Gather", "states last", axis=1)],
    "plain mean": [node("ReduceMean", "states", axes=[1])],
}


def feed(mask=MASK):
    return {"ids": np.random.default_rng(0).integers(0, VOCABULARY, mask.shape), "mask": mask}


def _heads(n, role, is_rotated):
    name = f"{role}{n}"
    nodes = [
        node("MatMul", f"x{n} w{name}", f"{name}_flat"),
        node("Reshape", f"{name}_flat split", f"{name}_split"),
        node("Transpose", f"{name}_split", f"{name}_plain", perm=[0, 2, 1, 3]),
    ]
    if not is_rotated:
        return [*nodes, node("Identity", f"{name}_plain", name)]
    return [
        *nodes,
        node("Split", f"{name}_plain", f"{name}_low {name}_high", axis=3),
        node("Neg", f"{name}_high", f"{name}_negated"),
        node("Concat", f"{name}_negated {name}_low", f"{name}_turned", axis=3),
        node("Mul", f"{name}_plain cos", f"{name}_a"),
        node("Mul", f"{name}_turned sin", f"{name}_b"),
        node("Add", f"{name}_a {name}_b", name),
    ]


def _layer(n, positions, between):
    bias = "bias" if positions == "relative" else "nought"
    return [
        *(
            each
            for role in "qkv"
            for each in _heads(n, role, positions == "rotary" and role != "v")
        ),
        node("Transpose", f"k{n}", f"kt{n}", perm=[0, 1, 3, 2]),
        node("MatMul", f"q{n} kt{n}", f"raw{n}"),
        node("Add", f"raw{n} {bias}", f"biased{n}"),
        node("Add", f"biased{n} levels", f"scores{n}"),
        node("Softmax", f"scores{n}", f"weights{n}"),
        node("MatMul", f"weights{n} v{n}", f"heads{n}"),
        node("Transpose", f"heads{n}", f"joined{n}", perm=[0, 2, 1, 3]),
        node("Reshape", f"joined{n} merge", f"attended{n}"),
        node("Add", f"x{n} attended{n}", f"residual{n}"),
        node("LayerNormalization", f"residual{n} gain", f"normal{n}"),
        node("MatMul", f"normal{n} wf{n}", f"wide{n}"),
        node(between, f"wide{n}" + " first_axis" * (between == "CumSum"), f"x{n + 1}"),
    ]


def encoder(reader="every position", positions="learned", never=-1e9, between="Tanh"):
    """`positions` is "learned", "relative" or "rotary". `between` ends the first layer."""
    generator = np.random.default_rng(1)

    def weights(*shape):
        return generator.normal(0, 0.25, shape).astype(np.float32)

    angles = weights(LONGEST, WIDTH // HEADS) * 8
    constants = {
        "table": weights(VOCABULARY, WIDTH),
        "places": weights(LONGEST, WIDTH),
        "all_biases": weights(HEADS, LONGEST, LONGEST),
        "all_cos": np.cos(angles),
        "all_sin": np.sin(angles),
        "gain": 1 + weights(WIDTH),
        **{f"w{role}{n}": weights(WIDTH, WIDTH) for role in "qkvf" for n in (0, 1)},
        **{"zero": [0], "one": [1], "two": [2], "one_two": [1, 2], "zeros": [0, 0]},
        **{"first": 0, "last": -1, "first_axis": 1},
        **{"split": [0, 0, HEADS, WIDTH // HEADS], "merge": [0, 0, WIDTH]},
        **{"unit": np.float32(1), "nought": np.float32(0), "never": np.float32(never)},
    }
    nodes = [
        node("Shape", "ids", "length", start=1),
        node("Concat", "length length", "lengths", axis=0),
        node("Slice", "places zero length", "place"),
        node("Slice", "all_cos zero length", "cos"),
        node("Slice", "all_sin zero length", "sin"),
        node("Slice", "all_biases zeros lengths one_two", "bias"),
        node("Gather", "table ids", "words"),
        node("Add", "words place", "x0"),
        node("Cast", "mask", "real", to=TensorProto.FLOAT),
        node("Unsqueeze", "real one_two", "real_4d"),
        node("Sub", "unit real_4d", "padding"),
        node("Mul", "padding never", "levels"),
        *_layer(0, positions, between),
        *_layer(1, positions, "Tanh"),
        node("Identity", "x2", "states"),
        *READERS[reader],
    ]
    shapes = {name: ["batch", "length"] for name in feed()}
    return make_model(nodes, feed(), constants=constants, shapes=shapes)
