"""The campaign file: settings, the table, and a record of events to which one can only add."""

import io
import json
import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from askwise.core.errors import InputError
from askwise.core.executor import chunks
from askwise.io.database import CAMPAIGN_ID, read_header, require_known_version, require_whole
from askwise.io.frames import with_usual_types

FORMAT_VERSION = 1
_APPLICATION = int.from_bytes(CAMPAIGN_ID)
_PART_BYTES = 2**27
_WAIT_SECONDS = 60
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT)",
    "CREATE TABLE parts (part INTEGER PRIMARY KEY, typed BLOB, rewritten BLOB)",
    "CREATE TABLE events (event INTEGER PRIMARY KEY, time TEXT, kind TEXT, row INTEGER, round INTEGER, "
    "target TEXT, value TEXT, number REAL, details TEXT)",
    *(
        f"CREATE TRIGGER {table}_{change} BEFORE {change} ON {table} BEGIN SELECT raise(ABORT, 'append only'); END"
        for table in ("parts", "events")
        for change in ("update", "delete")
    ),
)


class Event(NamedTuple):
    """``kind`` is round, ask, answer, failure, correction, release, skip, or file for one that has been read."""

    kind: str
    row: int | None = None  # from 1
    round: int | None = None
    target: str | None = None
    value: str | None = None  # as it was typed
    number: float | None = None
    details: Any = None

    @property
    def failed(self) -> bool:
        return self.kind == "failure"


class Entry(NamedTuple):
    """An event as the file holds it."""

    number: int
    time: str
    event: Event


class Part(NamedTuple):
    typed: pl.DataFrame
    plain: pl.DataFrame  # with its numbers written plainly


class Mark(NamedTuple):
    """How far a file had got: enough to tell what has been added since, and whether it is still the same file."""

    settings: dict[str, Any]
    events: int
    last: tuple[Any, ...] | None  # the last event, with its time
    parts: list[tuple[int, int | None]]  # their sizes


class Ledger:
    """One transaction. What it wrote is on disk, all or nothing, once its block has ended."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    @property
    def has_written(self) -> bool:
        return self._db.total_changes > 0

    def mark(self) -> Mark:
        with damaged_if(ValueError, TypeError):
            settings = {name: json.loads(value) for name, value in self._db.execute("SELECT name, value FROM settings")}
        (events,) = self._db.execute("SELECT coalesce(max(event), 0) FROM events").fetchone()
        parts = self._db.execute("SELECT length(typed), length(rewritten) FROM parts ORDER BY part").fetchall()
        return Mark(settings, events, self._event(events), parts)

    def continues(self, mark: Mark | None) -> bool:
        """Whether the file has only grown since, and is not another campaign or a copy that went its own way."""
        now = self.mark()
        return (
            mark is not None
            and now.settings["name"] == mark.settings["name"]
            and now.parts[: len(mark.parts)] == mark.parts
            and self._event(mark.events) == mark.last
        )

    def overtakes(self, mark: Mark | None, rows: Container[int | None]) -> bool:
        """Whether a round of these rows, picked at that mark, is out of date."""
        events = (entry.event for entry in self.entries(mark))
        return not self.continues(mark) or any(event.kind == "round" or event.row in rows for event in events)

    def set(self, settings: dict[str, Any]) -> None:
        self._db.executemany(
            "REPLACE INTO settings VALUES (?, ?)", ((name, _json(value)) for name, value in settings.items())
        )

    def entries(self, since: Mark | None = None) -> list[Entry]:
        first = since.events if since else 0
        found = self._db.execute("SELECT * FROM events WHERE event > ? ORDER BY event", (first,)).fetchall()
        if any(own[0] != number or own[2] is None for number, own in enumerate(found, first + 1)):
            raise sqlite3.DatabaseError("some of its events are missing")
        with damaged_if(ValueError):
            return [
                Entry(number, time, Event._make((*fields, details and json.loads(details))))
                for number, time, *fields, details in found
            ]

    def append(self, events: Iterable[Event]) -> None:
        # So fine a time tells two copies of a file apart, even if the same event was added to both.
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        records = ((now, *event[:-1], event.details and _json(event.details)) for event in events)
        self._db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", records)

    def parts(self, first: int) -> Iterator[Part]:
        for own, rewritten in self._db.execute(
            "SELECT typed, rewritten FROM parts WHERE part > ? ORDER BY part", (first,)
        ):
            with damaged_if(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
                typed = with_usual_types(pl.read_parquet(own))
                part = Part(typed, typed.with_columns(pl.read_parquet(rewritten)) if rewritten else typed)
            yield part

    def add_rows(self, part: Part) -> None:
        typed, plain = part
        rewritten = pl.DataFrame([values for values in plain if not values.equals(typed[values.name])])
        for rows in chunks(typed.height, int(_PART_BYTES * typed.height / (typed.estimated_size() + 1))):
            blobs = _parquet(typed[rows]), _parquet(rewritten[rows]) if rewritten.width else None
            self._db.execute("INSERT INTO parts VALUES (NULL, ?, ?)", blobs)

    def _event(self, number: int) -> tuple[Any, ...] | None:
        found: tuple[Any, ...] | None = self._db.execute("SELECT * FROM events WHERE event = ?", (number,)).fetchone()
        return found


@contextmanager
def transaction(path: Path, writes: bool = False, creates: bool = False, checks: bool = False) -> Iterator[Ledger]:
    """Writers take turns. A file whose creation was cut short counts as absent. ``checks`` looks for damage."""
    if not (path.is_file() or creates):
        raise InputError(f"There is no campaign {path}. Start one with `askwise campaign new`.")
    try:
        with closing(sqlite3.connect(path.resolve(), timeout=_WAIT_SECONDS, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("BEGIN IMMEDIATE" if writes or creates else "BEGIN")
            kind, version, tables = read_header(db)
            if creates and tables:
                raise InputError(f"{path} exists already, and would be lost. Choose another name.")
            if not creates and kind != _APPLICATION:
                raise InputError(f"{path} is not a campaign file.")
            require_known_version(path, version, FORMAT_VERSION)
            if not creates:
                require_whole(db, path, checks)
            for statement in _SCHEMA * creates:
                db.execute(statement)
            yield Ledger(db)
            db.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot use the campaign {path}: {error}. Nothing was changed.") from error
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} is not a campaign file, or is damaged ({error}). Restore it from a copy; nothing was changed."
        ) from error


@contextmanager
def damaged_if(*errors: type[BaseException]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise sqlite3.DatabaseError(f"a record cannot be read: {error}") from error


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda own: own.item() if isinstance(own, np.generic) else dict(own))


def _parquet(frame: pl.DataFrame) -> bytes:
    frame.write_parquet(buffer := io.BytesIO(), compression="lz4")
    return buffer.getvalue()
