from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from samples import classes, hide, molecules, numbers
from sklearn.svm import SVR

import askwise
from askwise import Covariance, InputError, select
from askwise.design.confidence_bound import ConfidenceBounds
from askwise.design.constraints import Constraints


def test_optimistic_picks_are_the_plain_upper_confidence_rule(rng):
    factor, means = rng.normal(size=(40, 6)), rng.normal(size=40)
    V, expected = factor @ factor.T, []
    bounds = ConfidenceBounds(
        means[:, None],
        np.sqrt(np.diag(V))[:, None],
        np.zeros((0, 1)),
        lambda row: np.zeros(40, bool),
        np.zeros(40, bool),
    )
    for _ in range(12):
        expected.append(max(set(range(40)) - set(expected), key=lambda row: means[row] + V[row, row] ** 0.5))
        V = V - np.outer(V[expected[-1]], V[expected[-1]]) / (0.5 + V[expected[-1], expected[-1]])
    assert select(Covariance(factor, 0.5), 12, bounds).rows.tolist() == expected


@given(st.integers(0, 100), st.floats(3, 30), st.integers(1, 4))
def test_a_selection_keeps_its_allowance_and_stops_only_when_nothing_fits(seed, money, most):
    rng = np.random.default_rng(seed)
    costs, groups = rng.uniform(0, 3, 50), rng.integers(5, size=50)
    constraints = Constraints(np.ones(50), costs, money, ((groups, np.full(5, most)),))
    for rows in (
        select(Covariance(rng.normal(size=(50, 4))), 50, constraints=constraints).rows,
        constraints.first_allowed(np.arange(50), 50),
    ):
        assert costs[rows].sum() <= money + 1e-6
        assert np.bincount(groups[rows]).max() <= most
        assert not np.delete(constraints.after(rows).allows(), rows).any()


@pytest.mark.parametrize("model", [None, SVR(C=10)])
def test_each_goal_finds_its_rows(model):
    X, y, truth = numbers(1_000)
    found = {goal: truth[askwise.pick(X, y, 20, model, goal=goal).rows] for goal in ("max", "min", "near:1.5")}
    assert found["max"].mean() > np.quantile(truth, 0.9)
    assert found["min"].mean() < np.quantile(truth, 0.1)
    assert np.median(np.abs(found["near:1.5"] - 1.5)) < 0.6


def test_a_wanted_class_is_found_and_before_any_is_seen_the_pool_is_covered():
    X, y, truth = classes(1_000)
    assert np.mean(truth[askwise.pick(X, y, 20, goal="class:High").rows] == "high") > 0.9
    active = (truth == "high").astype(int)
    assert active[askwise.pick(X, hide(active, 60), 20, goal="max").rows].mean() > 0.9
    nothing_yet = askwise.pick(X, np.where(np.arange(1_000) < 30, 0, np.nan), 20, goal="class:1")
    assert "cover the pool" in nothing_yet.method


def test_explore_moves_from_the_best_predictions_to_learning():
    X, y, _ = numbers(800)
    learner = askwise.fit(X, y)
    batches = [learner.pick(X[60:], 20, "max", explore=explore) for explore in (0, 0.6, 1)]
    assert batches[0].rows.tolist() == np.argsort(-learner.predict(X[60:]))[:20].tolist()
    assert batches[0].prediction.mean() > batches[1].prediction.mean() > batches[2].prediction.mean()
    assert batches[2].rows.tolist() == learner.pick(X[60:], 20).rows.tolist()


