"""What askwise's stored files share."""

import sqlite3
from pathlib import Path
from typing import Literal

from askwise.core.errors import InputError
from askwise.io.reading import blaming_file

# SQLite keeps these in a file's header.
CAMPAIGN_ID, STREAM_ID = b"askC", b"askS"
_ID_PLACE = slice(68, 72)


def stored_kind(path: Path) -> Literal["model", "campaign", "stream"]:
    if not path.is_file():
        raise InputError(f"There is no state file {path}.")
    with blaming_file(path), path.open("rb") as file:
        start = file.read(_ID_PLACE.stop)
    if start.startswith(b"PK"):
        return "model"
    if start[_ID_PLACE] not in (CAMPAIGN_ID, STREAM_ID):
        raise InputError(f"{path} is not a saved model, a campaign or the state file of a stream.")
    return "campaign" if start[_ID_PLACE] == CAMPAIGN_ID else "stream"


def read_header(db: sqlite3.Connection) -> tuple[int, int, int]:
    """Return the file's application id, its format version, and how many tables and the like it has."""
    kind, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    return kind, version, tables


def require_whole(db: sqlite3.Connection, path: Path, thorough: bool) -> None:
    """SQLite reads a file that was cut short as if it ended in zeros. The ``thorough`` check reads every page."""
    (size,) = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    if (missing := size - path.stat().st_size) > 0:
        raise sqlite3.DatabaseError(f"its last {missing:,} bytes are missing")
    if thorough and (finding := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        raise sqlite3.DatabaseError(finding.splitlines()[-1])


def require_known_version(path: Path | None, version: int, latest: int) -> None:
    if version > latest:
        raise InputError(f"{path} has format version {version}, from a later askwise. Upgrade askwise.")
