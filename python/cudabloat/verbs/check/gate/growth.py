"""Judges the bound `growth`: how far a figure may rise above its baseline, or another build's.

Each group is compared as a whole, and again for each architecture that both sides have, so that one
architecture cannot grow while another shrinks.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from cudabloat.base.units import format_amount, format_change, format_pair, join_first, plural
from cudabloat.binary.model import Contributor, Verdict
from cudabloat.library.table.dimensions import ARCH, HOST_TEMPLATE, SOURCE, TEMPLATE
from cudabloat.verbs.check.baseline.changes import BaselineChanges, Comparison, TemplateChange
from cudabloat.verbs.check.baseline.model import NO_TEMPLATE, archs_of, shortened
from cudabloat.verbs.check.baseline.reading import GrowthReading
from cudabloat.verbs.check.baseline.reference import GrowthReference, NoBaseline, NoReference
from cudabloat.verbs.check.budgets.budget import Growth
from cudabloat.verbs.check.budgets.selection import Group, Selection, unity_hint
from cudabloat.verbs.check.gate.contributors import (
    add_contributors,
    first_of,
    group_noun,
    groups_clause,
    growth_of,
    rows_of,
)
from cudabloat.verbs.check.gate.evidence import judged_by_upper_bound, judged_in

_MOST_TEMPLATES, _MOST_SOURCES, _MOST_ARCHS = 5, 2, 8
_WORST_FIRST = ("failed", "unknown", "passed")


def judge(
    selection: Selection, bound: Growth, reference: GrowthReference, needs_reference: bool
) -> Iterator[Verdict]:
    """Yield the verdicts on one bound.

    Without earlier figures, a target that `needs_reference` is `unknown`, and any other gets
    no verdict.
    """
    reading = GrowthReading(selection, bound)
    for verdict in _GrowthJudge(reading, reference).verdicts(needs_reference):
        if verdict.status != "skipped":
            verdict.bound, verdict.metric = "growth", bound.metric.name
            verdict.size_unit = bound.size_unit
            verdict.deferred = reading.measurement.deferred
        yield verdict


class _GrowthJudge:
    """One growth bound on one target, with what it is compared with."""

    def __init__(self, reading: GrowthReading, reference: GrowthReference) -> None:
        self._reading, self._reference = reading, reference
        self._selection, self._bound = reading.selection, reading.bound
        self._name = reading.metric.name
        self._old_reading: GrowthReading | None = None

    def verdicts(self, needs_reference: bool) -> list[Verdict]:
        selection, measured = self._selection, self._reading.measurement
        judged = judged_by_upper_bound(selection, measured, is_zero_bound=not self._bound.allowance)
        if not judged.amount and not measured.unknown:
            return [selection.empty_verdict("growth", self._name, judged.unit)]
        try:
            baseline, other_toolkit, self._old_reading = self._reference.before(self._reading)
        except NoBaseline as missing:
            verdict = selection.verdict("unknown", f"growth is not checked, as {missing}")
            verdict.acceptable = verdict.lacks_baseline = True
            return [verdict] if needs_reference else []
        except NoReference as missing:
            return [self._unknown(str(missing), missing.is_acceptable)] if needs_reference else []
        changes, notes = BaselineChanges(self._reading, baseline), []
        if not needs_reference and not changes.has_old_build:
            return []

        all_groups = changes.whole()
        whole = self._bounded_groups(all_groups)
        if new_groups := len(all_groups.measurement.groups) - len(whole.measurement.groups):
            noun = group_noun(measured.each)
            count = plural(new_groups, f"new {noun}")
            unbounded = f"a percentage of {self._name} does not bound {count}"
            if not whole.measurement.groups:
                cause = f"{unbounded}, and every {noun} is new{self._unity_hint(changes)}"
                return [self._unknown(cause, self._reference.can_be_accepted)]
            until = ", until the baseline is accepted again" if self._reference.is_baseline else ""
            notes.append(selection.verdict("skipped", unbounded + until))
            rows = rows_of(selection.table, whole.measurement, whole.measurement.groups)
            judged = judged_in(selection.table, measured.metric, rows)

        verdict = self._worst(whole, self._bounded_groups(changes.by_architecture()), changes)
        if verdict.status == "passed" and not other_toolkit and not new_groups:
            verdict.slack = self._slack(whole, changes)
        verdict.judged, verdict.judged_unit = judged
        if other_toolkit:
            return [self._for_other_toolkit(verdict, whole, other_toolkit)]
        return [*notes, verdict] if judged.amount or verdict.status != "passed" else notes

    def _unknown(self, cause: str, is_acceptable: bool) -> Verdict:
        verdict = self._selection.verdict("unknown", f"could not tell the growth: {cause}")
        verdict.acceptable = is_acceptable
        return verdict

    def _bounded_groups(self, comparison: Comparison) -> Comparison:
        """Drop the new groups if the allowance is a percentage, as they have no earlier figure.

        An allowance that is an amount does apply to them, and they count as grown from zero.
        """
        if not isinstance(self._bound.allowance, Fraction):
            return comparison
        groups = [
            group for group in comparison.measurement.groups if group.labels in comparison.bases
        ]
        return comparison._replace(measurement=comparison.measurement._replace(groups=groups))

    def _worst(self, whole: Comparison, by_arch: Comparison, changes: BaselineChanges) -> Verdict:
        """Return the worse of the verdicts on whole groups and on each architecture."""
        verdicts = [self._compare(whole, changes)]
        if verdicts[0].status == "failed" and changes.new_archs:
            self._add_new_archs(verdicts[0], changes)
        if by_arch.measurement.groups:
            # The first of two equal verdicts is shown. A maximum comes from one architecture, which
            # the message should name.
            is_first = not self._reading.is_summed and not changes.new_archs
            verdicts.insert(0 if is_first else 1, self._compare(by_arch, changes))
        return min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.status))

    def _compare(self, comparison: Comparison, changes: BaselineChanges) -> Verdict:
        """Return the verdict on the group that is furthest over its limit, or nearest to it."""
        selection, measured = self._selection, comparison.measurement

        def base(group: Group) -> int:
            return comparison.bases.get(group.labels, 0)

        def limit(group: Group) -> int:
            return base(group) + self._bound.allowed_over(base(group))

        groups = sorted(
            measured.groups, key=lambda group: (limit(group) - group.value, -group.value)
        )
        if broken := [group for group in groups if group.value > limit(group)]:
            worst = broken[0]
            arch = worst.labels[0] if measured.each == [ARCH] and not self._reading.each else None
            scope = f", for {arch}" if arch else groups_clause(measured, broken)
            message = _failure_message(self._bound, worst, base(worst)) + scope
            verdict = selection.verdict("failed", message + self._unity_hint(changes))
            if grown := [change for change in changes.templates(arch) if change.new > change.old]:
                self._add_templates(verdict, changes, grown, with_host=not arch)
            elif host_items := self._host_items_behind(changes, worst.value - base(worst)):
                add_contributors(verdict, selection.table, measured, broken, None, base)
                verdict.contributors += first_of(host_items[:_MOST_TEMPLATES], len(host_items))
                verdict.bodies = []
            else:
                add_contributors(verdict, selection.table, measured, broken, limit(worst), base)
            verdict.acceptable = self._reference.can_be_accepted
            growth = worst.value - base(worst)
            if growth <= changes.noise and not _has_symbol(
                self._host_items_behind(changes, growth)
            ):
                cause = "no code has changed, but the file holds source paths"
                _add_cause_outside_code(verdict, cause)
        elif measured.unknown:
            return selection.verdict("unknown", f"could not tell {self._name}: {measured.unknown}")
        else:
            message = f"the growth of {self._name} is within the budget"
            verdict = selection.verdict("passed", message)
        if groups:
            verdict.value, verdict.limit = groups[0].value, limit(groups[0])
        return verdict

    def _add_new_archs(self, verdict: Verdict, changes: BaselineChanges) -> None:
        """Name the new architectures in a failure, and list what each adds to a total."""
        archs = changes.new_archs
        cause = f"{join_first(archs, _MOST_ARCHS)} {'is' if len(archs) == 1 else 'are'} new"
        if not changes.has_old_build:
            verdict.message += "; the target is new"
            return
        old_archs = archs_of(changes.old_build)
        if gone := [arch for arch in old_archs if arch not in self._reading.archs]:
            cause += f", in place of {join_first(gone, _MOST_ARCHS)}"
        _add_cause_outside_code(verdict, cause)
        if not self._reading.each and self._reading.is_summed:
            added = sorted(changes.totals_of(archs).items(), key=lambda item: -item[1])
            listed = [Contributor({ARCH.name: arch}, size, 0) for arch, size in added[:_MOST_ARCHS]]
            verdict.contributors, verdict.bodies = first_of(listed, len(added)), []

    def _add_templates(
        self,
        verdict: Verdict,
        changes: BaselineChanges,
        grown: Sequence[TemplateChange],
        with_host: bool,
    ) -> None:
        """Give a failure the templates that grew most as its contributors."""
        listed = [
            Contributor(_template_labels(change.name, changes), change.new, change.old)
            for change in grown[:_MOST_TEMPLATES]
        ]
        unnamed = next((change for change in grown if change.name == NO_TEMPLATE), None)
        if unnamed and with_host and self._reading.needs_host_summary:
            self._add_host_items(verdict, changes, listed, len(grown), unnamed)
        else:
            verdict.contributors = first_of(listed, len(grown))
        table, names = self._selection.table, {change.name for change in grown}
        rows = TEMPLATE.labels(table).where(lambda label: shortened(label) in names)
        verdict.bodies = table.bodies_in(self._reading.measurement.rows & rows).tolist()

    def _add_host_items(
        self,
        verdict: Verdict,
        changes: BaselineChanges,
        templates: list[Contributor],
        count: int,
        unnamed: TemplateChange,
    ) -> None:
        """List the host symbols that grew among the first `templates` of `count`.

        They take the place of the bytes outside any function, if they explain most of those.
        """
        from cudabloat.verbs.check.gate.host_growth import host_growth

        grown, largest = host_growth(changes, self._old_reading)
        if 2 * sum(map(growth_of, grown)) >= unnamed.new - unnamed.old:
            templates = [item for item in templates if item.labels[TEMPLATE.name] != NO_TEMPLATE]
            count -= 1
        listed = sorted([*templates, *grown], key=growth_of, reverse=True)[:_MOST_TEMPLATES]
        verdict.contributors = first_of(listed, count + len(grown))
        if largest:
            verdict.message += "; the earlier host symbols are not known, so the largest are listed"
            verdict.contributors += largest[:_MOST_TEMPLATES]

    def _host_items_behind(self, changes: BaselineChanges, growth: int) -> list[Contributor]:
        """List the host symbols that grew, if they explain most of a group's growth."""
        if not self._reading.needs_host_summary:
            return []
        from cudabloat.verbs.check.gate.host_growth import host_growth

        grown = host_growth(changes, self._old_reading).grown
        return grown if 2 * sum(map(growth_of, grown)) >= growth else []

    def _unity_hint(self, changes: BaselineChanges) -> str:
        return unity_hint(changes.names) if SOURCE in self._reading.each else ""

    def _slack(self, whole: Comparison, changes: BaselineChanges) -> str | None:
        """Describe a saving over the allowance, which later growth could use up unnoticed."""
        if not self._reference.is_baseline or changes.old_build != self._reading.build:
            return None
        pairs = [
            (group.value, whole.bases.get(group.labels, 0)) for group in whole.measurement.groups
        ]
        pairs += ((0, figure) for figure in changes.gone().values())

        def spare(pair: tuple[int, int]) -> int:
            value, base = pair
            return base - value - max(self._bound.allowed_over(base), changes.noise)

        loosest = max(pairs, key=spare, default=(0, 0))
        if spare(loosest) <= 0:
            return None
        now, before = format_pair(*loosest, self._reading.metric.unit, self._bound.size_unit)
        return f"{self._name} is {now} of a baseline of {before}, so accept it to keep the saving"

    def _for_other_toolkit(self, verdict: Verdict, comparison: Comparison, cuda: str) -> Verdict:
        """Turn a verdict against another toolkit's baseline into `unknown`, with its figures.

        The difference is the compiler's doing, but whoever accepts it should see what it costs.
        """
        cause = f"the baseline is for CUDA {cuda}; against that, {verdict.message}"
        unknown = self._unknown(cause, is_acceptable=True)
        unknown.contributors, unknown.bodies = verdict.contributors, verdict.bodies
        if verdict.status == "passed" and not self._reading.each and comparison.measurement.groups:
            group = comparison.measurement.groups[0]
            base = comparison.bases.get(group.labels, 0)
            shown = format_pair(base, group.value, self._bound.metric.unit, self._bound.size_unit)
            unknown.message += f" ({' -> '.join(shown)})"
        return unknown


