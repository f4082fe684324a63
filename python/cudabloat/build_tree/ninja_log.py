"""How long Ninja took to compile each source.

A line of `.ninja_log` has, between tabs, a command's start and end in milliseconds, a time stamp,
its output and a hash. Later lines replace earlier ones.
"""

from pathlib import Path

from cudabloat.build_tree.job import Job
from cudabloat.build_tree.objects import sources_of_objects


def compile_times(job: Job) -> dict[str, int] | None:
    """Return the milliseconds of each source that went into a target, or None without a log."""
    folder = job.state.parents[1]
    try:
        lines = (folder / ".ninja_log").read_text("utf-8", "surrogateescape").splitlines()
    except OSError:
        return None
    of_output: dict[Path, int] = {}
    for fields in (line.split("\t") for line in lines):
        if len(fields) > 3 and fields[0].isdecimal() and fields[1].isdecimal():
            of_output[folder / fields[3]] = max(int(fields[1]) - int(fields[0]), 0)
    times: dict[str, int] = {}
    for holder in job.holders_of_objects():
        for path, source in sources_of_objects(holder).items():
            if path in of_output:
                times[source] = times.get(source, 0) + of_output[path]
    return times
