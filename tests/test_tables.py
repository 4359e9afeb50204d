"""Tables as people really save them."""

import datetime
import gzip
import re
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from samples import recipes

import askwise
from askwise.data.targets import read_target
from askwise.io import cells
from askwise.io.dates import read_dates
from askwise.io.reading import read_table
from askwise.io.writing import write_table

TABLE = recipes()[0]
CLEAN = TABLE.write_csv()
PICK = "pick t.csv --target yield -n 8 --model gp"


def blanks(mark):
    return TABLE.with_columns(pl.col("yield").fill_null(mark)).write_csv()


def dose(form):
    return TABLE.with_columns(dose=pl.Series([form(float(value)) for value in TABLE["dose"]]))


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAVED = {
    "semicolons": CLEAN.replace(",", ";").encode(),
    "tabs": CLEAN.replace(",", "\t").encode(),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "thousands": dose(lambda value: f"${value:,.2f}").write_csv().encode(),
    "european thousands": dose(european).write_csv(separator=";").encode(),
    "spaced thousands": dose(lambda value: f"{value:,.2f}".replace(",", "\u00a0")).write_csv().encode(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "carriage returns": CLEAN.replace("\n", "\r").encode(),
    "title": f"Yields; spring, run 2\nyield\n\n{CLEAN}".encode(),
    "separator hint": f"sep=,\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n").encode(),
    "trailing separators": CLEAN.replace("\n", ",,\n").encode(),
    "short rows": CLEAN.replace(",\n", "\n").encode(),
    "repeated header": CLEAN.replace("\n060", "\nsample,heat,dose,solvent,yield\n060").encode(),
    "padded cells": CLEAN.replace(",", " , ").encode(),
    "header case": CLEAN.replace("yield", " YIELD ").encode(),
    "category case": CLEAN.replace("water", "Water", 9).encode(),
    "units row": CLEAN.replace("yield\n", "yield\n,°C,mg,,%\n").encode(),
    "totals and notes": f"{CLEAN}Total,6600,186000,,1640\n\nExported on Monday by the lab\n".encode(),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 5).encode(),
    "all quoted": TABLE.write_csv(quote_style="always").encode(),
    **{f"blank as {mark!r}": blanks(mark).encode() for mark in ("NA", "n/a", "NaN", "  ", "#N/A", "-")},
}


@pytest.fixture
def clean_rows(cli):
    Path("t.csv").write_bytes(CLEAN.encode())
    return cli(PICK).rows


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_form_gives_the_clean_files_batch(cli, clean_rows, form):
    Path("t.csv").write_bytes(SAVED[form])
    assert cli(PICK).rows == clean_rows


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet", "t[1].TSV"])
def test_every_format_reads_and_writes(cli, clean_rows, name):
    write_table(TABLE, Path(name))
    assert cli(PICK.replace("t.csv", name), "-o", f"batch-{name}").status == 0
    batch = read_table(Path(f"batch-{name}"), ["yield"])
    assert batch["askwise_row"].cast(int).to_list() == clean_rows
    assert batch["sample"].to_list() == [f"{row:03}" for row in clean_rows]


