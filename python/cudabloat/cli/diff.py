"""Show what grew, and whose code changed, from OLD to NEW."""

import argparse
from pathlib import Path

from cudabloat.cli.options import reading, selecting, writing
from cudabloat.errors import CudaBloatError, Exit
from cudabloat.render import formats


class Options(reading.Reading, selecting.Grouping, writing.Output):
    offered = formats.FOR_LIBRARIES
    old: Path
    new: Path
    sass: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("old", "new"):
        parser.add_argument(name, type=Path, metavar=name.upper(), help=reading.INPUT_HELP)
    reading.add_reading(parser)
    selecting.add_grouping(parser)
    parser.add_argument("--sass", action="store_true", help="show the changed instructions")
    reading.add_cache(parser)
    writing.add_output(parser, Options.offered)


def run(options: Options) -> int:
    from cudabloat import api
    from cudabloat.render.changes import DiffView
    from cudabloat.render.code_changes import CodeDiffView

    selecting.parse_grouping(options)
    is_table = writing.chosen_format(options) in formats.FOR_TABLES
    if options.sass and (options.by or options.show or not is_table):
        raise CudaBloatError("--sass lists instructions, and takes no --by, --show or HTML")
    new = reading.read([options.new], options)
    old = reading.read_past(options.old, options, new)
    diff = api.diff(old, new, by=options.by, where=options.patterns, metrics=options.show)
    if options.sass:
        writing.write(CodeDiffView(diff, options.jobs), options)
    else:
        writing.write(DiffView(diff, reading.advisor(options)), options)
    return Exit.FINE
