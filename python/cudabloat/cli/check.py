"""Apply budgets outside a build, suggest some, or accept a baseline."""

import argparse
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.base.errors import ConfigError, Exit
from cudabloat.base.files import shell_command
from cudabloat.base.program import reader_may_leave, write_stdout
from cudabloat.cli.options import reading, running, values, writing
from cudabloat.output import formats

if TYPE_CHECKING:
    from cudabloat.library.library import Library
    from cudabloat.output.view import View
    from cudabloat.verbs.check.result import CheckResult


class Options(reading.Inputs, running.Traces, writing.Output):
    offered = formats.FOR_VERDICTS
    config: Path | None
    mode: str | None
    target: list[str]
    when: list[tuple[str, str]]
    against: Path | None
    compare: Path | None
    accept: bool
    force: bool
    suggest: bool
    headroom: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    running.add_traces(parser)
    parser.add_argument(
        "--config",
        type=Path,
        metavar="FILE",
        help="the TOML file (default: those that the build used, or else pyproject.toml)",
    )
    parser.add_argument(
        "--mode", choices=("error", "maintainer", "warn", "off"), help="override the file's mode"
    )
    parser.add_argument(
        "--target",
        action="append",
        default=[],
        metavar="NAME",
        help="check only these targets of a build, or check a file as this target",
    )
    parser.add_argument(
        "--when",
        type=values.assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="what a binary does not record, such as config=Release; it also picks a configuration",
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="INPUT",
        help="measure growth from this other build, in place of the baselines",
    )
    parser.add_argument(
        "--compare",
        type=Path,
        metavar="INPUT",
        help="for Markdown: show what has changed since this build (default: that of --against)",
    )
    parser.add_argument(
        "--accept", action="store_true", help="make the inputs the baseline of the growth budgets"
    )
    parser.add_argument(
        "--force", action="store_true", help="for --accept: take a build that is out of date too"
    )
    parser.add_argument(
        "--suggest", action="store_true", help="print budgets to start from, as TOML"
    )
    parser.add_argument(
        "--headroom",
        type=_percent,
        default=0.1,
        metavar="PERCENT",
        help="for --suggest (default: 10%%)",
    )
    writing.add_format(parser, Options.offered)


def _percent(text: str) -> float:
    """Parse a percentage, such as `10%` or `10`, as a fraction."""
    try:
        if math.isfinite(percent := float(text.removesuffix("%"))) and percent >= 0:
            return percent / 100
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a percentage, such as 10%, not {text!r}")


def run(options: Options) -> int:
    from cudabloat.records.revisions import of_main_branch
    from cudabloat.verbs.check import api
    from cudabloat.verbs.check.per_target import with_explained_failures
    from cudabloat.verbs.check.result import Commands
    from cudabloat.verbs.check.size_advice import advice_requests
    from cudabloat.verbs.check.view.diagnostics import DiagnosticContext, diagnostics, next_steps
    from cudabloat.verbs.check.view.formats import CheckView

    if options.accept and options.suggest:
        raise ConfigError("--accept and --suggest exclude each other")
    if options.force and not options.accept:
        raise ConfigError("--force is for --accept")
    is_comment = writing.chosen_format(options) == "markdown"
    if options.compare and not is_comment:
        raise ConfigError("--compare is for --format markdown")
    if options.accept or options.suggest:
        if options.format or options.output or options.against:
            raise ConfigError("--format, --output and --against are not for --accept or --suggest")
        library = reading.read(options.inputs, options)
        return (_accept if options.accept else _suggest)(library, options)

    library = reading.read(options.inputs, options, notes=False)
    result = api.check(
        library,
        config=options.config,
        mode=options.mode,
        target=options.target,
        when=dict(options.when),
        against=options.against,
        traces=options.trace,
    )
    view = _comment(library, result, options) if is_comment else CheckView(result)
    with reader_may_leave():
        writing.write(view, options)
    commands = Commands(
        ": ".join(_how_to_accept(options)),
        lambda: shell_command(*_same_command(options), "--against", of_main_branch()),
    )
    result, context = with_explained_failures(result), DiagnosticContext(Path.cwd(), commands)
    steps = next_steps(result, context, advice_requests(result))
    with reader_may_leave():
        for line in (*diagnostics(result, context), *steps):
            print(line, file=sys.stderr)
    return result.status


def _comment(library: "Library", result: "CheckResult", options: Options) -> "View":
    from cudabloat.verbs.check import api
    from cudabloat.verbs.check.view.comment import CommentView

    changes = None
    if base := options.compare or options.against:
        changes = api.changes(library, base, options.target, dict(options.when), options.jobs)
    return CommentView(result, changes, _how_to_accept(options))


def _accept(library: "Library", options: Options) -> int:
    from cudabloat.verbs.check import api
    from cudabloat.verbs.check.view.accepted import report_acceptance

    accepted = api.accept(
        library,
        config=options.config,
        target=options.target,
        when=dict(options.when),
        traces=options.trace,
        force=options.force,
    )
    return report_acceptance(accepted)


def _suggest(library: "Library", options: Options) -> int:
    from cudabloat.verbs.check import api

    toml = api.suggest(
        library, config=options.config, target=options.target, headroom=options.headroom
    )
    write_stdout(toml, as_utf8=True)
    return Exit.FINE


def _how_to_accept(options: Options) -> tuple[str, str]:
    """Return a clause that says how this growth is accepted, and the command for that."""
    from cudabloat.records.git import REASON_PLACEHOLDER
    from cudabloat.verbs.check.against import TRAILER

    if options.against:
        messages = (
            "-m",
            "Accept the growth of CUDA code",
            "-m",
            f"{TRAILER}: {REASON_PLACEHOLDER}",
        )
        command = shell_command("git", "commit", "--allow-empty", "--only", *messages)
        return "to accept this growth, give its reason in a commit", command
    return "to accept this build as the baseline", shell_command(
        *_same_command(options), "--accept"
    )


def _same_command(options: Options) -> list[str]:
    """Return the words of a command that checks the same inputs by the same budgets."""
    words = ["cudabloat", "check", *map(str, options.inputs)]
    words += (f"--trace={path}" for path in options.trace)
    if options.config:
        words.append(f"--config={options.config}")
    words += (f"--target={target}" for target in options.target)
    words += (f"--when={name}={value}" for name, value in options.when)
    return words
