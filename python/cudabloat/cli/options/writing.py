"""The result of a verb: its arguments, its format and its destination."""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.cli.options.values import count
from cudabloat.files import write_atomically

if TYPE_CHECKING:
    from cudabloat.inputs import Input
    from cudabloat.render.html.document import Report
    from cudabloat.render.sheets import Page
    from cudabloat.table.rows import Mask, Table

_USUAL_TOP = 20


def add_output(parser: argparse.ArgumentParser, has_page: bool = True) -> None:
    formats = ["table", "json", "csv", "markdown", *["html"] * has_page]
    parser.add_argument("-f", "--format", choices=formats, help="default: table")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write to a file")
    parser.add_argument("-n", "--top", type=count, metavar="N", help="the N largest of each list")
    parser.add_argument("--full-names", action="store_true", help="never shorten a name")
    add_color(parser)


def add_color(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-color", action="store_true", help="plain text; NO_COLOR does the same"
    )


def top(options: argparse.Namespace) -> int:
    """For people, who need a limit where programs get every row."""
    return _USUAL_TOP if options.top is None else int(options.top)


def has_color(options: argparse.Namespace) -> bool:
    is_terminal = sys.stdout.isatty() and not options.output
    return is_terminal and not options.no_color and not os.environ.get("NO_COLOR")


def render_rows(
    header: Sequence[str], rows: Iterable[Sequence[str | float | None]], options: argparse.Namespace
) -> str | None:
    """As CSV or JSON, if one of those is asked for."""
    from cudabloat.render import data

    if options.format == "json":
        return data.to_json([dict(zip(header, row)) for row in rows])
    return data.to_csv(header, rows) if options.format == "csv" else None


def render_page(
    page: "Page", options: argparse.Namespace, longest_markdown: int | None = None
) -> str:
    if options.format == "markdown":
        from cudabloat.render.markdown import to_markdown

        return to_markdown(page, longest_markdown)
    from cudabloat.render.terminal import to_terminal

    is_terminal = sys.stdout.isatty() and not options.output
    text = to_terminal(page, is_terminal, has_color(options), options.full_names)
    has_unicode = options.output or (sys.stdout.encoding or "utf").lower().startswith("utf")
    return text if has_unicode else text.replace("─", "-").replace("…", "~")


def report_of(
    inputs: "Sequence[Input]",
    table: "Table",
    rows: "Mask | None",
    options: argparse.Namespace,
    advice: "Page | None" = None,
) -> "Report":
    """The HTML page for `inputs`."""
    from cudabloat.analysis.diff import Side
    from cudabloat.render.html.document import Report

    side = Side.whole(table) if rows is None else Side(table, rows)
    problems = [damage for item in inputs if (damage := item.damage)]
    title = ", ".join(
        path.resolve().name if path.is_dir() else path.name for path in options.inputs
    )
    return Report(title, [side], None, advice or advice_for(inputs, options), problems)


def advice_for(inputs: "Sequence[Input]", options: argparse.Namespace) -> "Page":
    from cudabloat.advice.rules import advise
    from cudabloat.render.advice import advice_page

    whole = [item for item in inputs if not item.damage]
    return advice_page(advise(whole, options.jobs), [item.artifact for item in whole], None)


def emit(text: str, options: argparse.Namespace) -> None:
    if options.output:
        write_atomically(options.output, text.encode(errors="backslashreplace"))
    else:
        sys.stdout.write(text)
