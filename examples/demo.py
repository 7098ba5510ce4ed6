"""Convert a model, run it on the CPU backend, and check it against the unoptimised interpreter."""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

VOCABULARY, WIDTH, HEADS, LAYERS = 100, 64, 4, 2


class Transformer:
    """A BERT-style encoder with seeded weights, spelled out as an exporter would."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weights(self, *shape: int) -> Any:
        return self.random.normal(0, shape[0] ** -0.5, shape)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.node("MatMul", x, self.weights(inputs, outputs))
        return self.node("Add", product, self.weights(outputs))

    def add_and_norm(self, x: str, skip: str) -> str:
        total = self.node("Add", x, skip)
        return self.node("LayerNormalization", total, 1 + self.weights(WIDTH), self.weights(WIDTH))

    def heads(self, x: str, perm: list[int]) -> str:
        split = self.node("Reshape", self.linear(x, WIDTH, WIDTH), [0, 0, HEADS, WIDTH // HEADS])
        return self.node("Transpose", split, perm=perm)

    def layer(self, x: str) -> str:
        q, k, v = (self.heads(x, perm) for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
        scores = self.node("Div", self.node("MatMul", q, k), (WIDTH // HEADS) ** 0.5)
        mixed = self.node("MatMul", self.node("Softmax", scores), v)
        merged = self.node("Reshape", self.node("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
        x = self.add_and_norm(self.linear(merged, WIDTH, WIDTH), x)
        wide = self.linear(x, WIDTH, 4 * WIDTH)
        gate = self.node("Add", self.node("Erf", self.node("Div", wide, 2**0.5)), 1.0)
        gelu = self.node("Mul", self.node("Mul", wide, gate), 0.5)
        return self.add_and_norm(self.linear(gelu, 4 * WIDTH, WIDTH), x)

    def model(self) -> onnx.ModelProto:
        x = self.node("Gather", self.weights(VOCABULARY, WIDTH), "tokens")
        for _ in range(LAYERS):
            x = self.layer(x)
        self.nodes[-1].output[0] = "hidden"
        axes = ["batch", "sequence"]
        inputs = [helper.make_tensor_value_info("tokens", TensorProto.INT64, axes)]
        outputs = [helper.make_tensor_value_info("hidden", TensorProto.FLOAT, [*axes, WIDTH])]
        graph = helper.make_graph(self.nodes, "transformer", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def made_up_input(declared: dict[str, Any]) -> Any:
    """Integers are 0 or 1, which suits tokens and masks alike, and a decoder's past is empty."""

    def extent(axis: int, size: int | str) -> int:
        if isinstance(size, int):
            return size
        return 0 if size.startswith("past") else 2 if axis == 0 else 32

    shape = [extent(axis, size) for axis, size in enumerate(declared["shape"])]
    kind = declared["type"]
    values = np.random.default_rng(1).uniform(0, 2, shape)
    return values.astype(bool if kind == "bool" else f"{kind[0]}{int(kind[1:]) // 8}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", type=Path, help="the folder with mir and onnx2mir")
    parser.add_argument("work", type=Path, help="a folder for the demo's files")
    parser.add_argument("model", type=Path, nargs="?", help="default: a small transformer")
    arguments = parser.parse_args()

    def show(tool: str, *words: object) -> None:
        print("\n$", tool, shlex.join(map(str, words)), flush=True)
        if status := subprocess.call([arguments.bin / tool, *map(str, words)]):
            sys.exit(status)

    data = arguments.work / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    source = arguments.model or arguments.work / "transformer.onnx"
    if arguments.model is None:
        onnx.save(Transformer().model(), source)
    converted = arguments.work / "model.mir"
    show("onnx2mir", source, "-o", converted)
    show("mir", "plan", converted)

    info = json.loads(subprocess.check_output([arguments.bin / "mir", "info", converted, "--json"]))
    for i, declared in enumerate(info["inputs"]):
        onnx.save_tensor(numpy_helper.from_array(made_up_input(declared)), data / f"input_{i}.pb")
    common = ["--inputs", data, "--format", "pb", "--outputs"]
    show("mir", "run", converted, *common, arguments.work / "cpu")
    show("mir", "run", source, *common, data, "--backend", "interpreter", "-O0")
    show("mir", "bench", converted, "--inputs", data, "--seconds", 0.5)

    print()
    compared = 0
    for i, output in enumerate(info["outputs"]):
        got, want = (
            numpy_helper.to_array(onnx.load_tensor(folder / f"output_{i}.pb")).astype(np.float64)
            for folder in (arguments.work / "cpu", data)
        )
        if got.shape != want.shape:
            sys.exit(f"{output['name']!r} has the shape {got.shape} instead of {want.shape}")
        if not np.allclose(got, want, rtol=1e-3, atol=1e-4, equal_nan=True):
            sys.exit(f"{output['name']!r} differs by up to {np.abs(got - want).max():.2g}")
        compared += int(np.isfinite(want).sum())
    if compared == 0:
        sys.exit("The made-up inputs give no finite output, so there is nothing to compare.")
    print("The CPU backend agrees with the interpreter.")


if __name__ == "__main__":
    main()
