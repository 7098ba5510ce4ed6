"""Compares tensors, and runs folders of ONNX test data, with the reports of `mir test`.

@pytest.mark.parametrize("folder", mir.testing.find_cases("goldens"))
def test_my_runtime(folder):
    mir.testing.assert_passes(folder, lambda model, feed: my_runtime(model).run(feed))
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import _native, _values
from ._session import InferenceSession

__all__ = ["Comparison", "Runner", "assert_agrees", "assert_passes", "compare", "find_cases"]

Runner = Callable[[Path, dict[str, Any]], Sequence[Any]]
"""From a model's path and its inputs by name to its outputs in order."""


@dataclass(frozen=True)
class Comparison:
    """True if the tensors agree. The position and the errors are those of the worst element."""

    agrees: bool
    elements: int
    failures: int
    position: tuple[int, ...]
    absolute: float
    relative: float
    ulps: float
    report: str

    def __bool__(self) -> bool:
        return self.agrees


def compare(got: Any, want: Any, rtol: float = 1e-3, atol: float = 1e-5) -> Comparison:
    """Types and shapes must be equal, floats close, and all else exact. NaN agrees with NaN."""
    untyped = _values.NodeArg("", "", [])
    pair = [_values.to_native(np.asarray(x), untyped) for x in (got, want)]
    return Comparison(*_native.compare(pair, rtol, atol))


def assert_agrees(got: Any, want: Any, rtol: float = 1e-3, atol: float = 1e-5) -> None:
    __tracebackhide__ = True
    if not (comparison := compare(got, want, rtol, atol)):
        raise AssertionError(comparison.report)


def find_cases(folder: str | os.PathLike[str]) -> list[Path]:
    """Each folder of test data at or under this one."""
    return _native.TestCase.find(folder)


def _run_on_mir(model: Path, feed: dict[str, Any]) -> list[Any]:
    return InferenceSession(model).run(None, feed)


def assert_passes(folder: str | os.PathLike[str], run: Runner = _run_on_mir) -> None:
    """Runs every data set of one case, and compares by the tolerances of its data.json."""
    __tracebackhide__ = True
    case = _native.TestCase(folder)
    declared = _values.node_args(case.outputs)
    failures = []
    for data_set in case.data_sets:
        inputs = map(_values.from_native, case.inputs(data_set))
        feed = dict(zip(case.input_names, inputs, strict=True))
        for name, value in case.overrides(data_set).items():
            feed[name] = _values.from_native(value)
        outputs = run(case.model, feed)
        if len(outputs) != len(declared):
            raise AssertionError(f"{data_set}: {len(outputs)} outputs instead of {len(declared)}")
        failures += case.failures(data_set, list(map(_values.to_native, outputs, declared)))
    if failures:
        raise AssertionError("\n".join(failures))
