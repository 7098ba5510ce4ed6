"""Draw each race against onnxruntime for which race.py or padding.py has written reports."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

RACES = {
    "padding": "Padded text, with --skip-padding",
    "published": "OCR, speech and detection",
    "f32": "Transformers and ResNet-50",
    "sizes": "Transformers at other sizes",
    "products": "Lone matrix products",
    "bf16": "--precision bf16, against float32",
    "precision-int8": "--precision int8, against float32",
    "int8": "Dynamically quantised files",
    "static-int8": "Statically quantised files",
}
WIN, LOSS = "#1f6fb5", "#d55e00"
TICKS = [0.5, 1, 2, 4, 8, 16, 32]


def draw_row(axes: Any, row: int, report: Path) -> str:
    results = json.loads(report.read_text())["results"]
    ratios = [result["ratios"]["onnxruntime"] for result in results]
    colours = [WIN if ratio >= 1 else LOSS for ratio in ratios]
    axes.scatter(ratios, [row] * len(ratios), s=22, c=colours, alpha=0.6, linewidths=0)
    mean = statistics.geometric_mean(ratios)
    axes.plot([mean, mean], [row - 0.2, row + 0.2], color="black", linewidth=1.2)
    axes.text(mean, row - 0.26, f"{mean:.2f}", ha="center", fontsize=8)
    losses = sum(ratio < 1 for ratio in ratios)
    return (
        f"{mean:.2f}, from {min(ratios):.2f} to {max(ratios):.2f}; {losses} of {len(ratios)} lose"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that the races were given")
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()

    def report(race: str, threads: int) -> Path:
        return Path(arguments.folder, f"race-{race}-{threads}.json")

    races = {k: v for k, v in RACES.items() if report(k, 1).exists() and report(k, 2).exists()}
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "mir", "font.size": 9})
    figure = Figure(figsize=(8.5, 4.4), layout="constrained")
    for axes, threads in zip(figure.subplots(1, 2, sharex=True, sharey=True), (1, 2), strict=True):
        for row, race in enumerate(races):
            print(f"{race} on {threads}:", draw_row(axes, row, report(race, threads)))
        axes.axvline(1, color="grey", linewidth=0.8)
        axes.set_xscale("log")
        axes.set_xticks(TICKS, [f"{tick:g}" for tick in TICKS])
        axes.minorticks_off()
        axes.set_yticks(range(len(races)), races.values())
        axes.set_ylim(len(races) - 0.5, -0.7)
        axes.set_title("One thread" if threads == 1 else "Two threads")
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(
        "MIR's speed over onnxruntime's. A dot is a workload, orange if MIR loses; "
        "a bar is the geometric mean.",
        fontsize=9,
    )
    figure.savefig(arguments.chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
