"""The ratchet: bounds on how far a figure may rise above its baseline."""

from collections.abc import Iterator
from fractions import Fraction

from cudabloat.arch import arch_order
from cudabloat.budgets.baseline.changes import Changes, Comparison
from cudabloat.budgets.baseline.reading import NO_TEMPLATE, Reading, shortened
from cudabloat.budgets.baseline.reference import NoReference, Reference
from cudabloat.budgets.contributors import blame, first_of, rows_of, scope_of
from cudabloat.budgets.evidence import judged_by_upper_bound, judged_in
from cudabloat.budgets.limits import LOOSE_FACTOR
from cudabloat.budgets.record import Growth
from cudabloat.budgets.selection import Group, Selection
from cudabloat.errors import BaselineError
from cudabloat.model import Contributor, Verdict
from cudabloat.table.dimensions import ARCH, SOURCE, TEMPLATE
from cudabloat.units import format_amount, format_change, format_pair, plural, some

_MOST_PARTS, _MOST_SOURCES = 5, 2


def judge(
    selection: Selection, bound: Growth, reference: Reference, needs_baseline: bool
) -> Iterator[Verdict]:
    """A target that `needs_baseline` is not passed over for the lack of one."""
    for verdict in _Judge(Reading(selection, bound), reference).verdicts(needs_baseline):
        if verdict.status != "skipped":
            verdict.bound, verdict.metric = "growth", bound.metric.name
        yield verdict


