"""For each kind of column: who is who, a few dense features, and the blocks whose weights the labels decide."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import polars as pl
from scipy import sparse

from askwise.core.errors import InputError
from askwise.core.importing import import_extra
from askwise.core.types import Floats, Positions, Values
from askwise.data.columns import Column
from askwise.data.duplicates import row_hashes
from askwise.features.descriptions import Described, Describer
from askwise.features.kinds.sequences import Variants
from askwise.features.points import Block, Points
from askwise.features.reduction import Reduction
from askwise.features.scaling import Scaler

_FEW_SITE_COLUMNS = 96
_FEW_THINGS = 30


class Encoder(Protocol):
    sources: Positions
    described: Described | None

    def identities(self, cells: pl.Series) -> Values:
        """Return a number that is equal for cells that mean the same, and zero where one cannot be read."""

    def __call__(self, cells: pl.Series) -> Points: ...


def make_encoder(column: Column, cells: pl.Series, sample: pl.Series) -> Encoder:
    """All the ``cells`` are described at once, which is fastest, and the ``sample`` sets the scales."""
    if column.kind in ("sequence", "mutations"):
        return SequenceEncoder(sample, column.kind == "mutations")
    if column.kind == "embedding":
        return VectorEncoder(sample, _vectors, lambda cells: _vector_identities(_vectors(cells)))
    described = Described(_describer(column))
    places = described.places(cells)
    if not described.identities[places].any():
        raise InputError(
            f"No cell of column {column.name!r} can be read as {column.kind}, starting with {cells[0]!r}. "
            "Correct them, say what the column is with --kind, or leave it out with --ignore."
        )
    if column.kind == "smiles":
        return MoleculeEncoder(described, sample)
    if column.kind == "text" and column.encoder is None:
        return WordEncoder(described, sample)
    return VectorEncoder(sample, _Looked(described, "numbers"), _Looked(described, "identities"), described)


def _describer(column: Column) -> Describer:
    held = {"smiles": "SMILES", "image": "images"}.get(column.kind or "", "text for an encoder")
    need = f"Column {column.name!r} holds {held}"
    if column.kind == "smiles":
        return import_extra("askwise.features.kinds.molecules", "chem", need).Molecules()  # type: ignore[no-any-return]
    if column.kind == "text" and column.encoder is None:
        from askwise.features.kinds.words import Words

        return Words()
    models = import_extra("askwise.features.kinds.pretrained", "embed", need)
    kind, usual = (
        (models.Sentences, models.TEXT_MODEL) if column.kind == "text" else (models.Pictures, models.IMAGE_MODEL)
    )
    return kind(usual if column.encoder in (None, "auto") else column.encoder)  # type: ignore[no-any-return]


class _Looked:
    """Looks cells up in one of the arrays of their descriptions."""

    def __init__(self, described: Described, array: str) -> None:
        self._described, self._array = described, array

    def __call__(self, cells: pl.Series) -> Any:
        places = self._described.places(cells)
        return getattr(self._described, self._array)[places]


def typical_distance(values: Any) -> float:
    """Return the root mean square distance between two rows."""
    mean = np.asarray(values.mean(axis=0))
    variance = (
        (values * values).sum() / values.shape[0] - mean @ mean if sparse.issparse(values) else values.var(axis=0).sum()
    )
    return float(np.sqrt(2 * max(variance, 0))) or 1.0


def _components(values: Any, count: int) -> Reduction:
    return Reduction(values[:2_000], None, np.empty((0, 1)), count)


def _split(counts: Any, parts: int) -> list[Any]:
    width = counts.shape[1] // parts
    return [counts[:, start : start + width] for start in range(0, counts.shape[1], width)]


class MoleculeEncoder:
    def __init__(self, described: Described, sample: pl.Series) -> None:
        self.described: Described | None = described
        self.identities, self.families = _Looked(described, "identities"), _Looked(described, "families")
        self._numbers, self._counts = _Looked(described, "numbers"), _Looked(described, "root_counts")
        sample = sample.filter(self.identities(sample) > 0)
        self._scaler = Scaler(self._numbers(sample).astype(float))
        descriptors = self._scaler(self._numbers(sample))
        self._distance = typical_distance(descriptors)
        # A few reagents in a table of reactions need no more than a few coordinates.
        self._is_few = sample.n_unique() < _FEW_THINGS
        self._reduction = _components(descriptors, 8) if self._is_few else _components(self._counts(sample), 16)
        own = np.arange(0 if self._is_few else descriptors.shape[1])
        self.sources = np.append(own, len(own) + self._reduction.sources)

    def __call__(self, cells: pl.Series) -> Points:
        from askwise.features.kinds.molecules import FINGERPRINTS

        descriptors, counts = self._scaler(self._numbers(cells)), self._counts(cells)
        X = self._reduction(descriptors) if self._is_few else np.hstack([descriptors, self._reduction(counts)])
        fingerprints = zip(FINGERPRINTS, _split(counts, len(FINGERPRINTS)), strict=True)
        blocks = [Block(cells.name, name, values, counts=True) for name, values in fingerprints]
        return Points(X, (*blocks, Block(cells.name, "descriptors", descriptors / np.float32(self._distance))))


class WordEncoder:
    def __init__(self, described: Described, sample: pl.Series) -> None:
        self.described: Described | None = described
        self.identities, self._counts = _Looked(described, "identities"), _Looked(described, "root_counts")
        counts = self._counts(sample)
        self._rarity = np.log((2 + len(sample)) / (1 + np.bincount(counts.indices, minlength=counts.shape[1]))).astype(
            np.float32
        )
        self._reduction = _components(sparse.hstack(self._weighted(sample), format="csr"), 64)
        self.sources = self._reduction.sources

    def __call__(self, cells: pl.Series) -> Points:
        from askwise.features.kinds.words import VOCABULARIES

        parts = self._weighted(cells)
        blocks = (
            Block(cells.name, name, values, counts=True) for name, values in zip(VOCABULARIES, parts, strict=True)
        )
        return Points(self._reduction(sparse.hstack(parts, format="csr")), tuple(blocks))

    def _weighted(self, cells: pl.Series) -> list[Any]:
        counts = self._counts(cells)
        counts.data *= self._rarity[counts.indices]
        parts = _split(counts, 2)
        for part in parts:
            part.data /= np.repeat(np.sqrt((part * part).sum(axis=1)), np.diff(part.indptr))
        return parts


class VectorEncoder:
    def __init__(
        self,
        sample: pl.Series,
        vectors: Callable[[pl.Series], Floats],
        identities: Callable[[pl.Series], Values],
        described: Described | None = None,
    ) -> None:
        self._vectors, self.identities, self.described = vectors, identities, described
        values = vectors(sample)[identities(sample) > 0]
        if len(values) == 0:
            raise InputError(f"No cell of column {sample.name!r} holds a list of numbers.")
        self._mean, self._distance = values.mean(axis=0), typical_distance(values)
        self._reduction = _components(values, 64)
        self.sources = self._reduction.sources

    def __call__(self, cells: pl.Series) -> Points:
        values = self._vectors(cells) if len(cells) else np.zeros((0, len(self._mean)))
        if values.shape[1] != len(self._mean):
            raise InputError(
                f"Column {cells.name!r} has lists of {values.shape[1]} numbers, and had {len(self._mean)}."
            )
        values = np.nan_to_num(values, posinf=0, neginf=0)
        scaled = ((values - self._mean) / self._distance).astype(np.float32)
        return Points(self._reduction(values), (Block(cells.name, "embedding", scaled),))


def _vectors(cells: pl.Series) -> Floats:
    """A list of another length than most have becomes NaN."""
    lengths = cells.list.len().fill_null(0).to_numpy()
    width = int(np.bincount(lengths[lengths > 0], minlength=2).argmax()) or 1
    values = np.full((len(cells), width), np.nan, dtype=np.float32)
    values[lengths == width] = cells.filter(lengths == width).list.to_array(width).to_numpy()
    return values


def _vector_identities(values: Floats) -> Values:
    return np.where(np.isfinite(values).all(axis=1), row_hashes(values) | np.uint64(1), np.uint64(0))


class SequenceEncoder:
    described: Described | None = None

    def __init__(self, sample: pl.Series, are_mutations: bool) -> None:
        self._variants = Variants(sample, are_mutations)
        self.identities = self._variants.identities
        found = self._variants.describe(sample)
        self._distances = {name: typical_distance(found[name]) for name in ("letters", "properties")}
        self._scaler = Scaler(found["totals"].astype(float))
        self._varying = np.unique(found["properties"].indices)
        self._reduction = None
        if not 0 < len(self._varying) <= _FEW_SITE_COLUMNS or "runs" in found:
            self._reduction = _components(
                sparse.hstack([found[name] for name in found if name in ("properties", "runs")], format="csr"), 48
            )
        own = np.arange(found["totals"].shape[1] + len(self._varying) * (len(self._varying) <= _FEW_SITE_COLUMNS))
        self.sources = own if self._reduction is None else np.append(own, len(own) + self._reduction.sources)

    def __call__(self, cells: pl.Series) -> Points:
        found = self._variants.describe(cells)
        parts = [self._scaler(found["totals"])]
        if len(self._varying) <= _FEW_SITE_COLUMNS:
            parts.append(found["properties"][:, self._varying].toarray())
        if self._reduction:
            parts.append(
                self._reduction(
                    sparse.hstack([found[name] for name in found if name in ("properties", "runs")], format="csr")
                )
            )
        blocks = [
            Block(cells.name, name, found[name] / np.float32(distance)) for name, distance in self._distances.items()
        ]
        blocks += [Block(cells.name, "runs of letters", found["runs"], counts=True)] if "runs" in found else []
        return Points(np.hstack(parts, dtype=np.float32), tuple(blocks))
