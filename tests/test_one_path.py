"""Python, the command line and a new campaign give one batch, whatever the order of the columns."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import hide, molecules, numbers
from scipy import sparse
from sklearn.linear_model import Ridge

import askwise
from askwise.features.featurizer import Encoding


def lab_table(task):
    """Return a table with a column of every ordinary sort, a price, and results for the first 40 rows."""
    rng, count = np.random.default_rng(0), 150
    heat, dry = rng.uniform(20, 90, count).round(1), rng.random(count) < 0.5
    solvent, smiles = rng.choice(["water", "Ether", "DMSO"], count), molecules()[0]
    value = (heat / 10 + 3 * dry + 2 * (solvent == "water") + rng.normal(size=count) / 3).round(3)
    names = np.array(["Zinc", "apple", "Birch"], dtype=object)[np.digitize(value, [6, 9])]
    columns = {
        "code": [f"S{number}" for number in range(count)],
        "heat": heat,
        "steps": np.arange(count) + 1.0,
        "dry": dry,
        "solvent": solvent,
        "dose": pl.Series(np.where(rng.random(count) < 0.1, np.nan, rng.random(count))).fill_nan(None),
        "day": pl.Series(np.datetime64("2024-01-13") + rng.integers(300, size=count)),
        "amine": smiles[:count],
        "acid": rng.choice(smiles[:6], count),
        "price": rng.integers(1, 30, count),
        "y": pl.Series(hide(value, 40)).fill_nan(None) if task == "numbers" else hide(names, 40).tolist(),
    }
    return pl.DataFrame(columns)


@pytest.mark.parametrize(
    ("task", "settings", "rules"),
    [
        ("numbers", {}, {}),
        ("classes", {}, {}),
        ("numbers", {"model": "forest", "seed": 3, "ignore": "dose"}, {"exclude": "heat>80"}),
        ("numbers", {"model": "gp", "goal": "max", "cost": "price"}, {"spend": 90, "require": "y<9"}),
        ("classes", {"model": "linear", "id": "code", "group": "solvent"}, {"max_per": "scaffold=2", "include": "S99"}),
    ],
)
def test_every_way_in_gives_the_same_batch(cli, task, settings, rules):
    table = lab_table(task)
    expected = askwise.pick(table, "y", 8, **settings, **rules).rows.tolist()
    assert len(expected) > 3

    shuffled = table[np.random.default_rng(1).permutation(table.columns).tolist()]
    shuffled.write_csv("table.csv")
    words = [word for name, value in (settings | rules).items() for word in (f"--{name.replace('_', '-')}", str(value))]
    found = {
        "another order": askwise.pick(shuffled, "y", 8, **settings, **rules).rows,
        "a file from Python": askwise.pick("table.csv", "y", 8, **settings, **rules).rows,
        "the command line": np.array(cli("pick table.csv -t y -n 8", *words).rows) - 1,
        "a campaign": askwise.Campaign.new("a.db", "table.csv", "y", **settings).ask(8, **rules)["askwise_row"] - 1,
        "a campaign on a frame": askwise.Campaign.new("b.db", table, "y", **settings).ask(8, **rules)["askwise_row"]
        - 1,
    }
    assert {name: list(rows) for name, rows in found.items()} == dict.fromkeys(found, expected)


@pytest.mark.parametrize(("width", "form"), [(12, np.asarray), (200, np.asarray), (300, sparse.csr_array)])
def test_the_order_of_a_matrixs_columns_plays_no_part(rng, width, form):
    X = rng.normal(size=(300, width)) * (rng.random((300, width)) < 0.6)
    y, order = hide(X[:, 0] - X[:, 5] ** 2, 60), rng.permutation(width)
    assert askwise.pick(form(X[:, order]), y, 12).rows.tolist() == askwise.pick(form(X), y, 12).rows.tolist()


def test_a_learner_picks_as_one_call_does():
    X, y, _ = numbers()
    told = [
        ("failed" if x > 0.7 else str(value)) if value == value else None for x, value in zip(X[:, 3], y, strict=True)
    ]
    learner = askwise.fit(X, told, non_numeric="failures")
    expected = askwise.pick(X, told, 12, non_numeric="failures").rows
    assert (learner.pick(X[60:], 12).rows + 60).tolist() == expected.tolist()
    assert not set(learner.pick(X[60:], 12, exclude=expected - 60).rows + 60) & set(expected)


@pytest.mark.parametrize("goal", ["learn", "max"])
def test_a_pick_encodes_each_row_once(monkeypatch, goal):
    (X, y, _), counts, encode = numbers(6_000), [], Encoding.__call__
    monkeypatch.setattr(Encoding, "__call__", lambda self, parsed: counts.append(len(parsed)) or encode(self, parsed))
    askwise.pick(X, y, 16, goal=goal, pending=[70], include=[80], require="y>0").explain()
    assert sum(counts) == len(X)


def test_a_model_of_ones_own_never_sees_the_columns_that_are_left_out():
    X, y, truth = numbers()
    frame, seen = pd.DataFrame(X, columns=list("abcd")).assign(code=np.arange(400).astype(str), leak=truth), set()

    def train(rows, labels):
        seen.update(rows.columns)
        return Ridge().fit(rows, labels)

    learner = askwise.fit(frame, y, train, id="code", ignore="leak")
    assert seen == set("abcd")
    assert np.array_equal(learner.predict(frame), learner.predict(frame[list("abcd")]))


def test_an_unknown_option_is_refused_and_the_known_ones_show():
    with pytest.raises(TypeError, match="'sped'"):
        askwise.pick(*numbers()[:2], 4, sped=3)
    assert {"spend", "workers", "ignore"} <= set(inspect.signature(askwise.pick).parameters)


def test_a_model_of_ones_own_sees_neither_the_target_nor_the_cost():
    X, y, _ = numbers()
    frame = pl.DataFrame(X, list("abcd")).with_columns(price=np.abs(X[:, 0]) + 1, y=y)
    learner = askwise.fit(frame.drop("price"), "y", Ridge())
    assert np.array_equal(learner.forecast()[0].prediction, learner.predict(frame["a", "b", "c", "d"]))
    by_name = askwise.pick(frame, "y", 8, Ridge(), cost="price")
    assert by_name.rows.tolist() == askwise.pick(X, y, 8, Ridge(), cost=frame["price"]).rows.tolist()


def test_a_learner_names_rows_by_the_id_that_it_was_fitted_with(tmp_path):
    X, y, _ = numbers()
    frame = pl.DataFrame(X).with_columns(name=np.arange(400)[::-1].astype(str))
    askwise.fit(frame, y, "gp", id="name").save(tmp_path / "model")
    learner = askwise.load(tmp_path / "model")
    assert learner.pick(frame[60:], 3, include=["109"]).picked["name"][0] == "109"
    assert len(learner.pick(frame[60:].drop("name"), 3)) == 3
