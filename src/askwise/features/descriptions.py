"""Descriptions of cells, each worked out once: in parallel, and kept in a cache folder between runs."""

import contextlib
import hashlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import platformdirs
import polars as pl
from scipy import sparse

from askwise.core.executor import chunks, map_jobs
from askwise.core.types import Floats, Positions, Values

CACHE_VERSION = 1
MAX_CACHE_BYTES = 2**32
_HEAD = np.dtype([("identity", "<u8"), ("family", "<u8"), ("numbers", "<u4"), ("counts", "<u4")])
_COUNT = np.dtype([("place", "<u4"), ("count", "<u2")])


def digest(text: str | bytes) -> int:
    """Return a number other than zero."""
    data = text.encode() if isinstance(text, str) else text
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest()) | 1


@dataclass(frozen=True, eq=False)
class Description:
    identity: int = 0  # equal for two ways of writing one thing, and zero if the cell cannot be read
    family: int = 0  # a molecule's scaffold
    numbers: Any = ()
    counts: dict[int, int] = field(default_factory=dict)

    def packed(self) -> bytes:
        head = np.array((self.identity, self.family, len(self.numbers), len(self.counts)), _HEAD)
        counts = np.array([(place, min(count, 2**16 - 1)) for place, count in sorted(self.counts.items())], _COUNT)
        return head.tobytes() + np.asarray(self.numbers, "<f4").tobytes() + counts.tobytes()


class Describer(Protocol):
    name: str  # changes whenever the descriptions could
    width: int  # of the counts
    batch: int
    has_threads: bool  # whether it uses every core by itself

    def key(self, cell: str) -> str | bytes:
        """Return what the description depends on."""

    def __call__(self, cells: Sequence[str]) -> list[Description]: ...


class Described:
    """Grows as it is shown new cells. Its arrays have a row for each."""

    def __init__(self, describer: Describer) -> None:
        self._describer = describer
        self._places: dict[str, int] = {}
        self._records: list[bytes] = []
        self._uses_cache = True

    def __getstate__(self) -> tuple[Describer, str, bytes]:
        """Descriptions do not travel, but for one that gives the arrays their shapes."""
        return self._describer, next(iter(self._places)), self._records[0]

    def __setstate__(self, state: tuple[Describer, str, bytes]) -> None:
        Described.__init__(self, state[0])
        self._places, self._records = {state[1]: 0}, [state[2]]
        self._unpack()

    @contextlib.contextmanager
    def briefly(self, uses_cache: bool) -> Iterator[None]:
        """Forget afterwards the cells that are described inside the block."""
        kept = dict(vars(self))
        self._places, self._records, self._uses_cache = {}, [], uses_cache
        try:
            yield
        finally:
            vars(self).clear()
            vars(self).update(kept)

    def places(self, cells: pl.Series) -> Positions:
        texts = cells.to_list()
        if new := [text for text in dict.fromkeys(texts) if text not in self._places]:
            self._records += self._describe(new)
            self._places |= {text: place for place, text in enumerate(new, start=len(self._places))}
            self._unpack()
        return np.fromiter(map(self._places.__getitem__, texts), np.intp, len(texts))

    def _unpack(self) -> None:
        heads = np.frombuffer(b"".join(record[: _HEAD.itemsize] for record in self._records), _HEAD)
        ends, width = (_HEAD.itemsize + 4 * heads["numbers"]).tolist(), int(heads["numbers"].max())
        pairs = list(zip(self._records, ends, strict=True))
        numbers = b"".join(record[_HEAD.itemsize : end].ljust(4 * width, b"\0") for record, end in pairs)
        counts = np.frombuffer(b"".join(record[end:] for record, end in pairs), _COUNT)
        self.identities: Values = heads["identity"]
        self.families: Values = heads["family"]
        self.numbers: Floats = np.frombuffer(numbers, "<f4").reshape(len(heads), width)
        parts = (
            np.sqrt(counts["count"], dtype=np.float32),
            counts["place"].astype(np.int32),
            np.append(0, heads["counts"].cumsum(dtype=int)),
        )
        self.root_counts = sparse.csr_array(parts, (len(heads), self._describer.width))

    def _describe(self, cells: list[str]) -> list[bytes]:
        describer, name = self._describer, self._describer.name.encode()
        sources = (key.encode() if isinstance(key := describer.key(cell), str) else key for cell in cells)
        keys = [hashlib.blake2b(name + b"\0" + source, digest_size=16).digest() for source in sources]
        records = _recalled(keys) if self._uses_cache else {}
        absent = [place for place, key in enumerate(keys) if key not in records]
        batches = [absent[part] for part in chunks(len(absent), describer.batch)] if absent else []
        work = ([cells[at] for at in batch] for batch in batches)
        done = map_jobs(_Job(describer), work, len(batches), "Describing the rows", has_threads=describer.has_threads)
        for batch, found in zip(batches, done, strict=True):
            new = {keys[place]: record for place, record in zip(batch, found, strict=True)}
            if self._uses_cache:
                _remember(new)
            records |= new
        return [records[key] for key in keys]


@dataclass(frozen=True)
class _Job:
    describer: Describer

    def __call__(self, cells: list[str]) -> list[bytes]:
        return [description.packed() for description in self.describer(cells)]


def cache_file() -> Path:
    folder = os.environ.get("ASKWISE_CACHE") or platformdirs.user_cache_dir("askwise")
    return Path(folder) / f"features-{CACHE_VERSION}.sqlite"


def _connected() -> contextlib.closing[sqlite3.Connection]:
    path = cache_file()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o600)  # fingerprints say much about a library that may be secret
    return contextlib.closing(sqlite3.connect(path, timeout=2))


def _recalled(keys: list[bytes]) -> dict[bytes, bytes]:
    records: dict[bytes, bytes] = {}
    # A cache that cannot be used only costs time.
    with contextlib.suppress(OSError, sqlite3.Error), _connected() as db:
        for some in (keys[part] for part in chunks(len(keys), 900)):
            records |= db.execute(f"SELECT key, record FROM records WHERE key IN ({','.join('?' * len(some))})", some)
    return records


def _remember(records: dict[bytes, bytes]) -> None:
    with contextlib.suppress(OSError, sqlite3.Error), _connected() as db, db:
        if cache_file().stat().st_size > MAX_CACHE_BYTES:
            return
        db.execute("CREATE TABLE IF NOT EXISTS records (key BLOB PRIMARY KEY, record BLOB)")
        db.executemany("INSERT OR REPLACE INTO records VALUES (?, ?)", records.items())
