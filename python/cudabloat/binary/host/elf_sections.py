"""Labels the sections of a host ELF file.

The script of a build step labels them just as the analyzer does, so this module imports nothing.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudabloat.binary.model import Part

SHT_PROGBITS = 1
_SHF_EXECINSTR = 4

# An object has a section per inline function; the linker would merge them under these names.
_MERGED = tuple(
    relocations + name + b"."
    for name in (b".text", b".rodata", b".gcc_except_table", b".data.rel.ro", b".data", b".tdata")
    for relocations in (b"", b".rela", b".rel")
)


def merged_name(names: bytes, name_at: int) -> bytes | None:
    """Return the name that the linker would give a section, if that is not the section's own."""
    if names.startswith(_MERGED, name_at):
        for prefix in _MERGED:
            if names.startswith(prefix, name_at):
                return prefix[:-1]
    return None


def part_of(name: str, section_type: int, flags: int) -> "Part":
    if flags & _SHF_EXECINSTR:
        return "code"
    if name.startswith((".debug", ".zdebug", ".rela.debug")):
        return "debug"
    unwinding = name.startswith((".eh_frame", ".gcc_except_table"))
    return "data" if section_type == SHT_PROGBITS and not unwinding else "metadata"