def _has_symbol(host_items: list[Contributor]) -> bool:
    """Tell whether some are host functions or variables. A label in brackets is neither."""
    names = (item.labels.get(HOST_TEMPLATE.name) for item in host_items)
    return any(name and not (name.startswith("(") and name.endswith(")")) for name in names)


def _add_cause_outside_code(verdict: Verdict, cause: str) -> None:
    """Name a cause of growth that may lie with the machine, and not with a change of the code.

    In the mode `maintainer`, such growth does not stop the build.
    """
    verdict.message += f"; {cause}"
    if verdict.mode == "maintainer":
        verdict.status = "unknown"


def _template_labels(template: str, changes: BaselineChanges) -> dict[str, str]:
    """Label a template with the sources that instantiate it, as it may be from any library."""
    sources = changes.sources_of(template) if template != NO_TEMPLATE else []
    where = {SOURCE.name: join_first(sources, _MOST_SOURCES)} if sources else {}
    return {TEMPLATE.name: template, **where}


def _failure_message(bound: Growth, worst: Group, base: int) -> str:
    unit, size_unit, allowance = bound.metric.unit, bound.size_unit, bound.allowance
    before, now = format_pair(base, worst.value, unit, size_unit)
    change = format_change(worst.value - base, unit, size_unit)
    percent = f", {worst.value / base - 1:+.1%}" if base else ""
    allowed = (
        f"{float(allowance * 100):g}%"
        if isinstance(allowance, Fraction)
        else format_amount(allowance, unit, size_unit)
    )
    return (
        f"{bound.metric.name} grew from {before} to {'' if worst.is_known else 'at least '}{now} "
        f"({change}{percent}), over the growth budget of {allowed}"
    )
