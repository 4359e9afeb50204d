import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import classes, numbers, surface
from scipy import sparse
from scipy.special import ndtr, softmax
from sklearn.utils.estimator_checks import parametrize_with_checks

import askwise
from askwise import KalmanClassifier, KalmanRegressor
from askwise.surrogates.kalman.built_in import BuiltIn
from askwise.surrogates.kalman.delayed import MOST_INFLATION, Delayed
from askwise.surrogates.kalman.filter import Filter, measured, positive
from askwise.surrogates.kalman.forms import GROUPINGS, BlockDiagonal, LowRank, group_weights

RAW = {"standardise": False, "rehearse": 0}


def matrix_of(kalman, count, dtype=float):
    return kalman.prior * np.asarray(kalman.form.times(np.eye(count, dtype=dtype)), dtype=float)


def literal(P, w, H, errors, noise, forgetting=1.0, same_group=1):
    gain = P @ H.T @ np.linalg.inv(H @ P @ H.T + noise * np.eye(len(H)))
    return (P - gain @ H @ P) * same_group / forgetting, w + gain @ errors


def gradient(function, weights):
    def at(shift):
        return function(weights + shift)

    return np.array([(at(1e-6 * unit) - at(-1e-6 * unit)) / 2e-6 for unit in np.eye(len(weights))]).T


def outputs_by_weights(network, x):
    network = copy.deepcopy(network)

    def outputs(weights):
        network.weights[:] = weights
        return network.outputs(x[None])[0]

    return outputs


@parametrize_with_checks([KalmanRegressor(), KalmanClassifier(hidden=(8,)), KalmanRegressor(()), KalmanClassifier(())])
def test_the_estimators_follow_scikit_learn(estimator, check):
    check(estimator)


@given(st.integers(1, 40), st.integers(1, 3), st.integers(1, 6), st.sampled_from([1.0, 0.97]), st.booleans())
def test_the_fast_filter_equals_the_literal_one(count, outputs, groups, forgetting, on_torch):
    rng, wrap = np.random.default_rng(count), torch.asarray if on_torch else np.asarray
    members = rng.integers(groups, size=count)
    weights, P, w = wrap(np.zeros(count)), 2 * np.eye(count), np.zeros(count)
    kalman = Filter(BlockDiagonal(weights, members if groups > 1 else None), 2.0, forgetting)
    for _ in range(60):
        H, errors = rng.normal(size=(outputs, count)), rng.normal(size=outputs)
        kalman.step(weights, wrap(H), measured(errors, 0.5))
        P, w = literal(P, w, H, errors, 0.5, forgetting, members[:, None] == members)
    np.testing.assert_allclose(weights, w, atol=1e-8)
    np.testing.assert_allclose(2 * kalman.form.times(wrap(np.eye(count))), P, atol=1e-8)
    root = np.asarray(kalman.form.root_times(wrap(np.eye(count))))
    np.testing.assert_allclose(2 * root.T @ root, P, atol=1e-8)


@pytest.mark.parametrize(("count", "steps"), [(1_100, 40), (1_100, 420), (600, 100)])
def test_a_large_filter_in_single_precision_equals_it_before_and_after_folding(rng, count, steps):
    weights, H, errors = np.zeros(count, np.float32), rng.normal(size=(steps, count)) / 10, rng.normal(size=steps)
    kalman = Filter(BlockDiagonal(weights))
    for h, error in zip(H, errors, strict=True):
        kalman.step(weights, h[None].astype(np.float32), measured(np.array([error - h @ weights]), 1.0))
    P = np.linalg.inv(np.eye(count) + H.T @ H)
    np.testing.assert_allclose(matrix_of(kalman, count, np.float32), P, atol=1e-4)
    np.testing.assert_allclose(weights, P @ H.T @ errors, atol=1e-3)
    root = kalman.form.root_times(np.eye(count, dtype=np.float32))
    np.testing.assert_allclose(root.T @ root, P, atol=1e-4)


@pytest.mark.parametrize("wrap", [np.asarray, torch.asarray])
def test_low_rank_is_exact_within_its_rank_and_keeps_the_informations_diagonal_beyond(rng, wrap):
    weights, H = wrap(np.zeros(20)), rng.normal(size=(50, 20))
    kalman = Filter(LowRank(weights, rank=4))
    for step, h in enumerate(H, start=1):
        kalman.step(weights, wrap(h[None]), measured(np.ones(1), 1.0))
        information = np.linalg.inv(np.asarray(kalman.form.times(wrap(np.eye(20)))))
        exact = np.eye(20) + H[:step].T @ H[:step]
        np.testing.assert_allclose(*((information, exact) if step < 8 else map(np.diag, (information, exact))), 1e-7)
    root = np.asarray(kalman.form.root_times(wrap(np.eye(20))))
    np.testing.assert_allclose(root.T @ root, np.linalg.inv(information), atol=1e-9)


