"""Reading a report of Nsight Compute, through NVIDIA's `ncu_report`.

The file is `NVR\\0` and a header, and then blocks. A header is a u32 length and a protobuf message,
and field 5 of a block's header is the size of the payload that follows it.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from cudabloat.errors import InputError, NotMeasured, ToolError
from cudabloat.files import read_head
from cudabloat.names import kernel_label, signatures
from cudabloat.runtime.counters import Profile, ProfiledLaunch, Reading, Value, is_timing

REMEDY = "pip install ncu-report, which is the extra cudabloat[ncu]"

_MAGIC = b"NVR\0"
_PAYLOAD_SIZE = 5
# ncu adds these to every report.
_UNASKED = (
    *("device__", "launch__", "profiler__", "numa__", "nvlink__", "c2clink__", "derived"),
    *("sm__maximum_warps", "smsp__maximum_warps", "breakdown:", "group:"),
)


def reader() -> ModuleType:
    try:
        import ncu_report
    except ImportError as error:
        raise ToolError(f"profiles need ncu_report ({error}); {REMEDY}") from None
    module: ModuleType = ncu_report
    return module


def read_report(
    path: Path, origin: str, metrics: Sequence[str] = (), has_times: bool = True
) -> Profile:
    """`origin` is what messages call it. Each of `metrics` must be there for every launch."""
    if not read_head(path).startswith(_MAGIC):
        raise InputError(f"{origin}: not a report of ncu; a command follows --")
    if not _is_whole(path):
        raise InputError(f"{origin}: the report is truncated")
    try:
        report = reader().load_report(str(path))
        actions = [action for stream in report for action in stream]
        symbols = [action.name(action.NameBase_MANGLED) for action in actions]
        launches = [
            _launch(number, action, kernel_label(name), symbol, has_times)
            for number, (action, name, symbol) in enumerate(
                zip(actions, signatures(symbols), symbols)
            )
        ]
    except (RuntimeError, ValueError, TypeError, OSError) as error:
        raise InputError(f"{origin}: ncu_report cannot read it: {error}") from None
    if not launches:
        raise NotMeasured(f"{origin}: the report has no launch")
    wanted = [name for metric in metrics for name in _names(metric, launches[0])]
    for launch in launches:
        for name in wanted:
            launch.reading(name)
    return Profile(launches, wanted or _chosen(launches))


def _names(metric: str, launch: ProfiledLaunch) -> list[str]:
    """Without a rollup, as in `dram__bytes_read`, ncu gives them all."""
    rollups = [name for name in launch.readings if name.rpartition(".")[0] == metric]
    return [metric] if metric in launch.readings else rollups or [metric]


def _chosen(launches: list[ProfiledLaunch]) -> list[str]:
    """What the report was probably made for."""
    names = set.intersection(*(set(launch.readings) for launch in launches))
    kept = (name for name in names if not name.startswith(_UNASKED))
    return sorted(
        name
        for name in kept
        if name.endswith(".sum") or f"{name.rpartition('.')[0]}.sum" not in names
    )


def _launch(number: int, action: Any, kernel: str, symbol: str, has_times: bool) -> ProfiledLaunch:
    starts = action.metric_by_name("launch__function_pcs")
    base = starts.value(0) if starts and starts.num_instances() else None
    readings = {
        name: reading
        for name in action.metric_names()
        if (has_times or not is_timing(name)) and (reading := _reading(action[name], base))
    }
    offsets = sorted({offset for reading in readings.values() for offset in reading.by_instruction})
    texts = {
        offset: " ".join(action.sass_by_pc((base or 0) + offset).split()) for offset in offsets
    }
    state = action.nvtx_state()
    domains = [state.domain_by_id(one) for one in state.domains()] if state else []
    ranges = (name for one in domains for name in (*one.start_end_ranges(), *one.push_pop_ranges()))
    return ProfiledLaunch(number, kernel, symbol, tuple(ranges), readings, texts)


def _reading(metric: Any, base: int | None) -> Reading | None:
    if (value := metric.value()) is None:
        return None
    reading = Reading(_typed(metric, value), metric.unit() or "")
    if metric.has_correlation_ids() and not metric.name().startswith(_UNASKED):
        ids = metric.correlation_ids()
        for n in range(metric.num_instances()):
            key, part = ids.value(n), _typed(metric, metric.value(n))
            if isinstance(key, str):
                reading.by_opcode[key] = part
            # A function that is called through its address lies elsewhere, and has no offset here.
            elif base is not None and 0 <= key - base < 2**28:
                reading.by_instruction[key - base] = part
    return reading


def _typed(metric: Any, value: Value) -> Value:
    """ncu keeps most counts as doubles."""
    is_count = "." not in metric.name() or metric.name().endswith((".sum", ".min", ".max"))
    return int(value) if is_count and isinstance(value, float) and value.is_integer() else value


def _is_whole(path: Path) -> bool:
    """`ncu_report` reads a cut file as one with fewer launches."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(len(_MAGIC))
        while file.tell() < size:
            length = int.from_bytes(file.read(4), "little")
            if not 0 < length <= size - file.tell():
                return False
            file.seek(dict(_numbers(file.read(length))).get(_PAYLOAD_SIZE, 0) % 2**62, 1)
        return file.tell() == size


def _numbers(message: bytes) -> Iterator[tuple[int, int]]:
    """The fields of a protobuf message that are varints."""
    position = 0

    def varint() -> int:
        nonlocal position
        value = 0
        for shift, byte in zip(range(0, 70, 7), message[position : position + 10]):
            value, position = value | (byte & 0x7F) << shift, position + 1
            if byte < 0x80:
                break
        return value

    while position < len(message):
        field, form = divmod(varint(), 8)
        if form == 0:
            yield field, varint()
        else:
            skipped = varint() if form == 2 else 8 if form == 1 else 4
            position += skipped
