"""``askwise demo``: the main job on scikit-learn's handwritten digits."""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits

from askwise.api import fit, pick
from askwise.cli.console import Terminal, say
from askwise.core.errors import InputError
from askwise.core.progress import listening
from askwise.core.seeds import generator
from askwise.io.writing import write_table

_LABELS, _BATCH = 100, 96


def run_demo(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    digits = load_digits()
    order = generator(0, "demo").permutation(len(digits.target))
    X, truth = digits.data[order].astype(int), digits.target[order]
    is_labelled = np.arange(len(X)) < _LABELS
    table = pl.DataFrame(X, digits.feature_names, orient="row").select(
        pl.Series("image", [f"img{number:04}" for number in order]),
        pl.Series(
            "digit", np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])[truth]
        ).set(pl.Series(~is_labelled), None),
        pl.all(),
    )
    path = folder / "digits.csv"
    write_table(table, path, ["digit"])
    say(f"{len(X):,} handwritten digits, {_LABELS} of them labelled. Which {_BATCH} should be labelled next?")

    def report(name: str, extra: np.ndarray) -> None:
        known = is_labelled | np.isin(np.arange(len(X)), extra)
        learner = fit(X, np.where(known, truth, np.nan), task="classification")
        say(f"  {name}: {np.sum(learner.predict(X[test]) != truth[test])} of {len(test)} unseen digits wrong")

    test = np.arange(len(X) - 600, len(X))
    y = np.where(is_labelled, truth, np.nan)
    with listening(Terminal()):
        report("before", np.arange(0))
        for name, method in ("after random picks", "random"), ("after askwise's picks", "localised"):
            report(name, pick(X, y, _BATCH, task="classification", method=method, exclude=test).rows)
    say(
        "The table is yours to try:",
        f"  askwise pick {path} --target digit -n {_BATCH} -o {folder / 'batch.csv'}",
    )
