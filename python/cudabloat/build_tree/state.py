"""Reads the files that the configure step leaves in the state folder.

Python writes a target's plan as JSON. CMake cannot escape JSON, so what it writes has lines of
`key=value`.
"""

import json
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from cudabloat.base.errors import InputError

STATE_FOLDER = Path("CMakeFiles", "CudaBloat")

STEP_MARKS = ("outcome", "host")
"""Each build step leaves a file with one of these suffixes, whose time says when it last ran."""

SHIPPING_WARNING_MARK = "warned"
"""This file limits the warning about a manifest that may ship to one for each configure step."""

_REQUEST_KEYS = {"config", "files", "manifest", "binary_dir"}


class Project(TypedDict):
    """A CMake project that includes the module."""

    root: str
    config_files: list[str]
    """The paths at which its TOML files may lie. Each file that exists is read."""
    is_config_chosen: bool
    """Whether CUDABLOAT_CONFIG names the TOML file, which must then exist."""
    mode: str
    """Its CUDABLOAT_MODE, or empty. It is `off` if the project is not checked."""
    manifest_dir: str
    output_dir: str


class Plan(TypedDict):
    """What the configure step has decided for a target."""

    projects: list[Project]
    """The projects that contain the target, the innermost first."""
    digest: str
    """A hash of its budgets and baselines, so that an edit of one changes the plan."""
    shared: list[str]
    """The ids of its budgets that cover other targets too."""
    is_always_measured: bool
    """Whether it is measured even if its file shows no device code."""
    is_expected: bool
    """Whether it is known or likely to have device code before it is built."""
    is_in_all: bool
    is_alone: bool
    """Whether it is the only target that the build watches."""
    is_object_library: bool
    takes_archives: bool
    """Whether a linker makes it, and so copies code into it from static libraries."""
    top: str
    """The top source folder. Messages give paths relative to it."""
    root: str
    """The source folder of the target's project. Its sources are named relative to it."""
    build: str
    """The top build folder, as CMake spelled it when it configured."""
    list_files: list[str]
    """The CMakeLists.txt of the target's directory, and of each directory above."""
    inputs: list[str]
    """The OBJECT libraries whose objects it contains."""
    links: list[str]
    """The nearest static and OBJECT libraries that it links. Their plans name the further ones."""
    manifest_dir: str
    output_dir: str
    multi_config: bool


class KeyValues:
    """A section of CMake's output: a line such as `target=foo`, and the lines that follow it."""

    def __init__(self, kind: str, name: str) -> None:
        self.kind, self.name = kind, name
        self.lines: list[tuple[str, str]] = []
        self._first_values: dict[str, str] = {}

    def add(self, key: str, value: str) -> None:
        self.lines.append((key, value))
        self._first_values.setdefault(key, value)

    def __getitem__(self, key: str) -> str:
        return self._first_values.get(key, "")

    def items(self, key: str) -> list[str]:
        """Return the items of a CMake list."""
        return [item for item in self[key].split(";") if item]

    def flag(self, key: str) -> bool | None:
        """Return a CMake boolean, or None if it is unset or has a generator expression."""
        value = self[key].upper()
        if not value or "$<" in value:
            return None
        return value not in ("0", "OFF", "NO", "FALSE", "N", "IGNORE") and "NOTFOUND" not in value


@contextmanager
def reading_state(path: Path) -> Iterator[None]:
    """Turn any failure to read a file of the configure step into the advice to configure again."""
    try:
        yield
    except (OSError, LookupError, TypeError, ValueError):
        cause = "it is damaged, or is of another version of CudaBloat"
        raise InputError(f"{path}: {cause}; configure again") from None


def plan_path(state: Path, target: str) -> Path:
    return state / f"{target}.plan"


def watched_targets(state: Path) -> list[str]:
    """List the names of the targets that the last configure step has planned a build step for."""
    return [path.stem for path in sorted(state.glob("*.plan"))]


def read_plan(path: Path) -> Plan:
    with reading_state(path):
        plan: Plan = json.loads(path.read_bytes())
        if Plan.__required_keys__.difference(plan) or not plan["projects"]:
            raise ValueError("the plan is incomplete")
        if any(map(Project.__required_keys__.difference, plan["projects"])):
            raise ValueError("a project is incomplete")
    return plan


def read_request(path: Path) -> KeyValues:
    with reading_state(path):
        (request,) = read_sections(path, ("target",))
        if _REQUEST_KEYS.difference(key for key, _ in request.lines):
            raise ValueError("the request is incomplete")
    return request


def read_sections(path: Path, kinds: Container[str]) -> list[KeyValues]:
    """Read lines of `key=value`. A line whose key is one of `kinds` starts a new section."""
    sections: list[KeyValues] = []
    for line in read_lines(path):
        key, _, value = line.partition("=")
        if key in kinds:
            sections.append(KeyValues(key, value))
        elif key:
            sections[-1].add(key, value)
    return sections


def read_lines(path: Path) -> list[str]:
    """Read a file of whole lines, and raise ValueError if it is empty or is cut off."""
    text = path.read_text("utf-8", "surrogateescape")
    if not text.endswith("\n"):
        raise ValueError(f"{path} is cut off")
    return text.split("\n")[:-1]
