"""Accounts for a file that holds no others: a host binary, a fatbin or an image."""

from collections.abc import Callable

from cudabloat.binary import elf
from cudabloat.binary.bounds import Buffer, FormatError
from cudabloat.binary.containers import bitcode, cupy, fatbin, offload, opaque
from cudabloat.binary.containers.embedded import find_device_code
from cudabloat.binary.containers.entries import Container, bare_image, end_of_padding
from cudabloat.binary.containers.file_view import HEAD_SIZE, FileView
from cudabloat.binary.containers.inventory import HostFile, Inventory, add_region
from cudabloat.binary.cubin.layout import end_of_cubin
from cudabloat.binary.host import coff
from cudabloat.binary.host import elf as host_elf
from cudabloat.binary.host.layout import (
    LOADING_FUNCTIONS,
    REGISTERING_FUNCTIONS,
    HostLayout,
    Span,
    is_bitcode,
    lto_shows_device_code,
)
from cudabloat.binary.model import OPAQUE_KINDS, Member, Part
from cudabloat.binary.ptx.header import is_ptx

_FORMATS: dict[str, Callable[[Buffer], bool]] = {
    "cubin": elf.is_cubin,
    "elf": lambda head: head[:4] == elf.MAGIC,
    "fatbin": lambda head: head[:4] == fatbin.SIGNATURE[:4],
    "coff": lambda head: coff.is_image(head) or coff.is_object(head),
    "bitcode": is_bitcode,
    "offload binary": offload.is_binary,
    "offload bundle": lambda head: offload.is_bundle(head) or offload.is_compressed_bundle(head),
    "ptx": is_ptx,
    cupy.FORMAT: cupy.is_cache_file,
}
_OFFLOAD_FORMATS = ("offload binary", "offload bundle")


def identify_binary(head: Buffer) -> str | None:
    """Name the format of a file that starts with `head`, if it is one that `add_binary` reads."""
    if opaque_code := opaque.identify(head):
        return OPAQUE_KINDS[opaque_code[0]]
    return next((name for name, matches in _FORMATS.items() if matches(head)), None)


def add_binary(inventory: Inventory, view: FileView, member: Member) -> str:
    """Account for each byte of the file as part of `member`, and return the file's format."""
    data = view.data
    file_format = identify_binary(data[:HEAD_SIZE]) or ("ptx" if is_ptx(data) else None)
    if file_format and (image := _as_single_image(data, file_format)):
        inventory.add_container(view, member, image)
        return file_format

    try:
        layout = _read_layout(data, file_format)
    except FormatError as error:
        inventory.add_problem(member.name, str(error))
        is_linked = elf.is_linked(data) or coff.is_image(data)
        layout = _read_layout(data, None)._replace(format="damaged file", linked=is_linked)
    if layout.linked:
        inventory.linked_members.append(member)
    if layout.hides_device_code:
        reason = "its device code is hidden in the host compiler's LTO form"
        inventory.add_container(view, member, bare_image("host-lto", 0, len(data), None, reason))
        return layout.format
    containers = _add_spans(inventory, view, member, layout)
    if file_format:
        images = [(container.start, container.end) for container in containers]
        inventory.visit_host_file(HostFile(member, view, layout, images))
    if member.fatbins:
        member.cpu = layout.cpu
    else:
        try:
            _check_imports(inventory, view, member, layout, has_empty_fatbin=bool(containers))
        except FormatError as error:
            inventory.add_problem(member.name, str(error))
    return layout.format


def _as_single_image(data: memoryview, file_format: str) -> Container | None:
    """Describe the whole file as one image, if that is what it is."""
    if file_format == "cubin":
        return None if _is_followed_by_more(data) else bare_image("sass", 0, len(data))
    if file_format == cupy.FORMAT:
        return cupy.read_cache_file(data)
    if file_format == "ptx":
        from cudabloat.binary.ptx.reader import check_complete  # This imports numpy.

        try:
            check_complete(data)
        except FormatError as error:
            return Container(0, len(data), [], str(error))
        return bare_image("ptx", 0, len(data))
    if device_kind := bitcode.device_kind(data):
        return bare_image(device_kind, 0, len(data))
    if opaque_code := opaque.identify(data):
        kind, arch = opaque_code
        return bare_image(kind, 0, len(data), arch)
    return None


