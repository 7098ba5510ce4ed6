#!/usr/bin/env python3
"""Proves the CUDA backend on this host's GPU: tests, compute-sanitizer, then races."""

import argparse
import ctypes
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# PyTorch may load these peers, which report usage unless told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import torch
from torch.nn import functional

HERE = Path(__file__).resolve().parent
TESTS = [HERE / "bin/test-cuda", "--gtest_brief=1", "--gtest_filter=Cuda*"]


def environment(**more):
    """The host's own CUDA libraries come before those that PyTorch brought."""
    folders = [HERE / "lib", *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    folders += ["/usr/local/cuda/lib64", *Path(torch.__file__).parents[1].glob("nvidia/*/lib")]
    return os.environ | {"LD_LIBRARY_PATH": ":".join(str(f) for f in folders if f)} | more


def has_real_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return not hasattr(driver, "emulatedCallCount") and torch.cuda.is_available()


def sanitize():
    """Whether the tests are clean under the sanitizer, or None if this host can't run it."""
    tool = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")
    if tool is None:
        print("compute-sanitizer is not installed; going on")
        return None
    # It would count the refused allocation as an error.
    tests = [*TESTS[:2], "--gtest_filter=Cuda*-*OutOfMemory*"]
    is_clean = True
    for check in ("memcheck", "racecheck", "synccheck"):
        done = subprocess.run(
            [tool, "--tool", check, "--error-exitcode", "9", *tests],
            env=environment(MIR_CUDA_SEPARATE_BUFFERS="1"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(done.stdout[-2000:])
        refusals = ("Device not supported", "Failed to initialize", "ermission")
        if any(text in done.stdout for text in refusals):
            print("this host refuses compute-sanitizer; going on")
            return None if is_clean else False
        has_finished = "tests from" in done.stdout
        is_clean = is_clean and has_finished and done.returncode == 0
    return is_clean


def bert(ids, weights, layers, heads):
    def linear(x, name):
        return functional.linear(x, weights[f"{name}.weight"].T, weights[f"{name}.bias"])

    def norm(x, name):
        gain, bias = weights[f"{name}.gain"], weights[f"{name}.bias"]
        return functional.layer_norm(x, gain.shape, gain, bias, 1e-12)

    x = norm(functional.embedding(ids, weights["words"]) + weights["places"], "start")
    for i in range(layers):
        q, k, v = (linear(x, f"{i}.{p}").unflatten(2, (heads, -1)).transpose(1, 2) for p in "qkv")
        mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = norm(linear(mixed, f"{i}.out") + x, f"{i}.first")
        x = norm(linear(functional.gelu(linear(x, f"{i}.up")), f"{i}.down") + x, f"{i}.second")
    return x


def bytes_of(tensor):
    return ctypes.string_at(tensor.data_ptr(), tensor.numel() * tensor.element_size())


def time_peer(function, runs, device):
    start = time.perf_counter()
    for _ in range(runs):
        function()
        if device == "cuda":
            torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


@torch.no_grad()
def race_bert(size, dtype_name, batch, device, folder):
    """Prints interleaved timings, and returns whether MIR's answer agrees with PyTorch's."""
    source, dtype = HERE / "models" / f"{size}-{dtype_name}", getattr(torch, dtype_name)
    model = json.loads((source / "model.json").read_text())
    torch.manual_seed(0)
    weights = {
        name: (0.02 * torch.randn(shape) + name.endswith("gain")).to(dtype)
        for name, shape in model["weights"].items()
    }
    ids = torch.randint(len(weights["words"]), (batch, len(weights["places"])))
    shutil.copy(source / "model.onnx", folder)
    (folder / "weights").write_bytes(b"".join(map(bytes_of, weights.values())))
    (folder / "ids").write_bytes(bytes_of(ids))
    weights, ids = {name: w.to(device) for name, w in weights.items()}, ids.to(device)

    def eager():
        return bert(ids, weights, model["layers"], model["heads"])

    torch.compiler.reset()
    # This mode replays CUDA graphs, as MIR does. A rehearsal traces, but generates no code.
    how = {"mode": "reduce-overhead"} if device == "cuda" else {"backend": "eager"}
    peers = {"eager": eager, "torch.compile": torch.compile(eager, **how)}
    command = [HERE / "bin/cuda-race", "model", folder / "model.onnx", *map(str, ids.shape), folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    runs, rounds = (30 if device == "cuda" else 1), []
    with subprocess.Popen(command, env=environment(), **pipes) as mir:
        for _ in range(8):
            print(runs, file=mir.stdin, flush=True)
            ours = mir.stdout.readline()
            if not ours:
                return False
            rounds.append([float(ours), *(time_peer(p, runs, device) for p in peers.values())])
    del rounds[0]  # It includes compiling.

    got = torch.frombuffer(bytearray((folder / "output").read_bytes()), dtype=dtype)
    error = (got.float() - eager().float().cpu().flatten()).abs().max().item()
    ratios = [
        f"{statistics.median(r[i] / r[0] for r in rounds):.2f} times {name}"
        for i, name in enumerate(peers, 1)
    ]
    milliseconds = statistics.median(r[0] for r in rounds) / runs
    title = f"BERT-{size} {dtype_name} {batch} x {ids.shape[1]}: {milliseconds:.3f} ms"
    print(title, *ratios, f"largest difference {error:.1e}", sep=", ")
    return error < (1e-3 if dtype == torch.float32 else 5e-2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, for the stand-in")
    rehearses = parser.parse_args().rehearse
    sys.stdout.reconfigure(line_buffering=True)
    if not rehearses and not has_real_gpu():
        sys.exit("error: no real GPU was found")
    if rehearses:
        print("A rehearsal: its timings mean nothing.")

    passed = {"tests": subprocess.run(TESTS, env=environment()).returncode == 0}
    passed["compute-sanitizer"] = sanitize()
    shapes = [(128, 768, 768), (128, 768, 3072), (4096, 768, 3072), (4096, 4096, 4096)]
    for shape in [(8, 16, 24)] if rehearses else shapes:
        command = [HERE / "bin/cuda-race", "gemm", *map(str, shape)]
        passed[f"GEMM {shape}"] = subprocess.run(command, env=environment()).returncode == 0
    size, device = ("tiny", "cpu") if rehearses else ("base", "cuda")
    for dtype in ("float32", "float16"):
        for batch in (1, 32):
            with tempfile.TemporaryDirectory() as folder:
                agrees = race_bert(size, dtype, batch, device, Path(folder))
            passed[f"BERT {dtype} {batch}"] = agrees
    if failures := [name for name, ok in passed.items() if ok is False]:
        sys.exit("failed: " + ", ".join(failures))
    skipped = [name for name, ok in passed.items() if ok is None]
    print("Nothing failed." + "".join(f" {name} did not run." for name in skipped))


if __name__ == "__main__":
    main()
