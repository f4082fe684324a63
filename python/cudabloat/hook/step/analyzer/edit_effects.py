"""Says what an edit has done to the kernels of a target, below its line in the build's log."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cudabloat.base.units import format_exact
from cudabloat.binary.model import Artifact
from cudabloat.build_tree.objects import device_objects
from cudabloat.build_tree.target_build import TargetBuild

if TYPE_CHECKING:
    from cudabloat.library.match.resources import FigureChange

_MOST_KERNELS = 3


def worse_kernel_lines(
    target_build: TargetBuild, previous: Artifact, artifact: Artifact
) -> Iterator[str]:
    """Yield a line for each of the few kernels that got worse since the `previous` link.

    The kernels of a static or OBJECT library are left to the line of that library.
    """
    libraries = target_build.with_linked_libraries()[1:]
    of_libraries = {source for library in libraries for source in device_objects(library).values()}
    if all(fatbin.source in of_libraries for fatbin in artifact.fatbins):
        return
    from cudabloat.library.match.resources import worse_kernels

    kernels = worse_kernels(previous, artifact, of_libraries)
    has_several_archs = sum(arch.startswith("sm_") for arch in artifact.archs) > 1
    for kernel in kernels[:_MOST_KERNELS]:
        name = f"{kernel.label} on {kernel.arch}" if has_several_archs else kernel.label
        yield f"{name}: {', '.join(map(_describe, kernel.changes))}"
    if rest := len(kernels[_MOST_KERNELS:]):
        yield f"and {rest:,} more got worse"


def _describe(change: "FigureChange") -> str:
    name, now = change.figure.name, format_exact(change.new, change.figure.unit)
    return f"new, {name} {now}" if change.old is None else f"{name} {change.old:,} -> {now}"
