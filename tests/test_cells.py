"""What a cell means: numbers with units, bounds and error bars, the words among them, and classes."""

import contextlib
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from samples import recipes

import askwise
from askwise import InputError
from askwise.data.near_misses import is_slip
from askwise.data.out_of_line import out_of_line
from askwise.data.targets import read_target, read_targets
from askwise.io import cells
from askwise.io.decimals import with_decimal_points

TABLE, TRUTH = recipes()
PICK = "pick t.csv --target yield -n 8 --model gp"
NAN, INF = np.nan, np.inf


def target(*column, name="y", **options):
    return read_target(list(column), name, from_file=True, **options)


def test_an_ordinary_assay_column_needs_no_option():
    read = target("3.5", ">10000", "<1", "12 nM", "8 ± 2", "n.t.", "failed", "~5", "n.d.", None)
    assert read.lower == pytest.approx([3.5, 1e4, -INF, 12, 8, NAN, NAN, 5, NAN, NAN], nan_ok=True)
    assert read.upper == pytest.approx([3.5, INF, 1, 12, 8, NAN, NAN, 5, NAN, NAN], nan_ok=True)
    assert (np.flatnonzero(read.failed).tolist(), read.error[4], read.unit) == ([6], 2, "nM")
    assert all(words in read.notes[-1] for words in ("2 as bounds", "1 as failures", "2 as not tested"))


@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("y", ["1.5 µM", "2.5 uM", "300 nM", ">0.1 mM"], [1.5, 2.5, 0.3, 100]),
        ("IC50 (nM)", ["1.5 μM", "20", "0.07 µM"], [1500, 20, 70]),
        ("IC50_uM", ["1.5", "200 nM"], [1.5, 0.2]),
        ("y", ["1.5 mg/mL", "2.5 mg/ml", "300 ug.mL-1"], [1.5, 2.5, 0.3]),
        ("y", ["4.5 h", "30 min", "2h", "1 day"], [4.5, 0.5, 2, 24]),
        ("y", ["1:30", "36:00:00", "0:00:36"], [1.5, 36, 0.01]),
        ("y", ["1.2×10⁻³", "4.5 x 10^2", "−3.5"], [1.2e-3, 450, -3.5]),  # noqa: RUF001
        ("y", ["8,5 ± 0,2 °C", "9,25 °C"], [8.5, 9.25]),
        ("y", ["40.3 (±1.2)", "41.5 +/- 2 (n=3)", "39.1*"], [40.3, 41.5, 39.1]),
        ("y", ["3.5 widgets", "2.5 widgets", "1.5 widget"], [3.5, 2.5, 1.5]),
        ("y", ["86", "12%", ">95 %", "43.5"], [86, 12, 95, 43.5]),
        ("y", ["0.86", "0.4", "0.55", "43%", ">95%"], [0.86, 0.4, 0.55, 0.43, 0.95]),
        ("impurity (%)", ["0.1", "0.3", "0.8", "0.5%"], [0.1, 0.3, 0.8, 0.5]),
        ("yield", ["no reaction"] * 9 + ["45"], [0] * 9 + [45]),
        ("y", ["45%", "82%", "<1", "<1", "<1", "0"], [45, 82, 1, 1, 1, 0]),
        ("profit", ["($73.50)", "$12.25"], [-73.5, 12.25]),
    ],
)
def test_a_column_is_put_on_one_scale(name, column, values):
    read = target(*column, name=name, task="regression" if name == "yield" else None)
    assert (read.task, read.values.tolist()) == ("regression", pytest.approx(values))


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (["1.5", "2.5", "(73)"], r"'\(73\)' in data row 3.*negative"),
        (["1.5 nM", "2.5 nM", "3 mg/mL"], "'3 mg/mL'.*in nM"),
        (["1.5 nM", "2.5 µM", "3"], "no unit: '3' in data row 3"),
        (["1.5", "2.5", "45 impure"], "'45 impure'.*--means"),
        (["0.1", "0.3", "0.8", "2%"], "may be fractions"),
        (["45%", "82%", "61%", "0.43"], "may be fractions: '0.43'"),
        (["no signal"] * 9 + ["45.5"], "'no signal'.*and 4 more"),
        (["1.5", "#DIV/0!"], "formula"),
        (["good", "bad", "#REF!"], "errors: '#REF!' in data row 3"),
    ],
)
def test_what_is_unclear_is_asked_about(column, words):
    with pytest.raises(InputError, match=words):
        target(*column)


