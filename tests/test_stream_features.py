"""Streams of molecules, text, sequences, categories and dates, and of skewed targets."""

from datetime import date, timedelta
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

from askwise import InputError, KalmanClassifier, KalmanRegressor, Stream, select


def molecules(rng):
    """The smallest come first, and say nothing of the scale of the rest."""
    pytest.importorskip("rdkit")
    parts = list(product(range(1, 13), ["", "O", "N", "Cl", "c1ccccc1"], ["", "O", "N", "F", "Br"]))
    parts = parts[:1] + [parts[place] for place in 1 + rng.permutation(len(parts) - 1)]
    values = [size / 3 + 2 * (left == "Cl") - [left, right].count("O") for size, left, right in parts]
    return "smiles", [left + "C" * size + right for size, left, right in parts], np.array(values)


def texts(rng):
    words = rng.choice(["card", "parcel", "bill", "today", "again", "order", "late", "please"], (300, 3))
    moods = rng.choice(["wonderful", "dreadful"], 300)
    cells = [f"the {mood} {' '.join(rest)}" for mood, rest in zip(moods, words, strict=True)]
    return "message", cells, 1.0 * (moods == "wonderful")


def sequences(rng):
    letters = rng.choice(list("AKDL"), (300, 4))
    return "peptide", list(map("".join, letters)), 1.0 * (letters[:, 0] == "K") - (letters[:, 2] == "D")


def categories(rng):
    codes = rng.integers(0, 5, 300)
    return "solvent", [["water", "oil", "ether", "acid", "brine"][code] for code in codes], codes % 3 * 1.0


def dates(rng):
    days = rng.integers(0, 900, 300)
    return "day", [date(2022, 1, 1) + timedelta(int(day)) for day in days], days / 300


def explained(values, y):
    return 1 - np.mean((values - y) ** 2) / y.var()


@pytest.mark.parametrize("sample", [molecules, texts, sequences, categories, dates])
@pytest.mark.parametrize("first", [1, 300])
def test_each_kind_of_column_is_learned_whether_the_first_rows_are_one_or_many(rng, sample, first):
    name, cells, y = sample(rng)
    stream = Stream(KalmanRegressor(()), 0.3)
    stream.run({name: cells[:first]}, lambda position, row: y[position])
    stream.run({name: cells[first:240]}, lambda position, row: y[first + position])
    assert explained(stream.forecast({name: cells[240:]}).value, y[240:]) > 0.8


def test_sequences_longer_than_the_first_are_told_apart():
    stream = Stream(KalmanRegressor(()), labelled=({"peptide": ["ACD"]}, [0]))
    stream.learn({"peptide": ["ACDKK", "ACDEE"] * 5}, [1, -1] * 5)
    assert stream.forecast({"peptide": ["ACDKK", "ACDEE"]}).value == pytest.approx([1, -1], abs=0.2)


@pytest.mark.parametrize("form", [list, iter, pd.DataFrame, pl.DataFrame])
def test_the_teacher_gets_and_the_answers_hold_the_row_as_it_was_given(form):
    rows = [{"id": f"r{at}", "x": at % 7, "kind": "ab"[at % 2], "day": date(2024, 1, 1 + at)} for at in range(20)]
    stream, received = Stream(KalmanRegressor(()), 1.0, ignore="id"), []
    stream.run(form(rows), lambda position, row: received.append(row) or row["x"])
    assert received == rows == [row for row, _ in stream.answers]
    assert stream.columns == {"x": "number", "kind": "category", "day": "date", "id": "ignored"}


def test_lists_of_strings_or_of_mixed_cells_serve_every_call(rng):
    _, cells, y = texts(rng)
    labels, stream = np.where(y, "good", "bad"), Stream(KalmanClassifier(()), 0.5, kinds="text")
    for cell, label in zip(cells[:12], labels, strict=False):
        if stream.ask(cell):
            stream.tell(cell, label)
    assert (stream.pending, stream.answers[0]) == (0, (cells[0], labels[0]))
    stream.learn(cells[12:40], labels[12:40])
    stream.train(cells[40:100], labels[40:100])
    assert np.mean(stream.forecast(cells[100:]).value == labels[100:]) > 0.9

    mixed = Stream(KalmanRegressor(()), labelled=([[x, "ab"[x % 2]] for x in range(30)], np.arange(30) % 2))
    mixed.ask([3, "b"])
    assert mixed.last.value == pytest.approx(1, abs=0.1)
    with pytest.raises(InputError, match="cells"):
        mixed.ask([3, "b", 1])
    with pytest.raises(InputError, match="kinds="):
        Stream(KalmanRegressor(), labelled=([[1.0], [2.0]], [1, 2])).ask(["b"])


