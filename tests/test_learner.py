import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import classes, hide, numbers, surface
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import askwise
from askwise.surrogates.catalogue import SURROGATES


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def assert_sound(batch, candidates, n):
    assert len(set(batch.rows)) == len(batch.rows) == n
    assert set(batch.rows) <= set(candidates)
    assert np.isfinite(batch.gain).all()


@pytest.mark.parametrize("model", SURROGATES)
def test_every_named_model_learns_numbers_and_classes(model):
    X, y, truth = numbers(labels=150)
    assert rmse(askwise.fit(X, y, model).predict(X[150:]), truth[150:]) < 0.7 * truth.std()
    X, y, truth = classes(labels=150)
    assert np.mean(askwise.fit(X, y, model).predict(X[150:]) == truth[150:]) > 0.58


@pytest.mark.parametrize("method", ["localised", "halves", "I", "G", "cluster", "margin", "random"])
def test_every_method_gives_a_batch(method):
    X, y, _ = classes()
    assert_sound(askwise.pick(X, y, 60, "linear", method=method, pending=[60, 61]), range(62, 400), 60)


@pytest.mark.parametrize("problem", [numbers, classes])
def test_the_default_model_can_be_half_sampled(problem):
    X, y, _ = problem(100, 24)
    assert_sound(askwise.pick(X, y, 8, method="halves"), range(24, 100), 8)


def test_picks_teach_more_than_random_ones():
    errors = {"localised": [], "random": []}
    for seed in range(3):
        X, y, truth = numbers(1_500, 30, seed)
        for method, record in errors.items():
            rows = askwise.pick(X[:1_000], y[:1_000], 40, method=method).rows
            told = np.where(np.isin(np.arange(1_500), rows), truth, y)
            record.append(rmse(askwise.fit(X, told).predict(X[1_000:]), truth[1_000:]))
    assert np.mean(errors["localised"]) < 0.85 * np.mean(errors["random"])


@pytest.mark.parametrize("y", [[], [1.5], [2.0] * 30, ["a"] * 30, [0.1, 0.7, 0.3], ["a"] * 9 + ["b"]])
@pytest.mark.parametrize("model", [None, "forest"])
def test_with_little_to_learn_from_the_batch_is_spread_out(rng, y, model):
    X = rng.uniform(size=(500, 2))
    batch = askwise.pick(X, [*y, *[None] * (500 - len(y))], 12, model)
    assert_sound(batch, range(len(y), 500), 12)
    by_chance = [pdist(X[rng.choice(500, 12, replace=False)]).min() for _ in range(100)]
    assert pdist(X[batch.rows]).min() > np.quantile(by_chance, 0.75)


def test_a_region_without_labels_is_visited(rng):
    X = np.vstack([rng.normal(size=(400, 4)), rng.normal(size=(60, 4)) + 8])
    assert (askwise.pick(X, hide(surface(X), 100), 10, "forest").rows >= 400).any()


def test_every_distinct_row_comes_before_any_copy(rng):
    kinds = np.arange(100) % 5
    batch = askwise.pick(rng.normal(size=(5, 3))[kinds], None, 12)
    assert sorted(kinds[batch.rows[:5]]) == sorted(kinds[batch.rows[5:10]]) == [0, 1, 2, 3, 4]
    assert "repeat" in batch.notes[-1]


def test_pending_rows_hold_back_their_near_twins(rng):
    X, y, _ = numbers(300)
    first = askwise.pick(X, y, 8).rows
    twins = np.vstack([X, X[first] + 1e-3]), np.append(y, [np.nan] * 8)
    assert askwise.pick(*twins, 8, pending=first).rows.max() < 300
    assert (askwise.pick(*twins, 8, exclude=first).rows >= 300).sum() >= 3
    learner = askwise.fit(X, y)
    assert learner.pick(twins[0][60:], 8, pending=X[first] + 2e-3).rows.max() < 240


def test_a_batch_larger_than_the_pool_is_all_that_is_left():
    X, y, truth = numbers(70)
    batch = askwise.pick(X, y, 96)
    assert_sound(batch, range(60, 70), 10)
    assert "Only 10 candidates" in batch.notes[-1]
    with pytest.raises(askwise.InputError, match="no candidates"):
        askwise.pick(X, truth, 5)


def test_a_large_pool_is_screened_and_a_batch_can_exceed_the_rank():
    X, y, _ = numbers(30_000)
    assert_sound(askwise.pick(X, y, 600), range(60, 30_000), 600)


