"""Makes the record of one kernel: its figures, and how they divide by line and by inlined call.

The kernel and each of its callees are first tallied by `CodeLocation`, which is a whole chain of
inlined calls. The lines and the tree of calls are two ways to add up those shares.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from cudabloat.base.arch import arch_order
from cudabloat.base.errors import ToolError
from cudabloat.base.names import short_name
from cudabloat.binary.cubin import opcodes
from cudabloat.binary.cubin.line_table import Frame
from cudabloat.binary.cubin.opcodes import INSTRUCTION_SIZE
from cudabloat.binary.model import Resource
from cudabloat.library.locating import FunctionCopy, Located
from cudabloat.library.table import bodies
from cudabloat.library.table.calls import reachable, with_callees
from cudabloat.library.table.code import Code
from cudabloat.library.table.lines import CodeLocation, FrameNames, user_frame
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.rows import Ints
from cudabloat.sass.listing import Listing
from cudabloat.verbs.explain.register_cap import register_cap
from cudabloat.verbs.explain.result import Call, ExplainedKernel, SourceLine
from cudabloat.verbs.explain.source_text import SourceText, missing_text_notes, source_text

# nvdisasm takes a second for about this much code, and loops are not worth a longer wait.
_MOST_CODE_FOR_LOOPS = 1024**2
# These bits of an opcode name its operation. The higher ones tell only the kinds of its operands.
_OPERATION_BITS = 0x1FF
_NOP = 0x118
_SPILL_RESOURCES: tuple[Resource, ...] = ("spill_stores", "spill_loads")


@dataclass(eq=False)
class _Share:
    """The figures of all the code at one location."""

    location: CodeLocation
    built_at: int | None
    code_size: int = 0
    spills: int = 0
    spills_in_loops: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    """Its instructions of each `op.` metric that was asked for."""
    mix: Counter[int] = field(default_factory=Counter)
    """Its instructions of each operation, by which `growth` recognizes a line that has moved."""


def describe(
    code: Code,
    body: int,
    located: Mapping[int, Located],
    counted: Sequence[Metric] = (),
    *,
    loops: bool = False,
    calls: bool = False,
) -> ExplainedKernel:
    """Describe a function, with those of its callees that are in `located`.

    `counted` are `op.` metrics to count by line. `loops` tells which spills lie in a loop, if
    nvdisasm is found, and `calls` adds the tree of inlined calls.
    """
    table = code.table
    functions = {
        number: located[number] for number in with_callees(table, body) if number in located
    }
    artifact, copy = code.extent(body).artifact, located[body].copy
    kernel = ExplainedKernel(
        name=table.cached(bodies.distinct_names)[body] or "",
        label=_label(code, body),
        arch=code.extent(body).arch or "",
        target=artifact.target,
        config=artifact.build.config if artifact.build else None,
        source=table.cached(bodies.sources)[body],
        code_size=sum(code.sizes[function] for function in functions),
        spills=_sum_if_known(_spills(code, function) for function in functions),
        registers=code.resource(body, "registers"),
    )
    if copy and copy.code.has_lines(copy.body):
        _add_lines(kernel, code, functions, counted, loops, calls)
    registers = copy and copy.code.resource(copy.body, "registers")
    if copy and registers and kernel.spills and table.cached(bodies.roles)[body] == "kernel":
        # Until the device link, a kernel's registers do not include those of its callees.
        of_callees = (
            code.resource(callee, "registers") or 0 for callee in functions.keys() - {body}
        )
        kernel.cap = register_cap(copy, max([registers, *of_callees]))
    if (callees := table.cached(reachable).get(body)) and (callees.possible or callees.missing):
        kernel.notes.append("what it calls through a pointer, or in another file, is left out")
    return kernel


def _label(code: Code, body: int) -> str:
    return code.table.cached(bodies.short_labels)[
        code.table.cached(bodies.distinct_names)[body] or ""
    ]


def _add_lines(
    kernel: ExplainedKernel,
    code: Code,
    functions: Mapping[int, Located],
    counted: Sequence[Metric],
    loops: bool,
    calls: bool,
) -> None:
    """Give a kernel its lines and calls. The first of `functions` is the kernel itself."""
    names, has_spills = code.frame_names(next(iter(functions))), kernel.spills is not None
    has_loops = loops and has_spills
    shares: list[_Share] = []
    without_copy: list[Call] = []
    for body, (copy, problem) in functions.items():
        name = _label(code, body)
        # The compiler's own routines never have lines.
        if problem and not name.startswith("__cuda_"):
            kernel.notes.append(f"{name} has no lines: {problem}")
        if not copy:
            function = short_name(code.table.cached(bodies.kernels)[body] or "")
            without_copy.append(Call(function, None, code.sizes[body], _spills(code, body)))
            continue
        kernel.lines_from = kernel.lines_from or copy.origin
        listing = None
        if has_loops and _spills(copy.code, copy.body):
            listing = _quick_listing(copy)
            has_loops = listing is not None
        shares += _shares_of(copy, listing, counted)
        if not copy.is_as_built:
            kernel.same_code = False
            kernel.notes.append(f"{name}: {_why_it_differs(copy)}")

    kernel.lines, notes = _source_lines(shares, names, counted, has_spills, has_loops)
    kernel.notes += notes
    if calls:
        kernel.calls = _call_trees(shares, names, has_spills) + without_copy
    if not kernel.same_code:
        everything: list[_Share | Call] = [*shares, *without_copy]
        kernel.code_size = sum(share.code_size for share in everything)
        if has_spills:
            kernel.spills = _sum_if_known(share.spills for share in everything)


def _shares_of(
    copy: FunctionCopy, listing: Listing | None, counted: Sequence[Metric]
) -> list[_Share]:
    """Tally a function, with the callees inside its code, by location."""
    by_location = copy.code.line_index(copy.body)
    # A share hashes by its identity, which is far quicker than hashing a chain of calls.
    index = by_location.grouped_by(lambda location: _Share(location, copy.built_at))
    for share, size in index.code_sizes().items():
        share.code_size = size

    marks = copy.cubin.all_spills_in(copy.symbol)
    spilled = marks.stores + marks.loads
    for share, amount in index.tally(marks.offsets, spilled).items():
        share.spills = amount
    if listing:
        in_loop = np.array([bool(listing.loop_at(at)) for at in marks.offsets.tolist()], bool)
        for share, amount in index.tally(marks.offsets[in_loop], spilled[in_loop]).items():
            share.spills_in_loops = amount

    for metric in counted:
        for share, count in index.tally(_offsets_of(metric, copy)).items():
            share.counts[metric.name] = count

    halves = np.frombuffer(copy.cubin.code_of(copy.symbol), "<u2")
    operations = halves[:: INSTRUCTION_SIZE // 2] & _OPERATION_BITS
    # Spills and padding come and go between builds, so they do not help to recognize a line.
    operations[marks.offsets // INSTRUCTION_SIZE] = _NOP
    for operation in set(operations.tolist()) - {0, _NOP}:
        offsets = np.flatnonzero(operations == operation) * INSTRUCTION_SIZE
        for share, count in index.tally(offsets).items():
            share.mix[operation] = count
    return index.keys


def _source_lines(
    shares: Iterable[_Share],
    names: FrameNames,
    counted: Sequence[Metric],
    has_spills: bool,
    has_loops: bool,
) -> tuple[list[SourceLine], list[str]]:
    """Add up the shares by line, the worst first. Also return a note on each unreadable file."""
    groups: dict[tuple[str, int, str], list[tuple[_Share, Frame]]] = defaultdict(list)
    for share in shares:
        if frame := share.location.frame:
            function = names.bare_function(frame.function)
            groups[posixpath.normpath(frame.file), frame.line, function].append((share, frame))

    lines: list[SourceLine] = []
    texts: dict[tuple[str, int | None], SourceText] = {}
    for (file, number, function), members in groups.items():
        group = [share for share, _ in members]
        worst, frame = max(members, key=lambda member: (member[0].spills, member[0].code_size))
        chain = worst.location.chain
        caller = user_frame(chain[chain.index(frame) + 1 :])
        if (file, worst.built_at) not in texts:
            texts[file, worst.built_at] = source_text(frame.file, worst.built_at)
        mix = Counter[int]()
        for share in group:
            mix.update(share.mix)
        line = SourceLine(
            label=names.label(frame),
            file=file,
            line=number,
            function=function,
            inlined_at=caller and (posixpath.normpath(caller.file), caller.line),
            code_size=sum(share.code_size for share in group),
            spills=sum(share.spills for share in group) if has_spills else None,
            spills_in_loops=sum(share.spills_in_loops for share in group) if has_loops else None,
            counts={
                metric.name: sum(share.counts[metric.name] for share in group) for metric in counted
            },
            text=texts[file, worst.built_at].at(number),
            mix=mix,
        )
        lines.append(line)
    lines.sort(key=lambda line: (-sum(line.counts.values()), -(line.spills or 0), -line.code_size))
    return lines, missing_text_notes(texts.values())


def _call_trees(shares: Iterable[_Share], names: FrameNames, has_spills: bool) -> list[Call]:
    """Return a tree for each function that was not inlined, in the order of their code."""
    nodes: dict[tuple[int, str, str | None], Call] = {}
    top = Call("", None)
    for share in shares:
        function, chain = share.location
        inlined = ((callee.function, names.label(site)) for site, callee in pairwise(chain[::-1]))
        parent = top
        for symbol, site in ((function, None), *inlined):
            key = id(parent), symbol, site
            if key not in nodes:
                name = short_name(names.function(symbol))
                nodes[key] = Call(name, site, spills=0 if has_spills else None)
                parent.calls.append(nodes[key])
            parent = nodes[key]
            parent.code_size += share.code_size
            if parent.spills is not None:
                parent.spills += share.spills
    for node in nodes.values():
        node.calls.sort(key=lambda call: (-(call.spills or 0), -call.code_size))
    return top.calls


def _why_it_differs(copy: FunctionCopy) -> str:
    if copy.origin == "object":
        cause = "its object has changed since it was measured"
    elif copy.has_newer_sources:
        cause = "its sources have changed since"
    else:
        cause = "compiling it again gave other code"
    return f"this is not the code that was built, as {cause}; the figures are of the new code"


def _quick_listing(copy: FunctionCopy) -> Listing | None:
    """Disassemble a function, unless it is too large or nvdisasm is missing."""
    if copy.code.sizes[copy.body] <= _MOST_CODE_FOR_LOOPS:
        with suppress(ToolError):
            return copy.code.listing(copy.body)
    return None


def _offsets_of(metric: Metric, copy: FunctionCopy) -> Ints:
    """Return the offsets of the instructions that an `op.` metric counts."""
    if metric.pattern:
        matches = filter(metric.pattern.matches, copy.code.listing(copy.body).instructions)
        return np.fromiter((instruction.offset for instruction in matches), np.int64)
    assert metric.mnemonic
    table = opcodes.table_for(arch_order(copy.code.extent(copy.body).arch)[1])
    return table.offsets_of(metric.mnemonic, copy.cubin.code_of(copy.symbol))


def _spills(code: Code, body: int) -> int | None:
    """Return the spilled bytes of a function and of the callees inside its code."""
    callees, roles = code.table.cached(reachable).get(body), code.table.cached(bodies.roles)
    prefix = f"${code.symbol(body)}$"
    inside = [
        callee
        for callee in (callees.certain if callees else ())
        if roles[callee] == "callee" and code.symbol(callee).startswith(prefix)
    ]
    return _sum_if_known(
        code.resource(function, name) for function in (body, *inside) for name in _SPILL_RESOURCES
    )


def _sum_if_known(amounts: Iterable[int | None]) -> int | None:
    listed = list(amounts)
    return None if None in listed else sum(filter(None, listed))
