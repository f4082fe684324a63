"""A history holds the figures of the recorded commits, in a series for each target and build.

Those figures come from the records' summaries. Explaining a change opens two whole records, so that
is done only for the moves that are asked for.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from cudabloat.base.errors import CudaBloatError
from cudabloat.library.library import Input, Library
from cudabloat.library.table.dimensions import ARCH, KERNEL, SOURCE, TEMPLATE
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.query import Filter
from cudabloat.records import git
from cudabloat.records.git import Commit
from cudabloat.records.revisions import PREFIX
from cudabloat.records.store import StoredRecord, open_record
from cudabloat.verbs.diff.builds import Diff
from cudabloat.verbs.diff.result import DiffRow


@dataclass(frozen=True)
class Record:
    """One target, as one build of one commit made it."""

    commit: Commit
    target: str
    label: str
    """What `--label` called the build. Like the next three, it is empty if there is none."""
    config: str
    """The build's configuration, such as `Release`."""
    cuda: str
    """The toolkit's version, such as `13.0`."""
    archs: str
    """Its architectures, such as `sm_80+sm_90`."""
    values: dict[str, int | None]
    """The value of each metric. None is unknown, or a maximum over nothing."""
    unknown: dict[str, str]
    """The cause of each value that is unknown."""
    stored: StoredRecord = field(repr=False, compare=False)
    position: int = field(default=0, repr=False, compare=False)
    """The number of its commit among all in the history, whether they have a record or not."""

    def load(self) -> Library:
        """Open the whole record, which answers all that a manifest does."""
        return load_record(self.stored)


@dataclass(frozen=True)
class Move:
    """A change of the first metric, from one record of a series to the next that has a value."""

    series: str
    old: Record
    new: Record
    change: int
    rows: list[DiffRow]
    """The groups in which that metric differs, the largest change first."""
    notes: list[str]
    """How the two builds' settings differ, and what could not be compared."""
    commits: list[Commit] = field(default_factory=list)
    """The commits after `old` up to `new`, the oldest first. Any of them may have made it."""


@dataclass(frozen=True)
class History:
    """The records of some commits, as `history()` returns them."""

    records: list[Record]
    """All the records, the oldest first."""
    series: dict[str, list[Record]]
    """The same records, in a named series for each target and each of its parallel builds."""
    notes: list[str]
    """What is unknown or missing, and why."""
    metrics: list[Metric] = field(repr=False)
    where: Filter = field(repr=False)

    def moves(self, count: int = 5) -> list[Move]:
        """Return the `count` largest changes of the first metric, with what changed in each."""
        name, steps = self.metrics[0].name, []
        for series, records in self.series.items():
            values = ((record, record.values[name]) for record in records)
            known = [(record, value) for record, value in values if value is not None]
            for (old, before), (new, after) in pairwise(known):
                if before != after:
                    steps.append((after - before, series, old, new))
        steps.sort(key=lambda step: -abs(step[0]))
        return [self._move(*step) for step in steps[:count]]

    def _move(self, change: int, series: str, old: Record, new: Record) -> Move:
        first = self.metrics[0]
        # A maximum is that of one kernel, and a sum is spread over many.
        by = [KERNEL, ARCH] if first.is_extreme else [SOURCE, TEMPLATE]
        commits = git.describe(git.first_parents(new.commit.id, f"^{old.commit.id}"))[::-1]
        try:
            diff = Diff(old.load(), new.load(), by, self.where, [first])
        except CudaBloatError as error:
            return Move(series, old, new, change, [], [error.message], commits)
        rows = [row for row in diff.rows if row.old != row.new]
        notes = diff.notes
        if old.archs != new.archs:
            notes = [f"the architectures differ: {old.archs} before, {new.archs} now", *notes]
        return Move(series, old, new, change, rows, notes, commits)


def load_record(stored: StoredRecord) -> Library:
    """Open a stored record as a library that is named like the input `rev:COMMIT`."""
    path = Path(PREFIX + git.short(stored.commit))
    return Library([Input(path, open_record(stored), commit=stored.commit)])
