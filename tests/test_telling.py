"""Results land on the right rows, on one scale, and the latest word holds."""

import itertools
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from samples import recipes

from askwise import Campaign, InputError

TABLE, TRUTH = recipes()
PICK = "pick t.csv --target yield -n 8 --model linear"


def filled(batch):
    return batch.with_columns(pl.Series("yield", [TRUTH[int(row) - 1] for row in batch["askwise_row"]]))


def edited(frame, name, value, line=0):
    return frame.with_columns(frame[name].clone().scatter(line, value))


@pytest.fixture(params=["sample", None])
def campaign(cli, request):
    table = TABLE if request.param else TABLE.drop("sample")
    return Campaign.new("c.db", table.with_columns(gas=pl.lit("air")), "yield", id=request.param, model="linear")


MUDDLES = {
    "a column sorted alone": lambda batch: batch.with_columns(batch[:, 0].sort()),
    "an edited setting": lambda batch: edited(batch, "dose", "7"),
    "an edited constant": lambda batch: edited(batch, "gas", "argon"),
    "another campaign's file": lambda batch: batch.with_columns(pl.col("heat", "dose").reverse()),
}


@pytest.mark.parametrize("muddle", MUDDLES)
def test_cells_that_disagree_stop_the_file(campaign, muddle):
    with pytest.raises(InputError, match=r"disagrees.*--as-run"):
        campaign.tell(MUDDLES[muddle](filled(campaign.ask(8))))
    assert len(campaign.results()) == 40


def test_an_id_that_contradicts_its_row_number_or_round_stops_the_file(cli):
    campaign = Campaign.new("c.db", TABLE, "yield", id="sample", model="linear")
    batch = filled(campaign.ask(8))
    with pytest.raises(InputError, match="different rows"):
        campaign.tell(batch["askwise_row", "yield"].with_columns(batch["sample"].sort()))
    with pytest.raises(InputError, match="not asked for"):
        campaign.tell(edited(batch["askwise_row", "askwise_round", "yield"], "askwise_row", 1))
    assert campaign.tell(batch["askwise_row", "yield"]).new == 8


def test_what_was_really_run_is_learned_and_the_asked_row_is_free_again(campaign):
    batch = edited(edited(filled(campaign.ask(4)), "dose", "7"), "gas", "argon")
    assert campaign.tell(edited(batch, "yield", None, 1), as_run=True).as_run == 1
    assert (campaign.tell(batch).new, campaign.pending()) == (1, [])
    table = Campaign("c.db").export()
    assert table[-1]["dose", "gas", "yield", "askwise_round"].row(0) == ("7", "argon", batch["yield"][0], 1)
    assert table["askwise_state"][batch["askwise_row"][0] - 1] == "candidate"
    assert "gas" in campaign.fitted_model().points.typed.columns


def test_a_table_takes_what_was_really_run_only_when_told_to(cli):
    grid = pl.DataFrame(
        itertools.product(range(20, 70, 10), (1.5, 2.5, 4), "abc"), ["heat", "time", "base"], orient="row"
    )
    grid.write_csv("t.csv")
    batch = cli(PICK).table.with_columns(pl.Series("yield", np.arange(8) * 7.5))
    batch.with_columns(batch["heat"].sort()).write_csv("b.csv")
    assert cli(PICK, "--results", "b.csv").refused("disagrees", "heat")
    edited(batch, "heat", "25").write_csv("b.csv")
    table = cli("predict t.csv -t yield --model linear --results b.csv --as-run").table
    assert table.filter(heat="25")["yield"].to_list() == ["0.0"]
    batch["askwise_row", "yield"].write_csv("b.csv")
    assert cli(PICK, "--results", "b.csv").refused("only by askwise_row")
    assert "8 labelled" in cli(PICK, "--results", "b.csv", "--confirm").err


