import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cudabloat.errors import CudaBloatError, Exit
from cudabloat.program import complain, run_program

if TYPE_CHECKING:
    from cudabloat.build_tree.job import Job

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


def _check(jobs: "list[Job]") -> int:
    status: int = Exit.FINE
    for job in jobs:
        with job.exclusively():
            if not job.is_done():
                from cudabloat.hook.step import check_target

                status = max(status, check_target(job))
            job.write_depfile()
    return status


def _audit(jobs: "list[Job]") -> int:
    """`jobs` are the targets of `all`, which have just been built. Most audits need no numpy."""
    from cudabloat.budgets import audit
    from cudabloat.budgets.result import CheckResult

    def budget_ids(job: "Job") -> list[str]:
        from cudabloat.budgets.policy import Policies

        return Policies(in_build=True).budget_ids(job)

    problems = [audit.NO_DEVICE_CODE]
    if jobs:
        outcomes = list(filter(None, map(audit.shared_outcome, jobs)))
        built = {outcome.target for outcome in outcomes}
        rest = (job for job in (jobs[0], *jobs[0].others()) if job.target not in built)
        others = audit.shared_outcomes(rest, budget_ids)
        problems = audit.during_a_build(outcomes, others, is_last=True)
    for problem in problems:
        complain(problem.severity, problem.message, problem.place)
    return CheckResult(problems).status


def _run() -> int:
    parser = argparse.ArgumentParser("cudabloat.hook")
    parser.add_argument("verb", choices=("probe", "plan", "check", "audit", "accept"))
    parser.add_argument("names", nargs="*")
    parser.add_argument("--token", help="not read: it makes the command change with the budgets")
    options = parser.parse_intermixed_args()
    if options.verb == "probe":
        return _probe(int(options.names[0]))
    if options.verb == "plan":
        return _plan(Path(options.names[0]))

    from cudabloat.build_tree.job import Job

    jobs = [Job(Path.cwd(), name) for name in options.names]
    if options.verb == "accept":
        from cudabloat.hook.step import accept_targets

        return accept_targets(jobs)
    return _audit(jobs) if options.verb == "audit" else _check(jobs)


if __name__ == "__main__":
    sys.exit(run_program(_run))
