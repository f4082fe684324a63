"""Which targets have device code, from the link graph.

Generator expressions are not evaluated yet, so every name inside one counts. A target that turns
out to have no device code costs a manifest; one that is missed would pass its budgets unseen.
"""

import mmap
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from cudabloat.binary import fatbin
from cudabloat.build_tree.records import Record

LINKED = ("EXECUTABLE", "SHARED_LIBRARY", "MODULE_LIBRARY")
MEASURABLE = (*LINKED, "STATIC_LIBRARY", "OBJECT_LIBRARY")

_NAME = re.compile(r"[\w.+-]+(?:::[\w.+-]+)*")
_OBJECTS = re.compile(r"TARGET_OBJECTS:([^>]+)")
_CUDA_SOURCE = re.compile(r"\.cu(?:\.o(?:bj)?)?(?:$|[;>,])")
_PREBUILT = re.compile(r"(?:[A-Za-z]:)?/[^;<>]*\.(?:a|lib|o|obj)(?=$|[;>])")


class Graph:
    def __init__(self, records: Iterable[Record]) -> None:
        self.targets: dict[str, Record] = {}
        aliases = {}
        for record in records:
            if record.kind == "target":
                self.targets[record.name] = record
            elif record.kind == "alias":
                aliases[record.name] = record["of"]
        self._by_name = self.targets | {
            a: self.targets[of] for a, of in aliases.items() if of in self.targets
        }
        self._named = cache(self._targets_in)

    def _targets_in(self, text: str) -> list[Record]:
        return [self._by_name[name] for name in _NAME.findall(text) if name in self._by_name]

    def object_libraries(self, target: Record) -> list[Record]:
        """Those whose objects go straight into `target`."""
        offered = ";".join(used["INTERFACE_SOURCES"] for used in self._used(target))
        named = self._named(";".join(_OBJECTS.findall(f"{target['SOURCES']};{offered}")))
        linked = self._named(target["LINK_LIBRARIES"]) if target["TYPE"] != "OBJECT_LIBRARY" else []
        return list(
            dict.fromkeys(item for item in named + linked if item["TYPE"] == "OBJECT_LIBRARY")
        )

    def inputs(self, target: Record) -> list[Record]:
        """The OBJECT and static libraries whose code may end up in `target`."""
        archives = [
            used
            for used in (self._used(target) if target["TYPE"] in LINKED else ())
            if used["TYPE"] in ("STATIC_LIBRARY", "UNKNOWN_LIBRARY")
        ]
        objects = (item for holder in (target, *archives) for item in self.object_libraries(holder))
        return list(dict.fromkeys([*objects, *archives]))

    def has_device_code(self, target: Record) -> bool:
        links = [
            target["LINK_LIBRARIES"],
            *(u["INTERFACE_LINK_LIBRARIES"] for u in self._used(target)),
        ]
        return any(map(self._has_own_device_code, (target, *self.inputs(target)))) or (
            target["TYPE"] in LINKED and _names_device_code(";".join(links))
        )

    def _has_own_device_code(self, target: Record) -> bool:
        if target.flag("IMPORTED"):
            files = (value for key, value in target.lines if key.startswith("IMPORTED_"))
            return _names_device_code(";".join(files))
        sources = ";".join(
            [target["SOURCES"], *(u["INTERFACE_SOURCES"] for u in self._used(target))]
        )
        return bool(
            target["marked_cuda"]
            or target["LINKER_LANGUAGE"] == "CUDA"
            or target.flag("CUDABLOAT")
            or _CUDA_SOURCE.search(sources)
            or _names_device_code(sources)
        )

    def _used(self, target: Record) -> list[Record]:
        """What `target` links, and what those pass on."""
        direct = self._named(target["LINK_LIBRARIES"])
        return list(_closure(direct, lambda used: self._named(used["INTERFACE_LINK_LIBRARIES"])))

    def built_with(self, targets: Iterable[Record]) -> set[Record]:
        """`targets` and all that building them is sure to build."""

        def needs(target: Record) -> list[Record]:
            items = (*target.items("LINK_LIBRARIES"), *target.items("INTERFACE_LINK_LIBRARIES"))
            sources = (
                item for item in target.items("SOURCES") if item.startswith("$<TARGET_OBJECTS:")
            )
            return self._named(";".join([*(item for item in items if "$<" not in item), *sources]))

        return set(_closure(targets, needs))


def _closure(start: Iterable[Record], edges: Callable[[Record], list[Record]]) -> Iterator[Record]:
    pending = list(dict.fromkeys(start))
    seen = set(pending)
    for target in pending:
        yield target
        for following in edges(target):
            if following not in seen:
                seen.add(following)
                pending.append(following)


def _names_device_code(text: str) -> bool:
    return any(_may_hold_fatbin(Path(path)) for path in _PREBUILT.findall(text))


@cache
def _may_hold_fatbin(path: Path) -> bool:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            position = -1
            while (position := data.find(fatbin.SIGNATURE, position + 1)) >= 0:
                if fatbin.has_known_entry(data[position : position + 64], 0):
                    return True
            return data[:7] == b"!<thin>"
    except (OSError, ValueError):
        return True  # It will be built later, so nothing can be told yet.