@pytest.mark.parametrize("model", [None, "linear"])
@pytest.mark.parametrize("skew", [lambda y: y, lambda y: np.exp(y / 2), lambda y: 10**y])
def test_the_targets_units_do_not_change_the_batch(model, skew):
    X, y, _ = numbers()
    batches = {tuple(askwise.pick(X, told, 16, model).rows) for told in (skew(y), skew(y) * 1e6, skew(y) + 1e6)}
    assert len(batches) == 1


@pytest.mark.parametrize("problem", ["numbers", "classes"])
def test_the_batch_depends_on_neither_the_process_nor_the_workers(problem, pytestconfig):
    code = f"import askwise, samples; print(askwise.pick(*samples.{problem}(6_000)[:2], 16, workers=3).rows.tolist())"
    other = subprocess.run(
        [sys.executable, "-c", code], cwd=pytestconfig.rootpath / "tests", capture_output=True, text=True
    )
    X, y, _ = globals()[problem](6_000)
    assert other.stdout.strip() == str(askwise.pick(X, y, 16, workers=1).rows.tolist())


def test_a_skewed_target_does_as_well_as_its_logarithm():
    X, y, truth = numbers(labels=150)
    learner = askwise.fit(X, 10**y)
    assert "modelled as log(y" in learner.notes[0]
    assert rmse(np.log10(learner.predict(X)), truth) < 1.15 * rmse(askwise.fit(X, y).predict(X), truth)


def test_opposite_and_distant_targets_neither_cancel_nor_drown():
    X, y, _ = numbers()
    other = hide(np.abs(X[:, 3]), 30)
    alone, opposed = (askwise.pick(X, told, 16, "gp").rows for told in (y, np.column_stack([y, -y])))
    assert len(set(alone) & set(opposed)) >= 14
    small, large = (askwise.pick(X, np.column_stack([y, unit * other]), 16, "gp") for unit in (1e-3, 1e3))
    assert small.rows.tolist() == large.rows.tolist() != alone.tolist()
    assert small.prediction.shape == (16, 2)


def test_rows_that_lack_one_target_are_candidates_once_no_others_are():
    X, y, truth = numbers(100)
    batch = askwise.pick(X, {"cheap": truth, "dear": y}, 8, "gp")
    assert_sound(batch, range(60, 100), 8)
    assert batch.gain.min() > 0


@pytest.mark.parametrize("model", [None, "forest"])
def test_intervals_hold_their_share_after_picked_rounds(rng, model):
    X = rng.normal(size=(3_000, 4))
    truth = surface(X) + rng.normal(size=3_000) * np.where(X[:, 3] > 0, 0.8, 0.2)
    y = hide(truth, 100)
    for _ in range(2):
        rows = askwise.pick(X[:2_000], y[:2_000], 100, model).rows
        y[rows] = truth[rows]
    learner = askwise.fit(X[:2_000], y[:2_000], model)
    low, high = learner.predict_interval(X[2_000:])
    assert 0.84 < np.mean((low <= truth[2_000:]) & (truth[2_000:] <= high)) < 0.97
    assert learner.errors()[0].value == pytest.approx(rmse(learner.predict(X[2_000:]), truth[2_000:]), rel=0.3)


def test_the_error_estimate_allows_for_picked_labels_being_hard():
    X, y, truth = classes(3_000, 80)
    for _ in range(3):
        rows = askwise.pick(X, y, 60).rows
        y[rows] = truth[rows]
    learner, rest = askwise.fit(X, y), pd.isna(y)
    real = np.mean(learner.predict(X[rest]) != truth[rest])
    estimate, on_picked_rows = learner.errors()[0].value, askwise.fit(X[~rest], y[~rest]).errors()[0].value
    assert real / 2 < estimate < 3 * real
    assert on_picked_rows > 1.5 * estimate
    probabilities = learner.predict_proba(X[rest])
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (learner.classes[probabilities.argmax(axis=1)] == learner.predict(X[rest])).all()


def test_replicates_do_not_flatter_the_error_estimate(rng):
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    (error,) = askwise.fit(np.tile(X, (4, 1)), np.tile(y, 4)).errors()
    assert error.value > 0.85 * y.std()
    near = np.tile(X, (4, 1)) + rng.normal(size=(240, 3)) / 100
    assert askwise.fit(near, np.tile(y, 4), groups=np.arange(240) % 60).errors()[0].value > 0.85 * y.std()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("classify", [False, True])
