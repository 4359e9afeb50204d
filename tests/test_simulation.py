import numpy as np
import polars as pl
import pytest
from samples import classes, numbers
from sklearn.linear_model import Ridge

import askwise
from askwise.simulation.replay import replay, split_rows
from askwise.simulation.saving import labels_saved, saving_with_interval

LABELS = np.arange(1, 9) * 64


def test_a_curve_that_needs_half_the_labels_saves_two_times():
    slow, fast = (LABELS[None] * speed**1.0 for speed in (1, 2))
    assert labels_saved(LABELS, fast**-0.5, slow**-0.5) == pytest.approx(2)
    assert labels_saved(LABELS, slow**-0.5, fast**-0.5) == pytest.approx(0.5)
    assert labels_saved(LABELS, 1e-9 / slow, 1 / slow) == 8


def test_equal_methods_seldom_show_a_gain(rng):
    def curves():
        return LABELS**-0.5 * np.exp(rng.normal(size=(5, 8)) / 20)

    assert sum(saving_with_interval(LABELS, curves(), curves()).is_gain for _ in range(30)) <= 4


def test_a_split_holds_out_a_quarter_and_keeps_groups_whole(rng):
    groups = rng.integers(100, size=1_000)
    split = split_rows(groups, 0)
    assert 250 <= len(split.test) < 275
    assert not set(groups[split.test]) & set(groups[split.pool])
    assert len(split.test) + len(split.pool) == 1_000


def test_a_contender_sees_only_the_labels_that_it_asked_for():
    class First:
        def __init__(self, known):
            self.known = known

        def predict(self, rows):
            return rows

        def choose(self, n):
            return np.arange(n)

    y, split = np.arange(100.0), split_rows(np.arange(100), 0)
    rounds = replay(First, np.zeros((100, 1)), y, split, start=5, n=3, rounds=2, seed=0)
    assert [step.player.known.labels.tolist() for step in rounds] == [split.pool[:n].tolist() for n in (5, 8, 11)]


def test_a_simulation_finds_the_saving_and_draws_it():
    X, _, y = numbers(1_000)
    simulation = askwise.simulate(X, y, "gp", n=16, rounds=4, seeds=4)
    assert simulation.labels.tolist() == [16, 32, 48, 64, 80]
    assert np.array_equal(*(errors[:, 0] for errors in simulation.errors.values()))
    assert simulation.learned
    assert simulation.savings["localised"].low > 1
    assert [line.get_label() for line in simulation.figure().axes[0].lines] == ["localised", "random"]


def test_classes_get_macro_f1_and_a_class_may_appear_late():
    X, _, y = classes(300)
    y[:4] = "rare"
    simulation = askwise.simulate(X, y, "gp", methods=["margin"], n=8, rounds=3, seeds=2)
    assert simulation.macro_f1["margin"].shape == (2, 4)
    assert simulation.errors["margin"][:, -1].max() < 0.6


def test_noise_shows_no_gain_even_when_it_is_repeated(rng):
    X, y = np.tile(rng.normal(size=(100, 3)), (3, 1)), np.tile(rng.normal(size=100), 3)
    assert not askwise.simulate(X, y, "gp", n=30, rounds=3, seeds=3).learned


@pytest.mark.parametrize("leak", ["grade", "sum"])
def test_columns_that_give_the_target_away_are_named(rng, leak):
    X, _, y = numbers(300)
    frame = pl.DataFrame(X, list("abcd"))
    if leak == "grade":
        frame, y = frame.with_columns(grade=np.array(list("xyz"))[np.digitize(y, [0, 1])]), y > 0
    else:
        frame = frame.with_columns(rest=y - X[:, 3])
    (note,) = askwise.simulate(frame, y, "linear", rounds=1, seeds=1).notes
    assert ("away: 'grade'." if leak == "grade" else "sum of 'd', 'rest'.") in note
    assert not askwise.simulate(frame["a", "b", "c"], y, "linear", rounds=1, seeds=1).notes


@pytest.mark.parametrize("model", [None, "forest", Ridge()])
def test_an_audit_puts_corrupted_numbers_first(model):
    X, y, _ = numbers(300, 200)
    y[[5, 50, 150]] += [9, -9, 200]
    audit = askwise.audit(X, y, model)
    assert sorted(audit.rows) == list(range(200))
    assert set(audit.rows[:3]) == {5, 50, 150}
    assert 3 <= audit.suspects < 12
    assert audit.label[0] == y[150]


def test_an_audit_puts_swapped_classes_first(rng):
    truth = np.arange(150) % 3
    X, y = 6 * np.eye(3)[truth] + rng.normal(size=(150, 3)), np.array(list("abc"))[truth]
    y[[3, 40]] = "c"
    audit = askwise.audit(X, y)
    assert dict(zip(audit.rows[:2], audit.prediction, strict=False)) == {3: "a", 40: "b"}
    assert audit.suspects == 2


def test_a_row_far_from_the_others_has_the_most_influence(rng):
    X = rng.normal(size=(100, 2))
    X[7] = 6
    audit = askwise.audit(X, X[:, 0] + np.where(np.arange(100) % 2, 0.5, -0.5), Ridge())
    assert audit.rows[audit.influence.argmax()] == 7
