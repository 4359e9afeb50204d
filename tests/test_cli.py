import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import recipes

from askwise.io.reading import read_table

TABLE, TRUTH = recipes()
PICK = "pick t.csv --target yield -n 8 --model gp"


@pytest.fixture(autouse=True)
def table(cli):
    TABLE.write_csv("t.csv")


def measured(batch, count=8):
    """Fill in the first rows of a batch."""
    values = [TRUTH[int(row) - 1] if place < count else None for place, row in enumerate(batch["askwise_row"])]
    return batch.with_columns(pl.Series("yield", values, pl.String))


def labels(cli, *words):
    return cli("predict t.csv --target yield --model gp", *words).table["yield"].to_list()


def test_pick_writes_the_users_columns_as_typed_and_says_what_it_did(cli):
    run = cli("pick t.csv -n 8 --target", " Yield ")
    own = ["askwise_row", "askwise_prediction", "askwise_uncertainty", "askwise_gain"]
    assert run.table.columns == [*TABLE.columns, *own]
    assert run.table[TABLE.columns].equals(TABLE[np.array(run.rows) - 1])
    for words in (
        "40 labelled, 80 candidates",
        "(identifier): sample",
        "Categories: solvent",
        "Estimated RMSE",
        "should",
    ):
        assert words in run.err


def test_json_carries_the_same_batch(cli):
    facts = json.loads(cli(PICK, "--json").out)
    assert [row + 1 for row in facts["rows"]] == [row["askwise_row"] for row in facts["table"]] == cli(PICK).rows
    assert facts["columns"]["sample"] == "identifier"
    assert facts["outlooks"][0]["expected_error"] < facts["outlooks"][0]["error"]["value"]


def test_a_first_batch_needs_no_labels(cli):
    TABLE.with_columns(pl.lit(None).alias("yield")).write_csv("t.csv")
    run = cli(PICK)
    assert len(set(run.rows)) == 8
    assert run.table["askwise_prediction"].null_count() == 8
    assert cli("predict t.csv -t yield").refused("no labels")


def test_round_two_learns_from_results_and_holds_back_what_is_pending(cli):
    first = cli(PICK)
    measured(first.table, 5).write_csv("b1.csv")
    second = cli(PICK, "--results", "b1.csv")
    assert "45 labelled, 3 pending, 72 candidates" in second.err
    assert not set(first.rows) & set(second.rows)
    assert "askwise" not in second.err


@pytest.mark.parametrize(
    "resave",
    [
        lambda batch: batch.reverse(),
        lambda batch: batch.with_columns(pl.col("sample").cast(int), notes=pl.lit("ok")),
        lambda batch: batch.select(pl.col("sample").cast(int), pl.col("yield").alias("Yield")),
        lambda batch: batch["askwise_row", "heat", "yield"],
        lambda batch: batch.with_columns(pl.col("heat", "dose", "yield").str.replace(".", ",", literal=True)),
        lambda batch: pl.concat([batch, batch]),
    ],
)
@pytest.mark.parametrize("options", [[], ["--id", "sample"]])
def test_results_find_their_rows_however_they_were_saved(cli, resave, options):
    batch = measured(cli(PICK).table)
    resave(batch).write_csv("b.csv", separator=";")
    told = labels(cli, "--results", "b.csv", "b.csv", *options)
    assert {row: value.replace(",", ".") for row, value in enumerate(told) if value} == {
        row: TRUTH[row] for row in [*range(40), *(batch["askwise_row"].cast(int) - 1)]
    }


def test_results_follow_their_rows_when_the_table_is_sorted(cli):
    measured(cli(PICK).table).write_csv("b.csv")
    before = labels(cli, "--results", "b.csv")
    TABLE.reverse().write_csv("t.csv")
    assert labels(cli, "--results", "b.csv") == before[::-1]


def test_a_later_file_corrects_an_earlier_one_and_a_blank_erases_nothing(cli):
    batch = measured(cli(PICK).table)
    batch.write_csv("b1.csv")
    batch[:2].with_columns(pl.Series("yield", ["1.25", None])).write_csv("b2.csv")
    run = cli("predict t.csv -t yield --model gp --results b1.csv b2.csv")
    assert run.table["yield"][batch["askwise_row"].cast(int)[:2] - 1].to_list() == ["1.25", batch["yield"][1]]
    assert "b2.csv corrects" in run.err


