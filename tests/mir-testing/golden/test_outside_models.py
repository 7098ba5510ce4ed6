"""Goldens and mir verify on exported models. Skipped where their folder is absent."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_models import tool
from test_golden import expect_onnxruntime_passes

OUTSIDE = Path(os.environ.get("MIR_ACCEPTANCE", "absent"))
if not OUTSIDE.is_dir():
    pytest.skip("there are no outside cases", allow_module_level=True)

MODELS = sorted(OUTSIDE.glob("cases/models/*/model.onnx"))
FLOAT32 = [path for path in MODELS if not {"float16", "int8"} & set(path.parent.name.split("_"))]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=[path.parent.name for path in paths])


def scale_last_weight(model, factor):
    """Scales the last matrix of a product or gain of a norm, and returns its name."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    views = {
        n.output[0]: n.input[0] for n in model.graph.node if n.op_type in ("Transpose", "Identity")
    }
    for node in reversed(model.graph.node):
        is_norm = node.op_type.endswith("Normalization")
        if not is_norm and node.op_type not in (
            "MatMul",
            "Gemm",
            "FusedMatMul",
            "FusedGemm",
            "Mul",
        ):
            continue
        for name in node.input:
            weight = weights.get(views.get(name, name))
            if (
                weight is not None
                and weight.data_type == onnx.TensorProto.FLOAT
                and np.prod(weight.dims) > 1
            ):
                scaled = numpy_helper.to_array(weight) * np.float32(factor)
                weight.CopyFrom(numpy_helper.from_array(scaled, weight.name))
                return weight.name
    raise AssertionError("there is no weight")


@each(FLOAT32)
def test_goldens_pass_a_correct_runtime_and_fail_a_weight_that_is_off(path, tmp_path):
    assert not tool("mir", "golden", path, "-o", tmp_path).stderr
    share = expect_onnxruntime_passes(tmp_path)
    ours = tool("mir", "test", tmp_path, "-v").stdout
    model = onnx.load(tmp_path / "model.onnx")
    name = scale_last_weight(model, 1.01)
    onnx.save(model, tmp_path / "model.onnx")
    wrong = tool("mir", "test", tmp_path, status=1).stdout
    shares = [
        max(map(float, re.findall(r"(\S+) times the tolerance", text))) for text in (ours, wrong)
    ]
    print(f"\nUsed: onnxruntime {share:.3f}, MIR {shares[0]:.3f}, with {name} off {shares[1]}")


@each(sorted(set(MODELS) - set(FLOAT32)))
def test_goldens_of_other_types_pass(path, tmp_path):
    tool("mir", "golden", path, "-o", tmp_path)
    tool("mir", "test", tmp_path)
    # Without VNNI, onnxruntime's products of bytes saturate.
    if "int8" not in path.parent.name:
        expect_onnxruntime_passes(tmp_path)


@each(MODELS)
def test_verify_finds_no_fault(path, tmp_path):
    assert "agree with the interpreter" in tool("mir", "verify", path, "-o", tmp_path).stdout
