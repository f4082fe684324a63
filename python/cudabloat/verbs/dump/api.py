"""Chooses the functions that `cudabloat dump` writes, and makes their texts.

A dump can take gigabytes, so the texts are made one at a time, as they are written.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from cudabloat.base.arch import arch_order
from cudabloat.base.units import plural
from cudabloat.binary.cubin.opcodes import INSTRUCTION_SIZE
from cudabloat.library.table import bodies
from cudabloat.library.table.code import Code
from cudabloat.library.table.rows import Mask
from cudabloat.output.listings import Annotations, listing_text, ptx_text
from cudabloat.sass import Listing

_TEXT_PER_INSTRUCTION = 56


@dataclass(frozen=True)
class DumpExtras:
    """What is wanted beside the plain listings."""

    cubins: bool
    graph: str | None
    """The format of the control-flow graphs."""
    lines: bool
    encodings: bool


class DumpedFunction(NamedTuple):
    """A function for one architecture, with the numbers of its bodies in SASS and in PTX."""

    kernel: str
    arch: str
    sass: int | None
    ptx: int | None

    @property
    def body(self) -> int:
        """Return its body in SASS, or else that in PTX."""
        return next(body for body in (self.sass, self.ptx) if body is not None)


class Dump:
    """The functions that have some of `rows`, with identical copies taken once."""

    def __init__(self, code: Code, rows: Mask, extras: DumpExtras, jobs: int | None) -> None:
        self.code, self.extras, self._jobs = code, extras, jobs
        self.functions = _choose_functions(code, rows)

    @property
    def estimated_size(self) -> int:
        """Estimate the bytes of its folder, which has each text alone and in `all_kernels`."""
        sizes, functions = self.code.sizes, self.functions
        sass = sum(sizes[function.sass] for function in functions if function.sass is not None)
        ptx = sum(sizes[function.ptx] for function in functions if function.ptx is not None)
        copies = 2 + bool(self.extras.graph) + 2 * self.extras.encodings
        return sass // INSTRUCTION_SIZE * _TEXT_PER_INSTRUCTION * copies + 2 * ptx

    def notes_on_ptx(self) -> Iterator[str]:
        """Say which functions have no PTX, and why."""
        lacking = [function for function in self.functions if function.ptx is None]
        if archs := sorted({function.arch for function in lacking}, key=arch_order):
            if any(extent.is_prelink for extent in self.code.table.extents):
                remedy = "a device link keeps none that runs as it is; dump the object files"
            elif all(self.code.extent(function.body).is_lone_cubin for function in lacking):
                remedy = "a cubin holds none; Triton keeps it in the .ptx file beside the cubin"
            else:
                number = archs[0].removeprefix("sm_")
                remedy = f"it was built without; add {number}-virtual to CUDA_ARCHITECTURES"
            count = plural(len({function.kernel for function in lacking}), "function")
            yield f"there is no PTX of {count} for {', '.join(archs)}: {remedy}"

    def notes_on_lines(self) -> Iterator[str]:
        """Say so if source lines are wanted, and some function has none."""
        images = (self.code.extent(function.body).contents for function in self.functions)
        if self.extras.lines and not all(image and image.debug_info for image in images):
            yield "some of the code has no source lines; build it with -lineinfo"

    def texts(self) -> Iterator[tuple[DumpedFunction, Listing | None, str]]:
        """Yield each function with its listing and the text of that, or else with its PTX."""
        by_body = {
            function.sass: function for function in self.functions if function.sass is not None
        }
        for body, listing in self.code.listings(by_body, self._jobs):
            function = by_body[body]
            annotations = self._annotations(body) if self.extras.lines else Annotations()
            text = listing_text(listing, function.kernel, annotations, self.extras.encodings)
            yield function, listing, text
        for function in self.functions:
            if function.sass is None:
                yield function, None, self.ptx(function)

    def ptx(self, function: DumpedFunction) -> str:
        body = function.ptx
        assert body is not None
        return ptx_text(self.code.ptx(body), function.kernel, self.code.extent(body).arch)

    def _annotations(self, body: int) -> Annotations:
        spills = self.code.cubin(body).spill_offsets(self.code.symbol(body))
        return Annotations(self.code.line_map(body), set(spills.tolist()))


def _choose_functions(code: Code, rows: Mask) -> list[DumpedFunction]:
    kernels, archs = code.table.cached(bodies.kernels), code.table.cached(bodies.archs)
    identities = code.table.cached(bodies.identities)
    functions = []
    for body in code.distinct(rows):
        if arch := archs[body]:
            sass = body if arch.startswith("sm") else None
            functions.append(DumpedFunction(kernels[body] or "", arch, sass, code.ptx_for(body)))
    # PTX is written beside its SASS, and needs a folder of its own only where there is no SASS.
    beside_sass = {
        identities[function.ptx]
        for function in functions
        if function.sass is not None and function.ptx is not None
    }
    return [
        function
        for function in functions
        if function.sass is not None or identities[function.body] not in beside_sass
    ]
