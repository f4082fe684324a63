"""Adds the arguments that name a verb's inputs, and reads those inputs."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.base.errors import Exit
from cudabloat.base.program import print_diagnostic
from cudabloat.cli.options.values import positive

if TYPE_CHECKING:
    from cudabloat.binary.model import Artifact
    from cudabloat.library.library import Library

INPUT_HELP = "a binary, wheel, package, manifest, folder or rev:REF"


class Caching:
    """The argument of `add_cache`."""

    cached: bool = True


class InputOptions(Caching):
    """The arguments of `add_reading`."""

    jobs: int | None
    verbose: bool


class Inputs(InputOptions):
    """The arguments of `add_inputs`."""

    inputs: list[Path]


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-j",
        "--jobs",
        type=positive,
        metavar="N",
        help="the most worker processes (default: CUDABLOAT_JOBS, or the cores up to 16)",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="say what was read, on stderr")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help=INPUT_HELP)
    add_reading(parser)


def add_cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-cache", dest="cached", action="store_false", help="neither read nor write the cache"
    )


def read(
    paths: Sequence[Path],
    options: InputOptions,
    previous: "Artifact | None" = None,
    notes: bool = True,
) -> "Library":
    """Read the inputs, damaged or not, and print the library's notes unless `notes` is false."""
    from cudabloat.cli.progress import progress_bar
    from cudabloat.library.loader import open_library

    with progress_bar() as progress:
        library = open_library(
            paths, options.jobs, progress=progress, previous=previous, cached=options.cached
        )
    if options.verbose:
        _note_what_was_read(library, previous)
    for note in library.notes if notes else ():
        print_diagnostic("note", note)
    return library


def read_old_side(path: Path, options: InputOptions, present: "Library") -> "Library":
    """Read the old build with which `present` is compared."""
    from cudabloat.cli.progress import progress_bar
    from cudabloat.library.loader import open_old_side

    with progress_bar() as progress:
        library = open_old_side(
            path,
            present,
            options.jobs,
            progress=progress,
            cached=options.cached,
            allow_incomplete=True,
        )
    if options.verbose:
        _note_what_was_read(library, None)
    for note in library.notes:
        print_diagnostic("note", note)
    return library


def report_damage(library: "Library") -> Exit:
    """Print what could not be read, after a verb has shown the rest, and return the status."""
    for damage in library.problems:
        print_diagnostic("error", damage)
    return Exit.COULD_NOT_TELL if library.problems else Exit.FINE


def _note_what_was_read(library: "Library", previous: "Artifact | None") -> None:
    """Print the images of each input, and how many of them `previous` has spared reading."""
    for item in library.inputs:
        artifact = item.artifact
        images = sum(len(fatbin.images) for member in artifact.members for fatbin in member.fatbins)
        reused = len(artifact.contents.keys() & previous.contents.keys()) if previous else 0
        counts = f"{images:,} images, {len(artifact.contents):,} distinct, {reused:,} reused"
        print_diagnostic("note", f"{item.path}: {artifact.format}, {counts}")
        for problem in artifact.problems[1:]:
            print_diagnostic("note", f"{item.path}: {problem}")
