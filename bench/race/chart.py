"""Draw the float32 race, from the reports that race.py wrote."""

import argparse
import json
import statistics
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

COLOURS = {"onnxruntime": "#1f6fb5", "OpenVINO": "#e69f00"}
BAR_HEIGHT = 0.38


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that race.py was given")
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "mir", "font.size": 9})
    figure = Figure(figsize=(8.5, 4.8), layout="constrained")
    for axes, threads in zip(figure.subplots(1, 2, sharex=True, sharey=True), (1, 2), strict=True):
        report = json.loads((arguments.folder / f"race-f32-{threads}.json").read_text())
        names = [result["workload"] for result in report["results"]] + ["Geometric mean"]
        for number, (peer, colour) in enumerate(COLOURS.items()):
            ratios = [result["ratios"][peer] for result in report["results"]]
            ratios.append(statistics.geometric_mean(ratios))
            places = [row + (number - 0.5) * BAR_HEIGHT for row in range(len(names))]
            label = f"{peer} {report['versions'][peer]}"
            bars = axes.barh(places, ratios, BAR_HEIGHT, color=colour, label=label)
            axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.6)
        axes.margins(x=0.12)
        axes.set_title("One thread" if threads == 1 else "Two threads")
        axes.set_xlabel("MIR's speed over the peer's, in float32")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.savefig(arguments.chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
