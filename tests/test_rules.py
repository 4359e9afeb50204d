"""The rule language: what a rule means, and that every path keeps it."""

import itertools
import operator
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import askwise
from askwise import InputError
from askwise.data.conditions import named_rows
from askwise.data.rules.condition import Condition
from askwise.data.rules.vocabulary import Vocabulary
from askwise.io.stores.opening import open_store

TABLE = pl.DataFrame(
    {
        "id": ["2.1", "2.10", "007", "1,4-diol", "C=O", "x"],
        "solvent": ["water", "1,4-dioxane", "N,N-dimethylformamide", "Water ", "oil and vinegar", None],
        "base": ["NaOH", "KOH", "Pd(OAc)2", "CC(=O)[O-]", "2,2'-bipyridine", "NaOH"],
        "Temp (°C)": ["20", "100", "80.0", "95", "", "120"],
        "mw": ["300", ">500", "<100", "500", "n.d.", ">=500"],
        "IC50 (>10uM) n-1": [1, 2, 3, 4, 5, 6],
        "a": pl.Series([0.1, 0.2, 0.3, 0.4, 0.5, 0.6], dtype=pl.Float32),
        "b": [0.2, 0.2, 0.7, 0.1, 0.0, None],
        "450": [1, 1, 0, 0, 1, 1_000],
        "time": ["30 min", "1 h", "60 min", "2 h", "4 h", "1 d"],
        "flag": [None, "toxic", None, None, None, "odd"],
        "tags": ["nut", "soy|nut", "soy; nutmeg", "['egg', 'soy']", "fish", None],
        "day": [f"2024-0{month}-15" for month in range(1, 7)],
    }
)


