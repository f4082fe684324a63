"""Lays artifacts out as one table, in which every byte is in exactly one row.

    extent   an image (a cubin, a PTX module), or a region of a file that lies outside any image
    body     one copy of a function, in one image
    row      the bytes of one category (code, relocations, symbols) in one extent

A row belongs to one body, to one device variable, or to neither.

Extents, bodies, variables and rows are each numbered from 0 through the whole table, and a column
is a numpy array with an item for each, since libtorch_cuda has a million rows. So
`column[table.extent]` spreads a column of the extents over the rows. A row without a body has the
body -1, and `column[table.body]` therefore needs one more item at the end, for those rows.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cudabloat.binary.containers import cupy
from cudabloat.binary.image_loader import ImageLoader
from cudabloat.binary.model import (
    JIT_CACHE,
    KINDS,
    PART_OF,
    PARTS,
    Artifact,
    Category,
    Contents,
    Fatbin,
    Image,
    Kind,
    Member,
    Region,
)
from cudabloat.library.table.launch_figures import as_launched

if TYPE_CHECKING:
    from cudabloat.library.table.host import HostNames

Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]
T = TypeVar("T")
Label = TypeVar("Label", bound=Hashable)

WeightedOffsets = tuple[Ints, Ints | None]
"""The offsets of some instructions in a function, and what each counts for if that is not 1."""

NO_VALUE = -1
"""The value of a row to which a metric does not apply. A metric that is summed has 0 there."""

CATEGORIES = list(PART_OF)
_NO_CATEGORY = -1
_CATEGORY_CODES = {category: code for code, category in enumerate(CATEGORIES)}
# These give the code of each category together with the code of its part.
_CODES = {name: (code, PARTS.index(PART_OF[name])) for name, code in _CATEGORY_CODES.items()}
_PRELINK_CODES = {name: (code, PARTS.index("prelink")) for name, code in _CATEGORY_CODES.items()}
# An image whose contents were not read is a single row, of this category.
_UNREAD: dict[Kind, Category] = {**dict.fromkeys(KINDS, "other"), "lto": "ltoir", "ptx": "ptx"}
_OF_LONE_CUBINS = ("cubin", cupy.FORMAT, JIT_CACHE)


class Labels(Generic[Label]):
    """A column of labels, stored as indexes (`codes`) into the distinct labels (`names`).

    The code 0 stands for no label, so `names[0]` is always None.
    """

    def __init__(self, names: list[Label | None], codes: Ints) -> None:
        self.names, self.codes = names, codes

    @classmethod
    def of(cls, labels: Iterable[Label | None]) -> "Labels[Label]":
        items = list(labels)
        names = list(dict.fromkeys([None, *items]))
        codes = dict(zip(names, range(len(names))))
        return cls(names, np.fromiter(map(codes.__getitem__, items), np.int64, len(items)))

    def __getitem__(self, index: int) -> Label | None:
        name: Label | None = self.names[self.codes[index]]
        return name

    def take(self, indexes: Ints) -> "Labels[Label]":
        """Return the labels at `indexes`. The index -1 gives no label."""
        # A table keeps dozens of such columns, so the codes are as narrow as they can be.
        narrowest = np.int16 if len(self.names) < 2**14 else np.int32
        codes: Ints = np.append(self.codes, 0).astype(narrowest)
        return Labels(self.names, codes[indexes])

    def where(self, test: Callable[[Label], object]) -> Mask:
        """Select the items whose label passes a test, which runs once for each distinct label."""
        passes = [name is not None and bool(test(name)) for name in self.names]
        return np.array(passes, bool)[self.codes]

    def equal(self, *labels: Label) -> Mask:
        """Select the items that have one of these labels."""
        return self.where(lambda name: name in labels)

    def present(self, rows: Mask | None = None) -> list[Label]:
        """List the distinct labels that occur among `rows`, or else anywhere."""
        used = np.bincount(self.codes if rows is None else self.codes[rows]).nonzero()[0]
        return [name for code in used.tolist() if (name := self.names[code]) is not None]

    def tolist(self) -> list[Label | None]:
        return [self.names[code] for code in self.codes.tolist()]


class Column(NamedTuple):
    """The values of one metric, with an item for each row or for each group of rows."""

    values: Ints
    """Where a value is unknown, this is the part of it that is known."""
    causes: Labels[str] | None = None
    """Why a value is unknown. A value that is known has no label here."""


class Extent(NamedTuple):
    """An image or a region, together with the artifact, member and fatbin that it lies in."""

    artifact: Artifact
    member: Member
    item: Region | Image
    fatbin: Fatbin | None = None
    fatbin_number: int = 0
    contents: Contents | None = None
    """The functions of a readable image. A pre-link copy has None, as its rows have no bodies."""

    @property
    def image(self) -> Image | None:
        return self.item if isinstance(self.item, Image) else None

    @property
    def arch(self) -> str | None:
        return self.item.arch if isinstance(self.item, Image) else None

    @property
    def source(self) -> str | None:
        return self.fatbin.source if self.fatbin else None

    @property
    def section(self) -> str | None:
        holder = self.item if isinstance(self.item, Region) else self.fatbin
        return holder.section if holder else None

    @property
    def is_prelink(self) -> bool:
        return bool(self.fatbin and self.fatbin.prelink)

    @property
    def is_lone_cubin(self) -> bool:
        """Tell whether it is a file of its own, which a program loads and launches by name."""
        return self.artifact.format in _OF_LONE_CUBINS and not self.artifact.build


class FileAccess(NamedTuple):
    """The way to what a manifest lacks: code, host symbols, source paths and compile times.

    Each sequence has an item for each artifact. Nothing is read until a question needs it.
    """

    images: Sequence[ImageLoader] = ()
    project_roots: Sequence[str | None] = ()
    """The folders to which the paths of sources are relative."""
    compile_times: Sequence[Callable[[], dict[str, int] | None]] = ()
    """Each returns the milliseconds by source, or None if no build has logged them."""
    tool_folder: Callable[[], Path | None] = lambda: None
    """Returns the folder in which to look for nvdisasm first."""
    use_cache: bool = True
    binaries: Sequence[Sequence[Path]] = ()
    objects: Sequence[Callable[[], dict[Path, str]]] = ()
    """Each returns the source of every object that a build has put into the artifact."""
    compiled_files: Sequence[Callable[[], set[str]]] = ()
    """Each returns the paths of the sources and headers from which a build has made the objects."""


class Table:
    """The rows of some artifacts.

    It stores where each row lies and how large it is. Every other column is a function of the
    table, and is read through `cached`.
    """

    is_divided = False
    """Whether a function's code has a row for each source line; see `divided`."""
    host_names: "HostNames | None" = None
    """The labels of the host bytes, if those have a row for each symbol; see `host`."""
    host_piece: Ints
    """In such a table, the index of each row in the columns of `host_names`, or -1."""

    def __init__(
        self,
        artifacts: Sequence[Artifact],
        files: FileAccess | None = None,
        new_names: Mapping[str, str] | None = None,
    ) -> None:
        """Lay out the rows. `new_names` relabel some kernels, as on the old side of a diff."""
        self.artifacts, self.files, self.new_names = artifacts, files or FileAccess(), new_names
        self.extents = [extent for artifact in artifacts for extent in _extents(artifact)]
        self.launched: Labels[str] | None = None
        """Whether each row's kernel was launched. It is None until traces have been joined."""
        self._columns: dict[Hashable, object] = {}
        counts = [len(extent.contents.symbols) if extent.contents else 0 for extent in self.extents]
        self.extent_of_body: Ints = np.repeat(np.arange(len(counts)), counts)

        runs, unpacked = self._runs_of_rows()
        extent, category, part, first_body, length, variable = runs.T
        run = np.repeat(np.arange(len(runs)), length)
        within = np.arange(len(run)) - (np.cumsum(length) - length)[run]
        # A body drops its empty rows, but keeps that of its code, which is all that a callee has.
        kept = (unpacked > 0) | (first_body < 0)[run] | (category == _CATEGORY_CODES["code"])[run]
        run = run[kept]
        self.extent: Ints = extent[run]
        self.body: Ints = first_body[run] + within[kept]
        self.variable: Ints = variable.astype(np.int32)[run]
        self.category: Ints = category.astype(np.int8)[run]
        self.part: Ints = part.astype(np.int8)[run]
        self.unpacked_size: Ints = unpacked[kept]
        self.installed_size, self.file_size = self._sizes_on_disk()

    def __len__(self) -> int:
        return len(self.extent)

    @property
    def artifact_of_extent(self) -> Ints:
        """Return the index in `artifacts` of each extent's artifact."""
        indexes = {id(artifact): index for index, artifact in enumerate(self.artifacts)}
        return self.of_extents(lambda extent: indexes[id(extent.artifact)])

    def cached(self, compute: "Callable[[Table], T]") -> T:
        """Return `compute(self)`, which is computed on first use and then kept."""
        if compute not in self._columns:
            self._columns[compute] = compute(self)
        return self._columns[compute]  # type: ignore[return-value]

    def of_extents(self, value: Callable[[Extent], int]) -> Ints:
        """Return a column with a number for each extent."""
        return np.fromiter(map(value, self.extents), np.int64, len(self.extents))

    def of_bodies(self, values: Callable[[Extent, Contents], Iterable[T]]) -> Iterable[T]:
        """Yield an item for each body, given a function that lists the items of one image."""
        return chain.from_iterable(
            values(extent, extent.contents) for extent in self.extents if extent.contents
        )

    def label_by_extent(self, label: Callable[[Extent], str | None]) -> Labels[str]:
        """Give each row the label of its extent."""
        return Labels.of(map(label, self.extents)).take(self.extent)

    def select_by_extent(self, test: Callable[[Extent], bool]) -> Mask:
        """Select the rows whose extent passes a test."""
        return self.of_extents(test)[self.extent] > 0

    def is_category(self, category: Category) -> Mask:
        mask: Mask = self.category == _CATEGORY_CODES[category]
        return mask

    def bodies_in(self, rows: Mask) -> Ints:
        """List the bodies that have a row among `rows`, in ascending order."""
        # np.unique would import numpy.ma, which costs a build step a tenth of a second.
        return np.bincount(self.body[rows] + 1, minlength=1)[1:].nonzero()[0]

    # A table that is divided by source line overrides the next three.

    @property
    def whole(self) -> "Table":
        """Return the table that has one row of code for each function."""
        return self

    def undivided(self, rows: Mask) -> "tuple[Table, Mask]":
        """Return the table that has one row of code for each function, and `rows` in that."""
        return self, rows

    def by_instruction(self, totals: Ints, find: Callable[[int], WeightedOffsets]) -> Ints:
        """Divide each body's total between its rows, by the instructions that `find` gives."""
        return totals

    def _repeat_rows(self, coarse: "Table", origin: Ints) -> None:
        """Start a finer table, in which each row is a copy of the row `origin` of a coarse one."""
        self.artifacts, self.extents, self.files = coarse.artifacts, coarse.extents, coarse.files
        self.new_names, self.extent_of_body = coarse.new_names, coarse.extent_of_body
        self._columns = {}
        self.extent, self.body = coarse.extent[origin], coarse.body[origin]
        self.category, self.part = coarse.category[origin], coarse.part[origin]
        self.variable, self.unpacked_size = coarse.variable[origin], coarse.unpacked_size[origin]
        self.launched = coarse.launched and coarse.launched.take(origin)
        if coarse.host_names:
            self.host_names, self.host_piece = coarse.host_names, coarse.host_piece[origin]

    def _runs_of_rows(self) -> tuple[Ints, Ints]:
        """Return the rows in run-length form, and the unpacked size of each row.

        A run is (extent, category, part, first body, length, variable). It has a row for each body
        of its extent, or else a single row without a body.
        """
        runs: list[int] = []
        sizes: list[int] = []
        first_body, variable_numbers = 0, count()
        for index, extent in enumerate(self.extents):
            item, contents = extent.item, extent.contents
            if isinstance(item, Region):
                code = _NO_CATEGORY if item.kind == "host" else _CATEGORY_CODES["fatbin"]
                runs += (index, code, PARTS.index(item.part), -1, 1, -1)
                sizes.append(0)
                continue
            codes = _PRELINK_CODES if extent.is_prelink else _CODES
            common = contents.unnamed if contents else {_UNREAD[item.kind]: item.unpacked_size}
            for category, size in common.items():
                runs += (index, *codes[category], -1, 1, -1)
                sizes.append(size)
            if contents:
                for variable in contents.variables or ():
                    runs += (index, *codes[variable.category], -1, 1, next(variable_numbers))
                    sizes.append(variable.size)
                for category, column in contents.sizes.items():
                    runs += (index, *codes[category], first_body, len(column), -1)
                    sizes += column
                first_body += len(contents.symbols)
            if item.header_size:
                runs += (index, *codes["fatbin"], -1, 1, -1)
                sizes.append(0)
        return np.array(runs, np.int64).reshape(-1, 6), np.array(sizes, np.int64)

    def _sizes_on_disk(self) -> tuple[Ints, Ints]:
        """Return each row's installed size and file size, which differ only inside a package.

        Compressed bytes belong to no one row. They are shared out in proportion to the rows' sizes
        before the compression: first those of an image, and then those of a package.
        """
        stored = self.of_extents(_stored_size)
        headers = self.of_extents(lambda extent: extent.image.header_size if extent.image else 0)
        installed = self._share_out(stored, self.unpacked_size)
        installed += np.where(self.is_category("fatbin"), headers[self.extent], 0)
        if all(extent.item.zipped_size is None for extent in self.extents):
            return installed, installed
        zipped = self.of_extents(lambda extent: extent.item.file_size)
        return installed, self._share_out(zipped, installed)

    def _share_out(self, totals: Ints, weights: Ints) -> Ints:
        """Divide each extent's total between its rows, in proportion to their weights.

        Rounding the running sums makes the shares add up exactly. If an extent's weights are all
        zero, its first row gets the total.
        """
        first = np.searchsorted(self.extent, np.arange(len(totals)))
        weights = weights.copy()
        if not len(weights):
            return weights
        weights[first[np.add.reduceat(weights, first) == 0]] = 1
        running = np.cumsum(weights)
        running -= (running[first] - weights[first])[self.extent]
        ratio = totals / np.add.reduceat(weights, first)
        given = np.rint(running * ratio[self.extent]).astype(np.int64)
        shares: Ints = np.diff(given, prepend=0)
        shares[first] = given[first]
        return shares


def combine(first: Ints, second: Ints) -> Ints:
    """Number the distinct pairs of two columns from 0, in sorted order, and return each item's."""
    pairs = first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second
    size = int(pairs.max(initial=0)) + 1
    # Marking the pairs that occur is faster than sorting them, unless they are sparse.
    if size > 4 * len(pairs):
        return np.unique(pairs, return_inverse=True)[1].astype(np.int64)
    used = np.zeros(size, bool)
    used[pairs] = True
    numbers: Ints = (np.cumsum(used) - 1)[pairs]
    return numbers


def _extents(artifact: Artifact) -> Iterator[Extent]:
    for member in artifact.members:
        for region in member.regions:
            yield Extent(artifact, member, region)
        for number, fatbin in enumerate(member.fatbins):
            for image in fatbin.images:
                key = None if fatbin.prelink else image.contents
                contents = artifact.contents[key] if key else None
                extent = Extent(artifact, member, image, fatbin, number, contents)
                if contents and image.jit:
                    extent = extent._replace(contents=as_launched(contents, image.variant))
                yield extent


def _stored_size(extent: Extent) -> int:
    return extent.item.stored_size if isinstance(extent.item, Image) else extent.item.size
