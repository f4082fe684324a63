"""Completes the figures of a JIT compiler's cubin with what its launches add.

A JIT compiler asks for shared memory at the launch, so the cubin alone shows none. Triton records
the amount beside it. Where nothing does, a kernel that uses shared memory has an unknown amount.
"""

from msgspec.structs import replace

from cudabloat.binary.model import Contents, Variant

_SHARED_ACCESSES = ("LDS", "STS", "LDSM", "STSM", "LDGSTS", "ATOMS", "UTMALDG", "UTMASTG", "UBLKCP")
_WHY_UNKNOWN = "it gets its shared memory at the launch, and no file beside the cubin says how much"


def accesses_shared_memory(contents: Contents, index: int) -> bool:
    return any(column[index] for column in map(contents.opcodes.get, _SHARED_ACCESSES) if column)


def uses_only_dynamic_shared(contents: Contents, index: int) -> bool:
    """Tell whether a kernel accesses shared memory, though its figure is 0."""
    # In relocatable code, the variables may lie in a callee or in another file.
    if not contents.resources or contents.relocatable or contents.roles[index] != "kernel":
        return False
    return contents.resources["shared"][index] == 0 and accesses_shared_memory(contents, index)


def as_launched(contents: Contents, variant: Variant | None) -> Contents:
    """Return the contents with the shared memory and the block size that its kernels run with."""
    if not contents.resources:
        return contents
    shared, threads = list(contents.resources["shared"]), list(contents.launch_bounds)
    for index, role in enumerate(contents.roles):
        if role == "kernel" and variant:
            shared[index] = (shared[index] or 0) + variant.dynamic_shared
            threads[index] = variant.threads
        elif uses_only_dynamic_shared(contents, index):
            shared[index] = None
    causes = {"shared": _WHY_UNKNOWN} if None in shared else {}
    return replace(
        contents,
        resources={**contents.resources, "shared": shared},
        launch_bounds=threads,
        unknown=contents.unknown | causes,
    )
