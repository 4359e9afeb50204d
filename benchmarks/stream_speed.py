"""The Kalman filter's speed and memory. Run it on an idle machine.

python benchmarks/stream_speed.py [step] [rows] [memory]
"""

import resource
import sys
import time
import warnings

import numpy as np
from datasets import mnist
from scipy.linalg import blas
from tables import print_table
from timing import fastest

import askwise


def step():
    X, y, _, _ = mnist()
    P, vectors = np.eye(7_850, dtype=np.float32, order="F"), np.tile(X[:200], 11)[:, :7_850] / 100

    def plain():
        for h in vectors:
            gain = blas.ssymv(1.0, P, h)
            blas.ssyr(-1 / (1 + h @ gain), gain, a=P, overwrite_a=True)

    baseline, rows = fastest(plain)[0] / len(vectors), []
    for count in 2_000, 20_000:
        model = askwise.KalmanClassifier((), update="compressed", form="exact", standardise=False, rehearse=0)
        seconds = (
            fastest(lambda model=model, count=count: model.fit(X[:count], y[:count]), 3 if count < 5_000 else 1)[0]
            / count
        )
        rows.append([f"{count:,}", f"{1e3 * seconds:.2f}", f"{1e3 * baseline:.2f}", f"{baseline / seconds:.1f}x"])
    print_table(["Labels", "askwise, a whole step (ms)", "ssymv + ssyr (ms)", "Ratio"], rows)


def rows():
    from river import linear_model
    from river_peers import Sampled

    X, y, _, _ = mnist()
    X, y = X[:20_000], y[:20_000]

    def own():
        askwise.Stream(askwise.KalmanClassifier((), classes=range(10)), 0.05).run(X, lambda position, _: y[position])

    # river gets its rows ready made, and only the pixels that are not blank.
    dicts = [{int(place): float(row[place]) for place in np.flatnonzero(row)} for row in X]
    dense = [dict(enumerate(row)) for row in X[:4_000].tolist()]
    ours, table = len(X) / fastest(own)[0], []
    for name, given in ("every pixel", dense), ("only inked pixels", dicts):
        seconds = fastest(
            lambda given=given: Sampled(linear_model.SoftmaxRegression(), 0.05, 0).run(given, y[: len(given)].tolist()),
            2,
        )[0]
        table.append([name, f"{ours:,.0f}", f"{len(given) / seconds:,.0f}", f"{ours * seconds / len(given):.1f}x"])
    print_table(["river's rows hold", "askwise (rows/s)", "river (rows/s)", "Ratio"], table)


def memory():
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")
    X, y, test_X, test_y = mnist()
    X, y, began = X[:5_000], y[:5_000], time.perf_counter()
    model = askwise.KalmanClassifier((256, 128)).fit(X, y)
    seconds, accuracy = time.perf_counter() - began, model.score(test_X, test_y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    adam = max(
        MLPClassifier((256, 128), batch_size=batch, learning_rate_init=rate, max_iter=1, random_state=0)
        .fit(X, y)
        .score(test_X, test_y)
        for batch, rate in ((4, 5e-4), (8, 1e-3), (32, 1e-3), (32, 3e-3), (64, 5e-3))
    )
    row = [
        f"{len(model.trainer_.first_weights):,}",
        model.form_,
        f"{seconds:.0f}",
        f"{peak:.2f}",
        f"{accuracy:.1%}",
        f"{adam:.1%}",
    ]
    print_table(["Weights", "Form", "Seconds", "Peak of the process (GB)", "Test accuracy", "One pass of Adam"], [row])


if __name__ == "__main__":
    # Memory comes first, since a process's peak never falls.
    parts = {part.__name__: part for part in (memory, step, rows)}
    for part in sys.argv[1:] or parts:
        parts[part]()
