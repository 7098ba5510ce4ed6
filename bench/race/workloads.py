"""The models of the race, and real inputs for them."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantFormat,
    QuantType,
    quantize_dynamic,
    quantize_static,
)
from tokenizers import Tokenizer

Feeds = dict[str, NDArray[Any]]

MINILM = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A compiler turns a graph into a plan, and the plan into a handful of kernels.",
    "It rained all day.",
    "Nobody had told the lighthouse keeper that the shipping lane had moved years ago.",
    "Où est la gare, s'il vous plaît ?",
    "Two plus two is four.",
    "The committee will publish its findings once the last witness has been heard.",
    "Bring the water to the boil, add the lentils, and let them simmer until they are soft.",
    "Shares fell sharply after the company cut its forecast for the second time this year.",
]


@dataclass
class Cost:
    """What a run can't do without: its products, done directly, and one read of their operands."""

    multiply_adds: float
    floats: float


def transformer_cost(layers: int, width: int, tokens: int, keys: int, vocabulary: int = 0) -> Cost:
    weights = layers * 12 * width**2 + width * vocabulary
    return Cost(tokens * (weights + layers * 2 * keys * width), weights)


@dataclass
class Workload:
    name: str
    model: Path
    feeds: Feeds
    cost: Cost | None = None
    # The arguments of onnxruntime's transformer optimiser, if it knows the architecture.
    architecture: tuple[str, int, int] | None = None
    # The float32 model that a quantised one was made from.
    original: Path | None = None


def token_ids(repository: str, batch: int, length: int) -> NDArray[np.int64]:
    """Each row is a different text that fills the length."""
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(length)
    texts = [" ".join((SENTENCES * 9)[row % len(SENTENCES) :]) for row in range(batch)]
    return np.array([text.ids for text in tokenizer.encode_batch(texts)], np.int64)


def exported(folder: Path, name: str) -> Path:
    return folder / f"{name}-torchscript" / "model.onnx"


def encoders(
    folder: Path, minilm: list[tuple[int, int]], bert: list[tuple[int, int]]
) -> Iterator[Workload]:
    for name, model, layers, width, sizes in (
        ("MiniLM-L6", Path(hf_hub_download(MINILM, "onnx/model.onnx")), 6, 384, minilm),
        ("BERT-base", exported(folder, "bert-base"), 12, 768, bert),
    ):
        for batch, length in sizes:
            ids = token_ids(MINILM, batch, length)  # The two share a vocabulary.
            feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            cost = transformer_cost(layers, width, batch * length, length)
            yield Workload(f"{name} {batch} x {length}", model, feeds, cost, ("bert", 12, width))


def decoder(folder: Path, name: str, tokens: int, past: int) -> Workload:
    feeds: Feeds = {
        "input_ids": token_ids("distilbert/distilgpt2", 1, past + tokens)[:, past:].copy(),
        "attention_mask": np.ones((1, past + tokens), np.int64),
        "position_ids": np.arange(past, past + tokens)[None],
    }
    random = np.random.default_rng(0)
    for slot in (f"past.{layer}.{part}" for layer in range(6) for part in ("key", "value")):
        feeds[slot] = random.standard_normal((1, 12, past, 64), np.float32)
    cost = transformer_cost(6, 768, tokens, past + tokens, 50257)
    return Workload(
        f"distilgpt2 {name}", exported(folder, "distilgpt2"), feeds, cost, ("gpt2", 12, 768)
    )


def classifiers(folder: Path) -> Iterator[Workload]:
    for name, cost, architecture in (
        ("ViT-base", transformer_cost(12, 768, 197, 197), ("vit", 12, 768)),
        ("ResNet-50", Cost(4.09e9, 25.5e6), None),
    ):
        model = exported(folder, name.lower())
        image = numpy_helper.to_array(onnx.load_tensor(model.parent / "test_data_set_0/input_0.pb"))
        yield Workload(name, model, {"pixel_values": image.copy()}, cost, architecture)