@pytest.mark.parametrize(
    ("grouping", "sizes"),
    [("layer", [10, 16]), ("node", [4] * 4 + [5] * 2), ("output-node", [5, 5, 16]), ("weight", [1] * 26)],
)
def test_the_decoupled_forms_group_the_weights_as_named(grouping, sizes):
    assert sorted(np.bincount(group_weights(grouping, *BuiltIn([3, 4, 2], 0).places()))) == sizes


@pytest.mark.parametrize("classify", [True, False])
def test_the_compressed_update_is_the_papers_algorithm(rng, classify):
    X = rng.normal(size=(40, 3))
    y = rng.integers(3, size=40) if classify else rng.normal(size=(40, 3))
    network = BuiltIn([3, 4, 3], seed=0)
    w, P = network.weights.copy(), np.eye(len(network.weights))
    forgetting, nu = (0.988, 0.9937) if classify else (0.9987, 0.98)
    for x, label in zip(X, y, strict=True):
        h = outputs_by_weights(network, x)
        predict = (lambda weights, h=h: softmax(h(weights))) if classify else h
        errors = (np.eye(3)[label] if classify else label) - predict(w)
        H = np.where(errors >= 0, 1, -1) @ gradient(predict, w) / 3
        K = P @ H
        a = 1 / (forgetting + H @ K)
        P, w = (P - a * np.outer(K, K)) / forgetting, w + a * K * np.abs(errors).mean()
        forgetting = forgetting * nu + 1 - nu
    model = (KalmanClassifier if classify else KalmanRegressor)((4,), update="compressed", **RAW).fit(X, y)
    np.testing.assert_allclose(model.trainer_.network.weights, w, atol=1e-6)
    np.testing.assert_allclose(matrix_of(model.trainer_.filter, len(w)), P, atol=1e-6)


def test_a_comparison_of_classes_gives_the_posteriors_mean_and_variance():
    grid = np.linspace(-15, 15, 20_001)
    density = np.exp(-((grid + 1) ** 2) / 8) * (0.02 + ndtr(grid / 3**0.5))
    mean = np.average(grid, weights=density)
    step, whitening = positive(np.array([-1.0]), 3.0, 0.02)(np.array([[4.0]]))
    assert -1 + 4 * step[0] == pytest.approx(mean)
    assert 4 - (4 * whitening[0, 0]) ** 2 == pytest.approx(np.average((grid - mean) ** 2, weights=density))


def test_theorem_2_p_is_the_inverse_of_recursive_least_squares(rng):
    X, y = rng.normal(size=(80, 4)), rng.normal(size=80)
    model = KalmanRegressor((), update="compressed", forgetting=(0.95, 0.97), **RAW).partial_fit(X, y)
    H, factors = np.column_stack([X, np.ones(80)]), 1 - 0.05 * 0.97 ** np.arange(80)
    weights = np.cumprod(factors[::-1])[::-1] / factors
    P = np.linalg.inv(np.eye(5) * factors.prod() + H.T * weights @ H)
    np.testing.assert_allclose(matrix_of(model.trainer_.filter, 5), P, atol=1e-10)
    np.testing.assert_allclose(model.predict(X), H @ P @ (H.T * weights) @ y, atol=1e-9)


def test_theorem_3_p_is_the_inverse_fisher_information(rng):
    X = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3))
    H, noise = np.column_stack([X, np.ones(300)]), 0.25
    model = KalmanRegressor((), noise=noise, prior=1e6, **RAW).fit(X, X[:, 0] + rng.normal(0, 0.5, 300))
    inverse_fisher = np.linalg.inv(H.T @ H / noise)
    np.testing.assert_allclose(matrix_of(model.trainer_.filter, 4), inverse_fisher, rtol=1e-3, atol=1e-8)
    np.testing.assert_allclose(model.covariance(X[:9]).dense(), H[:9] @ inverse_fisher @ H[:9].T, atol=1e-5)


