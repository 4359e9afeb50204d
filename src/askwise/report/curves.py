"""Learning curves."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from askwise.core.errors import InputError
from askwise.core.types import Floats, Positions
from askwise.io.writing import write_output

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


def picture_format(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot tell what format {path} should have. End it in .png, .svg or .pdf.")
    return suffix[1:]


def save_figure(figure: "Figure", path: Path) -> None:
    figure.savefig(buffer := io.BytesIO(), format=picture_format(path))
    write_output(buffer.getvalue(), path)
