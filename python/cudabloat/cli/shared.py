"""The arguments and the plumbing that verbs have in common."""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.errors import Exit, QueryError
from cudabloat.files import write_atomically
from cudabloat.program import complain

if TYPE_CHECKING:
    from cudabloat.inputs import Input
    from cudabloat.model import Artifact
    from cudabloat.render.html.document import Report
    from cudabloat.render.sheets import Page
    from cudabloat.table import Mask, Table

INPUT_HELP = "a binary, wheel, manifest or folder"
_USUAL_TOP = 20


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j",
        "--jobs",
        type=positive,
        metavar="N",
        help="the most worker processes (default: CUDABLOAT_JOBS, or the cores up to 8)",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="say what was read, on stderr")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=INPUT_HELP)
    add_reading(parser)


def add_grouping(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        type=names,
        action="extend",
        default=[],
        metavar="DIMENSIONS",
        help="group, such as arch,template",
    )
    add_where(parser)
    parser.add_argument(
        "--show",
        type=names,
        action="extend",
        default=[],
        metavar="METRICS",
        help="such as file_size,registers,op.LDG",
    )


def add_where(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        type=assignment,
        action="append",
        default=[],
        metavar="DIMENSION=PATTERN",
        help="keep the rows that match, such as 'arch=sm_90*'; repeatable",
    )


def add_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-a", "--arch", help="the same as --where arch=ARCH, but it must exist")
    parser.add_argument(
        "-r",
        "--filter",
        metavar="REGEX",
        help="keep the functions whose name or symbol has a match, in any case",
    )


def filtered_rows(table: "Table", options: argparse.Namespace) -> "tuple[Mask, Mask]":
    """What `--where` and `--arch` select, and those of them that `--filter` leaves."""
    from cudabloat.arch import arch_order
    from cudabloat.dimensions import ARCH, KERNEL, SYMBOL
    from cudabloat.patterns import Pattern
    from cudabloat.query import select

    rows = select(table, options.where)
    if options.arch:
        of_arch = select(table, {ARCH: [Pattern(options.arch)]})
        if not of_arch.any():
            present = ", ".join(sorted(ARCH.labels(table).present(), key=arch_order)) or "none"
            raise QueryError(
                f"there is no code for '{options.arch}'; the architectures are {present}"
            )
        rows &= of_arch
    if not options.filter:
        return rows, rows
    matches = Pattern(f"re:{options.filter}", ignore_case=True).matches
    # cubloaty's names start with the return type.
    by_name = KERNEL.labels(table).where(lambda name: matches(name) or matches(f"void {name}"))
    return rows, rows & (by_name | SYMBOL.labels(table).where(matches))


def resolve_grouping(options: argparse.Namespace) -> None:
    """Turn names into dimensions and metrics: a misspelt one should not wait for a large input."""
    from cudabloat.dimensions import dimension
    from cudabloat.metrics import metric

    options.by = [dimension(name) for name in dict.fromkeys(options.by)]
    options.show = list(dict.fromkeys(map(metric, options.show)))
    resolve_where(options)


def resolve_where(options: argparse.Namespace) -> None:
    from cudabloat.query import parse_filter

    # Patterns for one dimension are alternatives.
    where = options.where
    options.where = parse_filter({name: [p for by, p in where if by == name] for name, _ in where})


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


def add_cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-cache", dest="cached", action="store_false", help="neither read nor write the cache"
    )


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value


def count(text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise argparse.ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    if not count(text):
        raise argparse.ArgumentTypeError("expected a number above 0")
    return int(text)


def read_inputs(
    paths: Sequence[Path], options: argparse.Namespace, previous: "Artifact | None" = None
) -> "list[Input]":
    from cudabloat.binary.scan import ScanOptions
    from cudabloat.inputs import open_inputs
    from cudabloat.render.progress import progress_bar

    with progress_bar() as progress:
        inputs = open_inputs(paths, ScanOptions(options.jobs, progress, previous))
    for path, artifact in inputs if options.verbose else ():
        images = sum(len(fatbin.images) for member in artifact.members for fatbin in member.fatbins)
        reused = len(artifact.contents.keys() & previous.contents.keys()) if previous else 0
        counts = f"{images:,} images, {len(artifact.contents):,} distinct, {reused:,} reused"
        complain("note", f"{path}: {artifact.format}, {counts}")
        for problem in artifact.problems[1:]:
            complain("note", f"{path}: {problem}")
    return inputs


def report_damage(inputs: "Sequence[Input]") -> Exit:
    damaged = [damage for item in inputs if (damage := item.damage)]
    for damage in damaged:
        complain("error", damage)
    return Exit.COULD_NOT_TELL if damaged else Exit.FINE


def top(options: argparse.Namespace) -> int:
    """For people, who need a limit where programs get every row."""
    return _USUAL_TOP if options.top is None else int(options.top)


def report_of(
    inputs: "Sequence[Input]",
    table: "Table",
    rows: "Mask | None",
    options: argparse.Namespace,
    advice: "Page | None" = None,
) -> "Report":
    """The HTML page for `inputs`."""
    from cudabloat.diff import Side
    from cudabloat.render.html.document import Report

    side = Side.whole(table) if rows is None else Side(table, rows)
    problems = [damage for item in inputs if (damage := item.damage)]
    title = ", ".join(
        path.resolve().name if path.is_dir() else path.name for path in options.inputs
    )
    return Report(title, [side], None, advice or advice_for(inputs, options), problems)


def render_rows(
    header: Sequence[str], rows: Iterable[Sequence[str | float | None]], options: argparse.Namespace
) -> str | None:
    """As CSV or JSON, if one of those is asked for."""
    from cudabloat.render import data

    if options.format == "json":
        return data.to_json([dict(zip(header, row)) for row in rows])
    return data.to_csv(header, rows) if options.format == "csv" else None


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


def has_color(options: argparse.Namespace) -> bool:
    is_terminal = sys.stdout.isatty() and not options.output
    return is_terminal and not options.no_color and not os.environ.get("NO_COLOR")


def compiler_folder(inputs: Sequence[Path]) -> Path | None:
    """That of the build tree in which the first input lies."""
    from cudabloat.build_tree import BuildTree

    first = inputs[0].absolute()
    trees = map(BuildTree, filter(BuildTree.is_at, (first, *first.parents)))
    return next((tree.compiler_folder for tree in trees), None)


def cmake_folder() -> Path:
    from importlib import resources

    # An editable install keeps the module apart from the Python sources.
    return Path(str(resources.files("cudabloat.cmake") / "CudaBloat.cmake")).parent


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