def test_a_workbook_is_found_on_its_sheet_with_every_digit(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Read", "me", "first", "please"])
        sheet = book.add_worksheet("Data")
        sheet.write(0, 1, "Assay results")
        sheet.write_row(2, 1, ["id", "day", "IC50"])
        sheet.write_row(3, 1, ["007", None, 1.25e-10])
        sheet.write_datetime(3, 2, datetime.date(2024, 2, 1), book.add_format({"num_format": "dd/mm/yy"}))
        sheet.write_row(4, 1, [8, None, ">1e-5"])
    table = read_table(path, ["ic50"])
    assert table["id", "IC50"].rows() == [("007", "1.25e-10"), ("8", ">1e-5")]
    assert read_dates(table["day"])[0] == datetime.datetime(2024, 2, 1)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", ["no rows"]),
        (b"a,yield\n", ["no rows"]),
        (b"a,yeild\n1,2\n", ["no column 'yield'", "'a', 'yeild'"]),
        (b"a,yield,yield\n1,2,3\n", ["more than one column named 'yield'"]),
        (b"a,yield\n1,2\n3,4,5\n", ["row 2", "more cells"]),
        (b'a,yield\n1,2\n"3,4\n5,6\n', ["quotation mark", "line 3"]),
        (b"a;yield\n1;1,234\n2;5,678\n3;\n", ["'1,234'", "--decimal"]),
        (b"day,yield\n01/02/2024,1.5\n03/04/2024,\n", ["'01/02/2024'", "day or the month"]),
        (b"name,yield\n" + b"".join(b"item%d,\n" % row for row in range(20)), ["No column", "identifier"]),
        (b"PK\x03\x04\0\0\0\0\x81", ["not a text table"]),
        (gzip.compress(b"a,yield\n1,2\n"), ["not a text table"]),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(cli, content, words):
    Path("t.csv").write_bytes(content)
    assert cli(PICK).refused(*words)


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.csv.gz"])
def test_a_damaged_or_absent_file_is_refused(cli, name):
    assert cli(f"pick {name} -t y").refused("Cannot read", name)
    Path(name).write_text("a,y\n1,2\n")
    assert cli(f"pick {name} -t y").refused("Cannot read", name)


def test_a_file_past_the_limit_is_refused(cli, monkeypatch):
    monkeypatch.setattr("askwise.io.reading.MAX_TEXT_BYTES", 1_000)
    Path("t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert cli("pick t.csv.gz -t yield").refused("limit", "--pool")


@pytest.mark.parametrize(("mark", "size"), [("comma", 1.5), ("point", 1_500)])
def test_the_decimal_option_settles_an_ambiguous_comma(cli, mark, size):
    Path("t.csv").write_text("a;y\n5;1,500\n7;1,500\n9;\n")
    assert float(cli(f"predict t.csv -t y --decimal {mark}").table["askwise_prediction"][2]) == size


@given(st.floats(-1e9, 1e9))
def test_numbers_read_back_in_either_convention(value):
    expected = float(f"{value:.2f}")
    assert cells.numbers(pl.Series([f"{value:,.2f}", f" €{value:.2f} "])).tolist() == [expected] * 2
    assert cells.numbers(pl.Series([european(value)]), ",")[0] == expected


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d/%m/%Y %H:%M", "%d-%b-%Y", "%Y-%m-%dT%H:%M:%SZ"]
)
def test_dates_are_read_in_common_forms(form):
    days = [datetime.datetime(2024, 2, 1), datetime.datetime(2024, 12, 25)]
    assert read_dates(pl.Series([*(day.strftime(form) for day in days), "n/a"])).to_list() == [*days, None]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx", "t.parquet"])
def test_text_stays_text_and_survives_the_round_trip(tmp_path, name):
    text = ["=1+1", "@SUM(A1)", "-x", "+1", "-", '<script>"a",\n</script>', "007", "12345678901234567890", "µM", '5" d']
    table = pl.DataFrame({'=say "a"': text, "y": "1"})
    write_table(table, path := tmp_path / name)
    assert read_table(path, ["y"]).equals(table)
    if name == "t.csv":
        assert not re.search(r'(^|,)"?(=|@|-x)', path.read_text("utf-8-sig"), re.MULTILINE)


def test_a_workbook_holds_no_formula(tmp_path):
    write_table(pl.DataFrame({"a": ["=1+1", "2.5"]}), path := tmp_path / "t.xlsx")
    sheet = zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")
    assert b"<f>" not in sheet
    assert b"<v>2.5</v>" in sheet


@pytest.mark.parametrize(
    ("how", "values", "failed"),
    [("bounds", [1e4, 0.1, np.nan], [4]), ("failures", [np.nan] * 3, [2, 3, 4]), ("unmeasured", [np.nan] * 3, [])],
)
def test_text_in_a_numeric_target_is_taken_as_told(how, values, failed):
    column = ["1.5", "20", ">10000", "< 0.1", "oil", None]
    with pytest.raises(askwise.InputError, match=r"'oil' in data row 5.*--non-numeric"):
        read_target(column, "y")
    target = read_target(column, "y", non_numeric=how)
    assert target.values == pytest.approx([1.5, 20, *values, np.nan], nan_ok=True)
    assert np.flatnonzero(target.failed).tolist() == failed


@pytest.mark.parametrize(
    ("column", "task"),
    [
        ([0, 1, 1, None], "classification"),
        ([True, False], "classification"),
        (["<=50K", ">50K"], "classification"),
        ([326, 1200, 4800], "regression"),
        ([0.5, 1.5, 0.5, 1.5], "regression"),
        (list(range(0, 600, 7)), "regression"),
    ],
)
def test_the_task_follows_from_the_labels(column, task):
    assert read_target(column, "y").task == task


def test_marks_in_a_class_column_are_read_as_stated():
    column = ["Mild", "mild ", "None", "NA", None]
    target = read_target(column, "y", from_file=True)
    assert (target.classes.tolist(), target.labelled.sum()) == (["Mild", "None"], 3)
    assert "'NA' in 'y' was read as no label" in target.notes[0]
    assert "'None' in 'y' was read as a class" in target.notes[1]
    assert "NA" in read_target(column, "y", from_file=True, keep=["NA"]).classes
    assert len(read_target(["AA", "Aa", "aa"], "y", from_file=True).classes) == 3
