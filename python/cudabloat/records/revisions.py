"""Finds the records that an input of the form `rev:REF[:WORDS]` stands for.

REF means the merge base of HEAD and REF, or the nearest commit before it that has a record. WORDS
choose among the builds of that commit, as in `rev:main:label=arm`.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cudabloat.base.errors import CudaBloatError, InputError
from cudabloat.base.units import join_first, plural
from cudabloat.binary.model import Artifact
from cudabloat.records import git
from cudabloat.records.packing import Variant
from cudabloat.records.store import RecordStore, StoredRecord, open_record

PREFIX = "rev:"
NO_RECORDS = (
    "this repository has no records; `cudabloat history --fetch` gets those of origin, "
    "and `cudabloat history --record BUILD` makes one, from a build of the commit to compare with"
)
_MOST_NAMES = 8


class NoRecord(InputError):
    """The commit exists, but neither it nor one before it has been recorded."""


class OpenedRecord(NamedTuple):
    """A record whose artifact has been unpacked."""

    commit: str
    artifact: Artifact
    note: str
    """A sentence that tells the user which commit was taken, and why."""


class Revision(NamedTuple):
    """The records that `rev:REF` stands for."""

    records: list[OpenedRecord]
    unrecorded: list[str]
    """The targets that the commit's build has, and that no record has."""


def is_revision(path: Path) -> bool:
    """Tell whether an input names a record. A file of that very name comes first."""
    return path.as_posix().startswith(PREFIX) and not os.path.lexists(path)


def open_revision(path: Path, like: Sequence[Artifact]) -> Revision:
    """Open the records of a revision, to compare them with the artifacts `like`.

    Of several builds of a target, take the one that is closest to those artifacts. If the nearest
    recorded commit lacks one of their targets, take its record from an earlier commit.
    """
    text = path.as_posix()
    ref, _, words = text.removeprefix(PREFIX).partition(":")
    variants = [Variant.of(artifact) for artifact in like]
    try:
        base, relation = _merge_base(ref)
        commits = _recorded_commits(base, words)
        nearest, records = next(commits)
        chosen = [(nearest, record) for record in _choose_builds(records, variants, ref)]
        missing = {name for _, record in chosen for name in record.summary.targets}
        missing -= {record.summary.variant.target for record in records}
        wanted = missing & {variant.target for variant in variants}
        while wanted and (earlier := next(commits, None)):
            distance, records = earlier
            records = [record for record in records if record.summary.variant.target in wanted]
            chosen += ((distance, record) for record in _choose_builds(records, variants, ref))
            supplied = {record.summary.variant.target for record in records}
            wanted, missing = wanted - supplied, missing - supplied
        artifacts = [open_record(record) for _, record in chosen]
    except CudaBloatError as error:
        kind = NoRecord if isinstance(error, NoRecord) else InputError
        raise kind(f"{text}: {error.message}") from None

    def note(distance: int, record: StoredRecord) -> str:
        is_nearest = distance == nearest
        subject = text if is_nearest else f"{record.summary.variant.target} in {text}"
        before = f", {plural(distance, 'commit')} before {git.short(base)}" if distance else ""
        lacks = (
            f"; it lacks {join_first(sorted(missing), _MOST_NAMES)}"
            if missing and is_nearest
            else ""
        )
        return f"{subject} is the record of {git.short(record.commit)}{before}{relation}{lacks}"

    opened = [
        OpenedRecord(record.commit, artifact, note(distance, record))
        for (distance, record), artifact in zip(chosen, artifacts)
    ]
    return Revision(opened, sorted(missing))


def of_main_branch(folder: Path | None = None) -> str:
    """Return the `rev:` input that a hint gives for the main branch of a repository."""
    return PREFIX + (git.main_branch(folder) or "main")


def base_of(revision: str) -> str:
    """Return the commit that `rev:REF` stands for, whether or not it has a record."""
    return _merge_base(revision.removeprefix(PREFIX).partition(":")[0])[0]


