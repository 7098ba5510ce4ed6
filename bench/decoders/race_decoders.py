"""Races 4-bit decoders against onnxruntime-genai and llama.cpp, in what prepare.py has made."""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import mir
import numpy as np
import onnxruntime
import onnxruntime_genai as genai
from prepare import SIZES, import_llama
from tokenizers import Tokenizer

PROMPTS = (128, 1024)
NEW_TOKENS = 32
CONTEXT = max(PROMPTS) + NEW_TOKENS + 1

# Starts a new sequence with a prompt, and yields greedy tokens.
Engine = Callable[[list[int]], Iterator[int]]


def prose_tokens(model: Path) -> list[int]:
    """From Python's language reference."""
    text = " ".join((topics["execmodel"] + topics["objects"]).split())
    return list(Tokenizer.from_file(str(model / "tokenizer.json")).encode(text).ids)


def mir_engine(model: Path, threads: int, cache_precision: str) -> Engine:
    decoder = mir.Decoder(model / "model.onnx", threads=threads, cache_precision=cache_precision)

    def generate(prompt: list[int]) -> Iterator[int]:
        decoder.rewind()
        return decoder.generate(prompt, CONTEXT, stop=[])

    return generate


def genai_engine(model: Path, threads: int) -> Engine:
    config = genai.Config(str(model))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    loaded = genai.Model(config)
    settings = genai.GeneratorParams(loaded)
    settings.set_search_options(max_length=CONTEXT, min_length=CONTEXT, do_sample=False)

    def tokens(generator: Any, prompt: list[int]) -> Iterator[int]:
        generator.append_tokens(prompt)
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return lambda prompt: tokens(genai.Generator(loaded, settings), prompt)


def llama_engine(path: Path, threads: int, has_flash_attention: bool) -> Engine:
    import llama_cpp

    model = llama_cpp.Llama(
        str(path),
        n_ctx=CONTEXT,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=has_flash_attention,
        verbose=False,
    )

    def generate(tokens: list[int]) -> Iterator[int]:
        model.reset()
        while True:
            model.eval(tokens)
            address = llama_cpp.llama_get_logits_ith(model.ctx, -1)
            tokens = [int(np.ctypeslib.as_array(address, (model.n_vocab(),)).argmax())]
            yield tokens[0]

    return generate


def speeds_of(engine: Engine, prompt: list[int]) -> tuple[float, float]:
    """Tokens a second, for the prompt up to the first new token, and for those after it."""
    tokens = engine(prompt)
    time.sleep(0.1)  # The last engine's threads may still be spinning.
    start = time.perf_counter()
    next(tokens)
    middle = time.perf_counter()
    for _ in range(NEW_TOKENS):
        next(tokens)
    return len(prompt) / (middle - start), NEW_TOKENS / (time.perf_counter() - middle)


def race(folder: Path, size: str, threads: int, options: argparse.Namespace) -> Iterator[Any]:
    """For each prompt, MIR's speeds over each peer's. llama.cpp has its faster attention."""
    model = folder / f"onnx-{size}"
    engines = [
        mir_engine(model, threads, options.cache_precision),
        genai_engine(model, threads),
        *(llama_engine(folder / f"{size}.gguf", threads, flash) for flash in (False, True)),
    ]
    tokens = prose_tokens(model)
    for engine in engines:
        next(engine(tokens[:8]))
    for length in options.prompt or PROMPTS:
        turns = [[speeds_of(e, tokens[:length]) for e in engines] for _ in range(options.rounds)]
        ours, theirs, plain, flash = np.moveaxis(np.array(turns), 1, 0)
        llama = np.where(np.median(plain, 0) > np.median(flash, 0), plain, flash)
        medians = (np.median(each, 0) for each in (ours, theirs, llama))
        cells = [f"{prompt:.0f}, {new:.1f}" for prompt, new in medians]
        print(f"| {size} | {threads} | {length} |", " | ".join(cells), "|", flush=True)
        yield np.median([ours / theirs, ours / llama], 1)


def perplexity(logits: Any, ids: Any) -> float:
    logits = logits[0, :-1] - logits[0, :-1].max(1, keepdims=True)
    chosen = np.take_along_axis(logits, ids[0, 1:, None], 1)[:, 0]
    return float(np.exp(np.mean(np.log(np.exp(logits).sum(1)) - chosen)))


def compare_perplexities(model: Path, cache_precision: str) -> None:
    ids = np.array([prose_tokens(model)[: max(PROMPTS)]])
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    decoder = mir.Decoder(model / "model.onnx", cache_precision=cache_precision)
    ours = perplexity(decoder.run(["logits"], feeds)[0], ids)
    feeds |= {name: cache[:, :, :0] for name, cache in decoder.get_caches().items()}
    session = onnxruntime.InferenceSession(model / "model.onnx")
    theirs = perplexity(session.run(["logits"], feeds)[0], ids)
    print(f"{model.name}: perplexity {ours:.3f}, and {theirs:.3f} in onnxruntime", flush=True)
    if abs(ours / theirs - 1) > 0.01:
        raise SystemExit("the perplexities differ by more than 1%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", action="append", choices=SIZES)
    parser.add_argument("--threads", action="append", type=int)
    parser.add_argument("--prompt", action="append", type=int, choices=PROMPTS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cache-precision", default="f32", choices=["f32", "f16"])
    options = parser.parse_args()
    import_llama(options.folder.resolve())
    sizes = options.size or SIZES
    for size in sizes:
        compare_perplexities(options.folder / f"onnx-{size}", options.cache_precision)
    print("Tokens a second, of the prompt and then generated:")
    print("| Model | Threads | Prompt | MIR | onnxruntime-genai | llama.cpp |")
    ratios = [
        ratio
        for size in sizes
        for threads in options.threads or (1, 2)
        for ratio in race(options.folder, size, threads, options)
    ]
    for peer, rows in zip(
        ("onnxruntime-genai", "llama.cpp"), np.moveaxis(np.array(ratios), 0, 2), strict=True
    ):
        prompt, new = (f"{statistics.geometric_mean(row):.2f} ({min(row):.2f})" for row in rows)
        print(f"Over {peer}, in geometric mean (and at worst): prompts {prompt}, generation {new}")


if __name__ == "__main__":
    main()
