"""How `./dev models` judges an export. NumPy stands in for PyTorch."""

import runpy
import subprocess
import sys
from pathlib import Path

import mir
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node
from onnx_models import BIN, make_model, random, save

SCRIPT = Path(__file__).parents[3] / "bench/check_models.py"
DEFINED = runpy.run_path(str(SCRIPT))
Output, Tolerance = DEFINED["Output"], DEFINED["Tolerance"]
NARROW, USUAL, WIDE = Tolerance(1e-5, 1e-5), Tolerance(1e-3, 1e-3), Tolerance(1, 10)
X, W = random(3, 4), random(4, 5)


@pytest.mark.parametrize(
    ("backend_error", "pytorch_error", "derived", "blamed"),
    [
        pytest.param(1e-6, -1e-6, NARROW, [], id="slight rounding"),
        pytest.param(1e-4, 0, NARROW, ["the backend"], id="a slight fault in a kernel"),
        pytest.param(0, 1e-4, NARROW, ["PyTorch"], id="a slight fault in the importer"),
        pytest.param(5e-3, -3e-3, WIDE, [], id="amplified rounding"),
        pytest.param(0.1, 3e-3, WIDE, ["the backend"], id="a kernel's fault behind it"),
        pytest.param(5e-3, 0.1, WIDE, ["PyTorch"], id="the importer's fault behind it"),
        pytest.param(50, 50, WIDE, ["the backend", "PyTorch"], id="both far off"),
        pytest.param(np.nan, 0, WIDE, ["the backend"], id="NaN"),
    ],
)
def test_rounding_passes_and_a_fault_does_not(backend_error, pytorch_error, derived, blamed):
    output = Output("y", X, X + backend_error, X + pytorch_error, derived)
    assert [problem.partition(",")[0] for problem in output.problems(USUAL)] == blamed


def test_agreeing_on_nan_is_no_pass():
    assert Output("y", X * np.nan, X * np.nan, X * np.nan, WIDE).problems(USUAL)


def judge(folder, status):
    command = [sys.executable, SCRIPT, folder, BIN / "mir"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_an_export_fails_once_a_weight_is_off(tmp_path, monkeypatch):
    def write_model(weight):
        nodes = [make_node("Neg", "x", "n"), make_node("MatMul", "xw", "y")]
        save(make_model(nodes, {"x": X}, "ny", {"w": weight}), export)

    monkeypatch.setenv("PYTHONPATH", str(Path(mir.__file__).parents[1]))
    assert "there is no model.onnx" in judge(tmp_path, status=1)
    export = tmp_path / "layer"
    export.mkdir()
    write_model(W)
    assert "has no test data" in judge(tmp_path, status=1)

    (export / "data.json").write_text('{"rtol": 1e-3, "atol": 1e-3}')
    (export / "test_data_set_0").mkdir()
    for name, array in {"input_0": X, "output_0": -X, "output_1": X @ W}.items():
        onnx.save_tensor(numpy_helper.from_array(array), export / f"test_data_set_0/{name}.pb")
    assert "1 data sets passed, 0 failed" in judge(tmp_path, status=0)
    write_model(W * np.float32(1.01))
    assert "output 'y': PyTorch" in judge(tmp_path, status=1)
