import ctypes
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper
from onnx_models import BIN, make_model, node, random, save

STAND_IN = BIN.parent / "lib/mir/onnxruntime"
NOT_IMPLEMENTED = 9


def run(command, **variables):
    """Its output, and the file to which the dynamic linker bound its way into the API."""
    environment = {**os.environ, "LD_DEBUG": "bindings", **variables}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, re.sub(r"(?m)^ +\d+:.*\n", "", done.stderr)
    (library,) = set(re.findall(r" to (\S+) .*`OrtGetApiBase'", done.stderr))
    return done.stdout, library


@pytest.mark.parametrize("folder", [STAND_IN, BIN.parent / "sanitized-stand-in"])
def test_a_client_of_the_real_library_sees_no_difference(tmp_path, folder):
    nodes = [node("Mul", "x gain"), node("Neg", "x", "z")]
    inputs = {"x": random(1, 2), "gain": np.float32(1)}
    model = make_model(nodes, inputs, ["y", "z"], shapes={"x": ["batch", 2]})
    helper.set_model_props(model, {"labels": "cat,dog"})
    model.model_version = 3
    command = [BIN / "mir-stand-in-client", save(model, tmp_path)]
    expected, real = run(command, ASAN_OPTIONS="detect_leaks=0")
    got, ours = run(command, LD_LIBRARY_PATH=str(folder))
    assert ours == str(folder / "libonnxruntime.so.1") != real
    assert got == expected and "y [2, 2] 70 20 30 40" in got


DETECTOR = """
import sys
import numpy as np
import sherpa_onnx

config = sherpa_onnx.VadModelConfig()
config.silero_vad.model = sys.argv[1]
detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=30)
for chunk in np.load(sys.argv[2]):
    detector.accept_waveform(chunk)
    print(int(detector.is_speech_detected()), end="")
"""


def test_sherpa_onnx_detects_the_same_speech(tmp_path):
    words = "The quick brown fox. <break time='2s'/> It jumps over the lazy dog."
    sound = subprocess.check_output(["espeak-ng", "-m", "--stdout", words])
    samples = np.frombuffer(sound[44:], np.int16) / 32768
    samples = np.interp(np.arange(0, len(samples), 22050 / 16000), range(len(samples)), samples)
    np.save(tmp_path / "sound.npy", samples[: len(samples) // 512 * 512].reshape(-1, 512))
    (model,) = (BIN.parents[1] / "silero-vad").glob("**/silero_vad.onnx")
    command = [sys.executable, "-c", DETECTOR, model, tmp_path / "sound.npy"]
    expected, real = run(command)
    got, ours = run(command, LD_PRELOAD=str(STAND_IN / "libonnxruntime.so"))
    assert ours == str(STAND_IN / "libonnxruntime.so") != real
    assert got == expected and "10" in got and "01" in got


def test_every_entry_is_filled_and_the_rare_ones_say_so():
    pointer, function = ctypes.c_void_p, ctypes.CFUNCTYPE
    library = ctypes.CDLL(STAND_IN / "libonnxruntime.so")
    library.OrtGetApiBase.restype = ctypes.POINTER(pointer)
    get_api = function(ctypes.POINTER(pointer), ctypes.c_uint32)(library.OrtGetApiBase()[0])
    table = get_api(40)
    assert all(table[slot] for slot in range(1000))
    for slot, name in ((26, b"CreateCustomOpDomain"), (900, b"An entry of a later release")):
        status = function(pointer)(table[slot])()
        assert function(ctypes.c_int, pointer)(table[1])(status) == NOT_IMPLEMENTED
        assert function(ctypes.c_char_p, pointer)(table[2])(status).startswith(name)
