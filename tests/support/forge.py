"""Containers made by hand, for what no tool writes: unknown kinds, false sizes, deep nesting."""

import shutil
import sqlite3
import struct
from contextlib import closing

from support import REPORTS

PTX, CUBIN = 1, 2
LZ4, ZSTD = 0x2000, 0x8000


def entry(payload, kind=CUBIN, sm=90, flags=0, unpacked_size=0):
    padded = payload.ljust(-(-len(payload) // 8) * 8, b"\0")
    compressed_size = len(payload) if flags & (LZ4 | ZSTD) else 0
    fields = (kind, 0x0101, 64, len(padded), compressed_size, sm, flags | 0x11, unpacked_size)
    return struct.pack("<HHIQI8xI8xQ8xQ", *fields) + padded


def fatbin(*entries):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def archive(members):
    """An `ar` archive without an index, from short names and their bytes."""
    parts = [b"!<arch>\n"]
    for name, data in members.items():
        parts += [f"{name + '/':<48}{len(data):<10}`\n".encode(), data, b"\n" * (len(data) % 2)]
    return b"".join(parts)


def coff(section, data):
    """A DLL of one section."""
    head = b"MZ".ljust(60, b"\0") + struct.pack("<I4sHH12xHH", 64, b"PE", 0x8664, 1, 0, 0x2000)
    return head + struct.pack("<8sIIII16x", section.encode(), len(data), 0, len(data), 128) + data


def elf_without_sections(data):
    """A shared library of one segment."""
    head = struct.pack("<16sHHI8xQ12xHHH6x", b"\x7fELF\2\1\1", 3, 62, 1, 64, 64, 56, 1)
    return head + struct.pack("<IIQ16xQQ8x", 1, 4, 120, len(data), len(data)) + data


def long_trace(path, count):
    """The recorded export, with `count` more launches, each with a call and a range of its own."""
    shutil.copy(REPORTS / "workload.sqlite", path)
    with closing(sqlite3.connect(path)) as database, database:
        for table in ("CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS"):
            shifted = {"start": "2e9 + 9 * n", "end": "2e9 + 9 * n + 5", "correlationId": "1e3 + n"}
            names = (row[1] for row in database.execute(f"PRAGMA table_info({table})"))
            columns = ", ".join(shifted.get(name, f"[{name}]") for name in names)
            database.execute(
                f"WITH RECURSIVE counted(n) AS (VALUES(1) UNION ALL SELECT n + 1 FROM counted "
                f"LIMIT {count}) INSERT INTO {table} SELECT {columns} "
                f"FROM counted, (SELECT * FROM {table} ORDER BY start LIMIT 1)"
            )
    return path
