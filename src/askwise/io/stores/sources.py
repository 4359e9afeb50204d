"""Where rows can be: in memory, in a mapped array, in a lazy frame or in a Parquet file."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol, TypeAlias
from urllib.parse import unquote

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.executor import chunks
from askwise.core.types import Rows
from askwise.io.frames import with_usual_types
from askwise.io.reading import blaming_file
from askwise.io.rows import count_rows, row_width, take_rows

# Returns some rows, in this process or another.
Reader: TypeAlias = Callable[[], Rows]

PIECE_ROWS, PIECE_CELLS = 2**17, 2**22
FIRST_ROWS = 1_000
# Its columns are typed, so a few rows tell enough, and there may be thousands of files.
_FIRST_PARQUET_ROWS = 20
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Source(Protocol):
    counts: list[int] | None  # how many rows each reader gives, once that is known
    first_rows: Rows

    def __len__(self) -> int:
        """Return how many readers there are."""

    def readers(self) -> Iterator[Reader]: ...


def given(rows: Rows) -> Rows:
    return rows


class _Counted:
    """A source that knows how many rows it has, and can be cut anywhere."""

    def __init__(self, count: int, first_rows: Rows) -> None:
        self.first_rows = first_rows
        self._spans = chunks(count, min(PIECE_ROWS, PIECE_CELLS // row_width(first_rows)))
        self.counts: list[int] | None = [span.stop - span.start for span in self._spans]

    def __len__(self) -> int:
        return len(self._spans)


class Held(_Counted):
    """Anything that ``take_rows`` can take from."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows.tocsr() if hasattr(rows, "tocsr") else rows
        super().__init__(count_rows(rows), take_rows(self.rows, np.arange(min(count_rows(rows), FIRST_ROWS))))

    def readers(self) -> Iterator[Reader]:
        return (partial(given, take_rows(self.rows, np.arange(span.start, span.stop))) for span in self._spans)


class Mapped(_Counted):
    """Each reader maps the file anew, so that workers read it themselves and no process keeps its pages."""

    def __init__(self, array: Any) -> None:
        super().__init__(len(array), np.array(array[:1]))
        whole = array
        while isinstance(whole.base, np.ndarray):
            whole = whole.base
        array.flush()
        self._offset = whole.offset + array.ctypes.data - whole.ctypes.data
        self._path, self._dtype, self._shape, self._strides = array.filename, array.dtype, array.shape, array.strides

    @staticmethod
    def takes(rows: Rows) -> bool:
        # Changes to a copy-on-write map are not in its file.
        return isinstance(rows, np.memmap) and rows.mode not in ("c", None) and Path(rows.filename or "").is_file()

    def readers(self) -> Iterator[Reader]:
        return (partial(self._read, span) for span in self._spans)

    def _read(self, span: slice) -> Rows:
        with blaming_file(Path(self._path)):
            mapped = np.memmap(self._path, mode="r")
        return np.array(np.ndarray(self._shape, self._dtype, mapped, self._offset, self._strides)[span], order="C")


class Lazy(_Counted):
    """A query may filter or join, so it is run from its start for each pass, and never once for each piece."""

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame = frame
        try:
            count, first = (
                query.collect(engine="streaming") for query in (frame.select(pl.len()), frame.head(FIRST_ROWS))
            )
        except (pl.exceptions.PolarsError, OSError) as error:
            raise InputError(f"Cannot run the lazy frame: {error}") from error
        super().__init__(count.item(), first)

    def readers(self) -> Iterator[Reader]:
        batches, left = (
            iter(self._frame.collect_batches(chunk_size=self._spans[0].stop or 1)),
            self._frame.clear().collect(),
        )
        for count in self.counts or ():
            while left.height < count and (batch := next(batches, None)) is not None:
                left = pl.concat([left, batch])
            yield partial(given, left.head(count))
            left = left.slice(count)


class ParquetFile(_Counted):
    def __init__(self, path: Path, finish: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        self._read = partial(_read_parquet, path.absolute(), finish)
        with blaming_file(path):
            count = pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()
        super().__init__(count, self._read(slice(0, _FIRST_PARQUET_ROWS)))

    def readers(self) -> Iterator[Reader]:
        return (partial(self._read, span) for span in self._spans)


def _read_parquet(path: Path, finish: Callable[[pl.DataFrame], pl.DataFrame], span: slice) -> pl.DataFrame:
    with blaming_file(path):
        frame = pl.scan_parquet(path, glob=False).slice(span.start, span.stop - span.start).collect()
    absent = (pl.lit(value, pl.String).alias(name) for name, value in _partition(path).items() if name not in frame)
    return finish(with_usual_types(frame).with_columns(absent))


def _partition(path: Path) -> dict[str, str | None]:
    """Return the columns that Hive and Spark keep in the names of a file's folders, such as ``solvent=DMF``."""
    pairs = [folder.name.split("=", 1) for folder in takewhile(lambda own: "=" in own.name[1:], path.parents)]
    return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in reversed(pairs)}
