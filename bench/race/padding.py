"""Race on padded text, against engines and habits that avoid the padding too."""

import argparse
import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ctranslate2
import engines
import mir
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from prose import prose
from tokenizers import Tokenizer
from turns import Run, ratios_to, take_turns
from workloads import MINILM, Feeds

SOURCE = "sentence-transformers/all-MiniLM-L6-v2"
LONGEST = 256
PARAGRAPHS = 32
# The longest paragraphs are cut until this much of the batch is real.
REAL_SHARE = 0.4
SORTED_BATCH = 4
QUERY = "How does an import statement find its module today?"
FLOAT32_TOLERANCE = 1e-4
LEAST_COSINE = 0.995

Rows = list[list[int]]


def padded(rows: Rows, length: int = 0) -> Feeds:
    ids = np.zeros((len(rows), max(length, *map(len, rows))), np.int64)
    mask = np.zeros_like(ids)
    for number, row in enumerate(rows):
        ids[number, : len(row)] = row
        mask[number, : len(row)] = 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def real_tokens(states: NDArray[Any], rows: Rows) -> list[NDArray[Any]]:
    return [state[: len(row)] for state, row in zip(states, rows, strict=True)]


def as_given(session: Any, rows: Rows, length: int) -> Run:
    feeds = padded(rows, length)
    return lambda: np.concatenate(real_tokens(session.run(None, feeds)[0], rows))


def by_length(encode: Callable[[Rows], NDArray[Any]], rows: Rows, size: int) -> Run:
    """In batches of like lengths, each padded only to its own longest row."""
    order = sorted(range(len(rows)), key=lambda number: len(rows[number]))
    batches = [order[start : start + size] for start in range(0, len(order), size)]

    def run() -> NDArray[Any]:
        states: dict[int, NDArray[Any]] = {}
        for batch in batches:
            chosen = [rows[number] for number in batch]
            states.update(zip(batch, real_tokens(encode(chosen), chosen), strict=True))
        return np.concatenate([states[number] for number in range(len(rows))])

    return run


def encoder_of(session: Any) -> Callable[[Rows], NDArray[Any]]:
    return lambda rows: session.run(None, padded(rows))[0]


def ctranslate2_encoder(folder: Path, threads: int) -> Callable[[Rows], NDArray[Any]]:
    converted = folder / "minilm-ctranslate2"
    if not converted.exists():
        ctranslate2.converters.TransformersConverter(SOURCE).convert(str(converted))
    encoder = ctranslate2.Encoder(str(converted), compute_type="float32", intra_threads=threads)
    return lambda rows: np.array(encoder.forward_batch(rows).last_hidden_state)


def contenders(model: Path, rows: Rows, length: int, threads: int, folder: Path) -> dict[str, Run]:
    def ours(**options: Any) -> Any:
        return mir.InferenceSession(model, threads=threads, **options)

    theirs = engines.onnxruntime_session(model, threads)
    return {
        "MIR": as_given(ours(skip_padding=True), rows, length),
        "MIR int8": as_given(ours(skip_padding=True, precision="int8"), rows, length),
        "MIR, each row alone": by_length(encoder_of(ours()), rows, 1),
        "onnxruntime": as_given(theirs, rows, length),
        "onnxruntime, sorted": by_length(encoder_of(theirs), rows, SORTED_BATCH),
        "CTranslate2": by_length(ctranslate2_encoder(folder, threads), rows, len(rows)),
        "CTranslate2, sorted": by_length(ctranslate2_encoder(folder, threads), rows, SORTED_BATCH),
    }


def check(runs: dict[str, Run], rows: Rows) -> None:
    def embeddings(states: NDArray[Any]) -> NDArray[Any]:
        sums = np.add.reduceat(states, np.cumsum([0, *map(len, rows[:-1])]))
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    expected = runs["onnxruntime"]()
    for name, run in runs.items():
        states = run()
        if name.endswith("int8"):
            is_right = (embeddings(states) * embeddings(expected)).sum(1).min() >= LEAST_COSINE
        else:
            is_right = np.abs(states - expected).max() <= FLOAT32_TOLERANCE * np.abs(expected).max()
        if not is_right:
            raise SystemExit(f"{name} disagrees with onnxruntime on the real tokens")


def workloads(folder: Path) -> Iterator[tuple[str, Path, Rows, int]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LONGEST)
    paragraphs = [each.ids for each in tokenizer.encode_batch(prose()[:PARAGRAPHS])]
    while (share := padded(paragraphs)["attention_mask"].mean()) < REAL_SHARE:
        longest = max(map(len, paragraphs))
        paragraphs = [row[: longest - 1] for row in paragraphs]
    query = tokenizer.encode(QUERY).ids
    for exporter in ("torchscript", "dynamo"):
        model = folder / f"minilm-{exporter}" / "model.onnx"
        yield f"{exporter}, {PARAGRAPHS} paragraphs, {share:.0%} real", model, paragraphs, 0
        yield f"{exporter}, {len(query)} tokens of {LONGEST}", model, [query], LONGEST


def measure(folder: Path, threads: int, rounds: int) -> Iterator[dict[str, Any]]:
    for name, model, rows, length in workloads(folder):
        runs = contenders(model, rows, length, threads, folder)
        check(runs, rows)
        times = take_turns(runs, rounds)
        medians = {engine: statistics.median(turns) for engine, turns in times.items()}
        ratios, in_int8 = ratios_to("MIR", times), ratios_to("MIR int8", times)
        print(f"\n{name}, on {threads} of the CPUs")
        for engine, ms in medians.items():
            print(
                f"  {engine:<20} {ms:8.2f} ms   MIR is {ratios.get(engine, 1):5.2f} times as fast,"
                f" and in int8 {in_int8.get(engine, 1):5.2f}",
                flush=True,
            )
        yield {"workload": name, "threads": threads, "ms": medians, "ratios": ratios}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote the models")
    parser.add_argument("--threads", action="append", type=int)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    versions = {**engines.VERSIONS, "CTranslate2": ctranslate2.__version__}
    for threads in arguments.threads or [1, 2]:
        results = list(measure(arguments.folder, threads, arguments.rounds))
        report = json.dumps({"versions": versions, "results": results})
        (arguments.folder / f"race-padding-{threads}.json").write_text(report)


if __name__ == "__main__":
    main()
