"""A target of classes, or of tags, of which a row may have several."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Positions, Values
from askwise.data.measurements import NOT_TESTED, cells_named, matches
from askwise.data.near_misses import near_misses
from askwise.data.observations import Observations
from askwise.io import cells
from askwise.io.workbooks.marks import ERRORS

MAX_CLASSES, MAX_TAGS = 1_000, 50
SIGNS = ("None", "none", "-")
_TAG_MARKS = r"\s*[|;]\s*"


def read_classes(
    series: pl.Series, given: Values, missing: Mask, from_file: bool, keep: Collection[str]
) -> Observations:
    notes = []
    keys = series
    if series.dtype == pl.String:
        text = cells.stripped(series).fill_null("")
        # A mark is a class if it is named so, or reads as one while real blanks show the candidates.
        signs = SIGNS if (text == "").any() else ()
        kept = text.is_in([*keep, *signs]).to_numpy()
        for mark in text.filter(cells.is_missing(text) & (text != "")).unique().sort():
            if mark in (*keep, *signs):
                notes.append(f"{mark!r} in {series.name!r} was read as a class. Blank it if it means no label.")
            else:
                remedy = f" If it is a class, add --class {mark}." if from_file else ""
                notes.append(f"{mark!r} in {series.name!r} was read as no label.{remedy}")
        if from_file and (is_untested := matches(text, NOT_TESTED) & ~kept & ~missing).any():
            notes.append(f"{is_untested.sum():,} cells of {series.name!r} were read as not tested.")
            missing = missing | is_untested
        missing = missing & ~kept
        if from_file:
            given, keys = text.to_numpy(), _spelling_keys(text, missing, kept)
    _, first, codes = np.unique(keys.filter(~missing).to_numpy(), return_index=True, return_inverse=True)
    if len(first) > MAX_CLASSES:
        raise InputError(
            f"The target {series.name!r} has {len(first):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that it is the right column, or merge rare classes."
        )
    classes = given[~missing][first]
    if classes.dtype == object and len({type(label) for label in classes}) == 1 and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    # Text sorts as Python sorts it, except in a file, where it may stand for numbers.
    sortable = classes.astype(str) if classes.dtype == object else classes
    order = np.arange(len(classes)) if from_file and keys.dtype != pl.String else np.argsort(sortable)
    values = np.full(len(series), np.nan)
    values[~missing] = np.argsort(order)[codes]
    if from_file and series.dtype == pl.String and (is_merged := given[~missing] != classes[codes]).any():
        pairs = dict(zip(given[~missing][is_merged], classes[codes][is_merged], strict=True))
        merged = listed(f"{typed!r} as {kept_as!r}" for typed, kept_as in pairs.items())
        notes.append(f"Classes of {series.name!r} that differ only in how they were typed were merged: {merged}.")
    return replace(Observations.exact(series.name, "classification", values, classes[order]), notes=tuple(notes))


def _spelling_keys(text: pl.Series, missing: Mask, kept: Mask) -> pl.Series:
    """Give ``1``, ``1.0`` and ``true``, or ``Yes`` and ``yes``, one key."""
    numbers = text.str.to_lowercase().replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    if numbers.filter(~missing).null_count() == 0:
        return numbers
    yes_or_no = text.str.contains("(?i)^no$")
    return text.str.to_lowercase().zip_with(yes_or_no | pl.Series(kept), cells.category_keys(text))


def declared_classes(stated: Collection[str]) -> list[str]:
    """Return every class, if the user has named two or more that could not be blanks. Otherwise return none."""
    names = pl.Series(list(stated), dtype=pl.String)
    return list(stated) if (~cells.is_missing(names)).sum() > 1 else []


def require_known_classes(
    series: pl.Series,
    labelled: Mask,
    stated: Collection[str],
    positions: Positions | None,
    earlier: Collection[str] = (),
) -> None:
    """Refuse a spreadsheet's error, a class that was not declared, and what looks like a slip for another."""
    text = cells.stripped(series).set(pl.Series(~labelled), None)
    keys, known = (_spelling_key(own) for own in (text, pl.Series([*stated, *earlier], dtype=pl.String)))
    is_new = labelled & ~keys.is_in(known.implode()).fill_null(False).to_numpy()
    if (is_error := is_new & matches(text, ERRORS)).any():
        cause, rows = "holds a spreadsheet's errors", is_error
        remedy = "Put the formulas right and save the workbook again, or blank those cells."
    elif declared_classes(stated) and is_new.any():
        cause, rows = f"has only the classes {listed(map(repr, stated), 12)}", is_new
        remedy = "Correct those cells, or declare the new class with --class."
    elif found := near_misses(keys, known.drop_nulls().to_list()):
        cause, rows = (
            f"has the class {listed(map(repr, dict.fromkeys(found.values())))}",
            keys.is_in(list(found)).fill_null(False).to_numpy(),
        )
        remedy = "Correct that if it is a typing error, or add --confirm if it is a class of its own."
    else:
        return
    link = ":" if rows is is_error else ", but there is"
    raise InputError(f"The target {series.name!r} {cause}{link} {cells_named(series, rows, positions)}. {remedy}")


def _spelling_key(text: pl.Series) -> pl.Series:
    """A mark such as NA keeps a key, since it may be a class."""
    keys = cells.category_keys(text)
    is_short = (keys == "") | keys.str.contains("(?i)^no$")
    return text.str.to_lowercase().zip_with(is_short, keys).str.replace(r"^(\d+)\.0$", "${1}")


def split_tags(series: pl.Series, stated: Collection[str]) -> pl.Series | None:
    """Return lists of tags for a column of lists, or of text such as ``a|b`` whose parts recur. Otherwise None."""
    if series.dtype == pl.List:
        return series if series.dtype.inner == pl.String else None  # type: ignore[attr-defined]
    if (
        not (has_several := matches(series, r"\pL.*[|;].*\pL")).any()
        or series.filter(has_several).is_in(list(stated)).any()
    ):
        return None
    text = cells.stripped(series).set(cells.category_keys(series) == "", None)
    lists = text.str.replace_all(_TAG_MARKS, "|").str.split("|").list.eval(pl.element().filter(pl.element() != ""))
    # In a path such as "animal|cat", each last part belongs to one first part. Those are classes.
    distinct = lists.drop_nulls().unique()
    recurs = distinct.explode().is_duplicated().any()
    is_path = (distinct.list.len() > 1).all() and distinct.list.last().is_unique().all()
    return lists if recurs and not is_path else None


def read_tags(lists: pl.Series) -> list[Observations]:
    """Return a target for each tag, named as in ``genre=comedy``, with the classes no and yes."""
    keys = cells.category_keys(names := lists.explode().drop_nulls().unique())
    tags = sorted(set(keys) - {"", "none"})
    if not 0 < len(tags) <= MAX_TAGS:
        raise InputError(
            f"The target {lists.name!r} has {len(tags):,} tags, and must have from 1 to {MAX_TAGS}. "
            "Merge or remove rare tags."
        )
    labelled, targets = lists.is_not_null().to_numpy(), []
    for tag in tags:
        has_tag = lists.list.eval(pl.element().is_in(names.filter(keys == tag).to_list())).list.any().fill_null(False)
        values = np.where(labelled, has_tag.to_numpy(), np.nan)
        targets.append(
            Observations.exact(f"{lists.name}={tag}", "classification", values, np.array(["no", "yes"], object))
        )
    note = f"A row may have several tags in {lists.name!r}, so each of the {len(tags)} is a target of its own."
    return [replace(targets[0], notes=(note,)), *targets[1:]]
