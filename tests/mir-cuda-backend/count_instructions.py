"""Counts the machine instructions of the main memory-bound kernels, from NVRTC's code for sm_90."""

import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from compile_kernels import compile_with_nvrtc, load_nvrtc

WINDOW = "dilations = [1, 1], pads_before = [1, 1], pads_after = [1, 1]"
# Each has the line that marks its kernel, the elements of one thread, and its graph.
KERNELS = {
    "Add, f32": ("the formula's operands", 4, "input %x: f32[64, 64]\n%y = Add %x, %x"),
    "Bias, residual and ReLU, f16": (
        "the formula's operands",
        8,
        "input %x: f16[64, 64]\ninput %b: f16[64]\ninput %r: f16[64, 64]\n"
        "%y = Elementwise %x, %b, %r {formula = Relu(Add(Add($0, $1), $2))}",
    ),
    "GELU, f16": ("the formula's operands", 8, "input %x: f16[64, 64]\n%y = Gelu %x"),
    "Gather of rows, f16": (
        "without its indexed axes",
        8,
        "input %x: f16[64, 64]\n%y = Gather %x, i64[2](1, 0) {axis = 0}",
    ),
    "LayerNorm, f16": (
        "Given: kCentered",
        32,
        "input %x: f16[4, 1024]\ninput %g: f16[1024]\ninput %b: f16[1024]\n"
        "%y = Norm %x, %g, %b {epsilon = 1e-5, centered = true, epilogue = Add(Mul($0, $1), $2)}",
    ),
    "Softmax, f16": ("Given: kLog", 32, "input %x: f16[4, 1024]\n%y = Softmax %x {axis = 1}"),
    "Unfolding, f16": (
        "Copies each tap",
        8,
        "input %x: f16[1, 8, 4, 4]\ninput %w: f16[8, 8, 3, 3]\n"
        f"%y = Conv %x, %w {{strides = [1, 1], {WINDOW}}}",
    ),
    "MaxPool, f16, for each tap": (
        "kCountsPadding.",
        8,
        "input %x: f16[1, 4, 4, 8]\n%t = Transpose %x {perm = [0, 3, 1, 2]}\n"
        f"%p = Pool %t {{kind = max, kernel = [3, 3], strides = [1, 1], {WINDOW}, "
        "extents = [4, 4]}\n"
        "%y = Transpose %p {perm = [0, 2, 3, 1]}",
    ),
    "One row times 4-bit weights, f16, for each weight": (
        "A product of a few rows",
        64,
        "input %x: f16[1, 32]\ninput %w: u8[2, 1, 16]\ninput %s: f16[2, 1]\ninput %z: u8[2, 1]\n"
        "%y = PackedProduct %x, %w, %s, %z {depth = 32, bits = 4, block = 32}",
    ),
}


def kernel_text(build, graph, mark, folder):
    (folder / "model.txt").write_text(f'mir 1\n{graph}\noutput "y" = %y\n')
    variables = {"MIR_EMULATED_CUDA_RECORD": str(folder), "MIR_CUDA_NO_CUDNN": "1"}
    command = [build / "emulated-cuda/run", build / "bin/mir", "bench", folder / "model.txt"]
    command += ["--backend", "cuda", "--seconds", "0.01"]
    subprocess.run(command, check=True, env=os.environ | variables, stdout=subprocess.DEVNULL)
    (path,) = [path for path in folder.glob("*.cu") if mark in path.read_text()]
    return path


def disassemble(cubin):
    """Instructions and labels, up to the subroutines for rare cases that follow the kernel."""
    files = importlib.metadata.files("nvidia-cuda-nvdisasm")
    (tool,) = [file.locate() for file in files if file.name == "nvdisasm"]
    text = subprocess.check_output([tool, "--print-code", cubin], text=True)
    body = re.split(r"^\$__internal", text, flags=re.MULTILINE)[0]
    lines = re.findall(r"^(\.L_\w+):|^\s+/\*[0-9a-f]+\*/\s+(.*?);", body, re.MULTILINE)
    return [label or code for label, code in lines if not code.startswith("NOP")]


def is_label(line):
    return line.startswith(".L_")


def loops_of(lines):
    """The positions of each loop's first and last line."""
    for end, line in enumerate(lines):
        target = re.search(r"BRA.*(\.L_\w+)", line)
        if target and target[1] in lines[: end - 1]:
            yield lines.index(target[1]), end


def count(lines, title):
    """Of the innermost loop that reads the tensors, or else of all that is outside such loops."""
    reading = [
        range(start, end + 1)
        for start, end in loops_of(lines)
        if any("LDG" in line for line in lines[start:end])
    ]
    if "for each" in title:
        kept = min(reading, key=len)
    else:
        kept = set(range(len(lines))).difference(*reading)
    return sum(not is_label(lines[i]) for i in kept)


def main():
    nvrtc = load_nvrtc()
    print("| Kernel | Instructions for each element | Registers |\n|---|--:|--:|")
    for title, (mark, elements, graph) in KERNELS.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            cubin, log = compile_with_nvrtc(
                nvrtc, kernel_text(Path(sys.argv[1]), graph, mark, folder), "sm_90"
            )
            if set(re.findall(r"(\d+) bytes spill", log)) != {"0"}:
                sys.exit(f"{title}:\n{log}")
            (folder / "kernel.cubin").write_bytes(cubin)
            instructions = count(disassemble(folder / "kernel.cubin"), title)
        registers = re.search(r"Used (\d+) registers", log)[1]
        print(f"| {title} | {instructions / elements:.1f} | {registers} |")


if __name__ == "__main__":
    main()
