"""Writes the raced models as ONNX without their weights, which the GPU host makes from a list."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

BERT = {
    "full": {"layers": 12, "heads": 12, "width": 768, "words": 30522, "sequence": 128},
    "tiny": {"layers": 1, "heads": 2, "width": 16, "words": 50, "sequence": 8},
}
RESNET = {
    "full": {"blocks": [3, 4, 6, 3], "width": 64, "side": 224, "classes": 1000},
    "tiny": {"blocks": [1, 2], "width": 8, "side": 16, "classes": 8},
}
# The full one has the sizes of SmolLM2-135M.
DECODER = {
    "full": {"layers": 30, "heads": 9, "kv_heads": 3, "head": 64, "hidden": 1536, "words": 49152},
    "tiny": {"layers": 1, "heads": 4, "kv_heads": 2, "head": 8, "hidden": 64, "words": 64},
}
POSITIONS = 2048
BLOCK = 32


class Writer:
    def __init__(self, dtype):
        self.dtype = np.dtype(dtype)
        self.element = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.inputs, self.outputs, self.nodes, self.constants = [], [], [], []
        self.weights, self.offset = {}, 0

    def input(self, name, shape, element=None):
        self.inputs.append(helper.make_tensor_value_info(name, element or self.element, shape))
        return name

    def output(self, name, value):
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_empty_tensor_value_info(name))

    def op(self, kind, *inputs, **attributes):
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, value, dtype=None):
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype or self.dtype), name))
        return name

    def integers(self, *values):
        return self.constant(values, np.int64)

    def reshape(self, x, *shape):
        return self.op("Reshape", x, self.integers(*shape))

    def weight(self, name, shape, mean=0.0, deviation=0.02, dtype=None):
        """Floats are normal, and bytes uniform."""
        dtype = np.dtype(dtype or self.dtype)
        length = math.prod(shape) * dtype.itemsize
        tensor = TensorProto(name=name, dims=shape)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(dtype)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": "weights", "offset": self.offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.constants.append(tensor)
        self.weights[name] = [shape, dtype.name, mean, deviation]
        self.offset += length
        return name

    def linear(self, x, name, inputs, outputs):
        product = self.op("MatMul", x, self.weight(f"{name}.weight", [inputs, outputs]))
        return self.op("Add", product, self.weight(f"{name}.bias", [outputs]))

    def save(self, folder, settings):
        graph = helper.make_graph(self.nodes, "model", self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        folder.mkdir(parents=True)
        onnx.save(
            helper.make_model(graph, opset_imports=opsets, ir_version=11), folder / "model.onnx"
        )
        (folder / "model.json").write_text(json.dumps({**settings, "weights": self.weights}))


def write_bert(w, layers, heads, width, words, sequence):
    def norm(x, name):
        gain, bias = w.weight(f"{name}.gain", [width], mean=1), w.weight(f"{name}.bias", [width])
        return w.op("LayerNormalization", x, gain, bias, epsilon=1e-12)

    def heads_of(x, name, perm):
        split = w.reshape(w.linear(x, name, width, width), 0, 0, heads, width // heads)
        return w.op("Transpose", split, perm=perm)

    ids = w.input("ids", ["batch", sequence], TensorProto.INT64)
    x = w.op("Gather", w.weight("words", [words, width]), ids)
    x = norm(w.op("Add", x, w.weight("places", [sequence, width])), "start")
    for i in range(layers):
        q, k = heads_of(x, f"{i}.q", [0, 2, 1, 3]), heads_of(x, f"{i}.k", [0, 2, 3, 1])
        scores = w.op("Mul", w.op("MatMul", q, k), w.constant((width / heads) ** -0.5))
        mixed = w.op("MatMul", w.op("Softmax", scores), heads_of(x, f"{i}.v", [0, 2, 1, 3]))
        mixed = w.reshape(w.op("Transpose", mixed, perm=[0, 2, 1, 3]), 0, 0, width)
        x = norm(w.op("Add", w.linear(mixed, f"{i}.out", width, width), x), f"{i}.first")
        hidden = w.op("Gelu", w.linear(x, f"{i}.up", width, 4 * width))
        x = norm(w.op("Add", w.linear(hidden, f"{i}.down", 4 * width, width), x), f"{i}.second")
    w.output("states", x)


def write_resnet(w, blocks, width, side, classes):
    """Its batch norms are folded, as exporters leave them."""

    def conv(x, name, inputs, outputs, size, stride=1):
        deviation = (inputs * size * size) ** -0.5
        filters = w.weight(f"{name}.weight", [outputs, inputs, size, size], deviation=deviation)
        bias = w.weight(f"{name}.bias", [outputs])
        return w.op("Conv", x, filters, bias, strides=[stride] * 2, pads=[size // 2] * 4)

    x = w.op("Relu", conv(w.input("images", ["batch", 3, side, side]), "stem", 3, width, 7, 2))
    x = w.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels = width
    for stage, count in enumerate(blocks):
        inner = width << stage
        for block in range(count):
            name, stride = f"{stage}.{block}", 2 if stage > 0 and block == 0 else 1
            y = w.op("Relu", conv(x, f"{name}.a", channels, inner, 1))
            y = w.op("Relu", conv(y, f"{name}.b", inner, inner, 3, stride))
            if block == 0:
                x = conv(x, f"{name}.skip", channels, 4 * inner, 1, stride)
            x = w.op("Relu", w.op("Add", conv(y, f"{name}.c", inner, 4 * inner, 1), x))
            channels = 4 * inner
    pooled = w.op("Flatten", w.op("GlobalAveragePool", x))
    w.output("logits", w.linear(pooled, "head", channels, classes))


def write_decoder(w, layers, heads, kv_heads, head, hidden, words):
    """A Llama with 4-bit weights, which returns its last position's best token and logit."""
    width = heads * head

    def packed(x, name, inputs, outputs):
        blocks = inputs // BLOCK
        numbers = w.weight(f"{name}.numbers", [outputs, blocks, BLOCK // 2], dtype=np.uint8)
        step = 0.1 * inputs**-0.5
        scales = w.weight(f"{name}.scales", [outputs, blocks], deviation=step)
        sizes = {"K": inputs, "N": outputs, "bits": 4, "block_size": BLOCK}
        return w.op("MatMulNBits", x, numbers, scales, domain="com.microsoft", **sizes)

    def norm(x, name):
        return w.op("RMSNormalization", x, w.weight(name, [width], mean=1), epsilon=1e-5)

    def heads_of(x, name, count):
        split = w.reshape(packed(x, name, width, count * head), 0, 0, count, head)
        return w.op("Transpose", split, perm=[0, 2, 1, 3])

    def rotated(x):
        lower = w.op("Slice", x, w.integers(0), w.integers(head // 2), w.integers(-1))
        upper = w.op("Slice", x, w.integers(head // 2), w.integers(head), w.integers(-1))
        turned = w.op("Concat", w.op("Neg", upper), lower, axis=-1)
        return w.op("Add", w.op("Mul", x, cosines), w.op("Mul", turned, sines))

    def cached(x, name):
        present = w.op("Concat", f"past.{name}", x, axis=2)
        caches[f"present.{name}"] = present
        return present

    def extent(x, axis):
        return w.op("Gather", w.op("Shape", x), w.constant(axis, np.int64))

    ids = w.input("ids", [1, "new"], TensorProto.INT64)
    for name in (f"past.{i}.{part}" for i in range(layers) for part in "kv"):
        w.input(name, [1, kv_heads, "old", head])
    old, zero, one = extent("past.0.k", 2), w.constant(0, np.int64), w.constant(1, np.int64)
    total = w.op("Add", old, extent(ids, 1))
    positions = w.op("Range", old, total, one)
    cosines = w.op("Gather", w.weight("cosines", [POSITIONS, head], deviation=0.7), positions)
    sines = w.op("Gather", w.weight("sines", [POSITIONS, head], deviation=0.7), positions)
    queries = w.op("Unsqueeze", positions, w.integers(1))
    is_visible = w.op("LessOrEqual", w.op("Range", zero, total, one), queries)
    mask = w.op("Where", is_visible, w.constant(0), w.constant(-np.inf))

    caches = {}
    x = w.op("Gather", w.weight("words", [words, width], deviation=1), ids)
    for i in range(layers):
        y = norm(x, f"{i}.first")
        q = rotated(heads_of(y, f"{i}.q", heads))
        k = cached(rotated(heads_of(y, f"{i}.k", kv_heads)), f"{i}.k")
        v = cached(heads_of(y, f"{i}.v", kv_heads), f"{i}.v")
        mixed = w.op("Transpose", w.op("Attention", q, k, v, mask), perm=[0, 2, 1, 3])
        x = w.op("Add", x, packed(w.reshape(mixed, 0, 0, width), f"{i}.out", width, width))
        y = norm(x, f"{i}.second")
        gate = packed(y, f"{i}.gate", width, hidden)
        gate = w.op("Mul", gate, w.op("Sigmoid", gate))
        y = w.op("Mul", gate, packed(y, f"{i}.up", width, hidden))
        x = w.op("Add", x, packed(y, f"{i}.down", hidden, width))
    last = w.op("Slice", x, w.integers(-1), w.integers(POSITIONS), w.integers(1))
    logits = packed(norm(last, "end"), "head", width, words)
    w.output("token", w.op("ArgMax", logits, axis=-1, keepdims=0))
    w.output("logit", w.op("ReduceMax", logits, w.integers(-1), keepdims=0))
    for name, value in caches.items():
        w.output(name, value)


def main():
    for name, write, sizes, dtypes in (
        ("bert", write_bert, BERT, ["float16", "float32"]),
        ("resnet", write_resnet, RESNET, ["float16"]),
        ("decoder", write_decoder, DECODER, ["float16"]),
    ):
        for size, settings in sizes.items():
            for dtype in dtypes:
                writer = Writer(dtype)
                write(writer, **settings)
                writer.save(Path(sys.argv[1], f"{name}-{size}-{dtype}"), settings)


if __name__ == "__main__":
    main()
