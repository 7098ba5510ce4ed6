"""The command-line tools on the emulated GPU."""

import ctypes
import ctypes.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from onnx import helper
from onnx_models import BIN, make_model, random, save, tool

EMULATED = BIN.parent / "emulated-cuda/run"
PACKAGE = BIN.parent / "python"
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


def libraries(folder, *names):
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).symlink_to(EMULATED.with_name("libcuda.so.1").resolve())
    return str(folder)


@pytest.fixture
def only_a_driver_of_cuda_12(tmp_path):
    """The libraries of CUDA 13 are there too, but that driver can't run them."""
    if ctypes.util.find_library("nvrtc") == "libnvrtc.so.12":
        pytest.skip("this machine has CUDA 12")
    names = ["libcuda.so.1", "libnvrtc.so.13", "libcublas.so.13", "libcublasLt.so.13"]
    return os.environ | {
        "LD_LIBRARY_PATH": libraries(tmp_path / "driver", *names),
        "MIR_EMULATED_CUDA_DRIVER_VERSION": "12080",
        "MIR_EMULATED_CUDA_MODULES": str(EMULATED.with_name("modules")),
    }


def install_pip_packages(site):
    libraries(site / "nvidia/cuda_nvrtc/lib", "libnvrtc.so.12")
    libraries(site / "nvidia/cublas/lib", "libcublas.so.12", "libcublasLt.so.12")


def test_the_tools_take_the_libraries_of_an_active_environment_that_suit_the_driver(
    determinant, tmp_path, only_a_driver_of_cuda_12
):
    def plan():
        environment = only_a_driver_of_cuda_12 | {"VIRTUAL_ENV": str(tmp_path / "venv")}
        command = [BIN / "mir", "plan", determinant, "--backend", "cuda"]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    refused = plan()
    assert refused.returncode == 2
    assert "needs NVRTC" in refused.stderr
    assert "libnvrtc.so.12" in refused.stderr
    install_pip_packages(tmp_path / "venv/lib/python3.12/site-packages")
    assert plan().returncode == 0


@pytest.mark.skipif(not PACKAGE.is_dir(), reason="the Python module is not built")
def test_python_lists_the_provider_only_with_libraries_that_it_can_import(
    tmp_path, only_a_driver_of_cuda_12
):
    def providers():
        environment = only_a_driver_of_cuda_12 | {"PYTHONPATH": f"{PACKAGE}:{tmp_path / 'site'}"}
        command = [sys.executable, "-c", "import mir; print(*mir.get_available_providers())"]
        return subprocess.check_output(command, text=True, env=environment).split()

    assert providers() == ["CPUExecutionProvider"]
    install_pip_packages(tmp_path / "site")
    assert providers() == ["CUDAExecutionProvider", "CPUExecutionProvider"]


@pytest.mark.skipif(not PACKAGE.is_dir(), reason="the Python module is not built")
def test_python_takes_and_returns_tensors_on_the_gpu():
    checks = Path(__file__).with_name("gpu_tensors_checks.py")
    done = emulated(sys.executable, "-m", "pytest", "-q", checks, PYTHONPATH=str(PACKAGE))
    assert done.returncode == 0, done.stdout + done.stderr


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
def test_outside_reports_pass_but_for_those_that_widen_float16():
    reports = sorted(path for path in (OUTSIDE / "cases/reports").iterdir() if path.is_dir())
    kept = [path for path in reports if not path.match("float16_*_65504")]
    judge = [sys.executable, OUTSIDE / "tools/check_cases.py", "--mir", BIN / "mir"]
    done = emulated(*judge, "--backend", "cuda", *kept)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_outside
@pytest.mark.parametrize("folder", ["fusion", "models"])
def test_outside_cases_need_no_host(folder):
    models = sorted((OUTSIDE / "cases" / folder).rglob("model.onnx"))
    assert models
    assert {model.parent.name: kinds for model in models if (kinds := fallbacks(model))} == {}