def verdict(rule, table=TABLE, **options):
    """Return a letter for each row: y if the rule holds, n if it fails, and ? if it is left open."""
    holds, fails = Condition.read(rule, table.columns, Vocabulary([table], ids=["id"], **options)).verdict(table)
    assert not (holds & fails).any()
    return "".join(np.where(holds, "y", np.where(fails, "n", "?")))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("solvent=water", "ynnyn?"),
        ("SOLVENT != water", "nyyny?"),
        ("solvent=water and temp (°c)>90", "nnnyn?"),
        ("not (solvent == 'water' & `Temp (°C)` > 90)", "yyyny?"),
        ("solvent=1,4-dioxane", "nynnn?"),
        ("solvent=1,4-dioxane,N,N-dimethylformamide|water", "yyyyn?"),
        ("solvent=oil and vinegar", "nnnny?"),
        ("solvent=oil and vinegar or a<0.2", "ynnny?"),
        ("solvent=water or 1,4-dioxane", "yynyn?"),
        ("solvent=", "nnnnny"),
        ('solvent=water|""', "ynnyny"),
        ("base=NaOH,KOH", "yynnny"),
        ("base not in (NaOH, 'KOH')", "nnyyyn"),
        ("(base in [Pd(OAc)2, 2,2'-bipyridine])", "nnynyn"),
        ("base=CC(=O)[O-]", "nnnynn"),
        ("(base=CC(=O)[O-] or base=Pd(OAc)2) and a>0.3", "nnnynn"),
        ("a<0.2 or a>0.4 and b=0", "ynnny?"),
        ("Temp (°C)=80", "nnyn?n"),
        ("20<Temp (°C)≤100 °C", "nyyy?n"),
        ("mw<=500", "ynyy??"),
        ("not mw>500", "ynyy??"),
        ("mw>=500", "nyny?y"),
        ("mw<100", "nnyn?n"),
        ("mw=500", "nnny??"),
        ('mw=">500"', "nynn?n"),
        ("tags=nut", "y?nnn?"),
        ("tags has nut", "yynnnn"),
        ("a>0 and not tags has soy|egg", "ynnnyy"),
        ("mw/2<=-(-200)", "ynyn?n"),
        ("IC50 (>10uM) n-1>=5", "nnnnyy"),
        ("a<=0.1", "ynnnnn"),
        ("a+b=0.3", "ynnnn?"),
        ("a/b>1", "nnny??"),
        ("b=2*a", "ynnnn?"),
        ("a!=b", "ynyyy?"),
        ("abs(a-b)>2^-2", "nnyyy?"),
        ("-a**2<-0.2", "nnnnyy"),
        ("450>0.5", "yynnyy"),
        ("0.5<`450`<$1,000", "yynnyn"),
        ("time<=90 min", "yyynnn"),
        ("time=1h", "nyynnn"),
        ("flag!=toxic", "ynyyyy"),
        ("2024-02-15<day<=2024-04-15", "nnyynn"),
        ("id=2.10", "nynnnn"),
        ("id in (7, 1,4-diol)", "nnyynn"),
    ],
)
def test_a_rule_means_what_it_says(rule, expected):
    assert verdict(rule) == expected


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("solvent=watr", "'watr'. The nearest is 'water'"),
        ("solvent!=water,1,4-dioxan", "'1,4-dioxan'. The nearest is '1,4-dioxane'"),
        ("base=NaOH,KHO and a>0", "'KHO'. The nearest is 'KOH'"),
        ("Temp (°C)=85", "nearest is '80.0'"),
        ("solvent=water and tmp>90", "no column 'tmp'"),
        ("solvent=water, a>0.2", "No row has"),
        ("solvent=water and", "No row has"),
        ("base=NaOH,", "no value after it"),
        ("a>0.2 and", "Write tests"),
        ("(a>0.2", "Cannot use"),
        ("a<1,5", "with a point"),
        ("450=1,000", "one value of '450', or a list"),
        ("mw=>500", "Write a limit with >="),
        ("1<2", "needs a column"),
        ("time<5", "differ in their units"),
        ("mw<5 mM", "Nothing shows"),
        ("a<5%", "Nothing shows"),
        ("a>2b", "Nothing shows"),
        ("day>2024-13-01", "no date"),
        ("__import__('os').getcwd()>1", "Cannot use"),
        pytest.param("(" * 5_000 + "a>1" + ")" * 5_000, "too deeply", id="deep"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_refused(rule, words):
    with pytest.raises(InputError) as error:
        verdict(rule)
    assert words in str(error.value)


def test_a_list_of_tags_and_a_class_that_looks_like_a_bound_are_values():
    table = pl.DataFrame({"tags": [["a", "b"], ["c"], []], "age": ["<18", "18-64", ">64"]})
    assert (verdict("tags has b", table), verdict("age=<18", table)) == ("ynn", "ynn")


def test_a_comma_between_digits_is_refused_in_a_table_with_decimal_commas():
    with pytest.raises(InputError, match="comma"):
        verdict("450=0,1", decimal=",")


@pytest.mark.parametrize(
    ("names", "rows"),
    [("2.10", [1]), ("2.1,7", [0, 2]), (["1,4-diol", "C=O"], [3, 4]), (["x", "base in (KOH)"], [1, 5])],
)
def test_an_id_is_text(names, rows):
    assert np.flatnonzero(named_rows(names, TABLE, "id")).tolist() == rows


@pytest.mark.parametrize("names", ["2.100", "y", "a>9", "bas=KOH"])
def test_a_name_that_fits_no_row_or_several_is_refused(names):
    with pytest.raises(InputError, match=names):
        named_rows(names, TABLE, "id")


WORDS = [*TABLE.columns, *"()[]<>=|,&'\"`+-*/^ ", " and ", " or ", "not ", " in ", "abs(", "water", "9", "1e999", "h"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=2), max_size=10).map("".join))
@example("a<9**9**9**9")
@example("a=\ud800")
@example("a" + "+a" * 300 + ">1")
def test_any_text_gives_a_verdict_or_an_input_error(text):
    try:
        assert len(verdict(text)) == TABLE.height
    except InputError as error:
        assert "Cannot use the rule" in str(error)  # noqa: PT017


# Each cell with some of the values that it could stand for.
CELLS = {
    "1": [1],
    "-2": [-2],
    "3": [3],
    ">1": [Fraction(11, 10), 2, 3, 99],
    "<=0": [0, -2, -99],
    "": [-99, 0, 1, 3, 99],
}
GRID = pl.DataFrame(list(itertools.product(CELLS, repeat=2)), ["p", "q r"], orient="row")
SIGNS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "<": operator.lt, ">=": operator.ge}
SIGNS |= {"<=": operator.le, ">": operator.gt, " and ": operator.and_, " or ": operator.or_}


