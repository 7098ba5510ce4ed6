"""Installs this build, moves it, and builds and runs the examples against it."""

import ctypes
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from onnx_models import BIN, make_model, random, save

EXAMPLES = Path(__file__).parents[3] / "examples"
BUILD = BIN.parent


def shell(*command, status=0, **variables):
    words, environment = list(map(str, command)), os.environ | variables
    done = subprocess.run(words, capture_output=True, text=True, env=environment)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def build_example(name, prefix, folder, *definitions, target="all"):
    # The sanitizers' libraries can only be linked with the same flags.
    flags = re.search(r"CXX_FLAGS_RELEASE:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    sanitizers = " ".join(re.findall(r"-fsanitize=\S+", flags))
    settings = [f"-DCMAKE_{language}_FLAGS={sanitizers}" for language in ("C", "CXX")]
    settings += [f"-DCMAKE_PREFIX_PATH={prefix}", *definitions]
    shell("cmake", "-G", "Ninja", "-S", EXAMPLES / name, "-B", folder, *settings)
    shell("cmake", "--build", folder, "--target", target, "-j", os.environ.get("MIR_JOBS", 2))
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("package") / "first"
    shell("cmake", "--install", BUILD, "--prefix", first)
    return first.rename(first.with_name("moved here"))


@pytest.fixture
def model(tmp_path):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    inputs, constants = {"x": random(1, 2)}, {"w": np.float32([[3], [4]])}
    return save(make_model(nodes, inputs, constants=constants, shapes={"x": ["n", 2]}), tmp_path)


def test_the_package_stands_alone(prefix):
    assert "onnx2mir" in shell(prefix / "bin/onnx2mir", "--version")
    headers, scripts = list(prefix.glob("include/**/*.h")), list(prefix.glob("**/*.cmake"))
    assert headers and scripts
    for header in headers:
        for included in re.findall(r'#include [<"](.*)[>"]', header.read_text()):
            is_ours = "/" not in included or (prefix / "include" / included).exists()
            assert is_ours or (header.name, included) == ("gtest.h", "gmock/gmock.h"), header
            assert "cuda.h" not in included and ".pb." not in included
    for script in scripts:
        assert str(EXAMPLES.parent) + "/" not in script.read_text(), script


def test_embedding(prefix, model, tmp_path):
    built = build_example("embed", prefix, tmp_path / "build")
    assert shell(built / "embed", model) == "y: f32[1, 1], starting with 7\n"
    assert shell(built / "embed-parts", model) == "starting with 7\n" * 2
    assert shell(built / "embed-c", model, 10, 1) == "y: f32[n, 1], starting with 34\n"
    assert "'x'" in shell(built / "embed-c", model, 1, 2, 3, status=2)


def is_static(program):
    return "NEEDED" not in shell("readelf", "-d", program)


@pytest.fixture
def unsanitized():
    if "-fsanitize" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized library needs its own flags, and can't be linked statically")


@pytest.mark.usefixtures("unsanitized")
def test_a_project_that_is_linked_statically(prefix, model, tmp_path):
    built = build_example("embed", prefix, tmp_path / "build", "-DCMAKE_EXE_LINKER_FLAGS=-static")
    assert all(is_static(built / name) for name in ("embed", "embed-parts", "embed-c"))
    assert shell(built / "embed", model) == "y: f32[1, 1], starting with 7\n"
    assert shell(built / "embed-parts", model) == "starting with 7\n" * 2
    assert shell(built / "embed-c", model, 10, 1) == "y: f32[n, 1], starting with 34\n"
    assert "'x'" in shell(built / "embed-c", model, 1, 2, 3, status=2)


@pytest.mark.usefixtures("unsanitized")
def test_one_static_program_in_a_c_project(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(app C)
        find_package(mir REQUIRED COMPONENTS c-api-static)
        add_executable(app "{EXAMPLES}/embed/embed.c")
        target_link_libraries(app PRIVATE mir::c-api-static -static)
    """)
    built = build_example(tmp_path, prefix, tmp_path / "build")
    assert is_static(built / "app")
    # A float64 product of this size is OpenBLAS's.
    nodes = [
        helper.make_node("Cast", ["x"], ["row"], to=11),
        helper.make_node("Add", ["row", "w"], ["rows"]),
        helper.make_node("MatMul", ["rows", "w"], ["product"]),
        helper.make_node("Cast", ["product"], ["y"], to=1),
    ]
    model = save(
        make_model(nodes, {"x": random(1, 1)}, constants={"w": np.ones((64, 64))}), tmp_path
    )
    assert shell(built / "app", model, 2) == "y: f32[64, 64], starting with 192\n"


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("static", [[], ["--static"]], ids=["shared", "static"])
@pytest.mark.parametrize("language", ["c", "cpp"])
def test_pkg_config(prefix, model, tmp_path, language, static):
    (description,) = prefix.glob("lib*/**/pkgconfig/mir.pc")
    search = {"PKG_CONFIG_PATH": str(description.parent)}
    flags = shlex.split(shell("pkg-config", *static, "--cflags", "--libs", "mir", **search))
    compiler = ["cc"] if language == "c" else ["c++", "-std=c++20"]
    program = tmp_path / "embed"
    # Debian's GCC drops unused libraries by default, but other toolchains keep them.
    compiler.append("-Wl,--no-as-needed")
    shell(*compiler, *static, EXAMPLES / f"embed/embed.{language}", *flags, "-o", program)
    assert is_static(program) == bool(static)
    if language == "c":
        libraries = {"LD_LIBRARY_PATH": str(description.parents[1])}
        assert shell(program, model, 10, 1, **libraries) == "y: f32[n, 1], starting with 34\n"
    else:
        assert shell(program, model) == "y: f32[1, 1], starting with 7\n"


def test_extending(prefix, tmp_path):
    without = "-DCMAKE_DISABLE_FIND_PACKAGE_Protobuf="
    built = build_example("extend", prefix, tmp_path / "build", without + "ON")
    assert not (built / "add_backend").exists()
    assert not re.search("protobuf|blas|cuda", shell("readelf", "-d", built / "add_rule"))
    walk = shell(built / "build_graph")
    assert "FullyConnected: f32[batch, 1]" in walk and "y = 42.5" in walk
    assert "Exp(Add($0, $1))" in shell(built / "add_rule")

    build_example("extend", prefix, built, without + "OFF")
    node = helper.make_node("SoftCap", ["x"], ["y"], domain="com.example", cap=2.0)
    custom = make_model([node], {"x": random(3)})
    custom.opset_import.append(helper.make_opsetid("com.example", 1))
    capped = shell(built / "add_converter", save(custom, tmp_path)).split()
    np.testing.assert_allclose(np.float64(capped), 2 * np.tanh([0, 0.5, 50]), atol=1e-5)
    *steps, first, second = shell(built / "add_backend").splitlines()
    assert steps == ["FullyConnected: left to the CPU backend", "Softmax: taken"]
    np.testing.assert_allclose(np.float64([first, second]), [0.268941, 0.731059], atol=1e-5)


def test_the_c_api_from_another_language(prefix, model):
    path = next(prefix.glob("lib*/**/libmir.so"))
    if "asan" in shell("readelf", "-d", path):
        pytest.skip("Python can't load a sanitized library")
    assert not re.search(r" [TW] (?!mir_)", shell("nm", "-D", path))
    mir = ctypes.CDLL(str(path))
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    mir.mir_error_message.restype = ctypes.c_char_p

    def call(name, *arguments):
        """The error's message, or None."""
        function = getattr(mir, "mir_" + name)
        function.restype = pointer
        if (error := function(*arguments)) is None:
            return None
        message = mir.mir_error_message(pointer(error)).decode()
        mir.mir_error_free(pointer(error))
        return message

    def borrow(array):
        tensor = pointer()
        shape, data = array.ctypes.shape_as(ctypes.c_int64), pointer(array.ctypes.data)
        assert not call(
            "tensor_create", b"f32", shape, size(array.ndim), data, ctypes.byref(tensor)
        )
        return ctypes.byref(tensor)

    session, contents = pointer(), model.read_bytes()
    defaults = (None, 0, None, ctypes.byref(session))
    assert "path is NULL" in call("session_open", None, *defaults)
    assert "truncated" in call("session_open_bytes", contents, size(len(contents) // 2), *defaults)
    assert call("session_open_bytes", contents, size(len(contents)), *defaults) is None
    x, y = np.float32([[1, 1], [2, 0]]), np.zeros((2, 1), "f")
    assert call("session_run_into", session, borrow(x), size(1), borrow(y), size(1)) is None
    assert y.tolist() == [[7], [6]]
    assert "'y'" in call("session_run_into", session, borrow(x), size(1), borrow(y[:1]), size(1))
    assert "room for 0" in call("session_run", session, borrow(x), size(1), borrow(y), size(0))
    mir.mir_session_free(session)


def test_the_importer_interpreter_and_cpu_backend_are_small(prefix, tmp_path):
    if "-fsanitize" in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("instrumented code is larger")
    parts = ["mir", "onnx-importer", "interpreter", "cpu-backend"]
    archives = [next(prefix.glob(f"lib*/**/libmir-{part}.a")) for part in parts]
    whole = ["-Wl,--whole-archive", *archives, "-Wl,--no-whole-archive"]
    shell("c++", "-shared", "-s", "-o", tmp_path / "all.so", *whole)
    size = (tmp_path / "all.so").stat().st_size
    print(size, "bytes")
    assert size < 6_000_000
