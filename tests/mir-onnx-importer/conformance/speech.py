"""Compares two published speech models with onnxruntime. Both compute their lengths from data."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx_models import run, save

Arrays = dict[str, Any]


def peer(path: Path, inputs: Arrays) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    return list(onnxruntime.InferenceSession(path, options).run(None, inputs))


def agrees(what: str, got: Any, want: Any, limit: float) -> bool:
    error = np.inf if got.shape != want.shape else abs(got - want).max() / abs(want).max()
    print(f"{what} {list(want.shape)}: the largest error is {error:.1e} of the peak")
    return bool(error <= limit)


def check_piper(folder: Path) -> bool:
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path = save(onnx.load(hf_hub_download("rhasspy/piper-voices", voice)), folder)
    results = []
    for lengths in ([25], [61, 40]):
        inputs = {
            "input": np.random.default_rng(0).integers(14, 120, (len(lengths), max(lengths))),
            "input_lengths": np.array(lengths),
            "scales": np.array([0, 1, 0], np.float32),  # Noise, length, and the durations' noise.
        }
        results.append(
            agrees("piper's waveform", run(path, inputs)[0], peer(path, inputs)[0], 1e-3)
        )
    return all(results)


def check_kokoro(folder: Path) -> bool:
    """Kokoro takes the phase of spectral bins that are zero but for rounding, and so what follows
    is decided by rounding. It is compared up to that spectrum, and onwards from onnxruntime's."""
    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    name = stft.output[0]
    declared = onnx.helper.make_tensor_value_info(
        name, onnx.TensorProto.FLOAT, [1, "frames", 11, 2]
    )
    model.graph.output.append(declared)
    inputs = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 4, 0]]),
        "style": np.random.default_rng(0).normal(0, 0.03, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    path = save(model, folder)
    waveform, spectrum = peer(path, inputs)
    whole = run(path, inputs)
    # Its sines have arguments in the thousands, which float32 holds to three decimals.
    before = agrees("Kokoro's spectrum", whole[1], spectrum, 1e-2)

    model.graph.node.remove(stft)
    model.graph.input.append(declared)
    rest = run(save(model, folder), {**inputs, name: spectrum})
    after = agrees("Kokoro's waveform, given the spectrum", rest[0], waveform, 1e-3)
    return before and after and whole[0].shape == waveform.shape


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        return int(not all([check_piper(Path(folder)), check_kokoro(Path(folder))]))


if __name__ == "__main__":
    sys.exit(main())
