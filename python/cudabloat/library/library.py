"""Defines `Library`: some opened inputs, with their table and their code.

It is what `cudabloat.load()` returns and what every verb works on, and no other code makes a table.
A build step makes one too, and may ask it nothing. So the table, which needs numpy, and what only
some questions need are imported where they are used.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import cudabloat  # Public annotations name types through it, which loads them only when asked.
from cudabloat.base.arch import Arch
from cudabloat.base.errors import InputError, QueryError
from cudabloat.base.units import join_first
from cudabloat.binary.model import Artifact
from cudabloat.build_tree.objects import sources_of_objects
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.build_tree.tree import BuildTree

if TYPE_CHECKING:
    from cudabloat.library.table.code import Code
    from cudabloat.library.table.dimensions import Dimension
    from cudabloat.library.table.rows import Table
    from cudabloat.profilers.events import Trace

Names = str | Sequence[str]
Where = Mapping[str, Names]

_MOST_NAMES = 8


def as_list(names: Names) -> list[str]:
    """Return one name or several as a list, without repeats."""
    return list(dict.fromkeys([names] if isinstance(names, str) else names))


@dataclass(frozen=True)
class Input:
    """One artifact, and where it came from."""

    path: Path
    """The binary, manifest or revision that it was opened from."""
    artifact: Artifact
    binaries: Sequence[Path] = ()
    """The files that hold its code. A manifest may have none beside it."""
    target_build: TargetBuild | None = None
    """Its CMake target, if it lies in a build tree."""
    tree: BuildTree | None = None
    """Its build tree, if the user has named the whole tree."""
    note: str | None = None
    """A sentence for the user: why its manifest did not serve, or which record it is."""
    replaces_manifest: bool = False
    """Whether it was measured because its manifest was missing or out of date."""
    commit: str | None = None
    """The commit that it is a record of."""
    unrecorded: Sequence[str] = ()
    """The targets of that commit's build that have no record."""
    newer_parts: Sequence[str] = ()
    """The libraries that have changed since it linked them. Its artifact no longer lists them."""

    @property
    def is_unchecked(self) -> bool:
        """Tell whether it is a target that lacks the build's verdicts, which a manifest holds."""
        return self.replaces_manifest and self.artifact.build is not None

    @property
    def damage(self) -> str | None:
        """Return one message for all that could not be read, or None if all could."""
        problems = self.artifact.problems
        more = f" (and {len(problems) - 1:,} more)" if len(problems) > 1 else ""
        return f"{self.path}: {problems[0]}{more}" if problems else None