def test_pure_noise_promises_nothing(seed, classify):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=400)
    (outlook,) = askwise.pick(rng.normal(size=(400, 10)), hide(y > 0 if classify else y, 150), 8).outlooks
    assert not outlook.error.informative
    assert outlook.stop
    assert outlook.expected_error(1_000) == outlook.error.value


def test_the_outlook_says_go_on_while_the_error_falls_and_stop_at_the_noise(rng):
    (early,) = askwise.fit(*numbers(labels=100)[:2]).outlooks()
    X = rng.normal(size=(600, 2))
    (late,) = askwise.fit(X, X[:, 0] + rng.normal(size=600) / 2).outlooks()
    assert (early.stop, late.stop) == (False, True)
    assert early.expected_error(early.labels_for(0.2)) == pytest.approx(0.8 * early.error.value)


def test_predictions_and_embeddings_are_enough(rng):
    X = rng.normal(size=(1_000, 300))
    probability = 1 / (1 + np.exp(-6 * X[:, 0]))
    for labels in 0, 40:
        y = hide((X[:, 0] > 0) * 1.0, labels) if labels else None
        batch = askwise.pick(X, y, 20, predictions=np.column_stack([1 - probability, probability]))
        assert np.abs(X[batch.rows, 0]).mean() < 0.15
    X, y, truth = numbers(labels=100)
    wrong = X[:, 0] > 1
    assert wrong[askwise.pick(X, y, 10, predictions=truth + 5 * wrong).rows].mean() > 0.5


def test_frames_need_no_preparation(rng):
    size = 6_000
    frame = pd.DataFrame(
        {
            "row": np.arange(size),
            "name": [f"item {number}" for number in range(size)],
            "size": np.where(rng.random(size) < 0.1, np.nan, rng.normal(size=size)),
            "ratio": np.where(rng.random(size) < 0.05, np.inf, rng.normal(size=size)),
            "shop": rng.integers(3_000, size=size).astype(str).astype(object) + "x",
            "kind": pd.Categorical(rng.choice(["a", "b", None], size)),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=size), "D"),
            "open": pd.array(rng.choice([True, False, None], size), dtype="boolean"),
            "site": "north",
            "operator": hide(rng.choice(["x", "y"], size).astype(object), 150),
        }
    ).set_axis(rng.permutation(size))
    truth = (frame["size"].fillna(0) + 2 * (frame["kind"] == "a")).to_numpy()
    learner = askwise.fit(frame, pd.Series(hide(truth, 150), frame.index))
    assert {column.name: column.role for column in learner.columns if not column.kind} == {
        "row": "identifier",
        "name": "identifier",
        "site": "constant",
        "operator": "filled only where the target is",
    }
    assert "row (identifier)" in learner.notes[0]
    assert rmse(learner.predict(frame), truth) < 0.25
    assert np.isfinite(learner.predict(frame[:5].assign(kind="unseen", shop=None))).all()
    with pytest.raises(askwise.InputError, match="'size'"):
        learner.predict(frame.drop(columns="size"))


def test_a_column_that_is_constant_among_the_labels_can_matter_to_later_candidates():
    X, _, truth = numbers(40)
    seen = pl.DataFrame(X).with_columns(site=pl.lit("north"))
    batch = askwise.fit(seen, truth, "gp").pick(pl.concat([seen, seen.with_columns(site=pl.lit("south"))]), 5)
    assert batch.rows.min() >= 40


def test_pandas_polars_and_arrays_give_one_batch():
    X, y, _ = numbers()
    X.flags.writeable = y.flags.writeable = False
    forms = [
        (X, y),
        (pd.DataFrame(X), pd.Series(y)),
        (pl.DataFrame(X), pl.Series(y).fill_nan(None)),
        (X.tolist(), list(y)),
    ]
    assert len({tuple(askwise.pick(*form, 8, "gp").rows) for form in forms}) == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_few_telling_columns_are_found_among_thousands(rng, form):
    X = rng.normal(size=(400, 2_000)) * (rng.random((400, 2_000)) < 0.5)
    truth = X[:, 7] - X[:, 1_500]
    assert rmse(askwise.fit(form(X), hide(truth, 200)).predict(form(X))[200:], truth[200:]) < 0.5 * truth.std()


