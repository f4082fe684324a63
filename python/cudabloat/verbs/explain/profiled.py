"""Ranks kernels, their lines and their lint findings by what ran, for `explain --profile`."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from cudabloat.base.errors import InputError
from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import join_first
from cudabloat.library.launches import namesakes, without_other_variants
from cudabloat.library.library import Library
from cudabloat.library.locating import Located
from cudabloat.library.profiled_code import ProfiledCode
from cudabloat.library.table.code import Code
from cudabloat.library.table.rows import Ints
from cudabloat.profilers import counter_sets as sets
from cudabloat.profilers.counters import Profile
from cudabloat.sass.lint.rules import chosen_rules
from cudabloat.verbs.explain.activity import (
    Counts,
    FunctionCounts,
    KernelCounts,
    counts_at,
    counts_by_kernel,
    counts_by_line,
    counts_without,
    hottest,
)
from cudabloat.verbs.explain.result import ExplainedKernel, HotFinding, SourceLine
from cudabloat.verbs.lint.findings import lint_rows

# A note tells if at least this share of a kernel's samples has no line.
_NOTABLE_SHARE = 0.05
# Accesses become a finding at this many times their fewest wavefronts or sectors.
_NOTABLE_EXCESS = 1.5

_LineKey = tuple[str, int, str]
"""A line's file, its number, and its function."""


class _Access(NamedTuple):
    """A kind of slow access. It depends on the addresses at run time, so no lint rule finds it."""

    rule: str
    counter: str
    ideal: str
    message: str
    cure: str


_ACCESSES = (
    _Access(
        "bank-conflict",
        sets.WAVEFRONTS,
        sets.IDEAL_WAVEFRONTS,
        "its accesses to shared memory take {:.1f} times the fewest wavefronts",
        "Pad or swizzle the array, so that the threads of a warp use different banks.",
    ),
    _Access(
        "uncoalesced",
        sets.SECTORS,
        sets.IDEAL_SECTORS,
        "its accesses to global memory take {:.1f} times the fewest sectors",
        "Let neighbouring threads use neighbouring addresses.",
    ),
)


class JoinedProfile(NamedTuple):
    """The kernels of a library that a profile ran, and what there is to say about the rest."""

    counts: dict[int, KernelCounts]
    """The counts of each body. The kernel that took longest is first."""
    notes: list[str]
    problems: list[str]


def join_profile(library: Library, selected: Ints, profile: Profile) -> JoinedProfile:
    """Pair the selected bodies with the profile's kernels.

    Counts are by offset, so they hold only for the very code that was profiled.
    """
    profiled_code, kernels = ProfiledCode(profile.origin), counts_by_kernel(profile)
    joined: dict[int, KernelCounts] = {}
    absent, mismatches = [], {}
    short = ShortLabels(kernel.example.kernel for kernel in kernels)
    for kernel in kernels:
        launch = kernel.example
        named = namesakes(library.table, [launch])
        fitting = without_other_variants(library.table, named, [launch])
        versions = (fitting if fitting.any() else named).nonzero()[0]
        if not versions.size:
            absent.append(short[launch.kernel])
        elif candidates := np.intersect1d(versions, selected).tolist():
            same = (
                body for body in candidates if profiled_code.ran_same_code(launch, library, body)
            )
            if (body := next(same, None)) is not None:
                joined.setdefault(body, kernel)
            elif launch.cubin:
                cause = f"in {library.origin} is not the code that {profile.origin} ran"
                mismatches[launch.kernel] = cause
            else:
                cause = f"cannot be joined, as {profile.origin} does not hold its code"
                mismatches[launch.kernel] = cause
    if not joined and not mismatches:
        part = "" if len(absent) == len(kernels) else "what is selected of "
        raise InputError(f"{profile.origin}: none of its kernels is in {part}{library.origin}")

    notes, problems = [], []
    joined_names = {kernel.example.kernel for kernel in joined.values()}
    for name, cause in mismatches.items():
        if name in joined_names:
            notes.append(f"other code of the name {short[name]} ran too")
        else:
            problems.append(f"{short[name]} {cause}")
    if absent:
        notes.append(f"not in {library.origin}: {join_first(list(dict.fromkeys(absent)), 3)}")
    return JoinedProfile(joined, notes, problems)