def joining(signs, parts, others=None):
    def join(left, sign, right):
        return f"({left[0]}{sign}{right[0]})", lambda row: SIGNS[sign](left[1](row), right[1](row))

    return st.builds(join, parts, st.sampled_from(signs), parts if others is None else others)


COLUMNS = st.sampled_from([("p", lambda row: row[0]), ("q r", lambda row: row[1])])
NUMBERS = st.integers(-3, 3).map(lambda number: (str(number), lambda row: number))
TERMS = st.recursive(COLUMNS, lambda terms: joining("+-*", terms, terms | NUMBERS), max_leaves=3)
LISTS = st.just(("p in (1, 3)", lambda row: row[0] in (1, 3))) | st.just(("q r != -2", lambda row: row[1] != -2))
RULES = st.recursive(
    joining(["<", "<=", ">", ">="], TERMS, TERMS | NUMBERS) | LISTS,
    lambda rules: (
        joining([" and ", " or "], rules) | rules.map(lambda own: (f"not {own[0]}", lambda row: not own[1](row)))
    ),
    max_leaves=4,
)


@settings(max_examples=60)
@given(RULES)
def test_a_verdict_holds_whatever_the_cells_stand_for_and_exact_cells_always_get_one(rule):
    text, meaning = rule
    for row, letter in zip(GRID.rows(), verdict(text, GRID), strict=True):
        outcomes = ["ny"[meaning(values)] for values in itertools.product(*map(CELLS.get, row))]
        assert set(outcomes) == {letter} or (letter == "?" and len(outcomes) > 1)


def reactions(count=120, labels=24):
    rng = np.random.default_rng(0)
    heat, solvent = rng.integers(4, 25, count) * 5, rng.choice(["water", "DMF", "1,4-dioxane"], count)
    table = pl.DataFrame({"id": [f"S{row}" for row in range(count)], "heat": heat, "solvent": solvent})
    table = table.with_columns(time=rng.uniform(1, 9, count), y=heat + rng.normal(size=count))
    is_late = pl.int_range(count) >= labels
    return table.with_columns(y=pl.when(~is_late).then("y"), heat=pl.when(pl.int_range(count) != 50).then("heat"))


def test_every_path_keeps_a_rule_and_says_what_it_removed(cli):
    table, rule = reactions(), "solvent=water and heat>90"
    table[50, "solvent"] = "water"
    left = table[24:].filter((pl.col("solvent") != "water") | (pl.col("heat") <= 90))["id"]
    said = f"--exclude {rule!r} removed {96 - len(left)} rows, 1 of them because a blank"
    table.write_csv("t.csv")
    assert cli("campaign new c.db t.csv -t y --id id --model linear").status == 0
    for command in "pick t.csv -t y --model linear", "campaign ask c.db":
        run = cli(f"{command} -n 96 --exclude", rule)
        assert set(run.table["id"]) == set(left)
        assert said in run.err
    learner = askwise.fit(table, "y", "linear")
    for batch in askwise.pick(table, "y", 96, "linear", exclude=rule), learner.pick(table[24:], 96, exclude=rule):
        assert set(batch.picked["id"]) == set(left)
        assert said in " ".join(batch.notes)
    # The labelled rows show that this is no typing error.
    dry = table[24:].filter(pl.col("solvent") != "water")
    assert "removed 0 rows" in " ".join(learner.pick(dry, 2, require="solvent!=water").notes)


def test_a_blank_in_a_column_of_flags_means_none_and_the_notes_say_so():
    table = reactions().with_columns(hazard=pl.when(pl.int_range(120) % 4 == 0).then(pl.lit("explosive")))
    batch = askwise.pick(table, "y", 96, "linear", exclude="hazard=explosive")
    assert set(batch.rows) == {row for row in range(24, 120) if row % 4}
    assert "For that rule, a blank in 'hazard' means none." in batch.notes


def test_an_included_row_may_break_a_requirement_but_not_an_exclusion():
    batch = askwise.pick(reactions(), "y", 3, "linear", id="id", include="S50", require="heat<90", exclude="S1,S60")
    assert "Data row 51 is included despite --require 'heat<90'." in batch.notes
    assert "--exclude removed 1 of the 2 rows that it lists." in batch.notes
    with pytest.raises(InputError, match="must be included"):
        askwise.pick(reactions(), "y", 3, "linear", id="id", include="S50", exclude="heat>90")


