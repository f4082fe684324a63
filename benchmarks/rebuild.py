"""Takes the CPU time of a Ninja tree's commands, ours apart from the project's own.

A compiler's time varies by more than the checks take. So the commands of a build are run again one
after the other, and each is divided where our part begins.
"""

import os
import re
import resource
import shutil
import subprocess
import time
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple

from cudabloat.binary.manifest import SUFFIX
from cudabloat.build_tree.state import STATE_FOLDER

EDITS = {
    "an edit to host code": "extern const char added_table[{number} % 64 + 1] = {{1}};\n",
    "an edit to a kernel": "__global__ void added(float* x) {{ *x *= {number}; }}\n",
}

_COMMAND = re.compile(r"^\[\d+/\d+\] (.*)", re.MULTILINE)
# A growth budget has CMake look for new baselines in every build, with VerifyGlobs.cmake.
_START_OF_OURS = re.compile(
    r'(?:^| && )(?=cd "?[^&]*/CMakeFiles/CudaBloat"? &&)|^(?=.*VerifyGlobs\.cmake)'
)


class Times(NamedTuple):
    """The seconds of each command of a build: of the project's own part, and of ours."""

    project: list[float]
    ours: list[float]


def least_total(runs):
    """Add up the least time of each command, given the times of several runs."""
    return sum(map(min, zip(*runs)))


def cpu_seconds(*command, **options):
    """Run a command, and return the CPU time of all its processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = subprocess.run(command, capture_output=True, text=True, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if result.returncode:
        raise SystemExit(f"{command} has failed:\n{result.stdout}{result.stderr}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


class Tree:
    """A build tree that includes the module, and one of its CUDA sources."""

    def __init__(self, build, source):
        self.build, self.source = build, source

    def configure(self, *options):
        return cpu_seconds("cmake", *options, self.build)

    def configure_anew(self):
        """Delete all that the module has left in the tree, and time configuring it."""
        shutil.rmtree(self.build / STATE_FOLDER)
        for manifest in self.build.rglob(f"*{SUFFIX}"):
            manifest.unlink()
        return [self.configure()]

    def full_build(self):
        """Time our part of a first build. The project's own files must have been built."""
        self.configure_anew()
        listing = subprocess.check_output(("ninja", "-t", "commands"), cwd=self.build, text=True)
        return [self._run(ours) for _, ours in map(_divide, listing.splitlines())]

    def rebuild(self, edit):
        """Make one of `EDITS`, with a text that no step has seen, and time the rebuild."""
        commands = self._rebuild_commands
        addition = EDITS[edit].format(number=time.time_ns() % 999_983)
        self.source.write_bytes(self._text + b"\n" + addition.encode())
        times = [list(map(self._run, parts)) for parts in commands]
        return Times(*zip(*times))

    @contextmanager
    def editing(self):
        """Allow `rebuild`, and restore the source at the end."""
        self._text = self.source.read_bytes()
        try:
            yield
        finally:
            self.source.write_bytes(self._text)

    @cached_property
    def _rebuild_commands(self):
        cpu_seconds("cmake", "--build", self.build)
        os.utime(self.source)
        log = subprocess.check_output(("cmake", "--build", self.build, "-j1", "-v"), text=True)
        return list(map(_divide, _COMMAND.findall(log)))

    def _run(self, command):
        return cpu_seconds(command, shell=True, cwd=self.build) if command else 0


def _divide(command):
    """Return the project's own part of a command, and ours."""
    return (*_START_OF_OURS.split(command, 1), "")[:2]
