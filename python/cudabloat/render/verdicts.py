"""Verdicts and errors as compiler diagnostics. No rich here: a build should not wait for it."""

from collections.abc import Container, Iterator, Sequence
from itertools import chain, repeat, zip_longest
from typing import TYPE_CHECKING

from cudabloat.arch import arch_order
from cudabloat.errors import Exit
from cudabloat.files import printable
from cudabloat.model import Artifact, Contributor, Verdict
from cudabloat.names import short_name
from cudabloat.render.sheets import figure
from cudabloat.table.dimensions import ARCH
from cudabloat.table.metrics import METRICS
from cudabloat.table.query import query
from cudabloat.table.rows import Table
from cudabloat.units import Unit, format_amount, format_change, plural

if TYPE_CHECKING:
    from cudabloat.budgets.record import Budget

_LONGEST_NAME = 160
_MOST_ARCHS = 4


def summary_line(
    table: Table, previous: Artifact | None = None, shared_places: Container[str] = ()
) -> str:
    """The one line for the one artifact of `table`, with its change since `previous`.

    The budgets at `shared_places` cover other targets too, whose size they may be made for.
    """
    artifact = table.artifacts[0]
    count = query(table, None, [], [METRICS["kernels"]])
    kernels, before = figure(count, METRICS["kernels"]), previous or artifact
    size = _size(artifact.file_size, before.file_size)
    device = _size(artifact.device_size, before.device_size)
    archs = sorted(ARCH.labels(table).present(), key=arch_order)
    facts = [size, f"device {device}" if artifact.device_size else "no device code"]
    if archs:
        built_for = " ".join(archs) if len(archs) <= _MOST_ARCHS else f"{len(archs)} architectures"
        facts.append(f"{kernels} kernel{'s' * (kernels != '1')} for {built_for}")
    judged = [v for v in artifact.verdicts if v.status not in ("skipped", "unmatched")]
    if judged:
        met = sum(verdict.status == "passed" for verdict in judged)
        facts.append(f"{f'{met} of ' * (met < len(judged))}{plural(len(judged), 'budget')} met")
    loose = [f"{v.slack} ({v.place})" for v in judged if v.slack and v.place not in shared_places]
    slack = f"; too loose: {', '.join(loose)}" if loose else ""
    return printable(f"cudabloat: {artifact.target}: {', '.join(facts)}{slack}")


def _size(size: int, before: int) -> str:
    change = f" ({format_change(size - before, 'bytes')})" if size != before else ""
    return format_amount(size, "bytes") + change


def diagnostics(
    target: str,
    verdicts: Sequence[Verdict],
    budgets: Sequence["Budget"],
    manifest: str | None,
    accept: str,
) -> Iterator[str]:
    """The lines for the verdicts that are not passes. `accept` is the command for a baseline."""
    # The bounds of one budget may all lack the same baseline.
    for verdict in {(v.place, v.message, repr(v.contributors)): v for v in verdicts}.values():
        if verdict.status == "skipped":
            yield printable(f"{verdict.place}: note: {target}: budget skipped: {verdict.message}")
        elif verdict.status in ("failed", "unknown"):
            severity = "error" if _is_fatal(verdict, budgets) else "warning"
            reason = f" ({verdict.reason})" if verdict.reason else ""
            yield printable(f"{verdict.place}: {severity}: {target}: {verdict.message}{reason}")
            yield from _contributor_lines(verdict)
            if verdict.acceptable:
                yield printable(f"    to accept this build as the baseline: {accept}")
            if manifest:
                yield printable(f"    manifest: {manifest}")


def exit_status(verdicts: Sequence[Verdict], budgets: Sequence["Budget"]) -> Exit:
    fatal = {verdict.status for verdict in verdicts if _is_fatal(verdict, budgets)}
    if "failed" in fatal:
        return Exit.OVER_BUDGET
    return Exit.COULD_NOT_TELL if "unknown" in fatal else Exit.FINE


def _is_fatal(verdict: Verdict, budgets: Sequence["Budget"]) -> bool:
    return any(budget.place == verdict.place and budget.mode == "error" for budget in budgets)


def _contributor_lines(verdict: Verdict) -> Iterator[str]:
    rows = [contributor_labels(contributor) for contributor in verdict.contributors]
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    amounts = [contributor_amount(contributor, verdict) for contributor in verdict.contributors]
    for row, amount in zip(rows, amounts):
        cells = (cell.ljust(width) for cell, width in zip(chain(row, repeat("")), widths))
        yield f"    {'  '.join(cells)}  {amount.rjust(max(map(len, amounts)))}".rstrip()


def unit_of(verdict: Verdict) -> Unit:
    return METRICS[verdict.metric].unit if verdict.metric in METRICS else "count"


def contributor_amount(contributor: Contributor, verdict: Verdict) -> str:
    amounts, unit = (contributor.baseline, contributor.value), unit_of(verdict)
    return " -> ".join(format_amount(amount, unit) for amount in amounts if amount is not None)


def contributor_labels(contributor: Contributor) -> list[str]:
    labels = dict(contributor.labels)
    if "kernel" in labels:
        name = short_name(labels["kernel"])
        labels["kernel"] = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."
    if labels.keys() == {"kind", "part"}:
        return [f"({labels['kind']} {labels['part']})"]
    return list(map(printable, labels.values())) or ["(no source)"]
