"""The state file: an SQLite database with every answer, the latest snapshot, and the current input's results."""

import io
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from askwise.core.errors import InputError
from askwise.core.executor import chunks
from askwise.core.types import Floats, Values
from askwise.io.database import STREAM_ID, read_header, require_known_version
from askwise.io.records import Storable, from_tree, to_tree
from askwise.stream.layout import Layout
from askwise.stream.migration import rows_from_version_1, snapshot_from_version_1
from askwise.stream.snapshot import SavedRows, StreamSnapshot
from askwise.stream.stream import Stream

FORMAT_VERSION = 2
_APPLICATION = int.from_bytes(STREAM_ID)
_BLOB_BYTES = 2**26
_NO_END = 2**62
_ANSWER_TABLES = (
    "CREATE TABLE answers (question TEXT, label TEXT, row TEXT, position INTEGER, learned INTEGER, current INTEGER)",
    "CREATE UNIQUE INDEX current_answers ON answers (position) WHERE current",
    "CREATE TABLE teacher (command BLOB, code BLOB)",
)
_SCHEMA = f"""
BEGIN EXCLUSIVE;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
{";".join(_ANSWER_TABLES)};
CREATE TABLE snapshot (part INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE results (start INTEGER PRIMARY KEY, data BLOB);
COMMIT;
"""
# Version 1 did not say which run an answer came from. The last run's follow the last step back in position.
_ANSWERS_FROM_VERSION_1 = """
INSERT INTO answers (rowid, question, label, row, position, learned, current)
SELECT rowid, question, label, row, position, learned, rowid >= (
    SELECT coalesce(max(number), 0)
    FROM (SELECT rowid AS number, position <= lag(position) OVER (ORDER BY rowid) AS steps_back FROM old_answers)
    WHERE steps_back
) FROM old_answers
"""


@dataclass(frozen=True, eq=False)
class Answer:
    question: dict[str, Any]
    label: Any  # None for a row on which the teacher failed
    row: Floats
    position: int
    number: int | None = None  # its place in the file


