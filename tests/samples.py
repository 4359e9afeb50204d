"""Small made-up problems, and the plain formulas that the fast code is held against."""

from itertools import product

import numpy as np
import polars as pl


def surface(X):
    return np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + X[:, 2]


def numbers(rows=400, labels=60, seed=0, noise=0.05):
    """Return X, y with NaN after the first labels, and the whole of y."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    truth = surface(X) + noise * rng.normal(size=rows)
    return X, hide(truth, labels), truth


def classes(rows=400, labels=60, seed=0):
    X, _, values = numbers(rows, seed=seed)
    truth = np.array(["low", "mid", "high"], dtype=object)[np.digitize(values, [-0.2, 1.0])]
    return X, hide(truth, labels), truth


def hide(y, labels):
    return np.where(np.arange(len(y)) < labels, y, None if y.dtype == object else np.nan)


def recipes(rows=120, labels=40):
    """Return a lab's table, all text, and every row's yield."""
    rng = np.random.default_rng(0)
    heat, dose = rng.uniform(20, 90, rows).round(1), rng.uniform(100, 3000, rows).round(2)
    solvent = rng.choice(["water", "éther", "DMSO"], rows)
    truth = [f"{value:.2f}" for value in heat / 2 + dose / 200 + 9 * (solvent == "water") + rng.normal(size=rows)]
    columns = {
        "sample": [f"{number:03}" for number in range(1, rows + 1)],
        "heat": heat.astype(str),
        "dose": dose.astype(str),
        "solvent": solvent,
        "yield": truth[:labels] + [None] * (rows - labels),
    }
    return pl.DataFrame(columns), truth


def labelled(V, row, noise):
    """Algorithm 1's update, for a row with ``noise.shape[1]`` outputs."""
    block = np.arange(noise.shape[1]) + row * noise.shape[1]
    return V - V[:, block] @ np.linalg.solve(V[np.ix_(block, block)] + np.diag(noise[row]), V[block])


def plain_greedy(V, noise, n, objective, rows=None):
    picks = []
    for _ in range(n):
        open_rows = [row for row in (range(len(noise)) if rows is None else rows) if row not in picks]
        picks.append(min(open_rows, key=lambda row: objective(labelled(V, row, noise))))
        V = labelled(V, picks[-1], noise)
    return picks, V


def molecules():
    """Return 216 SMILES in a shuffled order, and a potency that each of their three parts adds to."""
    left = {"C": 0, "CC": 0.2, "CCCC": 0.7, "OC": -0.6, "NC": -0.3, "FC(F)(F)": 1.0}
    core = {
        "c1ccc(cc1)": 0.5,
        "c1ccc(nc1)": 0,
        "C1CCC(CC1)": -0.5,
        "c1ccc(s1)": 0.9,
        "C1CCN(CC1)": -1,
        "c1ccc(o1)": 0.2,
    }
    right = {"C(=O)N": -0.4, "C#N": 0.3, "CCl": 0.8, "CO": -0.2, "S(=O)(=O)C": 0.1, "Cc2ccccc2": 1.3}
    parts = np.random.default_rng(0).permutation(list(product(left, core, right))).tolist()
    return ["".join(part) for part in parts], np.array([6 + left[a] + core[b] + right[c] for a, b, c in parts])
