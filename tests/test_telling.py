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


def test_a_run_whose_settings_are_corrected_keeps_one_result(campaign):
    batch = filled(campaign.ask(2))
    campaign.tell(batch)
    for dose in "7", "8":
        campaign.tell(edited(batch, "dose", dose), as_run=True)
    told = campaign.export().filter(pl.col("askwise_round") == 1)
    assert sorted(told["dose"]) == sorted(["8", batch["dose"][1]])
    campaign.tell(batch, correction=True)
    assert sorted(campaign.export().filter(pl.col("askwise_round") == 1)["dose"]) == sorted(batch["dose"])


def test_a_controls_old_value_in_an_export_is_not_its_new_one(cli):
    campaign = Campaign.new("c.db", TABLE, "yield", id="sample", controls="001", model="linear")
    campaign.ask(4)
    assert campaign.tell(campaign.export()).known == 40
    assert len(campaign.pending()) == 4
    assert campaign.tell(TABLE[0]["sample", "yield"]).replicates == 1


def test_a_result_finds_its_row_on_a_fine_grid_that_has_moved(cli):
    grid = pl.DataFrame({"wave": [f"{1550.31 + step / 100:.2f}" for step in range(30)]})
    grid[2:].write_csv("t.csv")
    batch = cli(PICK).table.with_columns(pl.col("wave").alias("yield"))
    batch.write_csv("b.csv")
    grid.write_csv("t.csv")
    table = cli("predict t.csv -t yield --model linear --results b.csv").table.drop_nulls("yield")
    assert table["wave"].to_list() == table["yield"].to_list() == sorted(batch["wave"])


def test_a_workbooks_numbers_are_not_read_with_a_decimal_comma(cli):
    campaign = Campaign.new("c.db", TABLE.drop("yield"), "y", id="sample", decimal="comma")
    with xlsxwriter.Workbook("r.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["sample", "y"], ["001", 1.875], ["002", "2,125"]]):
            sheet.write_row(row, 0, cells)
        sheet.write_row(3, 0, ["003", 3], book.add_format({"num_format": '">"0.0" nM"'}))
    campaign.tell("r.xlsx")
    assert [(own.number, own.bound) for own in campaign.results()] == [(1.875, None), (2.125, None), (3, ">")]


def test_units_under_the_header_and_in_later_files_keep_the_first_scale(cli):
    def write(name, unit, rows):
        lines = [f"S{row},{row / 3:.2f},{value}" for row, value in rows]
        Path(name).write_text("\n".join(["id,x,y", f",mm,{unit}", *lines]))

    write("t.csv", "nM", [(row, 100.5 + row if row < 3 else "") for row in range(12)])
    write("r.csv", "uM", [(row, 0.2 + row / 100) for row in range(3, 9)])
    assert "are in nM" in cli("predict t.csv -t y --model linear --results r.csv").err
    cli("campaign new c.db t.csv -t y --id id")
    cli("campaign tell c.db r.csv")
    assert Campaign("c.db").results()[-1].number == 280


def test_a_fraction_among_percentages_and_a_line_of_words_are_not_lost(cli):
    campaign = Campaign.new("c.db", TABLE.with_columns(pl.col("yield") + "%"), "yield", id="sample")
    with pytest.raises(InputError, match="may be fractions"):
        campaign.tell("050", 0.55)
    table = pl.DataFrame({"id": [f"S{row}" for row in range(9)], "x": np.arange(9) / 3})
    two = Campaign.new("d.db", table, ["a", "b"], id="id")
    Path("r.csv").write_text("id,a,b\nS0,failed,failed\n" + "".join(f"S{row},{row}.5,1.{row}\n" for row in range(1, 7)))
    assert two.tell("r.csv").failures == 2


def test_a_teacher_gets_a_cell_with_a_unit_as_it_was_typed(cli):
    times, seen = ["30 min", "2 h", "45 min", "1 h"], []
    campaign = Campaign.new("c.db", {"time": times, "x": ["1,5", "2,5", "3,5", "4,5"]}, "y", model="linear")
    campaign.run(lambda position, row: seen.append((row["time"], row["x"])) or row["x"], budget=4)
    assert sorted(seen) == sorted(zip(times, [1.5, 2.5, 3.5, 4.5], strict=True))


def test_a_cost_that_is_first_named_at_ask_is_no_feature(cli):
    early, late = (
        Campaign.new(name, TABLE, "yield", model="gp", cost=cost) for name, cost in (("a", "dose"), ("b", None))
    )
    assert early.ask(6)["askwise_row"].equals(late.ask(6, cost="dose")["askwise_row"])


def test_a_campaign_takes_only_its_declared_classes_until_another_is_declared(cli):
    campaign = Campaign.new("c.db", TABLE.drop("yield"), "y", id="sample", classes=["low", "high"])
    assert cli("campaign tell c.db --row 001 --value mid --confirm").refused("only the classes")
    assert cli("campaign tell c.db --row 001 --value mid --class mid").status == 0
    assert campaign.tell("002", "mid").new == 1