class _Judge:
    def __init__(self, reading: Reading, reference: Reference) -> None:
        self._reading, self._reference = reading, reference
        self._selection, self._bound, self._name = (
            reading.selection,
            reading.bound,
            reading.metric.name,
        )

    def verdicts(self, needs_baseline: bool) -> list[Verdict]:
        selection, found = self._selection, self._reading.found
        judged = judged_by_upper_bound(selection, found, allows_none=not self._bound.allowance)
        if not judged.amount and not found.unknown:
            return [selection.idle_verdict("growth", self._name, judged.unit)]
        try:
            figures, other_toolkit = self._reference.before(self._reading)
        except NoReference as missing:
            return [self._untold(str(missing))] if needs_baseline else []
        except BaselineError as error:
            # Where this does not stop the build, the other bounds must still be judged.
            if selection.budget.mode == "error":
                raise
            return [selection.verdict("unknown", f"could not tell the growth: {error}")]

        changes = Changes(self._reading, figures)
        comparisons = list(changes.comparisons())
        bounded = [self._bounded(comparison) for comparison in comparisons]
        notes = list(self._left_out(changes))
        if new := len(comparisons[0].found.groups) - len(bounded[0].found.groups):
            unbounded = f"a percentage of {self._name} does not bound {plural(new, 'new group')}"
            if not bounded[0].found.groups:
                return [self._unbounded(f"{unbounded}, and there is no other")]
            until = ", until the baseline is accepted again"
            notes.append(selection.verdict("skipped", unbounded + until * self._can_be_accepted))
        if new or changes.new_archs:
            rows = rows_of(selection.table, bounded[-1].found, bounded[-1].found.groups)
            judged = judged_in(selection.table, found.metric, rows)

        verdicts = [self._compare(comparison, changes) for comparison in bounded]
        verdict = min(verdicts, key=lambda one: ("failed", "unknown", "passed").index(one.status))
        verdict.judged, verdict.judged_unit = judged
        if other_toolkit:
            return [self._for_other_toolkit(verdict, bounded[0], other_toolkit)]
        return [*notes, verdict] if judged.amount or verdict.status != "passed" else notes

    @property
    def _can_be_accepted(self) -> bool:
        return self._reference.can_be_accepted

    def _untold(self, cause: str) -> Verdict:
        verdict = self._selection.verdict("unknown", f"could not tell the growth: {cause}")
        verdict.acceptable = self._can_be_accepted
        return verdict

    def _unbounded(self, cause: str) -> Verdict:
        """Against another build, nothing could be done about what is new."""
        return (
            self._untold(cause)
            if self._can_be_accepted
            else self._selection.verdict("skipped", cause)
        )

    def _left_out(self, changes: Changes) -> Iterator[Verdict]:
        holder = "baseline" if self._can_be_accepted else "other build"
        if archs := " ".join(sorted(changes.new_archs, key=arch_order)):
            yield self._unbounded(f"the {holder} has no figures for {archs}")
        elif changes.lacks_host_bytes:
            yield self._unbounded(f"the {holder}'s host bytes are for more architectures")

    def _bounded(self, comparison: Comparison) -> Comparison:
        """An amount bounds a new group from zero, and a percentage does not bound it."""
        if not isinstance(self._bound.allowance, Fraction):
            return comparison
        groups = [group for group in comparison.found.groups if group.labels in comparison.bases]
        return comparison._replace(found=comparison.found._replace(groups=groups))

    def _compare(self, comparison: Comparison, changes: Changes) -> Verdict:
        selection, allowance, found = self._selection, self._bound.allowance, comparison.found

        def base(group: Group) -> int:
            return comparison.bases.get(group.labels, 0)

        def limit(group: Group) -> int:
            if isinstance(allowance, Fraction):
                return base(group) + int(base(group) * allowance)
            return base(group) + allowance

        groups = sorted(found.groups, key=lambda group: (limit(group) - group.value, -group.value))
        if broken := [group for group in groups if group.value > limit(group)]:
            message = _failure(self._bound, broken[0], base(broken[0]))
            is_of_one_arch = found.each == [ARCH] and not self._reading.each
            scope = f", for {broken[0].labels[0]}" if is_of_one_arch else scope_of(found, broken)
            verdict = selection.verdict("failed", message + scope)
            archs = [str(broken[0].labels[0])] if is_of_one_arch else []
            if not self._blame_parts(verdict, changes, archs):
                blame(verdict, selection.table, found, broken, limit(broken[0]), base)
            verdict.acceptable = self._can_be_accepted
            if broken[0].value - base(broken[0]) <= changes.noise:
                verdict.message += "; no code has changed, but line info holds the folder's path"
                verdict.status = "unknown" if verdict.mode == "maintainer" else "failed"
        elif found.unknown:
            return selection.verdict("unknown", f"could not tell {self._name}: {found.unknown}")
        else:
            verdict = selection.verdict(
                "passed", f"the growth of {self._name} is within the budget"
            )
            now, before = sum(group.value for group in groups), comparison.total_before
            if now * LOOSE_FACTOR < before and self._can_be_accepted:
                shown = (format_amount(amount, found.metric.unit) for amount in (now, before))
                verdict.slack = "{} is {} of a baseline of {}".format(self._name, *shown)
        if groups:
            verdict.value, verdict.limit = groups[0].value, limit(groups[0])
        return verdict

    def _blame_parts(self, verdict: Verdict, changes: Changes, archs: list[str]) -> bool:
        """Name the templates that grew most, and tell whether the baseline shows any."""
        grown = [part for part in changes.parts(archs) if part.new > part.old]
        listed = [
            Contributor(_labels(part.name, changes), part.new, part.old)
            for part in grown[:_MOST_PARTS]
        ]
        verdict.contributors = first_of(listed, len(grown))
        table, names = self._selection.table, {part.name for part in grown}
        rows = TEMPLATE.labels(table).where(lambda label: shortened(label) in names)
        verdict.bodies = table.bodies_in(self._reading.found.rows & rows).tolist()
        return bool(grown)

    def _for_other_toolkit(self, verdict: Verdict, comparison: Comparison, cuda: str) -> Verdict:
        """Another compiler is no change to the code, but whoever accepts it should see its cost."""
        untold = self._untold(f"the baseline is for CUDA {cuda}; against that, {verdict.message}")
        untold.contributors, untold.bodies = verdict.contributors, verdict.bodies
        if verdict.status == "passed" and not self._reading.each and comparison.found.groups:
            group = comparison.found.groups[0]
            shown = format_pair(
                comparison.bases.get(group.labels, 0), group.value, self._bound.metric.unit
            )
            untold.message += f" ({' -> '.join(shown)})"
        return untold


def _labels(template: str, changes: Changes) -> dict[str, str]:
    """A library's template says little without the source that has brought it in."""
    sources = changes.sources_of(template) if template != NO_TEMPLATE else []
    where = {SOURCE.name: some(sources, _MOST_SOURCES)} if sources else {}
    return {TEMPLATE.name: template, **where}


def _failure(bound: Growth, worst: Group, base: int) -> str:
    unit, allowance = bound.metric.unit, bound.allowance
    before, now = format_pair(base, worst.value, unit)
    percent = f", {worst.value / base - 1:+.1%}" if base else ""
    allowed = (
        f"{float(allowance * 100):g}%"
        if isinstance(allowance, Fraction)
        else format_amount(allowance, unit)
    )
    return (
        f"{bound.metric.name} grew from {before} to {'' if worst.is_known else 'at least '}{now} "
        f"({format_change(worst.value - base, unit)}{percent}), over the growth budget of {allowed}"
    )