def _merge_base(ref: str) -> tuple[str, str]:
    """Return the merge base of HEAD and `ref`, and a phrase that says how it relates to `ref`."""
    if not ref:
        raise InputError("name a branch, a tag or a commit, as in rev:main")
    named = git.named_commit(ref)
    base = git.git_or_none("merge-base", git.head(), named)
    if not base:
        raise InputError(f"HEAD and {ref} have no commit in common{git.shallow_hint()}")
    if base.startswith(ref):
        return base, ""
    return base, f", which is {ref}" if base == named else f", the merge base of HEAD and {ref}"


def _recorded_commits(base: str, words: str) -> Iterator[tuple[int, list[StoredRecord]]]:
    """Yield the matching records of each commit that has any, with its distance from `base`."""
    store = RecordStore()
    if not store.trees:
        raise NoRecord(NO_RECORDS)
    nearest_records: list[StoredRecord] = []
    has_matched = False
    for distance, commit in enumerate(git.first_parents(base)):
        if commit not in store.trees:
            continue
        records, problems = store.records([commit])
        if problems:
            raise InputError(problems[0])
        if matching := _matching(records, words.split(",")):
            has_matched = True
            yield distance, matching
        nearest_records = nearest_records or records
    if has_matched:
        return
    nothing = f"neither {git.short(base)} nor a commit before it has a record"
    if nearest_records:
        variants = sorted(str(record.summary.variant) for record in nearest_records)
        raise NoRecord(f"{nothing} of '{words}'; the nearest has {' and '.join(variants)}")
    how = "; to make one, build that commit and run: cudabloat history --record BUILD"
    raise NoRecord(nothing + (git.shallow_hint() or how))


def _matching(records: Sequence[StoredRecord], words: Sequence[str]) -> list[StoredRecord]:
    """Keep the records that match all `words`, and prefer those whose label is one of the words."""
    matching = [record for record in records if record.summary.variant.matches(words)]
    labels = set(filter(None, words))
    labelled = [record for record in matching if record.summary.variant.label in labels]
    return labelled or matching


def _choose_builds(
    records: Sequence[StoredRecord], like: Sequence[Variant], ref: str
) -> list[StoredRecord]:
    """Keep one record of each target, or one for each build of it that is in `like`."""
    by_target: dict[str, list[StoredRecord]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.summary.variant.words):
        by_target[record.summary.variant.target].append(record)
    chosen = {}
    for target, candidates in by_target.items():
        wanted = [variant for variant in like if variant.target == target] or like[:1]
        for closest in [_closest(candidates, variant) for variant in wanted] or [candidates]:
            best = [record for record in closest if not record.summary.variant.label] or closest
            if len(best) > 1:
                raise InputError(_ambiguity_message(best, ref))
            chosen[best[0].tree] = best[0]
    return list(chosen.values())


def _closest(records: list[StoredRecord], variant: Variant) -> list[StoredRecord]:
    """Narrow the records to those that agree with `variant`, in each field in which any does."""
    for field in ("config", "cuda", "archs"):
        wanted = getattr(variant, field)
        same = [record for record in records if getattr(record.summary.variant, field) == wanted]
        records = same or records
    return records


def _ambiguity_message(records: Sequence[StoredRecord], ref: str) -> str:
    variants = [record.summary.variant for record in records]
    fields = [
        name
        for name in Variant.__struct_fields__
        if len({getattr(variant, name) for variant in variants}) > 1
    ]
    selectors = ([f"{name}={getattr(variant, name)}" for name in fields] for variant in variants)
    choices = " or ".join(f"{PREFIX}{ref}:{','.join(words)}" for words in selectors)
    builds = f"{len(records)} builds of {variants[0].target}"
    return f"{git.short(records[0].commit)} has {builds}; name one, as {choices}"
