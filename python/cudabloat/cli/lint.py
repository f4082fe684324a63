"""Find performance cliffs in the SASS, each with its line, its cost and its cure."""

import argparse

from cudabloat.base.program import print_diagnostic
from cudabloat.cli.options import reading, selecting, values, writing
from cudabloat.output import formats


class Options(reading.Inputs, selecting.Where, writing.Output):
    offered = formats.FOR_VERDICTS
    rules: list[str] | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    parser.add_argument(
        "--rules",
        type=values.names,
        action="extend",
        metavar="RULES",
        help="such as fp64,div64, or default,occupancy, or all",
    )
    selecting.add_where(parser)
    reading.add_cache(parser)
    writing.add_output(parser, Options.offered)


def run(options: Options) -> int:
    from cudabloat.library.table.bodies import short_labels
    from cudabloat.library.table.query import parse_filter
    from cudabloat.sass.lint.rules import chosen_rules
    from cudabloat.verbs.lint import api
    from cudabloat.verbs.lint.places import places_of
    from cudabloat.verbs.lint.view import LintView

    # A misspelt name is refused before a large input is read.
    rules = [rule.name for rule in chosen_rules(options.rules or ["default"])]
    parse_filter(options.patterns)
    library = reading.read(options.inputs, options)
    selecting.require_archs(options, library.table)
    result = api.lint(
        library,
        rules=rules,
        kernel=options.kernel,
        where=options.patterns,
        jobs=options.jobs,
        on_compile=lambda source: print_diagnostic(
            "note", f"compiling {source} again with line info"
        ),
    )
    is_sarif = writing.chosen_form(options) == "sarif"
    places = places_of(library.table, result.findings) if is_sarif else []
    view = LintView(result, library.origin, library.table.cached(short_labels), places)
    writing.write(view, options)
    return result.status
