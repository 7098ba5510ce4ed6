import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mir
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx_models import make_model, random, tool

X = random(3, 4)


def expect_close(got, want):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5)


def one_node(op, inputs, shapes=None, opset=17, **attributes):
    node = helper.make_node(op, list(inputs), ["y"], **attributes)
    return make_model([node], inputs, shapes=shapes, opset=opset).SerializeToString()


class OnlyDlpack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


@pytest.mark.parametrize("runtime", [onnxruntime, mir])
def test_one_script_serves_both_runtimes(layer, runtime):
    path, expected = layer
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    for session in [
        runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"]),
        runtime.InferenceSession(path, options, ["CPUExecutionProvider"], [{}]),
        runtime.InferenceSession(path, None, [("CPUExecutionProvider", {})]),
        runtime.InferenceSession(path_or_bytes=path.read_bytes(), sess_options=options),
    ]:
        (x,) = session.get_inputs()
        assert (x.name, x.type, x.shape) == ("x", "tensor(float)", ["batch", 4])
        assert [(y.name, y.shape[1]) for y in session.get_outputs()] == [("y", 300), ("p", 300)]
        assert session.get_providers() == ["CPUExecutionProvider"]
        assert session.get_modelmeta().custom_metadata_map == {"labels": "cat,dog"}
        expect_close(session.run(None, {"x": X}), expected(X))
        expect_close(session.run([], {"x": X.tolist()}, runtime.RunOptions()), expected(X))
        expect_close(session.run(["p", "y"], input_feed={"x": X}), expected(X)[::-1])
        with pytest.raises(ValueError, match="missing"):
            session.run(None, {})


def test_a_provider_that_is_absent_draws_a_warning(layer):
    providers = ["TensorrtExecutionProvider", "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="Tensorrt"):
        session = mir.InferenceSession(layer[0], mir.SessionOptions(), providers)
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("form", ["mir", "text"])
@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_loads_our_own_forms(layer, form, backend):
    path, expected = layer
    tool("onnx2mir", path, "--emit", form, "-o", path.with_name("converted"))
    session = mir.InferenceSession(path.with_name("converted"), backend, 1)
    assert session.get_inputs() == [mir.NodeArg("x", "tensor(float)", ["batch", 4])]
    expect_close(session.run(None, {"x": X}), expected(X))


def test_takes_arrays_however_they_lie(layer):
    path, expected = layer
    session = mir.InferenceSession(path)
    unaligned = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    strided = np.repeat(X, 2, 1)[:, ::2]
    for x in [np.asfortranarray(X), X.astype(">f4"), unaligned, OnlyDlpack(X), OnlyDlpack(strided)]:
        expect_close(session.run(None, {"x": x}), expected(X))
    assert session.run(None, {"x": X[:0]})[0].shape == (0, 300)


@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefd", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_every_type_comes_back_in_memory_of_its_own(dtype, backend):
    for x in (np.arange(3).astype(dtype), np.ones((), dtype)):
        (y,) = mir.InferenceSession(one_node("Identity", {"x": x}), backend).run(None, {"x": x})
        assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())
        assert y.flags.writeable and not np.shares_memory(x, y)


def test_narrow_integers_keep_their_sign():
    x = np.array([-8, -1, 7], ml_dtypes.int4)
    model = b'mir 1\ninput %x: i4[3]\n%y = Cast %x {to = f32}\noutput "y" = %y\noutput "x" = %x'
    y, same = mir.InferenceSession(model).run(None, {"x": x})
    assert y.tolist() == [-8, -1, 7] and (same.dtype, same.tobytes()) == (x.dtype, x.tobytes())


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_sequences_are_lists_and_optionals_may_be_left_out(backend):
    model = b"""mir 1
    input %s: sequence<f32>
    input %o: optional<f32>
    output "s" = %s
    output "o" = %o"""
    session = mir.InferenceSession(model, backend)
    types = [each.type for each in session.get_inputs()]
    assert types == ["seq(tensor(float))", "optional(tensor(float))"]
    assert session.run(None, {"s": []}) == [[], None]
    sequence, optional = session.run(None, {"s": [X, X[:1]], "o": X})
    expect_close([*sequence, optional], [X, X[:1], X])
    assert not np.shares_memory(sequence[0], X)
    with pytest.raises(mir.Error, match="'s'"):
        session.run(None, {"s": [X.astype(np.float64)]})


def test_numpy_copies_nothing():
    x = random(1 << 20)
    x.flags.writeable = False
    session = mir.InferenceSession(one_node("Neg", {"x": x}))
    tracemalloc.start()
    (y,) = session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    del session
    assert np.shares_memory(y, np.from_dlpack(y)) and np.array_equal(y, -x)


