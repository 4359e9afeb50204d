"""Batches as Label Studio's tasks and labelling config, and its export as results."""

import json
import math
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import polars as pl

from askwise.campaign.lines import ROUND_COLUMN
from askwise.campaign.records import Ask
from askwise.campaign.state import State
from askwise.core.errors import InputError, listed
from askwise.io.headers import OWN_PREFIX, ROW_COLUMN
from askwise.io.writing import write_bytes
from askwise.report.thumbnails import thumbnails

CAMPAIGN_KEY = "askwise_campaign"
_IMAGE_SIDE = 800
_OBJECT = "column0"  # every answer is about the first column shown
_MODEL_VERSION = "askwise"


def write_tasks(state: State, batch: pl.DataFrame, path: Path) -> None:
    """Write the tasks with the model's predictions, and the config beside them as ``.xml``."""
    view, settings = Element("View"), state.settings
    data = [{CAMPAIGN_KEY: settings.name, **own} for own in batch.select(ROW_COLUMN, ROUND_COLUMN).to_dicts()]
    shown = (own for own in settings.columns if own.kind not in (None, "embedding") or own.name == settings.reading.id)
    # Label Studio's names must be plain words, which a table's need not be.
    for place, column in enumerate(shown):
        pictures, name = thumbnails(column, batch[column.name], _IMAGE_SIDE), f"column{place}"
        SubElement(view, "Header", value=_variable(data, f"{name}_name", column.name), size="5")
        SubElement(view, "Image" if pictures else "Text", name=name, value=f"${name}")
        for own, cell in zip(data, pictures or batch[column.name].cast(pl.String).fill_null(""), strict=True):
            own[name] = cell
    if len(view) == 0:
        raise InputError("Label Studio needs a column that a person can read, and this table has none.")
    regions: list[list[dict[str, Any]]] = [[] for _ in data]
    for place, target in enumerate(settings.targets):
        control = _add_control(view, data, state, place)
        # Tags are predicted one by one, so their column has no prediction of its own.
        name = OWN_PREFIX + "prediction" + f"_{target}" * (len(settings.targets) > 1)
        predictions = batch[name] if name in batch.columns else [None] * len(batch)
        for result, prediction in zip(regions, predictions, strict=True):
            result += _predicted(control, prediction)
    tasks = [
        {"data": own} | ({"predictions": [{"model_version": _MODEL_VERSION, "result": result}]} if result else {})
        for own, result in zip(data, regions, strict=True)
    ]
    indent(view)
    write_bytes(tostring(view, "utf-8"), path.with_suffix(".xml"))
    write_bytes(json.dumps(tasks, indent=1).encode(), path)


def _variable(data: list[dict[str, Any]], key: str, text: str) -> str:
    """Label Studio expands ``$name`` in a config's values, but not in what it finds under that name."""
    for own in data:
        own[key] = text
    return f"${key}"


def _add_control(view: Element, data: list[dict[str, Any]], state: State, place: int) -> Element:
    """Add the fields in which a target is answered, and return the one for a number or a choice."""
    settings, name = state.settings, f"target{place}"
    target = state.history.observations(settings.targets[place])
    SubElement(view, "Header", value=_variable(data, f"{name}_name", target.name))
    if target.task == "regression" and (target.labelled.any() or target.name in settings.tasks):
        # Only without a step does every version take any number.
        return SubElement(view, "Number", name=name, toName=_OBJECT)
    classes = dict.fromkeys([*map(str, target.classes), *settings.reading.classes])
    choices = Element("Choices", name=name, toName=_OBJECT, choice="single")
    for turn, label in enumerate(classes):
        # An annotation holds the alias, which is not expanded.
        shown = {"value": _variable(data, f"{name}_class{turn}", label), "alias": label} if "$" in label else {}
        SubElement(choices, "Choice", shown or {"value": label})
    view.extend([choices] * bool(classes))
    SubElement(
        view, "TextArea", name=f"other{place}", toName=_OBJECT, placeholder="Or type an answer", maxSubmissions="1"
    )
    return choices


def _predicted(control: Element, prediction: Any) -> list[dict[str, Any]]:
    """Return a region that holds the prediction, if there is one and the control can show it."""
    link = {"from_name": control.get("name"), "to_name": _OBJECT}
    if prediction is None:
        return []
    if control.tag == "Number":
        return [link | {"type": "number", "value": {"number": prediction}}] * math.isfinite(prediction)
    is_offered = str(prediction) in (choice.get("alias", choice.get("value")) for choice in control)
    return [link | {"type": "choices", "value": {"choices": [str(prediction)]}}] * is_offered


def read_export(state: State, path: Path) -> tuple[pl.DataFrame, list[int], list[str]]:
    """Return a line for each annotation, the rows that were only skipped, and notes on doubtful answers."""
    lines, skipped, seen, targets = [], [], defaultdict(set), state.settings.targets
    untouched: list[int] = []
    try:
        tasks = json.loads(path.read_bytes())
        for task in tasks if isinstance(tasks, list) else [tasks]:
            data, row = task["data"], int(task["data"][ROW_COLUMN])
            if data[CAMPAIGN_KEY] != state.settings.name or not 0 < row <= len(state.table):
                raise InputError(f"{path} has tasks of another campaign. Export only this one's; nothing was applied.")
            annotations = task.get("annotations") or []
            made = [_answers(own["result"], targets) for own in annotations if not own.get("was_cancelled")]
            ask = state.history.asks.get((row, int(data[ROUND_COLUMN])))
            untouched += [row] * any(_repeats_prediction(ask, answers) for answers in made)
            skipped += [row] * bool(annotations and not made)
            for answers in made:
                lines.append({ROW_COLUMN: str(row), ROUND_COLUMN: str(data[ROUND_COLUMN]), **answers})
                for name, answer in answers.items():
                    seen[row, name].add(answer)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"Cannot read {path} as a Label Studio export of askwise's tasks ({type(error).__name__}: {error}). "
            "Export it as JSON, not JSON-MIN."
        ) from error
    split = [f"{row} ({' or '.join(sorted(answers))})" for (row, _), answers in seen.items() if len(answers) > 1]
    notes = [f"Annotations disagree on row {listed(split, 20)}. Each counts as a replicate until corrected."] * bool(
        split
    )
    if untouched:
        notes.append(
            f"Row {listed(untouched, 20)} came back with the predicted number. Correct any that was not measured."
        )
    return pl.DataFrame(lines, dict.fromkeys([ROW_COLUMN, ROUND_COLUMN, *targets], pl.String)), skipped, notes


def _repeats_prediction(ask: Ask | None, answers: dict[str, str]) -> bool:
    """Label Studio fills in the prediction, which is easily submitted as if it were a measurement."""
    for name, expected in ask.expected.items() if ask else ():
        with suppress(ValueError):
            if expected.low is not None and math.isclose(
                float(answers.get(name, "")), expected.prediction, rel_tol=5e-6
            ):
                return True
    return False


def _answers(regions: list[dict[str, Any]], targets: tuple[str, ...]) -> dict[str, str]:
    values = {region["from_name"]: region["value"] for region in regions if "from_name" in region}
    answers: dict[str, str] = {}
    for place, name in enumerate(targets):
        typed, chosen = values.get(f"other{place}", {}), values.get(f"target{place}", {})
        found = [*typed.get("text", ()), *chosen.get("choices", ()), chosen.get("number")][0]
        answers |= {} if found is None else {name: str(found)}
    return answers
