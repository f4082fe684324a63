"""These records hold what is known about one artifact, and are also the manifest's format.

    Artifact > Member > Region                  bytes that are not device images
                      > Fatbin > Image          one cubin, PTX module or LTO-IR module
             > Contents                         what an image holds, once per distinct payload

The docstrings become the descriptions of the published JSON schema.
"""

from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0, le=2**48)]

Kind = Literal[
    "host", "sass", "ptx", "lto", "tile", "optix", "amd", "host-lto", "unopened", "other"
]
Part = Literal["code", "data", "metadata", "debug", "container", "prelink"]
Cpu = Literal["x86", "arm", "power"]
Compression = Literal["lz4", "zstd"]
DebugInfo = Literal["lines", "full"]
Idleness = Literal["returns", "traps"]
Role = Literal["kernel", "function", "callee"]
Resource = Literal["registers", "stack", "shared", "constant", "spill_stores", "spill_loads"]
Category = Literal[
    "code",
    "ptx",
    "ltoir",
    "constant",
    "data",
    "capmerc",
    "merc",
    "info",
    "reloc",
    "symbols",
    "unwind",
    "debug",
    "elf",
    "fatbin",
    "other",
]

LaunchAttributes = dict[str, list[Count]]

KINDS: tuple[Kind, ...] = get_args(Kind)
HOST_KINDS: tuple[Kind, ...] = ("host", "host-lto", "unopened")
"""The bytes of these kinds are not counted as device code, though the last two may hide some."""
OPAQUE_KINDS: dict[Kind, str] = {
    "lto": "LTO-IR",
    "tile": "Tile IR",
    "optix": "OptiX IR",
    "amd": "AMD code",
    "host-lto": "an object in a host compiler's LTO form",
    "unopened": "what could not be opened",
    "other": "an entry of unknown kind",
}
"""These kinds of image do not show their kernels. The values name them in messages."""
PARTS: tuple[Part, ...] = get_args(Part)
RESOURCES: tuple[Resource, ...] = get_args(Resource)
PART_OF: dict[Category, Part] = {
    "code": "code",
    "ptx": "code",
    "ltoir": "code",
    "constant": "data",
    "data": "data",
    "capmerc": "metadata",
    "merc": "metadata",
    "info": "metadata",
    "reloc": "metadata",
    "symbols": "metadata",
    # Every cubin has a .debug_frame, so a budget of no debug info must not count it.
    "unwind": "metadata",
    "debug": "debug",
    "elf": "container",
    "fatbin": "container",
    "other": "data",
}

JIT_CACHE = "JIT cache"
"""The format of an artifact whose members are the cubins that JIT compilers have cached."""
POINTER = -1
"""In `Contents.calls`, this is the caller of the functions whose address is taken."""
UNKNOWN_OPCODE = "?"
"""This stands in `Contents.opcodes` for the instructions that could not be named."""


class ManifestPart(Struct, omit_defaults=True):
    """A part of the manifest.

    A field that has its default value is left out of the file. One that a later release has added
    is passed over.
    """


class Variable(ManifestPart):
    """A `__device__` or `__constant__` variable that has bytes in its image.

    Its `size` is a part of the image's `common` bytes of that `category`. In PTX, that is the text
    of its definition. `digest` covers its initial value, and `in_bank` is what it takes of the
    constant bank. A `symbol` in brackets stands for many small variables, such as all strings.
    """

    symbol: str
    category: Category
    size: Count
    digest: str = ""
    in_bank: Count = 0


class Contents(ManifestPart):
    """What a cubin or a PTX module holds. Its columns have one item per function.

    `common` and `sizes` divide the unpacked bytes between the image as a whole and its
    functions. `symbols` are indexes into the artifact's symbols. A `callee` is a function that
    lies inside a kernel's code and spills. `private` functions have internal linkage.
    `digests` cover a function's code, constants and relocations; `unscheduled_digests` do the
    same without the control bits. A null resource is unknown, for the reason in `unknown`.
    `idle` has the indexes of the PTX functions in which every instruction is known to be idle.

    For the index of each SASS function that calls any, `calls` has the indexes of the functions and
    callees that it calls in this image, and `external_calls` the symbols of those elsewhere.
    `indirect_calls` lists the functions that call through a pointer. The index -1 stands for such
    a pointer, and calls the functions whose address is taken. Where `calls` is absent, none of the
    three was recorded.

    `barriers` has the number of block barriers, by the index of each SASS function that uses more
    than one. Where it is absent, they were not recorded.

    `steady_digests` are by the index of each function that reads a constant bank of its whole
    image. They cover the names of what it reads there, and not the offsets.

    `constant_bank` is the size of the bank that holds the `__constant__` variables. Where
    `variables` is absent, neither was recorded.

    `launch_attributes` are by the index of each SASS kernel that declares any: `max_threads`,
    `required_threads`, `max_registers`, `cluster`, `max_cluster_blocks`, and without a number
    `explicit_cluster` and `blocks_are_clusters`. `device_linked` tells whether nvlink wrote the
    cubin. Where either is absent, it was not recorded.
    """

    arch: str
    common: dict[Category, Count]
    symbols: list[Count]
    roles: list[Role]
    private: list[bool]
    digests: list[str]
    sizes: dict[Category, list[Count]]
    launch_bounds: list[Count | None]
    unscheduled_digests: list[str] = []
    resources: dict[Resource, list[Count | None]] = {}
    opcodes: dict[str, list[Count]] = {}
    unknown: dict[str, str] = {}
    toolkit: str | None = None
    relocatable: bool = False
    source: str | None = None
    debug_info: DebugInfo | None = None
    asserts: bool = False
    idle: dict[Idleness, list[Count]] = {}
    calls: dict[int, list[Count]] | None = None
    external_calls: dict[int, list[str]] = {}
    indirect_calls: list[Count] = []
    barriers: dict[int, Count] | None = None
    steady_digests: dict[int, str] = {}
    variables: list[Variable] | None = None
    constant_bank: Count = 0
    launch_attributes: dict[int, LaunchAttributes] | None = None
    device_linked: bool | None = None

    @property
    def unnamed(self) -> dict[Category, int]:
        """Return the bytes that belong to no function and to no variable, by category."""
        sizes = dict(self.common)
        for variable in self.variables or ():
            sizes[variable.category] = sizes.get(variable.category, 0) - variable.size
        return sizes


