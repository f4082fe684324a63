"""Before two builds are compared, the old one gets the new one's names for the same things.

Kernels are renamed by edits, a package's members by its version, and sources have their folders
only where a build recorded them. Once those agree, equal labels mean the same thing on both sides.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from cudabloat.base.file_names import unversioned
from cudabloat.binary.model import Artifact
from cudabloat.library.library import Library
from cudabloat.library.match.renames import fingerprints, old_names, replaced_instances
from cudabloat.library.match.sides import EqualRows, Side
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.library.table.query import Filter, select


class Renamed(NamedTuple):
    """The two names of a kernel that was renamed."""

    old: str
    new: str


def align(old: Library, new: Library) -> tuple[Library, Library, list[Renamed]]:
    """Return the old build under the new one's names, the new build, and the renamed kernels."""
    if not all(item.artifact.build for item in (*old.inputs, *new.inputs)):
        old, new = _without_source_folders(old), _without_source_folders(new)
    old = _rename_members(old, new)
    sides = Side.whole(old.table), Side.whole(new.table)
    touched = EqualRows(old.table, new.table).touched_groups(*sides, by=[KERNEL])
    old_kernels, new_kernels = (fingerprints(*side, KERNEL) for side in touched)
    former = old_names(old_kernels.values(), new_kernels.values())
    new_names = {before: now for now, before in former.items() if before and before in old_kernels}
    # A removed lambda's number may now belong to another lambda.
    displaced = (name for name in former if name in old_kernels and name not in new_names)
    if labels := new_names | {name: f"{name} (old)" for name in displaced}:
        old = old.with_inputs(old.inputs)
        old.new_kernel_names = labels
    return old, new, sorted(map(Renamed._make, new_names.items()))


def align_instances(old: Library, new: Library, where: Filter) -> tuple[Library, list[Renamed]]:
    """Give a selected instance of a template the name of the one that has replaced it.

    The two builds are aligned already. Return the old one, and the names of those instances.
    """
    tables = (library.for_dimensions(list(where)).table for library in (old, new))
    before, now = (set(KERNEL.labels(table).present(select(table, where))) for table in tables)
    replaced = replaced_instances(before - now, now - before)
    if replaced:
        earlier = {name: replaced.get(label, label) for name, label in old.new_kernel_names.items()}
        old = old.with_inputs(old.inputs)
        old.new_kernel_names = replaced | earlier
    return old, list(map(Renamed._make, replaced.items()))


def _rename_members(old: Library, new: Library) -> Library:
    """Rename the old members whose names differ only in a version, or in a hash of auditwheel's."""
    old_members, new_members = _member_names(old), _member_names(new)
    removed, added = old_members - new_members, new_members - old_members
    uses = Counter(map(unversioned, (*removed, *added)))
    by_stem = {unversioned(name): name for name in added if uses[unversioned(name)] == 2}
    names = {name: by_stem[unversioned(name)] for name in removed if unversioned(name) in by_stem}
    if not names:
        return old

    def rename(artifact: Artifact) -> Artifact:
        members = [
            structs.replace(member, name=names.get(member.name or "", member.name))
            for member in artifact.members
        ]
        return structs.replace(artifact, members=members)

    return old.with_inputs([replace(item, artifact=rename(item.artifact)) for item in old.inputs])


def _member_names(library: Library) -> set[str]:
    members = (member for item in library.inputs for member in item.artifact.members)
    return {member.name for member in members if member.name}


def _without_source_folders(library: Library) -> Library:
    """Keep only the file name of each source, which is all that a file outside a build knows."""

    def strip(artifact: Artifact) -> Artifact:
        members = []
        for member in artifact.members:
            fatbins = [
                structs.replace(fatbin, source=fatbin.source and fatbin.source.rpartition("/")[2])
                for fatbin in member.fatbins
            ]
            members.append(structs.replace(member, fatbins=fatbins))
        return structs.replace(artifact, members=members)

    return library.with_inputs(
        [replace(item, artifact=strip(item.artifact), target_build=None) for item in library.inputs]
    )
