"""The command line. Each verb has a module, which imports its work only when it runs."""

import argparse
import sys
from collections.abc import Sequence

from cudabloat import __version__
from cudabloat.cli import (
    advise,
    bench,
    browse,
    cache,
    check,
    diff,
    doctor,
    dump,
    profile,
    report,
    trace,
    unused,
)
from cudabloat.errors import Exit
from cudabloat.program import run_program

VERBS = {
    verb.__name__.rpartition(".")[2]: verb
    for verb in (
        report,
        check,
        diff,
        advise,
        browse,
        dump,
        trace,
        profile,
        unused,
        bench,
        doctor,
        cache,
    )
}

_PURPOSE = "Size and SASS budgets for CUDA binaries."
_EPILOG = """\
`report` is the default verb. An INPUT is a library, executable, object, archive, wheel, fatbin,
cubin, PTX file, manifest or folder.

exit status: 0 fine, 1 over budget, 2 could not tell
"""


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words and words[0] not in (*VERBS, "-h", "--help", "--cmake-dir"):
        words.insert(0, "report")
    if words and words[0] in VERBS:
        verb = VERBS[words[0]]
        parser = argparse.ArgumentParser(f"cudabloat {words[0]}", description=verb.__doc__)
        verb.add_arguments(parser)
        parser.add_argument("--version", action="version", version=f"cudabloat {__version__}")
        options, own = argparse.Namespace(words=words), words[1:]
        # argparse would take some of a command's options for its own.
        if parser.get_default("takes_command") and "--" in own:
            own, options.command = own[: own.index("--")], own[own.index("--") + 1 :]
        parser.parse_intermixed_args(own, options)
        return run_program(lambda: verb.run(options))

    parser = _top_parser()
    if not parser.parse_args(words).cmake_dir:
        parser.print_help(sys.stderr)
        return Exit.COULD_NOT_TELL
    print(doctor.cmake_folder())
    return Exit.FINE


def _top_parser() -> argparse.ArgumentParser:
    verbs = "\n".join(
        f"  {name:8} {(verb.__doc__ or '').splitlines()[0]}" for name, verb in VERBS.items()
    )
    parser = argparse.ArgumentParser(
        "cudabloat",
        usage="cudabloat [VERB] INPUT... [options]",
        description=f"{_PURPOSE}\n\nverbs (see their --help):\n{verbs}",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--cmake-dir", action="store_true", help="print the folder of the CMake module"
    )
    parser.add_argument("--version", action="version", version=f"cudabloat {__version__}")
    return parser
