import argparse
import sys
from pathlib import Path

from cudabloat.errors import CudaBloatError, Exit
from cudabloat.program import run_program

PROTOCOL = 1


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


def _run(options: argparse.Namespace) -> int:
    if options.verb == "probe":
        return _probe(int(options.names[0]))
    if options.verb == "plan":
        from cudabloat.hook.plan import make_plans

        # CMake reads UTF-8, whatever the code page or the locale is.
        calls = "\n".join(map("\t".join, make_plans(Path(options.names[0]))))
        sys.stdout.buffer.write(calls.encode(errors="surrogateescape"))
        return Exit.FINE

    from cudabloat.hook.job import Job

    jobs = [Job(name) for name in options.names]
    if options.verb in ("audit", "accept"):
        from cudabloat.hook.step import accept_targets, audit

        return audit(jobs) if options.verb == "audit" else accept_targets(jobs)
    status: int = Exit.FINE
    for job in jobs:
        with job.exclusively():
            if not job.is_done():
                from cudabloat.hook.step import check_target

                status = max(status, check_target(job))
            job.write_depfile()
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser("cudabloat.hook")
    parser.add_argument("verb", choices=("probe", "plan", "check", "audit", "accept"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("--token", help="not read: it makes the command change with the budgets")
    sys.exit(run_program(lambda: _run(parser.parse_intermixed_args())))
