"""Runs lint rules on some rows of a table, and turns their occurrences into findings by line.

Code that a rule cannot check, such as PTX, is listed as unlinted, so that it never passes as clean.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import InputError
from cudabloat.base.names import short_name
from cudabloat.library.table import bodies
from cudabloat.library.table.calls import reachable
from cudabloat.library.table.code import code_of
from cudabloat.library.table.dimensions import KIND, LINE
from cudabloat.library.table.rows import Mask, Table
from cudabloat.library.table.unknowns import opaque_rows
from cudabloat.sass.lint.rules import Rule
from cudabloat.verbs.lint.result import Finding, LintResult, Unlinted


def lint_rows(
    table: Table, rows: Mask, rules: Sequence[Rule], jobs: int | None = None
) -> LintResult:
    """Lint the functions among `rows`. Identical copies of a function give one finding."""
    # A check that has no lint budget should not wait for the import of the rules.
    from cudabloat.library.table.occurrences import occurrences, sass_functions

    functions = sass_functions(table, rows)
    names, identities = table.cached(bodies.kernels), table.cached(bodies.identities)
    findings: list[Finding] = []
    linted: set[str | None] = set()
    applied: set[Rule] = set()
    reported: set[tuple[Rule, int]] = set()
    unchecked: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for (rule, body), outcome in occurrences(table, functions, rules, jobs).items():
        if outcome.unknown:
            unchecked[outcome.unknown][rule.name].add(names[body] or "")
            continue
        linted.add(names[body])
        applied.add(rule)
        if outcome.offsets and (key := (rule, int(identities[body]))) not in reported:
            reported.add(key)
            findings += _findings_by_line(table, rule, body, outcome.offsets, outcome.detail)
    if table.is_divided:
        selected_lines = set(LINE.labels(table).present(rows))
        findings = [finding for finding in findings if finding.line in selected_lines]

    rule_names = [rule.name for rule in rules]
    findings.sort(
        key=lambda finding: (
            rule_names.index(finding.rule),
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


def _findings_by_line(
    table: Table, rule: Rule, body: int, offsets: Sequence[int], detail: str | None
) -> Iterator[Finding]:
    """Yield a finding for each source line at which a rule occurs in one function."""
    try:
        lines = code_of(table).line_labels(body, offsets)
    except InputError:
        # A manifest without its binary is enough for the rules on occupancy, but has no lines.
        lines = [None] * len(offsets)
    offsets_by_line = defaultdict(list)
    for offset, line in zip(offsets, lines):
        offsets_by_line[line].append(offset)
    for line, offsets_of_line in offsets_by_line.items():
        yield Finding(
            rule=rule.name,
            kernel=table.cached(bodies.distinct_names)[body] or "",
            arch=table.cached(bodies.archs)[body] or "",
            line=line,
            source=table.cached(bodies.sources)[body],
            offsets=tuple(offsets_of_line),
            message=detail or rule.summary,
            cost=rule.cost,
            cure=rule.cure,
            body=body,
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
        cause = f"it calls {short_name(reaches[callers[0]].missing[0])}, which is not in its file"
        yield Unlinted(cause, rules, tuple(sorted({names[body] or "" for body in callers})))