def test_a_rule_also_bars_rows_that_lack_only_some_of_the_targets():
    table = reactions().with_columns(z=pl.when(pl.int_range(120) != 50).then("time"))
    batch = askwise.pick(table.drop("y", "z"), table["y", "z"], 96, "linear", exclude="heat>60")
    assert set(batch.rows) == {row for row in range(24, 120) if row != 50 and table["heat"][row] <= 60}


def test_a_large_pool_is_searched_for_values_and_counted_in_full(small_pieces, tmp_path):
    table = reactions(6_000)
    rare = np.setdiff1d(np.arange(99, 6_000), open_store(table, [], []).sample_positions)[-1]
    table[int(rare), "solvent"] = "2,6-lutidine"
    table.write_parquet(path := tmp_path / "pool.parquet")
    batch = askwise.pick(path, "y", 2, "linear", require="solvent=2,6-lutidine", exclude="time<0")
    assert batch.rows.tolist() == [rare]
    assert "--require 'solvent=2,6-lutidine' removed 5,975 rows." in batch.notes
    assert askwise.pick(path, "y", 2, "linear", include="solvent in (2,6-lutidine)").rows[0] == rare
    with pytest.raises(InputError, match="nearest is '2,6-lutidine'"):
        askwise.pick(path, "y", 2, "linear", exclude="solvent=2,6-lutidin")


def test_targets_in_a_compound_rule_go_by_their_chance():
    table = reactions(400)
    for options in {"require": "40<y<70"}, {"require": ["y>40", "y<70"]}, {"exclude": "y<=40 or y>=70"}:
        assert askwise.pick(table, "y", 8, "linear", **options).picked["heat"].is_between(40, 70).all()
    picked = askwise.pick(table, "y", 30, "linear", goal="max", require="time>2 and (solvent=DMF or y<60)").picked
    assert picked["time"].min() > 2
    assert picked.filter(pl.col("heat") > 65)["solvent"].unique().to_list() == ["DMF"]
    for rule in "y=5", "y/time>3", "y>heat":
        with pytest.raises(InputError, match="is measured"):
            askwise.pick(table, "y", 8, "linear", require=rule)


def test_a_limit_on_a_target_may_be_in_another_unit():
    table = reactions(400).with_columns(pl.col("y").round(1).cast(pl.String) + " nM")
    assert askwise.pick(table, "y", 8, "linear", require="y<0.05 µM").picked["heat"].max() <= 50


def test_a_required_class_is_checked_and_sought():
    table = reactions(400, 60).with_columns(
        y=(pl.col("y") > 70).replace_strict({True: "boils", False: "calm"}, default=None)
    )
    assert askwise.pick(table, "y", 8, "linear", exclude="y=boils").picked["heat"].max() <= 75
    with pytest.raises(InputError, match="nearest is 'boils'"):
        askwise.pick(table, "y", 8, "linear", require="y!=boil")


@pytest.mark.parametrize(
    ("name", "values", "rule", "left"),
    [
        ("hazard", ["explosive", "explosive, toxic", "toxic"], "hazard has explosive", {"toxic"}),
        ("made of", ["Pb", "PbTiO3", "Pt"], "made of has Pb", {"Pt"}),
        ("approved", ["no", "No", "NO", "tbd", "yes"], "approved=no", {"yes"}),
        ("solvent", ["CH2Cl2", "CH2CL2", "THF"], "solvent=CH2Cl2", {"THF"}),
        ("load", ["0.02", "0.05", "0.5", "0.75", "30%"], "load>40%", {"0.02", "0.05", "30%"}),
        ("made date", ["45306", "45500"], "made date>=2024-03-01", {"45306"}),
    ],
)
def test_an_excluded_value_does_not_pass_in_another_spelling(name, values, rule, left):
    table = pl.DataFrame({name: values * 4, "x": np.arange(4 * len(values)) / 7})
    assert set(askwise.pick(table, None, 100, exclude=rule, confirm=True).picked[name]) == left
