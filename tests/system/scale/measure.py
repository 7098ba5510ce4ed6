"""Measures how time grows with nodes, and memory with weights. Exits 1 past a bound."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from capped import MIB, capped
from large_models import GRAPHS, X, write_heavy_model
from onnx_models import save

MOST_GROWTH = 15
MOST_RESIDENT = 1024 * MIB


def convert_and_run(folder, **caps):
    caps = {"seconds": 300, "memory": None, "MIR_CACHE_DIR": "", **caps}
    converting = capped("onnx2mir", folder / "model.onnx", **caps)
    flags = ["--inputs", folder, "--outputs", folder, "--threads", 1]
    return converting, capped("mir", "run", folder / "model.mir", *flags, **caps)


def time_is_linear(name, folder):
    np.save(folder / "x.npy", X)
    seconds = []
    for count, repeats in [(10_000, 3), (100_000, 1)]:
        save(GRAPHS[name](count), folder)
        runs = [convert_and_run(folder, stack=256 * 1024) for _ in range(repeats)]
        seconds.append(np.median([sum(usage.seconds for usage in run) for run in runs]))
    growth = seconds[1] / seconds[0]
    print(f"{name:24} {seconds[0]:5.2f} s, ten times the nodes {seconds[1]:5.2f} s: x{growth:.1f}")
    return growth <= MOST_GROWTH


def weights_stay_on_disk(folder):
    x, expected = write_heavy_model(folder, layer_count=88, width=2048)
    np.save(folder / "y0.npy", x)
    converting, _ = convert_and_run(folder)
    np.testing.assert_allclose(
        np.load(folder / "y88.npy"), expected, atol=1e-3 * abs(expected).max()
    )
    size = (folder / "weights.bin").stat().st_size
    print(f"{size // MIB} MiB of weights convert in {converting.resident // MIB} MiB, and run")
    return converting.resident <= MOST_RESIDENT


def main(parent, *names):
    passed = True
    for name in names or [*GRAPHS, "weights"]:
        with tempfile.TemporaryDirectory(dir=parent) as made:
            folder = Path(made)
            passed &= (
                weights_stay_on_disk(folder) if name == "weights" else time_is_linear(name, folder)
            )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
