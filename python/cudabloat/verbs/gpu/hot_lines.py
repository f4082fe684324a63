"""Ranks the source lines of each profiled kernel by what ran, for `profile --by line`.

For `--by inlined`, each line also counts for the lines at which it is inlined, up to the kernel's
own. The line tables come from the cubins that the report itself holds, so no binary is needed.
"""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from cudabloat.base.errors import NotMeasured, QueryError
from cudabloat.binary.cubin.line_table import Frame
from cudabloat.library.profiled_code import ProfiledCode, ProfiledCubin
from cudabloat.library.table.lines import CodeLocation, is_system_header
from cudabloat.profilers.counters import Profile
from cudabloat.verbs.explain.activity import (
    Counts,
    KernelCounts,
    counts_by,
    counts_by_kernel,
    function_total,
    hottest,
    line_of,
)
from cudabloat.verbs.explain.source_text import missing_text_notes, source_text
from cudabloat.verbs.gpu.profile import grouped
from cudabloat.verbs.gpu.result import HotKernel, HotLine


class _LineKey(NamedTuple):
    """A source line. Code without one has at most a function."""

    file: str = ""
    number: int = 0
    label: str | None = None
    function: str | None = None


_Path = tuple[_LineKey, ...]
"""A line, after the lines at which it is inlined."""


def hot_kernels(
    profile: Profile, by: Sequence[str], metrics: Sequence[str], inlined: bool
) -> dict[tuple[str, ...], list[HotKernel]]:
    """Group the launches `by` range or launch, and return each group's kernels, the longest first.

    `metrics` are further counters to add up for each line.
    """
    for name in metrics:
        readings = (launch.readings.get(name) for launch in profile.launches)
        if not any(reading and reading.by_instruction for reading in readings):
            raise QueryError(f"ncu has not counted {name} by instruction, so it has no lines")
    code = ProfiledCode(profile.origin)
    groups = {
        group.labels: [
            _hot_kernel(kernel, code.cubin_of(kernel.example), metrics, inlined, profile.made)
            for kernel in counts_by_kernel(group.profile, metrics)
        ]
        for group in grouped(profile, by)
    }
    if not any(kernel.has_lines for kernels in groups.values() for kernel in kernels):
        raise NotMeasured(
            f"{profile.origin}: no profiled kernel has line info; compile with -lineinfo, or give "
            "the report and the build folder to explain --profile"
        )
    return groups


def _hot_kernel(
    kernel: KernelCounts,
    cubin: ProfiledCubin | None,
    metrics: Sequence[str],
    inlined: bool,
    profiled_at: int | None,
) -> HotKernel:
    by_path = _counts_of_paths(kernel, cubin, inlined)
    marks_spills = cubin is not None and all(
        cubin.code.resource(body, "spill_stores") is not None
        for body in map(cubin.body_of_symbol.get, kernel.functions)
        if body is not None
    )
    files = dict.fromkeys(path[-1].file for path in by_path if path[-1].file)
    texts = {file: source_text(file, profiled_at) for file in files}
    lines_under = defaultdict[_Path, list[HotLine]](list)
    for path in sorted(by_path, key=lambda path: (hottest(by_path[path]), *path[-1][:2])):
        key, counts = path[-1], by_path[path]
        line = HotLine(
            label=key.label,
            file=posixpath.normpath(key.file) if key.file else None,
            function=key.function,
            text=texts[key.file].at(key.number) if key.file else None,
            activity=kernel.activity(counts, marks_spills),
            counters={name: counts[name] for name in metrics},
            inlined=lines_under[path],
        )
        lines_under[path[:-1]].append(line)
    outermost = (counts for path, counts in by_path.items() if len(path) == 1)
    notes = [*kernel.notes, *missing_text_notes(texts.values())]
    if not texts:
        notes.append("it has no line info" if cubin else "the report does not hold its code")
    return HotKernel(
        name=kernel.example.kernel,
        registers=kernel.example.setup.registers,
        launches=len(kernel.launches),
        duration_ns=kernel.duration,
        activity=kernel.total_activity(outermost, marks_spills),
        lines=lines_under[()],
        has_lines=bool(texts),
        notes=notes,
    )


def _counts_of_paths(
    kernel: KernelCounts, cubin: ProfiledCubin | None, inlined: bool
) -> dict[_Path, Counts]:
    """Add up the counts of a kernel and its callees. Lines that never ran are left out.

    A path has the counts of all the paths that continue it. Unless `inlined`, each is one line.
    """
    by_path = defaultdict[_Path, Counts](Counts)
    frames_of = _calls_to if inlined else lambda location: (line_of(location),)
    for symbol, counts in kernel.functions.items():
        if not cubin or (body := cubin.body_of_symbol.get(symbol)) is None:
            by_path[(_LineKey(),)].update(function_total(counts))
            continue
        code, names = cubin.code, cubin.code.frame_names(body)
        for frames, part in counts_by(
            frames_of, code, body, kernel.of_function(code, body)
        ).items():
            path: _Path = ()
            for frame in frames:
                label = names.label(frame) if frame.file else None
                function = names.bare_function(frame.function)
                path += (_LineKey(frame.file, frame.line, label, function),)
                by_path[path].update(part)
    return {path: counts for path, counts in by_path.items() if any(counts.values())}


def _calls_to(location: CodeLocation) -> tuple[Frame, ...]:
    """Return the frames from the function's own line down to the last one that is the user's.

    Code that lies wholly in the toolkit's headers, as a kernel of CUB does, keeps all its frames.
    """
    frames = tuple(dropwhile(lambda frame: is_system_header(frame.file), location.chain))
    return (frames or location.chain or (line_of(location),))[::-1]
