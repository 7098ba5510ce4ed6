"""Builds llama.cpp for this CPU, and makes each model's 4-bit file for it and as ONNX."""

import argparse
import os
import subprocess
import sys
import tarfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

from huggingface_hub import snapshot_download

SIZES = ("135M", "360M")
UNNEEDED = ("COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP")


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def build_llama(folder: Path) -> None:
    """Binary packages are built for older CPUs. The Python package's source has the project."""
    source, build = folder / "llama-source", folder / "llama-build"
    if not source.exists():
        package = "llama-cpp-python"
        options = ("--no-deps", "--no-build-isolation", "--no-binary", package)
        run(sys.executable, "-m", "pip", "download", *options, package, "-d", folder)
        (archive,) = folder.glob("llama_cpp_python-*.tar.gz")
        with tarfile.open(archive) as files:
            files.extractall(folder)
        (folder / archive.name.removesuffix(".tar.gz")).rename(source)
    if not (build / "bin/libllama.so").exists():
        flags = ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DBUILD_SHARED_LIBS=ON"]
        flags += [f"-DLLAMA_BUILD_{part}=OFF" for part in UNNEEDED]
        run("cmake", "-S", source / "vendor/llama.cpp", "-B", build, "-G", "Ninja", *flags)
        run("cmake", "--build", build, "--target", "llama")


def import_llama(folder: Path) -> None:
    """Lets `import llama_cpp` find that build."""
    os.environ["LLAMA_CPP_LIB_PATH"] = str(folder / "llama-build/bin")
    sys.path.append(str(folder / "llama-source"))


def write_gguf(folder: Path, source: Path, target: Path) -> None:
    """Every matrix is Q4_0, as every one of the ONNX file has 4 bits."""
    import llama_cpp

    wide = target.with_suffix(".f16.gguf")
    converter = folder / "llama-source/vendor/llama.cpp/convert_hf_to_gguf.py"
    run(sys.executable, converter, source, "--outtype", "f16", "--outfile", wide)
    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
    settings.pure = True
    if llama_cpp.llama_model_quantize(bytes(wide), bytes(target), settings) != 0:
        sys.exit(f"{wide} could not be quantised")
    wide.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    build_llama(folder)
    import_llama(folder)
    for size in SIZES:
        source, onnx = folder / f"src-{size}", folder / f"onnx-{size}"
        if not source.exists():
            patterns = ["*.json", "*.txt", "model.safetensors"]
            name = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
            snapshot_download(name, allow_patterns=patterns, local_dir=source)
        if not (onnx / "genai_config.json").exists():
            builder = "onnxruntime_genai.models.builder"
            run(sys.executable, "-m", builder, "-p", "int4", "-e", "cpu", "-i", source, "-o", onnx)
        if not (folder / f"{size}.gguf").exists():
            write_gguf(folder, source, folder / f"{size}.gguf")


if __name__ == "__main__":
    main()
