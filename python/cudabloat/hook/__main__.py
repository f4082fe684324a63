import argparse
import sys
from pathlib import Path

from cudabloat.errors import CudaBloatError, Exit
from cudabloat.program import run_program

PROTOCOL = 2


def _probe(protocol: int) -> int:
    """Load all that a build step needs, and print the metrics as CMake spells them."""
    if protocol != PROTOCOL:
        raise CudaBloatError("this package and the CMake module are from different versions")
    try:
        import elftools  # noqa: F401

        from cudabloat.binary.opcodes import known_mnemonics
        from cudabloat.hook import step  # noqa: F401
        from cudabloat.names import signatures
        from cudabloat.table.metrics import METRICS
    except ImportError as error:
        raise CudaBloatError(str(error).strip().partition("\n")[0]) from None
    signatures(["_Z1fv"])
    print(*map(str.upper, METRICS), *(f"OP_{name}" for name in sorted(known_mnemonics())), sep="\n")
    return Exit.FINE


def _plan(description: Path) -> int:
    from cudabloat.hook.plan import make_plans

    # CMake reads UTF-8, whatever the code page or the locale is.
    calls = "\n".join(map("\t".join, make_plans(description)))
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
        return _probe(int(options.names[0]))
    if options.verb == "plan":
        return _plan(Path(options.names[0]))

    if options.verb == "check":
        from cudabloat.build_tree.job import Job
        from cudabloat.hook.checking import check_jobs

        return check_jobs(Job(Path.cwd(), name) for name in options.names)
    if options.verb == "audit":
        from cudabloat.hook.closing import close_build

        return close_build(Path.cwd(), options.config)

    from cudabloat.hook.step import accept_targets

    return accept_targets(Path.cwd(), options.config)


if __name__ == "__main__":
    sys.exit(run_program(_run))