def test_theorem_1_p_shrinks_as_one_over_t(rng):
    weights = np.zeros(4)
    kalman = Filter(BlockDiagonal(weights), 1.0, 0.988, 0.9937)
    for t in range(1, 8_001):
        kalman.step(weights, rng.normal(0, 2, (1, 4)), measured(np.zeros(1), kalman.forgetting))
        if t in (4_000, 8_000):
            np.testing.assert_allclose(matrix_of(kalman, 4) * 4 * t, np.eye(4), atol=0.12)


@pytest.mark.parametrize(
    ("form", "dtype", "steps"),
    [
        ("exact", np.float32, 100_000),
        ("exact", np.float64, 10_000),
        ("blocks", np.float32, 10_000),
        ("low-rank", np.float32, 10_000),
    ],
)
def test_constant_inputs_and_forgetting_leave_p_finite_and_positive(rng, form, dtype, steps):
    weights, h = np.zeros(24, dtype), rng.normal(size=(1, 24)).astype(dtype)
    forms = {"exact": BlockDiagonal(weights), "blocks": BlockDiagonal(weights, np.arange(24) % 3)}
    kalman = Filter(forms.get(form, LowRank(weights, 4)), 1.0, 0.98)
    for _ in range(steps):
        kalman.step(weights, h, measured(3.0 - h @ weights, 0.98))
    spectrum = np.linalg.eigvalsh(matrix_of(kalman, 24, dtype))
    assert 0 < spectrum[0] < spectrum[-1] < 10 * MOST_INFLATION
    assert h @ weights == pytest.approx(3, abs=1e-3)


def test_forgetting_follows_a_target_that_changes_even_beside_a_constant_column(rng):
    X = np.column_stack([rng.normal(size=3_000), np.ones(3_000)])
    y = np.where(np.arange(3_000) < 2_700, 1, -1) * X[:, 0] + rng.normal(0, 0.1, 3_000)
    assert KalmanRegressor((), forgetting=0.97).partial_fit(X, y).predict([[1, 1]]) == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("form", ["exact", *GROUPINGS, "low-rank"])
def test_every_form_learns(form):
    X, _, y = numbers(700)
    assert KalmanRegressor(form=form).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.7
    X, _, y = classes(700)
    assert KalmanClassifier(form=form).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.75


def test_the_form_follows_the_size_and_the_memory_limit(rng):
    X, y = rng.normal(size=(3, 500)), [0, 1, 2]
    assert KalmanClassifier(()).fit(X, y).form_ == "exact"
    assert KalmanClassifier((), memory_mb=1).fit(X, y).form_ == "low-rank"
    assert KalmanClassifier((), classes=range(10)).fit(X, y).form_ == "node"
    assert KalmanClassifier().fit(X, y).form_ == "low-rank"
    with pytest.raises(askwise.TooLargeError, match="memory_mb"):
        KalmanClassifier(form="exact").fit(X, y)


@pytest.mark.parametrize("update", ["uncompressed", "compressed"])
def test_units_and_offsets_do_not_matter(update):
    X, _, y = numbers(60)
    plain = KalmanRegressor((8,), update=update).partial_fit(X, y).predict(X)
    Z = X * [1e-6, 1, 1e3, 1e9] + [0, 1e6, 0, 1e12]
    moved = KalmanRegressor((8,), update=update).partial_fit(Z, 1e6 * y + 1e9).predict(Z)
    np.testing.assert_allclose((moved - 1e9) / 1e6, plain, atol=0.02)


def test_outputs_far_apart_in_scale_are_each_learned_with_honest_intervals(rng):
    X = rng.uniform(-2, 2, (1_600, 4))
    Y = np.column_stack([surface(X), X[:, 3] ** 2]) + rng.normal(0, 0.1, (1_600, 2))
    Y *= [1e-3, 1e4]
    model = KalmanRegressor().partial_fit(X[:600], Y[:600])
    values, deviations = model.predict(X[600:], return_std=True)
    low, high = model.predict_interval(X[600:])
    assert np.all(np.std(values - Y[600:], axis=0) < 0.15 * Y.std(axis=0))
    np.testing.assert_allclose(np.std((values - Y[600:]) / deviations, axis=0), 1, atol=0.25)
    np.testing.assert_allclose(np.mean((low <= Y[600:]) & (Y[600:] <= high), axis=0), 0.9, atol=0.07)