class ParsedImage(Struct):
    """What the reader of one cubin or PTX module returns. It is no part of the manifest.

    `contents.symbols` is filled in later, when the symbols of all images are numbered together.
    """

    contents: Contents
    symbols: list[str]
    unknown_instructions: dict[bytes, dict[int, int]] = {}
    """A sample of each code that the opcode table lacks, and how often each function has it."""


class Variant(Struct, frozen=True, omit_defaults=True):
    """How Triton has compiled a cubin, and how it launches it.

    `settings` are the tile, the element types and the options, as in `64x64,f16,warps=4,stages=3`.
    `arguments` are names and types; `:16` follows the type of one that is a multiple of 16.
    """

    settings: str
    threads: Count
    dynamic_shared: Count
    arguments: tuple[tuple[str, str], ...] = ()
    source: str | None = None


class Image(ManifestPart):
    """One cubin, PTX module or opaque entry.

    It takes `header_size` and `stored_size` bytes of its member, and `zipped_size` bytes of a
    package. `contents` is a key of the artifact's contents; it is absent where the payload is
    opaque, damaged or a pre-link copy that was left packed. A `grouped` image is compressed
    together with others, and its sizes on disk are its share. The kind `unopened` is a packed
    member that could not be looked into, for the `reason` given. `jit` marks an image that
    Triton or CuPy has compiled.
    """

    kind: Kind
    arch: str | None
    header_size: Count
    stored_size: Count
    unpacked_size: Count
    compression: Compression | None = None
    zipped_size: Count | None = None
    contents: str | None = None
    damaged: bool = False
    grouped: bool = False
    reason: str | None = None
    jit: bool = False
    variant: Variant | None = None

    @property
    def file_size(self) -> int:
        return self.header_size + self.stored_size if self.zipped_size is None else self.zipped_size


class Fatbin(ManifestPart):
    """The images of one translation unit or device link, or an image that stands alone.

    `lto_options` are those that its LTO-IR was compiled with.
    """

    images: list[Image]
    section: str | None = None
    source: str | None = None
    prelink: bool = False
    lto_options: str | None = None


class Region(ManifestPart):
    """Bytes outside any image: host code and data, headers and padding."""

    kind: Kind
    part: Part
    size: Count
    section: str | None = None
    zipped_size: Count | None = None

    @property
    def file_size(self) -> int:
        return self.size if self.zipped_size is None else self.zipped_size


class Member(ManifestPart):
    """A file in an archive or a package. The one without a name is the artifact itself.

    `loads_modules` is set where it has no image, and yet calls the driver to load device code.
    `cpu` is the family of processors that it was built for, where it is a host file with images.
    """

    name: str | None = None
    regions: list[Region] = []
    fatbins: list[Fatbin] = []
    loads_modules: bool = False
    cpu: Cpu | None = None

    @property
    def file_size(self) -> int:
        images = sum(image.file_size for fatbin in self.fatbins for image in fatbin.images)
        return images + sum(region.file_size for region in self.regions)


class Declaration(ManifestPart):
    """A budget as it was written, in the shape of its TOML table."""

    place: str
    table: dict[str, Any]


class Build(ManifestPart):
    """What the build knew about the artifact.

    `budgets` are those that its CMake code declared. `config_files` are the TOML files with the
    others, from the top source folder. `mode` is the variable CUDABLOAT_MODE, where it was set.
    `parts` are the OBJECT and static libraries whose device code it holds.
    `borrows_code` marks a program whose device code all comes from the build's other targets.
    `unnamed_sources` are those whose code it holds without their names, as after a host compiler's
    LTO. `installed` marks a target that the project installs. `uses_find_cuda` marks one whose
    sources are compiled by CMake's old module FindCUDA, and not by its language CUDA.
    """

    target: str
    config: str | None = None
    cuda: str | None = None
    budgets: list[Declaration] = []
    config_files: list[str] = []
    mode: str | None = None
    borrows_code: bool = False
    parts: list[str] = []
    unnamed_sources: list[str] = []
    installed: bool = False
    uses_find_cuda: bool = False


