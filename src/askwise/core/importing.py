"""Importing what the user names as ``module:object``, and what needs an extra."""

import importlib
import pkgutil
import sys
from pathlib import Path
from typing import Any

from askwise.core.errors import InputError


def import_object(name: str, what: str) -> Any:
    """Look among the installed packages, and then in the current folder."""
    sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:
        raise InputError(f"Cannot load the {what} {name!r}: {type(error).__name__}: {error}") from error
    module = sys.modules.get(name.partition(":")[0])
    if module and Path(getattr(module, "__file__", None) or "/").parent == Path.cwd():
        import cloudpickle

        # Workers on other machines cannot import it.
        cloudpickle.register_pickle_by_value(module)
    return found


def import_extra(module: str, extra: str, need: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{need}, for which askwise needs an extra. Install it with: pip install "askwise[{extra}]"'
        ) from error
