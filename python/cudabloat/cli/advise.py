"""List what would make a file smaller, or what a GPU gets from it."""

import argparse
from collections.abc import Sequence
from dataclasses import astuple, fields

from cudabloat.cli.options import reading, values, writing
from cudabloat.errors import Exit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    parser.add_argument(
        "--gpu",
        type=values.names,
        action="extend",
        metavar="GPUS",
        help="instead, tell what GPUs such as sm_89 get for each kernel",
    )
    writing.add_output(parser)


def run(options: argparse.Namespace) -> int:
    from cudabloat.advice.record import Advice
    from cudabloat.advice.rules import advise
    from cudabloat.analysis.coverage import coverage
    from cudabloat.arch import gpu_number
    from cudabloat.render.advice import advice_page, coverage_page
    from cudabloat.table.rows import Table

    gpus = list(map(gpu_number, options.gpu or ()))
    inputs = reading.read_inputs(options.inputs, options)
    if status := reading.report_damage(inputs):
        return status
    table = Table([artifact for _, artifact in inputs])
    rows: Sequence[Sequence[str | int | None]]
    if gpus:
        by_gpu = {gpu: coverage(table, gpu) for gpu in gpus}
        page = coverage_page(by_gpu, writing.top(options), options.full_names)
        header = ["gpu", "target", "kernel", "coverage", "arch"]
        rows = [
            (f"sm_{gpu}", *item) for gpu, found in by_gpu.items() for item in found[: options.top]
        ]
    else:
        found = advise(inputs, options.jobs)
        page = advice_page(found, table.artifacts, options.top)
        header, rows = (
            [field.name for field in fields(Advice)],
            list(map(astuple, found[: options.top])),
        )
    if options.format == "html":
        report = writing.report_of(inputs, table, None, options, page)
        report.start["view"] = "advice"
        text = report.to_html()
    else:
        text = writing.render_rows(header, rows, options) or writing.render_page(page, options)
    writing.emit(text, options)
    return Exit.FINE
