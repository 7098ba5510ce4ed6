"""Race MIR against onnxruntime and OpenVINO, in turns within one process, with outputs checked."""

import argparse
import json
import statistics
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import engines
import numpy as np
import published
import workloads
from numpy.typing import NDArray
from turns import Forms, Run, fastest, ratios_to, take_turns, wait_until_idle
from workloads import Cost, Workload

RACES: dict[str, Callable[[Path], Iterator[Workload]]] = {
    "f32": workloads.main_set,
    "sizes": workloads.other_sizes,
    "bf16": workloads.main_set,
    "int8": workloads.quantised,
    "static-int8": workloads.calibrated,
    "precision-int8": workloads.long_texts,
    "products": workloads.lone_products,
    "published": published.workloads,
}
REDUCED = ("bf16", "int8", "static-int8", "precision-int8")
# Where MIR alone rounds: its precision, and the least cosine with float32.
PRECISIONS = {"bf16": ("bf16", 0.999), "precision-int8": ("int8", 0.995)}
# Relative to the largest output.
FLOAT32_TOLERANCE = 1e-4
# The race goes on after one of these, so that every figure is seen, and then fails.
misses: list[str] = []


def contenders(race: str, workload: Workload, threads: int, folder: Path) -> dict[str, Forms]:
    precision = PRECISIONS[race][0] if race in PRECISIONS else "f32"
    forms = {
        "MIR": engines.mir_forms(workload, threads, precision),
        "onnxruntime": engines.onnxruntime_forms(workload, threads, folder),
    }
    if race in ("f32", "sizes") or (race == "bf16" and engines.has_bf16_instructions()):
        forms["OpenVINO"] = engines.openvino_forms(workload, threads, precision)
    return forms


def cosine(a: NDArray[Any], b: NDArray[Any]) -> float:
    """The worst of a batch. A sequence is averaged first, as it is for a sentence's embedding."""
    a, b = (x.mean(axis=1, dtype=float) if x.ndim == 3 else x for x in (a, b))
    return float(np.min((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)))


def check(race: str, workload: Workload, runs: dict[str, Run]) -> dict[str, float]:
    """Returns each engine's cosine with float32, if the race rounds more than that does."""
    outputs = {name: run().copy() for name, run in runs.items()}
    if any(runs["MIR"]().tobytes() != outputs["MIR"].tobytes() for _ in range(2)):
        raise SystemExit(f"{workload.name}: the same input gave different bits")
    expected = outputs["onnxruntime"]
    if workload.original:
        expected = engines.onnxruntime_session(workload.original, 1).run(None, workload.feeds)[0]
    if race in REDUCED:
        cosines = {name: cosine(output, expected) for name, output in outputs.items()}
        least = PRECISIONS[race][1] if race in PRECISIONS else cosines["onnxruntime"] - 0.02
        if not cosines["MIR"] >= least:
            raise SystemExit(f"{workload.name}: the cosines with float32 are {cosines}")
        return cosines
    for name, output in outputs.items():
        error = np.abs(output - expected).max() / np.abs(expected).max()
        if not error <= FLOAT32_TOLERANCE:
            misses.append(f"{workload.name}: {name} is {error:.2e} from onnxruntime")
    return {}


def measure(race: str, workload: Workload, threads: int, arguments: Any) -> dict[str, Any]:
    forms = contenders(race, workload, threads, arguments.folder)
    for run in (run for offered in forms.values() for run in offered.values()):
        run()
    chosen = {name: fastest(offered) for name, offered in forms.items()}
    runs = {name: forms[name][form] for name, form in chosen.items()}
    cosines = check(race, workload, runs)
    times = take_turns(runs, arguments.rounds)
    return {
        "race": race,
        "workload": workload.name,
        "threads": threads,
        "forms": chosen,
        "cosines": cosines,
        "ms": {name: statistics.median(turns) for name, turns in times.items()},
        "ratios": ratios_to("MIR", times),
    }


def least_milliseconds(cost: Cost, limits: dict[str, float]) -> float:
    return max(2 * cost.multiply_adds / limits["gflops"], 4 * cost.floats / limits["gbps"]) / 1e6


def describe(result: dict[str, Any]) -> str:
    cells = [f"{result['workload']:<31} MIR {result['ms']['MIR']:8.3f} ms"]
    for peer, ratio in result["ratios"].items():
        form = f"({result['forms'][peer]})"
        cells.append(f"{ratio:.2f} x {peer} {result['ms'][peer]:8.3f} ms {form:<9}")
    cells += [f"cosine of {name} {value:.6f}" for name, value in result["cosines"].items()]
    return "  ".join(cells)


def measure_limits(executable: Path, threads: int, best: dict[str, float]) -> None:
    """Neighbours only ever lower a reading, so the best of the whole race is kept."""
    wait_until_idle()
    for name, rate in json.loads(subprocess.check_output([executable, str(threads)])).items():
        best[name] = max(rate, best.get(name, 0))


def run_race(race: str, entries: list[Workload], threads: int, arguments: Any) -> None:
    print(f"\n{race} on {threads} of the CPUs")
    results = []
    limits: dict[str, float] = {}
    for workload in entries:
        if race not in REDUCED and workload.cost:
            measure_limits(arguments.limits, threads, limits)
        results.append(measure(race, workload, threads, arguments))
        print(describe(results[-1]), flush=True)
    if limits:
        print(f"Shares of the limit, which is {limits['gflops']} GFLOP/s or {limits['gbps']} GB/s")
        for workload, result in zip(entries, results, strict=True):
            assert workload.cost
            least = least_milliseconds(workload.cost, limits)
            shares = (f"{name} {least / ms:.0%}" for name, ms in result["ms"].items())
            print(f"{workload.name:<31}", *shares, sep="  ")
    for peer in results[0]["ratios"]:
        ratios = [result["ratios"][peer] for result in results]
        mean = statistics.geometric_mean(ratios)
        print(f"Geometric mean {mean:.2f} x {peer}, and at worst {min(ratios):.2f}")
    report = {"versions": engines.VERSIONS, "limits": limits, "results": results}
    (arguments.folder / f"race-{race}-{threads}.json").write_text(json.dumps(report))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where export_models.py wrote the models")
    parser.add_argument("limits", type=Path, help="the bench-limits executable")
    parser.add_argument("--race", action="append", choices=RACES)
    parser.add_argument("--threads", action="append", type=int)
    parser.add_argument("--only", default="", help="a part of the workloads' names")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()

    print(", ".join(f"{name} {version}" for name, version in engines.VERSIONS.items()))
    has_raced = False
    for race in arguments.race or RACES:
        entries = [w for w in RACES[race](arguments.folder) if arguments.only in w.name]
        for threads in (arguments.threads or [1, 2]) if entries else []:
            run_race(race, entries, threads, arguments)
            has_raced = True
    if not has_raced:
        raise SystemExit(f"no workload has {arguments.only!r} in its name")
    if misses:
        raise SystemExit("\n".join(misses))


if __name__ == "__main__":
    main()
