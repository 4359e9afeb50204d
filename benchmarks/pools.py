"""Large pools and clusters, on made-up rows. Run it on an idle machine with 3 GB of room for temporary files.

python benchmarks/pools.py [large] [quality] [engineer] [library] [cluster]
"""

import os
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from tables import print_table
from timing import fastest, in_fresh_process

import askwise

FOLDER = Path(os.environ.get("ASKWISE_SCRATCH", tempfile.gettempdir())) / "askwise-pools"
NAMES = [f"x{column}" for column in range(32)]
FILE_ROWS = 1_000_000


def rows(count, seed):
    """Columns with one heavy-tailed factor in common."""
    rng = np.random.default_rng(seed)
    shared = np.float32(0.4) * rng.standard_t(4, (count, 1)).astype(np.float32)
    return rng.standard_normal((count, len(NAMES)), dtype=np.float32) + shared


def truth(X):
    return np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] ** 2 / 2 + np.abs(X[:, 3] - X[:, 4]) + X[:, 5] * (X[:, 6] > 0)


def labelled(count):
    X = rows(count, 1_000)
    return X, truth(X) + np.random.default_rng(1).normal(0, 0.1, count)


@cache
def files(count):
    FOLDER.mkdir(exist_ok=True)
    paths = [FOLDER / f"part{part}.parquet" for part in range(count // FILE_ROWS)]
    for part, path in enumerate(paths):
        if not path.exists():
            pl.DataFrame(rows(FILE_ROWS, part), NAMES).write_parquet(path)
    return paths


def model_of(name):
    if name == "default":
        return None
    from lightgbm import LGBMRegressor

    return LGBMRegressor(verbose=-1)


def plain_pass(name, paths):
    """Read each file, and predict it on every core. The default model is slow, so it is timed on a fifth."""
    X, y = labelled(2_000)
    model = askwise.fit(X, y) if name == "default" else model_of(name).fit(X, y)
    # askwise would hand a million rows to its own scan, so its model gets them in parts.
    size = 250_000 if name == "default" else FILE_ROWS
    share = 5 if name == "default" else 1
    frames = (part for path in paths[::share] for part in pl.read_parquet(path).iter_slices(size))
    return share * fastest(lambda: [len(model.predict(frame.to_numpy())) for frame in frames], 1)[0]


def picking(name, paths, labels, n, **options):
    fitting, learner = fastest(lambda: askwise.fit(*labelled(labels), model_of(name), **options), 1)
    seconds, batch = fastest(lambda: learner.pick(paths, n), 1)
    return fitting, seconds, batch.rows, batch.picked.to_numpy()


def large():
    paths, table = files(10_000_000), []
    for name in "default", "LightGBM":
        plain, _, _ = in_fresh_process(plain_pass, name, paths)
        (_, seconds, _, _), _, peak = in_fresh_process(picking, name, paths, 2_000, 1_000)
        table.append([name, f"{seconds:.1f}", f"{plain:.1f}", f"{seconds / plain:.2f}", f"{peak / 1e9:.2f}"])
    print_table(["1,000 picks from 10 million", "Picking (s)", "A plain pass (s)", "Ratio", "Peak (GB)"], table)


def variance_removed(learner, pool, picks):
    """Under the learner's Gaussian process and its labels, over 20,000 rows of the pool."""
    kernel = (model := learner._model).fitted.targets[0].kernel
    known, picked, others = (model.featurizer.transform(X).X for X in (model.points.rows, pool[picks], pool[:20_000]))

    def left(X):
        whitened = np.linalg.solve(np.linalg.cholesky(kernel(X, X) + kernel.noise * np.eye(len(X))), kernel(X, others))
        return kernel.variance - np.mean(np.sum(whitened**2, axis=0))

    return left(known) - left(np.vstack([known, picked]))


def quality():
    """Files against the same rows in memory, and against picks for which no row was screened out."""
    paths, (X, y), test, table = files(FILE_ROWS), labelled(2_000), rows(20_000, 999), []
    pool = pl.read_parquet(paths).to_numpy()
    for name in "default", "LightGBM":
        results, same = {"files": [], "unscreened": [], "random": []}, 0
        for seed in range(3):
            learner = askwise.fit(X, y, model_of(name), seed=seed)
            picks = {
                "files": learner.pick(paths, 1_000).rows,
                "random": learner.pick(pool, 1_000, method="random").rows,
            }
            same += np.array_equal(picks["files"], learner.pick(pool, 1_000).rows)
            with patch("askwise.io.stores.store.Store.is_large", return_value=False):
                picks["unscreened"] = learner.pick(pool, 1_000).rows
            for kind, own in picks.items():
                more = np.vstack([X, pool[own]]), np.append(y, truth(pool[own]))
                error = np.sqrt(np.mean((askwise.fit(*more, model_of(name)).predict(test) - truth(test)) ** 2))
                results[kind].append([variance_removed(learner, pool, own), error])
        (removed, error), *others = (np.mean(values, axis=0) for values in results.values())
        errors = (f"{own:.3f}" for own in (error, others[0][1], others[1][1]))
        table.append([name, f"{same} of 3", f"{removed / others[0][0] - 1:+.2%}", *errors])
    header = ["1,000 picks from a million", "Files and memory agree", "Variance removed, over unscreened"]
    print_table([*header, "RMSE after", "Unscreened", "Random"], table)


def engineer():
    (fitting, seconds, _, picked), _, peak = in_fresh_process(picking, "LightGBM", files(10_000_000), 200_000, 10_000)
    (X, y), test = labelled(200_000), rows(500_000, 999)

    def error(more):
        fitted = model_of("LightGBM").fit(np.vstack([X, more]), np.append(y, truth(more)))
        return f"{np.sqrt(np.mean((fitted.predict(test) - truth(test)) ** 2)):.3f}"

    row = [f"{fitting:.1f}", f"{seconds:.1f}", f"{peak / 1e9:.2f}", error(picked), error(rows(10_000, 998))]
    print_table(["Fits (s)", "10,000 picks (s)", "Peak (GB)", "RMSE after", "With random picks"], [row])


def screening_molecules(path):
    from datasets import load

    data = load("enamine10k")
    learner = askwise.fit(data.frame[:500], data.y[:500])
    return fastest(lambda: learner.pick(path, 96, "min"), 1)[0]


def library():
    """Enamine50k with six chains put in front of each molecule."""
    from datasets import load

    smiles = load("enamine50k").frame.to_series()
    FOLDER.mkdir(exist_ok=True)
    chains = ("", "C", "CC", "CO", "CCC", "CCN")
    pl.concat([chain + smiles for chain in chains]).to_frame("smiles").write_csv(path := FOLDER / "library.csv")
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, ASKWISE_CACHE=empty):
        runs = [in_fresh_process(screening_molecules, path) for _ in range(2)]
    row = [
        f"{len(smiles) * len(chains):,}",
        *(f"{run[0]:.0f}" for run in runs),
        f"{max(run[2] for run in runs) / 1e9:.2f}",
    ]
    print_table(["Molecules", "First round (s)", "Later rounds (s)", "Peak (GB)"], [row])


def cluster():
    from distributed import Client, LocalCluster

    paths, table = files(10_000_000), []
    # The workers inherit this, and the client gets one core too, so that only the workers differ.
    with patch.dict(os.environ, POLARS_MAX_THREADS="1"):
        for name in "default", "LightGBM":
            seconds, batches = [], []
            for workers in 1, 2:
                with (
                    LocalCluster(
                        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
                    ) as own,
                    Client(own) as client,
                ):
                    learner = askwise.fit(*labelled(2_000), model_of(name), workers=1, scheduler=client)
                    took, batch = fastest(lambda learner=learner: learner.pick(paths, 1_000), 1)
                seconds.append(took)
                batches.append(batch.rows)
            ratio, same = f"{seconds[0] / seconds[1]:.2f}", "yes" if np.array_equal(*batches) else "no"
            table.append([name, *(f"{own:.1f}" for own in seconds), ratio, same])
    print_table(["1,000 picks from 10 million", "One worker (s)", "Two (s)", "Ratio", "Same batch"], table)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (large, quality, engineer, library, cluster)}
    for part in sys.argv[1:] or parts:
        parts[part]()
