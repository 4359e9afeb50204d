"""Single values, typed records, and what reaches the model."""

import json
import pickle
import subprocess
import sys
import zipfile
from dataclasses import FrozenInstanceError, fields
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import recipes

import askwise
from askwise import Campaign, InputError
from askwise.campaign.events import PER_ROW
from askwise.core.options import BatchRequest

TABLE, TRUTH = recipes(60, 24)


@pytest.fixture
def campaign(cli):
    return Campaign.new("c.db", TABLE, "yield", id="sample", model="gp", controls="001")


def values_of(campaign, row):
    return [result.value for result in campaign.results() if result.row == row]


def counts(receipt):
    return {name: count for name, count in vars(receipt).items() if count}


def test_a_single_value_is_merged_as_a_sheets_would_be(campaign):
    assert counts(campaign.tell("050", 12.5)) == {"new": 1}
    assert counts(campaign.tell(50, "12,50")) == {"known": 1}
    assert counts(campaign.tell({"sample": ["050"], "yield": ["12.5"]})) == {"known": 1}
    assert counts(campaign.tell("050", np.float32(13))) == {"replicates": 1}
    assert counts(campaign.tell("051", "failed")) == {"failures": 1}
    for value in 70, 55, 70:
        assert counts(campaign.tell("050", value, correction=True)) == {"corrections": 1}
        assert values_of(campaign, 50) == [str(value)]
    assert [own.corrected for own in campaign.results(corrected=True) if own.row == 50] == [True] * 4 + [False]


def test_a_receipt_is_still_a_list_of_sentences(campaign):
    receipt = campaign.tell({"sample": ["050", "050", "051", "002"], "yield": ["1.5", "2.5", "failed", TRUTH[1]]})
    assert counts(receipt) == {"new": 1, "replicates": 1, "failures": 1, "known": 1}
    assert receipt == json.loads(json.dumps(receipt)) == ["The table: 2 new results, 1 failures, 1 already recorded."]
    added = campaign.add(TABLE[:3].with_columns(sample=pl.Series(["001", "x", "y"])))
    assert counts(added) == {"new": 2, "added": 2, "passed_over": 1}
    assert added[0].startswith("Added 2 rows")


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (("999", 1.5), {}, "Cannot find the row"),
        (("050", None), {}, "no result"),
        (("050", float("nan")), {"task": "classification"}, "no result"),
        (("050", "12 or 13"), {}, "'12 or 13' in data row 50"),
        (("050", float("inf")), {}, "not a number"),
        (("050", [1, 2]), {}, "one number or text"),
        (("050", {"yeild": 1}), {}, "no column 'yeild'"),
        (("050", 1.5), {"round": 3}, "not asked for in round 3"),
        ((TABLE, 1.5), {}, "without a value"),
        ((50,), {}, "Expected a table"),
        (({"sample": "050", "yield": 1.5},), {}, "list of cells"),
    ],
)
def test_a_bad_value_is_refused_and_nothing_is_applied(campaign, arguments, options, words):
    before = Path("c.db").read_bytes()
    with pytest.raises(InputError, match=words):
        campaign.tell(*arguments, **options)
    assert Path("c.db").read_bytes() == before
    assert campaign.settings.tasks == {"yield": "regression"}


def test_the_command_line_tells_one_row_of_several_targets_from_the_first_value_on(cli):
    campaign = Campaign.new("c.db", TABLE.drop("sample", "yield"), ["a", "b"], non_numeric="bounds")
    assert "2 failures" in cli("campaign tell c.db --row 3 --value failed").err
    assert "2 new results" in cli("campaign tell c.db --row 4 --value a=>=5 --value b=-1.5").err
    assert counts(campaign.tell(5, {"a": 2.5, "b": None})) == {"new": 1}
    assert cli("campaign tell c.db --row 6 --value 1.5").refused("Name the target")
    assert cli("campaign tell c.db --row 6 --value a=1 --value a=2").refused("once for each")
    assert cli("campaign tell c.db --row 61 --value a=1").refused("1 to 60")
    assert cli("campaign tell c.db --row 6").refused("--value")
    found = [(own.row, own.number, own.bound) for own in campaign.results() if not own.failed]
    assert found == [(4, 5, ">"), (4, -1.5, None), (5, 2.5, None)]


