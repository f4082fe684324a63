"""Compares the checked build with another one, for the comment on a pull request."""

from dataclasses import replace

from cudabloat.base.errors import CudaBloatError
from cudabloat.library.library import Library
from cudabloat.records.store import RecordStore
from cudabloat.verbs.check.against import Against
from cudabloat.verbs.check.request import CheckRequest
from cudabloat.verbs.check.result import NotRecorded
from cudabloat.verbs.diff.builds import Diff
from cudabloat.verbs.diff.result import DiffOverview, NotCompared

# The job has fetched the records, so the advice for a terminal would mislead.
_NO_RECORDS_YET = "no commit has a record yet. The job on the main branch makes the first."


def changes_since(base: Against, request: CheckRequest) -> DiffOverview | NotCompared | NotRecorded:
    """Return the diff, or why there is none. The verdicts stand either way."""
    if not base.library:
        cause = base.why_missing or ""
        return NotRecorded(cause, cause if RecordStore().trees else _NO_RECORDS_YET)
    try:
        request.library.refuse_damage()
        diff = Diff(_same_targets(base.library, request), request.library, [], {}, []).overview()
    except CudaBloatError as error:
        return NotCompared(str(error))
    # The base's notes say which commit's record stands for it.
    notes = list(dict.fromkeys([*base.library.notes, *diff.summary.notes]))
    # A record holds no code, and a reviewer can do nothing about that.
    return replace(diff, summary=replace(diff.summary, notes=notes), unread_modifiers=None)


def _same_targets(old: Library, request: CheckRequest) -> Library:
    """Drop the targets that were not asked for, which would otherwise show as removed."""
    if not request.named_targets or len(old.inputs) == 1:
        return old
    names = {item.artifact.target for item in request.library.inputs}
    if inputs := [item for item in old.inputs if item.artifact.target in names]:
        return old.with_inputs(inputs)
    raise CudaBloatError(f"{old.origin} has none of the targets that are checked")
