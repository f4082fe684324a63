"""Defines `explain()`, the function behind `cudabloat explain`.

A kernel whose lines cannot be had is still described, and the result's `problems` say why.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cudabloat.base.errors import InputError, QueryError
from cudabloat.binary.model import Verdict
from cudabloat.library.api import load, open_run
from cudabloat.library.kernel import named_kernels
from cudabloat.library.library import Library, Names, Where, as_list
from cudabloat.library.loader import InputLike, StrPath, open_old_side
from cudabloat.library.locating import CompileSettings, FunctionCopy, Located, Locator
from cudabloat.library.table import bodies
from cudabloat.library.table.calls import with_callees
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.query import Filter, parse_filter, select
from cudabloat.library.table.rows import Ints
from cudabloat.profilers.counters import Profile
from cudabloat.verbs.explain import choosing
from cudabloat.verbs.explain.counterparts import Counterparts
from cudabloat.verbs.explain.describing import describe
from cudabloat.verbs.explain.growth import kernel_change
from cudabloat.verbs.explain.loops import Loops, describe_loops, loop_changes
from cudabloat.verbs.explain.profiled import add_activity, join_profile
from cudabloat.verbs.explain.result import ExplainedKernel, Explanation, KernelChange

_HOW_TO_SELECT = "select kernels with --kernel or --where"
_HOW_TO_SEE_REGISTERS = "add --loops to see the peak of live registers in each loop"


class _KernelSelection(NamedTuple):
    """The kernels that the user has asked for."""

    patterns: list[str]
    where: Filter
    top: int | None

    @property
    def is_given(self) -> bool:
        return bool(self.patterns or self.where)


class _Described(NamedTuple):
    """The record of a kernel, and the code from which it was made."""

    kernel: ExplainedKernel
    problem: str | None
    """Why the kernel has no lines."""
    functions: Mapping[int, Located]
    """The kernel and its callees, by their bodies."""

    @property
    def copies(self) -> list[FunctionCopy]:
        return [located.copy for located in self.functions.values() if located.copy]

    @property
    def is_of_edited_sources(self) -> bool:
        return any(copy.has_newer_sources and not copy.is_as_built for copy in self.copies)


def explain(
    *paths: InputLike,
    kernel: Names | None = None,
    where: Where | None = None,
    against: InputLike | None = None,
    profile: Profile | StrPath | None = None,
    loops: bool = False,
    top: int | None = 5,
    jobs: int | None = None,
    on_compile: Callable[[str], None] | None = None,
) -> Explanation:
    """Tell which lines and inlined calls the `top` worst kernels come from.

    `kernel` and `where` select the kernels. Without them it takes those behind the build's
    failures. Where an input is a build folder without line info, the sources concerned are compiled
    again into the cache, and `on_compile` is first called with the name of each. With a `profile`,
    the kernels, their lines and their lint findings are ranked by what ran. `loops` adds each
    kernel's loops, which need nvdisasm and no line info, and `against` then compares those.

    >>> result = cudabloat.explain("libkernels.so", kernel="spilling", where={"arch": "sm_90"})
    >>> result.kernels[0].cap.registers
    64
    >>> result.status, result.kernels[0].lines  # It has no line info, and is no build folder.
    (2, [])
    """
    selection = _KernelSelection(as_list(kernel or ()), parse_filter(where or {}), top)
    library, settings = load(*paths, jobs=jobs), CompileSettings(jobs, on_compile)
    if profile is None:
        old = None if against is None else open_old_side(against, library, jobs)
        result = _explain_build(library, selection, old, settings, loops)
    elif loops:
        raise QueryError("a profile is explained by line, and not by loop")
    elif against is not None:
        raise QueryError("a profile is of one build, and cannot be explained against another")
    elif isinstance(run := open_run(profile), Profile):
        result = _explain_profile(library, selection, run, settings)
    else:
        raise InputError(f"{run.origin} is a trace, and only a profile counts instructions")
    # Several kernels often lack their lines for the same reason.
    result.problems = list(dict.fromkeys(result.problems))
    return result


def _explain_build(
    library: Library,
    selection: _KernelSelection,
    against: Library | None,
    settings: CompileSettings,
    with_loops: bool,
) -> Explanation:
    """Explain the selected kernels, or else those behind the build's failures."""
    result = Explanation([])
    failures = list(choosing.failures_of(library))
    has_verdicts = any(item.artifact.verdicts for item in library.inputs)
    if failures and not selection.is_given:
        result.failures = [
            f"{verdict.place}: {verdict.target}: {verdict.message}" for verdict, _ in failures
        ]
        chosen = choosing.interleave(library.table, (behind for _, behind in failures))
        if not chosen:
            result.problems.append(f"no SASS is behind these failures; {_HOW_TO_SELECT}")
    elif has_verdicts and not selection.is_given and not against:
        result.notes.append(f"no budget has failed in {library.origin}; {_HOW_TO_SELECT}")
        return result
    else:
        chosen = _worst_selected(library, selection)

    counterparts = Counterparts(against, library) if against else None
    if against and counterparts and chosen:
        chosen = counterparts.changed(chosen)
        if not chosen:
            result.notes.append(f"the code of these kernels is the same in {against.origin}")

    shown = chosen[: selection.top]
    result.left_out = len(chosen) - len(shown)
    failed = (
        choosing.metric_of(verdict) for verdict, behind in failures if set(behind) & set(shown)
    )
    opcodes = {metric.name: metric for metric in failed if metric and metric.counts_instructions}
    described = _describe_all(library, shown, settings, list(opcodes.values()))
    result.kernels = [item.kernel for item in described]
    if _note_registers(library, dict(zip(shown, result.kernels)), failures) and not with_loops:
        result.notes.append(_HOW_TO_SEE_REGISTERS)
    old_bodies = [counterparts.of(body) for body in shown] if counterparts else []
    for kernel, old_body in zip(result.kernels, old_bodies):
        if against and old_body is None:
            kernel.notes.append(f"it is new, as {against.origin} does not have it")
    if with_loops:
        loops = [_add_loops(result, item) for item in described]
        if against:
            _add_loop_changes(result, loops, old_bodies, against)
    else:
        result.problems += [item.problem for item in described if item.problem]
        if against:
            _add_changes(result, old_bodies, against, settings)
    return result


