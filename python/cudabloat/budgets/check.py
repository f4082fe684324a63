"""Applying budgets to one artifact. A budget is a query and a bound."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from cudabloat.budgets.contributors import contributors, labelled
from cudabloat.budgets.record import Bound, Budget
from cudabloat.dimensions import ARCH, DIGEST, KERNEL, KIND, PART, ROLE, SOURCE, Dimension
from cudabloat.errors import ConfigError, QueryError
from cudabloat.metrics import check_mnemonics
from cudabloat.model import Artifact, Contributor, Status, Verdict
from cudabloat.names import short_name
from cudabloat.patterns import matches_one_of
from cudabloat.query import Node, nearest_label, query, select
from cudabloat.table import Mask, Table
from cudabloat.units import format_amount, format_pair, plural

Facts = Mapping[str, str | None]
"""What `when` is tested against."""

_Group = tuple[tuple[str | None, ...], Node]
_WHOLE_SELECTION = ""
"""Among unmatched patterns: each matches something, but together they select nothing."""


def facts_of(artifact: Artifact) -> dict[str, str | None]:
    build, toolkits = artifact.build, artifact.toolkits
    cuda = build.cuda if build and build.cuda else toolkits[-1] if toolkits else None
    return {"config": build.config if build else None, "cuda": cuda}


def check(table: Table, budgets: Sequence[Budget], facts: Facts) -> list[Verdict]:
    """The verdicts on the one artifact of `table`."""
    target = table.artifacts[0].target
    active = (budget for budget in budgets if budget.mode != "off" and budget.covers(target))
    return [verdict for budget in active for verdict in _Check(table, budget).run(facts)]


def refuse_unmatched(budget: Budget, verdicts: Sequence[Sequence[Verdict]]) -> None:
    """Refuse a budget with a pattern that matched in none of the artifacts it was applied to."""
    applied = [[v for v in of_artifact if v.place == budget.place] for of_artifact in verdicts]
    applied = [own for own in applied if any(verdict.status != "skipped" for verdict in own)]
    unmatched = [[verdict for verdict in own if verdict.status == "unmatched"] for own in applied]
    if budget.optional or not unmatched:
        return
    everywhere = set.intersection(*({p for v in own for p in v.patterns} for own in unmatched))
    culprits = [v for own in unmatched for v in own if everywhere.intersection(v.patterns)]
    if culprits:
        # One that names a pattern, and better still a near miss, is the most help.
        best = max(culprits, key=lambda v: (any(v.patterns), "did you mean" in v.message))
        raise ConfigError(f"{best.message} (optional = true allows that)", budget.place)


class _Check:
    def __init__(self, table: Table, budget: Budget) -> None:
        self.table, self.budget = table, budget

    @cached_property
    def rows(self) -> Mask:
        rows = select(self.table, self.budget.where)
        return rows & ~select(self.table, self.budget.exclude) if self.budget.exclude else rows

    def run(self, facts: Facts) -> Iterator[Verdict]:
        try:
            check_mnemonics(self.table, [bound.metric for bound in self.budget.bounds])
        except QueryError as error:
            raise ConfigError(str(error), self.budget.place) from None
        if obstacle := self._condition(facts) or self._damage() or self._missing_arch():
            yield obstacle
            return
        unmatched = list(self._unmatched())
        yield from unmatched
        if not any(_WHOLE_SELECTION in verdict.patterns for verdict in unmatched):
            yield from map(self._bound, self.budget.bounds)

    def _verdict(self, status: Status, message: str, patterns: Sequence[str] = ()) -> Verdict:
        return Verdict(
            self.budget.place, status, message, reason=self.budget.reason, patterns=[*patterns]
        )

    def _condition(self, facts: Facts) -> Verdict | None:
        for name, patterns in self.budget.when.items():
            fact = facts[name]
            if fact is not None and not any(matches_one_of(patterns, s) for s in _spellings(fact)):
                wanted = " or ".join(pattern.text for pattern in patterns)
                return self._verdict(
                    "skipped", f"it is for {name} {wanted}, and this is {fact or 'none'}"
                )
        for name in self.budget.when:
            # Without device code there is no toolkit, and nothing that depends on one.
            if facts[name] is None and name == "cuda" and not self.table.artifacts[0].contents:
                return self._verdict("skipped", "it depends on cuda, and there is no device code")
            if facts[name] is None:
                return self._verdict(
                    "unknown",
                    f"could not tell if it applies: the file does not record its {name}; "
                    f"pass --when {name}=VALUE",
                )
        return None

    def _damage(self) -> Verdict | None:
        incomplete = self.table.artifacts[0].problems
        return (
            self._verdict("unknown", "could not tell: the file is damaged") if incomplete else None
        )

    def _missing_arch(self) -> Verdict | None:
        patterns = self.budget.where.get(ARCH, [])
        if patterns and not any(p.matches_any(ARCH.labels(self.table).names) for p in patterns):
            wanted = " or ".join(pattern.text for pattern in patterns)
            return self._verdict("skipped", f"there is no code for {wanted}")
        return None

    def _unmatched(self) -> Iterator[Verdict]:
        named = self.budget.named
        nothing = not self.rows.any()
        found = False
        for by in named:
            labels = by.labels(self.table).present()
            for pattern in self.budget.where[by]:
                if not pattern.matches_any(labels):
                    found = True
                    message = f"the {by.name} '{pattern.text}' matches nothing"
                    patterns = [f"{by.name}={pattern.text}", *[_WHOLE_SELECTION] * nothing]
                    yield self._verdict(
                        "unmatched", message + nearest_label(pattern.text, labels), patterns
                    )
        requires = any(bound.kind == "require" for bound in self.budget.bounds)
        if requires and not nothing and not self._only_lto():
            nothing = not (self.rows & ROLE.labels(self.table).equal("kernel")).any()
        if nothing and (named or requires) and not (found and not self.rows.any()):
            what = "kernel" if requires else "code"
            yield self._verdict("unmatched", f"this budget selects no {what}", [_WHOLE_SELECTION])

    def _bound(self, bound: Bound) -> Verdict:
        table, metric, rows, each = self.table, bound.metric, self.rows, self.budget.each
        if bound.kind == "require":
            # Two copies of one name may differ, and the one must not cover for the other.
            rows = rows & ROLE.labels(table).equal("kernel")
            each = [KERNEL, ARCH, SOURCE, DIGEST]
        if each and metric.needs_sass:
            rows = rows & KIND.labels(table).equal("sass")
        for by in each:
            rows = rows & by.applies(table)
        total = query(table, rows, each, [metric])
        groups = list(total.leaves()) if each else [((), total)]

        def value(group: _Group) -> int:
            return group[1].known(metric.name)

        groups.sort(key=value, reverse=bound.is_upper)
        if bound.is_upper:
            broken = [group for group in groups if value(group) > bound.limit]
        else:
            broken = [
                g for g in groups if value(g) < bound.limit and metric.name not in g[1].unknown
            ]
        unknown = total.unknown.get(metric.name)
        cause = unknown.cause if unknown else self._uncompiled if metric.needs_sass else None

        if broken and (bound.is_upper or not cause):
            verdict = self._verdict("failed", self._failure(bound, each, broken))
            verdict.value = value(broken[0])
            verdict.contributors = self._culprits(bound, rows, each, broken)
        elif cause:
            verdict = self._verdict("unknown", f"could not tell {metric.name}: {cause}")
        elif not groups and not bound.is_upper:
            verdict = self._verdict("unmatched", "this budget selects no code", [_WHOLE_SELECTION])
        else:
            verdict = self._verdict("passed", f"{metric.name} is within the budget")
            verdict.value = value(groups[0]) if groups else 0
        verdict.metric, verdict.limit = metric.name, bound.limit
        return verdict

    def _only_lto(self) -> bool:
        kinds = KIND.labels(self.table).present(
            self.rows & ~PART.labels(self.table).equal("prelink")
        )
        return "lto" in kinds and "sass" not in kinds

    @cached_property
    def _uncompiled(self) -> str | None:
        """Why selected code has no SASS to measure, if some has none."""
        if self._only_lto():
            return (
                'LTO-IR has no SASS until it is linked; leave it out with except = { kind = "lto" }'
            )
        names, kinds = KERNEL.labels(self.table), KIND.labels(self.table)
        kernels = self.rows & ROLE.labels(self.table).equal("kernel")
        without = np.setdiff1d(names.codes[kernels], names.codes[kernels & kinds.equal("sass")])
        if not len(without):
            return None
        return (
            f"{short_name(names.names[without[0]] or '')} has only PTX, which the driver compiles; "
            'leave it out with where = { kind = "sass" }'
        )

    def _failure(self, bound: Bound, each: list[Dimension], broken: list[_Group]) -> str:
        metric, (_, node) = bound.metric, broken[0]
        value, mnemonic = node.known(metric.name), metric.name.removeprefix("op.")
        if bound.kind == "require":
            count = len({labels[0] for labels, _ in broken})
            return f"{mnemonic} is required, but missing from {plural(count, 'kernel')}"
        if bound.kind == "forbid":
            times = sum(node.known(metric.name) for _, node in broken)
            return f"{mnemonic} is forbidden, but occurs {plural(times, 'time')}"
        shown, limit = format_pair(value, bound.limit, metric.unit)
        shown = f"at least {shown}" if metric.name in node.unknown else shown
        relation = "over the budget" if bound.is_upper else "under the minimum"
        by = f" by {format_amount(abs(value - bound.limit), metric.unit)}" if bound.limit else ""
        per = " and ".join(dimension.name for dimension in each)
        scope = f", for {plural(len(broken), 'group')} by {per}" if each else ""
        return f"{metric.name} {shown} is {relation} of {limit}{by}{scope}"

    def _culprits(
        self, bound: Bound, rows: Mask, each: list[Dimension], broken: list[_Group]
    ) -> list[Contributor]:
        metric = bound.metric
        groups = [
            labelled(each, labels, node.known(metric.name)) for labels, node in broken if labels
        ]
        if KERNEL in each or not bound.is_upper:
            return groups[:_MOST_GROUPS]
        # The worst group says where, and its largest items say why.
        for by, label in zip(each, broken[0][0]):
            rows = rows & by.labels(self.table).equal(label or "")
        return groups[:_MOST_GROUPS] + contributors(self.table, rows, metric, bound.limit)


_MOST_GROUPS = 10


def _spellings(fact: str) -> list[str]:
    """The version 13.0.88 is also 13.0 and 13; a cubin's 13.0 may be any 13.0.x."""
    parts = fact.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)] + [f"{fact}."]