def test_a_word_can_be_given_a_meaning(cli):
    words = pl.Series(["Trace", "oil", "lost", "none left"])
    TABLE.with_columns(TABLE["yield"].clone().scatter(range(4), words)).write_csv("t.csv")
    meanings = ["trace=<=1", "oil=0", "lost=failed", "none left=untested"]
    run = cli(PICK, *(part for meaning in meanings for part in ("--means", meaning)))
    assert all(words in run.err for words in ("38 labelled", "1 as bounds", "1 as failures", "1 as not tested"))


@pytest.mark.parametrize("column", [["1.9", "2.05", "2.2", "1,893"], ["1,9", "2,05", "2,2", "1.893"]])
def test_a_thousand_among_numbers_near_two_is_asked_about(column):
    with pytest.raises(InputError, match=r"'1.893' in data row 4"):
        with_decimal_points(pl.DataFrame({"y": column}), None)
    assert with_decimal_points(pl.DataFrame({"y": ["950.5", "20", "700", "1,893"]}), None)["y"][3] == "1893"


@pytest.mark.parametrize("model", ["gp", "linear"])
def test_a_wide_error_bar_counts_for_less(model):
    x = np.linspace(0, 1, 24)

    def miss(error):
        values = 10 * x + 0.8 * np.sin(7.0 * np.arange(24)) + 9 * (np.arange(24) == 12)
        y = [f"{own:.2f} ± {error if place == 12 else 0.1}" for place, own in enumerate(values)]
        return abs(askwise.fit(x[:, None], y, model).predict(x[:, None]) - 10 * x).mean()

    assert miss(20) < 0.7 * miss(0.1)


def test_a_model_that_takes_no_weights_still_fits_labels_with_error_bars():
    from sklearn.neighbors import KNeighborsRegressor

    x = np.arange(20.0)[:, None]
    learner = askwise.fit(x, [f"{own / 2} ± {1 + own}" for own in range(20)], KNeighborsRegressor(1))
    assert learner.predict(x[3:4]) == pytest.approx([1.5])


@pytest.mark.parametrize("form", ["{:.4f} h", "{:.4f}h"])
def test_a_feature_with_units_is_a_number_in_the_unit_of_the_fit(form):
    hours = np.linspace(0.5, 6, 30)
    learner = askwise.fit(pl.DataFrame({"time": [form.format(own) for own in hours]}), 10 * hours, "linear")
    for later in ["120 min", "180 min"], ["2", "3"], ["2:00", "3:00:00"]:
        assert learner.predict(pl.DataFrame({"time": later})) == pytest.approx([20, 30], rel=0.02)


def test_percentages_in_later_rows_meet_a_model_of_fractions():
    share = np.linspace(0.1, 0.9, 30)
    learner = askwise.fit(pl.DataFrame({"purity": share}), 10 * share, "linear")
    assert learner.predict(pl.DataFrame({"purity": ["20%", "80%"]})) == pytest.approx([2, 8], rel=0.1)


@pytest.mark.parametrize("names", [["12b", "13b", "14b"], ["1:2", "1:10", "1:20"], ["1 M NaOH", "2 M KOH", "3 M KOH"]])
def test_names_that_start_with_a_digit_are_not_numbers(names):
    assert np.isnan(cells.numbers(pl.Series(names))).all()


def test_numbers_in_units_that_do_not_convert_are_categories():
    table = pl.DataFrame({"age": ["1 week", "2 weeks", "3 weeks", "1 month"] * 5})
    assert askwise.fit(table, np.arange(20) / 3, "linear").columns[0].kind == "category"


def chembl():
    return pl.DataFrame(
        {
            "x": np.arange(6) * 1.5,
            "MW relation": "=",
            "MW": np.arange(6) * 20.5,
            "Standard Relation": ["'='", "'>'", "'<='", "'='", None, None],
            "Standard Value": [5.5, 1e4, 1, 2, None, None],
            "Standard Units": ["nM", "nM", "nM", "uM", None, None],
        }
    )


