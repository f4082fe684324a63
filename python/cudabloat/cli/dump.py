"""Write the SASS and PTX of kernels to a folder, or print those of one kernel."""

import argparse
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.base.errors import CudaBloatError, Exit, QueryError
from cudabloat.base.program import print_diagnostic, print_line, write_stdout
from cudabloat.base.units import format_amount, plural
from cudabloat.cli.options import reading, selecting, writing

if TYPE_CHECKING:
    from cudabloat.verbs.dump.api import Dump

_WARNING_SIZE = 100 * 1024**2
_MOST_CANDIDATES = 10


class Options(reading.Inputs, selecting.Filters, writing.Output):
    cubins: bool
    cfg: str | None
    lines: bool
    encodings: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="the folder to write")
    selecting.add_where(parser)
    selecting.add_filters(parser)
    parser.add_argument("--cubins", action="store_true", help="also write the cubins")
    parser.add_argument(
        "--cfg", choices=("mermaid", "dot"), help="also write each control-flow graph"
    )
    parser.add_argument("--lines", action="store_true", help="show source lines; needs -lineinfo")
    parser.add_argument("--encodings", action="store_true", help="show each instruction's bits")
    reading.add_cache(parser)
    writing.add_color(parser)


def run(options: Options) -> int:
    from cudabloat.library.table.query import parse_filter
    from cudabloat.verbs.dump.api import Dump, DumpExtras

    if options.cubins and not options.output:
        raise CudaBloatError("--cubins needs a folder; name one with -o")
    parse_filter(options.patterns)
    library = reading.read(options.inputs, options)
    library.refuse_damage()
    _, rows = selecting.filtered_rows(library.table, options)
    extras = DumpExtras(options.cubins, options.cfg, options.lines, options.encodings)
    dump = Dump(library.code, rows, extras, options.jobs)
    if not dump.functions:
        chosen = (
            " that the filters select" if options.where or options.filter or options.kernel else ""
        )
        raise QueryError(f"{options.inputs[0]}: there is no SASS or PTX{chosen}")
    if options.output:
        _write(dump, options.output, [item.path for item in library.inputs])
    else:
        _print(dump, options)
    return Exit.FINE


def _write(dump: "Dump", folder: Path, inputs: list[Path]) -> None:
    """Write a dump to a folder. Warn first if it is huge, and refuse it if it cannot fit."""
    from cudabloat.verbs.dump.folder import write_folder

    functions = plural(len({function.kernel for function in dump.functions}), "function")
    if (needed := dump.estimated_size) > _WARNING_SIZE:
        size = f"the dump of {functions} takes about {format_amount(needed, 'bytes')}"
        advice = "-k, --arch and --where select fewer"
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if needed > shutil.disk_usage(existing).free:
            raise CudaBloatError(f"{folder}: {size}, which is more than is free; {advice}")
        print_diagnostic("warning", f"{size}; {advice}")
    files = write_folder(dump, folder, inputs)
    for note in (*dump.notes_on_ptx(), *dump.notes_on_lines()):
        print_diagnostic("note", note)
    print_line(f"cudabloat: {functions} in {plural(files, 'file')} in {folder}")


def _print(dump: "Dump", options: Options) -> None:
    """Print the listings of one function, or its graph."""
    from cudabloat.output.listings import GRAPHS
    from cudabloat.output.terminal import highlight

    _expect_one_function(dump)
    if options.cfg:
        draw = GRAPHS[options.cfg].draw
        texts = [draw(listing, function.kernel) for function, listing, _ in dump.texts() if listing]
        if len(texts) != 1:
            raise QueryError("a graph is of the SASS for one architecture; choose it with --arch")
    else:
        has_color = writing.style_of(options).color
        texts = [highlight(text) if has_color else text for _, _, text in dump.texts()]
    write_stdout("\n".join(texts))
    for note in dump.notes_on_lines():
        print_diagnostic("note", note)


def _expect_one_function(dump: "Dump") -> None:
    from cudabloat.library.table.bodies import short_labels
    from cudabloat.library.table.dimensions import KERNEL
    from cudabloat.output.printout import display_labels

    names = sorted({function.kernel for function in dump.functions})
    if len(names) > 1:
        short = dump.code.table.cached(short_labels)
        lines = display_labels(KERNEL, names[:_MOST_CANDIDATES], False, short)
        head = f"{len(names):,} functions are selected; name a folder with -o, or one with -k"
        raise QueryError("\n    ".join([head, *lines, *["..."] * (len(names) > len(lines))]))
