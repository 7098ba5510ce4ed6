"""Export published models with both of PyTorch's exporters, as ONNX test data.

Each folder holds PyTorch's outputs for real inputs of a size that the model was not traced at,
and check_models.py judges the compiler by them.
"""

import argparse
import io
import json
import os
import subprocess
import wave
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# PyTorch and transformers may load these peers, which report usage unless told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import numpy as np
import onnx
import torch
import transformers as hf
from onnx import numpy_helper
from scipy.signal import resample_poly
from sklearn.datasets import load_sample_images

Inputs = dict[str, Any]
Axes = dict[str, dict[int, str]]

TRACED_TEXT = ["A compiler reads a graph.", "It writes a plan for it, once."]
CHECKED_TEXT = [
    "The quick brown fox jumps over the lazy dog while the farmer sleeps.",
    "Paris is the capital of France.",
    "Matrix multiplication decides the race.",
]
TOLERANCE = {"rtol": 1e-3, "atol": 1e-3}


@dataclass
class Subject:
    model: Any
    forward: Callable[..., Any]
    traced: Inputs
    checked: list[Inputs]
    axes: Axes
    outputs: list[str] = field(default_factory=lambda: ["output"])


class Wrapper(torch.nn.Module):
    def __init__(self, subject: Subject) -> None:
        super().__init__()
        self.model = subject.model
        self.subject = subject

    def forward(self, *inputs: Any) -> Any:
        return self.subject.forward(**dict(zip(self.subject.traced, inputs, strict=True)))


def tokens(name: str, texts: list[str]) -> Inputs:
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return dict(tokenizer(texts, padding=True, return_tensors="pt"))


def photographs(count: int, size: int) -> Any:
    pixels = torch.tensor(np.stack(load_sample_images().images)).permute(0, 3, 1, 2) / 127.5 - 1
    return torch.nn.functional.interpolate(pixels[:count], (size, size), mode="area").contiguous()


def speech(text: str) -> Any:
    sound = subprocess.run(["espeak-ng", "--stdout", text], capture_output=True, check=True).stdout
    with wave.open(io.BytesIO(sound)) as file:
        samples = np.frombuffer(file.readframes(len(sound)), np.int16) / 32768
        return resample_poly(samples, 16000, file.getframerate()).astype(np.float32)


def text_axes(inputs: Inputs) -> Axes:
    return {name: {0: "batch", 1: "sequence"} for name in inputs}


def encoder(name: str) -> Subject:
    model = hf.AutoModel.from_pretrained(name)
    traced, checked = tokens(name, TRACED_TEXT), tokens(name, CHECKED_TEXT)
    return Subject(model, lambda **x: model(**x)[0], traced, [checked], text_axes(traced))


def classifier(name: str) -> Subject:
    model = hf.AutoModelForSequenceClassification.from_pretrained(name)
    traced, checked = tokens(name, TRACED_TEXT), tokens(name, CHECKED_TEXT)
    return Subject(model, lambda **x: model(**x).logits, traced, [checked], text_axes(traced))


def decoder(name: str) -> Subject:
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    width = config.hidden_size // config.num_attention_heads
    slots = [f"{i}.{part}" for i in range(config.num_hidden_layers) for part in ("key", "value")]

    def forward(**inputs: Any) -> Any:
        cache = hf.DynamicCache()
        for i in range(config.num_hidden_layers):
            cache.update(inputs.pop(f"past.{i}.key"), inputs.pop(f"past.{i}.value"), i)
        logits = model(**inputs, past_key_values=cache, use_cache=True).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    def step(ids: Any, start: int) -> Inputs:
        batch, total = ids.shape
        past = [torch.zeros(batch, heads, 0, width) for _ in slots]
        if start > 0:
            past = forward(**step(ids[:, :start], 0))[1:]
        return {
            "input_ids": ids[:, start:].contiguous(),
            "attention_mask": torch.ones_like(ids),
            "position_ids": torch.arange(start, total).repeat(batch, 1),
            **{f"past.{slot}": x for slot, x in zip(slots, past, strict=True)},
        }

    prompt = tokens(name, CHECKED_TEXT[:1])["input_ids"]
    traced = step(prompt[:, :8].repeat(2, 1), 3)
    axes = {name: {0: "batch", 2: "past"} for name in traced} | text_axes({"input_ids": 0})
    axes |= {"position_ids": axes["input_ids"], "attention_mask": {0: "batch", 1: "total"}}
    checked = [step(prompt, 0), step(prompt, prompt.shape[1] - 1)]
    return Subject(
        model, forward, traced, checked, axes, ["logits", *(f"present.{s}" for s in slots)]
    )


def translator(name: str) -> Subject:
    model = hf.AutoModelForSeq2SeqLM.from_pretrained(name)

    def inputs(texts: list[str], length: int) -> Inputs:
        given = tokens(name, texts)
        return given | {"decoder_input_ids": given["input_ids"][:, :length].clone()}

    traced = inputs(TRACED_TEXT, 4)
    axes = text_axes(traced) | {"decoder_input_ids": {0: "batch", 1: "target"}}
    return Subject(
        model,
        lambda **x: model(**x, use_cache=False).logits,
        traced,
        [inputs(CHECKED_TEXT, 6)],
        axes,
    )