@pytest.mark.parametrize("way", ["file", "pandas", "campaign"])
def test_columns_of_signs_and_units_belong_to_their_target(tmp_path, way):
    chembl().write_csv(path := tmp_path / "t.csv")
    if way == "campaign":
        model = askwise.Campaign.new(tmp_path / "c.db", path, "Standard Value", model="linear").fitted_model()
    else:
        model = askwise.fit(path if way == "file" else pd.read_csv(path), "Standard Value", "linear")._model
    read = model.observations[0]
    assert (read.lower[:4].tolist(), read.upper[:4].tolist()) == ([5.5, 1e4, -INF, 2e3], [5.5, INF, 1, 2e3])
    assert [column.name for column in model.columns if column.kind] == ["x", "MW"]


def test_the_signs_of_another_column_are_not_the_targets(tmp_path):
    chembl().with_columns(pl.lit(">").alias("MW relation")).drop("Standard Relation").write_csv(tmp_path / "t.csv")
    assert np.isfinite(
        askwise.fit(tmp_path / "t.csv", "Standard Value", "linear")._model.observations[0].upper[:4]
    ).all()


@pytest.mark.parametrize(
    ("typed", "name", "expected"),
    [
        ("card_swalowed", "card_swallowed", True),
        ("card swallowed", "card_swallowed", True),
        ("water.", "water", True),
        ("DMF,", "DMF", True),
        ("acetontirile", "acetonitrile", True),
        ("tolueme", "toluene", True),
        ("island", "inland", False),
        ("hexene", "hexane", False),
        ("inactive", "active", False),
        ("stage iii", "stage ii", False),
        ("class_12", "class_1", False),
        ("HER2-", "HER2+", False),
        ("CO", "Co", False),
    ],
)
def test_a_slip_is_told_from_another_name(typed, name, expected):
    assert is_slip(typed, name) == expected


def test_a_near_miss_of_a_class_or_category_is_asked_about(cli, caplog):
    column = ["toxic"] * 6 + ["benign"] * 6 + ["bengin"]
    with pytest.raises(InputError, match="'benign', but there is 'bengin' in data row 13"):
        target(*column)
    assert len(target(*column, confirm=True).classes) == 3
    (table := TABLE.with_columns(TABLE["solvent"].clone().scatter(50, "water."))).write_csv("t.csv")
    assert cli(PICK).refused("'water.' in data row 51", "--confirm")
    assert cli(PICK, "--confirm").status == 0
    assert any("'water.'" in note for note in askwise.fit(table, "yield", "linear").notes)


def test_declared_classes_are_the_only_ones():
    assert target("1", "2", "3", None, keep=["1", "2", "3"]).classify
    assert len(target("Low", "low ", "NA", keep=["low", "high", "NA"]).classes) == 2
    with pytest.raises(InputError, match="'medium' in data row 2"):
        target("low", "medium", keep=["low", "high"])


@pytest.mark.parametrize("column", [["a|b", "b", "c; a", None], [["a", "b"], ["b"], ["c", "a"], None]])
def test_each_tag_is_a_target(column):
    tags = read_targets(pd.Series(column, name="topic"), 4, from_file=True)
    assert [own.name for own in tags] == ["topic=a", "topic=b", "topic=c"]
    assert [own.values[:3].tolist() for own in tags] == [[1, 0, 1], [1, 1, 0], [0, 0, 1]]
    assert len(read_targets(["pet|cat", "pet|dog", "food|egg"], 3, from_file=True)) == 1


def test_tags_are_picked_for_and_told(cli, rng):
    x = rng.uniform(size=(80, 2)).round(3)
    truth = ["|".join(np.array(["hot", "wet"])[own > 0.5]) or "none" for own in x]
    pl.DataFrame({"a": x[:, 0], "b": x[:, 1], "tags": truth[:40] + [None] * 40}).write_csv("t.csv")
    table = cli("predict t.csv -t tags --model linear").table[40:]
    assert np.mean((table["askwise_prediction_tags=hot"] == "yes").to_numpy() == (x[40:, 0] > 0.5)) > 0.85
    assert cli("pick t.csv -t tags -n 3 --model linear").table["tags"].null_count() == 3
    campaign = askwise.Campaign.new("c.db", Path("t.csv"), "tags", model="linear")
    batch = campaign.ask(6)
    assert batch["askwise_prediction_tags=wet"].null_count() == 0
    assert campaign.tell(batch.with_columns(tags=pl.Series(truth).gather(batch["askwise_row"] - 1))).new == 6
    assert cli("campaign tell c.db --row 80 --value hot|#REF!").refused("errors")
    assert cli("campaign status c.db").status == cli("campaign report c.db").status == 0


