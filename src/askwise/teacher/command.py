"""What a teacher's command means: the words to run, and the code that they name."""

import hashlib
import os
import re
import shlex
import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from itertools import pairwise
from pathlib import Path

from askwise.core.errors import InputError

_FUNCTION = re.compile(r"[\w.]+:[\w.]+")
# Any other file in a command may be the teacher's own log or output, which changes as it runs.
_CODE_SUFFIXES = {".bat", ".cmd", ".jar", ".jl", ".js", ".m", ".pl", ".ps1", ".py", ".r", ".rb", ".sh"}


@dataclass(frozen=True)
class Command:
    """A program with its arguments, or ``module:function``."""

    text: str

    def __post_init__(self) -> None:
        if not self.words:
            raise InputError("--teacher takes a command or module:function.")

    @property
    def is_function(self) -> bool:
        return bool(_FUNCTION.fullmatch(self.text))

    @property
    def words(self) -> list[str]:
        if self.is_function:
            return [sys.executable, "-m", "askwise.teacher.serve", self.text]
        return split_command(self.text, os.name == "nt")

    def digests(self) -> tuple[bytes, bytes]:
        """Return one of the command, which may hold a password, and one of the code in the files that it names."""
        code = hashlib.sha256()
        for path in self._code_files():
            if os.path.isfile(path) and os.access(path, os.R_OK):  # noqa: PTH113, since a word may be too long for Path
                with path.open("rb") as file:
                    code.update(hashlib.file_digest(file, "sha256").digest())
        return hashlib.sha256(
            os.fsencode(self.text if self.is_function else shlex.join(self.words))
        ).digest(), code.digest()

    def _code_files(self) -> list[Path]:
        if self.is_function:
            return _module_files(self.text.partition(":")[0])
        program, *arguments = map(Path, words := self.words)
        modules = (name for flag, name in pairwise(words) if flag == "-m")
        scripts = (path for path in arguments if path.suffix.lower() in _CODE_SUFFIXES)
        return [program, *scripts, *(path for name in modules for path in _module_files(name))]


def _module_files(module: str) -> list[Path]:
    folders, files = [*sys.path, str(Path.cwd())], []
    for name in module.split("."):
        if spec := PathFinder.find_spec(name, folders):
            folders = list(spec.submodule_search_locations or ())
            files += [Path(spec.origin)] if spec.origin else []
    return files


def split_command(text: str, is_windows: bool) -> list[str]:
    r"""On Windows a backslash is part of a path, and so is an apostrophe within a word.

    >>> split_command(r'"C:\My tools\solve.exe" --mesh="a b" C:\O' + "'Neil", is_windows=True)
    ['C:\\My tools\\solve.exe', '--mesh=a b', "C:\\O'Neil"]
    """
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if is_windows:
        words.escape, words.quotes = "", "\"'" if re.search(r"(^|\s)'", text) else '"'
    try:
        return list(words)
    except ValueError as error:
        raise InputError(f"Cannot split the teacher's command {text!r}: {error}.") from error
