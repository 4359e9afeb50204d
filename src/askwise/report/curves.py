"""Learning curves."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from askwise.core.errors import InputError
from askwise.core.results import Simulation
from askwise.core.types import Floats, Positions
from askwise.io.writing import write_bytes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Distinct to colour-blind readers too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#777777"


def draw_curve(axes: "Axes", labels: Positions, errors: Floats, name: str, colour: str, dashed: bool = False) -> None:
    """Draw the geometric mean of seeds x rounds, in a band of one standard error."""
    logs = np.log(np.maximum(errors, 1e-300))
    mean, reach = logs.mean(axis=0), logs.std(axis=0) / np.sqrt(max(len(logs) - 1, 1))
    axes.plot(labels, np.exp(mean), "--" if dashed else "-", marker="o", markersize=3, color=colour, label=name)
    axes.fill_between(labels, np.exp(mean - reach), np.exp(mean + reach), color=colour, alpha=0.15, linewidth=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def learning_curves(simulation: Simulation) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    panels = {f"{simulation.measure} on held-out rows (lower is better)": simulation.errors}
    if simulation.macro_f1:
        panels["macro-F1 (higher is better)"] = simulation.macro_f1
    figure = Figure(figsize=(1 + 5 * len(panels), 4.2), dpi=130, layout="constrained")
    for place, (measure, curves) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), place)
        for number, (method, errors) in enumerate(curves.items()):
            is_random = method == "random"
            draw_curve(axes, simulation.labels, errors, method, GREY if is_random else COLOURS[number], is_random)
        axes.set(xlabel="labels", ylabel=measure)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].legend(frameon=False)
    figure.suptitle(f"Learning {simulation.target}", parse_math=False)
    return figure


def picture_format(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot tell what format {path} should have. End it in .png, .svg or .pdf.")
    return suffix[1:]


def save_figure(figure: "Figure", path: Path) -> None:
    figure.savefig(buffer := io.BytesIO(), format=picture_format(path))
    write_bytes(buffer.getvalue(), path)
