"""Descriptions of cells, each worked out once: in parallel, and kept in a cache folder between runs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.executor import chunks, map_jobs
from askwise.core.types import Floats, Mask, Positions, Values
from askwise.features.cache import recalled, remember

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


@dataclass(frozen=True, eq=False)
class Descriptions:
    """One column's cells, described. The arrays, ``identities`` among them, have a row for every distinct cell."""

    name: str
    places: Positions  # of each row's cell in the arrays
    arrays: dict[str, Any]

    @classmethod
    def by_row(cls, name: str, identities: Values, **arrays: Any) -> Self:
        return cls(name, np.arange(len(identities)), {"identities": identities, **arrays})

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Positions | Mask) -> Self:
        return replace(self, places=self.places[rows])

    def get(self, array: str) -> Any:
        return self.arrays[array][self.places]

    def readable(self) -> Self:
        return self[self.get("identities") > 0]

    def numbers(self, width: int) -> Floats:
        """Cells that cannot be read do not show how many numbers there should be."""
        values: Floats = self.get("numbers") if self.get("identities").any() else np.zeros((len(self), width), "f4")
        if values.shape[1] != width:
            raise InputError(f"Column {self.name!r} has lists of {values.shape[1]} numbers, and had {width}.")
        return values

    def compact(self) -> Self:
        """Let go of the cells that none of these rows has."""
        used, places = np.unique(self.places, return_inverse=True)
        return replace(self, places=places, arrays={name: values[used] for name, values in self.arrays.items()})


def describe_cells(describer: Describer, texts: pl.Series) -> Descriptions:
    numbered: dict[str, int] = {}
    places = np.array([numbered.setdefault(text, len(numbered)) for text in texts.to_list()], dtype=np.intp)
    return Descriptions(texts.name, places, _unpacked(_records(describer, list(numbered)), describer.width))


def _records(describer: Describer, texts: list[str]) -> list[bytes]:
    sources = (key.encode() if isinstance(key := describer.key(text), str) else key for text in texts)
    keys = [hashlib.blake2b(describer.name.encode() + b"\0" + source, digest_size=16).digest() for source in sources]
    records = recalled(keys)
    absent = [place for place, key in enumerate(keys) if key not in records]
    batches = [absent[part] for part in chunks(len(absent), describer.batch)] if absent else []
    work, job = ([texts[at] for at in batch] for batch in batches), partial(_packed, describer)
    done = map_jobs(job, work, len(batches), "Describing the rows", has_threads=describer.has_threads)
    for batch, found in zip(batches, done, strict=True):
        remember(new := {keys[place]: record for place, record in zip(batch, found, strict=True)})
        records |= new
    return [records[key] for key in keys]


def _packed(describer: Describer, texts: list[str]) -> list[bytes]:
    return [description.packed() for description in describer(texts)]


def _unpacked(records: list[bytes], count_columns: int) -> dict[str, Any]:
    heads = np.frombuffer(b"".join(record[: _HEAD.itemsize] for record in records), _HEAD)
    ends, width = (_HEAD.itemsize + 4 * heads["numbers"]).tolist(), int(heads["numbers"].max(initial=0))
    pairs = list(zip(records, ends, strict=True))
    numbers = b"".join(record[_HEAD.itemsize : end].ljust(4 * width, b"\0") for record, end in pairs)
    counts = np.frombuffer(b"".join(record[end:] for record, end in pairs), _COUNT)
    parts = (
        np.sqrt(counts["count"], dtype=np.float32),
        counts["place"].astype(np.int32),
        np.append(0, heads["counts"].cumsum(dtype=int)),
    )
    return {
        "identities": heads["identity"],
        "families": heads["family"],
        "numbers": np.frombuffer(numbers, "<f4").reshape(len(heads), width),
        "root_counts": sparse.csr_array(parts, (len(heads), count_columns)),
    }
