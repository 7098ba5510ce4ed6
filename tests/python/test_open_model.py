"""What a session holds of its model, and the variants that it compiles from that."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mir
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx_models import make_model, random, save, tool

X = random(3, 300)


def scaled_sum(folder, gain, external=False):
    """The axes are an input, so each value of them is compiled when it comes."""
    nodes = [
        helper.make_node("Mul", ["x", "gain"], ["scaled"]),
        helper.make_node("ReduceSum", ["scaled", "axes"], ["y"], keepdims=0),
    ]
    inputs, constants = {"x": X, "axes": np.array([0])}, {"gain": np.full(300, gain, "f")}
    model = make_model(nodes, inputs, constants=constants, shapes={"x": ["n", 300]})
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=external, location="weights")
    return folder / "model.onnx"


def expect_sum(session, axis, gain, x=X):
    (y,) = session.run(None, {"x": x, "axes": np.array([axis])})
    np.testing.assert_allclose(y, gain * x.sum(axis), atol=1e-3)


@pytest.mark.parametrize("form", ["onnx", "external", "mir"])
@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_it_keeps_its_model_when_the_files_change(tmp_path, monkeypatch, form, change):
    for name, gain in (("old", 2), ("new", 100)):
        tool("onnx2mir", scaled_sum(tmp_path / name, gain, external=form == "external"))
    monkeypatch.chdir(tmp_path / "old")
    session = mir.InferenceSession("model.mir" if form == "mir" else "model.onnx")
    for name in os.listdir():
        if change == "deleted":
            os.remove(name)
        else:
            os.rename(tmp_path / "new" / name, name)
    expect_sum(session, 0, 2)
    expect_sum(pickle.loads(pickle.dumps(session)), 1, 2)
    session.set_providers(["CPUExecutionProvider"])
    expect_sum(session, 1, 2)


def test_it_compiles_nothing_from_a_file_that_was_written_into(tmp_path):
    path = scaled_sum(tmp_path, 2)
    os.utime(path, (1, 1))
    session = mir.InferenceSession(path)
    scaled_sum(tmp_path, 100)
    with pytest.raises(mir.Error, match="was written to while the model was open"):
        expect_sum(session, 0, 2)


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan keeps freed memory")
def test_a_variant_that_falls_out_of_use_gives_its_memory_back():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    nodes = [
        helper.make_node("Gemm", ["a", "b"], ["table"], transB=1),
        helper.make_node("ReduceMax", ["table"], ["y"]),
    ]
    few = {"a": random(2, 2), "b": random(2, 2)}
    model = make_model(nodes, few, shapes={"a": ["n", 2], "b": ["n", 2]})
    session = mir.InferenceSession(model.SerializeToString(), threads=1)
    session.run(None, {"a": random(4096, 2), "b": random(8192, 2)})
    spike = resident()
    for _ in range(200):
        session.run(None, few)
    assert spike - resident() > 100 << 20


def test_threads_share_its_variants(tmp_path):
    session = mir.InferenceSession(scaled_sum(tmp_path, 2))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: expect_sum(session, i % 2, 2, random(1 + i % 7, 300)), range(64)))


@pytest.mark.parametrize("suffix", [".onnx", ".mir"])
def test_an_initializer_is_a_default(tmp_path, suffix):
    gain = np.float32([2])
    nodes = [helper.make_node("Mul", ["x", "gain"], ["y"])]
    model = make_model(nodes, {"gain": gain, "x": X}, constants={"gain": gain})
    tool("onnx2mir", save(model, tmp_path))
    opened = mir.InferenceSession(tmp_path / f"model{suffix}")
    for session in (opened, pickle.loads(pickle.dumps(opened))):
        assert [each.name for each in session.get_inputs()] == ["x"]
        assert session.get_overridable_initializers() == [mir.NodeArg("gain", "tensor(float)", [1])]
        np.testing.assert_array_equal(session.run(None, {"gain": [5], "x": X})[0], 5 * X)
        np.testing.assert_array_equal(session.run(None, {"x": X})[0], 2 * X)
        into = np.empty_like(X)
        session.run_into({"y": into}, {"x": X, "gain": gain + 1})
        np.testing.assert_array_equal(into, 3 * X)
    with pytest.warns(UserWarning, match="adapters"):
        opened.run(None, {"x": X}, onnxruntime.RunOptions())
    with pytest.raises(mir.Error, match=r"'gain' has type f32\[2\], but f32\[1\]"):
        opened.run(None, {"x": X, "gain": np.float32([1, 2])})


def test_a_converted_file_keeps_the_metadata(layer):
    path, _ = layer
    tool("onnx2mir", path)
    tool("onnx2mir", path.with_suffix(".mir"), "-o", path.with_name("back.onnx"))
    for name in ("model.mir", "back.onnx"):
        metadata = mir.InferenceSession(path.with_name(name)).get_modelmeta()
        assert metadata.custom_metadata_map == {"labels": "cat,dog"}


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan adds its own memory")
def test_an_unaligned_table_is_resident_once(tmp_path):
    rows, row_bytes = 32768, 4096
    model = make_model([helper.make_node("Gather", ["w", "i"], ["y"])], {"i": np.array([0])})
    table = model.graph.initializer.add(name="w", data_type=1, dims=[rows, 1024], data_location=1)
    for key, value in {"location": "weights", "offset": "2", "length": "0"}.items():
        table.external_data.add(key=key, value=value)
    with open(tmp_path / "weights", "wb") as sparse:
        sparse.seek(2 + rows * row_bytes - 4)
        sparse.write(np.float32(7).tobytes())
    script = f"""
import mir, re
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
before = peak()
(y,) = mir.InferenceSession({str(save(model, tmp_path))!r}).run(None, {{"i": [-1]}})
print(y[0, -1], peak() - before)
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(mir.__file__).parents[1])}
    last, grown = subprocess.check_output([sys.executable, "-c", script], env=environment).split()
    assert float(last) == 7 and int(grown) < 1.5 * rows * row_bytes
