"""The experiments of the Query by Self paper.

python benchmarks/query_by_self.py [figure1] [figure2] [algorithm4] [forgetting]
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from datasets import load, mnist
from matplotlib.figure import Figure
from sklearn.neural_network import MLPClassifier
from tables import geometric_mean, print_table

import askwise
from askwise.report.curves import COLOURS, GREY, draw_curve

DOCS = Path(__file__).parents[1] / "docs"
SEEDS = range(5)
PAPER = {"update": "compressed", "standardise": False}


def labelled_up_to(stream, count, order, rows, labels):
    """Feed rows from an iterator of positions until the stream has this many labels."""
    while stream.asked < count:
        if stream.ask(rows[place := next(order)]):
            stream.tell(rows[place], labels[place])


def figure1():
    X, y, test_X, test_y = mnist()
    marks = np.array([100, 200, 300, 500, 750, 1_000, 1_500, 2_000])
    gates = {
        "every row": {"budget": 1.0},
        "variance, top tenth": {"budget": 0.1, "criterion": "variance"},
        "margin below 0.1": {"bounds": (None, 0.1), "criterion": "margin"},
    }
    figure = Figure(figsize=(10, 3.8), dpi=110, layout="constrained")
    left, right = figure.subplots(1, 2)
    rows = []
    for (name, gate), colour in zip(gates.items(), (GREY, *COLOURS), strict=False):
        accuracy, efficiency = np.zeros((2, 3, len(marks)))
        for seed in range(3):
            stream = askwise.Stream(askwise.KalmanClassifier((), classes=range(10), **PAPER), warmup=50, **gate)
            order = iter(np.tile(np.random.default_rng(seed).permutation(len(X)), 3))
            for place, count in enumerate(marks):
                labelled_up_to(stream, count, order, X, y)
                accuracy[seed, place], efficiency[seed, place] = stream.model.score(test_X, test_y), stream.efficiency
        draw_curve(left, marks, 100 * accuracy, name, colour, dashed=colour == GREY)
        draw_curve(right, marks, 100 * efficiency, name, colour, dashed=colour == GREY)
        rows.append(
            [name, *(f"{value:.1%}" for value in accuracy.mean(0)[[1, 3, 5, 7]]), f"{efficiency[:, -1].mean():.0%}"]
        )
    left.set(xlabel="labels", ylabel="test accuracy (%)")
    right.set(xlabel="labels", ylabel="asked rows that were mispredicted (%)", ylim=(0, 80))
    left.legend(frameon=False)
    figure.savefig(DOCS / "query-by-self-1.png")
    print_table(["Asking about", "200 labels", "500", "1,000", "2,000", "Efficiency"], rows)


def parabola(x):
    return x**2 + 100


def figure2():
    grid, marks = np.linspace(10, 20, 201), (300, 400, 500)
    variants = {
        "as printed, every row": (PAPER, 1.0),
        "as printed, by variance": (PAPER, 0.2),
        "standardised, every row": ({"update": "compressed"}, 1.0),
        "standardised, by variance": ({"update": "compressed"}, 0.2),
        "uncompressed, every row": ({}, 1.0),
        "uncompressed, by variance": ({}, 0.2),
    }
    figure = Figure(figsize=(11, 6.5), dpi=100, layout="constrained")
    panels, rows = figure.subplots(3, 3, sharex=True), []
    drawn = [*list(variants)[:2], list(variants)[-1]]
    for name, (settings, budget) in variants.items():
        errors = np.zeros((len(SEEDS), len(marks)))
        for seed in SEEDS:
            x = np.random.default_rng(seed).uniform(10, 20, 5_000)
            stream, order = (
                askwise.Stream(askwise.KalmanRegressor((64,), **settings), budget, seed=seed),
                iter(range(len(x))),
            )
            for place, count in enumerate(marks):
                labelled_up_to(stream, count, order, x, parabola(x))
                fitted = stream.model.predict(grid[:, None])
                errors[seed, place] = np.sqrt(np.mean((fitted - parabola(grid)) ** 2))
                if seed == 0 and name in drawn:
                    axes = panels[place, drawn.index(name)]
                    axes.plot(grid, parabola(grid), color=COLOURS[2], linewidth=4, label="x² + 100")
                    axes.plot(grid, fitted, color=COLOURS[1], label="fit")
                    axes.set_title(f"{name}\n{count} labels, RMSE {errors[seed, place]:.2g}", fontsize=9)
        rows.append([name, *(f"{geometric_mean(column):.2g}" for column in errors.T)])
    panels[0, 0].legend(frameon=False)
    figure.savefig(DOCS / "query-by-self-2.png")
    print_table(["RMSE on x² + 100", *(f"{count} labels" for count in marks)], rows)


def algorithm4():
    warnings.simplefilter("ignore")
    X, y, test_X, test_y = mnist()
    X, y, rows = X[:10_000], y[:10_000], []
    for name, gate in ("every row", {"budget": 1.0}), ("margin below 0.8", {"bounds": (None, 0.8)}):
        results = []
        for seed in range(3):
            model = MLPClassifier((256, 128), random_state=seed)
            stream = askwise.Stream(model, classes=range(10), warmup=1_000, batch=32, seed=seed, **gate)
            began = time.perf_counter()
            stream.train(X, y, epochs=12)
            seconds, model = time.perf_counter() - began, stream.model
            loss = -np.log(model.predict_proba(test_X)[np.arange(len(test_y)), test_y] + 1e-30).mean()
            results.append([stream.asked, seconds, model.score(X, y), model.score(test_X, test_y), loss])
        learned, seconds, train, test, loss = np.mean(results, axis=0)
        rows.append([name, f"{learned:,.0f}", f"{seconds:.1f}", f"{train:.2%}", f"{test:.2%}", f"{loss:.3f}"])
    began, model = time.perf_counter(), MLPClassifier((256, 128), batch_size=32, max_iter=12, random_state=0).fit(X, y)
    rows.append(
        [
            "scikit-learn's own loop",
            "120,000",
            f"{time.perf_counter() - began:.1f}",
            "",
            f"{model.score(test_X, test_y):.2%}",
            "",
        ]
    )
    print_table(
        ["Learning from", "Rows learned", "Seconds", "Training accuracy", "Test accuracy", "Test log loss"], rows
    )


def forgetting():
    variants = {
        "compressed, as printed": {"update": "compressed", "forgetting": (0.9987, 0.98)},
        "compressed, swapped": {"update": "compressed", "forgetting": (0.98, 0.9987)},
        "uncompressed, scales frozen early": {"rehearse": 32},
        "uncompressed, rehearsed (the default)": {},
    }
    names, rows = ("kin8nm", "pol", "bike_sharing", "california_housing"), []
    for variant, settings in variants.items():
        errors = np.zeros((len(names), len(SEEDS)))
        for place, seed in np.ndindex(errors.shape):
            data = load(names[place])
            train, test = np.split(np.random.default_rng(seed).permutation(len(data.y))[:3_000], [1_000])
            model = askwise.KalmanRegressor(random_state=seed, **settings).partial_fit(
                data.matrix[train], data.y[train]
            )
            errors[place, seed] = (
                np.sqrt(np.mean((model.predict(data.matrix[test]) - data.y[test]) ** 2)) / data.y.std()
            )
        rows.append([variant, *(f"{geometric_mean(row):.2f}" for row in errors)])
    print_table(["RMSE over the target's deviation", *names], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (figure1, figure2, algorithm4, forgetting)}
    for part in sys.argv[1:] or parts:
        parts[part]()
