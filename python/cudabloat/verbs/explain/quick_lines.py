"""Explains kernels from the line info at hand, for a failed budget and for the HTML page.

Neither has been asked for lines, so nothing is compiled, and the work is bounded however many
kernels there are.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from cudabloat.base.errors import CudaBloatError, InputError
from cudabloat.binary.model import Verdict
from cudabloat.library.library import Library
from cudabloat.library.locating import Located, Locator
from cudabloat.library.table import bodies
from cudabloat.library.table.code import Code
from cudabloat.library.table.dimensions import LINE, OF_HOST, PART, VARIABLE
from cudabloat.library.table.metrics import METRICS, Metric
from cudabloat.library.table.rows import Mask
from cudabloat.sass.lint.rules import Rule
from cudabloat.verbs.explain import choosing
from cudabloat.verbs.explain.describing import describe
from cudabloat.verbs.explain.result import (
    ExplainedFailure,
    ExplainedKernel,
    FailedKernel,
    SourceLine,
    WorstLines,
)
from cudabloat.verbs.lint.findings import lint_rows

_MOST_LINES = 3
# After the worst line, one is named only if it has this share of the kernel's figure.
_LEAST_SHARE = 0.15
_OUTSIDE_FUNCTIONS = {by.name for by in (*OF_HOST, PART, VARIABLE)}
_MOST_KERNELS = 300
_MOST_DEBUG_BYTES = 32 * 1024**2
_MOST_CODE_BYTES = 8 * 1024**2


def explain_failure(library: Library, verdict: Verdict) -> ExplainedFailure:
    """Rank the kernels behind a failure in a library of one file, and the lines of the worst.

    This never raises, as nothing that goes wrong here may replace the verdict.
    """
    try:
        return _explain_failure(library, verdict)
    except Exception as error:
        cause = error.message if isinstance(error, CudaBloatError) else repr(error)
        return ExplainedFailure(verdict, error=cause)


def tallied_metric(failed: Metric) -> Metric | None:
    """Return the metric by which lines are ranked where `failed` is over its budget, if any."""
    if failed.counts_instructions:
        return failed
    # Spills are the only part of the stack whose instructions are marked.
    if failed.counts_spills or failed.with_callees == "deepest chain":
        return METRICS["spills"]
    includes_code = failed.rollup == "sum" and "sass" in failed.kinds and "code" in failed.parts
    if includes_code and not failed.depends_on_other_images and not failed.lint_rule:
        return METRICS["code_size"]
    return None


def kernels_with_lines(library: Library, rows: Mask) -> list[tuple[ExplainedKernel, list[int]]]:
    """Describe the worst functions among `rows` that have line info, without their callees.

    Each comes with all the bodies that have its code, in whichever target they lie.
    """
    if not (worst := _worst_within_bounds(library, rows)):
        return []
    identities: list[int] = library.table.cached(bodies.identities).tolist()
    copies = defaultdict(list)
    for body in library.table.bodies_in(rows).tolist():
        copies[identities[body]].append(body)
    kernels, locator = [], Locator(library)
    # The page of a damaged file shows what it can.
    with suppress(InputError):
        # In the order of the bodies, each image is decoded only once.
        for chosen in sorted(worst):
            alike = copies[identities[chosen]]
            # One target's file may be gone, while another still has the same code.
            for body in filter(library.code.has_lines, alike):
                kernel = describe(library.code, body, locator.locate([body]))
                if kernel.lines and kernel.same_code:
                    kernels.append((kernel, alike))
                    break
    return kernels


def _explain_failure(library: Library, verdict: Verdict) -> ExplainedFailure:
    failed = choosing.metric_of(verdict)
    metric = failed and (failed if failed.lint_rule else tallied_metric(failed))
    if not metric or _is_mostly_outside_functions(verdict):
        return ExplainedFailure(verdict)
    if not (ranked := _ranked_bodies(library, verdict)):
        return ExplainedFailure(verdict)
    # A failed cap on lint findings lists their lines itself.
    if (
        any(LINE.name in contributor.labels for contributor in verdict.contributors)
        and metric.lint_rule
    ):
        return ExplainedFailure(verdict)
    names, templates, archs = map(
        library.table.cached, (bodies.kernels, bodies.templates, bodies.archs)
    )
    target_build = library.input.target_build
    worst_lines, spilling = _worst_lines(library, ranked[0], metric, verdict), None
    if metric.counts_spills and not library.code.has_lines(ranked[0]):
        spilling = describe(library.code, ranked[0], Locator(library).locate(ranked[:1]))
    return ExplainedFailure(
        verdict,
        [
            FailedKernel(names[body] or "", templates[body] or "", archs[body] or "")
            for body in ranked
        ],
        worst_lines,
        spilling=spilling,
        build_folder=target_build.build_folder if target_build else None,
        is_in_manifest=any(
            recorded.status == "failed" and recorded.bodies == verdict.bodies
            for recorded in library.artifact.verdicts
        ),
    )


def _is_mostly_outside_functions(verdict: Verdict) -> bool:
    """Tell whether the listed functions have too small a share in a failure to lead to them."""
    in_functions = elsewhere = 0
    for contributor in verdict.contributors:
        amount = (contributor.value or 0) - (contributor.baseline or 0)
        if contributor.labels.keys() & _OUTSIDE_FUNCTIONS:
            elsewhere = max(elsewhere, amount)
        else:
            in_functions += amount
    return bool(elsewhere) and in_functions < elsewhere * _LEAST_SHARE


def _ranked_bodies(library: Library, verdict: Verdict) -> list[int]:
    """List the functions behind a failure. The kernel that its message lists first is first."""
    ranked = choosing.behind(verdict, library.artifact, library.table)
    labels = (contributor.labels for contributor in verdict.contributors)
    first = next((label["kernel"] for label in labels if "kernel" in label), None)
    names = library.table.cached(bodies.kernels)
    return sorted(ranked, key=lambda body: names[body] != first)


def _worst_lines(
    library: Library, body: int, metric: Metric, verdict: Verdict
) -> WorstLines | None:
    code = library.code
    if not code.has_lines(body) or _debug_bytes(code, body) > _MOST_DEBUG_BYTES:
        return None
    located = Locator(library).locate([body])
    counted = [metric] if metric.counts_instructions else []
    kernel = describe(code, body, located, counted, loops=metric.counts_spills)
    if not kernel.lines_from or not kernel.same_code:
        return None

    quantity: Literal["spills", "code", "instructions"]
    if metric.lint_rule:
        amounts = _findings_on(kernel.lines, located[body], metric.lint_rule)
        quantity, total = "instructions", sum(amounts)
    elif metric.counts_instructions:
        amounts = [line.counts[metric.name] for line in kernel.lines]
        quantity, total = "instructions", sum(amounts)
    elif metric.counts_spills:
        amounts = [line.spills or 0 for line in kernel.lines]
        quantity, total = "spills", kernel.spills or 0
    else:
        amounts = [line.code_size for line in kernel.lines]
        quantity, total = "code", kernel.code_size
    ranked = [(line, amount) for line, amount in zip(kernel.lines, amounts) if amount]
    ranked.sort(key=lambda pair: -pair[1])
    large = [(line, amount) for line, amount in ranked if amount >= total * _LEAST_SHARE]
    is_only_kernel = len(verdict.bodies) == 1
    return WorstLines(
        kernel=kernel,
        short_name=library.table.cached(bodies.short_labels)[kernel.name],
        quantity=quantity,
        opcode=metric.pattern.text if metric.pattern else metric.mnemonic or metric.name,
        lines=large[:_MOST_LINES] or ranked[:1],
        total=total,
        is_failed_figure=is_only_kernel and (verdict.metric, verdict.value) == (metric.name, total),
    )


def _findings_on(lines: Sequence[SourceLine], located: Located, rule: Rule) -> list[int]:
    """Count a lint rule's occurrences on each of a function's lines."""
    assert located.copy
    table, body = located.copy.code.table, located.copy.body
    counts = Counter[str | None]()
    for finding in lint_rows(table, table.body == body, [rule]).findings:
        counts[finding.line] += len(finding.offsets)
    return [counts.pop(line.label, 0) for line in lines]


def _worst_within_bounds(library: Library, rows: Mask) -> list[int]:
    """Choose the worst functions with line info, while their code and line tables stay small.

    Those behind a failure come first.
    """
    table, code = library.table, library.code
    has_lines = table.of_extents(
        lambda extent: bool(extent.contents and extent.contents.debug_info)
    )
    if not has_lines.any():
        return []
    functions = choosing.worst_first(table, table.bodies_in(rows & (has_lines[table.extent] > 0)))
    identities = table.cached(bodies.identities)
    failures = (behind for _, behind in choosing.failures_of(library))
    failed = choosing.interleave(table, failures)
    ranks = {identities[body]: rank for rank, body in enumerate(failed)}
    functions.sort(key=lambda body: ranks.get(identities[body], len(ranks)))
    chosen, images, debug_bytes, code_bytes = [], set(), 0, 0
    for body in functions:
        image = int(table.extent_of_body[body])
        more_debug_bytes = 0 if image in images else _debug_bytes(code, body)
        code_fits = code_bytes + code.sizes[body] <= _MOST_CODE_BYTES
        if code_fits and debug_bytes + more_debug_bytes <= _MOST_DEBUG_BYTES:
            chosen.append(body)
            images.add(image)
            debug_bytes += more_debug_bytes
            code_bytes += code.sizes[body]
        if len(chosen) == _MOST_KERNELS:
            break
    return chosen


def _debug_bytes(code: Code, body: int) -> int:
    """Return the bytes of debug and line info in a function's image."""
    contents = code.extent(body).contents
    return contents.common.get("debug", 0) if contents else 0
