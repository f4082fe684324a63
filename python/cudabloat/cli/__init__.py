"""Parses the command line, and runs a verb.

Each verb has a module with `Options`, `add_arguments` and `run`, and the module's docstring is the
verb's help. To add a verb, write such a module and list it in `_HELP_SECTIONS`. All of them are
imported at each start, so they import the code that does their work only inside `run`.
"""

import argparse
import sys
from collections.abc import Sequence

from cudabloat import __version__
from cudabloat.base.errors import Exit
from cudabloat.base.program import run_program, write_stdout
from cudabloat.base.schemas import SCHEMAS, schema_path
from cudabloat.cli import (
    advise,
    bench,
    browse,
    cache,
    check,
    diff,
    doctor,
    dump,
    explain,
    history,
    lint,
    profile,
    report,
    trace,
    unused,
)
from cudabloat.cli.options.overwriting import protect_inputs
from cudabloat.cli.options.running import Command
from cudabloat.cli.options.writing import Output, refuse_other_suffix

_HELP_SECTIONS = {
    "Gate a build": (check, diff, history),
    "Understand a binary": (report, explain, advise, lint, browse, dump),
    "Measure on a GPU": (trace, profile, unused, bench),
    "Look after the tools": (doctor, cache),
}
VERBS = {
    verb.__name__.rpartition(".")[2]: verb for verbs in _HELP_SECTIONS.values() for verb in verbs
}

_OPTIONS_WITHOUT_VERB = ("-h", "--help", "--cmake-dir", "--schema")
_PURPOSE = "Size and SASS budgets for CUDA binaries."
_EPILOG = """\
`report` is the default verb, and each has its own --help. An INPUT is a library, executable,
object, archive, wheel, package, fatbin, cubin, PTX file, manifest or folder, or rev:REF for what
`history` has recorded.

exit status: 0 fine, 1 over budget, 2 could not tell
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    return run_program(lambda: _run(words))


def verb_parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"cudabloat {name}", description=VERBS[name].__doc__)
    VERBS[name].add_arguments(parser)
    parser.add_argument("--version", action="version", version=f"cudabloat {__version__}")
    return parser


def _run(words: list[str]) -> int:
    if not words or words[0].partition("=")[0] in _OPTIONS_WITHOUT_VERB:
        return _run_without_verb(words)
    name, *words = words if words[0] in VERBS else ["report", *words]
    options = VERBS[name].Options()
    # The command to profile is split off first, or argparse would parse some of its options.
    if isinstance(options, Command) and "--" in words:
        words, options.command = words[: words.index("--")], words[words.index("--") + 1 :]
    verb_parser(name).parse_intermixed_args(words, options)
    protect_inputs(options)
    if isinstance(options, Output):
        refuse_other_suffix(options)
    status: int = VERBS[name].run(options)
    return status


def _run_without_verb(words: list[str]) -> int:
    parser = _top_parser()
    options = parser.parse_args(words)
    if options.cmake_dir:
        write_stdout(f"{doctor.cmake_folder()}\n")
    elif options.schema:
        write_stdout(schema_path(options.schema).read_text("utf-8"), as_utf8=True)
    else:
        parser.print_help(sys.stderr)
        return Exit.COULD_NOT_TELL
    return Exit.FINE


def _top_parser() -> argparse.ArgumentParser:
    lines = [_PURPOSE]
    for section, verbs in _HELP_SECTIONS.items():
        lines += ["", f"{section}:"]
        for name, verb in VERBS.items():
            if verb in verbs:
                lines.append(f"  {name:8} {(verb.__doc__ or '').splitlines()[0]}")
    parser = argparse.ArgumentParser(
        "cudabloat",
        usage="cudabloat [VERB] INPUT... [options]",
        description="\n".join(lines),
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--cmake-dir", action="store_true", help="print the folder of the CMake module"
    )
    parser.add_argument(
        "--schema",
        choices=SCHEMAS,
        help="print the JSON schema of [tool.cudabloat], of check's JSON, or of the manifest",
    )
    parser.add_argument("--version", action="version", version=f"cudabloat {__version__}")
    return parser
