"""At configure time: the projects that include the module, and where their TOML files may lie."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudabloat.budgets.config import USUAL_FILE
from cudabloat.budgets.keys import parse_mode
from cudabloat.build_tree.job import Project
from cudabloat.build_tree.records import Record
from cudabloat.errors import ConfigError


def read_projects(build: Record, records: Sequence[Record]) -> dict[str, Project]:
    """Return each project by its source folder. `records` has one for each include."""
    projects: dict[str, Project] = {}
    # One directory that sets the mode off for itself must not turn off its whole project.
    for record in sorted(records, key=lambda one: (_mode(one) == "off", len(one["includer"]))):
        if record.name in projects:
            continue
        chosen = _chosen_file(build, record, records) if record["config"] else None
        files = [chosen] if chosen else _usual_files(build, Path(record.name))
        projects[record.name] = Project(
            root=record.name,
            config_files=[path.as_posix() for path in files],
            is_config_chosen=bool(chosen),
            mode=_mode(record),
            output_dir=record["output_dir"] and str(Path(build["top"], record["output_dir"])),
        )
    return projects


def _mode(record: Record) -> str:
    try:
        return record["mode"] and parse_mode(record["mode"])
    except ConfigError as error:
        raise ConfigError(error.message, "CUDABLOAT_MODE") from None


def _chosen_file(build: Record, record: Record, records: Sequence[Record]) -> Path:
    """Resolve CUDABLOAT_CONFIG from where it was set, as nested projects inherit the variable."""
    name = record["config"]
    bases = [build["top"]] if name == build["cached_config"] else []
    bases.append(record.name)
    bases += (other.name for other in records if other["config"] == name)
    files = [Path(os.path.normpath(Path(base, name))) for base in bases]
    return next(filter(Path.exists, files), files[0])


def _usual_files(build: Record, root: Path) -> Iterator[Path]:
    """Yield a project's own file. That of the top one may lie further up, as with cpp/."""
    yield root / USUAL_FILE
    if root != Path(build["top"]):
        return
    is_package = build.flag("SKBUILD")
    for below, folder in zip((root, *root.parents), root.parents):
        if (below / USUAL_FILE).exists():
            return
        # The search ends with the repository, and before it enters another project or its build.
        is_foreign = any((folder / name).exists() for name in ("CMakeLists.txt", "CMakeCache.txt"))
        if not is_package and (is_foreign or (below / ".git").exists()):
            return
        yield folder / USUAL_FILE
