"""Finding a table's header among its cells, and a column by its name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from askwise.core.errors import InputError, listed

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
HEADER_SEARCH_ROWS = 50
OWN_PREFIX = "askwise_"
ROW_COLUMN = "askwise_row"
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")


class Sheets(NamedTuple):
    """The sheets that the user named. Those of a table need not be in the files that come with it."""

    names: Sequence[str] = ()
    required: bool = True


ANY_SHEET = Sheets()


class NoSuchColumnError(InputError):
    """A column was named that the table does not have."""


def loose(name: str) -> str:
    """Return a column name without the differences of case and spacing that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_column(name: str, columns: Sequence[str], place: str = "the table") -> str:
    matches = [name] if name in columns else [column for column in columns if loose(column) == loose(name)]
    if len(matches) > 1:
        raise InputError(f"{name!r} could be {' or '.join(map(repr, matches))} in {place}. Spell it exactly.")
    if not matches:
        raise NoSuchColumnError(
            f"There is no column {name!r} in {place}. Its columns are {listed(map(repr, columns), 20)}."
        )
    return matches[0]


def similar_name(name: str, columns: Sequence[str]) -> str | None:
    """Return a column for which the name may be a slip or a short form."""
    wanted = re.findall(r"[^\W_]+", loose(name))
    for column in columns:
        words = re.findall(r"[^\W_]+", loose(column))
        is_part = bool(wanted and words) and (wanted == words[: len(wanted)] or words == wanted[: len(words)])
        is_series = re.findall(r"\d+", name) != re.findall(r"\d+", column) and len(loose(name)) == len(loose(column))
        if not is_series and (is_part or SequenceMatcher(None, "".join(wanted), "".join(words)).ratio() >= 0.75):
            return column
    return None


def require_new_name(name: str, columns: Sequence[str]) -> None:
    if column := similar_name(name, columns):
        raise NoSuchColumnError(
            f"There is no column {name!r} in the table. Did you mean {column!r}? If {name!r} is a new target, add "
            f"an empty column of that name. The columns are {listed(map(repr, columns), 20)}."
        )


def find_header(rows: Iterable[Sequence[str | None]], names: set[str]) -> tuple[tuple[int, int], int]:
    """Return the best row's score (expected names, then filled cells) and its place."""
    filled = [[loose(cell) for cell in row if cell and cell.strip()] for row in rows]
    scores = [(len(names.intersection(cells)), len(cells)) for cells in filled] or [(0, 0)]
    place = scores.index(max(scores))
    # With no name to go by, the fullest row may be the first under a header that leaves a column unnamed.
    if not scores[place][0] and place and any(map(_NUMBER.fullmatch, filled[place])):
        above = filled[place - 1]
        place -= len(above) >= max(2, len(filled[place]) / 2) and not any(map(_NUMBER.fullmatch, above))
    return scores[place], place


def under_header(cells: pl.DataFrame, names: set[str] | None, path: Path) -> pl.DataFrame:
    """Drop the title above the header, and empty rows and columns. Without ``names``, there is no title."""
    if cells.is_empty():
        return cells
    place = 0 if names is None else find_header(cells.head(HEADER_SEARCH_ROWS).rows(), names)[1]
    header, body = cells.row(place), cells.slice(place + 1)
    if names is not None and body.height and _is_second_header(header, body.row(0)):
        header, body = _joined(header, body.row(0)), body.slice(1)
    filled = body.select(cs.all().str.contains(r"\S").fill_null(False))
    repeats_header = body.select(
        pl.all_horizontal(pl.col(column) == name for column, name in zip(body.columns, header, strict=True) if name)
        if any(header)
        else pl.lit(False)
    ).to_series()
    keep = filled.select(pl.any_horizontal(pl.all())).to_series() & ~repeats_header.fill_null(False)
    body, filled = body.filter(keep), filled.filter(keep)

    columns = {}
    for position, (column, name) in enumerate(zip(body.columns, header, strict=True), start=1):
        if name and name.strip():
            columns[column] = name
        elif filled[column].any():
            if not any(header[position:]) and path.suffix.lower() not in EXCEL_SUFFIXES and name is None:
                raise InputError(
                    f"Data row {filled[column].arg_true()[0] + 1:,} of {path} has more cells than the header has "
                    "names. Put quotation marks round any cell that holds the separator, or name the column."
                )
            columns[column] = f"Unnamed: {position}"
    columns = dict(zip(columns, _told_apart(list(columns.values()), names or set(), path), strict=True))
    return body.select(pl.nth(body.get_column_index(old)).replace("", None).alias(new) for old, new in columns.items())


def _is_second_header(header: Sequence[str | None], below: Sequence[str | None]) -> bool:
    """Some names are merged over both rows, and the others are divided below."""
    is_merged = any(top and top == own for top, own in zip(header, below, strict=True))
    return (
        is_merged
        and not any(_NUMBER.fullmatch(own.strip()) for own in below if own)
        and any(own and not top for top, own in zip(header, below, strict=True))
    )


def _joined(header: Sequence[str | None], below: Sequence[str | None]) -> tuple[str | None, ...]:
    """A name that spans several columns stays with the first, and the others add their own."""
    spanning = pl.Series(header, dtype=pl.String).replace("", None).forward_fill().fill_null("")
    return tuple(
        top or (own and f"{last} {own}".strip()) for top, last, own in zip(header, spanning, below, strict=True)
    )


def _told_apart(header: list[str], expected: set[str], path: Path) -> list[str]:
    """Number the later columns of one name, unless that name is asked for and so could mean either."""
    counts, taken, distinct = Counter[str](), set(header), []
    for name in header:
        counts[name] += 1
        own = name if counts[name] == 1 else f"{name} ({counts[name]})"
        if own != name and (own in taken or (loose(name) in expected and loose(own) not in expected)):
            raise InputError(f"{path} has more than one column named {name!r}. Rename one.")
        distinct.append(own)
    return distinct


def namesakes(name: str, columns: Sequence[str]) -> list[str]:
    """Return the later columns that had this name in their file."""
    return [own for own in columns if re.fullmatch(rf"{re.escape(loose(name))} \([2-9]\d?\)", loose(own))]


def is_own(name: str) -> bool:
    """Recognise a column that askwise wrote."""
    return name.strip().casefold().startswith(OWN_PREFIX)


def without_own(frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([values for values in frame if not is_own(values.name)])
