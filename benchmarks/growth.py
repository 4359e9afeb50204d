"""How time and memory grow with ten times the pool, the labels or the batch, from Python and the command line.

python benchmarks/growth.py [growth] [shapes]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from tables import print_table
from timing import fastest, in_fresh_process, watched

import askwise

USUAL = {"pool": 50_000, "labels": 500, "batch": 96}
COMMANDS = {
    "pick": "pick {table} -t y -n {batch}",
    "pick, classes": "pick {table} -t y -n {batch}",
    "pick, max": "pick {table} -t y -n {batch} --goal max",
    "pick, boosting": "pick {table} -t y -n {batch} --model boosting",
    "predict": "predict {table} -t y",
    "audit": "audit {table} -t y",
    "simulate": "simulate {table} -t y --seeds 2 --rounds 3",
    "stream": "stream {table} -t y --budget 0.01",
    "campaign ask": "campaign ask {table}.db -n {batch}",
}
GROWN = {"predict": ("pool", "labels"), "audit": ("pool", "labels"), "simulate": ("labels",), "stream": ("pool",)}


def problem(pool, labels, width=12, classes=0):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((labels + pool, width), dtype=np.float32)
    y = np.cos(X[:, 0] + X[:, 1]) + X[:, 2] * np.tanh(X[:, 3]) + rng.normal(0, 0.1, len(X))
    y = np.char.add("c", (np.argsort(np.argsort(y)) * classes // len(y)).astype(str)).astype(object) if classes else y
    return X, np.where(np.arange(len(X)) < labels, y, None if classes else np.nan), y


def call(path, table, pool, labels, batch):
    X, y, truth = problem(pool, labels, classes=5 * ("classes" in path))
    jobs = {
        "pick, max": lambda: askwise.pick(X, y, batch, goal="max"),
        "pick, boosting": lambda: askwise.pick(X, y, batch, "boosting"),
        "predict": lambda: askwise.fit(X, y).forecast(),
        "audit": lambda: askwise.audit(X, y),
        "simulate": lambda: askwise.simulate(X, y, seeds=2, rounds=3),
        "stream": lambda: askwise.Stream(askwise.KalmanRegressor(), 0.01).run(X, lambda at, _: truth[at]),
        "campaign ask": lambda: askwise.Campaign(f"{table}.db").ask(batch),
    }
    askwise.pick(*problem(100, 50)[:2], 1, "gp")  # so that imports are not timed
    return fastest(jobs.get(path, lambda: askwise.pick(X, y, batch)), 1)[0]


def measure(path, pool, labels, batch):
    """Return seconds and bytes from Python, then from the command line."""
    X, y, truth = problem(pool, labels, classes=5 * ("classes" in path))
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.csv")
        pl.DataFrame(X).with_columns(y=pl.Series((truth if path == "stream" else y).tolist())).write_csv(table)
        if path == "campaign ask":
            askwise.Campaign.new(f"{table}.db", table, "y")
        seconds, _, peak = in_fresh_process(call, path, table, pool, labels, batch)
        words = COMMANDS[path].format(table=table, batch=batch).split()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return np.array([seconds, peak, *watched(subprocess.Popen([sys.executable, "-m", "askwise", *words], **quiet))])


def growth():
    rows = []
    for path in COMMANDS:
        usual = measure(path, **USUAL)
        row = [path, f"{usual[0]:.1f} / {usual[2]:.1f}", f"{usual[1] / 1e9:.2f} / {usual[3] / 1e9:.2f}"]
        for size, count in USUAL.items():
            if size in GROWN.get(path, USUAL):
                ratios = measure(path, **USUAL | {size: 10 * count}) / usual
                row.append(f"{ratios[0]:.1f} / {ratios[2]:.1f} ({max(ratios[1], ratios[3]):.1f})")
            else:
                row.append("")
        rows.append(row)
    print_table(["Python / command", "Seconds", "GB", "10x pool", "10x labels", "10x batch"], rows)


def shaped(name):
    rng = np.random.default_rng(0)
    X, y, _ = problem(**SHAPES[name][0])
    if "sparse" in name:
        X = sparse.hstack([X, sparse.random_array((len(X), 50_000), density=1e-3, rng=rng)], format="csr")
    if "categories" in name:
        codes = rng.integers(5_000, size=(20, len(X))).astype(str)
        X = pl.DataFrame(X).with_columns(pl.Series(f"c{at}", np.char.add("k", own)) for at, own in enumerate(codes))
    if "targets" in name:
        y = y[:, None] + X[:, :8]
    askwise.pick(*problem(100, 50)[:2], 1, "gp")
    return fastest(lambda: askwise.pick(X, y, SHAPES[name][1]), 1)[0]


SHAPES = {
    "200 rows, 20 labels": ({"pool": 180, "labels": 20}, 8),
    "150 columns": ({"pool": 50_000, "labels": 500, "width": 150}, 96),
    "2,000 columns": ({"pool": 50_000, "labels": 500, "width": 2_000}, 96),
    "50,000 sparse columns": ({"pool": 50_000, "labels": 500}, 96),
    "20 columns of 5,000 categories": ({"pool": 50_000, "labels": 500}, 96),
    "8 targets": ({"pool": 50_000, "labels": 500}, 96),
    "30 classes, 3,000 labels": ({"pool": 50_000, "labels": 3_000, "classes": 30}, 96),
    "300 classes, 3,000 labels": ({"pool": 50_000, "labels": 3_000, "classes": 300}, 96),
    "50,000 labels": ({"pool": 50_000, "labels": 50_000}, 96),
    "10,000 picks": ({"pool": 200_000, "labels": 500}, 10_000),
}


def shapes():
    runs = {name: in_fresh_process(shaped, name) for name in SHAPES}
    print_table(
        ["pick with", "Seconds", "GB"], [[name, f"{run[0]:.1f}", f"{run[2] / 1e9:.2f}"] for name, run in runs.items()]
    )


if __name__ == "__main__":
    parts = {"growth": growth, "shapes": shapes}
    for part in sys.argv[1:] or parts:
        parts[part]()
