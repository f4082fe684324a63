"""Folds the findings that have one cause, so that a person reads each cause once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from cudabloat.base.arch import arch_order
from cudabloat.library.table import bodies
from cudabloat.library.table.rows import Table
from cudabloat.sass.lint.rules import RULES
from cudabloat.verbs.lint.result import Finding, FoldedFindings, worst_first


def fold(table: Table, findings: Sequence[Finding]) -> list[FoldedFindings]:
    """Fold by line, or else by template. The causes in the deepest loops come first."""
    templates = table.cached(bodies.templates)
    groups: dict[Hashable, list[Finding]] = defaultdict(list)
    for finding in worst_first(findings):
        place = finding.place if RULES[finding.rule].has_cause_in_line else None
        groups[finding.rule, finding.message, place or templates[finding.body]].append(finding)
    folded = [
        FoldedFindings(
            worst=group[0],
            kernels=len({finding.kernel for finding in group}),
            lines=len({finding.line for finding in group}),
            archs=tuple(sorted({finding.arch for finding in group}, key=arch_order)),
            count=sum(len(finding.offsets) for finding in group),
        )
        for group in groups.values()
    ]
    return sorted(folded, key=lambda item: (-item.worst.loop_depth, -item.count))