def add_activity(
    kernel: ExplainedKernel,
    profiled: KernelCounts,
    functions: Mapping[int, Located],
    jobs: int | None,
) -> str | None:
    """Give a kernel and its lines their activity, add its findings, and rank both by what ran.

    `functions` are the kernel and its callees. Return the problem if those are not what ran.
    """
    kernel.launches, kernel.duration_ns = len(profiled.launches), profiled.duration
    copies = [located.copy for located in functions.values() if located.copy]
    if not all(copy.is_as_built for copy in copies):
        return f"the lines of {kernel.label} are of other code than was profiled"
    kernel.notes += (f"{kernel.label}: {note}" for note in profiled.notes)
    marks_spills = kernel.spills is not None
    by_line: dict[_LineKey, Counts] = defaultdict(Counts)
    unexplained_by_line: dict[_LineKey, Counts] = defaultdict(Counts)
    for code, body, *_ in copies:
        counts = profiled.of_function(code, body)
        for key, line_counts in _by_line(code, body, counts):
            by_line[key].update(line_counts)
        linted = lint_rows(code.table, code.table.body == body, chosen_rules(["default"]), jobs)
        explained = {offset for finding in linted.findings for offset in finding.offsets}
        for key, line_counts in _by_line(code, body, counts_without(counts, explained)):
            unexplained_by_line[key].update(line_counts)
        for finding in linted.findings:
            activity = profiled.activity(counts_at(counts, finding.offsets), marks_spills)
            kernel.findings.append(
                HotFinding(finding.rule, finding.line, finding.message, finding.cure, activity)
            )
        kernel.notes += (f"it was not linted: {unlinted.cause}" for unlinted in linted.unlinted)

    def counts_of(line: SourceLine) -> Counts:
        return by_line[_key_of(line)]

    kernel.activity = profiled.total_activity(by_line.values(), marks_spills)
    kernel.lines.sort(key=lambda line: hottest(counts_of(line)))
    for line in kernel.lines:
        line.activity = profiled.activity(counts_of(line), marks_spills)
        for access in _ACCESSES:
            actual, ideal = (counts_of(line)[name] for name in (access.counter, access.ideal))
            if ideal and (factor := round(actual / ideal, 2)) >= _NOTABLE_EXCESS:
                # A warp waits where it uses the value, so all of the line counts, except for what
                # another finding explains, such as its spills.
                activity = profiled.activity(unexplained_by_line[_key_of(line)], marks_spills)
                message = access.message.format(factor)
                kernel.findings.append(
                    HotFinding(access.rule, line.label, message, access.cure, activity)
                )
    kernel.findings.sort(
        key=lambda finding: (-(finding.activity.executed or 0), -(finding.activity.samples or 0))
    )
    if kernel.lines and (samples := kernel.activity.samples):
        in_lines = sum(line.activity.samples or 0 for line in kernel.lines if line.activity)
        if (share := 1 - in_lines / samples) >= _NOTABLE_SHARE:
            name = kernel.label
            kernel.notes.append(f"{share:.0%} of the samples of {name} lie in code without a line")
    return None


def _by_line(code: Code, body: int, counts: FunctionCounts) -> Iterator[tuple[_LineKey, Counts]]:
    for frame, line_counts in counts_by_line(code, body, counts).items():
        function = code.frame_names(body).bare_function(frame.function)
        yield (posixpath.normpath(frame.file), frame.line, function), line_counts


def _key_of(line: SourceLine) -> _LineKey:
    return line.file, line.line, line.function
