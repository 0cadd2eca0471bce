"""The plots of docs/performance.md."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from tables import Table
from targets import Outcome

# The same figures then give the same file, and its words stay text.
matplotlib.rcParams.update({"svg.hashsalt": "tripletide", "svg.fonttype": "none"})
OURS, THEIRS, MISSED = "#1f6fb2", "#a8a8a8", "#c8402f"


def throughput(workloads: Table, operators: Table, path: Path) -> None:
    names = [row[0].replace("`", "") for row in workloads.rows + operators.rows]
    ours = workloads.figures("Tripletide") + operators.figures("Sliding")
    theirs = workloads.figures("Re-evaluate") + operators.figures("Re-evaluate")
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.subplots()
    for label, rates, shift, colour in [
        ("Tripletide", ours, -0.2, OURS),
        ("Re-evaluate", theirs, 0.2, THEIRS),
    ]:
        axes.barh([place + shift for place in range(len(names))], rates, 0.4, color=colour, label=label)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Thousands of events a second", ylim=(len(names) - 0.3, -0.7))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def margins(outcomes: list[Outcome], path: Path) -> None:
    figure = Figure(figsize=(8, 0.22 * len(outcomes) + 0.7), layout="constrained")
    axes = figure.subplots()
    colours = [OURS if outcome.margin >= 1 else MISSED for outcome in outcomes]
    axes.barh([one.title for one in outcomes], [one.margin - 1 for one in outcomes], left=1, color=colours)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="Times better than the target", ylim=(len(outcomes) - 0.3, -0.7))
    ticks = [0.1, 0.2, 0.5, 1, 2, 5, 10]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    figure.savefig(path, metadata={"Date": None})
