"""Writes the fuzzers' seeds: the models that our own tests build, in each of our forms."""

import hashlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx import numpy_helper
from onnx_models import BIN, random

TESTS = Path(__file__).parents[1]
SUITES = ["importer", "operators", "convert/test_onnx_export.py"]
LARGEST = 8192


def keep(folder, content):
    folder.mkdir(parents=True, exist_ok=True)
    if 0 < len(content) <= LARGEST:
        (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)


def keep_model(root, path):
    keep(root / "onnx", path.read_bytes())
    for reader, flags in [
        ("text", ["--emit", "text", "-O0"]),
        ("text", ["--emit", "text"]),
        ("binary", []),
    ]:
        command = [BIN / "onnx2mir", path, "-o", "-", *flags]
        keep(root / reader, subprocess.run(command, capture_output=True).stdout)


def keep_arrays(root):
    def written(write, *arguments, **arrays):
        stream = io.BytesIO()
        write(stream, *arguments, **arrays)
        return stream.getvalue()

    for i, code in enumerate("<f2 >f4 <f8 i1 >i2 <i4 >i8 u1 <u8 ?".split()):
        x = np.array(abs(random(*[2, 3, 1, 2][: i % 5]) * 9), code, order="CF"[i % 2])
        keep(root / "npy", written(np.lib.format.write_array, x, (1 + i % 3, 0)))
        keep(root / "npy", written([np.savez, np.savez_compressed][i % 2], x=x, y=x))
        x = x.astype(x.dtype.newbyteorder("="))
        for message in (
            numpy_helper.from_array(x),
            numpy_helper.from_list([x, x]),
            numpy_helper.from_optional([x]),
        ):
            keep(root / "npy", message.SerializeToString())


def main(root):
    with tempfile.TemporaryDirectory() as folder:
        suites = [TESTS / suite for suite in SUITES]
        flags = ["-q", "-p", "no:cacheprovider", f"--basetemp={folder}"]
        subprocess.run([sys.executable, "-m", "pytest", *flags, *suites], check=True)
        for path in sorted(Path(folder).rglob("*.onnx")):
            keep_model(root, path)
    keep_arrays(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