class Contributor(ManifestPart):
    """One of the largest items behind a verdict. `more` counts those left out after it."""

    labels: dict[str, str]
    value: int | None
    baseline: int | None = None
    more: Count = 0


Status = Literal["passed", "failed", "unknown", "skipped", "unmatched", "accepted"]
Mode = Literal["error", "maintainer", "warn", "off"]
Evidence = Literal["kernels", "bytes"]
BoundKind = Literal["max", "min", "growth", "require", "forbid", "gpus"]


class Verdict(ManifestPart):
    """The outcome of one bound of one budget, on one target.

    `budget` identifies the budget, and `place` is the `file:line` that declares it. `status` is
    `passed` only if something was judged: `judged` says how much, in `judged_unit`. `value` is the
    figure of the worst group, and `limit` its bound. For `gpus`, `limit` is the GPU's SM number;
    for `require` and `forbid`, `metric` is the pattern.

    `unmatched` means that the budget's `patterns`, or bounds, found nothing in this target. That
    is an error unless the budget is `optional`, or they find something in another target. A
    `suggestion` is a similar pattern that does match. In the `mode` maintainer only a failure stops
    a build, and in warn no verdict does.

    `accepted` is growth over the budget that a commit's trailer has accepted. `deferred` are the
    sources of a library that only a link can judge, and that the target which links them must.

    `scope` is what the budget selects, in words. `slack` describes a budget that is far too loose,
    and `acceptable` marks a verdict that accepting the growth would end. `bodies` are the functions
    behind a failure, numbered through the artifact's images in their order, without the pre-link
    copies.

    `size_unit` is the unit in which the budget states a size, such as `MB`. `lacks_baseline` marks
    growth that is unknown because the target has no baseline at all.
    """

    place: str
    status: Status
    message: str
    metric: str | None = None
    value: int | None = None
    limit: int | None = None
    reason: str | None = None
    contributors: list[Contributor] = []
    patterns: list[str] = []
    slack: str | None = None
    acceptable: bool = False
    bound: BoundKind | None = None
    scope: str | None = None
    bodies: list[Count] = []
    budget: str = ""
    target: str = ""
    config: str | None = None
    judged: Count = 0
    judged_unit: Evidence | None = None
    mode: Mode = "error"
    optional: bool = False
    deferred: list[str] = []
    suggestion: str | None = None
    size_unit: str | None = None
    lacks_baseline: bool = False


class HostItem(ManifestPart):
    """The host bytes of one template in one source, as a round figure."""

    template: str
    size: Count
    source: str | None = None


class Artifact(ManifestPart):
    """One measured file. With any `problems` it is incomplete, and no budget passes on it.

    `host_summary` lists its largest host templates where the binary may not be at hand: in the
    record of a commit, and after a failed build step with a budget on host bytes.
    """

    file: str
    format: str
    file_size: Count
    members: list[Member]
    symbols: list[str]
    contents: dict[str, Contents]
    build: Build | None = None
    problems: list[str] = []
    verdicts: list[Verdict] = []
    host_summary: list[HostItem] = []

    @property
    def target(self) -> str:
        return self.build.target if self.build else self.file.rpartition("/")[2]

    @property
    def device_size(self) -> int:
        regions = (region for member in self.members for region in member.regions)
        items: list[Region | Image] = [*regions, *self.images]
        return self.file_size - sum(item.file_size for item in items if item.kind in HOST_KINDS)

    @property
    def fatbins(self) -> list[Fatbin]:
        return [fatbin for member in self.members for fatbin in member.fatbins]

    @property
    def images(self) -> list[Image]:
        return [image for fatbin in self.fatbins for image in fatbin.images]

    @property
    def shows_device_code(self) -> bool:
        """Tell whether it has an image, readable or not, or loads some from elsewhere."""
        return any(member.fatbins or member.loads_modules for member in self.members)

    @property
    def sources(self) -> set[str]:
        """Return the sources whose device code it is known to hold."""
        named = {fatbin.source for fatbin in self.fatbins}
        return {*filter(None, named), *(self.build.unnamed_sources if self.build else ())}

    @property
    def archs(self) -> set[str]:
        """Return the architectures that it was built for. Pre-link copies may have others."""
        linked = (fatbin for fatbin in self.fatbins if not fatbin.prelink)
        return {image.arch for fatbin in linked for image in fatbin.images if image.arch}

    @property
    def toolkits(self) -> list[str]:
        """List the CUDA versions that made its cubins, oldest first."""
        versions = {contents.toolkit for contents in self.contents.values() if contents.toolkit}
        return sorted(versions, key=lambda version: (len(version.partition(".")[0]), version))
