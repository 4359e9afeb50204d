"""A target of classes, or of tags, of which a row may have several."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from askwise.core.errors import InputError, listed
from askwise.core.types import Mask, Positions, Values
from askwise.data.measurements import FAILED, NOT_TESTED, is_known_word, matches
from askwise.data.near_misses import near_misses
from askwise.data.observations import Observations
from askwise.io import cells
from askwise.io.cells import cells_named
from askwise.io.workbooks.marks import ERRORS

MAX_CLASSES, MAX_TAGS = 1_000, 50
SIGNS = ("None", "none", "-")
TAGS, NO_TAG = "tags", "none"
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
            given, keys = text.to_numpy(), _spelling_keys(text.set(pl.Series(missing), None))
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


def _spelling_keys(text: pl.Series) -> pl.Series:
    """Give ``1``, ``1.0`` and ``true``, or ``Yes`` and ``yes``, one key. Cells with no label must be null."""
    lower = text.str.to_lowercase()
    numbers = lower.replace({"true": "1", "false": "0"}).cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        # Sections 1.1 and 1.10 are two classes.
        is_fraction = (numbers % 1 != 0).fill_null(False)
        return numbers if text.filter(is_fraction).n_unique() == numbers.filter(is_fraction).n_unique() else text
    # A genotype such as AaBb shows that case has a meaning here.
    is_mixed = text.str.contains(r"\p{Ll}\p{Lu}|\p{Lu}{2}\p{Ll}").fill_null(False)
    if lower.filter(is_mixed).is_in(lower.filter(~is_mixed).implode()).any():
        return text
    # A mark such as NA may be a class, and "no" is too short for its case to be dropped otherwise.
    keys = cells.category_keys(text)
    return lower.zip_with((keys == "") | (lower == "no").fill_null(True), keys)


def declared_classes(stated: Collection[str]) -> list[str]:
    """Return every class, if the user has named two or more that could not be blanks. Otherwise return none."""
    names = pl.Series(list(stated), dtype=pl.String)
    return list(stated) if (~cells.is_missing(names)).sum() > 1 else []


def require_known_classes(
    names: pl.Series, positions: Positions | None, stated: Collection[str], confirm: bool, earlier: Collection[str] = ()
) -> None:
    """Refuse errors and undeclared classes and, unless they are confirmed, names that may be no class at all.

    Cells with no label must be null. ``earlier`` classes are known to be meant.
    """
    every = _spelling_keys(pl.concat([cells.stripped(names), pl.Series([*stated, *earlier], dtype=pl.String)]))
    keys, known = every[: len(names)].cast(pl.String), every[len(names) :].cast(pl.String).to_list()
    is_new = ~keys.is_in(known).fill_null(True).to_numpy()

    def refuse(rows: Mask, cause: str, remedy: str) -> None:
        if (rows & is_new).any():
            raise InputError(
                f"The target {names.name!r} {cause} {cells_named(names, rows & is_new, positions)}. {remedy}"
            )

    refuse(
        matches(keys, f"(?i){ERRORS}"),
        "holds a spreadsheet's errors:",
        "Put the formulas right and save the workbook again, or blank those cells.",
    )
    if declared_classes(stated):
        refuse(
            is_new,
            f"has only the classes {listed(map(repr, stated), 12)}, but there is",
            "Correct those cells, or declare the new class with --class.",
        )
    if confirm:
        return
    others = {*known, *keys.filter(~is_known_word(keys)).drop_nulls()}
    if len(others) > 1:
        # "failed" is a common class, and is in doubt only when it joins others that are known.
        is_status = is_known_word(keys) & (~matches(keys, FAILED) | (len(earlier) > 1))
        refuse(
            is_status,
            "has a word that may be no result:",
            "Add --means 'WORD=untested' or 'WORD=failed', or --confirm if it is a class.",
        )
    joined = [
        key for key in others if len(parts := re.split(r"\s*[|;,]\s*", key.casefold())) > 1 and others & set(parts)
    ]
    refuse(
        keys.is_in(joined).fill_null(False).to_numpy(),
        "seems to join several classes in",
        "Add --task tags if a row may have several, with | between them, or --confirm if that is one class.",
    )
    found = near_misses(keys, known)
    refuse(
        keys.is_in(list(found)).fill_null(False).to_numpy(),
        f"has the class {listed(map(repr, dict.fromkeys(found.values())))}, but there is",
        "Correct that if it is a typing error, or add --confirm if it is a class of its own.",
    )


def require_known_tags(
    lists: pl.Series, positions: Positions | None, stated: Collection[str], confirm: bool, earlier: Collection[str] = ()
) -> None:
    rows = np.repeat(
        np.arange(len(lists)) if positions is None else positions, lists.list.len().fill_null(0).to_numpy()
    )
    tags = lists.filter(lists.list.len() > 0).explode()
    require_known_classes(tags.replace(NO_TAG, None), rows, stated, confirm, earlier)


def as_tags(series: pl.Series) -> pl.Series:
    """Return a list for each cell that is not blank."""
    if series.dtype == pl.List:
        return series
    text = cells.stripped(series).set(cells.category_keys(series) == "", None)
    return text.str.replace_all(_TAG_MARKS, "|").str.split("|").list.eval(pl.element().filter(pl.element() != ""))


def are_tags(series: pl.Series, stated: Collection[str]) -> bool:
    """Recognise lists of strings, and text in which cells such as ``a|b`` are no exception and their parts recur."""
    if series.dtype == pl.List:
        return series.dtype == pl.List(pl.String)
    several = series.filter(matches(series, r"\pL.*[|;].*\pL"))
    if len(several) < 2 or several.is_in(list(stated)).any():
        return False
    # In a path such as "animal|cat", each last part belongs to one first part. Those are classes.
    distinct = as_tags(series).drop_nulls().unique()
    is_path = (distinct.list.len() > 1).all() and distinct.list.last().is_unique().all()
    return bool(distinct.explode().is_duplicated().any() and not is_path)


def read_tags(lists: pl.Series) -> list[Observations]:
    """Return a target for each tag, named as in ``genre=comedy``, with the classes no and yes."""
    keys = cells.category_keys(names := lists.explode().drop_nulls().unique())
    tags = sorted(set(keys) - {"", NO_TAG})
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
