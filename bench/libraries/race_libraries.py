"""Run programs of popular libraries on onnxruntime and, unedited, on MIR, in turns."""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import programs

ON_MIR = ["-m", "mir.onnxruntime", "--no-fallback"]
TEXT_LIBRARIES = ("fastembed", "Chroma")
# Relative to the largest value.
TOLERANCE = 1e-3


def run(library: str, launcher: list[str], folder: Path) -> dict[str, Any]:
    report = folder / "report.npz"
    command = [sys.executable, *launcher, programs.__file__, library, str(folder), str(report)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(f"{library} failed:\n{done.stderr}")
    return dict(np.load(report))


def difference(ours: Any, theirs: Any) -> float:
    if ours.dtype.kind == "U" or ours.shape != theirs.shape:
        return 0 if np.array_equal(ours, theirs) and str(theirs) not in ("", "[]") else np.inf
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def race(library: str, flags: list[str], folder: Path, rounds: int) -> bool:
    turns = [
        (run(library, ON_MIR + flags, folder), run(library, [], folder)) for _ in range(rounds)
    ]
    ours, theirs = turns[0]
    gap = difference(ours["result"], theirs["result"])
    is_right = bool(gap <= TOLERANCE and ours["is_mir"] and not theirs["is_mir"])
    ratio = statistics.median(float(b["seconds"] / a["seconds"]) for a, b in turns)
    print(
        f"{' '.join([library, *flags]):<26} {ratio:5.2f} x onnxruntime's"
        f" {1e3 * theirs['seconds']:7.1f} ms, difference {gap:.0e}{'' if is_right else '  WRONG'}",
        flush=True,
    )
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for models and reports")
    parser.add_argument("--only", action="append", choices=programs.PROGRAMS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    verdicts = [
        race(library, flags, arguments.folder, arguments.rounds)
        for library in arguments.only or programs.PROGRAMS
        for flags in ([[], ["--skip-padding"]] if library in TEXT_LIBRARIES else [[]])
    ]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
