"""Writes BERT as ONNX without its weights, which the GPU host makes from the list beside it."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIZES = {
    "base": {"layers": 12, "heads": 12, "width": 768, "words": 30522, "sequence": 128},
    "tiny": {"layers": 1, "heads": 2, "width": 16, "words": 50, "sequence": 8},
}


class Writer:
    def __init__(self, dtype):
        self.dtype = np.dtype(dtype)
        self.nodes, self.constants, self.weights, self.offset = [], [], {}, 0

    def op(self, kind, *inputs, **attributes):
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, value, dtype=None):
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype or self.dtype), name))
        return name

    def weight(self, name, *shape):
        length = math.prod(shape) * self.dtype.itemsize
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        tensor = TensorProto(name=name, dims=shape, data_type=element)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": "weights", "offset": self.offset, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.constants.append(tensor)
        self.weights[name] = shape
        self.offset += length
        return name

    def linear(self, x, name, inputs, outputs):
        product = self.op("MatMul", x, self.weight(f"{name}.weight", inputs, outputs))
        return self.op("Add", product, self.weight(f"{name}.bias", outputs))

    def norm(self, x, name, width):
        gain, bias = self.weight(f"{name}.gain", width), self.weight(f"{name}.bias", width)
        return self.op("LayerNormalization", x, gain, bias, epsilon=1e-12)

    def layer(self, x, name, heads, width):
        def split(part, perm):
            shape = self.constant([0, 0, heads, width // heads], np.int64)
            projected = self.linear(x, f"{name}.{part}", width, width)
            return self.op("Transpose", self.op("Reshape", projected, shape), perm=perm)

        scores = self.op("MatMul", split("q", [0, 2, 1, 3]), split("k", [0, 2, 3, 1]))
        weights = self.op("Softmax", self.op("Mul", scores, self.constant((width / heads) ** -0.5)))
        mixed = self.op("MatMul", weights, split("v", [0, 2, 1, 3]))
        mixed = self.op("Transpose", mixed, perm=[0, 2, 1, 3])
        mixed = self.op("Reshape", mixed, self.constant([0, 0, width], np.int64))
        x = self.op("Add", self.linear(mixed, f"{name}.out", width, width), x)
        x = self.norm(x, f"{name}.first", width)
        hidden = self.op("Gelu", self.linear(x, f"{name}.up", width, 4 * width))
        x = self.op("Add", self.linear(hidden, f"{name}.down", 4 * width, width), x)
        return self.norm(x, f"{name}.second", width)


def write(folder, dtype, layers, heads, width, words, sequence):
    writer = Writer(dtype)
    x = writer.op("Gather", writer.weight("words", words, width), "ids")
    x = writer.norm(writer.op("Add", x, writer.weight("places", sequence, width)), "start", width)
    for layer in range(layers):
        x = writer.layer(x, str(layer), heads, width)
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch", sequence])
    outputs = [helper.make_empty_tensor_value_info(x)]
    graph = helper.make_graph(writer.nodes, "bert", [ids], outputs, writer.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    description = {"layers": layers, "heads": heads, "weights": writer.weights}
    (folder / "model.json").write_text(json.dumps(description))


if __name__ == "__main__":
    for size, settings in SIZES.items():
        for dtype in ("float32", "float16"):
            write(Path(sys.argv[1], f"{size}-{dtype}"), dtype, **settings)
