import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import labelled, plain_greedy

import askwise
from askwise import Covariance, select
from askwise.core.executor import using_workers


@st.composite
def covariances(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.integers(6, 14)), draw(st.integers(1, 3))
    factor = rng.normal(size=(*shape, draw(st.integers(2, 6))))
    return Covariance(factor, rng.uniform(0.1, 2, shape), rng.uniform(0, 1, shape) * draw(st.booleans()))


def row_variances(V, outputs):
    return V.diagonal().reshape(-1, outputs).sum(axis=1)


@given(covariances(), st.sampled_from(["I", "G"]), st.sampled_from(["factor", "dense"]))
def test_both_algorithms_equal_the_plain_greedy(covariance, criterion, algorithm):
    objective = np.trace if criterion == "I" else lambda V: row_variances(V, covariance.outputs).max()
    rows, left = plain_greedy(covariance.dense(), covariance.noise, 5, objective)
    selection = select(covariance, 5, criterion, algorithm=algorithm)
    assert selection.rows.tolist() == rows
    assert selection.variance_left[-1] == pytest.approx(np.trace(left))


@given(covariances())
def test_each_gain_splits_into_the_rows_own_and_the_others(covariance):
    selection, V = select(covariance, 4), covariance.dense()
    assert selection.variance_before == pytest.approx(np.trace(V))
    for row, own, others in zip(selection.rows, selection.own_gain, selection.others_gain, strict=True):
        after = labelled(V, row, covariance.noise)
        removed = row_variances(V - after, covariance.outputs)
        assert (own, others) == pytest.approx((removed[row], removed.sum() - removed[row]))
        V = after


@given(covariances())
def test_weights_count_rows_as_often_as_they_say(covariance):
    weights = np.arange(len(covariance)) % 4 + 0.0
    rows, _ = plain_greedy(
        covariance.dense(), covariance.noise, 4, lambda V: weights @ row_variances(V, covariance.outputs)
    )
    assert select(covariance, 4, weights=weights).rows.tolist() == rows


@given(covariances(), st.sampled_from(["I", "G"]))
def test_rows_already_asked_for_continue_a_batch(covariance, criterion):
    whole = select(covariance, 5, criterion).rows
    assert select(covariance, 3, criterion, asked=whole[:2]).rows.tolist() == whole[2:].tolist()


def test_the_printed_update_of_algorithm_2_counts_a_label_twice(rng):
    factor = rng.normal(size=(40, 6))
    selection = select(Covariance(factor), 1)
    d, right = factor[selection.rows[0]], labelled(factor @ factor.T, selection.rows[0], np.ones((40, 1)))
    printed = factor @ (np.eye(6) - np.outer(d, d) / (1 + d @ d))
    assert Covariance(factor).after(selection.H).dense() == pytest.approx(right)
    assert np.trace(printed @ printed.T) < np.trace(right) - 1


def test_re_entry_through_h_equals_conditioning_on_the_earlier_batch(rng):
    first, second, third = (Covariance(rng.normal(size=(30, 5)), 0.5) for _ in range(3))
    earlier = select(first, 4)
    later = select(second, 4, H=earlier.H)
    assert later.rows.tolist() == select(second, 4, asked=first.take(earlier.rows)).rows.tolist()
    picked = np.vstack([first.factor[earlier.rows], second.factor[later.rows]])
    M = np.linalg.inv(np.eye(5) + picked.T @ picked / 0.5)
    assert third.after(later.H).dense() == pytest.approx(third.factor @ M @ third.factor.T)


@pytest.mark.parametrize("criterion", ["I", "G", np.trace])
def test_the_variance_can_be_averaged_over_other_rows(rng, criterion):
    factor, summary = rng.normal(size=(30, 5)), np.max if criterion == "G" else np.sum
    rows, _ = plain_greedy(factor @ factor.T, np.ones((30, 1)), 4, lambda V: summary(V.diagonal()[20:]), range(20))
    assert select(Covariance(factor[:20]), 4, criterion, over=Covariance(factor[20:])).rows.tolist() == rows


def test_any_function_of_v_can_be_the_criterion(rng):
    covariance = Covariance(rng.normal(size=(20, 4)))

    def largest_eigenvalue(V):
        return np.linalg.eigvalsh(V)[-1]

    rows, _ = plain_greedy(covariance.dense(), covariance.noise, 4, largest_eigenvalue)
    assert select(Covariance.from_dense(covariance.dense()), 4, largest_eigenvalue).rows.tolist() == rows


@pytest.mark.parametrize("exact", [True, False])
def test_the_cluster_rule_takes_the_most_uncertain_row_of_each_cluster(rng, exact):
    clusters = np.arange(200) % 5
    factor = 10 * np.eye(5)[clusters] + rng.normal(size=(200, 5)) / 3
    norms = np.linalg.norm(factor, axis=1)
    leaders = {np.where(clusters == cluster, norms, 0).argmax() for cluster in range(5)}
    assert set(select(Covariance(factor), 5, "cluster", exact=exact).rows) == leaders