def whisper(name: str) -> Subject:
    model = hf.WhisperForConditionalGeneration.from_pretrained(name)
    processor = hf.WhisperProcessor.from_pretrained(name)

    def inputs(texts: list[str], length: int) -> Inputs:
        audio = processor(
            [speech(text) for text in texts], sampling_rate=16000, return_tensors="pt"
        )
        ids = processor.tokenizer(texts, padding=True, return_tensors="pt").input_ids
        return {
            "input_features": audio.input_features,
            "decoder_input_ids": ids[:, :length].clone(),
        }

    axes = {"input_features": {0: "batch"}, "decoder_input_ids": {0: "batch", 1: "target"}}
    traced, checked = inputs(TRACED_TEXT, 4), inputs(CHECKED_TEXT[:1], 9)

    def forward(**given: Any) -> Any:
        # Without a mask the decoder looks for packed sequences, which TorchScript can't export.
        mask = torch.ones_like(given["decoder_input_ids"])
        return model(**given, decoder_attention_mask=mask, use_cache=False).logits

    return Subject(model, forward, traced, [checked], axes)


def listener(name: str) -> Subject:
    model = hf.AutoModelForCTC.from_pretrained(name)
    traced = {"input_values": torch.tensor(speech(TRACED_TEXT[0]))[None].repeat(2, 1)}
    checked = {"input_values": torch.tensor(speech(CHECKED_TEXT[1]))[None]}
    return Subject(model, lambda **x: model(**x).logits, traced, [checked], text_axes(traced))


def vision(loader: str) -> Callable[[str], Subject]:
    def load(name: str) -> Subject:
        model = getattr(hf, loader).from_pretrained(name)
        traced, checked = ({"pixel_values": photographs(count, 224)} for count in (2, 1))
        axes = {"pixel_values": {0: "batch"}}
        return Subject(model, lambda **x: model(**x)[0], traced, [checked], axes)

    return load


MODELS: dict[str, tuple[Callable[[str], Subject], str]] = {
    "bert-base": (encoder, "google-bert/bert-base-uncased"),
    "distilgpt2": (decoder, "distilbert/distilgpt2"),
    "t5-small": (translator, "google-t5/t5-small"),
    "whisper-tiny": (whisper, "openai/whisper-tiny"),
    "vit-base": (vision("AutoModelForImageClassification"), "google/vit-base-patch16-224"),
    "resnet-50": (vision("AutoModelForImageClassification"), "microsoft/resnet-50"),
    "mpnet-base": (encoder, "sentence-transformers/all-mpnet-base-v2"),
    "roberta-base": (encoder, "FacebookAI/roberta-base"),
    "smollm2": (decoder, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "flan-t5-small": (translator, "google/flan-t5-small"),
    "dinov2-small": (vision("AutoModel"), "facebook/dinov2-small"),
    "detr": (vision("AutoModelForObjectDetection"), "facebook/detr-resnet-50"),
    "wav2vec2": (listener, "facebook/wav2vec2-base-960h"),
}
# These are exported only by name, for accuracy.py.
MORE_MODELS: dict[str, tuple[Callable[[str], Subject], str]] = {
    "minilm": (encoder, "sentence-transformers/all-MiniLM-L6-v2"),
    "e5-small": (encoder, "intfloat/e5-small-v2"),
    "sst-2": (classifier, "distilbert/distilbert-base-uncased-finetuned-sst-2-english"),
}


def export(subject: Subject, exporter: str, path: Path) -> None:
    if exporter == "dynamo":
        dynamic = torch.export.Dim.DYNAMIC
        shapes = tuple(dict.fromkeys(subject.axes[name], dynamic) for name in subject.traced)
        options = {"dynamo": True, "opset_version": 18, "dynamic_shapes": (shapes,)}
    else:
        options = {"dynamo": False, "opset_version": 17, "dynamic_axes": subject.axes}
    torch.onnx.export(
        Wrapper(subject).eval(),
        tuple(subject.traced.values()),
        path,
        input_names=list(subject.traced),
        output_names=subject.outputs,
        verbose=False,
        **options,
    )


def write_test_data(subject: Subject, folder: Path) -> None:
    for number, inputs in enumerate(subject.checked):
        data = folder / f"test_data_set_{number}"
        data.mkdir(exist_ok=True)
        result = subject.forward(**inputs)
        outputs = result if isinstance(result, tuple) else [result]
        for role, tensors in (("input", inputs.values()), ("output", outputs)):
            for i, tensor in enumerate(tensors):
                onnx.save_tensor(numpy_helper.from_array(tensor.numpy()), data / f"{role}_{i}.pb")
    # This comes last, because it marks the export as complete.
    (folder / "data.json").write_text(json.dumps(TOLERANCE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", action="append", choices=MODELS | MORE_MODELS)
    parser.add_argument("--exporter", action="append", choices=["torchscript", "dynamo"])
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    for name in arguments.model or MODELS:
        for exporter in arguments.exporter or ["torchscript", "dynamo"]:
            folder = arguments.folder / f"{name}-{exporter}"
            if (folder / "data.json").exists():
                continue
            load, source = (MODELS | MORE_MODELS)[name]
            subject = load(source)
            folder.mkdir(parents=True, exist_ok=True)
            export(subject, exporter, folder / "model.onnx")
            write_test_data(subject, folder)
            print("wrote", folder, flush=True)


if __name__ == "__main__":
    main()
