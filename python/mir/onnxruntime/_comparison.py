"""The table of --compare."""

import math
import multiprocessing.util
import os
import sys
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class _Tally:
    calls: int = 0
    difference: float = 0
    largest: float = 0
    our_seconds: float = 0
    their_seconds: float = 0


_tallies: dict[str, _Tally] = {}
_lock = threading.Lock()


def _forget() -> None:
    global _lock
    _lock = threading.Lock()
    _tallies.clear()


os.register_at_fork(after_in_child=_forget)


def _distance(ours: Any, theirs: Any, skips_padding: bool) -> tuple[float, float]:
    """The largest difference, and the largest finite magnitude of theirs."""
    if isinstance(theirs, list) and isinstance(ours, list) and len(ours) == len(theirs):
        pairs = [_distance(a, b, skips_padding) for a, b in zip(ours, theirs, strict=True)]
        return max((d for d, _ in pairs), default=0), max((m for _, m in pairs), default=0)
    if ours is None and theirs is None:
        return 0, 0
    if not (isinstance(ours, np.ndarray) and ours.shape == getattr(theirs, "shape", None)):
        return math.inf, 0
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    if skips_padding and a.ndim >= 3:
        differs &= a.any(axis=-1, keepdims=True)
    gaps = np.nan_to_num(np.abs(a[differs] - b[differs]), nan=math.inf, posinf=math.inf)
    return float(gaps.max(initial=0)), float(np.abs(b[np.isfinite(b)]).max(initial=0))


def record(
    model: str,
    ours: list[Any],
    theirs: list[Any],
    seconds: tuple[float, float],
    skips_padding: bool,
) -> None:
    difference, largest = _distance(ours, theirs, skips_padding)
    with _lock:
        if not _tallies:
            # Unlike atexit, this runs in multiprocessing's children too.
            multiprocessing.util.Finalize(None, _report, exitpriority=0)
        tally = _tallies.setdefault(model, _Tally())
        tally.calls += 1
        tally.difference = max(tally.difference, difference)
        tally.largest = max(tally.largest, largest)
        tally.our_seconds += seconds[0]
        tally.their_seconds += seconds[1]


def _report() -> None:
    lines = [
        f"\n{'calls':>7} {'difference':>11} {'of largest':>11} {'MIR ms':>10}"
        f" {'onnxruntime ms':>15} {'speed-up':>9}  model"
    ]
    for model, each in _tallies.items():
        lines.append(
            f"{each.calls:>7} {each.difference:>11.2e} {each.largest:>11.2e}"
            f" {1e3 * each.our_seconds:>10.1f} {1e3 * each.their_seconds:>15.1f}"
            f" {each.their_seconds / each.our_seconds:>9.2f}  {model!r}"
        )
    print(*lines, sep="\n", file=sys.stderr, flush=True)
