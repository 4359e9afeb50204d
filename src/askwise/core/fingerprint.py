"""Digests that change whenever a result could, for keys of what is kept on disk."""

import hashlib
import inspect
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from askwise.core.errors import InputError

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def file_digest(path: Path) -> bytes:
    """Digest a file's contents, or those of every file in a folder."""
    if path.is_dir():
        parts = (part.name.encode() + file_digest(part) for part in sorted(path.iterdir()))
        return hashlib.sha256(b"".join(parts)).digest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def fingerprint(function: Any, *values: Any, settings: Any = None) -> bytes:
    """Digest a function's code, the user's code that it reaches, and the values that it refers to or ``settings``."""
    digest = hashlib.sha256()
    for part in (*_Walk(settings is None).parts(function), *_Walk(True).parts([values, settings])):
        digest.update(hashlib.sha256(part.encode()).digest())
    return digest.digest()


class _Walk:
    def __init__(self, with_values: bool) -> None:
        self._with_values, self._seen = with_values, dict[int, Any]()

    def parts(self, value: Any) -> Iterator[str]:
        if value is None or isinstance(value, int | float | str | bytes | Path):
            yield repr(value) if self._with_values else ""
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            yield from self._of_object(value)

    def _of_object(self, value: Any) -> Iterator[str]:
        if isinstance(value, FunctionType | type | ModuleType) and (library := _library_of(value)):
            yield library
            yield from self.parts(getattr(value, "__wrapped__", None))
        elif isinstance(value, FunctionType):
            yield from _code_parts(value.__code__)
            names = sorted({name for code in _codes(value.__code__) for name in code.co_names})
            used = [value.__globals__.get(name, sys.modules.get(name)) for name in names]
            for item in (value.__defaults__, value.__kwdefaults__, inspect.getclosurevars(value).nonlocals, *used):
                yield from self.parts(item)
        elif isinstance(value, type | ModuleType):
            own = {
                name: item for name, item in vars(value).items() if isinstance(item, FunctionType) or name[:1] != "_"
            }
            yield from self.parts([own, getattr(value, "__bases__", ())])
        elif isinstance(value, partial):
            yield from self.parts([value.func, value.args, value.keywords])
        elif isinstance(value, MethodType | staticmethod | classmethod | property):
            yield from self.parts([getattr(value, name, None) for name in ("__func__", "__self__", "fget")])
        elif isinstance(value, Mapping | list | tuple | set | frozenset):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            for item in items.items() if isinstance(items, Mapping) else items:
                yield from (part for part in self.parts(item) if part)
            yield "end" * self._with_values
        elif (not _library_of(type(value)) and hasattr(value, "__dict__")) or hasattr(value, "state_dict"):
            yield from self.parts([type(value), vars(value)])
        elif self._with_values:
            yield _value_digest(value)


def _library_of(value: Any) -> str | None:
    """Name installed code by its version. The user's own code has none, and is read."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    file = getattr(sys.modules.get(name), "__file__", None)
    if name == "__main__" or name not in sys.modules or (file and not file.startswith(_INSTALLED)):
        return None
    version = getattr(sys.modules.get(name.partition(".")[0]), "__version__", "")
    return f"{name} {getattr(value, '__qualname__', '')} {version}"


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _code_parts(outer: CodeType) -> Iterator[str]:
    for code in _codes(outer):
        constants = [
            sorted(map(repr, c)) if isinstance(c, frozenset) else c
            for c in code.co_consts
            if not isinstance(c, CodeType)
        ]
        yield repr((code.co_code, code.co_names, constants))


def _value_digest(value: Any) -> str:
    import joblib

    # A tensor pickles its address in memory.
    value = (str(value.dtype), value.detach().cpu().double().numpy()) if hasattr(value, "detach") else value
    try:
        return str(joblib.hash(value, "sha1", coerce_mmap=True))
    except (pickle.PicklingError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"The training function refers to a {type(value).__name__}, and askwise cannot tell when that changes. "
            "Pass settings=, with everything on which a fit depends."
        ) from error
