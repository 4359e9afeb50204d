import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import classes, hide, numbers
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline

import askwise
from askwise import half_sample
from askwise.surrogates.ensemble import Ensemble


def linear_problem(rng, rows, noise=2.0):
    X = rng.normal(size=(rows, 3))
    return X, X @ [1, -2, 0.5] + noise * rng.normal(size=rows)


@given(st.sampled_from([4, 12, 20, 48]), st.integers(0, 1000))
def test_the_variance_of_a_mean_is_exactly_s2_over_n(rows, seed):
    y = np.random.default_rng(seed).normal(size=rows)
    halves = half_sample(DummyRegressor(), np.ones((rows, 1)), y, shards=rows)
    assert halves.covariance(np.ones((1, 1))).variance() == pytest.approx(y.var(ddof=1) / rows)


@pytest.mark.parametrize("options", [{}, {"design": "random"}, {"retain": 0.75}, {"retain": 0.25}])
def test_the_covariance_matches_the_closed_form_of_least_squares(rng, options):
    Z, errors, noises = rng.normal(size=(6, 3)), [], []
    with_one = np.column_stack([np.ones(6), Z])
    for seed in range(40):
        X, y = linear_problem(rng, 1_920)
        design = np.column_stack([np.ones(len(X)), X])
        exact = 4 * with_one @ np.linalg.inv(design.T @ design) @ with_one.T
        covariance = half_sample(LinearRegression(), X, y, seed=seed, **options).covariance(Z)
        errors.append((covariance.dense() - exact) / np.sqrt(np.outer(exact.diagonal(), exact.diagonal())))
        noises.append(covariance.noise[0, 0])
    assert np.abs(np.mean(errors, axis=0)).max() < 0.12
    assert np.mean(noises) == pytest.approx(4, rel=0.03)


@pytest.mark.parametrize(
    "model",
    [Ridge(3.0), Ridge(fit_intercept=False), LinearRegression(), RidgeClassifier(), askwise.NetworkRegressor(0)],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_fast_paths_equal_plain_fits(rng, model, weighted, monkeypatch):
    X, _, y = (classes if isinstance(model, RidgeClassifier) else numbers)(96)
    is_network = isinstance(model, askwise.NetworkRegressor)
    X, options = X + 1e3, {"shards": 4, "sample_weight": rng.uniform(0.5, 2, 96) if weighted else None}
    plain = half_sample(make_pipeline(model), X, y, **options)
    monkeypatch.setattr(type(model), "fit", None)
    fast = half_sample(model, X, y, **options)
    if is_network:
        # Stacked halves share one scaling and draw their rows in another order, so they agree only in kind.
        assert np.corrcoef(fast.held_out, plain.held_out)[0, 1] > 0.98
        assert fast.noise == pytest.approx(plain.noise, rel=0.5)
    else:
        assert fast.contrasts(X) == pytest.approx(plain.contrasts(X), abs=1e-6)
        assert fast.held_out == pytest.approx(plain.held_out, abs=1e-6)


def test_collinear_columns_go_to_the_models_own_solver(rng):
    X, y = linear_problem(rng, 96)
    doubled = np.hstack([X, X])
    expected = half_sample(LinearRegression(), X, y, 8).contrasts(X)
    assert half_sample(LinearRegression(), doubled, y, 8).contrasts(doubled) == pytest.approx(expected)


class Memory:
    """Predicts one for the rows that it was fitted on, and zero for others."""

    def __init__(self, X, y):
        self.seen = X[:, 0]

    def predict(self, X):
        return np.isin(X[:, 0], self.seen) * 1.0


def test_held_out_predictions_come_only_from_fits_that_did_not_see_the_row(rng):
    X, y = linear_problem(rng, 50)
    halves = half_sample(lambda X, y: Memory(X, y), X, y, 12)
    assert not halves.held_out.any()
    assert halves.moments(X)[0] == pytest.approx(0.5)


def test_shards_are_shuffled_even_and_stratified(rng):
    y = np.repeat(["a", "b", "c"], [64, 24, 8])
    shards = half_sample(LogisticRegression(), rng.normal(size=(96, 2)), y, 8).shard_of_row
    assert [np.bincount(shards[y == name]).tolist() for name in "abc"] == [[8] * 8, [3] * 8, [1] * 8]
    assert np.any(shards[:8] != shards[8:16])


def test_a_group_stays_in_one_shard(rng):
    X, y = linear_problem(rng, 200)
    groups = rng.integers(30, size=200)
    halves = half_sample(Ridge(), X, y, groups=groups)
    assert halves.shards == 28
    by_two_columns = half_sample(Ridge(), X, y, groups=np.column_stack(divmod(groups, 6)))
    assert np.array_equal(by_two_columns.shard_of_row, halves.shard_of_row)
    assert len(set(zip(groups, halves.shard_of_row, strict=True))) == 30


@pytest.mark.parametrize(
    ("rows", "options", "shards"),
    [
        (3, {}, 2),
        (21, {"shards": 48}, 20),
        (400, {}, 48),
        (400, {"precision": 0.2}, 48),
        (400, {"precision": 0.1}, 192),
    ],
)
def test_the_number_of_shards_follows_the_labels_or_the_precision(rng, rows, options, shards):
    assert half_sample(Ridge(), *linear_problem(rng, rows), **options).shards == shards


def test_opposite_targets_on_distant_scales_count_alike(rng):
    X, y = linear_problem(rng, 200)
    one = half_sample(Ridge(), X, y).covariance(X)
    both = half_sample(Ridge(), X, np.column_stack([y, -1000 * y])).covariance(X)
    assert both.variance() == pytest.approx(2 * one.variance() / y.var())


def test_a_target_measured_on_few_rows_still_counts(rng):
    X, y = linear_problem(rng, 200)
    sparse = np.where(np.arange(200) < 20, y, np.nan)
    blocks = half_sample(Ridge(), X, np.column_stack([y, sparse])).covariance(X).factor
    dense_variance, sparse_variance = (blocks**2).sum(axis=(0, 2))
    assert sparse_variance > 3 * dense_variance > 0


def test_many_classes_are_compressed_without_losing_variance(rng):
    X, y = rng.normal(size=(120, 3)), np.append(np.arange(119) % 7, 7)
    halves = half_sample(LogisticRegression(), X, y, 8)
    covariance = halves.covariance(X)
    assert covariance.outputs == 4
    assert covariance.variance() == pytest.approx((halves.contrasts(X) ** 2).mean(axis=2).sum(axis=1))


def test_halves_of_a_number_and_a_class_refit_only_the_model_that_was_asked_for(monkeypatch):
    X, y, _ = numbers(40, labels=8)
    targets, refitted, fit = {"y": y, "side": hide(np.array(["a", "b"] * 20, dtype=object), 8)}, set(), Ensemble.fit
    monkeypatch.setattr(
        Ensemble, "fit", lambda self, *data, **more: refitted.add(self.name) or fit(self, *data, **more)
    )
    rows = askwise.pick(X, targets, 4, "gp", method="halves", workers=1).rows
    assert len(set(rows) - set(range(8))) == 4
    assert refitted == {"gp"}
