"""Apply budgets outside a build, or suggest some."""

import argparse
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.cli import shared
from cudabloat.errors import ConfigError, Exit, unknown_name
from cudabloat.program import complain

if TYPE_CHECKING:
    from cudabloat.budgets.config import Config
    from cudabloat.inputs import Input

_DEFAULT_CONFIG = Path("pyproject.toml")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_inputs(parser)
    parser.add_argument("--config", type=Path, metavar="FILE", help=f"default: {_DEFAULT_CONFIG}")
    parser.add_argument("--mode", choices=("error", "warn", "off"), help="override the file's mode")
    parser.add_argument(
        "--target", metavar="NAME", help="check the input as this target, and no other"
    )
    parser.add_argument(
        "--when",
        type=shared.assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="what a binary does not record, such as config=Release",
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
    from cudabloat.budgets.config import Config, read_config
    from cudabloat.budgets.record import CONDITIONS

    for name, _ in options.when:
        if name not in CONDITIONS:
            raise ConfigError(unknown_name("condition", name, CONDITIONS))
    path = options.config or _DEFAULT_CONFIG
    config = Config(options.mode, [])
    if not options.suggest and (options.config or path.exists()):
        config = read_config(path, str(path), options.mode)

    inputs = shared.read_inputs(options.inputs, options)
    if options.target:
        _name_target(inputs, options.target)
    if status := shared.report_damage(inputs):
        return status
    return (
        _suggest(inputs, options.headroom)
        if options.suggest
        else _check(inputs, config, path, options)
    )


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


def _suggest(inputs: "list[Input]", headroom: float) -> int:
    from cudabloat.budgets.suggest import suggest
    from cudabloat.table import Table

    print(f"\n# The measured figures, with {headroom:.0%} headroom on sizes.", end="")
    for _, artifact in inputs:
        print(suggest(Table([artifact]), headroom), end="")
    return Exit.FINE


def _check(inputs: "list[Input]", config: "Config", path: Path, options: argparse.Namespace) -> int:
    from cudabloat.budgets.check import check, facts_of, refuse_unmatched
    from cudabloat.budgets.config import check_targets
    from cudabloat.budgets.record import parse_budget
    from cudabloat.render.verdicts import diagnostics, exit_status, summary_line
    from cudabloat.table import Table

    if config.mode == "off":
        complain("note", "the mode is off, so no budget was checked")
        return Exit.FINE
    artifacts = [artifact for _, artifact in inputs]
    targets = sorted({artifact.target for artifact in artifacts})
    declared = {
        (declaration.place, artifact.target, repr(declaration.table)): parse_budget(
            declaration, config.mode or "error"
        )
        for artifact in artifacts
        for declaration in (artifact.build.budgets if artifact.build else ())
    }
    budgets = [*config.budgets, *declared.values()]
    for budget in config.budgets:
        if not options.target:
            advice = f"the inputs go by {', '.join(targets)}, and --target renames one"
            check_targets(budget, targets, advice)
        elif not budget.covers(options.target):
            others = " or ".join(pattern.text for pattern in budget.targets)
            complain("note", f"budget skipped: it is for the target {others}", budget.place)
    if not any(b.optional or b.covers(target) for b in budgets for target in targets):
        raise ConfigError(
            f"there is no budget for {', '.join(targets)}; --suggest prints some", str(path)
        )

    tables = [Table([artifact]) for artifact in artifacts]
    for table, artifact in zip(tables, artifacts):
        artifact.verdicts = check(table, budgets, facts_of(artifact) | dict(options.when))
    for budget in budgets:
        refuse_unmatched(budget, [artifact.verdicts for artifact in artifacts])
    for table, artifact in zip(tables, artifacts):
        print(summary_line(table))
        for line in diagnostics(artifact.target, artifact.verdicts, budgets, None):
            print(line, file=sys.stderr)
    return exit_status(
        [verdict for artifact in artifacts for verdict in artifact.verdicts], budgets
    )
