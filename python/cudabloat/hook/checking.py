"""Checking the targets that need it. This must import quickly, as most have nothing to do."""

from collections.abc import Iterable

from cudabloat.build_tree.job import Job, write_depfile
from cudabloat.errors import ConfigError, Exit
from cudabloat.look import may_hold_device_code
from cudabloat.program import complain, explain


def check_jobs(jobs: Iterable[Job]) -> int:
    status: int = Exit.FINE
    for job in jobs:
        with job.exclusively():
            if not job.is_done():
                status = max(status, _check_or_explain(job))
            write_depfile(job.state, job.name, [] if job.is_host_only else job.manifests)
    return with_way_out(status)


def with_way_out(status: int) -> int:
    """Tell whoever is stopped how to go on, as it may not be their project."""
    if status != Exit.FINE:
        complain(
            "note",
            "to build without these checks, configure with -DCUDABLOAT_MODE=off, "
            "or with CUDABLOAT_MODE=off in the environment",
        )
    return status


def _check_or_explain(job: Job) -> int:
    try:
        return _check(job)
    except Exception as error:
        is_fatal = isinstance(error, ConfigError) or _is_strict(job)
        explain(error, "error" if is_fatal else "warning")
        return Exit.COULD_NOT_TELL if is_fatal else Exit.FINE


def _is_strict(job: Job) -> bool:
    from cudabloat.budgets.policy import Policies

    policy = Policies(in_build=True).of_job(job)
    return "error" in (policy.mode, *(budget.mode for budget in policy.budgets))


def _check(job: Job) -> int:
    is_wanted = job.plan["is_always_measured"] or job.plan["is_alone"]
    if not is_wanted and not any(map(may_hold_device_code, job.files)):
        job.mark_host_only()
        return Exit.FINE

    from cudabloat.hook.step import check_target

    return check_target(job)
