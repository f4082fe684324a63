"""`check --accept` makes a build the baseline of its growth budgets, and says what that changes.

Every new baseline is prepared in memory first, so that all the files are written or none is.
"""

import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from xxhash import xxh32

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import ConfigError
from cudabloat.base.files import write_together
from cudabloat.base.short_names import ShortLabels
from cudabloat.build_tree.freshness import FreshnessChecker
from cudabloat.library.library import Input
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.records import git
from cudabloat.verbs.check.baseline.changes import BaselineChanges
from cudabloat.verbs.check.baseline.file_format import format_baseline
from cudabloat.verbs.check.baseline.model import archs_of
from cudabloat.verbs.check.baseline.reading import GrowthReading, measure_key
from cudabloat.verbs.check.baseline.reference import NoReference
from cudabloat.verbs.check.baseline.storage import Storage
from cudabloat.verbs.check.baseline.updating import remove_measures, update
from cudabloat.verbs.check.budgets.keys import BaselineFolder
from cudabloat.verbs.check.budgets.policy import CMAKE, Policy
from cudabloat.verbs.check.gate.judge import Target
from cudabloat.verbs.check.gate.preconditions import missing_arch, unmet_precondition
from cudabloat.verbs.check.per_target import gather
from cudabloat.verbs.check.request import CheckRequest
from cudabloat.verbs.check.result import AcceptedTarget, AcceptResult, ChangedFigure, Problem

_CHUNK = 1 << 20


def write_baselines(request: CheckRequest, force: bool = False) -> AcceptResult:
    """Write each file's baselines. A target that is out of date is refused, unless `force`."""
    request.library.refuse_damage()
    checker, problems, pending = FreshnessChecker(), [], dict[Path, _PendingBaseline]()
    for file in request.library.per_input:
        policy = request.policies.of_input(file.input)
        target = gather(file, policy, request.policies, request.given_facts)
        storages = {
            folder: Storage(folder, file.artifact, target.facts)
            for folder in policy.baseline_folders
        }
        wanted = [
            folder for folder in storages if request.named_targets or storages[folder].has_any
        ]
        by_folder = _measure_growth_bounds(target, wanted)
        if by_folder and (target_build := file.input.target_build):
            state, message, _ = checker.freshness(target_build)
            if state == "outdated" and not force:
                remedy = (
                    f"build it first, with {target_build.build_command}, or pass --force to check"
                )
                problems.append(Problem("error", f"not accepted: {message}; {remedy}"))
                continue
            if state != "current":
                problems.append(Problem("note", message))
        for folder, readings in by_folder.items():
            storage = storages[folder]
            # Builds for two lists of architectures share one file.
            if storage.path not in pending:
                pending[storage.path] = _PendingBaseline(storage)
            pending[storage.path].add(target, policy, readings, file.input)
            problems += _unknown_figures(target, readings)

    texts = {path: format_baseline(pending[path].baseline) for path in pending}
    write_together({path: [text.encode()] for path, text in texts.items() if _differs(path, text)})
    accepted = []
    for written in pending.values():
        problems += written.finish()
        accepted += written.accepted
    return AcceptResult(accepted, problems)


def _measure_growth_bounds(
    target: Target, wanted: Collection[BaselineFolder]
) -> dict[BaselineFolder, list[GrowthReading]]:
    """Measure each growth bound that applies, and group them by their folder of baselines.

    A target that needs no baseline gets one only in the `wanted` folders.
    """
    readings: dict[BaselineFolder, list[GrowthReading]] = defaultdict(list)
    for budget in (budget for budget in target.budgets if budget.growths):
        if not target.needs_reference_for(budget) and budget.baseline not in wanted:
            continue
        selection = target.select(budget)
        unmet = unmet_precondition(selection, target.facts, target.in_build)
        if unmet and unmet.status != "skipped":
            raise ConfigError(f"{unmet.target}: {unmet.message}", unmet.place)
        if not unmet and not missing_arch(selection):
            readings[budget.baseline] += (
                GrowthReading(selection, bound) for bound in budget.growths
            )
    return readings