@pytest.mark.parametrize("backend", ["cpu", "interpreter"])
def test_writes_into_the_callers_arrays(backend):
    session = mir.InferenceSession(one_node("Neg", {"x": X}), backend)
    y = np.zeros_like(X)
    session.run_into({"y": OnlyDlpack(y)}, {"x": OnlyDlpack(X)})
    np.testing.assert_array_equal(y, -X)
    frozen = y.copy()
    frozen.flags.writeable = False
    # The overlap could not be seen if either side had been copied.
    for place, message in [
        (y, "overlaps"),
        (frozen, "read-only"),
        (np.asfortranarray(X), "contiguous"),
        (X[:2].copy(), "has type"),
    ]:
        with pytest.raises(mir.Error, match=message):
            session.run_into({"y": place}, {"x": OnlyDlpack(y)})


def test_errors_are_exceptions(layer, tmp_path):
    session = mir.InferenceSession(layer[0])
    for outputs, feed, message in [
        (None, {"x": X.astype(np.float64)}, "'x'.*f64"),
        (None, {"x": X[:, :3]}, "'x'"),
        (None, {"x": X.astype("M8[s]")}, "'x'"),
        (None, {"x": None}, "'x'"),
        (None, {"x": X, "z": X}, "no input named 'z'"),
        (["z"], {"x": X}, "no output named 'z'"),
    ]:
        with pytest.raises(mir.Error, match=message):
            session.run(outputs, feed)
    for model, message in [(tmp_path / "absent.onnx", "absent.onnx: No such"), (b"", "empty")]:
        with pytest.raises(mir.Error, match=message):
            mir.InferenceSession(model)
    with pytest.raises(mir.Error, match="no backend named 'tpu'"):
        mir.InferenceSession(layer[0], backend="tpu")
    with pytest.raises(mir.Error, match="can't hold"):
        mir.InferenceSession(one_node("Neg", {"x": np.arange(1)})).run(None, {"x": [0.5]})


@pytest.mark.parametrize("odd", [None, "1", 1j])
def test_a_list_must_hold_real_numbers(layer, odd):
    with pytest.raises(mir.Error, match="'x' must hold only real numbers"):
        mir.InferenceSession(layer[0]).run(None, {"x": [[1, 2, 3, odd]]})


@pytest.mark.parametrize("setting", [{"precision": np.float16}, {"threads": "2"}, {"backend": 3}])
def test_a_setting_of_the_wrong_type_is_not_ignored(layer, setting):
    with pytest.raises(TypeError, match=next(iter(setting))):
        mir.InferenceSession(layer[0], **setting)


def test_a_shape_may_be_filled_in_by_the_caller(layer):
    session = mir.InferenceSession(layer[0])
    session.get_inputs()[0].shape[0] = 1
    assert session.get_inputs()[0].shape == ["batch", 4]


def test_threads_share_a_session(layer):
    path, expected = layer
    session = mir.InferenceSession(path)

    def check(rows):
        expect_close(session.run(None, {"x": random(rows, 4)}), expected(random(rows, 4)))
        session.release_memory()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(100)))


def test_a_run_releases_the_gil():
    x = random(300, 300)
    session = mir.InferenceSession(one_node("MatMul", {"a": x, "b": x}), "interpreter")
    seen = threading.Event()

    def work():
        for _ in range(100):
            session.run(None, {"a": x, "b": x})
            if seen.is_set():
                return

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So the worker can only be left at a point where it lets go.
    try:
        worker = threading.Thread(target=work)
        worker.start()
        was_running = worker.is_alive()
        seen.set()
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert was_running


def test_a_pickle_needs_no_file(layer):
    path, expected = layer
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    session = mir.InferenceSession(path, dimensions={"batch": 3})
    pickled = pickle.dumps(session)
    path.unlink()
    path.with_name("weights").unlink()
    copy = pickle.loads(pickled)
    assert copy.get_inputs() == [mir.NodeArg("x", "tensor(float)", [3, 4])]
    assert copy.get_modelmeta() == session.get_modelmeta()
    expect_close(copy.run(None, {"x": X}), expected(X))


def test_a_model_that_is_compiled_for_its_inputs_pickles_too():
    feed = {"x": X, "axes": np.array([1])}
    session = pickle.loads(pickle.dumps(mir.InferenceSession(one_node("ReduceSum", feed))))
    assert [each.type for each in session.get_inputs()] == ["tensor(float)", "tensor(int64)"]
    expect_close(session.run(None, feed), [X.sum(1, keepdims=True)])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_run_its_parents_session():
    x = random(256, 256)
    session = mir.InferenceSession(one_node("MatMul", {"a": x, "b": x}), threads=2)
    want = session.run(None, {"a": x, "b": x})
    child = multiprocessing.get_context("fork").Process(
        target=lambda: expect_close(session.run(None, {"a": x, "b": x}), want), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("order", ["mir, onnx, onnxruntime", "onnxruntime, onnx, mir"])
def test_coexists_in_either_import_order(layer, order):
    script = f"""
import {order}, numpy, sys
feed = {{"x": numpy.ones((1, 4), "f")}}
model = onnx.load(sys.argv[1])
ours = mir.backend.prepare(model).run(feed)[0]
assert numpy.allclose(ours, onnxruntime.InferenceSession(sys.argv[1]).run(None, feed)[0], atol=1e-5)
"""
    environment = {**os.environ, "PYTHONPATH": str(Path(mir.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", script, layer[0]], check=True, env=environment)
