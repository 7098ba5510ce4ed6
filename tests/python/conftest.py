import numpy as np
import pytest
from onnx import helper
from onnx_models import make_model, random, save


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MIR_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def layer(tmp_path):
    """The path of a model with two outputs, and what it computes."""
    w = random(4, 300)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Relu", ["p"], ["y"])]
    model = make_model(nodes, {"x": random(2, 4)}, ["y", "p"], {"w": w}, shapes={"x": ["batch", 4]})
    helper.set_model_props(model, {"labels": "cat,dog"})
    return save(model, tmp_path), lambda x: [np.maximum(x @ w, 0), x @ w]