def _unknown_figures(target: Target, readings: Sequence[GrowthReading]) -> Iterator[Problem]:
    """Report the bounds of which only the known part can be accepted."""
    for reading in readings:
        if cause := reading.measurement.unknown:
            budget = reading.selection.budget
            message = f"only the known part of {reading.metric.name} was accepted: {cause}"
            yield Problem("error", f"{target.artifact.target}: {message}", budget.place, budget.id)


class _PendingBaseline:
    """The new content of one baseline file, before it is written."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._is_new = storage, not storage.path.exists()
        self.baseline = storage.read_for_update()
        self.accepted: list[AcceptedTarget] = []

    def add(
        self, target: Target, policy: Policy, readings: Sequence[GrowthReading], item: Input
    ) -> None:
        """Store one target's figures, and drop the measures that its budgets no longer ask for."""
        self.accepted.append(self._describe(target, readings))
        origins = [CMAKE, *(config_file.name for config_file in policy.settings)]
        keys = [measure_key(budget, bound) for budget in policy.budgets for bound in budget.growths]
        remove_measures(self.baseline, origins, keys)
        update(self.baseline, readings, cache(partial(_digest_of, item)))

    def finish(self) -> Iterator[Problem]:
        """Remove the files that the written one replaces, and say what is left to do in git."""
        storage, remarks = self._storage, []
        for path, label in storage.old_paths.items():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
            remarks.append(f"removed: {label}, which was in an earlier format")
        if git.is_ignored(storage.path):
            message = "git ignores this file, so other clones will lack it; change the .gitignore"
            yield Problem("warning", message, storage.label)
        elif self._is_new:
            remarks.append("this is a new file, so git add it")
        self.accepted[0].remarks[:0] = remarks

    def _describe(self, target: Target, readings: Sequence[GrowthReading]) -> AcceptedTarget:
        """Say what storing `readings` will change."""
        assert target.reference
        changed: list[ChangedFigure] = []
        remarks = []
        for reading in {reading.key: reading for reading in readings}.values():
            new_archs = sorted(reading.archs, key=arch_order) or ["host code"]
            with suppress(NoReference):
                earlier, other_toolkit, _ = target.reference.before(reading)
                changes = BaselineChanges(reading, earlier)
                new_archs = changes.new_archs
                changed += _changed_figures(changes)
                if other_toolkit:
                    remarks.append(f"compared with CUDA {other_toolkit}")
                remarks += (f"renamed: {old} to {new}" for old, new in changes.renamed())
                remarks += (f"gone: {name}" for name in sorted(changes.gone()))
            if new_archs:
                remarks.append(f"new: {reading.metric.name} for {' '.join(new_archs)}")
            if kept := " ".join(self._archs_not_built(reading)):
                remarks.append(
                    f"kept: the figures for {kept}; to drop them, delete the file and accept"
                )
        return AcceptedTarget(
            target.artifact.target,
            self._storage.label,
            changed,
            list(dict.fromkeys(remarks)),
            ShortLabels(KERNEL.labels(readings[0].selection.table).names),
        )

    def _archs_not_built(self, reading: GrowthReading) -> list[str]:
        """List the architectures that the baseline has for this measure, and the build lacks."""
        measure = self.baseline.measures.get(reading.key)
        stored = {arch for build in measure.builds for arch in archs_of(build)} if measure else ()
        return sorted(set(stored) - reading.archs, key=arch_order)


def _changed_figures(changes: BaselineChanges) -> Iterator[ChangedFigure]:
    """Yield the figures that differ from the baseline, the most grown first."""
    metric, (measured, bases) = changes.reading.metric, changes.whole()
    for group in sorted(
        measured.groups, key=lambda group: bases.get(group.labels, 0) - group.value
    ):
        if group.value != (old := bases.get(group.labels, 0)):
            labels = {by.name: label or "(none)" for by, label in zip(measured.each, group.labels)}
            yield ChangedFigure(metric.name, metric.unit, labels, old, group.value)


def _differs(path: Path, text: str) -> bool:
    """Tell whether a file needs writing. Line ends that git has converted do not count."""
    return not path.is_file() or path.read_text("utf-8-sig", "replace") != text


def _digest_of(item: Input) -> int:
    """Hash the file, or only its manifest if the file is not at hand."""
    digest = xxh32(repr(item.artifact.members).encode())
    for path in item.binaries:
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                digest.update(chunk)
    return digest.intdigest()
