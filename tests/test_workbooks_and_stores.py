"""Workbooks as their sheets show them, odd text files, Parquet, and files that must not be replaced."""

import datetime
import itertools
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P
from samples import recipes

import askwise
from askwise.io.reading import read_examples, read_table
from askwise.io.stores.opening import as_store
from askwise.io.writing import write_table

TABLE = recipes()[0]
PICK = "pick t.csv --target yield -n 8 --model gp"
SHOWN = [("DMF", "36:00:00", "43.5%"), ("DMF", "1:30:00", "#DIV/0!")]


def as_xlsx(path):
    sheet = (book := openpyxl.Workbook()).active
    sheet["B2"] = "A title"
    sheet.merge_cells("B2:D2")
    for row in ["solvent", "time", "yield"], ["DMF", 1.5, 0.435], [None, datetime.time(1, 30), "#DIV/0!"]:
        sheet.append([None, *row])
    sheet["C4"].number_format, sheet["D4"].number_format = "[h]:mm", "0%"
    sheet.merge_cells("B4:B5")
    book.save(path)


def as_xls(path):
    sheet = (book := xlwt.Workbook()).add_sheet("runs")
    for column, name in enumerate(["solvent", "time", "yield"], start=1):
        sheet.write(1, column, name)
    sheet.write_merge(2, 3, 1, 1, "DMF")
    for row, column, value, form in (2, 2, 1.5, "[h]:mm"), (3, 2, 1 / 16, "h:mm"), (2, 3, 0.435, "0.0%"):
        sheet.write(row, column, value, xlwt.easyxf(num_format_str=form))
    sheet.row(3).set_cell_error(3, "#DIV/0!")
    book.save(path)


def as_ods(path):
    def text(words, **about):
        (cell := TableCell(valuetype="string", **about)).addElement(P(text=words))
        return cell

    times = [TableCell(valuetype="time", timevalue=own) for own in ("PT36H00M00S", "PT01H30M00S")]
    rows = [
        [text("solvent"), text("time"), text("yield")],
        [text("DMF", numberrowsspanned=2), times[0], TableCell(valuetype="percentage", value=0.435)],
        [CoveredTableCell(), times[1], text("#DIV/0!", formula="of:=1/0")],
    ]
    book, sheet = OpenDocumentSpreadsheet(), Table(name="runs")
    for cells in [TableCell()], *rows:
        sheet.addElement(row := TableRow())
        for cell in TableCell(numbercolumnsrepeated=2), *cells:
            row.addElement(cell)
    book.spreadsheet.addElement(sheet)
    book.save(str(path))


@pytest.mark.parametrize(("name", "save"), [("t.xlsx", as_xlsx), ("t.xls", as_xls), ("t.ods", as_ods)])
def test_a_sheet_reads_as_it_shows(tmp_path, name, save):
    save(tmp_path / name)
    assert read_examples(tmp_path / name, ["yield"], notes := []).rows() == SHOWN
    assert "(#DIV/0!)" in notes[0]


def test_a_formula_that_was_never_calculated_is_named_and_is_no_zero(cli):
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["x", "y"], [1.5, 2.5], [2.5, None], [3.5, "=A4*2"]]):
            sheet.write_row(row, 0, cells)
        sheet.write_formula(2, 1, "=A3*2", None, 5)
    assert read_table(Path("t.xlsx"), ["y"])["y"].to_list() == ["2.5", "5", "#UNCALCULATED!"]
    assert cli("pick t.xlsx -t y").refused("data row 3", "save the workbook")


def test_sheets_are_chosen_by_name_or_taken_together(cli):
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"About": ["Three plates"], "yield": [40]}).to_excel(book, sheet_name="Notes", index=False)
        for plate in range(3):
            part = pd.DataFrame(TABLE[plate::3].to_dict(as_series=False))
            part.rename(columns=str.upper if plate else str).to_excel(book, sheet_name=f"Plate {plate}", index=False)
    predict = "predict t.xlsx -t yield --model linear"
    assert cli(predict).refused("'Plate 0', 'Plate 1'", "--sheet")
    assert cli(predict, "--sheet", "plate 9").refused("no sheet", "'Notes'")
    heights = [cli(predict, "--sheet", names).table.height for names in ("plate 1", "Plate 0,Plate 2", "all")]
    assert heights == [40, 80, 120]
    assert askwise.pick("t.xlsx", "yield", 80, model="linear", sheet="all").picked["sheet"].n_unique() == 3