@pytest.mark.filterwarnings("ignore:Cannot read")
def test_a_cell_that_cannot_be_read_is_not_asked_about_learned_or_given_a_value(rng):
    _, cells, y = molecules(rng)
    cells, stream = [*cells[:20], "C1CC", *cells[21:30]], Stream(KalmanRegressor(()), 1.0, kinds="smiles")
    with pytest.warns(UserWarning, match="row 21 .'C1CC'"):
        passage = stream.run(cells, lambda position, row: y[position])
    np.testing.assert_array_equal(passage.value, np.where(np.arange(30) == 20, np.nan, y[:30]))
    assert not stream.ask("C1CC")
    stream.tell("C1CC", 5.0)
    assert len(stream.learn(["C1CC"], [5.0])) == 0
    assert stream.model.trainer_.count == stream.asked == 29
    assert stream.forecast(["C1CC", "CCO", "C1CC"]).source.tolist() == ["unreadable", "model", "unreadable"]


def test_the_command_reads_molecules_passes_over_bad_ones_and_resumes_with_the_same_encoding(cli, rng):
    _, cells, y = molecules(rng)
    cells[5] = cells[250] = "C1CC"
    table = pl.DataFrame({"structure": cells, "y": y})
    table.write_csv("all.csv")
    table[:3].write_csv("few.csv")
    table[:150].write_csv("half.csv")
    for state, names in ("a.db", ["few", "all"]), ("b.db", ["few", "half", "all"]):
        for name in names:
            run = cli(f"stream {name}.csv --target y --kind structure=smiles --budget 0.3 --state {state}")
    assert run.table.filter(askwise_source="unreadable")["askwise_value"].to_list() == [None, None]
    assert "251 ('C1CC')" in run.err
    predicted = cli("predict all.csv --state a.db")
    assert predicted.out == cli("predict all.csv --state b.db").out
    values = predicted.table["askwise_prediction"].cast(float).to_numpy()
    assert np.flatnonzero(np.isnan(values)).tolist() == [5, 250]
    assert explained(values[6:250], y[6:250]) > 0.9


def potencies(rng, rows=1_500):
    X = rng.normal(size=(rows, 3))
    return X, 10 ** (2 + np.sin(X[:, 0]) + 0.7 * X[:, 1] + 0.1 * rng.normal(size=rows))


def test_a_skewed_target_is_learned_as_well_as_its_logarithm_and_stays_in_its_units(rng):
    (X, y), errors = potencies(rng), {}
    for name, labels, back in ("as it is", y, np.array), ("logarithm", np.log(y), np.exp):
        stream = Stream(KalmanRegressor(), 0.1)
        stream.run(X[:1_000], lambda position, row: labels[position])  # noqa: B023
        passage = stream.forecast(X[1_000:])
        errors[name] = np.std(np.log(back(passage.value) / y[1_000:]))
        assert 0.75 < np.mean((passage.low <= labels[1_000:]) & (labels[1_000:] <= passage.high)) < 0.99
        np.testing.assert_allclose(stream.model.predict_interval(X[1_000:]), (passage.low, passage.high))
    assert errors["as it is"] < 1.2 * errors["logarithm"]


def test_a_smooth_target_that_only_passes_near_zero_keeps_its_own_scale(rng):
    X = rng.uniform(0, 3, (1_500, 2))
    y, stream = np.sin(X[:, 0]) * X[:, 1] ** 2, Stream(KalmanRegressor(), 0.1)
    stream.run(X, lambda position, row: y[position])
    assert np.std(stream.model.predict(X) - y) < 0.01


def test_a_tolerance_on_a_skewed_target_is_in_its_units(rng):
    X, y = potencies(rng)
    passage = Stream(KalmanRegressor(), tolerance=200).run(X, lambda position, row: y[position])
    assert np.mean(np.abs(passage.value - y) <= 200) > 0.9
    assert passage.asked[y < 50].mean() < 0.2 < 0.8 < passage.asked[y > 2_000].mean()


