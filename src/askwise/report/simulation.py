"""A simulation, and how it is shown."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from askwise.core.types import Floats, Positions
from askwise.report.curves import COLOURS, GREY, draw_curve
from askwise.report.page import Displayed, Page, Picture
from askwise.report.sentences import amount

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Saving:
    """How many times as many labels random picks need, with a 90% interval over seeds."""

    ratio: float
    low: float
    high: float

    @property
    def is_gain(self) -> bool:
        return self.low > 1


@dataclass(frozen=True, eq=False)
class Simulation(Displayed):
    target: str
    measure: str
    labels: Positions  # how many labels each round had
    errors: dict[str, Floats] = field(repr=False)  # for each method, seeds x rounds
    macro_f1: dict[str, Floats] = field(repr=False)  # the same, for classes
    savings: dict[str, Saving]  # for each method but "random"
    baseline: float  # the error of always giving the average, or the commonest class
    learned: bool  # whether any method's model beat that
    notes: tuple[str, ...]

    def figure(self) -> "Figure":
        """Draw the learning curves."""
        return self.figures()["learning_curve"]

    def _page(self) -> Page:
        return simulation_page(self)


def simulation_lines(simulation: Simulation) -> list[str]:
    seeds, measure = len(simulation.errors["random"]), simulation.measure
    lines = [f"After {simulation.labels[-1]:,} labels, over {seeds} replay{'s' * (seeds > 1)}:"]
    for method, errors in simulation.errors.items():
        f1 = f", macro-F1 {simulation.macro_f1[method][:, -1].mean():.3f}" if simulation.macro_f1 else ""
        lines.append(f"  {method}: {measure} {amount(np.exp(np.log(errors[:, -1] + 1e-300).mean()), measure)}{f1}")
    lines.append(f"  no model: {measure} {amount(simulation.baseline, measure)}")
    if not simulation.learned:
        return [
            *lines,
            f"No gain: with these columns, no method predicts {simulation.target} better than a constant.",
        ]
    for method, saving in simulation.savings.items():
        interval = f"90% interval {saving.low:.1f} to {saving.high:.1f}" if seeds > 1 else "one replay, so no interval"
        verdict = f"random picks need {saving.ratio:.1f} times the labels for the same error ({interval})"
        lines.append(
            f"Saving of {method}: {verdict}." if saving.is_gain else f"No gain is proven for {method}: {verdict}."
        )
    return lines


def simulation_table(simulation: Simulation) -> pl.DataFrame:
    parts = []
    for method, errors in simulation.errors.items():
        replays, rounds = np.indices(errors.shape).reshape(2, -1)
        columns = {"replay": replays + 1, "labels": simulation.labels[rounds], "error": errors.ravel()}
        if simulation.macro_f1:
            columns["macro_f1"] = simulation.macro_f1[method].ravel()
        parts.append(pl.DataFrame({"method": [method] * errors.size, **columns}))
    return pl.concat(parts).with_columns(pl.col(pl.Float64).round_sig_figs(6))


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


def simulation_page(simulation: Simulation) -> Page:
    lines = simulation_lines(simulation)
    figures = 2 + len(simulation.errors)
    page = Page(f"Labels saved on {simulation.target}", [*simulation.notes, *lines[figures:]], details=lines[:figures])
    caption = "Error on rows that were held out, with one standard error over the replays."
    page.pictures["learning_curve"] = Picture("Learning curves", caption, learning_curves(simulation))
    return page
