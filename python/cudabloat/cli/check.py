"""Apply budgets outside a build, suggest some, or accept a baseline."""

import argparse
import math
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.cli.options import reading, running, values
from cudabloat.errors import ConfigError, Exit, unknown_name
from cudabloat.files import printable, shell_command
from cudabloat.program import complain

if TYPE_CHECKING:
    from cudabloat.budgets.config import Config
    from cudabloat.budgets.record import Budget
    from cudabloat.inputs import Input
    from cudabloat.model import Artifact
    from cudabloat.table.code import Code

_DEFAULT_CONFIG = Path("pyproject.toml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    running.add_traces(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help=f"default: {_DEFAULT_CONFIG}")
    parser.add_argument("--mode", choices=("error", "warn", "off"), help="override the file's mode")
    parser.add_argument(
        "--target", metavar="NAME", help="check the input as this target, and no other"
    )
    parser.add_argument(
        "--when",
        type=values.assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="what a binary does not record, such as config=Release",
    )
    parser.add_argument(
        "--accept", action="store_true", help="make the inputs the baseline of the growth budgets"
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


def _percent(text: str) -> float:
    try:
        if math.isfinite(percent := float(text.removesuffix("%"))) and percent >= 0:
            return percent / 100
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a percentage, such as 10%, not {text!r}")


def run(options: argparse.Namespace) -> int:
    from cudabloat.budgets.config import default_config, read_config
    from cudabloat.budgets.record import CONDITIONS
    from cudabloat.table.code import Code

    for name, _ in options.when:
        if name not in CONDITIONS:
            raise ConfigError(unknown_name("condition", name, CONDITIONS))
    if options.accept and options.suggest:
        raise ConfigError("--accept and --suggest exclude each other")
    path = options.config or _usual_config(options.inputs[0])
    config = default_config(path, str(path), options.mode)
    if not options.suggest and (options.config or path.exists()):
        config = read_config(path, str(path), options.mode)

    inputs = reading.read_inputs(options.inputs, options)
    if options.target:
        _name_target(inputs, options.target)
    if status := reading.report_damage(inputs):
        return status
    artifacts = [artifact for _, artifact in inputs]
    if options.suggest:
        return _suggest(artifacts, options.headroom)
    if config.mode == "off" and not options.accept:
        complain("note", "the mode is off, so no budget was checked")
        return Exit.FINE
    budgets = _budgets(artifacts, config, path, options)
    codes = [Code.of([item], reading.compiler_folder([item.path])) for item in inputs]
    running.join([code.table for code in codes], options)
    return (_accept if options.accept else _check)(codes, budgets, options)


def _usual_config(first_input: Path) -> Path:
    """A build tree's is that of its project, wherever the command is run."""
    from cudabloat.build_tree import BuildTree

    home = BuildTree(first_input).cached("CMAKE_HOME_DIRECTORY")
    if home and Path(home, _DEFAULT_CONFIG).is_file():
        return Path(os.path.relpath(home), _DEFAULT_CONFIG)
    return _DEFAULT_CONFIG


def _name_target(inputs: "list[Input]", target: str) -> None:
    from cudabloat.model import Build

    if len(inputs) > 1:
        raise ConfigError(f"--target names one input, and there are {len(inputs)}")
    artifact = inputs[0].artifact
    if artifact.build and artifact.target != target:
        raise ConfigError(
            f"{inputs[0].path} is the manifest of '{artifact.target}', not of '{target}'"
        )
    artifact.build = artifact.build or Build(target)


def _suggest(artifacts: "list[Artifact]", headroom: float) -> int:
    from cudabloat.budgets.suggest import suggest
    from cudabloat.table.rows import Table

    print(f"\n# The measured figures, with {headroom:.0%} headroom on sizes.", end="")
    for artifact in artifacts:
        print(suggest(Table([artifact]), headroom), end="")
    return Exit.FINE


def _budgets(
    artifacts: "list[Artifact]", config: "Config", path: Path, options: argparse.Namespace
) -> "list[Budget]":
    """Those of the file, and those that the manifests carry from CMake code."""
    from cudabloat.budgets.config import check_targets
    from cudabloat.budgets.record import parse_budget

    targets = sorted({artifact.target for artifact in artifacts})
    for budget in config.budgets:
        # A failed build has not got to all its targets.
        if not (options.target or options.accept):
            advice = f"the inputs go by {', '.join(targets)}, and --target renames one"
            check_targets(budget, targets, advice)
        elif not any(map(budget.covers, targets)):
            others = " or ".join(pattern.text for pattern in budget.targets)
            complain("note", f"budget skipped: it is for the target {others}", budget.place)
    # Each configuration of a target carries the same declarations.
    declared = {repr(one): one for a in artifacts if a.build for one in a.build.budgets}
    mode = config.mode or "error"
    budgets = config.budgets + [parse_budget(d, mode, config.baseline) for d in declared.values()]
    if not any(budget.optional or budget.covers(name) for budget in budgets for name in targets):
        message = f"there is no budget for {', '.join(targets)}; --suggest prints some"
        raise ConfigError(message, str(path))
    return budgets


def _accept(codes: "list[Code]", budgets: "list[Budget]", options: argparse.Namespace) -> int:
    from cudabloat.budgets.check import accept
    from cudabloat.budgets.selection import facts_of

    written = False
    for table in (code.table for code in codes):
        (artifact,) = table.artifacts
        for label in accept(table, budgets, facts_of(artifact) | dict(options.when)):
            print(printable(f"cudabloat: {artifact.target}: accepted as {label}"))
            written = True
    if not written:
        raise ConfigError("no growth budget applies, so there is no baseline to write")
    return Exit.FINE


def _check(codes: "list[Code]", budgets: "list[Budget]", options: argparse.Namespace) -> int:
    from cudabloat.budgets.check import check, refuse_unmatched
    from cudabloat.budgets.selection import facts_of
    from cudabloat.render.verdicts import diagnostics, exit_status, summary_line

    artifacts = [code.table.artifacts[0] for code in codes]
    for code, artifact in zip(codes, artifacts):
        artifact.verdicts = check(code, budgets, facts_of(artifact) | dict(options.when))
    for budget in budgets:
        refuse_unmatched(budget, [artifact.verdicts for artifact in artifacts])
    shared_places = {b.place for b in budgets if sum(b.covers(a.target) for a in artifacts) > 1}
    command = shell_command("cudabloat", *options.words, "--accept")
    for code, artifact in zip(codes, artifacts):
        print(summary_line(code.table, shared_places=shared_places))
        for line in diagnostics(artifact.target, artifact.verdicts, budgets, None, command):
            print(line, file=sys.stderr)
    return exit_status([verdict for one in artifacts for verdict in one.verdicts], budgets)
