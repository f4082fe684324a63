"""Reads which files a build tree installs.

No property tells that a target is installed, and a rule in any directory may install it. Only the
scripts that CMake generates for `cmake --install` list all the rules.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from cudabloat.build_tree.target_build import TargetBuild

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_RULE = rf"(?m)^\s*file\(INSTALL .*? TYPE (\w+) .*?\bFILES\s+((?:{_QUOTED}\s*)+)(.*)"
_BASE_FOLDER = rf"FILES_FROM_DIR ({_QUOTED})"
_FILTER = rf"REGEX ({_QUOTED})( EXCLUDE)?"
_INCLUDED_SCRIPT = r'(?m)^\s*include\("(.*/cmake_install\.cmake)"\)'


def is_installed(target_build: TargetBuild) -> bool:
    """Tell whether `cmake --install` copies any of the target's files."""
    rules = install_rules(target_build)
    return any(map(rules.installs, target_build.files))


def install_rules(target_build: TargetBuild) -> "InstallRules":
    """Return the rules of the target's tree, which are read once for each configure step."""
    description = target_build.state / "build.txt"
    configured_at = description.stat().st_mtime_ns if description.exists() else None
    return _read_rules(target_build.build_folder, target_build.plan["build"], configured_at)


@lru_cache(8)
def _read_rules(build: Path, original: str, _configured_at: int | None) -> "InstallRules":
    return InstallRules(build, original)


class InstallRules:
    """The files and folders that the install scripts of one build tree name."""

    def __init__(self, build: Path, original: str) -> None:
        """Read the scripts in `build`. They spell it as `original`, as it may have been moved."""
        self._build, self._original = build, original
        self._files_by_name: dict[str, list[str]] = defaultdict(list)
        self._folders: list[tuple[Path, str]] = []
        self.scripts: list[Path] = []
        for kind, names, options in self._rules_in(build / "cmake_install.cmake"):
            # Older releases of CMake name an OBJECT library's files from their folder.
            base = re.search(_BASE_FOLDER, options)
            prefix = f"{_unquote(base[1])}/" if base else ""
            for name in (prefix + _unquote(name) for name in re.findall(_QUOTED, names)):
                if kind == "DIRECTORY":
                    self._folders.append((self._locate(name), options))
                else:
                    self._files_by_name[name.rpartition("/")[2]].append(name)

    def installs(self, file: Path) -> bool:
        """Tell whether a rule names this file, or a folder from which it takes this file."""
        real_path = Path(os.path.realpath(file))
        if real_path in map(self._locate, self._files_by_name.get(file.name, ())):
            return True
        return any(
            real_path.is_relative_to(folder) and _passes_filters(real_path, folder, options)
            for folder, options in self._folders
        )

    def _rules_in(self, script: Path) -> Iterator[tuple[str, str, str]]:
        """Yield the type, the files and the options of each rule, in this script and below it."""
        self.scripts.append(script)
        try:
            text = script.read_text("utf-8", "surrogateescape")
        except OSError:
            return  # With CMAKE_SKIP_INSTALL_RULES, there is none.
        yield from re.findall(_RULE, text)
        for included in re.findall(_INCLUDED_SCRIPT, text):
            yield from self._rules_in(self._locate(included))

    def _locate(self, name: str) -> Path:
        path = Path(name)
        if path.is_relative_to(self._original):
            path = self._build / path.relative_to(self._original)
        return Path(os.path.realpath(path))


def _passes_filters(file: Path, folder: Path, options: str) -> bool:
    """Apply the filters of `install(DIRECTORY)`. The script has each PATTERN as a REGEX."""
    between = [parent for parent in file.parents if parent.is_relative_to(folder)]
    is_taken = "FILES_MATCHING" not in options
    for regex, excludes in re.findall(_FILTER, options):
        if not excludes:
            is_taken |= _matches(_unquote(regex), file)
        elif any(_matches(_unquote(regex), path) for path in (file, *between)):
            return False
    return is_taken


def _matches(regex: str, path: Path) -> bool:
    try:
        return bool(re.search(regex, path.as_posix()))
    except re.error:  # CMake's dialect allows a few expressions that Python's does not.
        return False


def _unquote(argument: str) -> str:
    return re.sub(r"\\(.)", r"\1", argument[1:-1])
