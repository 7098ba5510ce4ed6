"""Writes the fuzzers' seeds: our tests' models, and one for each operator, in each form."""

import hashlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from onnx import defs, helper, numpy_helper
from onnx_models import BIN, make_model, random

TESTS = Path(__file__).parents[2]
SUITES = [f"mir-onnx-importer/{name}" for name in ("reading", "converters", "export")]
LARGEST = 8192
REFUSED = 2
TYPES = {"float": "f4", "int64": "i8", "int32": "i4", "uint8": "u1", "bool": "?"}
EXAMPLES = {"INT": 1, "INTS": [1, 1], "FLOAT": 1.0, "FLOATS": [1.0, 1.0]}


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
        done = subprocess.run(command, capture_output=True)
        # Some of the models are meant to be refused, but a crash is a finding.
        if done.returncode not in (0, REFUSED):
            raise RuntimeError(f"{command} ended with {done.returncode}: {done.stderr[-2000:]}")
        keep(root / reader, done.stdout)


def model_of(schema, shape, takes_all):
    """One node with every attribute. It needn't be valid, but the nearer the better."""
    inputs = {}
    for formal in schema.inputs:
        if takes_all or formal.option != formal.option.Optional:
            code = next((c for name, c in TYPES.items() if f"tensor({name})" in formal.types), "f4")
            inputs[formal.name] = np.ones([2] if code == "i8" else shape, code)
    node = helper.make_node(schema.name, inputs, ["y"], domain=schema.domain)
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            node.attribute.append(attribute.default_value)
        elif (takes_all or attribute.required) and attribute.type.name in EXAMPLES:
            node.attribute.append(helper.make_attribute(name, EXAMPLES[attribute.type.name]))
    first = dict(list(inputs.items())[:1])
    constants = {name: x for name, x in inputs.items() if name not in first}
    return make_model([node], first, constants=constants, opset=schema.since_version)


def keep_each_operator(root, path):
    for schema in defs.get_all_schemas():
        for takes_all in (False, True) if not schema.domain else ():
            for shape in [(), (2,), (2, 2), (2, 2, 2), (2, 2, 2, 2)][::-1]:
                path.write_bytes(model_of(schema, shape, takes_all).SerializeToString())
                if subprocess.run([BIN / "mir", "info", path], capture_output=True).returncode == 0:
                    break
            keep_model(root, path)


def keep_arrays(root):
    def written(write, *arguments, **arrays):
        stream = io.BytesIO()
        write(stream, *arguments, **arrays)
        return stream.getvalue()

    for i, code in enumerate(["<f2", ">f4", "<f8", "i1", ">i2", "<i4", ">i8", "u1", "<u8", "?"]):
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
        keep_each_operator(root, Path(folder) / "model.onnx")
    keep_arrays(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
