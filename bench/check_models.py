"""Judge the exports of export_models.py: the CPU backend and PyTorch, against the interpreter.

The backend's outputs test the rules and the kernels. PyTorch's test the importer, whose mistakes
the interpreter would share. Each of the two must meet two bounds:

- The tolerance that `mir golden` derives. It admits any sound algorithm, and so for a model that
  amplifies rounding it can be as large as the outputs.
- The tolerance of the export's data.json, widened by what rounding did to the other of the two.
  Neither can widen its own bound, so this finds a fault that the first is too wide for.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mir
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]

# What is allowed, as a multiple of the rounding that was seen. `mir golden` has the same margin.
MARGIN = 4


@dataclass
class Tolerance:
    rtol: float
    atol: float


@dataclass
class Output:
    """One output of a model, as each of the three computed it."""

    name: str
    interpreter: Array
    backend: Array
    pytorch: Array
    derived: Tolerance

    def distance(self, got: Array) -> float:
        return float(np.abs(got.astype(np.float64) - self.interpreter).max())

    def misses(self, who: str, got: Array, tolerance: Tolerance) -> list[str]:
        comparison = mir.testing.compare(got, self.interpreter, tolerance.rtol, tolerance.atol)
        bound = f"rtol {tolerance.rtol:.2g}, atol {tolerance.atol:.2g}"
        return [] if comparison else [f"{who}, with {bound}: {comparison.report}"]

    def problems(self, usual: Tolerance) -> list[str]:
        def widened_by(other: Array) -> Tolerance:
            return Tolerance(usual.rtol, usual.atol + MARGIN * self.distance(other))

        if self.interpreter.size == 0 or not np.isfinite(self.interpreter).all():
            return ["it is empty or not finite, and so tests nothing"]
        found = self.misses("the backend", self.backend, self.derived)
        found += self.misses("PyTorch", self.pytorch, self.derived)
        if found:
            return found
        found = self.misses("the backend", self.backend, widened_by(self.pytorch))
        found += self.misses("PyTorch", self.pytorch, widened_by(self.backend))
        return found


def outputs_of(data_set: Path, executable: Path, threads: int | None) -> Iterator[Output]:
    def run(command: str, *flags: str | Path) -> None:
        model = data_set.parent / "model.onnx"
        words = [executable, command, model, "--inputs", data_set, *flags]
        subprocess.run(words, stdout=subprocess.DEVNULL, check=True)

    # A golden holds a copy of the model, which may be too large for /tmp.
    with tempfile.TemporaryDirectory(prefix=".", dir=data_set.parent) as scratch:
        golden, ours = Path(scratch, "golden"), Path(scratch, "backend")
        run("golden", "-o", golden)
        limit = ["--threads", str(threads)] if threads else []
        run("run", "--outputs", ours, "--format", "pb", *limit)
        settings = json.loads((golden / "data.json").read_text())
        for number, derived in enumerate(settings.get("outputs", [settings])):
            exact, backend, pytorch = (
                onnx.load_tensor(folder / f"output_{number}.pb")
                for folder in (golden / "test_data_set_0", ours, data_set)
            )
            yield Output(
                exact.name,
                interpreter=numpy_helper.to_array(exact),
                backend=numpy_helper.to_array(backend),
                pytorch=numpy_helper.to_array(pytorch),
                derived=Tolerance(derived["rtol"], derived["atol"]),
            )


def passes(data_set: Path, executable: Path, threads: int | None) -> bool:
    """Prints each problem, or else the figures of the first output."""
    usual = Tolerance(**json.loads((data_set.parent / "data.json").read_text()))
    outputs = list(outputs_of(data_set, executable, threads))
    problems = [(output.name, text) for output in outputs for text in output.problems(usual)]
    for name, text in problems:
        print(f"FAIL {data_set}: output {name!r}: {text}", flush=True)
    if problems:
        return False
    first = outputs[0]
    print(
        f"ok   {data_set}: the backend is within {first.distance(first.backend):.1e} of the "
        f"interpreter, and PyTorch {first.distance(first.pytorch):.1e}; "
        f"derived rtol {first.derived.rtol}, atol {first.derived.atol}",
        flush=True,
    )
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="one export, or a folder of them")
    parser.add_argument("mir", type=Path, help="the mir executable")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()

    data_sets = []
    models = [*arguments.folder.glob("model.onnx"), *arguments.folder.glob("*/model.onnx")]
    for model in sorted(models):
        if not (model.parent / "test_data_set_0").is_dir():
            sys.exit(f"{model} has no test data")
        data_sets += sorted(model.parent.glob("test_data_set_*"))
    if not data_sets:
        sys.exit(f"there is no model.onnx under {arguments.folder}")
    results = [passes(data_set, arguments.mir, arguments.threads) for data_set in data_sets]
    print(f"{results.count(True)} data sets passed, {results.count(False)} failed")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