def _is_followed_by_more(cubin: memoryview) -> bool:
    """Tell whether other files have been joined to a cubin, and not just padding."""
    try:
        return bool(bytes(cubin[end_of_cubin(cubin) :]).strip(b"\0"))
    except FormatError:
        return False  # The reader of cubins will say what is wrong.


def _read_layout(data: memoryview, file_format: str | None) -> HostLayout:
    if file_format == "elf":
        return host_elf.read_layout(data)
    if file_format == "coff":
        return coff.read_layout(data)
    if file_format == "bitcode":
        spans = [Span(0, len(data), "bitcode", "code")]
        return HostLayout("object file", spans, hides_device_code=lto_shows_device_code(data))
    return HostLayout(file_format or "data", [Span(0, len(data), None, "data")])


def _add_spans(
    inventory: Inventory, view: FileView, member: Member, layout: HostLayout
) -> list[Container]:
    """Account for every span, and return the containers. An empty fatbin is one too."""
    # A C++ object has thousands of small sections, and most cannot hold device code.
    host_sizes: dict[tuple[str | None, Part], int] = {}
    containers = []
    for span in layout.cover(len(view.data)):
        if span.may_hold_device_code or view.zipped_offset:
            containers += _add_span(inventory, view, member, layout, span)
        else:
            labels = span.section, span.part
            host_sizes[labels] = host_sizes.get(labels, 0) + span.end - span.start
    for (section, part), size in host_sizes.items():
        add_region(view, member, 0, size, section, "host", part)
    return containers


def _add_span(
    inventory: Inventory, view: FileView, member: Member, layout: HostLayout, span: Span
) -> list[Container]:
    """Account for a span's containers and the gaps between them, and return the containers."""
    is_offloaded = span.holds_offloaded_code or layout.format in _OFFLOAD_FORMATS
    is_device_only = is_offloaded or span.holds_only_fatbins or layout.format == "fatbin"
    prelink = layout.linked and span.is_relocatable_code
    padding_part: Part = "prelink" if prelink else "container"

    def add_gap(start: int, end: int) -> None:
        if not is_device_only:
            add_region(view, member, start, end, span.section, "host", span.part)
        elif end_of_padding(view.data[:end], start) < end:
            damaged = Container(start, end, [], "these bytes are not a fatbin")
            inventory.add_container(view, member, damaged, span.section)
        else:
            add_region(view, member, start, end, span.section, "other", padding_part)

    containers: list[Container] = []
    if is_offloaded:
        containers.extend(offload.find_offloaded_code(view.data, span))
    elif span.may_hold_device_code:
        containers.extend(find_device_code(view.data, span, layout.symbol_sizes))
    position = span.start
    for container in containers:
        if container.start > position:
            add_gap(position, container.start)
        source_stem = layout.source_stems.get(container.start)
        inventory.add_container(view, member, container, span.section, prelink, source_stem)
        position = container.end
    if span.end > position:
        add_gap(position, span.end)
    return containers


def _check_imports(
    inventory: Inventory, view: FileView, member: Member, layout: HostLayout, has_empty_fatbin: bool
) -> None:
    """Record whether a file without images still registers a fatbin, or loads device code."""
    imports = layout.imports()
    registers = any(name.startswith(REGISTERING_FUNCTIONS) for name in imports)
    registers |= any(span.registers_fatbins for span in layout.spans)
    if registers and not has_empty_fatbin:
        reason = "it registers a fatbin that could not be found"
        inventory.add_container(view, member, bare_image("unopened", 0, 0, None, reason))
    else:
        member.loads_modules = any(name.startswith(LOADING_FUNCTIONS) for name in imports)
