"""Record a build for the current commit, or show a metric over the recorded commits."""

import argparse
from pathlib import Path

from cudabloat.base.errors import CudaBloatError, Exit
from cudabloat.base.program import print_diagnostic, print_line
from cudabloat.cli.options import reading, selecting, values, writing
from cudabloat.output import formats

_DEFAULT_LAST = 100


class Options(reading.InputOptions, selecting.Where, writing.Output):
    offered = formats.FOR_LIBRARIES
    commits: str | None
    last: int | None
    show: list[str]
    target: list[str]
    build: list[str]
    moves: int
    record: list[Path]
    label: str
    force: bool
    fetch: str | None
    push: str | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "commits",
        nargs="?",
        metavar="COMMITS",
        help="a commit with those before it, or a range such as v1.0..main (default: HEAD)",
    )
    parser.add_argument(
        "--last",
        type=values.positive,
        metavar="N",
        help=f"the newest N recorded commits (default: {_DEFAULT_LAST}, or all of a range)",
    )
    parser.add_argument(
        "--show",
        type=values.names,
        action="extend",
        default=[],
        metavar="METRICS",
        help="the first one ranks the moves (default: device_size)",
    )
    selecting.add_where(parser)
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        metavar="NAME",
        help="only these targets; with --record, it also names a single file",
    )
    parser.add_argument(
        "--build",
        type=values.names,
        action="extend",
        default=[],
        metavar="WORDS",
        help="only the builds with this label, configuration or toolkit, "
        "such as Release,13.0 or label=arm",
    )
    parser.add_argument(
        "--moves",
        type=values.count,
        default=5,
        metavar="N",
        help="explain the N largest changes (default: 5)",
    )
    parser.add_argument(
        "--record",
        nargs="+",
        type=Path,
        action="extend",
        default=[],
        metavar="INPUT",
        help="store the inputs as what the commit of their sources builds",
    )
    parser.add_argument(
        "--label",
        default="",
        metavar="NAME",
        help="for --record: what a manifest cannot tell about the build, such as its system",
    )
    parser.add_argument(
        "--force",
        action="store_true",
        help="record although tracked files are modified, or the build is out of date",
    )
    for name, text in (
        ("--fetch", "first merge a remote's records into ours"),
        ("--push", "at the end, merge our records into a remote's"),
    ):
        parser.add_argument(
            name, nargs="?", const="origin", metavar="REMOTE", help=f"{text} (default: origin)"
        )
    reading.add_reading(parser)
    reading.add_cache(parser)
    writing.add_output(parser, Options.offered)


def run(options: Options) -> int:
    from cudabloat.records import remote

    selections = options.kernel, options.patterns, options.build
    listing_options = options.commits, options.last, options.show, *selections
    wants_listing = any((*listing_options, options.format, options.output))
    if options.record and wants_listing:
        raise CudaBloatError("--record lists nothing; run `cudabloat history` afterwards")
    if not options.record and (options.label or options.force):
        raise CudaBloatError("--label and --force are for --record; --build selects by a label")
    if "" in (options.fetch, options.push):
        raise CudaBloatError("the name of the remote is empty")

    if options.fetch and not remote.fetch(options.fetch):
        print_diagnostic("note", "the remote has no records yet")
    if options.record:
        _record(options)
    if options.push and not remote.push(options.push):
        print_diagnostic("note", "there are no records to push")
    only_syncs = (options.fetch or options.push) and not (wants_listing or options.target)
    if not options.record and not only_syncs:
        _list(options)
    return Exit.FINE


def _record(options: Options) -> None:
    from cudabloat.records.git import short
    from cudabloat.verbs.history.recording import record

    library = reading.read(options.record, options)
    commit, variants, notes = record(library, options.target, options.label, options.force)
    for note in notes:
        print_diagnostic("note", note)
    for variant in variants:
        print_line(f"cudabloat: recorded {variant} for {short(commit)}")


def _list(options: Options) -> None:
    from cudabloat.verbs.history.api import history
    from cudabloat.verbs.history.view.series import HistoryView

    commits = options.commits or "HEAD"
    recorded = history(
        commits,
        last=options.last or (None if ".." in commits else _DEFAULT_LAST),
        metrics=options.show,
        kernel=options.kernel,
        where=options.patterns,
        target=options.target,
        build=options.build,
        cache=options.cached,
    )
    # CSV has no room for the moves, and each takes a diff.
    moves = [] if writing.chosen_form(options) == "rows" else recorded.moves(options.moves)
    writing.write(HistoryView(recorded, moves), options)
