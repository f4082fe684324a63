"""One file that is no container: a host binary, a fatbin or a bare image."""

from collections.abc import Callable

from cudabloat.binary import elf, fatbin, host_coff, host_elf, ptx
from cudabloat.binary.damage import Buffer, Damage
from cudabloat.binary.embedded import Find, bare_image, find_device_code, is_padding
from cudabloat.binary.layout import Layout, Span
from cudabloat.binary.ledger import Ledger, add_region
from cudabloat.binary.window import HEAD_SIZE, Window
from cudabloat.model import Member, Part

_FORMATS: dict[str, Callable[[Buffer], bool]] = {
    "cubin": elf.is_cubin,
    "elf": lambda head: head[:4] == elf.MAGIC,
    "fatbin": lambda head: head[:4] == fatbin.SIGNATURE[:4],
    "coff": lambda head: host_coff.is_image(head) or host_coff.is_object(head),
    "ptx": ptx.is_ptx,
}


def identify_binary(head: Buffer) -> str | None:
    return next((name for name, matches in _FORMATS.items() if matches(head)), None)


def add_binary(ledger: Ledger, window: Window, member: Member) -> str:
    """Account for the bytes of a file that holds no other files, and return its format."""
    data = window.data
    found = identify_binary(data[:HEAD_SIZE])
    if found in ("cubin", "ptx"):
        find = bare_image("sass" if found == "cubin" else "ptx", 0, len(data))
        try:
            if found == "ptx":
                ptx.check_complete(data)
        except Damage as damage:
            find = find._replace(entries=[], damage=str(damage))
        ledger.add_find(window, member, find, None)
        return found

    layout = Layout(found or "data", [Span(0, len(data), None, "data")])
    try:
        if found in ("elf", "coff"):
            layout = (host_elf if found == "elf" else host_coff).read_layout(data)
    except Damage as damage:
        ledger.note(member.name, str(damage))
        layout = layout._replace(format="damaged file")
    # A C++ object has thousands of small sections, and most cannot hold device code.
    plain: dict[tuple[str | None, Part], int] = {}
    for span in layout.cover(len(data)):
        if span.may_hold_device_code or window.zipped_up_to or layout.format == "fatbin":
            _add_span(ledger, window, member, layout, span)
        else:
            plain[span[2:]] = plain.get(span[2:], 0) + span.end - span.start
    for (section, part), size in plain.items():
        add_region(window, member, 0, size, section, "host", part)
    return layout.format


def _add_span(ledger: Ledger, window: Window, member: Member, layout: Layout, span: Span) -> None:
    dedicated = span.holds_only_fatbins or layout.format == "fatbin"
    prelink = layout.linked and span.is_relocatable_code
    device_part: Part = "prelink" if prelink else "container"

    def add_gap(start: int, end: int) -> None:
        if not dedicated:
            add_region(window, member, start, end, span.section, "host", span.part)
        elif not is_padding(window.data[start:end]):
            find = Find(start, end, [], "these bytes are not a fatbin")
            ledger.add_find(window, member, find, span.section)
        else:
            add_region(window, member, start, end, span.section, "other", device_part)

    position = span.start
    if dedicated or span.may_hold_device_code:
        for find in find_device_code(window.data, span):
            if find.start > position:
                add_gap(position, find.start)
            stem = layout.source_stems.get(find.start)
            ledger.add_find(window, member, find, span.section, prelink, stem)
            position = find.end
    if span.end > position:
        add_gap(position, span.end)
