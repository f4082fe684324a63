"""Finds the line of a project's CMake code that has set a property or called a command.

CMake does not record where a property was set, so this searches the text for its name.
"""

import os
import re
from collections import defaultdict
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from cudabloat.base.lazy_regex import regex

_COMMAND = regex(r"^(?=[ \t]*\w+[ \t]*\()", re.MULTILINE)
_WORD = regex(r"[\w.+-]+")


class _Invocation(NamedTuple):
    """One call of a CMake command, which may span several lines."""

    line: int
    text: str
    words: set[str]

    def line_of(self, word: str) -> int:
        lines = enumerate(self.text.split("\n"), self.line)
        return next(number for number, text in lines if word in _WORD.findall(text))


class ListFile:
    """A file of CMake code, indexed by word, as it may set a property on thousands of targets."""

    def __init__(self, path: Path, code: str) -> None:
        self.path = path
        self._commands_with: dict[str, list[_Invocation]] = defaultdict(list)
        self._lines_for_any_target = cache(self._find_lines_for_any_target)
        preamble, *texts = _COMMAND.split(re.sub(r"#.*", "", code))
        line = 1 + preamble.count("\n")
        for text in texts:
            command = _Invocation(line, text, set(_WORD.findall(text)))
            for word in command.words:
                self._commands_with[word].append(command)
            line += text.count("\n")

    def lines_of(self, word: str, target: str) -> list[int]:
        """List the lines with `word`; if some are in commands that name `target`, only those."""
        commands = self._commands_with[target]
        lines = [command.line_of(word) for command in commands if word in command.words]
        return lines or self._lines_for_any_target(word)

    def _find_lines_for_any_target(self, word: str) -> list[int]:
        """List the lines with `word`, except in commands that plainly name another target."""
        return [
            command.line_of(word)
            for command in self._commands_with[word]
            if "${" in command.text or not command.text.lstrip().startswith(("set_", "cudabloat_"))
        ]


def read_list_file(name: str) -> ListFile:
    """Return the file as it is now, or an empty one if it is not there."""
    try:
        status = os.stat(name)  # noqa: PTH116
        return _read(name, (status.st_size, status.st_mtime_ns))
    except OSError:
        return ListFile(Path(name), "")


@lru_cache(64)
def _read(name: str, _stamp: object) -> ListFile:
    """Index a file. `_stamp` only serves as a key, so that an edited file is read again."""
    return ListFile(Path(name), Path(name).read_text("utf-8", "replace"))
