"""`history --record`: storing a library as what the current commit builds."""

import re
from collections.abc import Sequence

from cudabloat.budgets.choosing import as_targets
from cudabloat.build_tree.freshness import is_stale
from cudabloat.errors import InputError
from cudabloat.library import Library
from cudabloat.model import Artifact
from cudabloat.records import git, packing, store
from cudabloat.records.packing import Summary, Variant
from cudabloat.table.metrics import METRICS

_LABEL = re.compile(r"[\w.+-]*")


def record(
    library: Library, targets: Sequence[str], label: str, force: bool
) -> tuple[str, list[Variant]]:
    """Store each file of the library, and return the commit and what it has got."""
    if not _LABEL.fullmatch(label):
        raise InputError(f"the label '{label}' may have only letters, digits and . _ + -")
    library.refuse_damage()
    if targets:
        library, _ = as_targets(library, targets)
    commit = git.head()
    if not force and (doubt := _doubt(library)):
        raise InputError(
            f"{doubt}, so this may not be what {git.short(commit)} builds; --force records it"
        )
    records: dict[Variant, tuple[Summary, Artifact]] = {}
    for part in library.parts:
        summary = packing.summarize(part.artifact, label, part.query("arch", None, list(METRICS)))
        if summary.variant in records:
            raise InputError(
                f"two inputs are both {summary.variant}; record each with a --label of its own"
            )
        records[summary.variant] = summary, part.artifact
    store.add(commit, list(records.values()))
    return commit, list(records)


def _doubt(library: Library) -> str | None:
    """Say why the library may be of other sources than those of HEAD."""
    for item in library.inputs:
        if item.commit:
            return f"{item.path} is a record itself"
        if item.job and is_stale(item.job):
            return f"{item.job.target} is older than its sources"
    if files := git.modified_files():
        more = f" and {len(files) - 1:,} more are" if len(files) > 1 else " is"
        return f"the tracked file {files[0]}{more} modified"
    return None
