"""Speed against peers and plain loops, as ratios from one run. Run it on an idle machine.

python benchmarks/speed.py [selection] [round] [halves] [start]
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from datasets import load
from peers import Bmdal, bmdal_select
from sklearn.base import clone
from sklearn.linear_model import Ridge
from tables import print_table
from timing import fastest

import askwise
from askwise.simulation.replay import Known

PICKS = 256


def real_contrasts(name, model, shards, count=None):
    """No table is as large as wanted, so a pool of ``count`` rows lies between random pairs of its rows."""
    data, rng = load(name), np.random.default_rng(0)
    pool = data.matrix
    if count:
        near, far = pool[rng.integers(len(pool), size=(2, count))]
        pool = near + rng.uniform(0, 0.25, (count, 1)) * (far - near)
    rows = rng.permutation(len(data.y))[:1_024]
    halves = askwise.half_sample(model, data.matrix[rows], data.y[rows], shards=shards)
    return halves.covariance(pool).factor.astype(np.float32)


def variance_left(factor, rows, noise):
    picked, gram = factor[rows].astype(float), askwise.Covariance(factor).gram()
    return np.trace(np.linalg.solve(np.eye(factor.shape[1]) + picked.T @ picked / noise, gram))


def selection():
    from lightgbm import LGBMRegressor

    def gaussian(rows, rank):
        return np.random.default_rng(1).standard_normal((rows, rank), dtype=np.float32)

    def compare(name, factor):
        covariance = askwise.Covariance(factor, noise=float(np.vecdot(factor, factor).mean()))
        noise = float(covariance.noise[0, 0])
        ours, picks = fastest(lambda: askwise.select(askwise.Covariance(factor, noise), PICKS))
        bait = {"base_kernel": "linear", "kernel_transforms": [], "selection_method": "bait", "bait_sigma": noise**0.5}
        # One empty training row, and no backward pass, leave BAIT the same problem.
        theirs, _ = fastest(lambda: bmdal_select(PICKS, 0 * factor[:1], factor, models=[None], **bait), 1)
        exact = askwise.select(covariance, PICKS, exact=True)
        excess = variance_left(factor, picks.rows, noise) / variance_left(factor, exact.rows, noise) - 1
        size = " x ".join(f"{length:,}" for length in factor.shape)
        return [name, size, f"{ours:.3f}", f"{theirs:.2f}", f"{theirs / ours:.0f}x", f"{excess:+.2%}"]

    rows = [compare("Gaussian", gaussian(*shape)) for shape in [(200_000, 47), (1_000_000, 47), (100_000, 255)]]
    for name, model, shards, count in [
        ("diamonds", LGBMRegressor(verbose=-1), 48, 200_000),
        ("protein_casp", askwise.NetworkRegressor(), 256, 100_000),
        ("diamonds", LGBMRegressor(verbose=-1), 48, None),
    ]:
        rows.append(compare(f"{name}, {type(model).__name__}", real_contrasts(name, model, shards, count)))
    print_table(["Factor", "Size", "askwise (s)", "BAIT (s)", "Ratio", "Variance left over exact greedy"], rows)


def default_round():
    data = load("diamonds")
    order = np.random.default_rng(0).permutation(len(data.y))
    known = Known(data.matrix, order[:500], data.y[order[:500]], order[500:], 0)
    y = np.where(np.isin(np.arange(len(order)), known.labelled), data.y, np.nan)
    ours, _ = fastest(lambda: askwise.pick(data.frame, y, n=96))
    theirs, _ = fastest(lambda: Bmdal(known).choose(96))
    row = ["diamonds, 500 labels, 96 picks", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x"]
    print_table(["Fit and pick", "askwise (s)", "bmdal_reg (s)", "Ratio"], [row])


def halves():
    def compare(model, name, count):
        data = load(name)
        rows = np.random.default_rng(0).permutation(len(data.y))[:count]
        X, y = data.matrix[rows], data.y[rows]
        signs = askwise.orthogonal_array(48)[np.arange(count) % 48]
        masks = [*(signs.T > 0), *(signs.T < 0)]
        ours, _ = fastest(lambda: askwise.half_sample(model, X, y, shards=48))
        plain, _ = fastest(lambda: [clone(model).fit(X[mask], y[mask]) for mask in masks], 2)
        return [
            type(model).__name__,
            f"{name}, {count:,} rows",
            f"{ours:.4f}",
            f"{plain:.3f}",
            f"{plain / ours:.1f}x",
        ]

    rows = [compare(Ridge(), "diamonds", count) for count in (500, 5_000, 50_000)]
    rows += [compare(askwise.NetworkRegressor(), "kin8nm", count) for count in (500, 5_000)]
    print_table(["94 fits of", "Data", "askwise (s)", "Plain loop (s)", "Ratio"], rows)


def start():
    def command(*words):
        return fastest(lambda: subprocess.run(words, check=True, capture_output=True), 10)[0]

    ours, numpy = (
        command(Path(sys.executable).with_name("askwise"), "--help"),
        command(sys.executable, "-c", "import numpy"),
    )
    print_table(
        ["askwise --help (s)", "import numpy (s)", "Ratio"],
        [[f"{ours:.3f}", f"{numpy:.3f}", f"{ours / numpy:.2f}"]],
    )


if __name__ == "__main__":
    parts = {"selection": selection, "round": default_round, "halves": halves, "start": start}
    for part in sys.argv[1:] or parts:
        parts[part]()
