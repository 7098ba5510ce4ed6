"""The outside cases, judged by their own checker. Skipped where their folder is absent."""

import csv
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import onnx
import pytest
from onnx_models import BIN, kernels, tool

ROOT = Path(os.environ.get("MIR_ACCEPTANCE", "absent"))
CASES = ROOT / "cases"
pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="there are no outside cases")


def table(path):
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    assert rows
    return rows


@pytest.mark.parametrize("level", ["-O0", "-O1"])
@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_answers(backend, level):
    folders = [CASES / name for name in ("correctness", "fusion", "models")]
    flags = ["--mir", BIN / "mir", "--backend", backend, f"--flag={level}"]
    subprocess.run([sys.executable, ROOT / "tools/check_cases.py", *flags, *folders], check=True)


@pytest.mark.parametrize("level", ["-O0", "-O1"])
@pytest.mark.parametrize("model", ["model.onnx", "model.mir"])
def test_bug_reports(tmp_path, model, level):
    for case in (CASES / "reports").iterdir():
        (tmp_path / case.name).mkdir()
        for entry in case.iterdir():
            (tmp_path / case.name / entry.name).symlink_to(entry.resolve())
        tool("onnx2mir", tmp_path / case.name / "model.onnx", level)
    flags = ["--mir", BIN / "mir", "--model-name", model, f"--flag={level}"]
    subprocess.run([sys.executable, ROOT / "tools/check_cases.py", *flags, tmp_path], check=True)


def test_fusion_cases_stay_within_their_kernels():
    for row in table(CASES / "fusion/kernels.tsv"):
        plan = kernels(CASES / "fusion" / row["case"] / "model.onnx")
        assert len(plan) <= int(row["max_kernels"]), row["case"]
        assert not any(kernel["fallback"] for kernel in plan), row["case"]


def test_models_fuse_every_attention_and_never_fall_back():
    paths = sorted(CASES.glob("models/*/model.onnx"))
    assert paths
    for path in paths:
        plan = kernels(path)
        assert not any(kernel["fallback"] for kernel in plan), path
        nodes = Counter(n.op_type for n in onnx.load(path, load_external_data=False).graph.node)
        kinds = [kernel["kind"] for kernel in plan]
        if not path.parent.name.startswith(("mlp", "lstm")):
            assert kinds.count("Attention") == nodes["Softmax"] + nodes["Attention"], path
        if path.parent.name.startswith("bert") and "int8" not in path.parent.name:
            first, second = [i for i, kind in enumerate(kinds) if kind == "Attention"]
            assert second - first <= 7, path


def test_invalid_files_are_refused_with_their_cause(tmp_path):
    for row in table(CASES / "invalid/expect.tsv"):
        path = CASES / "invalid" / row["file"]
        message = tool("onnx2mir", path, "-o", tmp_path / "out.mir", status=2).stderr
        assert re.search(row["pattern"], message.replace(str(path), ""), re.IGNORECASE), message
        assert not list(tmp_path.iterdir())
