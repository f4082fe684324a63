"""At configure time: the projects that include the module."""

import os
from collections.abc import Sequence
from pathlib import Path

from cudabloat.budgets.keys import parse_mode
from cudabloat.build_tree.job import Project
from cudabloat.build_tree.records import Record
from cudabloat.errors import ConfigError


def read_projects(build: Record, records: Sequence[Record]) -> dict[str, Project]:
    """Return each project by its source folder. `records` has one for each include."""
    projects: dict[str, Project] = {}
    # One directory that sets the mode off for itself must not turn off its whole project.
    for record in sorted(records, key=lambda one: (_mode(one) == "off", len(one["includer"]))):
        if record.name not in projects:
            projects[record.name] = Project(
                root=record.name,
                config_files=record.items("config_files"),
                is_config_chosen=bool(record["config"]),
                mode=_mode(record),
                manifest_dir=_folder(build.name, record["manifest_dir"]),
                output_dir=_folder(build["top"], record["output_dir"]),
            )
    return projects


def _mode(record: Record) -> str:
    try:
        return record["mode"] and parse_mode(record["mode"])
    except ConfigError as error:
        raise ConfigError(error.message, "CUDABLOAT_MODE") from None


def _folder(base: str, name: str) -> str:
    return name and Path(os.path.normpath(Path(base, name))).as_posix()
