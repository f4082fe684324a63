"""List the kernels that are shipped, but that no traced workload launched."""

import argparse

from cudabloat.cli.options import reading, running, selecting, writing
from cudabloat.errors import CudaBloatError, Exit
from cudabloat.program import complain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    running.add_traces(parser)
    running.add_command(parser)
    reading.add_cache(parser)
    selecting.add_grouping(parser)
    writing.add_output(parser)


def run(options: argparse.Namespace) -> int:
    from cudabloat.analysis.launched import join_traces
    from cudabloat.render import data
    from cudabloat.render.unused import CAVEAT, shares, unused_page
    from cudabloat.runtime.nsys import record_trace
    from cudabloat.table.dimensions import KERNEL, LAUNCHED, SOURCE, TEMPLATE
    from cudabloat.table.metrics import METRICS
    from cudabloat.table.query import query, select
    from cudabloat.table.rows import Table

    if not options.trace and options.command is None:
        raise CudaBloatError("give some traces with --trace, or a command after --")
    selecting.resolve_grouping(options)
    inputs = reading.read_inputs(options.inputs, options)
    if status := reading.report_damage(inputs):
        return status
    traces = running.read_traces(options)
    if options.command is not None:
        traces.append(record_trace(running.workload(options), options.cached))
    table = Table([artifact for _, artifact in inputs])
    join_traces([table], traces)

    rows = select(table, options.where)
    parts, metrics = (
        shares(table, rows, traces),
        options.show or [METRICS["file_size"], METRICS["kernels"]],
    )
    if options.format == "html":
        report = writing.report_of(inputs, table, rows, options)
        report.group(options.by or [LAUNCHED, TEMPLATE], options.show)
        text = report.to_html()
    elif options.format in ("csv", "json"):
        by, names = options.by or [KERNEL], [metric.name for metric in metrics]
        tree = data.prune(query(table, parts["never launched"], by, metrics), options.top)
        sizes = {
            name.replace(" ", "_"): int(table.file_size[mask].sum()) for name, mask in parts.items()
        }
        document = {**data.tree_document(tree, by, names), "device_size": sizes, "note": CAVEAT}
        text = (
            data.to_json(document) if options.format == "json" else data.tree_csv(tree, by, names)
        )
        complain("note", CAVEAT)
    else:
        groupings = [options.by] if options.by else [[TEMPLATE], [SOURCE]]
        page = unused_page(
            table, parts, traces, groupings, metrics, writing.top(options), options.full_names
        )
        text = writing.render_page(page, options)
    writing.emit(text, options)
    return Exit.FINE
