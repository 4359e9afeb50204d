"""A page that needs nothing but itself: no script, and every picture inside it."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from askwise.core.errors import InputError
from askwise.data.columns import Column
from askwise.io.headers import OWN_PREFIX
from askwise.io.own_files import require_own
from askwise.io.writing import check_destination, flat_cells, write_output
from askwise.report.thumbnails import data_address, thumbnails

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS, _MOST_COLUMNS, _MOST_LETTERS = 400, 14, 300
_THUMBNAIL_SIDE = 140


@dataclass(frozen=True, eq=False)
class Picture:
    title: str
    caption: str
    figure: "Figure"

    @property
    def address(self) -> str:
        self.figure.savefig(buffer := io.BytesIO(), format="png")
        return data_address(buffer.getvalue(), "png")


@dataclass(eq=False)
class Page:
    """The conclusion comes first, then the pictures, the tables and the details."""

    title: str
    conclusion: list[str]
    pictures: dict[str, Picture] = field(default_factory=dict)
    tables: list[dict[str, Any]] = field(default_factory=list)
    details: list[str] = field(default_factory=list)

    def add_table(self, title: str, caption: str, table: pl.DataFrame, columns: Sequence[Column] = ()) -> None:
        own = [name for name in table.columns if name.startswith(OWN_PREFIX)]
        filled = [values.name for values in table if values.null_count() < len(values)]
        theirs = [name for name in filled if name not in own][:_MOST_COLUMNS]
        # In a wide table, askwise's own columns must not be out of sight.
        front = len(theirs) if len(theirs) <= 4 else 2
        shown = table.head(_MOST_ROWS).select(
            *theirs[:front], *(name for name in own if name in filled), *theirs[front:]
        )
        drawn = {
            column.name: thumbnails(column, shown[column.name], _THUMBNAIL_SIDE)
            for column in columns
            if column.name in shown
        }
        cells = [
            zip(
                flat_cells(values).cast(pl.String).fill_null("").str.slice(0, _MOST_LETTERS),
                drawn.get(values.name) or [""] * shown.height,
                strict=True,
            )
            for values in shown
        ]
        if (shown.height, shown.width) != (table.height, len(filled)):
            caption += (
                f" This shows {shown.height:,} of {table.height:,} rows and {shown.width} of {len(filled):,} columns."
            )
        header = [name.removeprefix(OWN_PREFIX).replace("_", " ") if name in own else name for name in shown.columns]
        self.tables.append(
            {"title": title, "caption": caption, "header": header, "rows": list(zip(*cells, strict=True))}
        )

    def html(self, whole: bool = True) -> str:
        """Without ``whole``, return a fragment for a notebook."""
        import jinja2

        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("askwise.report", "."), autoescape=True, trim_blocks=True
        )
        return templates.get_template("page.html").render(page=self, whole=whole)

    def write(self, path: Path) -> None:
        check_page(path)
        write_output(self.html().encode(), path)

    def figures(self) -> dict[str, "Figure"]:
        return {name: picture.figure for name, picture in self.pictures.items()}


def check_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so end {path} in .html.")
    check_destination(path, [], table=False)
    require_own(path)


class Displayed:
    """A result that has a page, which is also how it shows in a notebook."""

    def _page(self) -> Page:
        raise NotImplementedError

    def figures(self) -> dict[str, "Figure"]:
        """Return each picture as a matplotlib figure."""
        return self._page().figures()

    def report(self, path: str | Path) -> None:
        """Write a page that opens offline."""
        self._page().write(Path(path))

    def _repr_html_(self) -> str:
        return self._page().html(whole=False)