@pytest.mark.parametrize(
    ("told", "known", "expected"),
    [
        ([0, 0.4, 100], [31, 44, 58, 62, 86], [False] * 3),
        ([-999, 50], [31, 44, 58, 62, 86], [True, False]),
        ([0.43, 0.86, 0.5], [0, 12, 44, 58, 62, 86], [True] * 3),
        ([9e4, 0.02], [1, 30, 200, 900, 8e3], [False] * 2),
        ([8.5], [7.0, 7.01, 7.02, 7.03, 7.04], [False]),
    ],
)
def test_only_a_value_far_from_the_others_is_out_of_line(told, known, expected):
    assert out_of_line(np.array(told, float), np.array(known, float)).tolist() == expected


PIECES = [*"0123456789.,-+−eE%<>=~±()*:/ \n'$|;x^³٣", "10", "nM", "µM", "h", "min", "inf", "n.t.", "failed", "1e308"]  # noqa: RUF001
CELLS = st.none() | st.text(max_size=8) | st.lists(st.sampled_from(PIECES), max_size=7).map("".join)


@given(st.lists(CELLS, min_size=1, max_size=6), st.sampled_from(["y", "y (nM)", "yield %"]))
@example(["1e308 mM", "1 nM", "1 nM"], "y")
@example(["٣:00", "1 ± 1e999"], "y")
def test_any_cells_give_values_or_an_input_error(column, name):
    series = pl.Series(name, column, pl.String)
    assert len(cells.numbers(series)) == len(column)
    with contextlib.suppress(InputError):
        for read in read_targets(with_decimal_points(series.to_frame(), None), len(column), from_file=True):
            assert np.isfinite(read.values[read.labelled]).all()
            assert not (read.failed & read.labelled).any()
            assert read.trust is None or np.isfinite(read.trust).all()


def test_a_stream_reads_words_and_units_as_a_table_does(cli):
    y = [f"{row + 0.5} nM" if row < 40 else f"{(row + 0.5) / 1_000} µM" for row in range(59)]
    pl.DataFrame({"x": np.arange(60) / 7, "y": [*y, "trace"]}).write_csv("t.csv")
    table = cli("stream t.csv -t y --budget 1 --means trace=59.5nM").table
    assert table["askwise_value"].cast(float).to_list() == pytest.approx(np.arange(60) + 0.5, rel=0.05)


@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("eluent", ["50:50", "70:30", "90:10"], [NAN] * 3),
        ("RT (min)", ["4:30", "2.5"], [4.5, 2.5]),
        ("stop", ["9:30", "10:00"], [9.5, 10]),
        ("ic50_nm", ["20", "1 µM"], [20, 1_000]),
        ("hours", ["2", "30 min"], [2, 0.5]),
    ],
)
def test_a_columns_name_says_what_its_cells_are(name, column, values):
    assert cells.numbers(pl.Series(name, column)) == pytest.approx(values, nan_ok=True)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (["20.5", "4000", ">10 µM"], "may not be in the same"),
        (["400.5", "4000", "0.05 µM"], "may not be in the same"),
        (["cat", "dog", "pending"], "may be no result"),
        (["cat", "dog", "cat; unsure"], "--task tags"),
    ],
)
def test_one_odd_cell_does_not_change_a_whole_column(column, words):
    with pytest.raises(InputError, match=words):
        target(*column)


def test_classes_that_look_like_something_else_stay_classes():
    assert len(target("1A", "1B", "2A", "2B").classes) == 4
    assert len(target("done", "withdrawn").classes) == 2
    with pytest.raises(InputError, match="#REF!"):
        target("good", "bad", "#REF!", confirm=True)


def test_a_column_called_unit_may_be_a_feature_and_a_word_among_signs_is_asked_about(cli):
    TABLE.with_columns(unit=pl.Series(["north", "south"] * 60)).write_csv("t.csv")
    assert "solvent, unit." in cli(PICK).err
    TABLE.with_columns(relation=pl.Series(["ND", ">", *"=" * 118])).write_csv("t.csv")
    assert cli(PICK).refused("'ND ", "data row 1")


def test_classes_in_which_case_or_a_last_zero_has_a_meaning_stay_apart():
    assert len(target("AAbb", "aabb", "AABB").classes) == 3
    assert len(target("1.1", "1.10", "2", task="classification").classes) == 3