def test_a_constant_becomes_a_feature_when_new_rows_differ_in_it(cli):
    table = TABLE.drop("sample").with_columns(gas=pl.lit("air"))
    campaign = Campaign.new("c.db", table, "yield", model="linear")
    argon = table.with_columns((pl.col("yield").cast(float) + 20).alias("yield"), gas=pl.lit("argon"))
    assert (campaign.add(table.drop("gas")).added, campaign.add(argon).added) == (0, 120)
    assert np.diff(campaign.learner().predict(pl.concat([table[50], argon[50]], how="vertical_relaxed"))) > 15


def test_ids_are_text(cli):
    table = pl.DataFrame({"id": ["2.1", "007", "3"], "x": [1.5, 2.5, 3.5]})
    campaign = Campaign.new("c.db", table, "y", id="id")
    assert campaign.add({"id": ["2.10", "7"], "x": [9.5, 2.5]}).added == 1
    with pytest.raises(InputError, match="new ids"):
        campaign.add({"id": ["3"], "x": [8.5]})
    campaign.tell({"id": ["2.10", "7"], "y": [1.5, 2.5]})
    assert [own.row for own in campaign.results()] == [4, 2]
    with pytest.raises(InputError, match="matches data rows 1, 4"):
        campaign.tell({"id": ["2.100"], "y": [1.5]})


@pytest.mark.parametrize("scale", [1, 0.01])
def test_percent_cells_join_the_campaigns_scale(cli, scale):
    table = TABLE.with_columns(pl.col("yield").cast(float) * scale)
    campaign = Campaign.new("c.db", table, "yield", id="sample", model="linear")
    with xlsxwriter.Workbook("r.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["sample", "yield"], ["100", 0.43], ["101", ">95%"]]):
            sheet.write_row(row, 0, cells)
        sheet.write(1, 1, 0.43, book.add_format({"num_format": "0%"}))
    campaign.tell("r.xlsx")
    Campaign("c.db").tell("102", "0.5%")
    assert [own.number / scale for own in campaign.results()[-3:]] == pytest.approx([43, 95, 0.5])


def test_a_campaign_keeps_the_unit_of_its_first_results(cli):
    campaign = Campaign.new("c.db", TABLE.drop("yield"), "IC50", id="sample", model="linear")
    for row, value in enumerate(["12 nM", "0.5 µM", "8,5 ± 2", ">1 µM"], start=1):
        Campaign("c.db").tell(f"{row:03}", value)
    assert [(own.number, own.bound, own.error) for own in campaign.results()] == [
        (12, None, None),
        (500, None, None),
        (8.5, None, 2),
        (1_000, ">", None),
    ]
    with pytest.raises(InputError, match="in nM"):
        campaign.tell("005", "3 mg")


@pytest.mark.parametrize("slip", [lambda y: y / 100, lambda y: y * 1_000, lambda y: y.scatter(0, -999)])
def test_values_far_out_of_line_are_asked_about(cli, slip):
    TABLE.write_csv("t.csv")
    cli("campaign new c.db t.csv -t yield --model linear")
    batch = filled(cli("campaign ask c.db -n 8").table)
    batch.with_columns(slip(batch["yield"].cast(float))).write_csv("b.csv")
    assert cli("campaign tell c.db b.csv").refused("out of line", "--confirm")
    assert cli(PICK, "--results", "b.csv").refused("out of line", "--confirm")
    assert "8 new results" in cli("campaign tell c.db b*.csv --confirm").err
    assert "8 already recorded" in cli("campaign tell c.db b.csv").err


@pytest.mark.parametrize("first", ["failed", "fail", ">10000", "n.t."])
def test_a_first_word_does_not_settle_the_task(cli, first):
    numbers, classes = (Campaign.new(name, TABLE.drop("yield"), "y", id="sample", model="linear") for name in "nc")
    for campaign, later in (numbers, ["1.5", "20.5"]), (classes, ["good", "bad"]):
        campaign.tell({"sample": ["001"], "y": [first]})
        campaign.tell({"sample": ["002", "003"], "y": later})
        assert campaign.ask(2).height == 2
    assert numbers.status().counts["failed"] == first.startswith("fail")
    assert numbers.fitted_model().observations[0].task == "regression"
    assert set(classes.fitted_model().observations[0].classes) == {"good", "bad", first} - {"n.t."}


def test_a_row_that_was_not_tested_is_offered_again(cli, campaign):
    batch = edited(edited(filled(campaign.ask(4)), "yield", "n.t."), "yield", "pending", 1)
    assert campaign.tell(batch).untested == 1
    assert [ask.row for ask in campaign.pending()] == [batch["askwise_row"][1]]
    assert batch["askwise_row"][0] in campaign.ask(100)["askwise_row"]
    assert campaign.tell(batch).untested == 0


def test_a_withdrawn_value_stays_withdrawn_until_it_is_told_as_a_correction(cli, campaign):
    batch = filled(campaign.ask(4))
    campaign.tell(batch)
    assert "1 withdrawn" in cli("campaign withdraw c.db", str(batch["askwise_row"][0])).err
    assert "withdrawn later" in campaign.tell(batch)[1]
    assert campaign.tell(edited(batch, "yield", None, 1), correction=True).new == 1
    assert campaign.tell(edited(batch, "yield", "withdrawn", 2)).withdrawn == 1
    assert len(campaign.results()) == 43


def test_a_near_miss_of_a_known_class_is_asked_about_and_a_meaning_is_kept(cli):
    campaign = Campaign.new("c.db", TABLE.drop("yield"), "y", id="sample")
    campaign.tell({"sample": ["001", "002"], "y": ["soluble", "cloudy"]})
    with pytest.raises(InputError, match="'solubel'"):
        campaign.tell({"sample": ["003", "004"], "y": ["solubel"] * 2})
    campaign.tell("003", "solubel", means={"solubel": "soluble"})
    Campaign("c.db").tell("004", "solubel")
    assert [own.value for own in campaign.results()[2:]] == ["soluble"] * 2


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: data[:-300] + bytes(300), lambda data: data[:-4_096]]
)
def test_damage_is_found_and_named(cli, campaign, damage):
    campaign.tell(filled(campaign.ask(8)))
    Path("x.db").write_bytes(damage(Path("c.db").read_bytes()))
    assert cli("campaign export x.db").refused("damaged")


