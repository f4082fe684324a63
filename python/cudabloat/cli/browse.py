"""Write one HTML page for a build tree, and open it."""

import argparse
import os
import sys
from pathlib import Path

from cudabloat.cli.options import reading, running, writing
from cudabloat.errors import Exit
from cudabloat.files import printable

_PAGE = "cudabloat.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    running.add_traces(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help=f"default: {_PAGE}, in the input if that is a folder",
    )
    parser.add_argument("--no-open", action="store_true", help="only write the page")


def run(options: argparse.Namespace) -> int:
    from cudabloat.table.rows import Table

    inputs = reading.read_inputs(options.inputs, options)
    table = Table([artifact for _, artifact in inputs])
    running.join([table], options)
    report = writing.report_of(inputs, table, None, options)

    first, *others = options.inputs
    options.output = options.output or Path(first if first.is_dir() and not others else "", _PAGE)
    writing.emit(report.to_html(), options)
    print(printable(str(options.output)))
    if not options.no_open and _has_desktop():
        import webbrowser

        webbrowser.open(options.output.resolve().as_uri())
    return reading.report_damage(inputs) or Exit.FINE


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser, which cannot show the page."""
    wanted = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or any(map(os.environ.get, wanted))