@pytest.mark.parametrize("names", [[False, True], [3, 7], ["no", "yes"]])
def test_classes_come_back_as_they_were_given(names):
    X, _, values = numbers(80)
    y = [names[int(value > 0.5)] for value in values]
    predictions = askwise.fit(X, [*y[:60], *[None] * 20], "gp").predict(X).tolist()
    assert {(type(name), name) for name in predictions} == {(type(name), name) for name in names}


def test_sample_weights_silence_rows():
    X, _, truth = numbers(200)
    bad = np.arange(200) % 2 == 0
    learner = askwise.fit(X, truth + 50 * bad, sample_weight=~bad)
    assert rmse(learner.predict(X), truth) < 0.5


def test_a_class_whose_only_label_has_no_weight_is_never_predicted():
    X, y, _ = classes()
    y[0] = "absent"
    assert "absent" not in askwise.fit(X, y, sample_weight=np.arange(400) > 0).predict(X)


def test_a_learner_survives_pickling():
    X, y, _ = numbers()
    learner = askwise.fit(X, y)
    assert np.array_equal(pickle.loads(pickle.dumps(learner)).predict(X), learner.predict(X))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"y": [1.0, 2.0]}, "400 rows and y has 2"),
        ({"y": hide(np.arange(400) % 4, 60)}, "--task"),
        ({"y": ["oil", *np.arange(59) / 7, *[None] * 340]}, "'oil' in data row 1"),
        ({"y": [np.inf, *np.arange(59) / 7, *[np.nan] * 340]}, "inf in data row 1"),
        ({"n": 0}, "whole number"),
        ({"method": "best"}, "localised"),
        ({"method": "margin"}, "need classes"),
        ({"model": "svm"}, "forest"),
        ({"pending": [400]}, "positions"),
        ({"predictions": np.zeros(3), "model": None}, "400 rows"),
        ({"sample_weight": -np.ones(400)}, "not negative"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_named(options, words):
    X, y, _ = numbers()
    with pytest.raises(askwise.InputError, match=words):
        askwise.pick(**{"X": X, "y": y, "n": 4, "model": "gp", **options})


def test_nothing_is_predicted_without_labels():
    X = numbers()[0]
    with pytest.raises(askwise.InputError, match="no labels"):
        askwise.fit(X, None).predict(X)


def test_one_row_may_be_given_alone():
    X, y, _ = numbers(60, labels=30)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(shop=list("uvw") * 20)
    own = make_pipeline(make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough"), Ridge())
    for learner in askwise.fit(frame, y, "linear"), askwise.fit(frame, y, own):
        for row in frame.iloc[7].to_dict(), frame.iloc[7]:
            np.testing.assert_allclose(learner.predict(row), learner.predict(frame)[7:8], rtol=1e-5)
        with pytest.raises(askwise.InputError, match="lack columns"):
            learner.predict({"a": 1.0, "shop": "u"})
        with pytest.raises(askwise.InputError, match="Give one row as a dict"):
            learner.predict("one text")
        with pytest.raises(askwise.InputError, match="not the rows themselves"):
            learner.pick(frame, 2, exclude=frame[:3])
    learner = askwise.fit(X, y, "linear")
    np.testing.assert_allclose(learner.predict(X[7].tolist()), learner.predict(X)[7:8], rtol=1e-5)


def test_one_text_is_a_row_unless_it_names_a_table():
    texts = [f"a {word} film of {year}" for year in range(1990, 2005) for word in ("lovely", "dreadful")]
    moods = ["good", "bad"] * 15
    for rows in texts, pl.DataFrame({"review": texts}):
        learner = askwise.fit(rows, moods, "linear")
        assert learner.predict("was it dreadful? " * 50).tolist() == ["bad"]
        with pytest.raises(askwise.InputError, match=r"reviews\.csv"):
            learner.predict("reviews.csv")


def test_a_learner_takes_excluded_and_pending_rows_by_position():
    X, y, _ = numbers(90, labels=30)
    learner, pool = askwise.fit(X, y, "linear"), X[30:]
    first = learner.pick(pool, 4).rows
    for rows in first, np.isin(np.arange(60), first):
        assert not set(learner.pick(pool, 4, exclude=rows).rows) & set(first)
        assert (30 + learner.pick(pool, 4, pending=rows).rows).tolist() == askwise.pick(
            X, y, 4, "linear", pending=30 + first
        ).rows.tolist()