FILES = itertools.count()
ROWS, VALUES = st.integers(0, 11), st.sampled_from(["1.5", "2.5", "3.25", ">4", "failed"])
STEPS = st.tuples(st.sampled_from(["ask", "tell", "tell", "correct", "withdraw", "add", "release"]), ROWS, VALUES)


@given(st.lists(STEPS, min_size=5, max_size=14))
def test_a_campaign_agrees_with_a_plain_dictionary(tmp_path_factory, steps):
    path, names = tmp_path_factory.getbasetemp() / f"{next(FILES)}.db", [f"r{row}" for row in range(5)]
    campaign = Campaign.new(path, {"id": names, "x": np.arange(5) / 3}, "y", id="id", task="regression", model="linear")
    held, pending = {name: [] for name in names}, set()
    for step, place, value in steps:
        name = list(held)[place % len(held)]
        if step == "ask" and (free := {own for own in held if not held[own]} - pending):
            asked = set(campaign.ask(2, method="random")["id"])
            assert asked <= free
            pending |= asked
        elif step in ("tell", "correct"):
            campaign.tell(name, value, correction=step == "correct")
            held[name] = [value] if step == "correct" else held[name] + [value] * (value not in held[name])
            pending.discard(name)
        elif step == "withdraw" and held[name]:
            campaign.withdraw(name)
            held[name] = []
        elif step == "add":
            assert campaign.add({"id": [f"r{place}"], "x": [place / 3]}).added == (f"r{place}" not in held)
            held.setdefault(f"r{place}", [])
        elif step == "release" and name in pending:
            campaign.release(name)
            pending.remove(name)
    for own in campaign, Campaign(path):
        table = own.export()
        assert {name: table.filter(id=name)["y"].drop_nulls().to_list() for name in held} == held
        assert set(table.filter(askwise_state="pending")["id"]) == pending
