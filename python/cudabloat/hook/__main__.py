"""Runs one verb of the hook. Each verb imports only its own code."""

import sys
from pathlib import Path

from cudabloat import __version__
from cudabloat.base.errors import ConfigError, CudaBloatError, Exit
from cudabloat.base.program import print_line, run_program, write_stdout
from cudabloat.hook.exiting import exit_after

PROTOCOL = 8
"""The version of the files and arguments that pass to and from `cmake/detail/python.cmake`."""


def _probe(protocol: str, version: str = __version__) -> int:
    from cudabloat.hook.probe import known_metrics

    if (int(protocol), version) != (PROTOCOL, __version__):
        raise CudaBloatError("this package and the CMake module are from different versions")
    print_line(";".join(known_metrics(Path.cwd())))
    return Exit.FINE


def _plan() -> int:
    from cudabloat.hook.configure.planning import plan_build

    try:
        calls = "\n".join(plan_build(Path.cwd()))
    except ConfigError:
        # The fault is the project's and not ours, so CMake stops in any mode.
        print_line("refused")
        raise
    # CMake reads UTF-8, whatever the code page or the locale is.
    write_stdout(calls, as_utf8=True)
    return Exit.FINE


def _run() -> int:
    """Parse the command line by hand, as only CMake writes it and argparse is slow to import."""
    verb, *words = sys.argv[1:]
    names = [word for word in words if not word.startswith("--config=")]
    config = "".join(word[len("--config=") :] for word in words if word.startswith("--config="))
    if verb == "probe":
        return _probe(*names)
    if verb == "plan":
        return _plan()
    if verb == "accept":
        from cudabloat.hook.accept import accept_targets

        return accept_targets(Path.cwd(), config, names)
    raise CudaBloatError(f"cudabloat.hook has no verb '{verb}'")


if __name__ == "__main__":
    exit_after(lambda: run_program(_run))
