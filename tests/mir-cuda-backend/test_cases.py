"""The command-line tools on the emulated GPU."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from onnx import helper
from onnx_models import BIN, make_model, random, save, tool

EMULATED = BIN.parent / "emulated-cuda/run"
OUTSIDE = Path(os.environ.get("MIR_ACCEPTANCE", "absent"))
needs_outside = pytest.mark.skipif(not OUTSIDE.is_dir(), reason="no outside cases")


def has_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def emulated(*command, **environment):
    return subprocess.run(
        [EMULATED, *command], capture_output=True, text=True, env=os.environ | environment
    )


def fallbacks(model):
    done = emulated(BIN / "mir", "plan", model, "--backend", "cuda", "--json")
    assert done.returncode == 0, done.stderr
    return [kernel["kind"] for kernel in json.loads(done.stdout)["kernels"] if kernel["fallback"]]


@pytest.fixture
def determinant(tmp_path):
    nodes = [helper.make_node("Relu", ["x"], ["r"]), helper.make_node("Det", ["r"], ["y"])]
    return save(make_model(nodes, {"x": random(3, 3)}), tmp_path)


@pytest.mark.skipif(has_driver(), reason="this machine has a driver")
def test_without_a_driver_it_says_so(determinant):
    done = tool("mir", "plan", determinant, "--backend", "cuda", status=2)
    assert "needs the NVIDIA driver" in done.stderr


def test_without_a_gpu_it_says_so(determinant):
    command = [BIN / "mir", "plan", determinant, "--backend", "cuda"]
    done = emulated(*command, MIR_EMULATED_CUDA_NO_GPU="1")
    assert done.returncode == 2
    assert "no CUDA-capable device" in done.stderr


def test_the_plan_marks_what_runs_on_the_host(determinant):
    assert fallbacks(determinant) == ["Determinant"]


def test_the_product_race_runs():
    done = emulated(BIN / "cuda-race", "gemm", "8", "16", "24")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("8 x 16 x 24") == 2


@needs_outside
@pytest.mark.parametrize("folder", ["correctness", "fusion", "models"])
def test_outside_cases_pass(folder):
    judge = [sys.executable, OUTSIDE / "tools/check_cases.py", "--mir", BIN / "mir"]
    done = emulated(*judge, "--backend", "cuda", OUTSIDE / "cases" / folder)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_outside
@pytest.mark.parametrize("folder", ["fusion", "models"])
def test_outside_cases_need_no_host(folder):
    models = sorted((OUTSIDE / "cases" / folder).rglob("model.onnx"))
    assert models
    assert {model.parent.name: kinds for model in models if (kinds := fallbacks(model))} == {}
