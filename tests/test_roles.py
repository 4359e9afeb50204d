"""What becomes of each column: ids, settings, dates, prose, and columns that give the target away."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import askwise
from askwise.features.kinds.catalogue import read_column
from askwise.features.roles import describe_columns

ROWS = 60
COUNT = np.arange(1, ROWS + 1)
LARGE = np.random.default_rng(0).choice(10**7, ROWS, replace=False) + 10**5
IS_LABELLED = COUNT <= 24


def table(**columns):
    rng = np.random.default_rng(1)
    frame = pl.DataFrame({"dose": rng.uniform(1, 2, ROWS), "y": np.where(IS_LABELLED, rng.uniform(1, 9, ROWS), np.nan)})
    return frame.with_columns(**columns).fill_nan(None)


def described(name, values):
    frame = pl.DataFrame([pl.Series(name, values), pl.Series("other", np.linspace(0, 1, len(values)))])
    return describe_columns(frame, np.arange(len(values)) < 0.4 * len(values))[0]


@pytest.mark.parametrize(
    ("names", "values", "role"),
    [
        ("PUBCHEM_SID|CID|molregno|PMID|CAS RN|taxId|Substance|Sample number|zip code", LARGE, "identifier"),
        ("PMID", np.where(COUNT % 3, np.nan, LARGE), "identifier"),
        ("ligand_id|PMID", COUNT % 7, "category"),
        ("population|acid|financial aid|Reynolds number|product", LARGE, "number"),
        ("Entry|run|n|counter|X|Versuch|No.", COUNT, "identifier"),
        ("temp|Heat|x|stir (rpm)|cycle|n_layers", COUNT, "number"),
        ("year", COUNT + 1960, "number"),
        ("feed", COUNT + 19, "number"),
        ("Date|run_date|measured on", COUNT + 45_000, "date"),
        ("date", COUNT % 28 + 20_240_101, "date"),
        ("day", COUNT, "number"),
    ],
)
def test_whole_numbers_get_the_role_that_their_name_implies_however_they_are_written(names, values, role):
    floats = pl.Series(values, dtype=pl.Float64).fill_nan(None)
    forms = floats, floats.cast(pl.Int64), floats.cast(pl.String), floats.cast(pl.Int64).cast(pl.String)
    for name in names.split("|"):
        assert {described(name, form).role for form in forms} == {role}, name


def test_a_shared_id_is_one_category_however_it_is_written():
    assert read_column(described("ligand_id", COUNT % 7), pl.Series(["3", "3.0"])).n_unique() == 1


def test_a_serial_number_is_the_date_that_a_spreadsheet_shows():
    moments = read_column(described("date", COUNT + 45_000), pl.Series(["45306.5", "2024-01-16", "20240117", None]))
    assert moments.to_list() == [datetime(2024, 1, 15, 12), datetime(2024, 1, 16), datetime(2024, 1, 17), None]


def test_a_bad_date_among_few_rows_is_named(cli):
    days = pl.Series([f"2024-{row % 12 + 1:02}-15" for row in COUNT])
    assert described("made", ["2024-13-15", *days[:9]]).role.startswith("date (text such as '2024-13-15'")
    table(made=days).write_csv("t.csv")
    assert cli("fit t.csv -t y --model linear -o kept").status == 0
    pl.DataFrame({"dose": [1, 2, 1], "made": ["2024-03-01", "2024-02-30", "2024-03-20"]}).write_csv("new.csv")
    assert "'made' in data row 2 ('2024-02-30')" in cli("predict new.csv --state kept").err


def test_prose_in_a_small_table_is_text_and_a_few_phrases_are_categories(rng):
    words = ["trial", "cohort", "dose", "sleep", "mood", "therapy", "child", "adult"]
    titles = [" ".join(rng.choice(words, 9)) for _ in range(12)]
    assert described("heading", titles).kind == described("abstract", titles[:5]).kind == "text"
    assert described("method", ["dried in air", "dried in a vacuum", "left to stand"] * 4).kind == "category"


def test_an_id_that_describes_the_rows_is_a_feature_too():
    variants = [f"{own}{site + 1}{new}" for site, own in enumerate("MKTAYIAKQRQISFV") for new in "CDEG"]
    frame = table(variant=pl.Series(variants))

    def role(rows, **options):
        return {own.name: own.kind for own in askwise.fit(rows, "y", "linear", id="variant", **options).columns}

    assert role(frame.drop("dose")) == {"variant": "mutations"}
    assert role(frame) == role(frame, kinds={"variant": "mutations"}) == {"variant": "mutations", "dose": "number"}
    assert role(frame, ignore="variant")["variant"] is None
    with pytest.raises(askwise.InputError, match=r"feature: 'variant' \(identifier\)\."):
        role(table(variant=pl.Series([f"c-{row}" for row in COUNT])).drop("dose"))


@pytest.mark.parametrize("blank", [None, "TBD", "0"])
def test_what_only_measured_rows_have_is_no_feature_even_if_there_is_no_other(blank):
    frame = table(repeat=(pl.col("y") + 0.01).fill_nan(None).cast(pl.String)).with_columns(
        pl.col("repeat").fill_null(pl.lit(blank, pl.String))
    )
    with pytest.raises(askwise.InputError, match="filled only where the target is"):
        askwise.fit(frame.drop("dose"), "y", "linear")


def test_such_a_column_of_a_matrix_is_refused():
    frame = table(repeat=pl.col("y") + 0.01)
    with pytest.raises(askwise.InputError, match="Column 1 of X is filled only"):
        askwise.fit(frame.drop("y").to_numpy(), frame["y"], "linear")


def test_the_users_own_model_does_not_see_it_either():
    from sklearn.linear_model import Ridge

    seen = []

    def train(X, y):
        seen.append(X.columns)
        return Ridge().fit(X, y)

    frame = table(repeat=pl.col("y") + 0.01)
    assert np.isfinite(askwise.fit(frame, "y", train).predict(frame)).all()
    assert {tuple(names) for names in seen} == {("dose",)}


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (pl.col("y").log(), "gives 'y' away: 'other'."),
        (pl.col("y") - 9 * pl.col("dose"), "weighted sum of 'dose', 'other'."),
        (pl.col("y") * pl.col("dose") ** 4, "product or ratio of 'dose', 'other'."),
    ],
)
def test_every_call_names_a_column_that_gives_the_target_away(cli, column, words):
    frame = table(other=column.fill_nan(3.0))
    assert words in " ".join(askwise.fit(frame, "y", "linear").notes)
    assert words in " ".join(askwise.pick(frame, "y", 2, "linear").notes)
    frame.write_csv("t.csv")
    assert words in cli("predict t.csv -t y --model linear").err
    assert words in cli("campaign new c.db t.csv -t y --model linear").err
    assert words in cli("campaign ask c.db -n 2").err


def test_replicates_and_chance_give_nothing_away(rng):
    X = np.repeat(rng.normal(size=(12, 30)), 5, axis=0)
    y = np.repeat(rng.normal(size=12), 5) + rng.normal(size=60) / 100
    assert "--ignore" not in " ".join(askwise.fit(X, y, "linear").notes)


@pytest.mark.parametrize("placeholder", [-1.0, 0.0, 9_999.0])
def test_a_result_is_no_feature_whatever_stands_in_for_it(rng, placeholder):
    y = np.where(np.arange(100) < 40, rng.uniform(4, 8, 100), np.nan)
    replicate = np.append(np.nan_to_num(y, nan=placeholder)[:-1], 5.5)
    learner = askwise.fit(pl.DataFrame({"again": replicate, "x": rng.normal(size=100)}), y, "linear")
    assert [column.name for column in learner.columns if column.kind] == ["x"]


def test_a_table_with_a_column_of_vectors_is_searched_for_leaks(rng):
    y = np.where(np.arange(30) < 20, rng.normal(size=30), np.nan)
    table = pl.DataFrame(
        {
            "grid": ["[2, 2, 2]", "[4, 4, 4]", "[4, 4, 1]"] * 10,
            "twice": 2 * np.nan_to_num(y) + rng.normal(size=30) * np.isnan(y),
        }
    )
    assert any("'twice'" in note for note in askwise.fit(table, y, "linear").notes)
