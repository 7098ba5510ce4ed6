"""Programs that import onnxruntime, each in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import mir
import numpy as np
import onnx
import pytest
from encoders import encoder
from onnx import helper
from onnx_models import make_model, node, random

PRELUDE = """
import sys
import numpy as np
import onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as state

x = np.float32([[1, -2]])

def is_real_loaded():
    return "onnxruntime_pybind11_state" in open("/proc/self/maps").read()

def raised(call):
    try:
        call()
    except Exception as error:
        return type(error)
"""


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [str(Path(mir.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    inputs = {"x": random(1, 2)}
    doubler = {"w": 2 * np.eye(2, dtype=np.float32)}
    onnx.save(make_model([node("MatMul", "x w")], inputs, constants=doubler), "double.onnx")
    classic = make_model([node("Binarizer", "x", domain="ai.onnx.ml")], inputs)
    classic.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    onnx.save(classic, "classic.onnx")


def python(*arguments, status=0):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def launch(program, *flags, status=0):
    Path("program.py").write_text(PRELUDE + textwrap.dedent(program))
    return python("-m", "mir.onnxruntime", *flags, "program.py", status=status)


def test_a_program_runs_on_mir_alone():
    done = launch("""
        session = ort.InferenceSession("double.onnx", providers=ort.get_available_providers()[-1:])
        binding = session.io_binding()
        value = ort.OrtValue.ortvalue_from_numpy(x)
        binding.bind_ortvalue_input("x", value)
        binding.bind_ortvalue_output("y", value)
        session.run_with_iobinding(binding)
        assert not hasattr(ort, "no_such_name")
        assert [int(each) for each in ort.__version__.split(".")] >= [1, 24]
        print(session.run(None, {"x": x})[0], session._model_path, is_real_loaded())
    """)
    assert (done.stdout, done.stderr) == ("[[ 4. -8.]] double.onnx False\n", "")


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]])
def test_a_program_keeps_its_arguments_and_its_exit_code(program):
    Path("program.py").write_text("import sys; print(__name__, sys.argv[1:]); sys.exit(7)")
    arguments = ["--precision", "-m", "--", "a b"]
    done = python("-m", "mir.onnxruntime", "--no-fallback", *program, *arguments, status=7)
    assert done.stdout == f"__main__ {arguments}\n"


def test_errors_have_onnxruntimes_classes():
    launch(
        """
        import mir
        session = ort.InferenceSession("double.onnx")
        assert raised(lambda: session.run(None, {"x": x[0]})) is state.InvalidArgument
        assert raised(lambda: session.run(["z"], {"x": x})) is state.InvalidArgument
        assert raised(lambda: ort.InferenceSession("absent.onnx")) is state.NoSuchFile
        assert raised(lambda: ort.InferenceSession(b"\\xff" * 9)) is state.InvalidProtobuf
        assert raised(lambda: ort.InferenceSession("classic.onnx")) is state.Fail
        assert issubclass(state.Fail, mir.Error) and not is_real_loaded()
        """,
        "--no-fallback",
    )


def test_a_refused_model_runs_on_the_real_engine_with_one_warning():
    done = launch("""
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        session = ort.InferenceSession("classic.onnx", options)
        assert raised(lambda: session.run(None, {"x": x[0]})) is state.InvalidArgument
        print(session.run(None, {"x": x}, ort.RunOptions())[0], is_real_loaded())
        import onnxruntime
        assert onnxruntime is ort
    """)
    assert done.stdout == "[[1. 0.]] True\n"
    assert done.stderr.count("runs on onnxruntime") == 1 and "Binarizer" in done.stderr


def test_replaced_initializers_are_heeded():
    done = launch("""
        options = ort.SessionOptions()
        options.add_initializer("w", ort.OrtValue.ortvalue_from_numpy(np.ones((2, 2), "f")))
        print(ort.InferenceSession("double.onnx", options).run(None, {"x": x})[0])
    """)
    assert done.stdout == "[[-1. -1.]]\n"


def test_the_real_tools_work():
    launch("""
        from onnxruntime.quantization import quantize_dynamic
        from onnxruntime.quantization.shape_inference import quant_pre_process
        quant_pre_process("double.onnx", "ready.onnx", skip_symbolic_shape=True)
        quantize_dynamic("ready.onnx", "small.onnx")
        session = ort.InferenceSession("small.onnx")
        np.testing.assert_allclose(session.run(None, {"x": x})[0], 2 * x, atol=0.05)
        session.release_memory()
    """)
    assert "MatMulInteger" in [each.op_type for each in onnx.load("small.onnx").graph.node]


def test_the_settings_reach_every_kind_of_child():
    onnx.save(encoder(), "encoder.onnx")
    done = launch(
        """
        import multiprocessing, subprocess
        from encoders import feed

        def report():
            states = ort.InferenceSession("encoder.onnx").run(None, feed())[0]
            print(states[1, -1].any(), is_real_loaded(), flush=True)

        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                child = multiprocessing.get_context(method).Process(target=report)
                child.start()
                child.join()
            subprocess.run([sys.executable, "-c", "import program; program.report()"])
        """,
        "--skip-padding",
    )
    assert done.stdout == "False False\n" * 4


def test_install_works_from_inside_and_without_the_real_one():
    Path("bare").mkdir()
    for each in Path(np.__file__).parents[1].glob("*"):
        if each.name.startswith(("numpy", "ml_dtypes")):
            Path("bare", each.name).symlink_to(each)
    program = """
        assert raised(lambda: ort.InferenceSession("classic.onnx")) is state.Fail
        print(ort.InferenceSession("double.onnx").run(None, {"x": x})[0])
    """
    start = "import sys; sys.path.append('bare'); import mir.onnxruntime; mir.onnxruntime.install()"
    assert python("-S", "-c", start + PRELUDE + textwrap.dedent(program)).stdout == "[[ 2. -4.]]\n"


def test_install_refuses_to_come_too_late():
    program = "import onnxruntime, mir.onnxruntime; mir.onnxruntime.install()"
    assert "already imported" in python("-c", program, status=1).stderr


@pytest.mark.parametrize(("flags", "is_exact"), [([], True), (["--precision", "int8"], False)])
def test_compare_ends_with_a_table(flags, is_exact):
    onnx.save(encoder(), "encoder.onnx")
    program = """
        from encoders import feed
        session = ort.InferenceSession("encoder.onnx")
        for _ in range(3):
            session.run(None, feed())
    """
    row = launch(program, "--compare", "--skip-padding", *flags).stderr.splitlines()[-1].split()
    assert (row[0], row[-1]) == ("3", "'encoder.onnx'")
    assert (float(row[1]) < 1e-4) == is_exact and float(row[1]) < 0.5
