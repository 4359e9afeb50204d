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
from askwise.stream.snapshot import put_together, take_apart

FORMAT_VERSION = 1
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


class State:
    """An answer is on disk before it is used. Without a path, all this is kept in memory."""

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

    def load(self) -> tuple[dict[str, Any], Any, Any]:
        """Return the recipe, the layout and the stream that were saved last, each empty if there is none."""
        with self._guarded():
            data = b"".join(part for (part,) in self._db.execute("SELECT data FROM snapshot ORDER BY part"))
            recipe, layout, stream = _unpacked(data) if data else ({}, None, None)
        return recipe, layout, stream

    def results(self, start: int) -> Any:
        """Return the results that were saved from this row on, or None."""
        with self._guarded():
            found = self._db.execute("SELECT data FROM results WHERE start = ?", (start,)).fetchone()
            return _unpacked(found[0]) if found else None

    def forget_results(self) -> None:
        """Let the last input go through the stream again, should it come."""
        with self._guarded(), self._db:
            self._db.execute("DELETE FROM results")

    def save(self, snapshot: Any, results: dict[int, Any], unlearned: list[Answer]) -> None:
        """Replace the snapshot, and any results from the first of these on, all at once."""
        data = memoryview(_packed(snapshot))
        with self._guarded(), self._db:
            self._db.execute("DELETE FROM snapshot")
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

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except sqlite3.OperationalError as error:
            cause = "another run is using it" if "locked" in str(error) else error
            raise InputError(f"Cannot use the state file {self.path}: {cause}. What it holds is unchanged.") from error
        except (sqlite3.DatabaseError, ValueError, LookupError, TypeError, EOFError) as error:
            raise InputError(f"{self.path} is not the state file of a stream, or is damaged ({error}).") from error


def _packed(value: Any) -> bytes:
    """Return a line of JSON, and then each array in NumPy's format."""
    arrays: list[Values] = []
    file = io.BytesIO()
    file.write(json.dumps(take_apart(value, arrays)).encode() + b"\n")
    for array in arrays:
        np.lib.format.write_array(file, array, allow_pickle=False)
    return file.getvalue()


def _unpacked(data: bytes) -> Any:
    file, arrays = io.BytesIO(data), []
    tree = json.loads(file.readline())
    while file.tell() < len(data):
        arrays.append(np.lib.format.read_array(file, allow_pickle=False))
    return put_together(tree, arrays)
