"""Half-sampling when the training data is a list of files (the paper's section 2.4)."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from askwise.core.errors import InputError, listed, require_choice
from askwise.core.fingerprint import file_digest, fingerprint
from askwise.core.progress import track
from askwise.core.seeds import child_seed, generator
from askwise.core.types import Floats, Rows
from askwise.design.arrays import on_host, softmax
from askwise.design.covariance import Covariance
from askwise.io.rows import count_rows
from askwise.io.writing import write_bytes
from askwise.surrogates.deep.backend import is_torch
from askwise.surrogates.deep.estimator import Deep
from askwise.surrogates.halves.compression import compressed
from askwise.surrogates.halves.subsets import choose_subsets, fillable_shards, wanted_shards
from askwise.surrogates.own.outputs import blaming
from askwise.surrogates.own.random_state import own_random_state

FORMAT_VERSION = 1


def half_sample_files(
    train: Callable[[list[Any]], Any],
    files: Sequence[Any],
    rows: Rows,
    cache: str | Path | None = None,
    *,
    shards: int | None = None,
    seed: int = 0,
    task: str | None = None,
    noise: float | None = None,
    settings: Any = None,
) -> Covariance:
    """Fit on both halves of the files for each column of an orthogonal array, and return the covariance at ``rows``.

    Each model predicts ``rows`` and is then let go, so there is only ever one in memory.

    Args:
        train: Takes a list of some of the ``files``, and returns a model, a network or a function of the rows.
        cache: A folder that keeps each finished fit's predictions. One is used again only if its files' contents,
            ``rows``, the seed, and the code of ``train`` with every value that it refers to are all the same.
        task: Needed only for classes, if the model has no ``predict_proba``.
        noise: A label's variance; by default the mean variance of the predictions.
        settings: Stands for the values that ``train`` refers to, if those include some that change from run to run.
    """
    if task is not None:
        require_choice("task", task, ("regression", "classification"))
    files = list(files) if not isinstance(files, str | Path) else [files]
    if absent := [str(file) for file in files if not Path(file).exists()]:
        raise InputError(f"These training files do not exist: {listed(absent)}.")
    if len({Path(file).resolve() for file in files}) < max(len(files), 2):
        raise InputError("Half-sampling needs at least two training files, and each only once.")
    count = fillable_shards(wanted_shards(shards, None), len(files))
    subsets, shard_of_file = (
        choose_subsets(count, None, 0.5, seed),
        generator(seed, "files").permutation(len(files)) % count,
    )
    digests = [file_digest(Path(file)) if cache else b"" for file in files]
    shared = fingerprint(train, rows, task, settings=settings) if cache else b""

    def outputs(fit: int) -> tuple[Floats, bool]:
        chosen, own_seed = np.flatnonzero(subsets.keep[fit, shard_of_file]), child_seed(seed, "model")
        key = hashlib.sha256(b"".join([shared, str(own_seed).encode(), *(digests[place] for place in chosen)]))
        path = cache and Path(cache) / f"v{FORMAT_VERSION}-{key.hexdigest()}.npz"
        if path and (kept := _read(path)):
            return kept
        with blaming(subsets.name(fit)), own_random_state(own_seed):
            values, classify = _predict(train([files[place] for place in chosen]), rows, task)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(buffer := io.BytesIO(), values=values, classify=classify)
            write_bytes(buffer.getvalue(), path)
        return values, classify

    factor: Any = None
    for column in track(range(subsets.rank), subsets.rank, "Half-sample fits"):
        (first, classify), (second, _) = outputs(column), outputs(column + subsets.rank)
        factor = np.zeros((*first.shape, subsets.rank)) if factor is None else factor
        if not first.shape == second.shape == factor.shape[:2]:
            raise InputError("The fits differ in their number of outputs. Give every model an output for every class.")
        factor[:, :, column] = (first - second) / (2 * subsets.rank**0.5)
    if not classify and factor.shape[1] > 1:
        factor /= np.where(first.std(axis=0) > 0, first.std(axis=0), 1)[:, None]
    factor, residual = compressed(factor, classify)
    typical = float(np.mean(np.vecdot(factor, factor) + residual))
    return Covariance(factor[:, 0] if factor.shape[1] == 1 else factor, typical if noise is None else noise, residual)


def _predict(model: Any, rows: Rows, task: str | None) -> tuple[Floats, bool]:
    classify = task == "classification" or (task is None and hasattr(model, "predict_proba"))
    if is_torch(model):
        values = on_host(Deep(model).backend.scores(rows, classify))
        values = softmax(values) if classify else values
    else:
        predict = getattr(model, "predict_proba", None) if classify else None
        values = on_host(np.asarray((predict or getattr(model, "predict", model))(rows)))
    values = values.astype(float).reshape(count_rows(rows), -1)
    if not np.isfinite(values).all():
        raise ValueError("it predicted NaN or infinity")
    return values, classify


def _read(path: Path) -> tuple[Floats, bool] | None:
    """A file that is absent or damaged is a fit that has yet to be made."""
    try:
        with np.load(path) as file:
            return file["values"], bool(file["classify"])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
