"""Races start-up against onnxruntime: a warm .mir file against the ONNX file that it came from.

Each sample is a new process, and the two take turns. Integer inputs are all 1, and the dynamic
dimensions take the values of --sizes in the order of their appearance.
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def sample(runtime: str, model: Path, sizes: list[int]) -> dict[str, float]:
    module = importlib.import_module(runtime)
    start = time.perf_counter()
    session = module.InferenceSession(str(model), providers=["CPUExecutionProvider"])
    ready = time.perf_counter()
    inputs = session.get_inputs()
    names = dict.fromkeys(n for each in inputs for n in each.shape if not isinstance(n, int))
    values = dict(zip(names, sizes, strict=False))
    feed = {
        each.name: np.ones(
            [values.get(n, n) for n in each.shape], "i8" if "int64" in each.type else "f4"
        )
        for each in inputs
    }
    session.run(None, feed)
    return {
        "Ready to run (ms)": 1000 * (ready - start),
        "First result (ms)": 1000 * (time.perf_counter() - start),
        "Peak resident (MiB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def in_new_process(runtime: str, model: Path, sizes: list[int]) -> dict[str, float]:
    command = [
        sys.executable,
        __file__,
        str(model),
        "--sample",
        runtime,
        "--sizes",
        *map(str, sizes),
    ]
    return json.loads(subprocess.check_output(command))


def race(model: Path, converter: Path, sizes: list[int], rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MIR_CACHE_DIR"] = f"{scratch}/cache"
        converted = Path(scratch, "model.mir")
        subprocess.run([converter, model, "-o", converted], check=True)
        cold = in_new_process("mir", converted, sizes)
        pairs = [
            (in_new_process("mir", converted, sizes), in_new_process("onnxruntime", model, sizes))
            for _ in range(rounds)
        ]
    print("| | MIR, first start | MIR, warm | onnxruntime | Warm / onnxruntime (range) |")
    print("|---|---|---|---|---|")
    for key in cold:
        ours, theirs = (statistics.median(pair[side][key] for pair in pairs) for side in (0, 1))
        ratios = [a[key] / b[key] for a, b in pairs]
        spread = f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        print(f"| {key} | {cold[key]:.0f} | {ours:.0f} | {theirs:.0f} | {spread} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--onnx2mir", type=Path, default="build/release/bin/onnx2mir")
    parser.add_argument("--sample", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.sample:
        print(json.dumps(sample(args.sample, args.model, args.sizes)))
    else:
        race(args.model, args.onnx2mir, args.sizes, args.rounds)


if __name__ == "__main__":
    main()
