"""Runs lint rules on some rows of a table, and turns their occurrences into findings by line.

Code that a rule cannot check, such as PTX, is listed as unlinted, so that it never passes as clean.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import InputError
from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import join_first
from cudabloat.binary.cubin.line_table import Frame
from cudabloat.library.table import bodies
from cudabloat.library.table.calls import reachable
from cudabloat.library.table.code import Code, code_of
from cudabloat.library.table.dimensions import KIND, LINE
from cudabloat.library.table.rows import Mask, Table
from cudabloat.library.table.unknowns import opaque_rows
from cudabloat.sass.lint.rules import Rule
from cudabloat.verbs.lint.result import Finding, LintResult, Unlinted

if TYPE_CHECKING:
    from cudabloat.sass.lint.function import Cause, Occurrence

_MOST_LINES = 4


def lint_rows(
    table: Table,
    rows: Mask,
    rules: Sequence[Rule],
    jobs: int | None = None,
    copies: Mapping[int, tuple[Code, int]] | None = None,
) -> LintResult:
    """Lint the functions among `rows`. Identical copies of a function give one finding.

    `copies` has, by identity, the same code elsewhere, for a function that lacks lines or a binary.
    """
    # A check that has no lint budget should not wait for the import of the rules.
    from cudabloat.library.table.occurrences import occurrences, sass_functions

    functions = sass_functions(table, rows)
    names, identities = table.cached(bodies.kernels), table.cached(bodies.identities)
    selected_lines = set(LINE.labels(table).present(rows)) if table.is_divided else None
    findings: list[Finding] = []
    linted: set[str | None] = set()
    applied: set[Rule] = set()
    reported: set[tuple[Rule, int]] = set()
    unchecked: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for (rule, body), outcome in occurrences(table, functions, rules, jobs).items():
        code, copy = (copies or {}).get(int(identities[body]), (code_of(table), body))
        if outcome.unknown and code is not code_of(table):
            outcome = occurrences(code.table, [copy], [rule], jobs)[rule, copy]
        if outcome.unknown:
            unchecked[outcome.unknown][rule.name].add(names[body] or "")
            continue
        linted.add(names[body])
        applied.add(rule)
        if outcome.items and (key := (rule, int(identities[body]))) not in reported:
            reported.add(key)
            lines = _Lines(code, copy)
            selected = [
                occurrence
                for occurrence in outcome.items
                if selected_lines is None
                or selected_lines & {*map(lines.label, (occurrence.offset, *occurrence.blamed))}
            ]
            findings += _findings_by_line(table, rule, body, selected, lines)

    rule_names = [rule.name for rule in rules]
    findings.sort(
        key=lambda finding: (
            rule_names.index(finding.rule),
            -finding.loop_depth,
            finding.kernel,
            arch_order(finding.arch),
        )
    )
    unlinted = [
        Unlinted(
            cause, tuple(kernels_by_rule), tuple(sorted(set().union(*kernels_by_rule.values())))
        )
        for cause, kernels_by_rule in unchecked.items()
    ]
    unlinted += _code_without_sass(table, rows, functions, tuple(rule_names))
    idle_rules = [rule.name for rule in rules if rule not in applied]
    return LintResult(rule_names, findings, unlinted, len(linted), idle_rules)


def rows_hiding_kernels(table: Table) -> Mask:
    """Select the images whose kernels cannot be read, unless their fatbin has a readable image."""
    readable = {id(extent.fatbin) for extent in table.extents if extent.contents}
    is_alone = table.select_by_extent(lambda extent: id(extent.fatbin) not in readable)
    return is_alone & (table.cached(opaque_rows).codes > 0)


class _Lines:
    """The source lines of one function's instructions."""

    def __init__(self, code: Code, body: int) -> None:
        self._names, self._index = code.frame_names(body), None
        # A manifest without its binary is enough for the rules on occupancy, but has no lines.
        with suppress(InputError):
            self._index = code.line_index(body) if code.has_lines(body) else None

    def frame(self, offset: int) -> Frame | None:
        return self._index.at(offset).frame if self._index else None

    def label(self, offset: int) -> str | None:
        frame = self.frame(offset)
        return frame and self._names.label(frame)


def _findings_by_line(
    table: Table, rule: Rule, body: int, items: "Sequence[Occurrence]", lines: _Lines
) -> Iterator[Finding]:
    """Yield a finding for each cause at each source line of one function."""
    groups: dict[tuple[str | None, Cause | None], list[Occurrence]] = defaultdict(list)
    for occurrence in items:
        groups[lines.label(occurrence.shown_at), occurrence.cause].append(occurrence)
    for (line, cause), group in groups.items():
        cure = (cause and cause.cure) or rule.cure
        blamed = dict.fromkeys(map(lines.label, group[0].blamed))
        if others := [label for label in blamed if label and label != line]:
            cure += f" There are more at {join_first(others, _MOST_LINES)}."
        frame = lines.frame(group[0].shown_at)
        yield Finding(
            rule=rule.name,
            kernel=table.cached(bodies.distinct_names)[body] or "",
            arch=table.cached(bodies.archs)[body] or "",
            line=line,
            source=table.cached(bodies.sources)[body],
            offsets=tuple(occurrence.offset for occurrence in group),
            message=cause.message if cause else rule.summary,
            cost=rule.cost,
            cure=cure,
            body=body,
            loop_depth=max(occurrence.loop_depth for occurrence in group),
            place=frame and f"{frame.file}:{frame.line}",
        )


def _code_without_sass(
    table: Table, rows: Mask, functions: Sequence[int], rules: tuple[str, ...]
) -> Iterator[Unlinted]:
    """Yield the kernels that are only PTX, the unreadable images and the missing callees."""
    names = table.cached(bodies.kernels)
    in_ptx = table.bodies_in(rows & KIND.labels(table).equal("ptx"))
    kernels = in_ptx[table.cached(bodies.roles).equal("kernel")[in_ptx]]
    only_ptx = set(names.take(kernels).present()) - {names[body] for body in functions}
    if only_ptx:
        yield Unlinted("PTX has no SASS until it is compiled", rules, tuple(sorted(only_ptx)))

    for cause in table.cached(opaque_rows).present(rows & rows_hiding_kernels(table)):
        yield Unlinted(cause, rules, ())

    reaches = table.cached(reachable)
    callers = [body for body in functions if body in reaches and reaches[body].missing]
    if callers:
        callee = reaches[callers[0]].missing[0]
        cause = f"it calls {ShortLabels([callee])[callee]}, which is not in its file"
        yield Unlinted(cause, rules, tuple(sorted({names[body] or "" for body in callers})))