class Library:
    """One or more measured files, as `load()` returns them."""

    def __init__(
        self, inputs: Sequence[Input], given_paths: Sequence[Path] = (), cached: bool = True
    ) -> None:
        """`given_paths` are as the user named them. With `cached`, disassemblies are kept."""
        self.inputs, self._cached = inputs, cached
        self.given_paths = given_paths or [item.path for item in inputs]
        self.traces: Sequence[Trace] = ()
        self.new_kernel_names: Mapping[str, str] = {}
        self.problems: list[str] = [damage for item in inputs if (damage := item.damage)]
        """What could not be read, with one message for each damaged file."""

    @property
    def notes(self) -> list[str]:
        """Say which commit a `rev:` input stands for, and which manifests were out of date."""
        return list(dict.fromkeys(item.note for item in self.inputs if item.note))

    @property
    def unfinished(self) -> list[str]:
        """List, in sentences, what a build tree lacks, as when a budget has stopped its build."""
        from cudabloat.build_tree.freshness import FreshnessChecker
        from cudabloat.build_tree.unfinished import has_stopped

        notes = []
        if unbuilt := [target.label for target in self.unbuilt if target.plan["is_in_all"]]:
            notes.append(f"not built, so not counted: {join_first(unbuilt, _MOST_NAMES)}")
        older = [
            f"{item.artifact.target} (than {join_first(list(item.newer_parts), _MOST_NAMES)})"
            for item in self.inputs
            if item.newer_parts
        ]
        if older:
            notes.append(
                f"older than a part, whose old code it holds: {join_first(older, _MOST_NAMES)}"
            )
        if has_stopped(item.artifact for item in self.inputs):
            rest = (item.target_build for item in self.inputs if item.tree and not item.newer_parts)
            answers = map(FreshnessChecker().freshness, filter(None, rest))
            outdated = [answer.message for answer in answers if answer.state == "outdated"]
            notes += outdated[:_MOST_NAMES]
        return [f"unfinished build; {note}" for note in notes]

    @property
    def architectures(self) -> list[Arch]:
        """List the architectures of its SASS, PTX and LTO-IR, the oldest first."""
        labels = {image.arch for item in self.inputs for image in item.artifact.images}
        return sorted(filter(None, map(Arch.parse, filter(None, labels))))

    def query(
        self, by: Names = (), where: Where | None = None, metrics: Names = ("file_size",)
    ) -> "cudabloat.Node":
        """Return the total of the rows that match `where`, with a level for each of `by`.

        >>> lib = cudabloat.load("libkernels.so")
        >>> tree = lib.query(by="arch", where={"kind": "sass"}, metrics=["kernels"])
        >>> {node.label: node["kernels"] for node in tree.children}
        {'sm_80': 13, 'sm_90': 13}
        """
        from cudabloat.library.table.dimensions import dimension
        from cudabloat.library.table.metrics import metric
        from cudabloat.library.table.query import parse_filter, query, select

        grouping, selection = list(map(dimension, as_list(by))), parse_filter(where or {})
        table = self.for_dimensions([*grouping, *selection]).table
        return query(table, select(table, selection), grouping, list(map(metric, as_list(metrics))))

    def kernel(
        self, pattern: str, arch: Arch | str | None = None, **where: str
    ) -> "cudabloat.Kernel":
        """Return the one kernel that `pattern` names, as `-k` reads it.

        Without `arch` it is SASS, of which there must be one architecture. Other dimensions narrow
        the choice, such as `source="gemm.cu"`. Unless exactly one kernel matches, a `QueryError`
        lists the candidates.

        >>> kernel = cudabloat.load("libkernels.so").kernel("spilling", arch="sm_90")
        >>> kernel.registers, kernel.spills > 0, kernel.opcodes["HGMMA"]
        (64, True, 0)
        """
        from cudabloat.library.kernel import find_kernel

        return find_kernel(self.code, pattern, {**where, "arch": str(arch)} if arch else where)

    def kernels(
        self, pattern: str | None = None, arch: Arch | str | None = None, **where: str
    ) -> "list[cudabloat.Kernel]":
        """Return every kernel, once for each architecture, in the order of their names.

        The arguments narrow the list as in `kernel()`. If they leave nothing, that is a
        `QueryError`, as a loop over the list would otherwise check nothing. A kernel that has SASS
        is listed without its PTX, unless `arch` asks for that.

        >>> lib = cudabloat.load("libkernels.so")
        >>> [kernel.name for kernel in lib.kernels(arch="sm_90") if kernel.spills]
        ['spilling', 'spilling_doubles']
        """
        from cudabloat.library.kernel import find_kernels

        return find_kernels(self.code, pattern, {**where, "arch": str(arch)} if arch else where)

    # What follows is for the rest of the package, and is not in the manual.

    @cached_property
    def table(self) -> "Table":
        from cudabloat.binary.image_loader import ImageLoader
        from cudabloat.library.table.rows import FileAccess, Table

        inputs = self.inputs
        files = FileAccess(
            images=[
                ImageLoader(str(item.path), item.binaries, bool(item.commit)) for item in inputs
            ],
            project_roots=list(map(_project_root, inputs)),
            compile_times=[partial(_compile_times, item) for item in inputs],
            tool_folder=partial(_compiler_folder, inputs),
            use_cache=self._cached,
            binaries=[item.binaries for item in inputs],
            objects=[partial(_objects, item) for item in inputs],
            compiled_files=[cache(partial(_compiled_files, item)) for item in inputs],
        )
        return Table([item.artifact for item in inputs], files, self.new_kernel_names)

    @property
    def code(self) -> "Code":
        """Return the reader of its functions' cubins, SASS and PTX."""
        from cudabloat.library.table.code import code_of

        return code_of(self.table)

    @property
    def origin(self) -> str:
        """Name the library for a message, as the user did."""
        return ", ".join(map(str, self.given_paths))

    @property
    def input(self) -> Input:
        """Return its only input. It must have exactly one."""
        (only,) = self.inputs
        return only

    @property
    def artifact(self) -> Artifact:
        """Return its only artifact. It must have exactly one."""
        return self.input.artifact

    @property
    def per_input(self) -> "list[Library]":
        """Return a library for each of its inputs, and the same ones on every call."""
        # To cache [self] would make a reference cycle, which keeps a large table in memory.
        return [self] if len(self.inputs) == 1 else self._per_input

    @cached_property
    def unbuilt(self) -> list[TargetBuild]:
        """List the targets that its build trees lack, in the configurations that were begun."""
        trees = dict.fromkeys(item.tree for item in self.inputs if item.tree)
        configs = {item.target_build.config for item in self.inputs if item.target_build}
        return [
            target_build
            for tree in trees
            for target_build in tree.target_builds
            if target_build.config in configs and target_build.is_unbuilt
        ]

    def with_inputs(self, inputs: Sequence[Input]) -> "Library":
        """Return a library of other inputs, with the settings and the traces of this one."""
        copy = Library(inputs, self.given_paths, self._cached)
        copy.traces = self.traces
        return copy

    def for_dimensions(self, dimensions: "Collection[Dimension]") -> "Library":
        """Return this library, with its table divided as far as these dimensions need."""
        from cudabloat.library.table.dimensions import LINE, table_for

        table = table_for(self.table, dimensions)
        if table is self.table:
            return self
        if table.is_divided and not LINE.applies(table).any():
            raise QueryError(
                f"{self.origin} has no line info; compile it with -lineinfo, or use explain"
            )
        copy = self.with_inputs(self.inputs)
        copy.table = table
        return copy

    def refuse_damage(self) -> None:
        """Raise an `InputError` if any input could not be read in full."""
        if self.problems:
            raise InputError("\n    ".join(self.problems))

    @cached_property
    def _per_input(self) -> "list[Library]":
        return [self.with_inputs([item]) for item in self.inputs]


