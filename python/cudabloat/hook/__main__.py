import argparse
import sys
from pathlib import Path

from cudabloat import __version__
from cudabloat.errors import ConfigError, CudaBloatError, Exit
from cudabloat.program import run_program

PROTOCOL = 4


def _probe(protocol: str, version: str = __version__) -> int:
    from cudabloat.hook.probe import known_metrics

    if (int(protocol), version) != (PROTOCOL, __version__):
        raise CudaBloatError("this package and the CMake module are from different versions")
    print(*known_metrics(Path.cwd()), sep=";")
    return Exit.FINE


def _plan() -> int:
    from cudabloat.hook.plan import make_plans

    try:
        calls = "\n".join(make_plans(Path.cwd()))
    except ConfigError:
        # The fault is the project's and not ours, so CMake stops in any mode.
        print("refused")
        raise
    # CMake reads UTF-8, whatever the code page or the locale is.
    sys.stdout.buffer.write(calls.encode(errors="surrogateescape"))
    return Exit.FINE


def _run() -> int:
    parser = argparse.ArgumentParser("cudabloat.hook")
    parser.add_argument("verb", choices=("probe", "plan", "check", "audit", "accept"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("--config", help="the configuration, for the verbs about all targets")
    parser.add_argument("--token", help="not read: it makes the command change with the budgets")
    options = parser.parse_intermixed_args()
    if options.verb == "probe":
        return _probe(*options.names)
    if options.verb == "plan":
        return _plan()

    if options.verb == "check":
        from cudabloat.build_tree.job import Job
        from cudabloat.hook.checking import check_jobs
        from cudabloat.hook.strays import warn_of_strays

        jobs = [Job(Path.cwd(), name) for name in options.names]
        status = check_jobs(jobs)
        warn_of_strays(jobs)
        return status
    if options.verb == "audit":
        from cudabloat.hook.closing import close_build

        return close_build(Path.cwd(), options.config)

    from cudabloat.hook.step import accept_targets

    return accept_targets(Path.cwd(), options.config, options.names)


if __name__ == "__main__":
    sys.exit(run_program(_run))
