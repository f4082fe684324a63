"""List what would make a file smaller, or what a GPU gets from it."""

import argparse
from collections.abc import Sequence
from dataclasses import astuple, fields

from cudabloat.cli import shared
from cudabloat.errors import Exit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_inputs(parser)
    parser.add_argument(
        "--gpu",
        type=shared.names,
        action="extend",
        metavar="GPUS",
        help="instead, tell what GPUs such as sm_89 get for each kernel",
    )
    shared.add_output(parser)


def run(options: argparse.Namespace) -> int:
    from cudabloat.advice.record import Advice
    from cudabloat.advice.rules import advise
    from cudabloat.arch import gpu_number
    from cudabloat.coverage import coverage
    from cudabloat.render.advice import advice_page, coverage_page
    from cudabloat.table import Table

    gpus = list(map(gpu_number, options.gpu or ()))
    inputs = shared.read_inputs(options.inputs, options)
    if status := shared.report_damage(inputs):
        return status
    table = Table([artifact for _, artifact in inputs])
    rows: Sequence[Sequence[str | int | None]]
    if gpus:
        by_gpu = {gpu: coverage(table, gpu) for gpu in gpus}
        top = shared.TREE_TOP if options.top is None else options.top
        page = coverage_page(by_gpu, top, options.full_names)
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
        from cudabloat.diff import Side
        from cudabloat.render.html.document import Report, to_html

        report = Report(shared.title_of(options.inputs), [Side.whole(table)], advice=page)
        report.start["view"] = "advice"
        shared.emit(to_html(report), options)
        return Exit.FINE
    shared.emit(_text(header, rows, options) or shared.render_page(page, options), options)
    return Exit.FINE


def _text(
    header: list[str], rows: Sequence[Sequence[str | int | None]], options: argparse.Namespace
) -> str | None:
    from cudabloat.render import data

    if options.format == "json":
        return data.to_json([dict(zip(header, row)) for row in rows])
    return data.to_csv(header, rows) if options.format == "csv" else None
