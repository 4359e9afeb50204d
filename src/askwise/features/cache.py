"""The file in which descriptions of cells are kept between runs."""

import contextlib
import sqlite3
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from askwise.core.executor import chunks
from askwise.io.own_files import cache_folder

CACHE_VERSION = 1
MAX_CACHE_BYTES = 2**32
_is_used: ContextVar[bool] = ContextVar("askwise_cache", default=True)


@contextlib.contextmanager
def using_cache(is_used: bool) -> Iterator[None]:
    token = _is_used.set(is_used)
    try:
        yield
    finally:
        _is_used.reset(token)


def cache_file() -> Path:
    return cache_folder() / f"features-{CACHE_VERSION}.sqlite"


def _connected() -> contextlib.closing[sqlite3.Connection]:
    path = cache_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)  # fingerprints say much about a library that may be secret
    return contextlib.closing(sqlite3.connect(path, timeout=2))


def recalled(keys: list[bytes]) -> dict[bytes, bytes]:
    records: dict[bytes, bytes] = {}
    if not _is_used.get():
        return records
    # A cache that cannot be used only costs time.
    with contextlib.suppress(OSError, sqlite3.Error), _connected() as db:
        for some in (keys[part] for part in chunks(len(keys), 900)):
            records |= db.execute(f"SELECT key, record FROM records WHERE key IN ({','.join('?' * len(some))})", some)
    return records


def remember(records: dict[bytes, bytes]) -> None:
    if not _is_used.get():
        return
    with contextlib.suppress(OSError, sqlite3.Error), _connected() as db, db:
        if cache_file().stat().st_size > MAX_CACHE_BYTES:
            return
        db.execute("CREATE TABLE IF NOT EXISTS records (key BLOB PRIMARY KEY, record BLOB)")
        db.executemany("INSERT OR REPLACE INTO records VALUES (?, ?)", records.items())