def test_results_that_cannot_be_placed_are_refused_by_name(cli):
    Path("b.csv").write_text("sample,yield\n050,1.5\n999,2.5\n")
    assert cli(PICK, "--results", "b.csv", "--id", "sample").refused("'999'", "nothing was applied")
    Path("b.csv").write_text("sample,yield\n050,1.5\n50,2.5\n")
    assert cli(PICK, "--results", "b.csv").refused("different values", "row 50")
    Path("b.csv").write_text("solvent,yield\nwater,1.5\n")
    assert cli(PICK, "--results", "b.csv").refused("matches data rows")


def test_a_failure_is_not_offered_again(cli):
    first = cli(PICK)
    first.table.with_columns(pl.lit("failed").alias("yield")).write_csv("b.csv")
    rest = cli(PICK, "--results", "b.csv", "-n", "100")
    assert sorted(rest.rows + first.rows) == list(range(41, 121))


def test_a_pool_file_gives_the_batch_of_one_table(cli):
    whole = cli(PICK).table
    TABLE[:40].write_csv("t.csv")
    assert cli(PICK).refused("no candidates", "--pool")
    TABLE[40:90].drop("yield").rename({"heat": "Heat"}).write_csv("p1.csv", separator=";")
    TABLE[90:].drop("yield").write_parquet("p2.parquet")
    assert cli(PICK, "--pool", "p1.csv", "p2.parquet").table.equals(whole)
    measured(whole).write_csv("b.csv")
    assert "48 labelled" in cli(PICK, "--pool", "p1.csv", "p2.parquet", "--results", "b.csv").err
    TABLE[40:].drop("dose").write_csv("p1.csv")
    assert cli(PICK, "--pool", "p1.csv").refused("p1.csv lacks", "'dose'")


def test_a_pool_that_repeats_the_table_does_not_offer_its_rows_again(cli):
    TABLE[:40].write_csv("t.csv")
    TABLE.drop("yield").write_csv("p.csv")
    assert (
        cli(PICK, "--pool", "p.csv", "--id", "sample", "-n", "500").table["sample"].sort().equals(TABLE["sample"][40:])
    )


def test_output_never_replaces_an_input_or_typed_results(cli):
    assert cli(PICK, "-o", "./t.csv").refused("also an input")
    assert cli(PICK, "-o", "b.csv").status == cli(PICK, "-o", "b.csv").status == 0
    measured(pl.read_csv("b.csv", infer_schema=False), 1).write_csv("b.csv")
    typed = Path("b.csv").read_bytes()
    for command in PICK, "predict t.csv -t yield --model gp", "simulate t.csv -t yield --model gp --seeds 1":
        assert cli(command, "-o", "b.csv").refused("would be lost")
    assert Path("b.csv").read_bytes() == typed
    assert [cli("predict t.csv -t yield --model gp -o p.xlsx").status for _ in range(2)] == [0, 0]
    assert cli(PICK, "-o", "b.docx").refused(".xlsx")
    assert cli(PICK, "-o", "nowhere/b.csv").refused("folder")


def test_a_failed_write_leaves_the_old_file_whole(cli, monkeypatch):
    cli(PICK, "-o", "b.csv")
    before = Path("b.csv").read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert cli(PICK, "-o", "b.csv", "--seed", "1").refused("No space left")
    assert Path("b.csv").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["b.csv", "t.csv"]


def test_options_decide_the_columns(cli):
    assert "(ignored): heat, dose" in cli(PICK, "--ignore", "heat,Dose").err
    assert "Numbers: sample, heat." in cli(PICK, "--features", "sample,heat").err
    assert "(group): solvent" in cli(PICK, "--group", "solvent").err
    assert "Numbers: heat, dose." in cli(PICK, "--group", "heat,dose").err
    assert cli(PICK, "--ignore", "colour").refused("no column 'colour'")
    assert cli(PICK, "--features", "yield").refused("cannot also be")


def test_several_targets_each_get_columns(cli):
    TABLE.with_columns(good=pl.col("yield").cast(float) > 40).write_csv("t.csv")
    assert {"askwise_prediction_yield", "askwise_prediction_good"} < set(cli(PICK, "-t", "good").table.columns)
    columns = cli("predict t.csv -t yield,good --model gp").table.columns
    assert {"askwise_low_yield", "askwise_probability_true_good"} < set(columns)


