"""Knowing a file that askwise wrote and nobody changed. CSV has no room for a mark, so digests are kept."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from askwise.core.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("ASKWISE_CACHE") or platformdirs.user_cache_dir("askwise"))


def _record(path: Path) -> Path:
    with path.open("rb") as file:
        return cache_folder() / "written-1" / hashlib.file_digest(file, "sha256").hexdigest()


def record_as_own(path: Path) -> None:
    # Without the record the file is only safer.
    with suppress(OSError):
        (record := _record(path)).parent.mkdir(parents=True, exist_ok=True)
        record.touch()


def require_own(path: Path) -> None:
    with suppress(OSError):
        if not (path.is_file() and path.stat().st_size) or _record(path).exists():
            return
    if not os.access(next(own for own in (cache_folder(), *cache_folder().parents) if own.exists()), os.W_OK):
        raise InputError(
            f"Cannot tell whether {path} holds work that would be lost, since askwise cannot keep its records in "
            f"{cache_folder()}. Delete the file, or set ASKWISE_CACHE to a folder that can be written."
        )
    raise InputError(
        f"{path} is not as askwise wrote it here, so results or other work in it would be lost. "
        "Choose another name, or delete it if it is no longer wanted."
    )