@pytest.mark.parametrize("settings", [{}, {"hidden": ()}, {"rehearse": 20, "memory_mb": 0.002, "hidden": ()}])
def test_classes_may_first_appear_mid_stream(rng, settings):
    centres = {"m": [0, 0], "z": [5, 0], "a": [0, 5]}
    y = np.concatenate([["m"] * 30, rng.choice(["m", "z"], 150), rng.choice(list(centres), 150)])
    X = np.array([centres[label] for label in y]) + rng.normal(size=(len(y), 2))
    model = KalmanClassifier(**settings)
    for place in range(len(y)):
        model.partial_fit(X[[place]], y[[place]])
    assert model.classes_.tolist() == ["a", "m", "z"]
    assert model.predict_proba(list(centres.values())).argmax(axis=1).tolist() == [1, 2, 0]


def test_rows_may_come_in_any_portions_sparse_or_with_gaps_and_a_copy_goes_on_alike():
    X, _, y = numbers(90)
    X[::7, 1] = np.nan
    whole, parts = KalmanRegressor().partial_fit(X, y), KalmanRegressor().partial_fit(X[:41], y[:41])
    parts = pickle.loads(pickle.dumps(parts)).partial_fit(sparse.csr_array(X[41:]), y[41:])
    np.testing.assert_allclose(parts.predict(X), whole.predict(X))


def test_a_sketch_of_a_large_covariance_keeps_the_variances_and_its_basis():
    X, _, y = numbers(200)
    model = KalmanRegressor().fit(X[:100], y[:100])
    exact, sketch = model.covariance(X), model.covariance(X, rank=200)
    unit = model.trainer_.targets.spread
    assert sketch.rank == 200 < exact.rank
    np.testing.assert_allclose(exact.variance(), model.trainer_.output_variances(X)[:, 0] * unit**2, 1e-6)
    np.testing.assert_allclose(sketch.variance(), exact.variance(), rtol=0.4)
    np.testing.assert_allclose(model.covariance(X[150:], rank=200).factor, sketch.factor[150:], atol=1e-9)


@pytest.mark.parametrize("model", [None, KalmanRegressor()])
def test_picks_from_p_go_where_there_are_no_labels_and_need_no_half_samples(rng, model, monkeypatch):
    monkeypatch.setattr("askwise.HalfSample.covariance", None)
    X = rng.uniform(-3, 3, (500, 2))
    y = np.where((X[:, 0] < 0) & (rng.random(500) < 0.4), np.sin(X[:, 0]) + X[:, 1], np.nan)
    batch = askwise.pick(X, y, 12, model=model, method="kalman")
    assert np.mean(X[batch.rows, 0] > 0) > 0.8
    assert not set(batch.rows) & set(askwise.pick(X, y, 12, model=model, method="kalman", pending=batch.rows).rows)


def test_picks_from_p_serve_classes_and_several_targets():
    X, y, _ = classes()
    _, values, _ = numbers()
    assert len(set(askwise.pick(X, y, 20, method="kalman").rows)) == 20
    both = [askwise.pick(X, {"a": y, "b": unit * values}, 8, method="kalman").rows for unit in (1, 1e6)]
    assert both[0].tolist() == both[1].tolist()


@pytest.mark.parametrize(
    "settings", [{"form": "dense"}, {"update": "fast"}, {"hidden": (0,)}, {"forgetting": 2}, {"prior": -1}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(askwise.InputError):
        KalmanRegressor(**settings).fit([[0.0], [1.0]], [0, 1])


def test_a_huge_covariance_skips_zeros_and_stays_exact_even_if_stored_as_a_triangle(rng, monkeypatch):
    monkeypatch.setattr("askwise.design.blas._SHARED_SIZE", 600)
    size = 1_600
    form, P = Delayed(1, size, np.zeros(1)), np.eye(size)
    h = rng.normal(size=(1, 1, size)) * (np.arange(size) % 100 < 20)
    for count in 520, 60, 30:
        form.subtract(U := rng.normal(size=(1, count, size)) / 200)
        P -= U[0].T @ U[0]
        assert form.times(h) == pytest.approx(h @ P)
    form.base = np.tril(form.base)
    assert pickle.loads(pickle.dumps(form)).times(h) == pytest.approx(h @ P)


def test_a_logistic_model_with_many_columns_learns_how_rare_a_class_is(rng):
    X, y = rng.normal(size=(900, 400)), (rng.random(900) < 0.1).astype(int)
    assert askwise.KalmanClassifier(()).fit(X[:400], y[:400]).predict_proba(X[400:])[:, 1].mean() < 0.25