@pytest.mark.parametrize("criterion", ["I", "G", "cluster"])
@pytest.mark.parametrize(("scale", "noise"), [(0.0, 0.0), (1.0, 0.0), (1.0, 1e-9), (1e-12, 1.0)])
@pytest.mark.parametrize("outputs", [1, 3])
def test_a_batch_beyond_the_rank_has_distinct_rows_and_finite_gains(rng, criterion, scale, noise, outputs):
    selection = select(Covariance(scale * rng.normal(size=(60, outputs, 2)), noise), 100, criterion)
    assert sorted(selection.rows) == list(range(60))
    assert np.isfinite([selection.gain, selection.own_gain, selection.variance_left]).all()


@pytest.mark.parametrize("exact", [True, False])
def test_ties_break_by_seed_and_not_by_position(exact):
    same = Covariance(np.ones((9_000, 2)))
    first, again, other = (select(same, 20, seed=seed, exact=exact).rows for seed in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()
    assert first.max() > 4_500


@pytest.mark.parametrize("exact", [True, False])
def test_units_do_not_change_the_batch(rng, exact):
    factor = rng.normal(size=(6_000, 6))
    batches = {tuple(select(Covariance(factor * unit, unit**2), 12, exact=exact).rows) for unit in (1e-12, 1, 1e12)}
    assert len(batches) == 1


@pytest.mark.parametrize("outputs", [1, 2])
def test_the_shortlist_leaves_almost_as_little_variance_as_exact_greedy(rng, outputs):
    inputs = rng.normal(size=(40_000, 4))
    factor = (np.tanh(inputs @ rng.normal(size=(4, 40)) + 1) @ rng.normal(size=(40, 24))).reshape(40_000, outputs, -1)
    covariance = Covariance(factor, Covariance(factor).variance().mean())
    fast, exact = (select(covariance, 64, exact=exact) for exact in (False, True))
    assert fast.variance_left[-1] <= 1.005 * exact.variance_left[-1]
    with using_workers(1):
        assert select(covariance, 64, exact=False).rows.tolist() == fast.rows.tolist()


def test_a_batch_longer_than_the_shortlist_is_still_filled(rng):
    assert len(set(select(Covariance(rng.normal(size=(6_000, 3))), 5_000, exact=False).rows)) == 5_000


@pytest.mark.parametrize("criterion", ["I", "G", "cluster"])
def test_a_large_pool_needs_no_square_matrix(rng, criterion):
    covariance = Covariance(rng.normal(size=(100_000, 8)))
    tracemalloc.start()
    select(covariance, 4, criterion)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * covariance.factor.nbytes


@pytest.mark.parametrize(
    "options", [{"algorithm": "dense"}, {"criterion": np.trace}, {"criterion": "cluster", "exact": True}]
)
def test_a_dense_matrix_too_large_is_refused_with_its_size(options):
    with pytest.raises(askwise.TooLargeError, match=r"200,000 x 200,000 matrix \(320.00 GB\)"):
        select(Covariance(np.ones((200_000, 2))), 4, **options)


@pytest.mark.parametrize(
    "options", [{}, {"exact": False}, {"criterion": "G"}, {"criterion": "cluster"}, {"algorithm": "dense"}]
)
@pytest.mark.parametrize("outputs", [1, 2])
def test_torch_tensors_give_the_same_batch_and_stay_tensors(rng, options, outputs):
    factor = rng.normal(size=(5_000 if "exact" in options else 50, outputs, 5))
    options = {**options, "weights": rng.uniform(size=len(factor)), "asked": [3]}
    selection = select(Covariance(torch.tensor(factor), 0.5, 0.1), 6, **options)
    assert selection.rows.tolist() == select(Covariance(factor, 0.5, 0.1), 6, **options).rows.tolist()
    assert isinstance(selection.H, torch.Tensor)


@pytest.mark.parametrize("outputs", [1, 2])
def test_influence_is_the_variance_that_returns_when_a_row_is_removed(rng, outputs):
    X, Z, noise = rng.normal(size=(30, outputs, 3)), rng.normal(size=(50, outputs, 3)), 0.7

    def M(rows):
        return noise * np.linalg.inv(np.einsum("ioj,iok->jk", rows, rows))

    root = np.linalg.cholesky(M(X))
    rises = [np.einsum("ioj,jk,iok", Z, M(np.delete(X, row, 0)) - M(X), Z) for row in range(30)]
    assert askwise.influence(Covariance(X @ root, noise), Covariance(Z @ root, noise)) == pytest.approx(rises)


def test_influence_stays_finite_where_an_estimated_variance_exceeds_the_noise(rng):
    rises = askwise.influence(Covariance(rng.normal(size=(20, 4)), 0.01))
    assert np.isfinite(rises).all()
    assert rises.min() > 0


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Covariance(np.ones(3)), "rows x rank"),
        (lambda: Covariance(np.ones((3, 2)), noise=-1), "not negative"),
        (lambda: Covariance(np.ones((3, 2)), noise=[1, 2]), "one per row"),
        (lambda: select(Covariance([[np.nan]]), 1), "NaN"),
        (lambda: select(Covariance([[1.0]]), 1, "D"), "I, G, cluster"),
        (lambda: select(Covariance([[1.0]]), 1, asked=[1]), "positions"),
        (lambda: Covariance.from_dense([[1, 2], [2, 1]]), "negative eigenvalue"),
    ],
)
def test_bad_input_is_named(build, words):
    with pytest.raises(askwise.InputError, match=words):
        build()
