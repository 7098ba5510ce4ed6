"""Each outside case, converted to each form, and judged by the outside checker."""

import os
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from onnx_models import BIN, tool

SHARED = Path(os.environ.get("MIR_ACCEPTANCE", "absent")).resolve()
pytestmark = pytest.mark.skipif(not (SHARED / "cases").is_dir(), reason="no outside cases")


def cases(*suites):
    found = []
    for suite in suites:
        models = sorted(SHARED.glob(f"cases/{suite}/*/model.onnx"))
        assert models, f"there are no cases in {suite}"
        found += [model.parent for model in models]
    return found


def is_unquantised(case):
    """onnxruntime's int8 results depend on the CPU, so it misses these from the original too."""
    weights = onnx.load(case / "model.onnx", load_external_data=False).graph.initializer
    return all(tensor.data_type != onnx.TensorProto.INT8 for tensor in weights)


def convert_all(folders, into, *flags):
    for case in folders:
        (into / case.name).mkdir()
        for entry in case.iterdir():
            (into / case.name / entry.name).symlink_to(entry)
        tool("onnx2mir", case / "model.onnx", "-o", into / case.name / "converted", *flags)


def judge(folder, *subject):
    checker = [sys.executable, SHARED / "tools/check_cases.py", "--model-name", "converted"]
    done = subprocess.run([*checker, *subject, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("form", ["mir", "text"])
def test_every_case_passes_from_our_own_forms(tmp_path, form):
    convert_all(cases("correctness", "fusion", "models"), tmp_path, "--emit", form)
    judge(tmp_path, "--mir", BIN / "mir")


@pytest.mark.parametrize("flags", [[], ["--standard-ops"]], ids=["fused", "standard"])
def test_exported_cases_pass_in_onnxruntime(tmp_path, flags):
    convert_all(
        filter(is_unquantised, cases("fusion", "models")), tmp_path, "--emit", "onnx", *flags
    )
    judge(tmp_path, "--onnxruntime")


def test_exported_fusion_cases_have_no_more_nodes(tmp_path):
    convert_all(cases("fusion"), tmp_path, "--emit", "onnx")
    for case in tmp_path.glob("*/converted"):
        before, after = (onnx.load(p, "protobuf") for p in (case.parent / "model.onnx", case))
        assert len(after.graph.node) <= len(before.graph.node), case.parent.name
