"""No test, benchmark, example or script lets a peer report usage.

Each peer reads its variable as it is imported. tests/conftest.py sets them for what pytest runs,
and any other file sets them itself, above its imports, so that it may be started in any way.
"""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
ONNXRUNTIME, OPENVINO = "ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT"
BOTH = {ONNXRUNTIME, OPENVINO}
# The variables that each package needs. The last three have code that imports a peer.
NEEDS = {
    "onnxruntime": {ONNXRUNTIME},
    "onnxruntime_genai": {ONNXRUNTIME},
    "openvino": {OPENVINO},
    "onnxscript": {ONNXRUNTIME},
    "torch": BOTH,
    "transformers": BOTH,
}
FOLDERS = ["bench", "examples", "python", "scripts", "tests"]


def modules_named_by(node, imports_by_name):
    match node:
        case ast.Import(names=names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module=str(module)):
            return [module]
        case ast.Constant(value=str(text)) if imports_by_name:
            return [text]
    return []


def variables_set_too_late(source):
    """Those that a top-level statement needs, and that none above it has set."""
    imports_by_name = "import_module" in source or "__import__" in source
    unset, late = set(BOTH), set()
    for statement in ast.parse(source).body:
        unset -= {name for name in BOTH if ast.unparse(statement) == f"os.environ[{name!r}] = '1'"}
        for node in ast.walk(statement):
            for module in modules_named_by(node, imports_by_name):
                late |= unset & NEEDS.get(module.partition(".")[0], set())
    return late


def is_run_by_pytest_alone(path):
    is_test = path.name == "conftest.py" or path.name.startswith("test_")
    return is_test and path.is_relative_to(ROOT / "tests")


def test_a_script_turns_telemetry_off_before_it_loads_a_peer():
    paths = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]
    scripts = [path for path in paths if not is_run_by_pytest_alone(path)]
    assert ROOT / "bench/race/engines.py" in scripts
    late = {str(path): variables_set_too_late(path.read_text()) for path in scripts}
    assert {path: names for path, names in late.items() if names} == {}


OFF = 'os.environ["ORT_DISABLE_TELEMETRY"] = "1"\n'


@pytest.mark.parametrize(
    ("source", "late"),
    [
        (OFF + "import onnxruntime", set()),
        ("import onnxruntime as ort\n" + OFF, {ONNXRUNTIME}),
        (OFF.replace('"1"', '"0"') + "import onnxruntime", {ONNXRUNTIME}),
        ("def f():\n  from onnxruntime.quantization import quantize", {ONNXRUNTIME}),
        ('importlib.import_module("onnxruntime")', {ONNXRUNTIME}),
        (OFF + "import numpy, openvino", {OPENVINO}),
        ('print("onnxruntime")', set()),
    ],
)
def test_each_way_to_load_a_peer_is_seen(source, late):
    assert variables_set_too_late(source) == late


def test_what_a_test_starts_has_telemetry_off():
    for name in BOTH:
        assert subprocess.check_output(["printenv", name]) == b"1\n"


def test_pytest_needs_no_help_from_its_caller(tmp_path):
    test = f"{__file__}::{test_what_a_test_starts_has_telemetry_off.__name__}"
    bare = {name: value for name, value in os.environ.items() if name not in BOTH}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    subprocess.run(command, cwd=tmp_path, env=bare, check=True)
