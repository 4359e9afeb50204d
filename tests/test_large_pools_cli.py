"""Pools that are read a piece at a time, from the command line."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import recipes

from askwise.io.reading import read_table

pytestmark = pytest.mark.usefixtures("small_pieces")
PICK = "pick table.csv -t yield --model gp --pool pool*.csv -n 12"


@pytest.fixture
def lab(cli):
    """Leave 40 labelled and 20 blank rows in a table, and the rest in two files. Return all rows, and their yields."""
    rows, truth = recipes(8_000)
    rows[:60].write_csv("table.csv")
    rows[60:5_000].drop("yield").write_csv("pool1.csv")
    rows[5_000:].drop("yield").with_columns(shelf=pl.lit("B")).write_csv("pool2.csv")
    return rows, truth


def fill(path, truth):
    batch = read_table(Path(path), ["yield"])
    batch.with_columns(pl.Series("yield", np.array(truth)[batch["askwise_row"].cast(int) - 1])).write_csv(path)
    return batch["askwise_row"].cast(int).to_list()


def test_the_batch_is_that_of_one_table_and_keeps_its_cells_as_typed(cli, lab):
    lab[0].write_csv("all.csv")
    run = cli(f"{PICK} --report page.html")
    assert run.rows == cli("pick all.csv -t yield --model gp -n 12").rows
    assert run.table.select(lab[0].columns).equals(lab[0][np.array(run.rows) - 1])
    assert run.table["shelf"].to_list() == ["B" if row > 5_000 else None for row in run.rows]
    assert "40 labelled, 7,960 candidates" in run.err
    assert "Not used (identifier): sample" in run.err


def test_a_pool_as_a_spreadsheet_saves_it_gives_the_same_batch(cli, lab):
    expected = cli(PICK).rows
    text = Path("pool2.csv").read_text().replace(",", ";").replace(".", ",").replace("heat", " Heat")
    Path("pool2.csv").write_bytes(("Stock list\n\n" + text + "Total;1;2\n").replace("\n", "\r\n").encode("cp1252"))
    run = cli(PICK)
    assert run.rows == expected
    assert "a line at the foot" in run.err


@pytest.mark.parametrize("option", ["", "--id sample"])
def test_results_are_matched_to_the_pool_even_after_it_has_been_sorted(cli, lab, option):
    assert cli(f"{PICK} {option} -o first.csv").status == 0
    first = fill("first.csv", lab[1])
    second = cli(f"{PICK} {option} --results first.csv")
    assert "52 labelled" in second.err
    assert not set(second.rows) & set(first)
    pl.read_csv("pool1.csv", infer_schema=False).reverse().write_csv("pool1.csv")
    third = cli(f"{PICK} {option} --results first.csv")
    assert "52 labelled" in third.err
    assert not set(third.table["sample"].cast(int)) & set(first)


def test_results_typed_into_the_pool_count_and_a_bad_one_is_named_by_its_row(cli, lab):
    pool = lab[0][60:5_000].with_columns(pl.when(pl.col("sample") == "4321").then(pl.lit("7")).alias("yield"))
    pool.write_csv("pool1.csv")
    assert "1 rows of the pool have a result" in cli(PICK).err
    pool.with_columns(pl.col("yield").replace("7", "7?")).write_csv("pool1.csv")
    assert cli(PICK).refused("'7?' in data row 4,321")


def test_rows_are_included_excluded_and_required_by_name(cli, lab):
    run = cli(f"{PICK} --id sample --include 7777 --exclude solvent=DMSO --exclude 6001 --require shelf=B")
    assert run.rows[0] == 7_777
    assert min(run.rows) > 5_000
    assert "DMSO" not in run.table["solvent"][1:]
    assert cli(f"{PICK} --include 7001").rows[0] == 7_001
    assert cli(f"{PICK} --id sample --include 99999").refused("'99999'")


def test_pool_rows_whose_id_is_in_the_table_are_not_offered(cli, lab):
    lab[0][:5_000].drop("yield").with_columns(pl.col("heat") + "1").write_csv("pool1.csv")
    rows = cli(f"{PICK} --id sample --require sample<70 -n 100").rows
    assert sorted(rows) == [*range(41, 61), *range(121, 130)]


@pytest.mark.parametrize("output", ["out.parquet", "out.csv.gz", "out.xlsx", None])
def test_predictions_are_written_for_every_row_with_the_results_filled_in(cli, lab, output):
    pl.DataFrame({"sample": ["7000"], "yield": ["33.3"]}).write_csv("told.csv")
    run = cli(
        "predict table.csv -t yield --model gp --pool pool*.csv --id sample --results told.csv"
        + f" -o {output}" * bool(output)
    )
    table = read_table(Path(output), ["yield"]) if output else run.table
    assert table["askwise_row"].cast(int).to_list() == list(range(1, 8_001))
    assert table["yield"].drop_nulls().len() == 41
    assert table["yield"][6_999] == "33.3"
    assert np.abs(table["askwise_prediction"].cast(float).to_numpy() - np.array(lab[1], float)).mean() < 3


def test_an_audit_names_pool_rows_by_their_numbers(cli, lab):
    pl.DataFrame({"sample": ["7000"], "yield": ["999"]}).write_csv("told.csv")
    run = cli(
        "audit table.csv -t yield --model linear --pool pool*.csv --id sample --results told.csv --confirm --json"
    )
    assert json.loads(run.out)["table"][0]["sample"] == "7000"


def test_a_pool_file_is_never_overwritten_and_must_have_the_features(cli, lab):
    assert cli(f"{PICK} -o pool2.csv").refused("also an input")
    lab[0].drop("dose").write_parquet("short.parquet")
    assert cli(f"{PICK} --pool short.parquet").refused("short.parquet lacks", "'dose'")