def test_near_duplicates_of_picked_and_pending_rows_are_skipped(rng):
    X, y, _ = numbers(160)
    X = np.vstack([X[:60], np.repeat(X[60:], 10, axis=0) + rng.normal(0, 1e-4, (1_000, 4))])
    y = np.append(y[:60], np.full(1_000, np.nan))
    first = askwise.pick(X, y, 15, goal="max").rows
    second = askwise.pick(X, y, 15, goal="max", pending=first).rows
    assert len(set(np.append(first, second) // 10)) == 30


def test_units_do_not_matter_to_a_search():
    smiles, potency = molecules()
    batches = [
        askwise.pick(smiles, hide(y, 50), 20, goal=goal).rows
        for y, goal in ((potency, "max"), (10 ** (9 - potency), "min"))
    ]
    assert potency[batches[1]].mean() > potency[batches[0]].mean() - 0.1 > potency.mean() + 1


def test_several_goals_spread_along_the_trade_off_front(rng):
    X = rng.uniform(0, 1, (2_000, 2))
    a, b = X[:, 1] * np.cos(1.57 * X[:, 0]), -1e4 * X[:, 1] * np.sin(1.57 * X[:, 0])
    rows = askwise.pick(X, {"a": hide(a, 40), "b": hide(b, 40)}, 12, goal={"a": "max", "b": "min"}).rows
    assert X[rows, 1].min() > 0.9
    assert np.diff(np.sort([0, 1, *X[rows, 0]])).max() < 0.3


@pytest.mark.parametrize("options", [{}, {"goal": "max"}, {"method": "random"}, {"method": "I", "model": "linear"}])
def test_every_rule_holds(rng, options):
    X, y, _ = numbers(600)
    table = pl.DataFrame(X, list("abcd")).with_columns(shop=rng.choice(list("pqrs"), 600), price=rng.uniform(1, 9, 600))
    rules = {
        "cost": "price",
        "spend": 70,
        "max_per": {"shop": 6},
        "require": ["a<1", "shop != s"],
        "include": [100, 101],
    }
    batch = askwise.pick(table, y, 50, exclude=range(300, 600), **rules, **options)
    chosen = table[batch.rows]
    assert batch.rows[:2].tolist() == [100, 101]
    assert len(set(batch.rows)) == len(batch) > 8
    assert batch.rows.max() < 300
    assert batch.spent == pytest.approx(chosen["price"].sum())
    assert batch.spent <= 70
    assert max(Counter(chosen["shop"]).values()) <= 6
    assert (chosen[2:]["a"] < 1).all()
    assert "s" not in chosen[2:]["shop"]


def test_costs_favour_cheap_rows_only_while_money_is_short_and_a_copy_is_bought_where_it_is_cheapest(rng):
    X, y, _ = numbers(600)
    cost = rng.choice([1.0, 10.0], 600)
    assert cost[askwise.pick(X, y, 100, cost=cost, spend=40).rows].mean() < 1.5
    assert askwise.pick(X, y, 10, cost=cost, spend=1e4).rows.tolist() == askwise.pick(X, y, 10).rows.tolist()
    twice = askwise.pick(
        np.vstack([X, X]), np.append(y, np.full(600, np.nan)), 10, cost=np.repeat([2, 1], 600), spend=99
    )
    assert twice.rows.min() >= 600


def test_a_cap_reaches_past_the_shortlist_and_says_when_it_cuts_the_batch():
    X, y, truth = numbers(9_000)
    groups = np.where(truth > np.quantile(truth, 0.02), 0, np.arange(9_000) % 5)
    batch = askwise.pick(X, y, 20, goal="max", max_per=[(groups, 2)])
    assert np.bincount(groups[batch.rows]).tolist() == [2] * 5
    assert "only 10 rows" in batch.notes[-1]


@pytest.mark.parametrize("goal", ["learn", "max"])
def test_rows_like_those_that_failed_are_discounted(goal):
    X, _, truth = numbers(1_200)
    fails = X[:, 2] > 0.6
    y = hide(np.where(fails, "failed", truth.astype(str)).astype(object), 120)
    assert fails[askwise.pick(X, y, 24, goal=goal, non_numeric="failures").rows].mean() < 0.3
    assert fails[askwise.pick(X, y, 24, goal=goal, non_numeric="unmeasured").rows].mean() > 0.35


def test_a_requirement_on_a_measured_target_goes_by_its_prediction():
    X, y, _ = numbers(1_000)
    targets = {"y": y, "toxic": hide(X[:, 2], 60)}
    assert np.mean(X[askwise.pick(X, targets, 15, goal=["y=max"], require="toxic<0").rows, 2] < 0.1) > 0.85


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"goal": "best"}, "Unknown goal"),
        ({"goal": "class:a"}, "holds numbers"),
        ({"goal": ["max", "min"]}, "2 goals"),
        ({"goal": "max", "method": "G"}, "for learning"),
        ({"explore": 2}, "from 0"),
        ({"spend": 5}, "needs a cost"),
        ({"cost": np.full(80, 9), "spend": 5}, "cheapest"),
        ({"cost": np.full(80, np.nan)}, "data row 21"),
        ({"include": [0]}, "labelled"),
        ({"include": range(30, 40)}, "more than the batch"),
        ({"require": "a<-99"}, "No candidate"),
        ({"require": "a is big"}, "Write tests such as"),
    ],
)
def test_an_impossible_request_is_named(options, words):
    X, y, _ = numbers(80, labels=20)
    with pytest.raises(InputError, match=words):
        askwise.pick(pl.DataFrame(X, list("abcd")), y, 4, "gp", **options)


def test_the_command_line_takes_the_goal_and_the_rules(cli):
    smiles, y = molecules()
    columns = {
        "code": [f"{i:03}" for i in range(216)],
        "smiles": smiles,
        "price": ["$1,50", "$4,25"] * 108,
        "pIC50": hide(y, 40),
    }
    pl.DataFrame(columns).fill_nan(None).write_csv("t.csv")
    rules = "--cost price --spend 30 --max-per scaffold=3 --id code --include 77,078 --exclude code>=200"
    run = cli(f"pick t.csv --target pIC50 --goal max {rules}")
    rows = np.array(run.rows) - 1
    assert run.table["code"][:2].to_list() == ["077", "078"]
    assert 28.5 < np.where(rows % 2, 4.25, 1.5).sum() <= 30
    assert rows.max() < 200
    assert max(Counter(MurckoScaffoldSmiles(smiles[row]) for row in rows).values()) == 3
    assert y[rows].mean() > y.mean() + 0.8
    assert "seek the highest pIC50" in run.err
    assert cli("pick t.csv --target pIC50 --include 999").refused("999")


def test_many_unlikely_rows_do_not_outweigh_a_requirement(rng):
    X = rng.normal(size=(60_000, 2))
    truth = 2 * X[:, 0] + X[:, 1]
    batch = askwise.pick(X, hide(truth + rng.normal(size=60_000) / 5, 60), 8, "linear", goal="max", require="y<3")
    # Counting every row at its chance puts the median at 3.8, four times the noise past the limit.
    assert 2.5 < np.median(batch.prediction) < 3.3
