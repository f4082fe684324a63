"""The inputs of a verb: their arguments, and reading them."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.cli.options.values import positive
from cudabloat.errors import Exit
from cudabloat.program import complain

if TYPE_CHECKING:
    from cudabloat.inputs import Input
    from cudabloat.model import Artifact

INPUT_HELP = "a binary, wheel, manifest or folder"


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


def add_cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-cache", dest="cached", action="store_false", help="neither read nor write the cache"
    )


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


def compiler_folder(inputs: Sequence[Path]) -> Path | None:
    """That of the build tree in which the first input lies."""
    from cudabloat.build_tree import BuildTree

    first = inputs[0].absolute()
    trees = map(BuildTree, filter(BuildTree.is_at, (first, *first.parents)))
    return next((tree.compiler_folder for tree in trees), None)