def test_bounds_and_plates_reach_the_model_and_a_control_is_corrected_in_one_round(campaign):
    for _ in range(2):
        campaign.ask(8, plate=6)
        for ask in campaign.pending():
            campaign.tell(ask.row, TRUTH[ask.row - 1])
    assert not campaign.pending()
    campaign.tell("001", 3.5, round=1, correction=True)
    assert values_of(campaign, 1) == [TRUTH[0], TRUTH[0], "3.5"]
    campaign.tell("002", "<1", correction=True, non_numeric="bounds")
    campaign.tell("003", 5, correction=True)
    assert campaign.tell("003", ">5", non_numeric="bounds").replicates == 1
    model = campaign.fitted_model()
    (seen,), rows = model.observations, (model.points.positions + 1).tolist()
    assert {(-np.inf, 1), (5, 5), (5, np.inf)} < set(zip(seen.lower, seen.upper, strict=True))
    asks = [ask for own in campaign.rounds() for ask in own.asks if not ask.control]
    blocks = {(ask.round, ask.plate, seen.block[rows.index(ask.row)]) for ask in asks}
    assert len(blocks) == len({block for *_, block in blocks} - {0}) == 4
    assert seen.block[rows.index(2)] == 0


def test_a_round_records_its_rules_its_model_and_what_it_expected(campaign):
    rules = {"goal": "max", "explore": 0.5, "method": "localised", "cost": "heat", "spend": 900.0}
    rules |= {"max_per": [("solvent", 3)], "require": ["dose>200"], "include": ["040"], "exclude": ["heat>80"]}
    assert {own.name for own in fields(BatchRequest)} == {*rules, "n", "pending"}
    batch = campaign.ask(6, plate=12, **rules)
    Campaign("c.db", "sklearn.linear_model:Ridge").ask(3, cost=np.ones(60), max_per=[(np.arange(60), 1)])
    first, second = Campaign("c.db").rounds()
    assert {name: getattr(first.request, name) for name in rules} == rules
    assert (first.request.n, first.plate, first.outlooks) == (6, 12, campaign.last_batch.outlooks)
    assert (first.model.name, first.model.seed, first.model.version) == ("gp", 0, askwise.__version__)
    assert sum(first.model.members["yield"].values()) == pytest.approx(1)
    assert [(ask.row, ask.well) for ask in first.asks] == batch.select("askwise_row", "askwise_well").rows()
    assert first.asks[0].expected["yield"].prediction == pytest.approx(campaign.last_batch.prediction[0])
    assert (second.request.cost, second.request.max_per) == (PER_ROW, [(PER_ROW, 1)])
    assert "Ridge" in second.model.name


def test_the_public_face(campaign):
    for wrong in {"exlude": "002"}, {"by_run": True}:
        with pytest.raises(TypeError, match="unexpected keyword"):
            campaign.ask(4, **wrong)
    with pytest.raises(TypeError, match="unexpected keyword"):
        Campaign.new("d.db", TABLE, "yield", ingore="heat")
    with pytest.raises(FrozenInstanceError):
        campaign.settings.seed = 1
    assert repr(pickle.loads(pickle.dumps(campaign))) == "<Campaign 'c.db' on yield: 0 rounds, 24 results, 0 pending>"
    learner = campaign.learner()
    assert campaign.learner() is learner
    Campaign("c.db").tell("050", 12.5)
    assert "25 labels" in repr(campaign.learner())


def test_help_imports_no_numerical_library():
    program = "import sys, askwise.cli.app; sys.exit(bool({'numpy', 'polars'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@pytest.fixture
def old(cli):
    """Two campaigns that askwise 0.3.0 made, the sheets that it was told, and what it then reported."""
    with zipfile.ZipFile(Path(__file__).parent / "stored" / "campaign-0.3.0.zip") as stored:
        stored.extractall()


@pytest.mark.usefixtures("old")
@pytest.mark.parametrize(
    ("name", "sheets"), [("numbers", ["plate", "replicate", "refix"]), ("classes", ["grades0", "grades1"])]
)
def test_a_file_of_0_3_0_reads_as_it_did_knows_its_sheets_and_goes_on(name, sheets):
    campaign, then = Campaign(f"{name}.db"), json.loads(Path(f"{name}.json").read_text())
    assert [set(counts(campaign.tell(f"{sheet}.csv"))) for sheet in sheets] == [{"known"}] * len(sheets)
    status = campaign.status()
    assert (status.counts, status.hits, status.advice) == (then["counts"], then["hits"], then["advice"])
    assert status.rounds.to_dicts() == list(map(pytest.approx, then["rounds"]))
    assert (status.best.write_csv(), campaign.export().write_csv()) == (then["best"], then["export"])
    assert [campaign.batch(own.number).write_csv() for own in campaign.rounds()] == then["batches"]
    campaign.ask(4)
    *earlier, latest = campaign.rounds()
    assert {(own.request, own.model) for own in earlier} == {(None, None)}
    assert latest.model.name == "gp"


@pytest.mark.usefixtures("old")
def test_a_number_is_not_taken_for_the_bound_that_0_3_0_was_told():
    campaign = Campaign("numbers.db")
    assert {own.value: own.bound for own in campaign.results() if own.bound} == {">12": ">", "<1": "<"}
    assert campaign.tell(pl.read_csv("fix.csv").with_columns(y=pl.lit("9"))).corrections == 1
