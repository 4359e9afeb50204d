"""The container of a saved model: a zip file of one JSON object, and of the arrays that it refers to."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from askwise.core.types import Values
from askwise.io.reading import blaming_file
from askwise.io.writing import replacing

_HEADER = "askwise.json"


def write_archive(header: Mapping[str, Any], arrays: Sequence[Values], path: Path) -> None:
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header))
        for place, array in enumerate(arrays):
            with archive.open(f"{place}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def is_archive(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _HEADER in archive.namelist()
    return False


def read_archive(path: Path) -> tuple[dict[str, Any], list[Values]]:
    """Raise a ``ValueError`` or a ``LookupError`` for any other file. Each part's checksum is checked."""
    try:
        with blaming_file(path), zipfile.ZipFile(path) as archive:
            # Uncompressed, no part can be larger than the file.
            if any(part.compress_type != zipfile.ZIP_STORED for part in archive.infolist()):
                raise ValueError("its parts are compressed")
            parts = (io.BytesIO(archive.read(f"{place}.npy")) for place in range(len(archive.infolist()) - 1))
            return json.loads(archive.read(_HEADER)), [
                np.lib.format.read_array(part, allow_pickle=False) for part in parts
            ]
    except (zipfile.BadZipFile, RuntimeError) as error:
        raise ValueError(error) from error
