"""`rev:REF[:WORDS]`: which commit it means, and which of that commit's records."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cudabloat.errors import CudaBloatError, InputError
from cudabloat.model import Artifact
from cudabloat.patterns import Pattern
from cudabloat.records import git
from cudabloat.records.packing import Variant
from cudabloat.records.store import Store, Stored, open_record
from cudabloat.units import plural

PREFIX = "rev:"
NO_RECORDS = (
    "this repository has no records; `cudabloat history --fetch` gets those of origin, "
    "and `cudabloat history --record BUILD` makes one"
)


class Revision(NamedTuple):
    commit: str
    artifacts: list[Artifact]
    note: str


def is_revision(path: Path) -> bool:
    """Tell whether an input names a record. A file of that very name comes first."""
    return path.as_posix().startswith(PREFIX) and not os.path.lexists(path)


def parse_words(words: Sequence[str]) -> list[Pattern]:
    return [Pattern(word, ignore_case=True) for word in words if word]


def open_revision(path: Path, like: Sequence[Artifact]) -> Revision:
    """Open a revision. Where a target was built in several ways, take the build `like` these."""
    text = path.as_posix()
    ref, _, words = text.removeprefix(PREFIX).partition(":")
    try:
        base, relation = _merge_base(ref)
        distance, records = _nearest(base, words)
        chosen = _one_build(records, [Variant.of(artifact) for artifact in like], ref)
        artifacts = list(map(open_record, chosen))
    except CudaBloatError as error:
        raise InputError(f"{text}: {error.message}") from None
    commit = chosen[0].commit
    note = f"{text} is the record of {git.short(commit)}"
    if distance:
        note += f", {plural(distance, 'commit')} before {git.short(base)}"
    return Revision(commit, artifacts, note + relation)


def _merge_base(ref: str) -> tuple[str, str]:
    """Return the commit, and the words that say how it comes from `ref`."""
    if not ref:
        raise InputError("name a branch, a tag or a commit, as in rev:main")
    named = git.named_commit(ref)
    base = git.git_if_any("merge-base", git.head(), named)
    if not base:
        raise InputError(f"HEAD and {ref} have no commit in common{git.shallow_hint()}")
    return base, f", which is {ref}" if base == named else f", the merge base of HEAD and {ref}"


def _nearest(base: str, words: str) -> tuple[int, list[Stored]]:
    store, patterns = Store(), parse_words(words.split(","))
    if not store.trees:
        raise InputError(NO_RECORDS)
    others: list[Stored] = []
    for distance, commit in enumerate(git.first_parents(base)):
        if commit not in store.trees:
            continue
        records, problems = store.records([commit])
        if problems:
            raise InputError(problems[0])
        if matching := [one for one in records if one.summary.variant.matches(patterns)]:
            return distance, matching
        others = others or records
    nothing = f"neither {git.short(base)} nor a commit before it has a record"
    if others:
        variants = sorted(str(record.summary.variant) for record in others)
        raise InputError(f"{nothing} of '{words}'; the nearest has {' and '.join(variants)}")
    raise InputError(nothing + git.shallow_hint())


def _one_build(records: Sequence[Stored], like: Sequence[Variant], ref: str) -> list[Stored]:
    """Keep one record of each target, or one for each build of it that is in `like`."""
    by_target: dict[str, list[Stored]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.summary.variant.words):
        by_target[record.summary.variant.target].append(record)
    chosen = {}
    for target, candidates in by_target.items():
        models = [one for one in like if one.target == target] or like[:1]
        for closest in [_closest(candidates, model) for model in models] or [candidates]:
            unlabelled = [record for record in closest if not record.summary.variant.label]
            first, *rivals = unlabelled or closest
            if rivals:
                raise InputError(_ambiguity([first, *rivals], ref))
            chosen[first.tree] = first
    return list(chosen.values())


def _closest(records: list[Stored], model: Variant) -> list[Stored]:
    for field in ("config", "cuda", "archs"):
        wanted = getattr(model, field)
        records = [r for r in records if getattr(r.summary.variant, field) == wanted] or records
    return records


def _ambiguity(records: Sequence[Stored], ref: str) -> str:
    variants = [record.summary.variant for record in records]
    shared = set.intersection(*(set(variant.words) for variant in variants))
    own = ([word for word in one.words if word not in shared] or one.words for one in variants)
    choices = " or ".join(f"{PREFIX}{ref}:{','.join(words)}" for words in own)
    builds = f"{len(records)} builds of {variants[0].target}"
    return f"{git.short(records[0].commit)} has {builds}; name one, as {choices}"
