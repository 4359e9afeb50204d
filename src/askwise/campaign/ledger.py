"""The campaign file: settings, the table, and a record of events to which one can only add."""

import io
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from askwise.core.errors import InputError
from askwise.core.executor import chunks
from askwise.io.database import CAMPAIGN_ID, read_header, require_known_version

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


class Ledger:
    """One transaction. What it wrote is on disk, all or nothing, once its block has ended."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def settings(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._db.execute("SELECT name, value FROM settings")}

    def set(self, settings: dict[str, Any]) -> None:
        self._db.executemany(
            "REPLACE INTO settings VALUES (?, ?)", ((name, json.dumps(value)) for name, value in settings.items())
        )

    def events(self, after: int = 0) -> list[Event]:
        query = "SELECT kind, row, round, target, value, number, details FROM events WHERE event > ? ORDER BY event"
        found = self._db.execute(query, (after,))
        return [Event._make((*fields, details and json.loads(details))) for *fields, details in found]

    def append(self, events: Iterable[Event]) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        records = ((now, *event[:-1], event.details and json.dumps(event.details)) for event in events)
        self._db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", records)

    def tables(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the rows as they were typed, and the same with their numbers written plainly."""
        typed, plain = [], []
        for own, rewritten in self._db.execute("SELECT typed, rewritten FROM parts ORDER BY part"):
            typed.append(pl.read_parquet(own))
            plain.append(typed[-1].with_columns(pl.read_parquet(rewritten)) if rewritten else typed[-1])
        return pl.concat(typed, how="diagonal_relaxed"), pl.concat(plain, how="diagonal_relaxed")

    def add_rows(self, typed: pl.DataFrame, plain: pl.DataFrame) -> None:
        rewritten = pl.DataFrame([values for values in plain if not values.equals(typed[values.name])])
        for rows in chunks(typed.height, int(_PART_BYTES * typed.height / (typed.estimated_size() + 1))):
            blobs = _parquet(typed[rows]), _parquet(rewritten[rows]) if rewritten.width else None
            self._db.execute("INSERT INTO parts VALUES (NULL, ?, ?)", blobs)


@contextmanager
def transaction(path: Path, writes: bool = False, creates: bool = False) -> Iterator[Ledger]:
    """Writers take turns. A file whose creation was cut short counts as absent."""
    if not (path.is_file() or creates):
        raise InputError(f"There is no campaign {path}. Start one with `askwise campaign new`.")
    try:
        with closing(sqlite3.connect(path.resolve(), _WAIT_SECONDS, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = EXTRA")
            db.execute("BEGIN IMMEDIATE" if writes or creates else "BEGIN")
            kind, version, tables = read_header(db)
            if creates and tables:
                raise InputError(f"{path} exists already, and would be lost. Choose another name.")
            if not creates and kind != _APPLICATION:
                raise InputError(f"{path} is not a campaign file.")
            require_known_version(path, version, FORMAT_VERSION)
            for statement in _SCHEMA * creates:
                db.execute(statement)
            yield Ledger(db)
            db.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot use the campaign {path}: {error}. Nothing was changed.") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} is not a campaign file, or is damaged ({error}). Nothing was changed.") from error


def _parquet(frame: pl.DataFrame) -> bytes:
    frame.write_parquet(buffer := io.BytesIO(), compression="lz4")
    return buffer.getvalue()
