"""What was shipped and never launched."""

from collections.abc import Sequence

from cudabloat.analysis.launched import gpus_of, taken_places
from cudabloat.files import printable
from cudabloat.render.sheets import Page, Sheet, figure, tree_sheet, unknown_notes
from cudabloat.runtime.events import Trace
from cudabloat.table.dimensions import ARCH, KIND, LAUNCHED, PART, Dimension
from cudabloat.table.metrics import METRICS, Metric
from cudabloat.table.query import query
from cudabloat.table.rows import Mask, Table
from cudabloat.units import plural

CAVEAT = "This holds for these workloads only: other inputs, GPUs or settings may launch the rest."

_FIGURES = [METRICS["kernels"], METRICS["unpacked_size"], METRICS["file_size"]]


def shares(table: Table, rows: Mask, traces: Sequence[Trace]) -> dict[str, Mask]:
    """The device bytes of `rows`, in four parts."""
    launched, device = LAUNCHED.labels(table), rows & ~KIND.labels(table).equal("host")
    taken = taken_places(table, gpus_of(traces))[table.place]
    foreign = ARCH.applies(table) & ~taken & ~PART.labels(table).equal("prelink")
    return {
        "never launched": device & launched.equal("no"),
        "launched": device & launched.equal("yes"),
        "other architectures": device & foreign,
        "outside kernels": device & ~foreign & ~LAUNCHED.applies(table),
    }


def unused_page(
    table: Table,
    parts: dict[str, Mask],
    traces: Sequence[Trace],
    groupings: Sequence[Sequence[Dimension]],
    metrics: Sequence[Metric],
    top: int,
    full_names: bool,
) -> Page:
    totals = {name: query(table, rows, [], _FIGURES) for name, rows in parts.items()}
    whole = sum(node.known("file_size") for node in totals.values()) or 1
    summary = Sheet(["device code"], [*(metric.name for metric in _FIGURES), "share"])
    for name, node in totals.items():
        cells = [figure(node, metric) for metric in _FIGURES]
        summary.rows.append([name, *cells, f"{node.known('file_size') / whole:.1%}"])

    never, ran = (totals[name].known("kernels") for name in ("never launched", "launched"))
    gpus = " and ".join(f"sm_{number}" for number in gpus_of(traces))
    files = ", ".join(artifact.file for artifact in table.artifacts)
    heading = f"{files}: {never:,} of {plural(never + ran, 'kernel')} for {gpus} never launched"
    trees = [query(table, parts["never launched"], by, metrics) for by in groupings]
    sheets = [tree_sheet(tree, by, metrics, top, full_names) for tree, by in zip(trees, groupings)]
    for sheet in sheets:
        sheet.title = "Never launched"
    notes = [
        f"Code for other architectures is not what {gpus} loads, which says nothing about its use.",
        CAVEAT,
    ]
    return Page(
        [printable(f"{heading}, in {plural(len(traces), 'trace')}")],
        [summary, *(sheets if never else [])],
        [*unknown_notes(trees[0]), *notes],
    )
