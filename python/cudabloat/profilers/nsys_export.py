"""Reads the SQLite export of Nsight Systems into a `Timeline`.

nsys leaves out a table that would be empty, and older versions lack some columns. Names are numbers
into `StringIds`. A global id is `process << 24 | thread`, with the machine above bit 48.
"""

import re
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from cudabloat.base.arch import Arch
from cudabloat.base.errors import InputError
from cudabloat.base.names import kernel_label, signatures
from cudabloat.profilers.events import Gpu
from cudabloat.profilers.timeline import (
    NEVER,
    NONE,
    CallKind,
    CopyKind,
    Events,
    GraphKind,
    Ints,
    Kind,
    LaunchKind,
    RangeKind,
    Timeline,
)

_KERNELS, _COPIES = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_MEMCPY"
_CALLS, _RANGES = "CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS"
_WHOLE_GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
_PUSH_POP, _START_END, _NEW_DOMAIN = (59, 70), (60, 71), 75
_ID_BITS, _ID_MASK = 24, 2**24 - 1
_VERSION = re.compile(r"(_v\d+|_pt[sd][sz])+$")
_COPY_KINDS = {
    **dict.fromkeys((1, 3, 11), "host to device"),
    **dict.fromkeys((2, 4, 12), "device to host"),
    **dict.fromkeys((5, 6, 7, 8, 13), "device to device"),
    9: "host to host",
    10: "peer to peer",
}
# The SQL for the columns that are not read as plain integers.
_COLUMN_SQL = {
    "name": "CAST(name AS TEXT)",
    "text": "hex(text)",  # In hexadecimal, no text holds a comma.
    "graphNodeId": "graphNodeId != 0",
}
# These columns may be missing or empty, and then have these values.
_OPTIONAL = {
    **dict.fromkeys(("contextId", "graphNodeId", "domainId", "memoryBandwidth", "l2CacheSize"), 0),
    **dict.fromkeys(("correlationId", "textId"), NONE),
    "end": NEVER,
}

_Row = tuple[Any, ...]


def read_export(path: Path, origin: str) -> Timeline:
    """Read an export. `origin` is what messages call it."""
    try:
        address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            reader = _ExportReader(database)
            return Timeline(
                *reader.launches(),
                reader.copies(),
                reader.calls(),
                reader.ranges(),
                reader.whole_graphs(),
            )
    except (sqlite3.Error, KeyError, TypeError, ValueError, IndexError, OverflowError) as error:
        cause = error if isinstance(error, sqlite3.Error) else "it is damaged"
        raise InputError(f"{origin}: cannot read it as an export of nsys: {cause}") from None