def test_each_target_has_a_scale_of_its_own_which_gives_way_to_labels_that_it_cannot_take(rng):
    X, y = potencies(rng, 200)
    model = KalmanRegressor().fit(X, np.column_stack([X[:, 2], y]))
    assert model.trainer_.scales.logarithmic == [1]
    model.partial_fit(X[:1], [[0, -5.0]])
    assert model.trainer_.scales.covers(np.array([[0, -5.0]]))
    assert np.isfinite(model.predict(X, return_std=True)).all()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("seed", [0, 2])
def test_the_first_labels_of_a_skewed_target_set_no_limit_on_later_values(seed, sign):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(600, 3))
    X[:20, 0] = np.abs(X[:20, 0])
    y = 10 ** (2 * X[:, 0] + 0.3 * X[:, 1] + 0.2 * rng.normal(size=600))
    stream = Stream(KalmanRegressor(hidden=()), 0.4)
    stream.run(X[:300], lambda position, row: sign * y[position])
    small = 300 + np.argsort(y[300:])[:75]
    passage, truth = stream.forecast(X[small]), sign * y[small]
    assert np.mean((passage.low <= truth) & (truth <= passage.high)) > 0.75
    assert np.median(np.abs(passage.value / truth - 1)) < 0.6


@pytest.mark.parametrize("room", [{}, {"rehearse": 32}, {"memory_mb": 0.001}])
@pytest.mark.parametrize("late", [0.0, -50.0])
def test_a_log_scale_gives_way_to_a_zero_or_a_negative_however_late_it_comes(rng, room, late):
    X = rng.normal(size=(200, 3))
    model = KalmanRegressor(hidden=(), **room).fit(X, np.exp(2 * X[:, 0]))
    assert model.trainer_.scales.logarithmic
    model.partial_fit([[-4.0, 0, 0]], [late])
    scales = model.trainer_.scales
    assert scales.back(scales.forward(np.array([[late]]))) == pytest.approx(late, abs=1e-9)


def test_a_label_far_beyond_a_wide_shifted_scale_is_learned(rng):
    X = rng.normal(size=(200, 3))
    model = KalmanRegressor(hidden=()).fit(X, np.exp(8 * X[:, 0]) - 1)
    assert model.trainer_.scales.logarithmic
    assert np.isfinite(model.partial_fit(X[:1], [-5.0]).predict_interval(X)).all()


def test_the_covariance_of_a_skewed_target_is_in_its_units(rng):
    X, y = potencies(rng, 200)
    model = KalmanRegressor().fit(X, y)
    covariance, deviation = model.covariance(X), model.predict(X, return_std=True)[1]
    assert np.all(np.abs(np.log(np.sqrt(covariance.variance() + covariance.noise.ravel()) / deviation)) < 1.5)
    assert len(select(covariance, 5)) == 5


@pytest.mark.parametrize(
    "settings", [{"target_scale": "linear"}, {"standardise": False, "rehearse": 0, "update": "compressed"}]
)
def test_the_papers_filter_and_one_told_not_to_take_no_logarithm(rng, settings):
    assert not KalmanRegressor(**settings).fit(*potencies(rng, 100)).trainer_.scales.logarithmic


def test_the_summary_names_a_skewed_target_alone(cli, rng):
    X, y = potencies(rng, 400)
    pl.DataFrame({"a": X[:, 0], "b": X[:, 1], "IC50": y, "plain": X[:, 0] - X[:, 1]}).write_csv("t.csv")
    said = cli("stream t.csv --target IC50,plain --budget 0.2").err
    assert "'IC50' is skewed" in said
    assert "'plain' is skewed" not in said


def test_a_value_far_below_its_uncertainty_is_not_printed_as_zero(cli, rng):
    x = np.append(rng.uniform(0, 1, 200), [-3, -6])
    pl.DataFrame({"x": x, "y": np.exp(9 * x + rng.normal(size=202))})[:200].write_csv("t.csv")
    pl.DataFrame({"x": x}).write_csv("new.csv")
    assert cli("stream t.csv --target y --budget 0.5 --state s.db").status == 0
    predicted = cli("predict new.csv --state s.db").table
    assert predicted["askwise_prediction"].cast(float).min() > 0
    assert predicted["askwise_low"].cast(float).min() > 0
