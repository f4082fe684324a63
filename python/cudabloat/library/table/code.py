"""Reads the code behind the bodies of a table: the cubin, the SASS, the PTX and the source lines.

A table holds only what a manifest records. Nothing here reads an image, or looks for nvdisasm,
until code is asked for.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, lru_cache, partial

import numpy as np

from cudabloat.base.arch import Arch
from cudabloat.binary.cubin.details import Cubin
from cudabloat.binary.cubin.line_table import LineMap
from cudabloat.binary.cubin.opcodes import INSTRUCTION_SIZE
from cudabloat.binary.cubin.spills import SpillMarks
from cudabloat.binary.image_loader import ImageLoader
from cudabloat.binary.model import Resource
from cudabloat.binary.ptx.reader import function_texts
from cudabloat.binary.workers import default_jobs
from cudabloat.library.table import bodies
from cudabloat.library.table.checkouts import in_this_checkout
from cudabloat.library.table.lines import CodeLocation, FrameNames, LineIndex, index_lines
from cudabloat.library.table.rows import Extent, Mask, Table
from cudabloat.sass.disassembler import Disassembler
from cudabloat.sass.listing import Listing

# nvdisasm takes most of a second to start, so it gets many functions at once. Its output must still
# fit in memory.
_BATCH_BYTES = 100_000 * INSTRUCTION_SIZE
_BATCH_FUNCTIONS = 2000


class Code:
    """The code of a table's bodies, by their numbers. `code_of` returns it."""

    def __init__(self, table: Table) -> None:
        self.table = table
        images_by_artifact = dict(zip(map(id, table.artifacts), table.files.images))
        read = partial(_read_image, table, images_by_artifact)
        self._compiled_files = dict(zip(map(id, table.artifacts), table.files.compiled_files))
        # Neighbouring bodies share an image, so the last few images are kept.
        self._cubin_at = lru_cache(4)(lambda extent: Cubin(read(extent)))
        self._ptx_at = lru_cache(4)(lambda extent: function_texts(read(extent)))

    def extent(self, body: int) -> Extent:
        return self.table.extents[int(self.table.extent_of_body[body])]

    def index(self, body: int) -> int:
        """Return the position of a body in the lists of its image's contents."""
        return body - int(self.table.extent_of_body.searchsorted(self.table.extent_of_body[body]))

    def symbol(self, body: int) -> str:
        return self.table.cached(bodies.symbols)[body] or ""

    def resource(self, body: int, name: Resource) -> int | None:
        """Return what a function of SASS uses of a resource, or None if that is unknown."""
        contents = self.extent(body).contents
        return contents.resources[name][self.index(body)] if contents else None

    def distinct(self, rows: Mask) -> list[int]:
        """List one body for each name, architecture and content in `rows`.

        A callee inside a kernel is left out, as it has no code of its own.
        """
        table = self.table
        selected = table.bodies_in(rows)
        selected = selected[~table.cached(bodies.roles).equal("callee")[selected]]
        firsts = np.unique(table.cached(bodies.identities)[selected], return_index=True)[1]
        return sorted(map(int, selected[firsts]))

    @cached_property
    def sizes(self) -> list[int]:
        """List the bytes of SASS or of PTX that each body has."""
        table = self.table
        code = table.unpacked_size * (table.is_category("code") | table.is_category("ptx"))
        return list(map(int, np.bincount(table.body + 1, code, len(table.extent_of_body) + 1)[1:]))

    def cubin(self, body: int) -> Cubin:
        return self._cubin_at(int(self.table.extent_of_body[body]))

    def spills(self, body: int) -> SpillMarks:
        """Return the instructions at which a function spills, without those of its callees."""
        return self.cubin(body).spills_in(self.symbol(body))

    def has_lines(self, body: int) -> bool:
        """Tell from the manifest alone whether a body's image was compiled with line info."""
        extent = self.extent(body)
        return bool(extent.item.kind == "sass" and extent.contents and extent.contents.debug_info)

    def line_map(self, body: int) -> LineMap | None:
        """Return a function's line table. A callee inside a kernel has that of the kernel."""
        if not self.has_lines(body):
            return None
        cubin = self.cubin(body)
        line_map = cubin.repaired_line_map(cubin.enclosing_function(self.symbol(body)))
        compiled_files = self._compiled_files.get(id(self.extent(body).artifact), set)
        return line_map and in_this_checkout(line_map, compiled_files)

    def line_index(self, body: int) -> LineIndex[CodeLocation]:
        """Index a function's code by where it comes from.

        A callee inside a kernel has the index and the offsets of the kernel. Without line info, the
        index tells only the function at each offset.
        """
        cubin = self.cubin(body)
        holder = cubin.enclosing_function(self.symbol(body))
        size = len(cubin.code_of(holder))
        return index_lines(self.line_map(body), cubin.functions_in(holder), size)

    def line_labels(self, body: int, offsets: Sequence[int]) -> list[str | None]:
        """Return the `file:line` of the instruction at each offset, or None where it has none."""
        if not self.has_lines(body):
            return [None] * len(offsets)
        index, names = self.line_index(body), self.frame_names(body)
        frames = (index.at(offset).frame for offset in offsets)
        return [names.label(frame) if frame else None for frame in frames]

    def frame_names(self, body: int) -> FrameNames:
        return self._frame_names[id(self.extent(body).artifact)]

    def ptx(self, body: int) -> str:
        return self._ptx_at(int(self.table.extent_of_body[body]))[self.symbol(body)]

    def ptx_for(self, body: int) -> int | None:
        """Return the body of the function's newest PTX that its GPU could compile.

        PTX from the same fatbin is preferred.
        """
        extent = self.extent(body)
        gpu = Arch.parse(extent.arch or "")
        if extent.item.kind == "ptx" or not gpu:
            return body if gpu else None

        def rank(candidate: int) -> tuple[bool, int, bool] | None:
            ptx = self.extent(candidate)
            arch = Arch.parse(ptx.arch or "")
            if ptx.artifact is not extent.artifact or not arch or not arch.runs_on(gpu):
                return None
            return ptx.fatbin is extent.fatbin, arch.number, arch.suffix == gpu.suffix

        candidates = self._ptx_bodies.get(self.table.cached(bodies.kernels)[body], ())
        ranked = [(key, candidate) for candidate in candidates if (key := rank(candidate))]
        return max(ranked)[1] if ranked else None

    def listing(self, body: int) -> Listing:
        return next(self.listings([body], jobs=1))[1]

    def listings(
        self, wanted: Iterable[int], jobs: int | None = None
    ) -> Iterator[tuple[int, Listing]]:
        """Disassemble these bodies, and yield each with its SASS in the order of their images."""
        jobs = jobs or default_jobs()
        running: deque[tuple[list[int], Future[dict[str, Listing]]]] = deque()

        def finish(most_left: int) -> Iterator[tuple[int, Listing]]:
            while len(running) > most_left:
                batch, future = running.popleft()
                yield from ((body, future.result()[self.symbol(body)]) for body in batch)

        with ThreadPoolExecutor(jobs) as pool:
            for batch in self._batches(sorted(set(wanted))):
                cubin, arch = self.cubin(batch[0]), self.extent(batch[0]).arch or ""
                indexes = {name: cubin.index_of(name) for name in map(self.symbol, batch)}
                work = pool.submit(self._disassembler.listings, cubin.data, arch, indexes)
                running.append((batch, work))
                yield from finish(jobs - 1)
            yield from finish(0)

    def _batches(self, wanted: list[int]) -> Iterator[list[int]]:
        """Split bodies into runs of nvdisasm, each of which reads one image."""
        batch: list[int] = []
        size = 0
        for body in wanted:
            is_full = size > _BATCH_BYTES or len(batch) >= _BATCH_FUNCTIONS
            if batch and (is_full or self.extent(body) is not self.extent(batch[0])):
                yield batch
                batch, size = [], 0
            batch.append(body)
            size += self.sizes[body]
        if batch:
            yield batch

    @cached_property
    def _disassembler(self) -> Disassembler:
        return Disassembler(self.table.files.tool_folder(), self.table.files.use_cache)

    @cached_property
    def _frame_names(self) -> dict[int, FrameNames]:
        pairs = zip(self.table.artifacts, self.table.files.project_roots)
        return {id(artifact): FrameNames(project) for artifact, project in pairs}

    @cached_property
    def _ptx_bodies(self) -> dict[str | None, list[int]]:
        """Map the name of each function to its bodies of PTX."""
        is_ptx = self.table.cached(bodies.archs).where(lambda arch: arch.startswith("compute"))
        names, by_name = self.table.cached(bodies.kernels), defaultdict(list)
        for body in is_ptx.nonzero()[0].tolist():
            by_name[names[body]].append(body)
        return by_name


def _read_image(table: Table, images: dict[int, ImageLoader], index: int) -> bytes:
    extent = table.extents[index]
    assert extent.image and extent.image.contents
    return images[id(extent.artifact)].read(extent.image.contents)


def code_of(table: Table) -> Code:
    """Return the code of a table's bodies.

    This is no method of `Table`, as most build steps need no code and do not import this module.
    """
    return table.whole.cached(Code)
