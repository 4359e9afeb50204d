"""Tasks and configs, checked by Label Studio's own validator."""

import json
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

from askwise import Campaign

LabelInterface = pytest.importorskip("label_studio_sdk.label_interface").LabelInterface


def asked(labels, **options):
    """Return a campaign, its first batch, and that batch's config and tasks, which are valid."""
    columns = {name: [*values, *[None] * 10] for name, values in labels.items()}
    table = pl.DataFrame({"x": [place * 7 % 30 / 10 for place in range(30)], **columns})
    campaign = Campaign.new("c.db", table, list(labels), model="linear", **options)
    batch = campaign.ask(3, "b.json")
    config, tasks = Path("b.xml").read_text(), json.loads(Path("b.json").read_text())
    (interface := LabelInterface(config)).validate()
    for task in tasks:
        assert interface.validate_task({"data": task["data"]})
        assert all(map(interface.validate_prediction, task.get("predictions", ())))
    return campaign, batch, ElementTree.fromstring(config), tasks


def accepted(campaign, tasks):
    Path("export.json").write_text(json.dumps([task | {"annotations": task["predictions"]} for task in tasks]))
    return campaign.tell("export.json")


def test_numbers_have_no_step_and_come_with_each_targets_prediction(cli):
    campaign, batch, config, tasks = asked({"y": [x / 7 for x in range(20)], "z": [x**2 / 3 for x in range(20)]})
    assert [own.get("step") for own in config.iter("Number")] == [None, None]
    predicted = [tuple(own["value"]["number"] for own in task["predictions"][0]["result"]) for task in tasks]
    assert predicted == batch.select("askwise_prediction_y", "askwise_prediction_z").rows()
    Path("unanswered.json").write_text(json.dumps(tasks))
    assert campaign.tell("unanswered.json").new == 0
    assert "came back with the predicted number" in accepted(campaign, tasks)[-1]


def test_a_dollar_in_a_class_is_shown_and_comes_back_as_it_is(cli):
    campaign, batch, config, tasks = asked({"y": ["under $five", "$askwise_row"] * 10})
    shown = {tasks[0]["data"][own.get("value").removeprefix("$")]: own.get("alias") for own in config.iter("Choice")}
    assert shown == {name: name for name in ("under $five", "$askwise_row")}
    assert accepted(campaign, tasks).new == 3
    assert [result.value for result in campaign.results()[-3:]] == batch["askwise_prediction"].to_list()


@pytest.mark.parametrize("classes", [(True, False), (1, 2), ("yes", "no")])
def test_any_class_is_predicted_as_a_choice(cli, classes):
    tasks = asked({"y": classes * 10}, task="classification")[3]
    assert [len(task["predictions"]) for task in tasks] == [1, 1, 1]


def test_a_first_round_has_no_predictions(cli):
    assert [list(task) for task in asked({"y": [None] * 20})[3]] == [["data"]] * 3


def test_tags_are_asked_for_without_a_prediction_and_come_back(cli):
    campaign, _, _, tasks = asked({"y": ["acid", "base", "acid|salt", "salt|base", "base|acid"] * 4}, task="tags")
    assert [list(task) for task in tasks] == [["data"]] * 3
    answer = {"result": [{"from_name": "other0", "value": {"text": ["acid|salt"]}}]}
    Path("export.json").write_text(json.dumps([task | {"annotations": [answer]} for task in tasks]))
    assert campaign.tell("export.json").new == 3
    assert [set(result.value.split("|")) for result in campaign.results()[-3:]] == [{"acid", "salt"}] * 3
