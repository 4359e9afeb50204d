"""A model is saved, and used again in another process or another release."""

import gzip
import json
import pickle
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from samples import classes, hide, molecules, numbers, recipes
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import askwise
from askwise.io.archive import read_archive, write_archive
from askwise.io.containers import pack_rows, unpack_rows
from askwise.io.records import from_tree, to_tree

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.askwise"


def reopened(learner, path, *model, **options):
    learner.save(path)
    loaded = askwise.load(path, *model, **options)
    assert loaded.notes == learner.notes  # so it was not fitted again
    return loaded


def assert_same(first, second, rows):
    for own, other in zip(first.forecast(rows), second.forecast(rows), strict=True):
        np.testing.assert_equal(vars(own), vars(other))
    assert first.pick(rows, 6).rows.tolist() == second.pick(rows, 6).rows.tolist()
    assert (first.errors(), first.outlooks(), first.members, repr(first)) == (
        second.errors(),
        second.outlooks(),
        second.members,
        repr(second),
    )


def rewritten(path, change):
    header, arrays = read_archive(path)
    change(header, arrays)
    write_archive(header, arrays, path)


def test_a_loaded_model_is_the_same_and_is_not_fitted_again(path, monkeypatch):
    X, y, _ = numbers()
    failed = [("failed" if x > 0.7 else str(np.exp(v))) if v == v else None for x, v in zip(X[:, 3], y, strict=True)]
    learner = askwise.fit(X, {"skewed": failed, "class": classes()[1], "later": [None] * 400}, non_numeric="failures")
    learner.save(path)
    with monkeypatch.context() as patch:
        patch.setattr("askwise.surrogates.blend.Blend.fit", None)
        askwise.load(path).predict(X)
    assert_same(learner, loaded := askwise.load(path), X[60:])
    assert_same(learner, reopened(loaded, path), X[60:])


@pytest.mark.parametrize(
    "form", [sparse.csr_array, torch.tensor, np.ndarray.tolist, lambda X: [f"w{x:.0f}" for x in X[:, 0]]]
)
def test_rows_of_any_form_are_kept(form, path):
    X, y, _ = numbers()
    assert_same(learner := askwise.fit(form(X), y, "gp"), reopened(learner, path), form(X))


def test_many_classes_are_kept(path, rng):
    X = rng.normal(size=(135, 3))
    learner = askwise.fit(X, [f"class {row % 45}" for row in range(135)])
    assert_same(learner, reopened(learner, path), X + 0.1)


def test_the_file_holds_no_candidate_and_no_unused_column(path):
    smiles, potency = molecules()
    frame = pl.DataFrame({"smiles": smiles, "patient": [f"name{row}" for row in range(216)]})
    askwise.fit(frame, hide(potency, 40), "gp").save(path)
    assert unpack_rows(from_tree(read_archive(path)[0]["data"], read_archive(path)[1])["rows"]).equals(frame[:40, :1])
    sizes = []
    for rows in 400, 40_000:
        askwise.fit(*numbers(rows)[:2], "gp").save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.02 * sizes[0]


def own_models():
    X, y, _ = numbers()
    frame = (
        pd.DataFrame(X)
        .rename(columns=str)
        .assign(
            shop=pd.Categorical(np.where(X[:, 0] > 0, "b", "a"), ["b", "a"], ordered=True),
            day=pd.Timestamp("2024-05-01", tz="Europe/Paris"),
            count=pd.array([None, *range(399)], "Int64"),
        )
    )
    by_name = make_pipeline(make_column_transformer((OneHotEncoder(), ["shop"]), ("passthrough", ["1", "2"])), Ridge())
    texts = pd.Series([f"a text on topic{x:.0f} and item{row}" for row, x in enumerate(X[:, 2])])
    torch.manual_seed(0)
    network = askwise.Deep(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4, 1)), epochs=5)
    return {
        "pandas": (frame, y, by_name),
        "texts": (texts, y, make_pipeline(TfidfVectorizer(), Ridge())),
        "sparse": (sparse.csr_matrix(X), y, Ridge()),
        "function": (
            {"x": X},
            y,
            lambda rows, labels: partial(lambda w, own: own["x"] @ w, np.linalg.lstsq(rows["x"], labels)[0]),
        ),
        "network": (torch.tensor(X, dtype=torch.float32).reshape(-1, 2, 2), y, network),
    }


@pytest.mark.parametrize("name", ["pandas", "texts", "sparse", "function", "network"])
def test_a_model_of_ones_own_is_taken_again(name, path):
    X, y, model = own_models()[name]
    assert_same(learner := askwise.fit(X, y, model), reopened(learner, path, model), X)
    with pytest.raises(askwise.InputError, match="model of your own"):
        askwise.load(path)


def test_a_pandas_frame_comes_back_with_its_types():
    frame, arrays = own_models()["pandas"][0], []
    tree = json.loads(json.dumps(to_tree(pack_rows(frame), arrays)))
    pd.testing.assert_frame_equal(unpack_rows(from_tree(tree, arrays)), frame)


def test_another_model_than_the_saved_one_gets_its_own_error_bars(path, caplog):
    X, y, _ = numbers()
    askwise.fit(X, y, Ridge()).save(path)
    loaded = askwise.load(path, Ridge(1e6))
    assert "does not predict as the saved one" in loaded.notes[0] == caplog.messages[-1]
    assert not loaded.errors()[0].informative