class _ExportReader:
    """The reader of one export's tables."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.strings: dict[int, str] = dict(
            database.execute("SELECT id, ifnull(CAST(value AS TEXT), '') FROM StringIds")
        )

    def launches(self) -> tuple[Events[LaunchKind], Ints]:
        """Read the launches, and how long each overlaps those before it in its stream.

        A programmatic dependent launch begins early, and then waits for them. nsys counts that
        wait as the kernel's time, so its start is moved to their end.
        """
        columns = "id name computeMajor computeMinor memoryBandwidth l2CacheSize"
        gpus = {
            number: Gpu(name or "", Arch("sm", 10 * major + minor), peak or None, l2 or None)
            for number, name, major, minor, peak, l2 in self._rows("TARGET_INFO_GPU", columns)
        }
        # A process numbers only the GPUs that it sees.
        visible = self._rows("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId")
        gpu_ids = {(process, cuda_id): gpu_id for process, cuda_id, gpu_id in visible}
        column = "mangledName" if "mangledName" in self._columns_of(_KERNELS) else "demangledName"
        events = self._events(
            _KERNELS,
            f"{column} globalPid deviceId contextId streamId graphNodeId registersPerThread "
            "staticSharedMemory dynamicSharedMemory gridX gridY gridZ blockX blockY blockZ",
        )
        overlaps = events.overlaps(lambda kind: kind[1:5])  # From the process to the stream.
        events.start += overlaps
        used = sorted({kind[0] for kind in events.kinds})
        symbols = [self.strings[name] for name in used]
        names = dict(zip(used, zip(map(kernel_label, signatures(symbols)), symbols)))

        def decoded(kind: _Row) -> LaunchKind:
            name, global_id, device, _, stream, node, registers, static, dynamic, *sizes = kind
            process = _process(global_id)
            return LaunchKind(
                *names[name],
                gpus.get(gpu_ids.get((process, device), device)),
                (sizes[0], sizes[1], sizes[2]),
                (sizes[3], sizes[4], sizes[5]),
                registers,
                static + dynamic,
                stream,
                bool(node),
                process,
            )

        return _with_kinds(events, map(decoded, events.kinds)), overlaps

    def copies(self) -> Events[CopyKind]:
        events = self._events(_COPIES, "copyKind bytes streamId globalPid")
        kinds = (
            CopyKind(_COPY_KINDS.get(kind, "unknown"), size, stream, _process(global_id))
            for kind, size, stream, global_id in events.kinds
        )
        return _with_kinds(events, kinds)

    def whole_graphs(self) -> Events[GraphKind]:
        events = self._events(_WHOLE_GRAPHS, "globalPid")
        return _with_kinds(events, (GraphKind(_process(*kind)) for kind in events.kinds))

    def calls(self) -> Events[CallKind]:
        events = self._events(_CALLS, "nameId globalTid")
        kinds = (
            CallKind(_VERSION.sub("", self.strings[name]), _process(global_id), _thread(global_id))
            for name, global_id in events.kinds
        )
        return _with_kinds(events, kinds)

    def ranges(self) -> Events[RangeKind]:
        types = ", ".join(map(str, (*_PUSH_POP, *_START_END, _NEW_DOMAIN)))
        columns = "text eventType textId domainId globalTid"
        events = self._events(_RANGES, columns, f"WHERE eventType IN ({types})")

        def name_of(text: str, text_id: int) -> str:
            if text or text_id == NONE:
                return bytes.fromhex(text).decode(errors="replace")
            return self.strings[text_id]

        domains = {
            (_process(global_id), domain): name_of(text, text_id)
            for text, kind, text_id, domain, global_id in events.kinds
            if kind == _NEW_DOMAIN
        }
        kinds = (
            RangeKind(
                name_of(text, text_id),
                domains.get((_process(global_id), domain)),
                _process(global_id),
                _thread(global_id) if kind in _PUSH_POP else None,
            )
            for text, kind, text_id, domain, global_id in events.kinds
        )
        is_range = events.column(lambda kind: kind[1] != _NEW_DOMAIN) > 0
        return _with_kinds(events, kinds).take(is_range)

    def _events(self, table: str, kind_columns: str, where: str = "") -> Events[_Row]:
        """Read a table. The kind of an event is its cells in `kind_columns`."""
        kinds = list(self._rows(table, kind_columns, where))
        if not kinds:
            return Events(kinds, *np.zeros((4, 0), np.int64))
        # Most of the time goes to fetching cells, so fetch only the columns that identify a kind.
        key_columns = {kind_columns.split()[n]: n for n in _key_columns(kinds)}
        length, texts = self._joined(table, ["start", "end", "correlationId", *key_columns], where)
        start, end, correlation = (_numbers(texts.pop(0), length) for _ in range(3))

        # Give each kind and each event a code, which every key column refines. In the end no two
        # kinds have the same code, and each event has that of its kind.
        kind_codes, event_codes = np.zeros(len(kinds), np.int64), np.zeros(length, np.int64)
        for name, n in key_columns.items():
            values = sorted({kind[n] for kind in kinds})
            ranks = {value: rank for rank, value in enumerate(values)}
            kind_ranks = np.array([ranks[kind[n]] for kind in kinds])
            if name == "text":
                cells = texts.pop(0).decode().split(",")
                event_ranks = np.fromiter(map(ranks.__getitem__, cells), np.int64)
            else:
                event_ranks = np.searchsorted(values, _numbers(texts.pop(0), length))
            pairs, kind_codes = np.unique(
                kind_codes * len(values) + kind_ranks, return_inverse=True
            )
            event_codes = pairs.searchsorted(event_codes * len(values) + event_ranks)
        order = np.lexsort((~end, start)) if table == _RANGES else start.argsort(kind="stable")
        return Events(kinds, kind_codes.argsort()[event_codes], start, end, correlation).take(order)

    def _joined(self, table: str, names: list[str], where: str) -> tuple[int, list[bytes]]:
        """Return the number of rows, and each column as one text, which is twice as fast."""
        cells = self._cells(table, names)
        joined = ", ".join(f"CAST(group_concat({cell}) AS BLOB)" for cell in cells)
        query = f"SELECT count(*), {joined} FROM {table} {where}"
        length, *texts = self.database.execute(query).fetchone()
        return length, [text or b"" for text in texts]

    def _rows(self, table: str, names: str, where: str = "") -> Iterable[Any]:
        """Return the distinct rows of some columns."""
        if not (cells := self._cells(table, names.split())):
            return ()
        return self.database.execute(f"SELECT DISTINCT {', '.join(cells)} FROM {table} {where}")

    def _cells(self, table: str, names: list[str]) -> list[str]:
        """Return the SQL for each of these columns, or nothing where there is no such table."""
        present = self._columns_of(table)

        def cell(name: str) -> str:
            # SQLite lets any cell hold any type.
            typed = _COLUMN_SQL.get(name, f"CAST([{name}] AS INT)")
            if name not in _OPTIONAL:
                return typed
            return f"ifnull({typed if name in present else 'NULL'}, {_OPTIONAL[name]})"

        return list(map(cell, names)) if present else []

    def _columns_of(self, table: str) -> set[str]:
        return {row[1] for row in self.database.execute(f"PRAGMA table_info({table})")}


def _key_columns(rows: list[_Row]) -> list[int]:
    """Choose some columns that together tell all of these rows apart."""
    chosen, groups, count = [], [0] * len(rows), 1
    for index, column in enumerate(zip(*rows)):
        if None in column:
            raise ValueError("a cell is empty")
        if count == len(rows) or column.count(column[0]) == len(rows):
            continue
        numbers: dict[tuple[int, object], int] = {}
        finer = [numbers.setdefault(pair, len(numbers)) for pair in zip(groups, column)]
        if len(numbers) > count:
            chosen.append(index)
            groups, count = finer, len(numbers)
    return chosen


def _numbers(text: bytes, length: int) -> Ints:
    column = np.fromstring(text, np.int64, sep=",")
    if len(column) != length:
        raise ValueError("a cell is empty")
    return column


def _with_kinds(events: Events[_Row], kinds: Iterable[Kind]) -> Events[Kind]:
    return Events(list(kinds), events.kind, events.start, events.end, events.correlation)


def _process(global_id: int) -> int:
    return global_id >> _ID_BITS & _ID_MASK


def _thread(global_id: int) -> int:
    return global_id & _ID_MASK
