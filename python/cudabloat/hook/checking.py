"""Checking the targets that need it. This must import quickly, as most have nothing to do."""

from collections.abc import Iterable

from cudabloat.build_tree.job import Job, write_depfile
from cudabloat.errors import Exit
from cudabloat.look import may_hold_device_code


def check_jobs(jobs: Iterable[Job]) -> int:
    status: int = Exit.FINE
    for job in jobs:
        with job.exclusively():
            if not job.is_done():
                status = max(status, _check(job))
            write_depfile(job.state, job.name, [] if job.is_host_only else job.manifests)
    return status


def _check(job: Job) -> int:
    is_wanted = job.plan["is_always_measured"] or job.plan["is_alone"]
    if not is_wanted and not any(map(may_hold_device_code, job.files)):
        job.mark_host_only()
        return Exit.FINE

    from cudabloat.hook.step import check_target

    return check_target(job)
