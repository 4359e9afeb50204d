"""What askwise's SQLite files share."""

import sqlite3
from pathlib import Path

from askwise.core.errors import InputError


def read_header(db: sqlite3.Connection) -> tuple[int, int, int]:
    """Return the file's application id, its format version, and how many tables and the like it has."""
    kind, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    return kind, version, tables


def require_known_version(path: Path | None, version: int, latest: int) -> None:
    if version > latest:
        raise InputError(f"{path} has format version {version}, from a later askwise. Upgrade askwise.")
