"""Adds the arguments that choose a format, and writes a verb's result to a file or to stdout."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from cudabloat.base.errors import CudaBloatError
from cudabloat.base.files import write_atomically
from cudabloat.base.program import print_diagnostic, write_stdout
from cudabloat.cli.options.values import count
from cudabloat.output import formats
from cudabloat.output.view import Style, View

# These stand in for a table's rules, ellipses and sparklines in a terminal without Unicode.
_IN_ASCII = str.maketrans("─…▁▂▃▄▅▆▇█", "-~_.,-=+*#")


class Output:
    """The arguments of `add_output`. A verb that lacks one of them has its default."""

    offered: Sequence[str] = ("table",)
    format: str | None = None
    output: Path | None = None
    top: int | None = None
    full_names: bool = False
    no_color: bool = False


def add_format(parser: argparse.ArgumentParser, offered: Sequence[str]) -> None:
    parser.add_argument(
        "-f", "--format", choices=offered, help="default: by the suffix of --output, or else table"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write to a file")


def add_output(
    parser: argparse.ArgumentParser,
    offered: Sequence[str],
    top_help: str = "the N largest of each list",
) -> None:
    add_format(parser, offered)
    parser.add_argument("-n", "--top", type=count, metavar="N", help=top_help)
    parser.add_argument("--full-names", action="store_true", help="never shorten a name")
    add_color(parser)


def add_color(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-color", action="store_true", help="plain text; NO_COLOR does the same"
    )


def chosen_format(options: Output) -> str:
    """Name the format that `--format` asks for, or else the suffix of `--output`, or a table."""
    by_suffix = formats.format_of(options.output) if options.output else None
    return options.format or (by_suffix if by_suffix in options.offered else None) or "table"


def refuse_other_suffix(options: Output) -> None:
    """Refuse an `--output` whose suffix asks for a format that the verb does not have."""
    by_suffix = formats.format_of(options.output) if options.output else None
    has_choice = len(options.offered) > 1 and not options.format
    if has_choice and by_suffix and by_suffix not in options.offered:
        offered = ", ".join(options.offered)
        raise CudaBloatError(f"{options.output}: this verb writes no {by_suffix}, only {offered}")


def chosen_form(options: Output) -> formats.Form:
    """Name the form of a view that the chosen format reads."""
    return formats.FORMATS[chosen_format(options)].form


def style_of(options: Output) -> Style:
    is_terminal = sys.stdout.isatty() and not options.output
    has_color = is_terminal and not options.no_color and not os.environ.get("NO_COLOR")
    return Style(options.top, options.full_names, is_terminal, has_color)


def write(view: View, options: Output) -> None:
    """Write a view in the chosen format, to `--output` or to stdout."""
    chosen = chosen_format(options)
    text = formats.FORMATS[chosen].render(view, style_of(options))
    if options.output:
        write_atomically(options.output, text.encode(errors="backslashreplace"))
    elif chosen == "table":
        has_unicode = (sys.stdout.encoding or "utf").lower().startswith("utf")
        write_stdout(text if has_unicode else text.translate(_IN_ASCII))
    else:
        write_stdout(text, as_utf8=True)
    if chosen_form(options) == "rows":
        for caveat in view.caveats:
            print_diagnostic("note", caveat)
