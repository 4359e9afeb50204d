"""The state file: an SQLite database with every answer, the latest snapshot, and the current input's results."""

import hashlib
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
_SCHEMA = f"""
BEGIN EXCLUSIVE;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE answers (
    fingerprint BLOB PRIMARY KEY, question TEXT, label TEXT, row TEXT, position INTEGER, learned INTEGER
);
CREATE TABLE snapshot (part INTEGER PRIMARY KEY, data BLOB);
CREATE TABLE results (start INTEGER PRIMARY KEY, data BLOB);
COMMIT;
"""


@dataclass(frozen=True, eq=False)
class Answer:
    fingerprint: bytes
    label: Any
    row: Floats
    position: int


def fingerprint(question: dict[str, Any]) -> bytes:
    return hashlib.sha256(json.dumps(question, sort_keys=True).encode()).digest()


class State:
    """An answer is on disk before it is used. Without a path, all this is kept in memory.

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

    def label_of(self, fingerprint: bytes) -> Any:
        """Return the answer to this question, or None if it has not been answered."""
        with self._guarded():
            found = self._db.execute("SELECT label FROM answers WHERE fingerprint = ?", (fingerprint,)).fetchone()
        return json.loads(found[0]) if found else None

    def record(self, answer: Answer, question: dict[str, Any]) -> None:
        texts = map(json.dumps, (question, answer.label, answer.row.tolist()))
        with self._guarded(), self._db:
            self._db.execute(
                "INSERT INTO answers VALUES (?, ?, ?, ?, ?, 0)", (answer.fingerprint, *texts, answer.position)
            )

    def unlearned(self) -> list[Answer]:
        """Return the answers that came after the snapshot."""
        with self._guarded():
            found = self._db.execute(
                "SELECT fingerprint, label, row, position FROM answers WHERE NOT learned ORDER BY rowid"
            )
            return [Answer(key, json.loads(label), np.array(json.loads(row)), at) for key, label, row, at in found]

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

    def save(self, snapshot: StreamSnapshot, results: dict[int, SavedRows], unlearned: list[Answer]) -> None:
        """Replace the snapshot, and any results from the first of these on, all at once."""
        data = memoryview(_packed(snapshot))
        with self._guarded(), self._db:
            self._db.execute("DELETE FROM snapshot")
            if self._is_version_1:
                self._upgrade_results()
            self._db.executemany(
                "INSERT INTO snapshot (data) VALUES (?)", ((data[part],) for part in chunks(len(data), _BLOB_BYTES))
            )
            self._db.execute("DELETE FROM results WHERE start >= ?", (min(results, default=2**62),))
            self._db.executemany(
                "INSERT INTO results VALUES (?, ?)", ((at, _packed(part)) for at, part in results.items())
            )
            self._db.execute("UPDATE answers SET learned = 1 WHERE NOT learned")
            self._db.executemany(
                "UPDATE answers SET learned = 0 WHERE fingerprint = ?", ((a.fingerprint,) for a in unlearned)
            )
        self._is_version_1 = False

    def _upgrade_results(self) -> None:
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
