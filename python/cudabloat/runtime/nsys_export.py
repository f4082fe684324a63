"""Reading the SQLite export of Nsight Systems.

nsys leaves out a table that would be empty, and older versions lack some columns. Names are numbers
into `StringIds`. A global id is `process << 24 | thread`, with the machine above bit 48.
"""

import re
import sqlite3
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from cudabloat.arch import Arch
from cudabloat.errors import InputError
from cudabloat.names import kernel_label, signatures
from cudabloat.runtime.events import Call, Copy, Gpu, Launch, Range, Trace

MAGIC = b"SQLite format 3\0"

_KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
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


def read_export(path: Path, origin: str, has_times: bool = True) -> Trace:
    """`origin` is what messages call it."""
    try:
        address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            if (fault := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(fault.splitlines()[-1])
            return _Reader(database, has_times).read(origin)
    except (sqlite3.Error, KeyError, TypeError, UnicodeError) as error:
        cause = error if isinstance(error, sqlite3.Error) else "it is damaged"
        raise InputError(f"{origin}: cannot read it as an export of nsys: {cause}") from None


class _Reader:
    def __init__(self, database: sqlite3.Connection, has_times: bool) -> None:
        self.database, self.has_times = database, has_times
        self.strings: dict[int, str] = dict(
            database.execute("SELECT id, CAST(value AS TEXT) FROM StringIds")
        )
        self.calls: list[Call] = []
        self.starts: list[int] = []

    def read(self, origin: str) -> Trace:
        launches, copies = list(self._launches()), list(self._copies())
        self._read_calls(launches, copies)
        return Trace(self.calls, self._ranges(), origin, self.has_times, launches, copies)

    def _columns(self, table: str) -> set[str]:
        return {row[1] for row in self.database.execute(f"PRAGMA table_info({table})")}

    def _rows(self, table: str, columns: str, order: str = "start") -> Iterator[Any]:
        """A column with a `?` is None where the table lacks it."""
        if not (present := self._columns(table)):
            return iter(())
        # SQLite lets any cell hold any type.
        names = (
            "NULL"
            if name[-1] == "?" and name[:-1] not in present
            else f"CAST([{name.rstrip('?')}] AS {'TEXT' if name in ('name', 'text') else 'INT'})"
            for name in columns.split()
        )
        return self.database.execute(f"SELECT {', '.join(names)} FROM {table} ORDER BY {order}")

    def _times(self, start: int, end: int | None) -> tuple[int | None, int | None]:
        return (start, None if end is None else end - start) if self.has_times else (None, None)

    def _launches(self) -> Iterator[Launch]:
        gpus = {
            number: Gpu(name, Arch("sm", 10 * major + minor), bandwidth or None)
            for number, name, major, minor, bandwidth in self._rows(
                "TARGET_INFO_GPU", "id name computeMajor computeMinor memoryBandwidth?", "id"
            )
        }
        # A process numbers only the GPUs that it sees.
        visible = self._rows("TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", "pid")
        numbers = {(process, seen): number for process, seen, number in visible}
        column = "mangledName" if "mangledName" in self._columns(_KERNELS) else "demangledName"
        used = sorted({name for (name,) in self._rows(_KERNELS, column, "rowid")})
        symbols = [self.strings[name] for name in used]
        names = dict(zip(used, zip(map(kernel_label, signatures(symbols)), symbols)))
        shape = cache(lambda x, y, z: (x, y, z))
        rows = self._rows(
            _KERNELS,
            f"{column} deviceId gridX gridY gridZ blockX blockY blockZ registersPerThread "
            "staticSharedMemory dynamicSharedMemory streamId graphNodeId? globalPid correlationId "
            "start end",
        )
        for name, device, *sizes, stream, node, identity, correlation, start, end in rows:
            process = identity >> _ID_BITS & _ID_MASK
            yield Launch(
                *names[name],
                gpus.get(numbers.get((process, device), device)),
                shape(*sizes[:3]),
                shape(*sizes[3:6]),
                sizes[6],
                sizes[7] + sizes[8],
                stream,
                bool(node),
                process,
                correlation,
                *self._times(start, end),
            )

    def _copies(self) -> Iterator[Copy]:
        columns = "copyKind bytes streamId globalPid correlationId start end"
        for kind, size, stream, identity, correlation, start, end in self._rows(
            "CUPTI_ACTIVITY_KIND_MEMCPY", columns
        ):
            process, name = identity >> _ID_BITS & _ID_MASK, _COPY_KINDS.get(kind, "unknown")
            yield Copy(name, size, stream, process, correlation, *self._times(start, end))

    def _read_calls(self, launches: list[Launch], copies: list[Copy]) -> None:
        plain = cache(lambda name: _VERSION.sub("", self.strings[name]))
        callers: dict[int, dict[int | None, Call]] = defaultdict(dict)
        columns = "nameId globalTid correlationId start end"
        for name, identity, correlation, start, end in self._rows(
            "CUPTI_ACTIVITY_KIND_RUNTIME", columns
        ):
            process, thread = identity >> _ID_BITS & _ID_MASK, identity & _ID_MASK
            call = Call(
                plain(name), process, thread, correlation, *self._times(start, end), len(self.calls)
            )
            # The driver's call inside a call of the runtime has the same id.
            callers[process].setdefault(correlation or None, call)
            self.calls.append(call)
            self.starts.append(start)
        for attribute, events in (("launches", launches), ("copies", copies)):
            caused: dict[int, list[Launch | Copy]] = defaultdict(list)
            for event in events:
                if event.correlation and (caller := callers[event.process].get(event.correlation)):
                    caused[caller.order].append(event)
            for order, own in caused.items():
                setattr(self.calls[order], attribute, tuple(own))

    def _ranges(self) -> list[Range]:
        lanes: dict[tuple[int, int | None], list[Call]] = defaultdict(list)
        for call in self.calls:
            lanes[call.process, call.thread].append(call)
            lanes[call.process, None].append(call)

        def started(call: Call) -> int:
            return self.starts[call.order]

        outermost: list[Range] = []
        domains: dict[tuple[int, int], str] = {}
        stacks: dict[tuple[int, int | None], list[tuple[float, Range]]] = defaultdict(list)
        columns = "eventType text textId? domainId? globalTid start end"
        for kind, text, text_id, domain, identity, start, end in self._rows(
            "NVTX_EVENTS", columns, "start, [end] IS NOT NULL, [end] DESC"
        ):
            name = self.strings[text_id] if text is None and text_id is not None else text or ""
            process = (identity or 0) >> _ID_BITS & _ID_MASK
            if kind == _NEW_DOMAIN:
                domains[process, domain] = name
            elif kind in _PUSH_POP + _START_END:
                lane = process, identity & _ID_MASK if kind in _PUSH_POP else None
                # A range that the program never closed lasts to its end.
                last, calls = float("inf") if end is None else end, lanes[lane]
                inside = calls[
                    bisect_left(calls, start, key=started) : bisect_right(calls, last, key=started)
                ]
                found = Range(
                    inside,
                    [],
                    name,
                    domains.get((process, domain)),
                    process,
                    *self._times(start, end),
                )
                stack = stacks[lane]
                while stack and stack[-1][0] < last:
                    stack.pop()
                (stack[-1][1].ranges if stack else outermost).append(found)
                stack.append((last, found))
        return outermost