def main_set(folder: Path) -> Iterator[Workload]:
    yield from encoders(
        folder, [(1, 16), (1, 128), (8, 128), (1, 512)], [(1, 16), (1, 128), (1, 384)]
    )
    yield decoder(folder, "1 token", tokens=1, past=64)
    yield decoder(folder, "64 tokens", tokens=64, past=0)
    yield from classifiers(folder)


def other_sizes(folder: Path) -> Iterator[Workload]:
    yield from encoders(folder, [(1, 7), (3, 77), (1, 200)], [(3, 77), (1, 200)])
    yield decoder(folder, "23 tokens after 150", tokens=23, past=150)


def quantised(folder: Path) -> Iterator[Workload]:
    """The encoders, through onnxruntime's dynamic quantisation with its default settings."""
    for workload in main_set(folder):
        if workload.architecture and workload.architecture[0] == "bert":
            model = folder / f"{workload.name.split()[0]}-int8.onnx"
            if not model.exists():
                quantize_dynamic(workload.model, model)
            yield replace(workload, model=model, original=workload.model)


class Mirrorings(CalibrationDataReader):
    def __init__(self, image: NDArray[Any]) -> None:
        self.images = (np.flip(image, axes).copy() for axes in ((), (2,), (3,), (2, 3)))

    def get_next(self) -> Feeds | None:
        return next(({"pixel_values": image} for image in self.images), None)


def calibrated(folder: Path) -> Iterator[Workload]:
    """ResNet-50, in each form that onnxruntime's static quantisation writes."""
    (resnet,) = (each for each in classifiers(folder) if each.name == "ResNet-50")
    for name, form, activations in (
        ("QDQ", QuantFormat.QDQ, QuantType.QUInt8),
        ("signed-QDQ", QuantFormat.QDQ, QuantType.QInt8),
        ("QOperator", QuantFormat.QOperator, QuantType.QUInt8),
    ):
        model = folder / f"ResNet-50-{name}.onnx"
        if not model.exists():
            images = Mirrorings(resnet.feeds["pixel_values"])
            quantize_static(
                resnet.model, model, images, form, per_channel=True, activation_type=activations
            )
        yield replace(resnet, name=f"ResNet-50 {name}", model=model, original=resnet.model)


def long_texts(folder: Path) -> Iterator[Workload]:
    yield from encoders(folder, [(1, 128), (8, 128), (1, 512)], [(1, 128), (1, 384)])


def lone_products(folder: Path) -> Iterator[Workload]:
    """Attention's two products, and then batches of squares with either or both transposed."""
    cases: list[tuple[str, list[int], list[int], dict[str, int]]] = []
    for length, width in ((16, 64), (128, 32), (128, 64), (512, 64)):
        heads, size = [1, 12, length, width], f"{length} x {width}"
        cases.append((f"QK' {size}", heads, heads, {"transB": 1}))
        cases.append((f"PV {size}", [12, length, length], [length, 12, width], {"transBatchB": 1}))
    for width in (16, 32, 64, 128, 256):
        squares = [max(8, 4096 // width), width, width]
        for name, flags in (("A'B", ["transA"]), ("AB'", ["transB"])):
            cases.append((f"{name} {width}", squares, squares, dict.fromkeys(flags, 1)))
        cases.append((f"A'B' {width}", squares, squares, {"transA": 1, "transB": 1}))

    random = np.random.default_rng(0)
    for number, (name, a, b, attributes) in enumerate(cases):
        feeds = {x: random.standard_normal(s, np.float32) for x, s in (("a", a), ("b", b))}
        node = helper.make_node(
            "FusedMatMul", ["a", "b"], ["y"], domain="com.microsoft", alpha=0.125, **attributes
        )
        declare: Callable[..., Any] = helper.make_tensor_value_info
        inputs = [declare(x, onnx.TensorProto.FLOAT, array.shape) for x, array in feeds.items()]
        graph = helper.make_graph(
            [node], name, inputs, [declare("y", onnx.TensorProto.FLOAT, None)]
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        model = folder / f"product-{number}.onnx"
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), model)
        products = feeds["a"].size * (b[-2] if "transB" in attributes else b[-1])
        yield Workload(name, model, feeds, Cost(products, 0))