class State:
    """An answer is on disk before it is used. Without a path, all this is kept in memory.

    Only the answers of the latest run are ``current``. What ends that run reaches the disk with the next answer
    or save, so that a mistyped teacher ends nothing.
    A file of version 1 is read as it is, and becomes one of the present version with the first save.
    """

    def __init__(self, path: Path | None, read_only: bool = False) -> None:
        self.path = path
        if path is not None and read_only and not path.is_file():
            raise InputError(f"There is no state file {path}.")
        with self._guarded():
            self._db = sqlite3.connect(":memory:" if path is None else path.resolve(), timeout=1)
            kind, version, tables = read_header(self._db)
            if (tables or read_only) and kind != _APPLICATION:
                raise InputError(f"{path} is not the state file of a stream. Choose another name.")
            require_known_version(path, version, FORMAT_VERSION)
            self._is_version_1 = version == 1
            if not read_only:
                # The lock is held to the end, since two runs on one state would pay for labels twice.
                self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
                self._db.executescript("BEGIN EXCLUSIVE; COMMIT;" if tables else _SCHEMA)

    def close(self) -> None:
        self._db.close()

    def answers_between(self, start: int, stop: int | None) -> list[Answer]:
        """Return the current answers at these positions."""
        return self._answers("current AND position >= ? AND position < ? ORDER BY position", start, stop or _NO_END)

    def last_labels(self, count: int) -> list[Answer]:
        return self._answers("label != 'null' ORDER BY rowid DESC LIMIT ?", count)

    def unlearned(self) -> list[Answer]:
        """Return the answers that came after the snapshot."""
        return self._answers("NOT learned ORDER BY rowid")

    def record(self, answer: Answer) -> None:
        texts = map(json.dumps, (answer.question, answer.label, answer.row.tolist()))
        with self._guarded(), self._db:
            self._db.execute("INSERT INTO answers VALUES (?, ?, ?, ?, 0, 1)", (*texts, answer.position))

    def retire_answers(self, start: int) -> None:
        """The answers from this position on belong to an earlier run, and are not handed out again."""
        with self._guarded():
            self._db.execute("UPDATE answers SET current = 0 WHERE current AND position >= ?", (start,))

    def replace_teacher(self, command: bytes, code: bytes) -> bool:
        """Store a teacher's digests, and return whether the state is known to have had another."""
        with self._guarded():
            known = self._db.execute("SELECT command, coalesce(code, ?) FROM teacher", (code,)).fetchone()
            self._db.execute("INSERT OR REPLACE INTO teacher (rowid, command, code) VALUES (1, ?, ?)", (command, code))
        return known not in (None, (command, code))

    def allow_mending(self) -> None:
        """The teacher has stopped working, so a change to its code will not make it another."""
        with self._guarded():
            # Anything unwritten is from a teacher that has not answered once.
            if self._db.in_transaction:
                self._db.rollback()
            else:
                with self._db:
                    self._db.execute("UPDATE teacher SET code = NULL")

    def load(self) -> tuple[dict[str, Any], Layout | None, Stream | None]:
        """Return the recipe, the layout and the stream that were saved last, each empty if there is none."""
        with self._guarded():
            data = b"".join(part for (part,) in self._db.execute("SELECT data FROM snapshot ORDER BY part"))
            read = snapshot_from_version_1 if self._is_version_1 else from_tree
            snapshot = read(*_unpacked(data)) if data else StreamSnapshot()
            return snapshot.recipe, snapshot.layout, snapshot.stream()

    def results(self, start: int) -> SavedRows | None:
        """Return the results that were saved from this row on, or None."""
        with self._guarded():
            found = self._db.execute("SELECT data FROM results WHERE start = ?", (start,)).fetchone()
            read = rows_from_version_1 if self._is_version_1 else from_tree
            return read(*_unpacked(found[0])) if found else None

    def forget_results(self) -> None:
        """Let the last input go through the stream again, should it come."""
        with self._guarded(), self._db:
            self._db.execute("DELETE FROM results")

    def cut_results(self, start: int, kept: SavedRows | None) -> None:
        """Replace all the results from ``start`` on."""
        with self._guarded():
            self._replace_results({start: kept} if kept else {}, start)

    def save(self, snapshot: StreamSnapshot, results: dict[int, SavedRows], unlearned: list[Answer]) -> None:
        """Replace the snapshot, and any results from the first of these on, all at once."""
        data = memoryview(_packed(snapshot))
        with self._guarded(), self._db:
            self._db.execute("DELETE FROM snapshot")
            if self._is_version_1:
                self._upgrade()
            self._db.executemany(
                "INSERT INTO snapshot (data) VALUES (?)", ((data[part],) for part in chunks(len(data), _BLOB_BYTES))
            )
            self._replace_results(results, min(results, default=_NO_END))
            self._db.execute("UPDATE answers SET learned = 1 WHERE NOT learned")
            self._db.executemany("UPDATE answers SET learned = 0 WHERE rowid = ?", ((a.number,) for a in unlearned))
        self._is_version_1 = False

    def _answers(self, condition: str, *values: int) -> list[Answer]:
        with self._guarded():
            query = f"SELECT question, label, row, position, rowid FROM answers WHERE {condition}"
            return [
                Answer(json.loads(question), json.loads(label), np.array(json.loads(row)), position, number)
                for question, label, row, position, number in self._db.execute(query, values)
            ]

    def _replace_results(self, results: dict[int, SavedRows], start: int) -> None:
        self._db.execute("DELETE FROM results WHERE start >= ?", (start,))
        self._db.executemany("INSERT INTO results VALUES (?, ?)", ((at, _packed(own)) for at, own in results.items()))

    def _upgrade(self) -> None:
        self._db.execute("ALTER TABLE answers RENAME TO old_answers")
        for statement in *_ANSWER_TABLES, _ANSWERS_FROM_VERSION_1, "DROP TABLE old_answers":
            self._db.execute(statement)
        for (start,) in self._db.execute("SELECT start FROM results").fetchall():
            self._db.execute("UPDATE results SET data = ? WHERE start = ?", (_packed(self.results(start)), start))
        self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except sqlite3.OperationalError as error:
            cause = "another run is using it" if "locked" in str(error) else error
            raise InputError(f"Cannot use the state file {self.path}: {cause}. What it holds is unchanged.") from error
        except (sqlite3.DatabaseError, ValueError, LookupError, TypeError, AttributeError, EOFError) as error:
            raise InputError(f"{self.path} is not the state file of a stream, or is damaged ({error}).") from error


def _packed(record: Storable | None) -> bytes:
    """Return a line of JSON, and then each array in NumPy's format."""
    arrays: list[Values] = []
    file = io.BytesIO()
    file.write(json.dumps(to_tree(record, arrays)).encode() + b"\n")
    for array in arrays:
        np.lib.format.write_array(file, array, allow_pickle=False)
    return file.getvalue()


def _unpacked(data: bytes) -> tuple[Any, list[Values]]:
    file, arrays = io.BytesIO(data), []
    tree = json.loads(file.readline())
    while file.tell() < len(data):
        arrays.append(np.lib.format.read_array(file, allow_pickle=False))
    return tree, arrays
