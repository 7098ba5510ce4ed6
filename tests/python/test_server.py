"""Stopping, forking, exiting and memory. What could hang or crash runs in a new interpreter."""

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import mir
import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnx_models import make_model, random

COUNTER = b"""mir 1
input %trips: i64
body ^0
  input %trip: i64
  input %before: i64
  %going = Constant {value = bool(1)}
  %after = Add %before, 1
  output "0" = %going
  output "1" = %after
end
%y = Loop %trips, bool(1), i64(0) {body = ^0, states = 1, results = [i64]}
output "y" = %y"""
FOR_EVER = {"trips": np.array(2**62)}

# Its Scan takes as many trips as `idle` has rows, and those need no memory.
SLOW_DECODER = b"""mir 1
input %x: f32[new]
input %past: f32[old]
input %idle: f32[trips, 0]
body ^0
  input %before: f32[1]
  input %row: f32[0]
  %after = Cos %before
  output "0" = %after
end
%present = Concat %past, %x {axis = 0}
%y = Scan f32[1](0), %idle {body = ^0, states = 1}
output "y" = %y
output "present" = %present"""


def decoder_feed(trips):
    return {"x": np.float32([1]), "idle": np.empty((trips, 0), np.float32)}


def square(dtype=np.float32):
    x = random(400, 400, dtype=dtype)
    model = make_model([helper.make_node("MatMul", ["x", "x"], ["y"])], {"x": x})
    return model.SerializeToString(), {"x": x}


def in_new_interpreter(function, *arguments, **environment):
    paths = [Path(mir.__file__).parents[1], Path(__file__).parent, *sys.path]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths)), **environment}
    script = f"import {Path(__file__).stem} as m; m.{function.__name__}(*{arguments!r})"
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr


def soon(action):
    threading.Timer(0.1, action).start()


def terminate_a_run(backend, runtime):
    session = mir.InferenceSession(COUNTER, backend)
    options = {"mir": mir, "onnxruntime": onnxruntime}[runtime].RunOptions()
    soon(lambda: setattr(options, "terminate", True))
    with pytest.raises(mir.Error, match="terminate"):
        session.run(None, FOR_EVER, options)
    with pytest.raises(mir.Error, match="terminate"):
        session.run_into({"y": np.array(0)}, {"trips": 1}, options)
    options.terminate = False
    assert session.run(None, {"trips": 5}, options) == [5]


@pytest.mark.parametrize(("backend", "runtime"), [("cpu", "onnxruntime"), ("interpreter", "mir")])
def test_terminate_stops_runs_until_it_is_cleared(backend, runtime):
    in_new_interpreter(terminate_a_run, backend, runtime)


def test_run_async_reports_outputs_and_errors():
    session, reports = mir.InferenceSession(COUNTER), queue.Queue()
    session.run_async(["y"], {"trips": 4}, lambda *report: reports.put(report), "first")
    assert reports.get(timeout=60) == ([4], "first", "")
    session.run_async(["z"], {"trips": 4}, lambda *report: reports.put(report), "second")
    outputs, data, message = reports.get(timeout=60)
    assert (outputs, data) == ([], "second") and "no output named 'z'" in message


def interrupt_runs():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    session, decoder = mir.InferenceSession(COUNTER), mir.Decoder(SLOW_DECODER)
    decoder.run(None, decoder_feed(1))
    for runner, feed in [(session, FOR_EVER), (decoder, decoder_feed(2**35))]:
        with pytest.raises(KeyboardInterrupt):
            soon(lambda: os.kill(os.getpid(), signal.SIGINT))
            runner.run(None, feed)
    assert session.run(None, {"trips": 5}) == [5]
    decoder.run(None, decoder_feed(1))
    assert decoder.length == 2


def test_ctrl_c_stops_a_session_and_a_decoder():
    in_new_interpreter(interrupt_runs)


def run_from_a_signal_handler():
    session, options, answers = mir.InferenceSession(COUNTER), mir.RunOptions(), []

    def handle(*_):
        answers.extend(session.run(None, {"trips": 3}))
        soon(lambda: setattr(options, "terminate", True))

    signal.signal(signal.SIGUSR1, handle)
    soon(lambda: os.kill(os.getpid(), signal.SIGUSR1))
    with pytest.raises(mir.Error, match="terminate"):
        session.run(None, FOR_EVER, options)
    assert answers == [3]


def test_a_signal_handler_that_does_not_raise_lets_the_run_go_on():
    in_new_interpreter(run_from_a_signal_handler)


def keep_doing(work):
    def repeat():
        while True:
            work()

    threading.Thread(target=repeat, daemon=True).start()


def start_daemons():
    counter, model, feed = mir.InferenceSession(COUNTER), *square(np.float64)
    session = mir.InferenceSession(model, threads=2)
    session.run(None, feed)
    keep_doing(lambda: counter.run(None, FOR_EVER, mir.RunOptions()))
    keep_doing(lambda: session.run(None, feed))
    keep_doing(lambda: mir.InferenceSession(model))
    time.sleep(0.2)
    return session, feed


def test_the_interpreter_exits_while_daemon_threads_run_and_load():
    for _ in range(3):
        in_new_interpreter(start_daemons)


def fork_among_daemons():
    session, feed = start_daemons()
    decoder = mir.Decoder(SLOW_DECODER)
    keep_doing(lambda: decoder.run(None, decoder_feed(2**35)))
    time.sleep(0.5)
    for _ in range(3):
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
            continue
        signal.alarm(120)
        (y,) = session.run(None, feed)
        assert len(os.listdir("/proc/self/task")) == 2
        np.testing.assert_allclose(y, np.einsum("ij,jk", feed["x"], feed["x"]), atol=1e-9)
        with pytest.raises(mir.Error, match="forked"):
            decoder.run(None, decoder_feed(1))
        decoder.fresh().run(None, decoder_feed(1))
        return


def test_a_child_forked_among_busy_threads_has_its_threads_and_exits():
    in_new_interpreter(fork_among_daemons, OPENBLAS_NUM_THREADS="1")


# Its first stage needs 4 KiB for each of `a`, and its second 4 KiB for each of `b`.
TWO_STAGES = b"""mir 1
input %a: f32[m, 1]
input %b: f32[n, 1]
input %w: f32[1, 1024]
%first = FullyConnected %a, %w
%sum = Reduce %first {kind = sum, axes = [0, 1]}
%flat = Reshape %sum {shape = [1]}
%positive = Less f32(0), %flat
%where = NonZero %positive {defines = [count]}
%second = FullyConnected %b, %w
%y = Reduce %second {kind = max, axes = [0, 1]}
output "y" = %y
output "where" = %where"""


def run_near_the_limit():
    def run(session, first_mib, second_mib):
        a, b = (np.ones((256 * mib, 1), np.float32) for mib in (first_mib, second_mib))
        assert session.run(["y"], {"a": a, "b": b, "w": np.ones((1, 1024), np.float32)}) == [1]

    one, other = (mir.InferenceSession(TWO_STAGES, threads=1) for _ in range(2))
    run(one, 40, 1)
    run(other, 40, 1)  # In the way: another session's arena,
    run(other, 1, 40)  # the arena of another stage,
    run(other, 1, 56)  # and the room that an arena takes for growing.
    with pytest.raises(mir.Error, match="MIR_MEMORY_MIB"):
        run(one, 40, 40)
    run(one, 1, 1)


def test_idle_memory_gives_way_before_a_run_is_refused():
    in_new_interpreter(run_near_the_limit, MIR_MEMORY_MIB="64")
