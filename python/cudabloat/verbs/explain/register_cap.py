"""Finds out what limits the registers of a kernel that spills, and where that is written.

After `setmaxnreg`, the cap is that of the warp role in which the spills lie. Any other cap is
quoted from the kernel's declaration, where the source is at hand.
"""

import posixpath
import re
from collections import Counter
from dataclasses import replace

from cudabloat.base.errors import ToolError
from cudabloat.library.locating import FunctionCopy
from cudabloat.library.table.declared_cap import declared_cap
from cudabloat.sass.warp_roles import MOST_REGISTERS, SETMAXNREG, Cap, caps_of_roles
from cudabloat.verbs.explain.result import RegisterCap
from cudabloat.verbs.explain.source_text import source_text

_DECLARATION_LINES = 12
# An argument list, in which brackets may be nested three deep.
_ARGUMENTS = r"\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"


def register_cap(copy: FunctionCopy, registers: int) -> RegisterCap | None:
    """Return the cap behind the spills of a kernel that uses this many `registers`, if known."""
    declared = declared_cap(copy.cubin, copy.symbol, registers)
    try:
        caps = _caps_at_spills(copy, declared) if _has_roles(copy) else [declared]
    except ToolError:
        # Only the listing tells the roles apart, and the declared cap may be that of none.
        return None
    placed = [_with_place(copy, cap) for cap in caps if cap]
    others = tuple(cap for cap in placed[1:] if cap.is_reached)
    return replace(placed[0], others=others) if placed else None


def _has_roles(copy: FunctionCopy) -> bool:
    contents = copy.code.extent(copy.body).contents
    counts = contents.opcodes.get(SETMAXNREG) if contents else None
    return bool(counts and counts[copy.code.index(copy.body)])


def _caps_at_spills(copy: FunctionCopy, declared: Cap | None) -> list[Cap | None]:
    """List the caps under which a kernel spills, that with the most reloads first.

    The stores tell less, as ptxas makes some before the roles part.
    """
    listing, marks = copy.code.listing(copy.body), copy.cubin.all_spills_in(copy.symbol)
    reloads = marks.offsets[marks.loads > 0].tolist()
    # A kernel without spills of its own has them in a callee.
    calls = (call.offset for call in listing.instructions if call.mnemonic == "CALL")
    roles = caps_of_roles(listing)
    counts = Counter(roles.get(offset, declared) for offset in reloads or calls)
    caps = [cap for cap, _ in counts.most_common()]
    if not reloads:
        return [cap and cap._replace(is_reached=True) for cap in caps]
    return [cap for cap in caps if cap and cap.is_reached] or caps


def _with_place(copy: FunctionCopy, cap: Cap) -> RegisterCap:
    if cap.set_at is not None:
        frame = copy.code.line_index(copy.body).at(cap.set_at).frame
        set_at = frame and (posixpath.normpath(frame.file), frame.line)
        return RegisterCap(cap.registers, cap.cause, cap.is_reached, set_at)
    attributes = copy.cubin.attributes(copy.symbol)
    has_bounds = attributes.max_threads or attributes.required_threads
    quoted, declared_at = _declaration(copy, "__launch_bounds__" if has_bounds else "__maxnreg__")
    cause = quoted if quoted and cap.registers < MOST_REGISTERS else cap.cause
    return RegisterCap(cap.registers, cause, cap.is_reached, declared_at)


def _declaration(copy: FunctionCopy, keyword: str) -> tuple[str | None, tuple[str, int] | None]:
    """Return `keyword` with its arguments as the kernel declares it, and its file and line.

    If the source does not show the keyword, the line is the kernel's first.
    """
    line_map = copy.code.line_map(copy.body)
    chain = next(filter(None, line_map.chains), None) if line_map else None
    if not chain:
        return None, None
    file, last, _ = chain[-1]
    lines = source_text(file, copy.built_at).lines[max(last - _DECLARATION_LINES, 0) : last]
    text = re.sub(r"//.*", "", "\n".join(lines))
    # What precedes the last `}` or `;` of the earlier lines belongs to another declaration.
    before = text.rpartition("\n")[0]
    start = max(before.rfind("}"), before.rfind(";")) + 1
    match = re.compile(keyword + _ARGUMENTS).search(text, start)
    if not match:
        return None, (posixpath.normpath(file), last)
    line = last - text.count("\n", match.start())
    return " ".join(match[0].split()), (posixpath.normpath(file), line)
