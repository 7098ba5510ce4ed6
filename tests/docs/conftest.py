import sys

import numpy as np
import onnx
import pytest
from manual import ROOT
from onnx.helper import make_node
from onnx_models import BIN, make_model, random

IDS = np.int64([[3, 1, 4, 1, 5]])
TOKENS = {"input_ids": IDS, "attention_mask": np.ones_like(IDS)}
WEIGHTS = {"table": random(100, 8), "w": random(8, 100), "axis": np.int64([1])}


def encoder():
    nodes = [
        make_node("Gather", ["table", "input_ids"], ["x"]),
        make_node("Cast", ["attention_mask"], ["mask"], to=onnx.TensorProto.FLOAT),
        make_node("Einsum", ["x", "mask"], ["pooled"], equation="bsw,bs->bw"),
        make_node("MatMul", ["pooled", "w"], ["logits"]),
    ]
    shapes = {name: ["batch", "sequence"] for name in TOKENS}
    return make_model(nodes, TOKENS, ["logits"], WEIGHTS, shapes=shapes)


def decoder():
    nodes = [
        make_node("Gather", ["table", "input_ids"], ["x"]),
        make_node("Concat", ["past", "x"], ["present"], axis=1),
        make_node("Cast", ["attention_mask"], ["mask"], to=onnx.TensorProto.FLOAT),
        make_node("Einsum", ["present", "mask"], ["pooled"], equation="bsw,bs->bw"),
        make_node("Unsqueeze", ["pooled", "axis"], ["last"]),
        make_node("MatMul", ["last", "w"], ["logits"]),
    ]
    shapes = {"input_ids": [1, "new"], "attention_mask": [1, "all"], "past": [1, "old", 8]}
    inputs = TOKENS | {"past": random(1, 0, 8)}
    return make_model(nodes, inputs, ["logits", "present"], WEIGHTS, shapes=shapes)


def classifier():
    nodes = [make_node("GlobalAveragePool", ["pixels"], ["y"])]
    return make_model(nodes, {"pixels": random(1, 3, 224, 224)})


def gemm():
    node = make_node("Gemm", ["a", "b", "c"], ["y"], alpha=1.5, beta=-0.5, transA=1, transB=1)
    return make_model([node], {"a": random(3, 2), "b": random(4, 3), "c": random(4)})


def near_miss():
    nodes = [
        make_node("Transpose", ["a"], ["t"], "swap"),
        make_node("MatMul", ["t", "b"], ["p"], "fc"),
        make_node("Mul", ["p", "two"], ["y"], "double"),
    ]
    inputs = {"a": random(3, 2), "b": random(3, 4)}
    return make_model(nodes, inputs, ["y", "p"], {"two": np.float32(2)})


MODELS = {
    "model.onnx": encoder,
    "gpt2.onnx": decoder,
    "classifier.onnx": classifier,
    "gemm.onnx": gemm,
    "two-outputs.onnx": near_miss,
}


@pytest.fixture
def checkout(tmp_path):
    """A stand-in for a built checkout, with small forms of the files that the manual names."""
    (tmp_path / "build").mkdir()
    links = {
        "examples": ROOT / "examples",
        "build/release": BIN.parent,
        "build/libraries": BIN.parent,
        "build/venv": sys.prefix,
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    for name, build in MODELS.items():
        onnx.save(build(), tmp_path / name)
    np.save(tmp_path / "ids.npy", TOKENS["input_ids"])
    np.save(tmp_path / "mask.npy", TOKENS["attention_mask"])
    return tmp_path
