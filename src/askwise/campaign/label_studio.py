"""Batches as Label Studio's tasks and labelling config, and its export as results."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl

from askwise.campaign.results import ROUND_COLUMN
from askwise.campaign.state import State
from askwise.core.errors import InputError, listed
from askwise.io.headers import ROW_COLUMN
from askwise.io.writing import write_bytes
from askwise.report.thumbnails import thumbnails

CAMPAIGN_KEY = "askwise_campaign"
_IMAGE_SIDE = 800


def write_tasks(state: State, batch: pl.DataFrame, path: Path) -> None:
    """Write the tasks, and the config beside them as ``.xml``. Predictions are left out, lest they sway anyone."""
    view, settings = ElementTree.Element("View"), state.settings
    tasks = [{CAMPAIGN_KEY: settings.name, **own} for own in batch.select(ROW_COLUMN, ROUND_COLUMN).to_dicts()]
    shown = (own for own in settings.columns if own.kind not in (None, "embedding") or own.name == settings.reading.id)
    # Label Studio's names must be plain words, which a table's need not be.
    for place, column in enumerate(shown):
        pictures, name = thumbnails(column, batch[column.name], _IMAGE_SIDE), f"column{place}"
        ElementTree.SubElement(view, "Header", value=f"${name}_name", size="5")
        ElementTree.SubElement(view, "Image" if pictures else "Text", name=name, value=f"${name}")
        for task, cell in zip(tasks, pictures or batch[column.name].cast(pl.String).fill_null(""), strict=True):
            task |= {f"{name}_name": column.name, name: cell}
    if len(view) == 0:
        raise InputError("Label Studio needs a column that a person can read, and this table has none.")
    for place, target in enumerate(map(state.history.observations, settings.targets)):
        ElementTree.SubElement(view, "Header", value=f"$target{place}_name")
        for task in tasks:
            task[f"target{place}_name"] = target.name
        link = {"toName": "column0"}
        if target.task == "regression" and (target.labelled.any() or target.name in settings.tasks):
            ElementTree.SubElement(view, "Number", link, name=f"target{place}", step="any")
            continue
        if classes := dict.fromkeys([*map(str, target.classes), *settings.reading.classes]):
            choices = ElementTree.SubElement(view, "Choices", link, name=f"target{place}", choice="single")
            for label in classes:
                ElementTree.SubElement(choices, "Choice", value=label)
        ElementTree.SubElement(
            view, "TextArea", link, name=f"other{place}", placeholder="Or type an answer", maxSubmissions="1"
        )
    ElementTree.indent(view)
    write_bytes(ElementTree.tostring(view, "utf-8"), path.with_suffix(".xml"))
    write_bytes(json.dumps([{"data": task} for task in tasks], indent=1).encode(), path)


def read_export(state: State, path: Path) -> tuple[pl.DataFrame, list[int], list[str]]:
    """Return a line for each annotation, the rows that were only skipped, and a note on any disagreement."""
    lines, skipped, seen, targets = [], [], defaultdict(set), state.settings.targets
    try:
        tasks = json.loads(path.read_bytes())
        for task in tasks if isinstance(tasks, list) else [tasks]:
            data, row = task["data"], int(task["data"][ROW_COLUMN])
            if data[CAMPAIGN_KEY] != state.settings.name or not 0 < row <= len(state.table):
                raise InputError(f"{path} has tasks of another campaign. Export only this one's; nothing was applied.")
            annotations = task.get("annotations") or []
            made = [_answers(own["result"], targets) for own in annotations if not own.get("was_cancelled")]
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
    return pl.DataFrame(lines, dict.fromkeys([ROW_COLUMN, ROUND_COLUMN, *targets], pl.String)), skipped, notes


def _answers(regions: list[dict[str, Any]], targets: tuple[str, ...]) -> dict[str, str]:
    values = {region["from_name"]: region["value"] for region in regions if "from_name" in region}
    answers: dict[str, str] = {}
    for place, name in enumerate(targets):
        typed, chosen = values.get(f"other{place}", {}), values.get(f"target{place}", {})
        found = [*typed.get("text", ()), *chosen.get("choices", ()), chosen.get("number")][0]
        answers |= {} if found is None else {name: str(found)}
    return answers
