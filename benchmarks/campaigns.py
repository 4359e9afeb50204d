"""Campaigns: whole ones through the command line, the closed loop on test functions, and the cost of bookkeeping.

python benchmarks/campaigns.py [rounds] [functions] [bookkeeping] [calls]
"""

import io
import json
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from datasets import FOLDER, catalog
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from tables import geometric_mean, print_table
from timing import fastest

import askwise
from askwise.campaign import campaign as campaign_module

# On the unit cube, with their number of inputs.
FUNCTIONS = {
    "Branin": (
        2,
        lambda a, b: (15 * b - 0.129 * (15 * a - 5) ** 2 + 1.592 * (15 * a - 5) - 6) ** 2 + 9.6 * np.cos(15 * a - 5),
    ),
    "a peak": (2, lambda a, b: np.exp(-60 * ((a - 0.3) ** 2 + (b - 0.6) ** 2)) + 0.2 * a),
    "Ishigami": (
        3,
        lambda a, b, c: (
            -np.sin(2 * np.pi * a) * (1 + 0.1 * (2 * np.pi * c - np.pi) ** 4) + 7 * np.sin(2 * np.pi * b) ** 2
        ),
    ),
    "Friedman": (5, lambda a, b, c, d, e: 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e),
}


def command(folder, words):
    line = [sys.executable, "-m", "askwise", "campaign", *words.split()]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, check=True).stdout


def rounds(folder):
    """Each round is told in two parts, a round apart, and one value is first told wrongly and then corrected."""
    rows = []
    for name, options in ("lipophilicity", "--id CMPD_CHEMBLID --goal max --hit 3.8"), ("adult", ""):
        target, table = catalog()[name]["target"], pl.read_csv(FOLDER / catalog()[name]["file"], infer_schema=False)
        table.drop(target).write_csv(folder / f"{name}.csv")
        command(folder, f"new {name}.db {name}.csv --target {target} {options}")
        began = time.perf_counter()
        for number in range(1, 6):
            batch = pl.read_csv(io.StringIO(command(folder, f"ask {name}.db -n 96 --plate 96")), infer_schema=False)
            truth = table[target].gather(batch["askwise_row"].cast(int) - 1)
            batch.with_columns(truth).write_csv(folder / f"{number}.csv")
            wrong = truth.clone().scatter(0, truth.filter(truth != truth[0])[0])
            batch.with_columns(wrong)[:70].write_csv(folder / "part.csv")
            command(folder, f"tell {name}.db part.csv" + f" {number - 1}.csv" * (number > 1))
            batch.with_columns(truth)[:1].write_csv(folder / "fix.csv")
            command(folder, f"tell {name}.db fix.csv --correction")
        command(folder, f"tell {name}.db 5.csv")
        seconds = time.perf_counter() - began
        command(folder, f"report {name}.db")
        status = json.loads(command(folder, f"status {name}.db --json"))
        told = pl.read_csv(io.StringIO(command(folder, f"export {name}.db")), infer_schema=False)[target]
        errors, hits = (
            ", ".join(f"{own[key]:.2g}" for own in status["rounds"] if own[key] is not None)
            for key in ("error", "hits")
        )
        rows.append([name, f"{(told == table[target]).sum()} of {told.count()}", errors, hits, f"{seconds:.0f}"])
    print_table(["Campaign", "Results right", "Error in rounds 2 to 5", "Hits in each round", "Seconds"], rows)


def gaussian_process(X, y):
    kernel = kernels.ConstantKernel() * kernels.Matern(np.full(X.shape[1], 0.5), (0.1, 100), nu=2.5)
    return GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True).fit(X, y)