def _note_registers(
    library: Library,
    kernels: Mapping[int, ExplainedKernel],
    failures: Sequence[tuple[Verdict, list[int]]],
) -> bool:
    """Note the count of each kernel that has failed on registers, and tell whether any has."""
    identities, has_any = library.table.cached(bodies.identities), False
    for body, kernel in kernels.items():
        verdicts = [
            verdict
            for verdict, behind in failures
            if choosing.metric_of(verdict) is choosing.REGISTERS
            and identities[body] in identities[behind]
        ]
        if not verdicts or kernel.registers is None:
            continue
        caps = [verdict.limit or 0 for verdict in verdicts if verdict.bound == "max"]
        allowed = (
            f"its budget allows {min(caps)}" if caps else "has grown more than its budget allows"
        )
        kernel.notes.append(
            f"{kernel.label} uses {kernel.registers} registers on {kernel.arch}, and {allowed}"
        )
        has_any = True
    return has_any


def _explain_profile(
    library: Library, selection: _KernelSelection, profile: Profile, settings: CompileSettings
) -> Explanation:
    """Explain the selected kernels that took longest in the profile."""
    counts, notes, problems = join_profile(library, _selected_bodies(library, selection), profile)
    shown = list(counts)[: selection.top]
    result = Explanation([], len(counts) - len(shown), notes=notes, problems=problems)
    for body, (kernel, problem, functions) in zip(shown, _describe_all(library, shown, settings)):
        result.kernels.append(kernel)
        mismatch = add_activity(kernel, counts[body], functions, settings.jobs)
        result.problems += filter(None, (problem, mismatch))
    return result


