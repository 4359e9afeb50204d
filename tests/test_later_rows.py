"""Rows that come after a fit are read as the first were, or the user is told why they cannot be."""

import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import hide
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import askwise


def with_commas(values, places):
    return [f"{value:_.{places}f}".replace(".", ",").replace("_", ".") for value in values]


@pytest.fixture
def runs(rng):
    heat, lot = rng.uniform(20, 90, 60).round(1), rng.choice(["01", "02", "10"], 60)
    return pl.DataFrame({"heat": heat, "time": rng.random(60), "lot": lot, "y": heat / 10 + (lot == "02")})


@pytest.mark.parametrize("stated", ["", "--decimal comma"])
@pytest.mark.parametrize("command", ["fit t.csv -o kept", "campaign new kept t.csv"])
def test_the_decimal_mark_is_kept_for_files_that_show_none(cli, rng, tmp_path, command, stated):
    rpm = rng.uniform(800, 3_000, 40)
    table = pl.DataFrame({"rpm": with_commas(rpm, 1), "t": rng.integers(0, 9, 40), "y": with_commas(rpm / 100, 2)})
    table.write_csv("t.csv", separator=";")
    assert cli(f"{command} --target y --model linear {stated}").status == 0
    for text in "rpm;t\n1.500;1\n2.500;0\n", "rpm,t\n1500.000,0.25\n2500.000,1.125\n":
        (tmp_path / "new.csv").write_text(text)
        predicted = cli("predict new.csv --state kept").table["askwise_prediction"].cast(float)
        assert predicted.to_list() == pytest.approx([15, 25], abs=1)


def test_three_decimals_after_a_comma_are_not_thousands(cli, rng, tmp_path):
    dose = rng.uniform(1, 9, 40)
    table = pl.DataFrame({"dose": with_commas(dose, 3), "t": rng.integers(0, 9, 40), "y": with_commas(dose, 1)})
    table.write_csv("t.csv", separator=";")
    from_file = askwise.fit("t.csv", "y", "linear", decimal="comma")
    assert from_file.predict({"dose": [2.5], "t": [1]}) == pytest.approx([2.5], abs=0.2)
    (tmp_path / "new.csv").write_text("dose;t\n2,500;1\n")
    from_frame = askwise.fit(table, "y", "linear", decimal="comma")
    assert from_frame.predict("new.csv") == pytest.approx([2.5], abs=0.2)


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_an_own_model_gets_columns_in_the_order_of_its_fit(runs, frame):
    def train(X, y):
        model = Ridge().fit(X.to_numpy(), y)
        return lambda rows: model.predict(rows.to_numpy())

    columns = runs.to_dict(as_series=False)
    first, later = (
        frame({name: columns[name] for name in names}) for names in (["heat", "time"], ["y", "time", "heat"])
    )
    learner = askwise.fit(first, columns["y"], train)
    assert np.array_equal(learner.predict(later), learner.predict(first))


def test_cells_that_do_not_fit_are_named(cli, runs, tmp_path, caplog):
    runs.write_csv("t.csv")
    cli("fit t.csv --target y --kind lot=category --model linear -o kept")
    (tmp_path / "new.csv").write_text("heat,time,lot\n85,0.5,02\n8S,0.5,2\n,0.5,\n")
    run = cli("predict new.csv --state kept")
    assert "Cannot read 'heat' in data row 2 ('8S'), so it counts as missing" in run.err
    assert "No labelled row has the 'lot' '2'." in run.err
    askwise.load("kept").predict("new.csv")
    assert "'8S'" in caplog.text
    (tmp_path / "new.csv").write_text("heat,time,lot\n85 C,0.5,02\n25 C,0.5,02\n")
    assert cli("predict new.csv --state kept").refused("'heat'", "85 C")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_categorical_column_of_names_does_not_save_the_candidates(runs, tmp_path, library):
    names = [f"{'known' if row < 30 else 'secret'}{row}" for row in range(60)]
    columns = {"heat": runs["heat"].to_numpy(), "time": runs["time"].to_numpy()}
    if library == "pandas":
        X = pd.DataFrame(columns | {"name": pd.Categorical(names)})
    else:
        X = pl.DataFrame(columns | {"name": pl.Series(names, dtype=pl.Enum(names))})
    model = make_pipeline(make_column_transformer(("passthrough", ["heat", "time"])), Ridge())
    learner = askwise.fit(X, hide(runs["y"].to_numpy(), 30), model)
    learner.save(tmp_path / "kept")
    with zipfile.ZipFile(tmp_path / "kept") as file:
        assert not any(b"secret" in file.read(name) for name in file.namelist())
    assert askwise.load(tmp_path / "kept", model).predict(X) == pytest.approx(learner.predict(X))


def test_numbers_that_could_be_ids_or_positions_are_refused(runs):
    table = runs.with_columns(id=np.arange(60)[::-1], y=hide(runs["y"].to_numpy(), 30))
    with pytest.raises(askwise.InputError, match="could be positions, or ids"):
        askwise.pick(table, "y", 29, "linear", id="id", exclude=[5])
    assert 54 not in askwise.pick(table, "y", 29, "linear", id="id", exclude=["5"]).rows
    assert 24 not in askwise.fit(table, "y", "linear", id="id").pick(table[30:], 29, exclude=["5"]).rows


def test_a_row_number_is_not_taken_for_an_id(runs, tmp_path):
    table = runs.drop("y").with_columns(id=np.arange(60, 0, -1))
    campaign = askwise.Campaign.new(tmp_path / "c.db", table, "y", id="id")
    asked = campaign.ask(1)
    with pytest.raises(askwise.InputError, match="askwise_row of a pending row"):
        campaign.tell(asked["askwise_row"][0], 5.0)
    campaign.tell(asked["id"][0], 5.0)
    assert not campaign.pending()


def test_classes_are_exact_in_python_and_joined_by_name_in_a_file(cli, runs):
    for labels in ["AAbb", "AaBb", "aabb"], ["01", "1.1", "1.10"]:
        assert askwise.fit(runs["heat", "time"], labels * 20, "linear", "classification").classes.tolist() == labels
    runs.with_columns(y=pl.Series(["True", "False", "1", "False"] * 15)).write_csv("t.csv")
    learner = askwise.fit("t.csv", "y", "linear", "classification")
    assert learner.classes.tolist() == ["False", "True"]
    assert any("'1' as 'True'" in note for note in learner.notes)
