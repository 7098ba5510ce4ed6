"""Runs a folder of ONNX test cases, and counts those that pass and those that need a fallback.

It exits with 1 if none passes, or if a case is wrong that superseded.txt doesn't list.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx_models import BIN


@dataclass
class Outcome:
    passed: set[str]
    wrong: set[str]
    refused: set[str]


def mir(*arguments: object) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([BIN / "mir", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode not in (0, 1, 2):
        raise RuntimeError(f"mir crashed with status {done.returncode}: {done.stderr[-2000:]}")
    return done


def run_cases(folder: Path, *flags: str) -> Outcome:
    done = mir("test", folder, "--threads", 1, *flags)
    case = re.escape(str(folder)) + "/([^/]+)/"
    wrong = set(re.findall("^FAIL " + case, done.stdout, re.MULTILINE))
    refused = set(re.findall("^error: " + case, done.stderr, re.MULTILINE))
    passed = {path.parent.name for path in folder.glob("*/model.onnx")} - wrong - refused
    if not re.search(f"^{len(passed)} passed", done.stdout, re.MULTILINE):
        raise RuntimeError(f"the tally doesn't add up: {done.stdout[-2000:]}{done.stderr[-2000:]}")
    return Outcome(passed, wrong, refused)


def pin_inputs(model: onnx.ModelProto, case: Path, names: list[str]) -> bool:
    """Fixes the named inputs' elements and every input's shape. False if that is nothing new."""
    before = model.SerializeToString()
    for position, value in enumerate(model.graph.input):
        data = (case / f"test_data_set_0/input_{position}.pb").read_bytes()
        declared = value.type
        if declared.HasField("sequence_type"):
            declared = declared.sequence_type.elem_type
            tensor = onnx.SequenceProto.FromString(data).tensor_values[0]
        else:
            tensor = onnx.TensorProto.FromString(data)
        declared.CopyFrom(onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims))
        if value.name in names and all(t.name != value.name for t in model.graph.initializer):
            tensor.name = value.name
            model.graph.initializer.append(tensor)
    return bool(model.SerializeToString() != before)


def needs_fallback(case: Path, backend: str) -> bool:
    """A model whose structure depends on its inputs is planned as a Session would, for those."""
    path = case / "model.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        while (
            done := mir("plan", path, "--json", "--backend", backend, "--threads", 1)
        ).returncode:
            model = onnx.load(path)
            needed = re.findall("'([^']*)'", done.stderr.partition("depends on input")[2])
            # Failing that, an extent that must be known is computed from the integer inputs.
            integers = [
                v.name
                for v in model.graph.input
                if v.type.tensor_type.elem_type == onnx.TensorProto.INT64
            ]
            if not pin_inputs(model, case, needed) and not pin_inputs(model, case, integers):
                raise RuntimeError(done.stderr)
            path = Path(scratch, "model.onnx")
            onnx.save(model, path)
    return any(kernel["fallback"] for kernel in json.loads(done.stdout)["kernels"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backend", default="cpu")
    arguments = parser.parse_args()
    outcome = run_cases(arguments.folder, "--backend", arguments.backend)
    slow = sum(
        needs_fallback(arguments.folder / name, arguments.backend) for name in outcome.passed
    )
    print(f"{len(outcome.passed)} passed, {len(outcome.passed) - slow} of them with no fallback")
    print(f"{len(outcome.refused)} refused, {len(outcome.wrong)} wrong", *sorted(outcome.wrong))
    superseded = Path(__file__).with_name("superseded.txt").read_text().splitlines()
    return 0 if outcome.passed and outcome.wrong <= set(superseded) else 1


if __name__ == "__main__":
    sys.exit(main())
