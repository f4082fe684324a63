"""Finds the figures that growth is measured from: a baseline's, or those of another build."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from cudabloat.library.table.rows import Table
from cudabloat.verbs.check.baseline.model import Baseline, Measure
from cudabloat.verbs.check.baseline.reading import GrowthReading
from cudabloat.verbs.check.budgets.conditions import config_of
from cudabloat.verbs.check.budgets.keys import BaselineFolder
from cudabloat.verbs.check.budgets.selection import Selection


class NoReference(Exception):
    """There is nothing to measure growth from. The message says what is there instead."""

    def __init__(self, message: str, is_acceptable: bool = False) -> None:
        super().__init__(message)
        self.is_acceptable = is_acceptable
        """Whether accepting this build would provide what is missing."""


class NoBaseline(NoReference):
    """The target has no baseline, for any configuration or toolkit."""


class EarlierFigures(NamedTuple):
    """The figures that one measure is compared with."""

    baseline: Baseline
    other_toolkit: str | None = None
    """The CUDA version that the figures are for, if it is not this build's."""
    reading: GrowthReading | None = None
    """The reading of another build, from which the figures come."""


class GrowthReference(Protocol):
    """What a target's growth is measured from."""

    is_baseline: bool
    can_be_accepted: bool

    def before(self, reading: GrowthReading) -> EarlierFigures:
        """Return the earlier figures of a reading's measure, or raise `NoReference`."""


class StoredBaselines(NamedTuple):
    """The baselines that one folder has for one target."""

    label: str
    """What messages call the file for this build, which need not exist."""
    by_toolkit: Mapping[str, Baseline | NoReference]
    """The baselines for this configuration by CUDA version, or why each cannot be read."""
    names: Sequence[str]
    """The configuration and toolkit of every baseline, such as `Release,cuda-13.0`."""


class Baselines:
    """The baselines of one target. Nested projects may each have a folder of them."""

    is_baseline = can_be_accepted = True

    def __init__(
        self, stored: Mapping[BaselineFolder, StoredBaselines], config: str, cuda: str
    ) -> None:
        self._stored, self._config, self._cuda = stored, config, cuda

    def before(self, reading: GrowthReading) -> EarlierFigures:
        """Take this toolkit's figures, or else the nearest older one's, or the nearest newer."""
        folder = reading.selection.budget.baseline
        if not self._stored[folder].names:
            raise NoBaseline(f"there is no baseline in {folder.label}")
        by_toolkit = self._stored[folder].by_toolkit
        for cuda in sorted(by_toolkit, key=self._distance):
            baseline = by_toolkit[cuda]
            if isinstance(baseline, NoReference):
                if cuda == self._cuda:
                    raise baseline
            elif _can_bound(baseline, reading):
                return EarlierFigures(baseline, cuda if cuda != self._cuda else None)
        raise NoReference(self._why_missing(folder, reading), is_acceptable=True)

    def _distance(self, cuda: str) -> tuple[bool, int]:
        newer_by = _version_number(cuda) - _version_number(self._cuda)
        return newer_by > 0, abs(newer_by)

    def _why_missing(self, folder: BaselineFolder, reading: GrowthReading) -> str:
        stored = self._stored[folder]
        if self._cuda not in stored.by_toolkit:
            others, name = " and ".join(stored.names), f"{self._config},cuda-{self._cuda}"
            return f"the baseline in {folder.label} is for {others}, and this build is {name}"
        lack, baseline = f"{reading.metric.name} for this budget", stored.by_toolkit[self._cuda]
        if isinstance(baseline, Baseline) and reading.key in baseline.measures:
            lack = f"the list of all groups, which a percentage of {reading.metric.name} needs"
        return f"the baseline {stored.label} lacks {lack}"


@dataclass
class OtherBuild:
    """The same target in the build that `check --against` names."""

    origin: str
    table: Table | None
    """The target's table there. It is None if the target is new, and so starts from zero."""
    can_be_accepted: bool = False
    """Whether a commit's trailer can accept growth."""
    why_missing: str | None = None
    """Why the other build does not show whether it had the target."""
    is_baseline: bool = False

    def before(self, reading: GrowthReading) -> EarlierFigures:
        if self.why_missing:
            raise NoReference(self.why_missing)
        if self.table is None:
            return EarlierFigures(Baseline({reading.key: Measure(self.origin, [], has_zeros=True)}))
        selection = reading.selection
        old, new = config_of(self.table.artifacts[0]), config_of(selection.table.artifacts[0])
        # A build without a build type has the configuration "", and other code than a Release
        # build.
        if old is not None and new is not None and old.lower() != new.lower():
            old, new = (
                f"as {config}" if config else "without a build type" for config in (old, new)
            )
            raise NoReference(
                f"{self.origin} is built {old}, and this {new}; use one configuration"
            )
        old_selection = Selection(self.table, selection.budget, selection.is_linked_later)
        old_reading = GrowthReading(old_selection, reading.bound)
        if cause := old_selection.why_no_names or old_reading.measurement.unknown:
            # The cause may begin with the name of its input.
            raise NoReference(f"in {self.origin}, {cause.removeprefix(f'{self.origin}: ')}")
        return EarlierFigures(old_reading.baseline, reading=old_reading)


def _version_number(cuda: str) -> int:
    version = re.match(r"(\d+)(?:\.(\d+))?", cuda)
    return int(version[1]) * 100 + int(version[2] or 0) if version else 0


def _can_bound(baseline: Baseline, reading: GrowthReading) -> bool:
    """Tell whether a baseline has the measure, with all its groups if a percentage needs them."""
    measure = baseline.measures.get(reading.key)
    return bool(measure and measure.has_zeros >= reading.needs_zeros)
