"""Finds the kernels whose registers, spills or other resources got worse since the last link.

A build step asks this after every edit of a kernel, with or without budgets. So it reads only the
images that differ, and needs no table.
"""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cudabloat.base.arch import Arch, arch_order
from cudabloat.base.names import CALL_ARROW, kernel_label, short_name, signatures, template_of
from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import Unit
from cudabloat.binary.model import Artifact, Contents
from cudabloat.library.match.pairs import Criterion, if_unique, match
from cudabloat.library.occupancy import Occupancy, max_block_of, occupancy_of


class Figure(NamedTuple):
    """Something that is compared between two versions of a kernel."""

    name: str
    unit: Unit
    is_worse_if_lower: bool = False


_REGISTERS = Figure("registers", "count")
_SPILLS = Figure("spills", "bytes")
_STACK = Figure("stack", "bytes")
_SHARED = Figure("shared", "bytes")
_OCCUPANCY = Figure("occupancy", "percent", is_worse_if_lower=True)
_MAX_BLOCK = Figure("max_block", "count", is_worse_if_lower=True)
_FP64 = Figure("FP64 instructions", "count")
_MOST_SERIOUS_FIRST = (_SPILLS, _STACK, _FP64, _MAX_BLOCK, _OCCUPANCY, _REGISTERS, _SHARED)
_FP64_MNEMONICS = ("DADD", "DMUL", "DFMA")


class FigureChange(NamedTuple):
    """One figure before and after an edit. A new kernel has no `old`."""

    figure: Figure
    old: int | None
    new: int

    @property
    def loss(self) -> int:
        """Return by how much the figure got worse, which is negative for a gain."""
        rise = self.new - (self.old or 0)
        return -rise if self.figure.is_worse_if_lower else rise


class WorseKernel(NamedTuple):
    """A kernel that got worse, on the architecture where it suffered most."""

    label: str
    arch: str
    changes: list[FigureChange]


class _Measured(NamedTuple):
    """A function's registers, spills and other figures, in one cubin of one build."""

    symbol: str
    arch: str
    source: str | None
    figures: tuple[tuple[Figure, int], ...]
    launch_bounds: int | None


@dataclass(eq=False)
class _Version:
    """The old or the new version of a function that an edit has changed, added or removed."""

    name: str
    measured: _Measured
    digests = ()
    code_size = 0


_CRITERIA: list[Criterion[_Version]] = [
    Criterion(lambda version: (version.measured.arch, version.name, version.measured.source)),
    Criterion(lambda version: (version.measured.arch, version.name)),
    Criterion(lambda version: (version.measured.arch, short_name(version.name)), if_unique),
    # Another tile size is another instance of the same template.
    Criterion(lambda version: (version.measured.arch, *_templates(version.name)), if_unique),
]


def worse_kernels(
    old: Artifact, new: Artifact, ignored_sources: Container[str] = ()
) -> list[WorseKernel]:
    """List the kernels that got worse, and the new ones that spill, the most serious first."""
    before = Counter(_functions(old, new.contents, ignored_sources))
    after = Counter(_functions(new, old.contents, ignored_sources))
    worse = [
        (pair.new, changes)
        for pair in match(_versions(before - after), _versions(after - before), _CRITERIA)
        if pair.new and (pair.old or pair.new.measured.arch in old.archs)
        if (changes := _changes(pair.old.measured if pair.old else None, pair.new.measured))
    ]
    if not worse:
        return []
    worse.sort(key=lambda item: (_seriousness(item[1]), arch_order(item[0].measured.arch)))
    labels = ShortLabels(version.name for version in _versions(after))
    by_name: dict[str, WorseKernel] = {}
    for version, changes in reversed(worse):
        kernel = WorseKernel(labels[version.name], version.measured.arch, changes)
        by_name.setdefault(version.name, kernel)
    return list(by_name.values())


def _functions(
    artifact: Artifact, unchanged_images: Container[str], ignored_sources: Container[str]
) -> Iterator[_Measured]:
    for fatbin in artifact.fatbins:
        if fatbin.prelink or (fatbin.source and fatbin.source in ignored_sources):
            continue
        for key in (image.contents for image in fatbin.images if image.kind == "sass"):
            if key and key not in unchanged_images:
                contents = artifact.contents[key]
                for index, symbol in enumerate(contents.symbols):
                    yield _Measured(
                        artifact.symbols[symbol],
                        contents.arch,
                        fatbin.source,
                        tuple(_figures(contents, index)),
                        contents.launch_bounds[index],
                    )


def _figures(contents: Contents, index: int) -> Iterator[tuple[Figure, int]]:
    """Yield the figures of a function that are known."""
    known = {name: column[index] for name, column in contents.resources.items()}
    stores, loads = known["spill_stores"], known["spill_loads"]
    figures: dict[Figure, int | str | None] = {
        _REGISTERS: known["registers"],
        _SPILLS: None if stores is None or loads is None else stores + loads,
        _STACK: known["stack"],
        _SHARED: known["shared"],
    }
    arch = Arch.parse(contents.arch)
    if arch and contents.roles[index] == "kernel" and not contents.relocatable:
        occupancy = occupancy_of(arch, contents, index)
        figures[_OCCUPANCY] = occupancy.percent if isinstance(occupancy, Occupancy) else None
        figures[_MAX_BLOCK] = max_block_of(arch, contents, index)
    if contents.opcodes:
        columns = filter(None, map(contents.opcodes.get, _FP64_MNEMONICS))
        figures[_FP64] = sum(column[index] for column in columns)
    return ((figure, value) for figure, value in figures.items() if isinstance(value, int))


def _versions(functions: Counter[_Measured]) -> list[_Version]:
    names = signatures([function.symbol for function in functions])
    return list(map(_Version, map(kernel_label, names), functions))


def _templates(name: str) -> Iterator[str]:
    """Yield the template of a kernel, and of the callee if the name is that of one."""
    return (template_of(part, is_kernel=False) for part in name.split(CALL_ARROW))


def _changes(old: _Measured | None, new: _Measured) -> list[FigureChange]:
    """List the figures that are worth showing, or none unless one of them got worse."""
    now = dict(new.figures)
    if not old:
        return [FigureChange(_SPILLS, None, now[_SPILLS])] if now.get(_SPILLS) else []
    changes = {
        figure: FigureChange(figure, value, now[figure])
        for figure, value in old.figures
        if now.get(figure, value) != value
    }
    # Spills lie on the stack, and whoever declares a smaller block knows of it.
    if _SPILLS in changes:
        changes.pop(_STACK, None)
    if now.get(_MAX_BLOCK) == new.launch_bounds:
        changes.pop(_MAX_BLOCK, None)
    # Only the first FP64 instruction is likely to be an accident.
    if _FP64 in changes and changes[_FP64].old:
        del changes[_FP64]
    # A gain in these may be the cause of a loss in another figure, as fewer registers are of
    # spills.
    causes = (_REGISTERS, _SHARED, _SPILLS)
    shown = [change for change in changes.values() if change.loss > 0 or change.figure in causes]
    # More registers are a fair price for fewer spills.
    is_mended = _SPILLS in changes and changes[_SPILLS].loss < 0
    return shown if any(change.loss > 0 for change in shown) and not is_mended else []


def _seriousness(changes: list[FigureChange]) -> tuple[int, ...]:
    losses = {change.figure: max(change.loss, 0) for change in changes}
    return tuple(losses.get(figure, 0) for figure in _MOST_SERIOUS_FIRST)
