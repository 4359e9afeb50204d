"""The pictures of a batch and of a campaign."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from askwise.core.results import Check, Insight, Outlook
from askwise.core.types import Floats
from askwise.report.curves import COLOURS, GREY

_MOST_CLASSES = 20


def _panel(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.4, 3.9), dpi=120, layout="constrained")
    axes = figure.subplots()
    axes.set_xlabel(across, parse_math=False)
    axes.set_ylabel(up, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def row_map(insight: Insight) -> Figure:
    figure, axes = _panel("first principal component", "second")
    axes.scatter(insight.candidates[:, 0], insight.candidates[:, 1], s=7, c="#c8c8c8", label="candidates", linewidths=0)
    axes.scatter(
        insight.labelled[:, 0], insight.labelled[:, 1], s=10, c=COLOURS[0], label="measured", linewidths=0, alpha=0.8
    )
    axes.scatter(
        insight.picked[:, 0],
        insight.picked[:, 1],
        s=28,
        c=COLOURS[1],
        marker="D",
        label="picked",
        linewidths=0.4,
        edgecolors="white",
    )
    axes.set(xticks=[], yticks=[])
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def variance_left(gain: Floats) -> Figure:
    figure, axes = _panel("rows of the batch measured", "variance left")
    axes.plot(np.append(1, 1 - gain.cumsum()), color=COLOURS[0])
    axes.set_ylim(0, 1.02)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def expected_curve(outlook: Outlook, batch: int) -> Figure:
    figure, axes = _panel("labels", f"expected {outlook.error.measure}")
    more = np.linspace(0, max(3 * batch, outlook.labels), 60).astype(int)
    axes.plot(outlook.labels + more, list(map(outlook.expected_error, more)), "--", color=COLOURS[0])
    for count, name, colour in (0, "now", COLOURS[0]), (batch, "after this batch", COLOURS[1]):
        axes.plot(outlook.labels + count, outlook.expected_error(count), "o", color=colour, label=name)
    axes.axhline(outlook.error.baseline, color=GREY, linestyle=":", label="no model")
    axes.set_ylim(0)
    axes.legend(frameon=False, loc="lower left")
    return figure


def predicted_against_measured(check: Check) -> Figure:
    figure, axes = _panel(f"measured {check.target}", "predicted without that row")
    if check.interval.size:
        ends = [check.measured.min(), check.measured.max()]
        axes.vlines(check.measured, *check.interval.T, color=COLOURS[0], alpha=min(0.4, 40 / len(check.rows)))
        axes.plot(ends, ends, color=GREY, linewidth=1)
        axes.scatter(check.measured, check.predicted, 9, COLOURS[0], linewidths=0)
        axes.scatter(check.measured[check.suspects], check.predicted[check.suspects], 60, "none", edgecolors=COLOURS[1])
        if ends[0] > 0 and check.interval.min() > 0 and ends[1] > 300 * ends[0]:
            axes.set(xscale="log", yscale="log")
        return figure
    names, counts = np.unique(check.measured.astype(str), return_counts=True)
    names = np.sort(names[np.argsort(-counts)[:_MOST_CLASSES]])
    table = (check.predicted.astype(str) == names[:, None]).astype(int) @ (check.measured.astype(str)[:, None] == names)
    axes.imshow(table, cmap="Blues", vmin=0, aspect="auto")
    for (row, column), count in np.ndenumerate(table):
        axes.text(
            column,
            row,
            str(count or ""),
            ha="center",
            va="center",
            size=8,
            color="white" if count > table.max() / 2 else "black",
        )
    axes.set_xticks(range(len(names)), [name[:16] for name in names], rotation=45, ha="right", size=8, parse_math=False)
    axes.set_yticks(range(len(names)), [name[:16] for name in names], size=8, parse_math=False)
    return figure


def round_errors(rounds: pl.DataFrame, measure: str) -> Figure:
    figure, axes = _panel("labels before the round", measure)
    lines = (
        ("error", "o-", COLOURS[1], "on the picked rows"),
        ("estimated_error", "o--", COLOURS[0], "estimated for all candidates"),
    )
    for column, style, colour, name in lines:
        axes.plot(rounds["labels_before"], rounds[column], style, color=colour, label=name)
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.legend(frameon=False, loc="lower left")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def round_hits(rounds: pl.DataFrame) -> Figure:
    figure, axes = _panel("round", "hits")
    axes.bar(rounds["round"], rounds["hits"], color=COLOURS[2])
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True))
    return figure