def _project_root(item: Input) -> str | None:
    return item.target_build.plan["root"] if item.target_build else None


def _objects(item: Input) -> dict[Path, str]:
    """Map the objects of a target, and of the libraries that it links, to their sources."""
    if not item.target_build:
        return {}
    providers = [item.target_build]
    others = {sibling.target: sibling for sibling in item.target_build.siblings()}
    for provider in providers:
        names = [*provider.plan["inputs"], *provider.plan["links"]]
        providers += (others.pop(name) for name in names if name in others)
    return {
        path: source
        for provider in providers
        for path, source in sources_of_objects(provider).items()
    }


def _compiled_files(item: Input) -> set[str]:
    from cudabloat.build_tree.dependencies import read_build_graph

    graph = read_build_graph(item.target_build) if item.target_build else None
    rules = (graph.rule_of(str(path), built_at=0) for path in _objects(item)) if graph else ()
    return {
        Path(name).as_posix() for rule in rules if rule for name in (*rule.inputs, *rule.headers)
    }


def _compile_times(item: Input) -> dict[str, int] | None:
    from cudabloat.build_tree.compile_times import compile_times

    return compile_times(item.target_build) if item.target_build else None


def _compiler_folder(inputs: Sequence[Input]) -> Path | None:
    """Return the folder of the CUDA compiler that built the first input, if a build tree tells."""
    if not inputs:
        return None
    first = inputs[0]
    if first.target_build and first.target_build.compiler_folder:
        return first.target_build.compiler_folder
    tree = first.tree.folder if first.tree else BuildTree.folder_around(first.path)
    return BuildTree(tree).compiler_folder if tree else None