@pytest.mark.parametrize("name", ["ΔG", "λmax", "é", "µ"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_with_few_accents_is_read_in_its_encoding(tmp_path, name, encoding):
    (path := tmp_path / "t.csv").write_bytes(TABLE.drop("solvent").rename({"yield": name}).write_csv().encode(encoding))
    assert read_table(path, []).columns[-1] == name


@pytest.mark.parametrize("mark", ",;\t")
def test_a_cell_that_starts_with_a_quoted_word_keeps_it(tmp_path, mark):
    lines = [["maker", "y"], ['"North" Labs', "1"], [f'"a{mark}""b"""', '"2" x'], ['"two\nlines"', "3"]]
    (path := tmp_path / "t.csv").write_text("\n".join(map(mark.join, lines)))
    assert read_table(path, ["y"]).rows() == [('"North" Labs', "1"), (f'a{mark}"b"', '"2" x'), ("two\nlines", "3")]


def test_a_repeated_name_that_is_not_the_target_is_numbered(cli):
    Path("t.csv").write_text(TABLE.with_columns(a=pl.col("heat"), b=pl.col("dose")).write_csv().replace("a,b", "at,at"))
    run = cli(PICK, "--ignore", "at")
    assert run.table.columns[5:7] == ["at", "at (2)"]
    assert "Numbers: heat, dose." in run.err


@pytest.mark.parametrize(
    ("lines", "left_out"),
    [
        (["TYPE_OF_RESULT,,FLOAT,,FLOAT", "TYPE_OF_UNIT,,C,,%", "TYPE_OF_TEST,,,,7"], 3),
        (["Number,Bath,Amount,Medium,Outcome", "#,°C,mg,,%"], 2),
        (["control,20.5,300,water,n.t."], 0),
    ],
)
def test_rows_that_describe_the_columns_are_left_out(tmp_path, lines, left_out):
    header, body = TABLE.write_csv().split("\n", 1)
    (path := tmp_path / "t.csv").write_text("\n".join([header, *lines, body]))
    assert read_examples(path, ["yield"], notes := []).height == 120 + len(lines) - left_out
    assert len(notes) == left_out


def test_headings_and_statistics_are_left_out_wherever_they_stand(tmp_path):
    lines = TABLE.write_csv().splitlines()
    lines[60:60] = ["Mean,,,,41.5", "Second week of runs"]
    (path := tmp_path / "t.csv").write_text("\n".join([*lines, "Mittelwert:,,,,40.2", "Coefficient of variation,,,,9"]))
    assert read_examples(path, ["yield"], notes := []).equals(TABLE)
    assert "'Mean', 'Second week of runs'" in notes[-1]


def test_a_header_of_two_rows_is_one(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in ["id", "yield", None], [None, "mean", "SD"], ["a", 5, 1]:
        sheet.append(row)
    sheet.merge_cells("A1:A2")
    book.save(path := tmp_path / "t.xlsx")
    assert read_table(path, ["yield"]).to_dicts() == [{"id": "a", "yield": "5", "yield SD": "1"}]


def test_pick_takes_a_table_with_no_target_yet(cli):
    table = TABLE.drop("yield").with_columns(solvent=pl.col("solvent") + "; dry; fresh; cold; pure; clean")
    table.rename({"sample": ""}).write_csv("t.csv", quote_style="always")
    batch = cli(PICK).table
    assert batch.columns[1:5] == ["heat", "dose", "solvent", "yield"]
    batch.with_columns(pl.col("dose").alias("yield")).write_csv("b.csv")
    assert "8 labelled" in cli("predict t.csv -t yield --results b.csv --model linear").err
    assert cli("predict t.csv -t yield").refused("no column 'yield'", "'heat', 'dose'")
    assert cli("pick t.csv -t haet").refused("Did you mean 'heat'")


def test_every_type_of_parquet_column_works(cli):
    hours = pl.duration(seconds=pl.col("dose").cast(float).cast(int) * 60)
    kinds = {"solvent": pl.col("solvent").cast(pl.Categorical), "dose": hours, "raw": pl.lit(b"\xff\x00")}
    TABLE.with_columns(**kinds, start=pl.time(pl.int_range(120) % 24)).write_parquet("t.parquet")
    for output in "b.csv", "b.xlsx", "b.parquet":
        run = cli("pick t.parquet -t yield -n 4 --model linear -o", output)
        assert "Numbers: heat, dose, start." in run.err
        read_table(Path(output), []).with_columns(pl.lit("30.5").alias("yield")).write_csv("r.csv")
        assert "44 labelled" in cli("pick t.parquet -t yield -n 4 --model linear --results r.csv").err


def test_a_partitioned_folder_has_its_columns_and_not_its_log(tmp_path):
    for (solvent,), part in TABLE.group_by("solvent"):
        (folder := tmp_path / f"solvent={solvent.replace('é', '%C3%A9')}").mkdir()
        part.drop("solvent").write_parquet(folder / "part.parquet")
    (log := tmp_path / "_delta_log").mkdir()
    pl.DataFrame({"add": [1]}).write_parquet(log / "0.checkpoint.parquet")
    for pool in tmp_path, tmp_path / "**" / "*.parquet":
        assert as_store(pool, [], []).whole().rows.sort("sample").select(TABLE.columns).equals(TABLE)
    (log / "1.json").write_text('{"remove":{"path":"part.parquet"}}')
    with pytest.raises(askwise.InputError, match="scan_delta"):
        as_store(tmp_path, [], [])


def test_ids_stay_text_in_a_workbook(tmp_path):
    table = pl.DataFrame({"id": ["2.1", "2.10", "3"], "well": ["1E6", "1F6", "007"], "dose": ["2.50", "3", "1e-05"]})
    write_table(table, path := tmp_path / "t.xlsx", names=["id"])
    assert list(openpyxl.load_workbook(path).active.values)[1:] == [
        ("2.1", "1E6", 2.5),
        ("2.10", "1F6", 3),
        ("3", "007", 1e-5),
    ]


PIECES = [*"0123456789.,;-+=@'\"eE%\t\n |_µ<&", "007", "1.50", "NA", "TRUE", "2024-01-02", "_x000D_", "#N/A", "😀"]
FILES = itertools.count()


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet"])
@given(
    st.lists(
        st.lists(
            st.none() | st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join), min_size=3, max_size=3
        ),
        min_size=1,
        max_size=6,
    )
)
def test_a_table_comes_back_cell_for_cell(tmp_path_factory, suffix, rows):
    table = pl.DataFrame(rows, dict.fromkeys(["id", "a;b", "=y"], pl.String), orient="row")
    table = table.with_columns(askwise_row=pl.int_range(1, pl.len() + 1).cast(pl.String))
    write_table(table, path := tmp_path_factory.getbasetemp() / f"{next(FILES)}{suffix}", names=["id"])
    assert read_table(path, table.columns).rows() == table.rows()


def add_sheet(path):
    (book := openpyxl.load_workbook(path)).create_sheet("raw").append([1])
    book.save(path)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("b.xlsx", add_sheet),
        ("b.csv", lambda path: path.write_bytes(path.read_bytes().replace(b"water", b"wet", 1))),
        ("b.parquet", lambda path: pl.read_parquet(path).with_columns(note=1).write_parquet(path)),
        ("b.html", lambda path: path.write_text("My own page")),
    ],
)
def test_only_an_unchanged_file_of_askwises_is_replaced(cli, name, change):
    TABLE.write_csv("t.csv")
    command = f"{PICK} --model linear {'--report' if name.endswith('html') else '-o'} {name}"
    assert [cli(command, "--seed", seed).status for seed in "01"] == [0, 0]
    change(path := Path(name))
    changed = path.read_bytes()
    assert cli(command).refused(name, "would be lost")
    assert path.read_bytes() == changed


def test_a_failed_parquet_write_is_one_sentence(cli, monkeypatch):
    def full(*_, **__):
        raise pl.exceptions.ComputeError("parquet: underlying IO error: No space left on device")

    TABLE.write_csv("t.csv")
    monkeypatch.setattr(pl.DataFrame, "write_parquet", full)
    assert cli(PICK, "-o", "b.parquet").refused("Cannot write b.parquet", "No space")
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