def _selected_bodies(library: Library, selection: _KernelSelection) -> Ints:
    table = library.table
    selected = table.bodies_in(select(table, selection.where))
    if selection.patterns:
        matches = [named_kernels(table, pattern) for pattern in selection.patterns]
        selected = selected[np.logical_or.reduce(matches)[selected]]
    return selected


def _worst_selected(library: Library, selection: _KernelSelection) -> list[int]:
    """List the selected functions, the worst first.

    A function that a selected kernel calls is left out, as it is explained as a part of that.
    """
    table = library.table
    chosen = choosing.worst_first(table, _selected_bodies(library, selection))
    if not chosen:
        among = " among what is selected" if selection.is_given else ""
        raise QueryError(f"{library.origin} has no SASS to explain{among}")
    is_kernel = table.cached(bodies.roles).equal("kernel")
    kernels = (body for body in chosen if is_kernel[body])
    callees = [callee for kernel in kernels for callee in with_callees(table, kernel)[1:]]
    identities = table.cached(bodies.identities)
    covered = np.isin(identities[chosen], identities[callees]) & ~is_kernel[chosen]
    return [body for body, is_covered in zip(chosen, covered) if not is_covered]


def _describe_all(
    library: Library,
    chosen: Sequence[int],
    settings: CompileSettings | None,
    opcodes: Sequence[Metric] = (),
    in_full: bool = True,
) -> list[_Described]:
    """Describe each chosen function with its callees. `in_full` adds the loops and the calls."""
    functions_of = {body: with_callees(library.table, body) for body in chosen}
    located = Locator(library, settings).locate(set().union(*functions_of.values()))
    return [
        _Described(
            describe(library.code, body, located, opcodes, loops=in_full, calls=in_full),
            located[body].problem,
            {function: located[function] for function in functions_of[body]},
        )
        for body in chosen
    ]


def _add_changes(
    result: Explanation,
    old_bodies: Sequence[int | None],
    against: Library,
    settings: CompileSettings,
) -> None:
    """Compare each kernel of the result with its old body, where it has one."""
    pairs = list(zip(old_bodies, result.kernels))
    wanted = [body for body, kernel in pairs if body is not None and kernel.lines_from]
    described = dict(zip(wanted, _describe_all(against, wanted, settings, in_full=False)))
    for body, kernel in pairs:
        if body is None or not (old := described.get(body)):
            continue
        if old.is_of_edited_sources:
            result.problems.append(
                f"{against.origin} was built from sources that have changed since, so its "
                "lines are lost; build the old side with -lineinfo, or from its own checkout"
            )
        elif old.problem:
            result.problems.append(old.problem)
        else:
            kernel.change = kernel_change(old.kernel, kernel)
            if not old.kernel.same_code:
                kernel.notes.append(
                    f"compiling the old {old.kernel.label} again gave other code than was built"
                )


def _add_loops(result: Explanation, described: _Described) -> Loops | None:
    """Give a kernel its loops. They need its code, but not its lines."""
    kernel = described.kernel
    if not described.copies:
        result.problems.append(
            f"the loops of {kernel.label} need its code, which no manifest or record holds; "
            "name its binary or its build folder"
        )
        return None
    loops = describe_loops(kernel, described.copies)
    kernel.loops = list(loops.values())
    kernel.notes += filter(None, [described.problem])
    return loops


def _add_loop_changes(
    result: Explanation,
    loops: Sequence[Loops | None],
    old_bodies: Sequence[int | None],
    against: Library,
) -> None:
    """Compare the loops of each kernel of the result with those of its old body."""
    for kernel, new_loops, body in zip(result.kernels, loops, old_bodies):
        if body is None or new_loops is None:
            continue
        # The old side is not compiled again, as its sources have usually been edited since.
        (old,) = _describe_all(against, [body], None, in_full=False)
        if not old.copies or not old.kernel.same_code:
            result.problems.append(f"{against.origin} does not hold the old code of {kernel.label}")
            continue
        changes = loop_changes(describe_loops(old.kernel, old.copies), new_loops)
        kernel.change = KernelChange(
            old.kernel.name, old.kernel.code_size, old.kernel.spills, [], changes
        )