def test_fit_params_by_row_are_kept_and_others_are_asked_for(path):
    X, y, _ = numbers()

    def train(rows, labels, offsets, alpha):
        return Ridge(alpha).fit(rows, labels + offsets)

    learner = askwise.fit(X, y, train, fit_params={"offsets": X[:, 3], "alpha": 3.0})
    assert_same(learner, reopened(learner, path, train, fit_params={"alpha": 3.0}), X)
    with pytest.raises(askwise.InputError, match="alpha"):
        askwise.load(path, train)


def rename_a_record(header, arrays):
    header["fit"] = json.loads(json.dumps(header["fit"]).replace("KernelRegression", "Retired"))


def spoil_the_trees(header, arrays):
    for place in re.findall(r'"left_child": {"array": (\d+)}', json.dumps(header["fit"])):
        arrays[int(place)] = arrays[int(place)] + 10**6


def change_the_arrays(header, arrays):
    for place in re.findall(r'"dual": {"array": (\d+)}', json.dumps(header["fit"])):
        arrays[int(place)] = 2 * arrays[int(place)]


@pytest.mark.parametrize(
    "change", [rename_a_record, spoil_the_trees, change_the_arrays, lambda header, _: header.update(fit_version=0)]
)
def test_a_release_that_has_changed_the_model_fits_it_again_and_says_so(change, path):
    X, y, truth = numbers()
    askwise.fit(X, y).save(path)
    rewritten(path, change)
    loaded = askwise.load(path)
    assert "fitted again on its 60 labelled rows" in loaded.notes[0]
    assert np.array_equal(loaded.predict(X), askwise.fit(X[:60], truth[:60]).predict(X))


def test_a_file_of_version_1_opens(path):
    path.write_bytes(gzip.decompress((STORED / "model-1.askwise.gz").read_bytes()))
    table, truth = recipes()
    assert np.abs(askwise.load(path).predict(table.drop("yield")) - np.array(truth, dtype=float)).mean() < 1.5


def test_other_damaged_and_later_files_are_refused(path):
    learner = askwise.fit(*numbers()[:2], "gp")
    learner.save(path)
    whole = path.read_bytes()
    flipped = whole[:-3_000] + bytes(byte ^ 1 for byte in whole[-3_000:-2_700]) + whole[-2_700:]
    for damaged in whole[: len(whole) // 2], flipped, pickle.dumps(learner), b"":
        path.write_bytes(damaged)
        with pytest.raises(askwise.InputError, match="not a saved model, or is damaged"):
            askwise.load(path)
    path.write_bytes(whole)
    rewritten(path, lambda header, _: header.update(version=2))
    with pytest.raises(askwise.InputError, match="later askwise"):
        askwise.load(path)
    path.write_text("a,b\n1,2\n")
    with pytest.raises(askwise.InputError, match="would be lost"):
        learner.save(path)


def test_the_command_line_fits_once_and_predicts_rows_that_have_no_target(cli):
    table = recipes()[0]
    table.write_csv("table.csv")
    new = table.select(
        "solvent",
        pl.col("dose").str.replace(".", ",", literal=True),
        pl.col("heat").str.replace(".", ",", literal=True).alias("HEAT"),
    )
    new.write_csv("new.csv", separator=";")
    assert "Saved the model" in cli("fit table.csv -t yield -o model.askwise").err
    assert cli("campaign new lab.db table.csv -t yield").status == 0
    results = pl.selectors.starts_with("askwise_")
    expected = cli("predict table.csv -t yield").table.select(results)
    for state in "model.askwise", "lab.db":
        assert cli(f"predict new.csv --state {state}").table.select(results).equals(expected)
    code = "import askwise; print(askwise.load('model.askwise').predict('table.csv')[7])"
    other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert float(other.stdout) == pytest.approx(float(expected["askwise_prediction"][7]), abs=1e-3)

    table.drop("heat").write_csv("short.csv")
    assert cli("predict short.csv --state model.askwise").refused("'heat'")
    assert cli("predict new.csv --state model.askwise -t purity").refused("predicts yield")
    assert cli("predict new.csv --state model.askwise --ignore dose").refused("already fitted")
    assert cli("predict new.csv --state table.csv").refused("not a saved model")
    assert cli("fit table.csv -t yield -o lab.db").refused("would be lost")


def test_the_command_line_takes_ones_own_model_again(cli):
    recipes()[0].write_csv("table.csv")
    own = "--model sklearn.svm:SVR"
    assert cli(f"fit table.csv -t yield -o svr.askwise {own}").status == 0
    assert cli("predict table.csv --state svr.askwise").refused("SVR", "--model")
    assert cli(f"predict table.csv --state svr.askwise {own}").out == cli(f"predict table.csv -t yield {own}").out


def test_no_cell_of_a_candidate_is_quoted_in_a_file_or_a_pickle(path):
    smiles, potency = molecules()
    frame = pl.DataFrame({"smiles": [*smiles[:-1], "SECRET(("], "dose": [*map(str, potency[:-1].round(2)), "SECRET"]})
    learner = askwise.fit(frame, hide(potency, 40), "gp")
    assert "SECRET" in learner.notes[-1]
    learner.save(path)
    assert b"SECRET" not in path.read_bytes()
    assert smiles[100].encode() not in pickle.dumps(learner)
    assert pickle.loads(pickle.dumps(learner)).errors() == learner.errors()
