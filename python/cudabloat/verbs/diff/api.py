"""`diff()` opens its two inputs, and compares them as builds or as runs."""

from typing import overload

import cudabloat  # An annotation names `RunDiff` through it, which loads that only when asked.
from cudabloat.base.errors import QueryError
from cudabloat.library.api import is_trace_or_profile, load, open_run
from cudabloat.library.library import Names, Where, as_list
from cudabloat.library.loader import InputLike, StrPath, open_old_side
from cudabloat.library.table.dimensions import dimension
from cudabloat.library.table.metrics import metric
from cudabloat.library.table.query import parse_filter
from cudabloat.profilers.counters import Profile
from cudabloat.profilers.events import Trace
from cudabloat.verbs.diff.builds import Diff


@overload
def diff(  # type: ignore[overload-overlap]  # Only its file tells what a path is.
    old: InputLike,
    new: InputLike | None = None,
    *,
    pair: tuple[str, str] | None = None,
    by: Names = (),
    kernel: Names = (),
    where: Where | None = None,
    metrics: Names = (),
    jobs: int | None = None,
) -> Diff: ...


@overload
def diff(
    old: Trace | Profile | StrPath,
    new: Trace | Profile | StrPath,
    *,
    kernel: Names = (),
    where: Where | None = None,
    metrics: Names = (),
    jobs: int | None = None,
    binaries: tuple[InputLike, InputLike] | None = None,
    range: str | None = None,
    warmup: int | None = None,
) -> "cudabloat.RunDiff": ...


def diff(
    old: InputLike | Trace | Profile,
    new: InputLike | Trace | Profile | None = None,
    *,
    pair: tuple[str, str] | None = None,
    by: Names = (),
    kernel: Names = (),
    where: Where | None = None,
    metrics: Names = (),
    jobs: int | None = None,
    binaries: tuple[InputLike, InputLike] | None = None,
    range: str | None = None,
    warmup: int | None = None,
) -> "Diff | cudabloat.RunDiff":
    """Compare two builds, two traces or two profiles, as `cudabloat diff` does.

    The result's rows are grouped `by` kernel and architecture, and have the `file_size`, unless
    other dimensions and `metrics` are named. `kernel` names kernels as `-k` does.

    >>> changes = cudabloat.diff("first.o", "second.o", by="template", metrics="kernels")
    >>> changes.total.old["kernels"], changes.total.new["kernels"]
    (2, 3)
    >>> row = changes.rows[0]
    >>> row.labels, row.status, row.old, row.new
    ({'template': 'blas::advance'}, 'changed', {'kernels': 1}, {'kernels': 2})

    A `pair` names an old and a new kernel, and only those are compared. If both lie in `old`, no
    `new` is needed.

    >>> pair = cudabloat.diff("libkernels.so", pair=("plain", "spilling"), metrics="spills")
    >>> [row.new["spills"] > row.old["spills"] for row in pair.rows]
    [True, True]

    Two runs, or the paths of their reports, give a `RunDiff`. For those, `where` takes only
    `kernel`, `metrics` are ncu's, and `binaries` are the builds that they ran.

    >>> runs = cudabloat.diff("old.sqlite", "new.sqlite", kernel="spill_in_loop")
    >>> [(figure.metric, figure.status) for figure in runs.changed[0].figures]
    [('time', 'grew')]
    """
    if pair is not None and (isinstance(pair, str) or len(pair) != 2):
        raise QueryError("a pair is two names: that of the old kernel, and that of the new one")
    if pair and kernel:
        raise QueryError("a pair names its two kernels, and takes no other")
    if new is None and not pair:
        raise QueryError("a diff needs a second input, or a pair of kernels in the first")
    if is_trace_or_profile(old) or (new is not None and is_trace_or_profile(new)):
        if pair or new is None:
            raise QueryError("a pair of kernels is taken from builds, and not from runs")
        # A diff of builds should not wait for the imports of the GPU verbs.
        from cudabloat.verbs.diff.runs import RunSelection, compare_runs

        if by or set(where or {}) - {"kernel"}:
            raise QueryError("runs are compared by kernel, and take no other dimension")
        kernels = [*as_list(kernel), *as_list((where or {}).get("kernel", ()))]
        launches = RunSelection(kernels, range, warmup, as_list(metrics))
        libraries = None
        if binaries:
            new_build = load(binaries[1], jobs=jobs)
            libraries = open_old_side(binaries[0], new_build, jobs), new_build
        return compare_runs(open_run(old), open_run(new), launches, libraries)
    if binaries or range or warmup is not None:
        raise QueryError("binaries, a range and a warm-up are for two traces or two profiles")
    assert not isinstance(old, Trace | Profile) and not isinstance(new, Trace | Profile)
    grouping, shown = list(map(dimension, as_list(by))), list(map(metric, as_list(metrics)))
    selection = parse_filter(where or {})
    after = load(old if new is None else new, jobs=jobs)
    before = after if new is None else open_old_side(old, after, jobs)
    return Diff(before, after, grouping, selection, shown, pair, as_list(kernel))
