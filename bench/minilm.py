"""Check all-MiniLM-L6-v2 against onnxruntime on real sentences, and race the two on one thread."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import numpy_helper
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A compiler turns a graph into a plan, and the plan into a handful of kernels.",
    "It rained all day.",
    "Nobody had told the lighthouse keeper that the shipping lane had moved years ago.",
    "Où est la gare, s'il vous plaît ?",
    "Two plus two is four",
]
SIZES = [(1, 16), (1, 128), (3, 77), (8, 128), (1, 512)]
ROUNDS = 7
SECONDS_PER_TURN = 0.4

Feeds = dict[str, NDArray[np.int64]]


def tokenise(tokenizer: Tokenizer, batch: int, length: int) -> Feeds:
    """The first text fills the length, and the others are padded."""
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length)
    texts = [" ".join(SENTENCES * 12), *(SENTENCES * batch)][:batch]
    encoded = tokenizer.encode_batch(texts)
    return {
        "input_ids": np.array([e.ids for e in encoded], np.int64),
        "attention_mask": np.array([e.attention_mask for e in encoded], np.int64),
        "token_type_ids": np.array([e.type_ids for e in encoded], np.int64),
    }


def write_data_set(folder: Path, feeds: Feeds, peer: onnxruntime.InferenceSession) -> None:
    folder.mkdir()
    inputs = [feeds[declared.name] for declared in peer.get_inputs()]
    for role, arrays in (("input", inputs), ("output", peer.run(None, feeds))):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), folder / f"{role}_{i}.pb")


def peer_milliseconds(peer: onnxruntime.InferenceSession, feeds: Feeds) -> float:
    times: list[float] = []
    while len(times) < 4 or sum(times) < SECONDS_PER_TURN:
        start = time.perf_counter()
        peer.run(None, feeds)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mir", help="the mir executable")
    tool = parser.parse_args().mir

    def mir(*arguments: object) -> str:
        return subprocess.check_output([tool, *map(str, arguments)], text=True)

    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = onnxruntime.InferenceSession(model, options)
    kernels = json.loads(mir("plan", model, "--json"))["kernels"]
    print(f"{len(kernels)} kernels, {sum(k['fallback'] for k in kernels)} left to the interpreter")

    with tempfile.TemporaryDirectory() as scratch:
        case = Path(scratch)
        (case / "model.onnx").symlink_to(model)
        (case / "data.json").write_text(json.dumps({"rtol": 1e-3, "atol": 1e-4}))
        feeds = [tokenise(tokenizer, *size) for size in SIZES]
        for number, given in enumerate(feeds):
            write_data_set(case / f"test_data_set_{number}", given, peer)
        print("Compiled once and run at every size:", mir("test", case), end="")

        print(f"batch x sequence   MIR ms   onnxruntime {onnxruntime.__version__} ms   ratio")
        for number, (batch, length) in enumerate(SIZES):
            flags = ["--inputs", case / f"test_data_set_{number}", "--threads", 1, "--json"]
            ours, theirs = [], []
            for _ in range(ROUNDS):
                report = mir("bench", model, "--seconds", SECONDS_PER_TURN, *flags)
                ours.append(json.loads(report)["median_ms"])
                theirs.append(peer_milliseconds(peer, feeds[number]))
            a, b = statistics.median(ours), statistics.median(theirs)
            print(f"{batch:>5} x {length:<8} {a:>8.2f} {b:>23.2f} {b / a:>7.2f}", flush=True)


if __name__ == "__main__":
    main()
