"""Uses one library as its manual says, with no word of MIR, and saves what it gave and how fast."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Task = Callable[[], Any]

TEXTS = [" ".join(each.split()) for each in topics["execmodel"].split("\n\n") if len(each) > 80]
SENTENCE = "The quick brown fox jumps over the lazy dog while the farmer sleeps."
ENCODER = "Xenova/all-MiniLM-L6-v2"


def encoder_folder(folder: Path) -> Path:
    """These libraries would otherwise fetch the same model from hosts of their own."""
    folder.mkdir(parents=True, exist_ok=True)
    names = ["config", "special_tokens_map", "tokenizer", "tokenizer_config"]
    for name in ["onnx/model.onnx", "vocab.txt", *(f"{each}.json" for each in names)]:
        link = folder / Path(name).name
        if not link.exists():
            link.symlink_to(hf_hub_download(ENCODER, name))
    return folder


def speech() -> NDArray[np.float32]:
    words = f"{SENTENCE} <break time='2s'/> " * 4
    sound = subprocess.check_output(["espeak-ng", "-m", "--stdout", words])
    samples = np.frombuffer(sound[44:], np.int16) / 32768
    places = np.arange(0, len(samples), 22050 / 16000)
    return np.interp(places, np.arange(len(samples)), samples).astype(np.float32)


def with_fastembed(folder: Path) -> Task:
    from fastembed import TextEmbedding

    path = str(encoder_folder(folder / "onnx"))
    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=path)
    return lambda: list(model.embed(TEXTS[:16]))


def with_chroma(folder: Path) -> Task:
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    ONNXMiniLM_L6_V2.DOWNLOAD_PATH = encoder_folder(folder / "onnx").parent
    embed = ONNXMiniLM_L6_V2()
    return lambda: embed(["How does an import statement find its module?"])


def with_rapidocr(folder: Path) -> Task:
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    page = Image.new("RGB", (960, 480), "white")
    lines = "\n".join(text[:50] for text in TEXTS[:7])
    ImageDraw.Draw(page).text((20, 20), lines, "black", ImageFont.load_default(30), spacing=28)
    read = RapidOCR()
    return lambda: "\n".join(read(np.asarray(page)).txts)


def with_magika(folder: Path) -> Task:
    from magika import Magika

    magika = Magika()
    files = [Path(each.__file__ or "").read_bytes() for each in (argparse, json, statistics)]
    files.append("\n".join(TEXTS).encode())
    return lambda: " ".join(magika.identify_bytes(each).output.label for each in files)


def with_piper(folder: Path) -> Task:
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    voice = PiperVoice.load(model, config)
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: [each.audio_float_array for each in voice.synthesize(SENTENCE, steady)]


def with_faster_whisper(folder: Path) -> Task:
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    sound, options = speech(), VadOptions(min_silence_duration_ms=500)
    return lambda: json.dumps(get_speech_timestamps(sound, options))


def with_onnx_asr(folder: Path) -> Task:
    """Its resampler and its features, whose models it ships."""
    from onnx_asr.preprocessors.preprocessor import OnnxPreprocessor
    from onnx_asr.preprocessors.resampler import Resampler

    resample, features = Resampler(16000, {}), OnnxPreprocessor("nemo128", {})
    sound = speech()[None]
    return lambda: features(*resample(sound, np.array([sound.size]), 22050))[0]


PROGRAMS: dict[str, Callable[[Path], Task]] = {
    "fastembed": with_fastembed,
    "Chroma": with_chroma,
    "RapidOCR": with_rapidocr,
    "Magika": with_magika,
    "Piper": with_piper,
    "faster-whisper": with_faster_whisper,
    "onnx-asr": with_onnx_asr,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=PROGRAMS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("report", type=Path)
    arguments = parser.parse_args()

    task = PROGRAMS[arguments.library](arguments.folder)
    result = task()
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.5:
        start = time.perf_counter()
        task()
        times.append(time.perf_counter() - start)
    is_mir = "mir._native" in sys.modules
    np.savez(arguments.report, result=result, seconds=statistics.median(times), is_mir=is_mir)


if __name__ == "__main__":
    main()
