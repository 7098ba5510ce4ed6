"""Races one model against PyTorch, interleaved, and fails unless their outputs agree.

Both sides keep their tensors on the device at fixed addresses, and wait for each run.
"""

import argparse
import ctypes
import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import torch
import torch_models

HERE = Path(__file__).resolve().parent
ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
ROUNDS = 9 if ON_GPU else 1
RUNS = 30 if ON_GPU else 1


def bytes_of(tensor):
    return ctypes.string_at(tensor.data_ptr(), tensor.numel() * tensor.element_size())


def fixed(tensor):
    """Without the mark, torch.compile copies a tensor to an address of its own on each run."""
    placed = tensor.to(DEVICE)
    torch._dynamo.mark_static_address(placed)
    return placed


def replayed(function):
    if not ON_GPU:
        return function
    function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = function()

    def replay():
        graph.replay()
        return outputs

    return replay


def peers_of(function, names):
    """A rehearsal traces, but generates no code."""
    how = {"mode": "reduce-overhead"} if ON_GPU else {"backend": "eager"}
    makers = {"eager": replayed, "torch.compile": functools.partial(torch.compile, **how)}
    return {name: makers[name](function) for name in names}


def milliseconds_of(function):
    start = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start)


def race(command, count, peers):
    """MIR's milliseconds for each of `count` runs, and its speed as a multiple of each peer's."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    rounds = []
    with subprocess.Popen([HERE / "bin/cuda-race", *map(str, command)], **pipes) as mir:
        for _ in range(1 + ROUNDS):
            print(count, file=mir.stdin, flush=True)
            ours = float(mir.stdout.readline() or sys.exit("cuda-race ended early"))
            rounds.append({"mir": ours} | {name: peer() for name, peer in peers.items()})
    del rounds[0]  # It includes compiling.
    milliseconds = statistics.median(each["mir"] for each in rounds) / count
    ratios = {name: statistics.median(r[name] / r["mir"] for r in rounds) for name in peers}
    return f"{milliseconds:.3f} ms" + "".join(f", {v:.2f} times {k}" for k, v in ratios.items())


def race_network(function, x, folder, peer_names):
    def timed(peer):
        def run_all():
            for _ in range(RUNS):
                peer()
                if ON_GPU:
                    torch.cuda.synchronize()

        return lambda: milliseconds_of(run_all)

    (folder / "input").write_bytes(bytes_of(x))
    placed = fixed(x)
    peers = peers_of(lambda: function(placed), peer_names)
    timings = race(["model", folder, *x.shape], RUNS, {k: timed(v) for k, v in peers.items()})
    return timings, function(placed)


def race_decoder(function, caches, ids, prompt, folder, peer_names):
    """Both are fed the same tokens, so that one near tie doesn't part them."""
    (folder / "input").write_bytes(bytes_of(ids))
    ids, counts = ids.to(DEVICE), torch.arange(ids.shape[1], device=DEVICE)
    token, position = fixed(ids[:, :1].clone()), fixed(counts[prompt : prompt + 1].clone())

    def generate(step):
        logits = []
        for i in range(prompt, ids.shape[1]):
            token.copy_(ids[:, i : i + 1])
            position.copy_(counts[i : i + 1])
            logits.append(step().values.item())
        return torch.tensor(logits)

    def step():
        return function(token, position, *caches)

    function(ids[:, :prompt], counts[:prompt], *caches)
    peers = {
        name: functools.partial(milliseconds_of, functools.partial(generate, peer))
        for name, peer in peers_of(step, peer_names).items()
    }
    return race(["decode", folder, prompt], ids.shape[1] - prompt, peers), generate(step)


def check_nothing_falls_back(folder):
    command = [HERE / "bin/mir", "plan", folder / "model.onnx", "--backend", "cuda", "--json"]
    kernels = json.loads(subprocess.check_output(command))["kernels"]
    if on_host := [kernel["kind"] for kernel in kernels if kernel["fallback"]]:
        sys.exit(f"these steps run on the host: {on_host}")


@torch.no_grad()
def run(arguments, folder):
    source = HERE / "models" / f"{arguments.model}-{arguments.size}-{arguments.dtype}"
    model, dtype = json.loads((source / "model.json").read_text()), getattr(torch, arguments.dtype)
    weights = torch_models.seeded_weights(model)
    shutil.copy(source / "model.onnx", folder)
    (folder / "weights").write_bytes(b"".join(map(bytes_of, weights.values())))
    check_nothing_falls_back(folder)
    weights = {k: fixed(v) for k, v in torch_models.as_pytorch_holds_them(weights).items()}
    function = functools.partial(getattr(torch_models, arguments.model), model, weights)

    if arguments.model == "decoder":
        ids = torch.randint(model["words"], (1, arguments.count + arguments.steps))
        caches = [*map(fixed, torch_models.empty_caches(model, weights["end"], ids.shape[1]))]
        timings, want = race_decoder(
            function, caches, ids, arguments.count, folder, arguments.peers
        )
    else:
        if arguments.model == "bert":
            x = torch.randint(model["words"], (arguments.count, model["sequence"]))
        else:
            x = torch.randn(arguments.count, 3, model["side"], model["side"]).to(dtype)
        timings, want = race_network(function, x, folder, arguments.peers)

    got = torch.frombuffer(bytearray((folder / "output").read_bytes()), dtype=dtype).float()
    want = want.float().cpu().flatten()
    error = ((got - want).abs().max() / want.abs().max()).item()
    title = f"{arguments.model} {arguments.dtype} {arguments.count}"
    print(f"{title}: {timings}, largest difference {error:.1e} of the largest output")
    return error < (1e-4 if dtype == torch.float32 else 1e-2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["bert", "resnet", "decoder"])
    parser.add_argument("size", choices=["full", "tiny"])
    parser.add_argument("dtype", choices=["float16", "float32"])
    parser.add_argument("count", type=int, help="the batch, or the tokens of a decoder's prompt")
    parser.add_argument("--steps", type=int, default=100, help="of a decoder")
    parser.add_argument("--peers", nargs="*", default=["eager", "torch.compile"])
    torch.backends.cudnn.benchmark = True
    with tempfile.TemporaryDirectory() as folder:
        if not run(parser.parse_args(), Path(folder)):
            sys.exit("the outputs differ")


if __name__ == "__main__":
    main()