def test_predict_gives_every_row_an_interval(cli):
    table = cli("predict t.csv -t yield").table
    low, high = (table[f"askwise_{end}"].cast(float).to_numpy()[40:] for end in ("low", "high"))
    truth = np.array(TRUTH[40:], dtype=float)
    assert np.mean((low < truth) & (truth < high)) > 0.75
    assert np.mean(high - low) < truth.std()


@pytest.mark.parametrize("name", ["own:plain", "own:by_name", "own:train", "sklearn.svm:SVR"])
def test_a_users_model_is_loaded_and_cannot_print_into_the_data(cli, name, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(
        "from sklearn import compose, linear_model, pipeline, preprocessing\n"
        "plain = linear_model.PoissonRegressor()\n"
        "columns = compose.make_column_transformer((preprocessing.OneHotEncoder(), ['solvent']))\n"
        "by_name = pipeline.make_pipeline(columns, linear_model.Ridge())\n"
        "def train(X, y):\n"
        "    print('training')\n"
        "    return linear_model.Ridge().fit(X, y)\n"
    )
    assert len(cli(PICK, "--model", name).rows) == 8
    assert cli(PICK, "--model", "own:absent").refused("Cannot load")


def test_simulate_names_a_leak_before_any_saving_and_draws(cli):
    TABLE.with_columns(pl.Series("yield", TRUTH), copy=pl.Series(TRUTH)).write_csv("t.csv")
    run = cli("simulate t.csv -t yield --model linear --seeds 2 --rounds 2 --plot c.png")
    assert run.table.shape == (12, 4)
    assert run.err.index("away: 'copy'") < run.err.index("times the labels")
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")


def test_a_leak_is_named_even_when_it_is_the_only_feature(cli):
    grades = np.array(["inactive"] * 9 + ["moderate", "active"])[np.arange(220) % 11]
    pl.DataFrame(
        {"name": [f"C{'O' * row}" for row in range(220)], "grade": grades, "hit": grades != "inactive"}
    ).write_csv("t.csv")
    run = cli("simulate t.csv -t hit --model linear --seeds 2 --rounds 1")
    assert run.status == 0
    assert "away: 'grade'" in run.err


def test_noise_is_called_no_gain(cli, rng):
    pl.DataFrame(rng.normal(size=(200, 4)), list("abcy")).with_columns(z=pl.when(pl.col("a") > -1).then("y")).write_csv(
        "t.csv"
    )
    assert "No gain" in cli("simulate t.csv -t y --ignore z --model gp --seeds 3 --rounds 2").err
    assert "No gain" in cli("pick t.csv -t z --ignore y -n 8").err


def test_audit_lists_a_slipped_decimal_point_first(cli):
    TABLE.with_columns(pl.Series("yield", [*TRUTH[:9], TRUTH[9].replace(".", ""), *TRUTH[10:]])).write_csv("t.csv")
    run = cli("audit t.csv -t yield")
    assert (run.table["sample"][0], run.table.height) == ("010", 120)


def test_the_demo_leaves_a_table_that_its_own_command_accepts(cli):
    run = cli("demo")
    before, by_chance, picked = (int(line.split(": ")[1].split()[0]) for line in run.err.splitlines()[1:4])
    assert picked < by_chance < before
    assert cli(run.err.splitlines()[-1].replace("askwise ", "")).status == 0
    table = Path("askwise-demo/digits.csv")
    table.write_text(table.read_text().replace(",,", ",one,", 1))
    assert cli("demo").refused("results that would be lost")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "askwise", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "pick" in run.stdout
    assert "numpy" not in run.stderr


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx"])
def test_a_table_of_over_a_thousand_columns_comes_back_whole(cli, rng, output):
    table = pl.DataFrame(rng.integers(10, 99, (12, 1_010)).astype(str))
    table.with_columns(y=pl.Series(["1.5", "2.5"] + [None] * 10)).write_csv("wide.csv")
    Path("wide.csv").write_text("A title\n" + Path("wide.csv").read_text())
    assert cli(f"pick wide.csv -t y -n 3 --model gp -o {output}").status == 0
    batch = read_table(Path(output), ["y"])
    assert batch.select(table.columns).equals(table[batch["askwise_row"].cast(int) - 1])
