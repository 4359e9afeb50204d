import gc
import subprocess
import sys
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import askwise

ROWS = np.zeros((3, 1))
SCRIPT = """
import sys, numpy as np, askwise
from pathlib import Path
from helper import shrink
SETTINGS = {"scale": %s}
def train(files):
    with open("fits.txt", "a") as log:
        print(len(files), file=log)
    if Path("stop").exists() and len(Path("fits.txt").read_text().split()) > 5:
        sys.exit(9)
    mean = shrink(np.mean([np.load(file) for file in files])) * SETTINGS["scale"]
    return lambda rows: np.full(len(rows), mean)
print(askwise.half_sample_files(train, sorted(Path().glob("*.npy")), np.zeros((2, 1)), "cache").variance()[0])
"""


@pytest.fixture
def files(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(8):
        np.save(f"part{number}.npy", rng.normal(size=1))
    return sorted(Path().glob("*.npy"))


def mean_of(files, scale=1.0):
    mean = scale * np.mean([np.load(file) for file in files])
    return lambda rows: np.full(len(rows), mean)


def test_each_fit_reads_half_the_files_and_only_one_model_is_alive(files):
    given, models = [], []

    def train(chosen):
        gc.collect(0)
        assert not any(model() for model in models)
        given.append(chosen)
        models.append(weakref.ref(model := mean_of(chosen)))
        return model

    variance = askwise.half_sample_files(train, files, ROWS).variance()
    np.testing.assert_allclose(variance, np.var([np.load(file) for file in files], ddof=1) / 8)
    assert [len(chosen) for chosen in given] == [4] * 14
    assert sorted(given[0] + given[1]) == files


def test_an_interrupted_run_resumes_and_changed_settings_code_or_data_are_fitted_anew(files):
    def run(scale=1, helper="x"):
        Path("helper.py").write_text(f"def shrink(x):\n    return {helper}\n")
        Path("fits.txt").write_text("")
        done = subprocess.run([sys.executable, "-B", "-c", SCRIPT % scale], capture_output=True, text=True)
        return len(Path("fits.txt").read_text().split()), float(done.stdout or "nan")

    Path("stop").touch()
    assert run()[0] == 6
    Path("stop").unlink()
    variance = askwise.half_sample_files(mean_of, files, ROWS).variance()[0]
    assert run() == (9, pytest.approx(variance))
    assert run(scale=2) == (14, pytest.approx(4 * variance))
    assert run(helper="x / 2") == (14, pytest.approx(variance / 4))
    np.save(files[0], [5.0])
    assert run()[0] == 7


def test_the_key_covers_rows_arguments_weights_and_stated_settings(files):
    def kept(train, rows=ROWS, **options):
        before = len(list(Path().glob("cache/*")))
        askwise.half_sample_files(train, files, rows, "cache", shards=2, **options)
        return len(list(Path().glob("cache/*"))) == before

    layer, calls = torch.nn.Linear(1, 1), []

    def from_layer(chosen):
        return layer

    def counting(chosen):
        calls.append(1)
        return mean_of(chosen)

    assert [kept(mean_of), kept(mean_of), kept(mean_of, ROWS + 1), kept(partial(mean_of, scale=3))] == [0, 1, 0, 0]
    assert [kept(from_layer), kept(from_layer)] == [0, 1]
    layer.bias.data += 1
    assert not kept(from_layer)
    assert [kept(counting, settings=1), kept(counting, settings=1), kept(counting, settings=2)] == [0, 1, 0]
    for path in Path().glob("cache/*"):
        path.write_bytes(path.read_bytes()[:100])
    assert kept(counting, settings=1)
    assert len(calls) == 6


def test_classes_give_a_covariance_to_select_from(files, rng):
    def train(chosen):
        X = np.vstack([np.random.default_rng(int(file.stem[-1])).normal(size=(40, 6)) for file in chosen])
        return LogisticRegression().fit(X, X.argmax(axis=1))

    covariance = askwise.half_sample_files(train, files, rng.normal(size=(100, 6)))
    assert (covariance.outputs, covariance.rank) == (4, 7)
    assert len(set(askwise.select(covariance, 10).rows)) == 10


def test_missing_or_repeated_files_and_failing_fits_are_named(files):
    with pytest.raises(askwise.InputError, match="absent"):
        askwise.half_sample_files(mean_of, [*files, "absent"], ROWS)
    with pytest.raises(askwise.InputError, match="only once"):
        askwise.half_sample_files(mean_of, files * 2, ROWS)
    with pytest.raises(askwise.FitError, match="fit 1 of 14"):
        askwise.half_sample_files(lambda chosen: 1 / 0, files, ROWS)
