"""The Python interface: `cudabloat.load()` and what it returns."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cudabloat.analysis.launched import join_traces
from cudabloat.arch import Arch
from cudabloat.binary.cubin_details import Attributes, Cubin, Resources
from cudabloat.binary.scan import ScanOptions
from cudabloat.errors import InputError, QueryError
from cudabloat.inputs import Input, open_inputs
from cudabloat.model import UNKNOWN_OPCODE
from cudabloat.patterns import Pattern
from cudabloat.runtime.events import Trace
from cudabloat.sass import Listing
from cudabloat.table import bodies
from cudabloat.table.code import Code
from cudabloat.table.dimensions import ARCH, KERNEL, KIND, ROLE, SYMBOL, TEMPLATE, dimension
from cudabloat.table.metrics import METRICS, metric
from cudabloat.table.query import Node, nearest_label, parse_filter, query, select

__all__ = ["Arch", "Cubin", "Kernel", "Library", "Node", "load"]

_MOST_CANDIDATES = 20


class Opcodes(dict[str, int]):
    """Instructions by mnemonic. A mnemonic that does not occur has the count 0."""

    def __missing__(self, mnemonic: str) -> int:
        return 0


@dataclass(frozen=True)
class Kernel:
    """One kernel for one architecture. None is unknown, for the reason in `unknown`."""

    name: str
    symbol: str
    arch: str
    sources: tuple[str, ...]
    """The sources that hold a copy. The figures are those of one copy."""
    copies: int
    digest: str
    file_size: int
    unpacked_size: int
    code_size: int
    instructions: int | None
    registers: int | None
    stack: int | None
    shared: int | None
    constant: int | None
    spill_stores: int | None
    spill_loads: int | None
    spills: int | None
    launch_bounds: int | None
    """The most threads per block, or None where the kernel declares no bound."""
    opcodes: Opcodes | None
    unknown: dict[str, str]
    _code: Code = field(repr=False, compare=False)
    _body: int = field(repr=False, compare=False)

    @cached_property
    def sass(self) -> Listing:
        """Its instructions, from nvdisasm."""
        return self._code.listing(self._sass_body)

    @cached_property
    def ptx(self) -> str | None:
        """The newest PTX that its GPU could compile; None if it was built without."""
        body = self._code.ptx_for(self._body)
        return None if body is None else self._code.ptx(body)

    @cached_property
    def cubin(self) -> Cubin:
        """The cubin that holds it, with its neighbours."""
        return self._code.cubin(self._sass_body)

    @property
    def resources(self) -> Resources:
        return self.cubin.resources(self.symbol)

    @property
    def attributes(self) -> Attributes:
        return self.cubin.attributes(self.symbol)

    @property
    def _sass_body(self) -> int:
        if not self.arch.startswith("sm_"):
            raise QueryError(f"{self.name} for {self.arch} is PTX, which has no SASS yet")
        return self._body


_KERNEL_METRICS = [METRICS[name] for name in Kernel.__annotations__ if name in METRICS]


class Library:
    """One or more measured files."""

    def __init__(self, inputs: Sequence[Input], near: Path | None = None) -> None:
        self._code = Code.of(inputs, near)
        self._table = self._code.table
        self.problems = [damage for item in inputs if (damage := item.damage)]
        """What could not be read, one message per damaged file."""

    @property
    def architectures(self) -> list[Arch]:
        """Those of its SASS, PTX and LTO-IR, the oldest first."""
        return sorted(filter(None, map(Arch.parse, ARCH.labels(self._table).present())))

    def query(
        self,
        by: str | Sequence[str] = (),
        where: Mapping[str, str | Sequence[str]] | None = None,
        metrics: str | Sequence[str] = ("file_size",),
    ) -> Node:
        """The total of the rows that match `where`, with a level below it for each of `by`."""
        return query(
            self._table,
            select(self._table, parse_filter(where or {})),
            [dimension(name) for name in ([by] if isinstance(by, str) else by)],
            [metric(name) for name in ([metrics] if isinstance(metrics, str) else metrics)],
        )

    def kernel(self, pattern: str, arch: Arch | str | None = None, **where: str) -> Kernel:
        """The one kernel whose signature, template or symbol matches `pattern`.

        Without `arch` it is SASS, of which there must be one architecture. Other dimensions
        narrow the choice, such as `source="gemm.cu"`.
        """
        table, wanted = self._table, Pattern(pattern)
        named = ROLE.labels(table).equal("kernel") & (
            KERNEL.labels(table).where(wanted.matches)
            | TEMPLATE.labels(table).where(wanted.matches)
            | SYMBOL.labels(table).where(wanted.matches)
        )
        if not named.any():
            hint = nearest_label(pattern, KERNEL.labels(table).present())
            raise QueryError(f"no kernel matches '{pattern}'{hint}")
        rows = named & select(table, parse_filter({**where, "arch": str(arch)} if arch else where))
        if not arch and (sass := rows & KIND.labels(table).equal("sass")).any():
            rows = sass

        copies = sorted(set(table.body[rows if rows.any() else named].tolist()))
        identities = table.cached(bodies.identities)
        distinct = list({int(identities[body]): body for body in copies}.values())
        if not rows.any() or len(distinct) > 1:
            what = f"{len(distinct)} kernels match" if rows.any() else "no kernel there matches"
            lines = [self._describe(body) for body in distinct[:_MOST_CANDIDATES]]
            lines += ["..."] * (len(distinct) > _MOST_CANDIDATES)
            raise QueryError("\n    ".join([f"{what} '{pattern}'; the candidates are", *lines]))
        return self._kernel(copies)

    def _describe(self, body: int) -> str:
        columns = (self._table.cached(c) for c in (bodies.kernels, bodies.archs, bodies.sources))
        return "  ".join(filter(None, (column[body] for column in columns)))

    def _kernel(self, copies: list[int]) -> Kernel:
        table, body = self._table, copies[0]
        rows = table.body == body
        node = query(table, rows, [], _KERNEL_METRICS)
        unknown = {name: cause for name, (cause, _) in node.unknown.items()}
        contents, index = self._code.place(body).contents, self._code.index(body)
        assert contents
        opcodes = Opcodes(
            {name: n for name, counts in contents.opcodes.items() if (n := counts[index])}
        )
        if not opcodes or UNKNOWN_OPCODE in opcodes:
            unknown["opcodes"] = contents.unknown.get("opcodes", "PTX has no SASS instructions")
        sources = table.cached(bodies.sources)
        return Kernel(
            name=KERNEL.labels(table).present(rows)[0],
            symbol=SYMBOL.labels(table).present(rows)[0],
            arch=ARCH.labels(table).present(rows)[0],
            sources=tuple(filter(None, dict.fromkeys(sources[c] for c in copies))),
            digest=contents.digests[index],
            opcodes=None if "opcodes" in unknown else opcodes,
            unknown=unknown,
            _code=self._code,
            _body=body,
            **{**node.values, "copies": len(copies)},  # type: ignore[arg-type]
        )


def load(
    *paths: str | os.PathLike[str],
    jobs: int | None = None,
    allow_incomplete: bool = False,
    traces: Sequence[Trace] = (),
) -> Library:
    """Measure binaries, wheels and folders, or read manifests, as one library.

    A damaged file raises `InputError`; with `allow_incomplete` it goes to `Library.problems`.
    `traces` give it the dimension `launched`.
    """
    if not paths:
        raise TypeError("load() needs at least one path")
    library = Library(open_inputs([Path(path) for path in paths], ScanOptions(jobs=jobs)))
    if library.problems and not allow_incomplete:
        raise InputError(library.problems[0])
    if traces:
        join_traces([library._table], traces)
    return library
