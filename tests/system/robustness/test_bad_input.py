"""Bad indices, hostile names, and writes that are cut short."""

import contextlib
import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node
from onnx_models import BIN, make_model, random, save, tool

X = random(4, 3)
EMULATED_CUDA = BIN.parent / "emulated-cuda/run"
INDEXERS = {
    "Gather": ("xi", (2,)),
    "GatherElements": ("xi", (2, 3)),
    "GatherND": ("xi", (2, 2)),
    "ScatterElements": ("xix", (4, 3)),
    "ScatterND": ("xix", (4, 1)),
}


@pytest.mark.parametrize("backend", ["interpreter", "cpu", "cuda"])
@pytest.mark.parametrize("operator", INDEXERS)
def test_an_index_out_of_range_is_an_error(tmp_path, operator, backend):
    if backend == "cuda" and not EMULATED_CUDA.with_name("libcuda.so.1").exists():
        pytest.skip("the CUDA stand-in is not built")
    inputs, shape = INDEXERS[operator]
    # With a reader after it, in case the two are fused.
    nodes = [make_node(operator, inputs, "a", "lookup"), make_node("Relu", "a", "y")]
    indices = np.zeros(shape, np.int64)
    path = save(make_model(nodes, {"i": indices}, constants={"x": X}), tmp_path)
    launcher = [EMULATED_CUDA] if backend == "cuda" else []
    command = [*launcher, BIN / "mir", "run", path, "--inputs", tmp_path, "--backend", backend]
    for index in (-3, 4, -5, 1 << 32, -(1 << 63)):
        indices.flat[-1] = index
        np.save(tmp_path / "i.npy", indices)
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == (0 if index == -3 else 2), done.stderr
        assert index == -3 or ("'lookup'" in done.stderr and "range" in done.stderr)


@pytest.mark.parametrize(
    "location", ["../w.bin", "a/../../w.bin", "{outside}/w.bin", "link/w.bin", "link/w.bin\0x", ""]
)
def test_external_data_cannot_leave_the_folder(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(X.tobytes())
    (tmp_path / "model/a").mkdir(parents=True)
    (tmp_path / "model/link").symlink_to(tmp_path)
    model = make_model([make_node("Neg", "w", "y")], {})
    weight = model.graph.initializer.add(name="w", data_type=1, dims=X.shape, data_location=1)
    weight.external_data.add(key="location", value=location.format(outside=tmp_path))
    path = tmp_path / "model/model.onnx"
    path.write_bytes(model.SerializeToString())
    assert "the model's folder" in tool("mir", "info", path, status=2).stderr


NAMES = ["../x", "/encoder/out", "..", ".", "a/b", "a%2Fb", "-rf", "q\"'\\", "new\nline", "n" * 300]
NAMES += ["n" * 301, "<img src=x onerror=alert(1)>", "\x1b[2J", "{}%s", "*/ #"]


@pytest.fixture
def hostile(tmp_path):
    nodes = [
        make_node("LeakyRelu", ["in\n<b>"], [n], n, alpha=i + 2.0) for i, n in enumerate(NAMES)
    ]
    shapes = {"in\n<b>": ['rows"\n\x1b', 3]}
    return save(make_model(nodes, {"in\n<b>": X}, NAMES, shapes=shapes), tmp_path)


def test_outputs_stay_in_their_folder_and_apart(hostile, tmp_path):
    np.save(tmp_path / "x.npy", X)
    before = set(tmp_path.rglob("*"))
    folder = tmp_path / "deep/out"
    tool("mir", "run", hostile, "-i", f"in\n<b>={tmp_path}/x.npy", "--outputs", folder)
    files = set(tmp_path.rglob("*")) - before - {folder, folder.parent}
    assert {file.parent for file in files} == {folder}
    slopes = sorted(round(np.load(file).min() / X.min()) for file in files)
    assert slopes == list(range(2, len(NAMES) + 2))


def test_names_stay_text(hostile, tmp_path):
    commands = [["mir", "info"], ["mir", "plan"], ["onnx2mir", "--explain"]]
    commands += [["onnx2mir", "--emit", form] for form in ("text", "dot")]
    for command in commands:
        done = tool(*command, hostile)
        for raw in ("\x1b", "new\nline", "in\n<b>"):
            assert raw not in done.stdout + done.stderr, command
    plan = json.loads(tool("mir", "plan", hostile, "--json").stdout)
    assert {name for kernel in plan["kernels"] for name in kernel["sources"]} == set(NAMES)
    for form in ("out.txt", "out.mir", "out.onnx"):
        tool("onnx2mir", hostile, "-o", tmp_path / form)
        info = json.loads(tool("mir", "info", tmp_path / form, "--json").stdout)
        assert [output["name"] for output in info["outputs"]] == NAMES


def test_names_stay_text_in_errors(tmp_path):
    name = "a\n\x1b[2J"
    function = helper.make_function("", name, "x", "y", [make_node("Neg", [name], "y", name)], [])
    for nodes in ([make_node(name, "x", "y", name)], [make_node("Pad", "x", "y", name, mode=name)]):
        model = make_model(nodes, {"x": X})
        model.functions.append(function)
        message = tool("mir", "info", save(model, tmp_path), status=2).stderr
        assert "\x1b" not in message
        assert message.count("\n") == 1


@pytest.fixture
def large(tmp_path):
    """A model whose file and whose output each take 64 MiB, and an older file where each goes."""
    model = make_model([make_node("Identity", "w", "y")], {})
    weight = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[1 << 24])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="w.bin")
    with open(tmp_path / "w.bin", "wb") as file:
        file.truncate(1 << 26)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "out").mkdir()
    return tmp_path / "model.onnx"


