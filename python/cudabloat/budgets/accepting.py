"""Making a build the baseline of its growth budgets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from cudabloat.budgets.baseline.booking import Booking
from cudabloat.budgets.baseline.changes import Changes
from cudabloat.budgets.baseline.reading import Reading, measure_key
from cudabloat.budgets.baseline.reference import Baselines, NoReference
from cudabloat.budgets.policy import CMAKE, Policy
from cudabloat.budgets.record import Folder
from cudabloat.errors import ConfigError
from cudabloat.table.dimensions import KERNEL
from cudabloat.table.metrics import Metric


class Moved(NamedTuple):
    """A figure that differs from the earlier baseline's."""

    metric: Metric
    labels: dict[str, str]
    old: int
    new: int


@dataclass
class Accepted:
    """What an accept has done to one baseline."""

    target: str
    label: str
    moved: list[Moved] = field(default_factory=list)
    remarks: dict[str, None] = field(default_factory=dict)
    kernels: Sequence[str | None] = ()
    """All that the target has, among which those that have moved are named."""


class AcceptResult(NamedTuple):
    accepted: list[Accepted]
    stale: list[str]
    """The targets that were refused, as their sources have changed since they were built."""


class Acceptance:
    """One target's new baselines. Nothing is written before `save`."""

    def __init__(self, baselines: Baselines, policy: Policy, readings: Sequence[Reading]) -> None:
        self._baselines = baselines
        self._readings: dict[Folder, list[Reading]] = defaultdict(list)
        for reading in readings:
            _refuse_unknown(reading)
            self._readings[reading.selection.budget.baseline].append(reading)
        self.reports = [self._report(*pair) for pair in self._readings.items()]

        origins = [CMAKE, *(config.name for config in policy.settings)]
        wanted = [measure_key(one, bound) for one in policy.budgets for bound in one.growths]
        for folder, own in self._readings.items():
            booking = Booking(baselines.own_folder(folder), own[0].selection.table)
            booking.book(own, origins, wanted)
        self._replaced = [
            old
            for folder, own in self._readings.items()
            for old in baselines.old_files(folder)
            if old.is_replaced_by(own)
        ]

    def save(self) -> None:
        for folder in self._readings:
            self._baselines.own_folder(folder).save()
        for old in self._replaced:
            old.path.unlink()

    def _report(self, folder: Folder, readings: Sequence[Reading]) -> Accepted:
        target = readings[0].selection.table.artifacts[0].target
        report = Accepted(target, self._baselines.own_folder(folder).label)
        report.kernels = KERNEL.labels(readings[0].selection.table).names
        for reading in {reading.key: reading for reading in readings}.values():
            new_archs = reading.archs
            with suppress(NoReference):
                figures, other_toolkit = self._baselines.before(reading)
                changes = Changes(reading, figures)
                new_archs = changes.new_archs
                report.moved += _moved(changes)
                remarks = [f"compared with CUDA {other_toolkit}"] if other_toolkit else []
                remarks += (f"renamed: {old} to {new}" for old, new in changes.renamed())
                remarks += (f"gone: {name}" for name in changes.gone())
                report.remarks |= dict.fromkeys(remarks)
            if new_archs:
                report.remarks[f"new: {reading.metric.name} for {' '.join(sorted(new_archs))}"] = (
                    None
                )
        return report


def _refuse_unknown(reading: Reading) -> None:
    if cause := reading.found.unknown:
        target = reading.selection.table.artifacts[0].target
        message = f"{target}: cannot accept {reading.metric.name}, which is unknown: {cause}"
        raise ConfigError(message, reading.selection.budget.place)


def _moved(changes: Changes) -> Iterator[Moved]:
    metric, (found, bases, _) = changes.reading.metric, next(changes.comparisons())
    for group in sorted(found.groups, key=lambda one: bases.get(one.labels, 0) - one.value):
        if group.value != bases.get(group.labels, 0):
            labels = {by.name: label or "(none)" for by, label in zip(found.each, group.labels)}
            yield Moved(metric, labels, bases.get(group.labels, 0), group.value)
