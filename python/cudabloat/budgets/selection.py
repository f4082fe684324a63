"""What a budget selects in one artifact, and why it may not apply."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from cudabloat.budgets.record import Budget
from cudabloat.model import Artifact, Status, Verdict
from cudabloat.names import short_name
from cudabloat.patterns import matches_one_of
from cudabloat.table.dimensions import ARCH, KERNEL, KIND, LAUNCHED, PART, ROLE, SOURCE, Dimension
from cudabloat.table.metrics import Metric
from cudabloat.table.query import nearest_label, query, select
from cudabloat.table.rows import Mask, Table

Facts = Mapping[str, str | None]
"""What `when` is tested against, and `in_build` where no trace can be given."""

WHOLE_SELECTION = ""
"""Among unmatched patterns: each matches something, but together they select nothing."""


class Group(NamedTuple):
    labels: tuple[str | None, ...]
    value: int
    is_known: bool
    """Otherwise `value` is the least that it can be."""


class Measurement(NamedTuple):
    metric: Metric
    rows: Mask
    each: Sequence[Dimension]
    groups: list[Group]
    """The largest first. Without `each`, the selection is the one group."""
    unknown: str | None


def facts_of(artifact: Artifact) -> dict[str, str | None]:
    build, toolkits = artifact.build, artifact.toolkits
    cuda = build.cuda if build and build.cuda else toolkits[-1] if toolkits else None
    return {"config": build.config if build else None, "cuda": cuda}


class Selection:
    def __init__(self, table: Table, budget: Budget) -> None:
        self.table, self.budget = table, budget

    @cached_property
    def rows(self) -> Mask:
        rows = select(self.table, self.budget.where)
        return rows & ~select(self.table, self.budget.exclude) if self.budget.exclude else rows

    @cached_property
    def kernel_rows(self) -> Mask:
        return self.rows & ROLE.labels(self.table).equal("kernel")

    def measure(self, metric: Metric, each: Sequence[Dimension], rows: Mask) -> Measurement:
        if each and metric.needs_sass:
            rows = rows & KIND.labels(self.table).equal("sass")
        # `require` tells copies apart by their sources, and must not lose those that name none.
        for by in (by for by in each if by is not SOURCE or by in self.budget.each):
            rows = rows & by.applies(self.table)
        total = query(self.table, rows, each, [metric])
        groups = [
            Group(labels, node.known(metric.name), metric.name not in node.unknown)
            for labels, node in (total.leaves() if each else [((), total)])
        ]
        groups.sort(key=lambda group: -group.value)
        unknown = total.unknown.get(metric.name)
        cause = unknown.cause if unknown else self._uncompiled if metric.needs_sass else None
        return Measurement(metric, rows, each, groups, cause)

    def obstacle(self, facts: Facts) -> Verdict | None:
        """The verdict on a budget that is skipped here, or cannot be judged."""
        return (
            self._condition(facts)
            or self._untraced(facts)
            or self._damage()
            or self._missing_arch()
        )

    def verdict(self, status: Status, message: str, patterns: Sequence[str] = ()) -> Verdict:
        budget = self.budget
        verdict = Verdict(budget.place, status, message, reason=budget.reason, patterns=[*patterns])
        verdict.scope = budget.scope(budget.each) or None
        return verdict

    def _condition(self, facts: Facts) -> Verdict | None:
        for name, patterns in self.budget.when.items():
            fact = facts[name]
            if fact is not None and not any(matches_one_of(patterns, s) for s in _spellings(fact)):
                wanted = " or ".join(pattern.text for pattern in patterns)
                return self.verdict(
                    "skipped", f"it is for {name} {wanted}, and this is {fact or 'none'}"
                )
        for name in self.budget.when:
            # Without device code there is no toolkit, and nothing that depends on one.
            if facts[name] is None and name == "cuda" and not self.table.artifacts[0].contents:
                return self.verdict("skipped", "it depends on cuda, and there is no device code")
            if facts[name] is None:
                return self.verdict(
                    "unknown",
                    f"could not tell if it applies: the file does not record its {name}; "
                    f"pass --when {name}=VALUE",
                )
        return None

    def _untraced(self, facts: Facts) -> Verdict | None:
        budget = self.budget
        if self.table.launched or LAUNCHED not in (*budget.where, *budget.exclude, *budget.each):
            return None
        if facts.get("in_build"):
            return self.verdict("skipped", "it depends on launches, and is for check --trace")
        return self.verdict("unknown", "could not tell what was launched; pass --trace FILE")

    def _damage(self) -> Verdict | None:
        incomplete = self.table.artifacts[0].problems
        return (
            self.verdict("unknown", "could not tell: the file is damaged") if incomplete else None
        )

    def _missing_arch(self) -> Verdict | None:
        patterns = self.budget.where.get(ARCH, [])
        if patterns and not any(p.matches_any(ARCH.labels(self.table).names) for p in patterns):
            wanted = " or ".join(pattern.text for pattern in patterns)
            return self.verdict("skipped", f"there is no code for {wanted}")
        return None

    def unmatched(self) -> Iterator[Verdict]:
        named = self.budget.named
        nothing = not self.rows.any()
        found = False
        for by in named:
            labels = by.labels(self.table).present()
            for pattern in self.budget.where[by]:
                if not pattern.matches_any(labels):
                    found = True
                    message = f"the {by.name} '{pattern.text}' matches nothing"
                    patterns = [f"{by.name}={pattern.text}", *[WHOLE_SELECTION] * nothing]
                    yield self.verdict(
                        "unmatched", message + nearest_label(pattern.text, labels), patterns
                    )
        requires = any(bound.kind == "require" for bound in self.budget.bounds)
        if requires and not nothing and not self._only_lto():
            nothing = not self.kernel_rows.any()
        if nothing and (named or requires) and not (found and not self.rows.any()):
            what = "kernel" if requires else "code"
            yield self.verdict("unmatched", f"this budget selects no {what}", [WHOLE_SELECTION])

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
        kernels = self.kernel_rows
        compiled = set(names.present(kernels & kinds.equal("sass")))
        without = [name for name in names.present(kernels) if name not in compiled]
        if not without:
            return None
        return (
            f"{short_name(without[0])} has only PTX, which the driver compiles; "
            'leave it out with where = { kind = "sass" }'
        )


def _spellings(fact: str) -> list[str]:
    """The version 13.0.88 is also 13.0 and 13; a cubin's 13.0 may be any 13.0.x."""
    parts = fact.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)] + [f"{fact}."]