def writer_of(file, model):
    file.write_text("earlier")
    if file.suffix in (".npy", ".pb"):
        return [BIN / "mir", "run", model, "--outputs", file.parent, "--format", file.suffix[1:]]
    return [BIN / "onnx2mir", model, "-o", file]


WRITTEN = ["y.mir", "y.txt", "y.onnx", "y.npy", "output_0.pb"]


@pytest.mark.parametrize("name", WRITTEN)
def test_a_full_disk_leaves_the_earlier_file(large, name):
    def fill_up():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    file = large.parent / "out" / name
    done = subprocess.run(writer_of(file, large), capture_output=True, preexec_fn=fill_up)
    assert done.returncode == 2
    assert f"can't write {file}".encode() in done.stderr
    assert [(each, each.read_text()) for each in file.parent.iterdir()] == [(file, "earlier")]


def is_writing(pid, folder):
    """Whether the process has an open file in the folder that is not yet whole."""
    sizes = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        # The leak checker shares the files, and goes on while the process is stopped.
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(link).startswith(f"{folder}/"):
                sizes.append(link.stat().st_size)
    return bool(sizes) and max(sizes) < 1 << 26


@pytest.mark.parametrize("name", WRITTEN)
def test_a_kill_during_a_write_leaves_the_earlier_file(large, name):
    file = large.parent / "out" / name

    def kill_while_writing():
        process = subprocess.Popen(writer_of(file, large), stderr=subprocess.DEVNULL)
        while process.returncode is None:
            os.kill(process.pid, signal.SIGSTOP)
            event = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if event.si_code != os.CLD_STOPPED or is_writing(process.pid, file.parent):
                process.kill()
                return process.wait() == -signal.SIGKILL
            os.kill(process.pid, signal.SIGCONT)
            time.sleep(0.0002)
        return False

    # One large write can't be stopped half way, so the moment before it may be missed.
    if not any(kill_while_writing() for _ in range(20)):
        pytest.skip("the write was never caught in the act")
    assert file.read_text() == "earlier"


def test_standard_output_that_is_full(large):
    with open("/dev/full", "w") as full:
        command = [BIN / "onnx2mir", large, "-o", "-"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"error: can't write to standard output\n")
