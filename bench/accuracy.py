"""Measures what --precision int8 and int4 cost published models, against float32."""

import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prose import prose

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import mir
import numpy as np
import transformers as hf
from export_models import MODELS, MORE_MODELS
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_sample_images

Array = NDArray[Any]
Feeds = dict[str, Array]

PARAGRAPHS = 48
CROPS = 24
PERPLEXITY_TOKENS = 512
PERPLEXITY_PASSAGES = 2


def tokenizer_of(name: str) -> Any:
    return hf.AutoTokenizer.from_pretrained((MODELS | MORE_MODELS)[name][1])


def paragraphs(name: str) -> Iterator[Feeds]:
    tokenizer, texts = tokenizer_of(name), prose()
    for text in texts[:: len(texts) // PARAGRAPHS][:PARAGRAPHS]:
        yield dict(tokenizer(text, truncation=True, max_length=256, return_tensors="np"))


def crops(name: str) -> Iterator[Feeds]:
    processor = hf.AutoImageProcessor.from_pretrained(MODELS[name][1])
    photographs, random = load_sample_images().images, np.random.default_rng(0)
    for number in range(CROPS):
        photograph = photographs[number % len(photographs)]
        side = random.integers(224, photograph.shape[0])
        top, left = (random.integers(extent - side + 1) for extent in photograph.shape[:2])
        crop = Image.fromarray(photograph[top : top + side, left : left + side])
        yield {"pixel_values": np.asarray(processor(crop).pixel_values[0])[None]}


def outputs_of(model: Path, precision: str, inputs: list[Feeds]) -> list[Array]:
    session = mir.InferenceSession(model, precision=precision)
    names = [each.name for each in session.get_inputs()]
    return [session.run(None, {name: feeds[name] for name in names})[0][0] for feeds in inputs]


def describe_cosines(got: Array, want: Array) -> str:
    cosines = (got * want).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(want, axis=1)
    return f"cosine {cosines.mean():.4f} on average, {cosines.min():.4f} at worst"


def measure_encoder(name: str, model: Path) -> str:
    """Of each paragraph's embedding, the mean over its tokens."""
    inputs = list(paragraphs(name))
    got, want = (
        np.array([states.mean(0) for states in outputs_of(model, precision, inputs)])
        for precision in ("int8", "f32")
    )
    return describe_cosines(got, want)


def measure_classifier(name: str, model: Path) -> str:
    inputs = list(paragraphs(name) if name in MORE_MODELS else crops(name))
    got, want = (np.array(outputs_of(model, precision, inputs)) for precision in ("int8", "f32"))
    if want.shape[1] > 2:
        # What all the logits share changes no class, and would flatter the cosine.
        got, want = (logits - logits.mean(1, keepdims=True) for logits in (got, want))
    same = (got.argmax(1) == want.argmax(1)).sum()
    return f"{describe_cosines(got, want)}; the same class for {same} of {len(inputs)}"


def perplexity(model: Path, precision: str, passages: Array) -> float:
    decoder, losses = mir.Decoder(model, precision=precision), []
    for ids in passages[:, None]:
        decoder.rewind()
        feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        positions = np.arange(ids.size)[None]
        logits = decoder.run(None, feeds | {"position_ids": positions})[0][0, :-1]
        logits -= logits.max(1, keepdims=True)
        chosen = np.take_along_axis(logits, ids[0, 1:, None], 1)[:, 0]
        losses.append(np.log(np.exp(logits).sum(1)) - chosen)
    return float(np.exp(np.mean(losses)))


def measure_decoder(name: str, model: Path) -> str:
    ids = tokenizer_of(name)("\n\n".join(prose()[:60]), return_tensors="np").input_ids[0]
    passages = ids[: PERPLEXITY_PASSAGES * PERPLEXITY_TOKENS].reshape(-1, PERPLEXITY_TOKENS)
    each = (f"{perplexity(model, p, passages):.2f} in {p}" for p in ("f32", "int8", "int4"))
    return "perplexity " + ", ".join(each)


MEASURES = {
    **dict.fromkeys(["minilm", "e5-small", "mpnet-base", "bert-base"], measure_encoder),
    **dict.fromkeys(["sst-2", "vit-base", "resnet-50"], measure_classifier),
    "smollm2": measure_decoder,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote the models")
    parser.add_argument("--model", action="append", choices=MEASURES)
    arguments = parser.parse_args()
    for name in arguments.model or MEASURES:
        model = arguments.folder / f"{name}-torchscript" / "model.onnx"
        print(f"{name:<11}", MEASURES[name](name, model), flush=True)


if __name__ == "__main__":
    main()