def functions(folder, seeds=3, budgets=(20, 60, 200)):
    warnings.simplefilter("ignore")
    rows = []
    for name, (width, function) in FUNCTIONS.items():
        errors, test = np.zeros((seeds, 3, len(budgets))), np.random.default_rng(0).random((2_000, width))
        for seed in range(seeds):
            X = qmc.Sobol(width, seed=seed).random(2_048)
            y, truth = function(*X.T), function(*test.T)
            campaign = askwise.Campaign.new(
                folder / f"{name}{seed}.db", pl.DataFrame(X), "y", seed=seed, task="regression"
            )
            for place, budget in enumerate(budgets):
                campaign.run(lambda position, row, y=y: y[position], budget=budget)
                own = (campaign.export()["askwise_state"] == "measured").to_numpy()
                models = (
                    askwise.fit(X[own], y[own]),
                    gaussian_process(X[own], y[own]),
                    gaussian_process(X[:budget], y[:budget]),
                )
                errors[seed, :, place] = [
                    np.sqrt(np.mean((model.predict(test) - truth) ** 2)) / truth.std() for model in models
                ]
        rows.append(
            [name, *(", ".join(f"{geometric_mean(part):.2g}" for part in way.T) for way in errors.transpose(1, 0, 2))]
        )
    print_table(
        [
            "RMSE over the deviation, at 20, 60 and 200 calls",
            "`run`",
            "Its rows, Gaussian process",
            "Sobol rows, Gaussian process",
        ],
        rows,
    )


def bookkeeping(folder):
    X = np.random.default_rng(0).random((1_000_000, 10)).round(4)
    y = np.sin(5 * X[:, 0]) + X[:, 1] * X[:, 2]
    table = (
        pl.DataFrame(X)
        .with_row_index("id")
        .with_columns(y=pl.Series(np.where(np.arange(len(y)) < 1_000, y, np.nan)).fill_nan(None))
    )
    table.write_csv(folder / "large.csv")
    starting, campaign = fastest(
        lambda: askwise.Campaign.new(folder / "large.db", folder / "large.csv", "y", id="id"), 1
    )
    planning, plan = [], campaign_module.plan_round

    def timed_plan(state, *rest):
        assert state.problem  # building the model's table is bookkeeping too
        began = time.perf_counter()
        result = plan(state, *rest)
        planning.append(time.perf_counter() - began)
        return result

    campaign_module.plan_round = timed_plan
    asking, batch = fastest(lambda: campaign.ask(96, folder / "batch.csv"), 1)
    batch.with_columns(y=y[batch["askwise_row"] - 1]).write_csv(folder / "batch.csv")
    books = asking - planning[0] + (telling := fastest(lambda: campaign.tell(folder / "batch.csv"), 1)[0])
    times = (f"{seconds:.2f}" for seconds in (starting, planning[0], asking - planning[0], telling))
    print_table(
        ["`new` (s)", "Fit and pick (s)", "The rest of `ask` (s)", "`tell` (s)", "Share of a round"],
        [[*times, f"{books / (asking + telling):.1%}"]],
    )


def calls(folder, repeats=25):
    """Tell one value and read the status, again and again, as a page would."""
    rows = []
    for count, labels in (500, 100), (50_000, 5_000):
        X = np.random.default_rng(0).random((count, 8)).round(4)
        y = X.sum(axis=1).round(3)
        table = pl.DataFrame(X).with_row_index("id").with_columns(y=pl.Series(y).scatter(range(labels, count), None))
        campaign, seconds = askwise.Campaign.new(folder / f"{count}.db", table, "y", id="id", goal="max"), []
        for row in range(labels, labels + repeats):
            seconds.append([fastest(call, 1)[0] for call in (partial(campaign.tell, row, y[row]), campaign.status)])
        rows.append([f"{count:,}", f"{labels:,}", *(f"{1_000 * own:.1f}" for own in np.median(seconds, axis=0))])
    print_table(["Rows", "Results", "`tell` of one value (ms)", "`status` (ms)"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rounds, functions, bookkeeping, calls)}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch, askwise.listening():
            parts[part](Path(scratch))
