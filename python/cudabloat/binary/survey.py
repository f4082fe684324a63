"""The first pass over an input: open its containers, and enter each file in a ledger."""

from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from cudabloat.binary import archive
from cudabloat.binary.binaries import add_binary, identify_binary
from cudabloat.binary.damage import MAX_NESTING, Buffer, Damage
from cudabloat.binary.ledger import Ledger, add_region
from cudabloat.binary.window import HEAD_SIZE, Window, map_file
from cudabloat.errors import InputError
from cudabloat.model import Member, Region

_ZIP_MAGIC = b"PK\x03\x04"
_CONTAINERS: dict[str, Callable[[Buffer], bool]] = {
    "archive": lambda head: head[:8] in (archive.MAGIC, archive.THIN_MAGIC),
    "wheel": lambda head: head[:4] == _ZIP_MAGIC,
}


def identify(head: Buffer) -> str | None:
    """The format of a file that starts with `head`, if it is one that we read."""
    container = next((name for name, matches in _CONTAINERS.items() if matches(head)), None)
    return container or identify_binary(head)


def name_within(holder: str | None, name: str) -> str:
    """The name of a member of `holder`, as linkers write it."""
    return f"{holder}({name})" if holder else name


def _short_name(name: str) -> str:
    # MSVC and thin archives record paths, which may be absolute.
    path = PureWindowsPath(name)
    return path.name if path.anchor else path.as_posix()


class _ExternalMembers:
    """The files that a thin archive refers to."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._archives: dict[str, dict[int | None, archive.ArchiveMember]] = {}

    def open(self, path: str, header: int | None) -> tuple[Window, str]:
        """The bytes and the name of a file, or of its member with this `header`."""
        window = map_file(self._folder / path)
        if header is None:
            return window, _short_name(path)
        if path not in self._archives:
            members = archive.read_members(window.data)
            self._archives[path] = {item.header: item for item in members if not item.external}
        item = self._archives[path].get(header)
        if not item or not item.name:
            raise Damage(f"{path} has changed, and has no member at {header:#x}")
        name = name_within(_short_name(path), _short_name(item.name))
        return window.narrow(item.start, item.size), name


class Survey(Ledger):
    """The members of one artifact."""

    def __init__(self, scratch: Callable[[], Path]) -> None:
        super().__init__()
        self._scratch = scratch

    def add_file(self, path: Path, name: str | None = None) -> str:
        """Add a file, as a member if it has a `name`, and return its format."""
        window = map_file(path)
        found = identify(window.data[:HEAD_SIZE])
        if found == "wheel":
            return self._add_wheel(window)
        if not found and not name:
            what = "not a library, executable, object, wheel, fatbin, cubin, PTX file or manifest"
            raise InputError(f"{path}: {what if window.data else 'the file is empty'}")
        return self._add(window, name, depth=0)

    def _add(self, window: Window, name: str | None, depth: int) -> str:
        member, data = self.new_member(name), window.data
        found = identify(data[:HEAD_SIZE])
        if found == "archive":
            self._add_archive(window, member, depth)
            return "static library"
        return add_binary(self, window, member)

    def _add_archive(self, window: Window, own: Member, depth: int) -> None:
        position, external = 0, _ExternalMembers(window.path.parent)
        try:
            if depth >= MAX_NESTING:
                raise Damage(f"archives are nested deeper than the limit of {MAX_NESTING}")
            for item in archive.read_members(window.data):
                add_region(window, own, position, item.start, None, "host", "container")
                position = item.start if item.external else item.start + item.size
                if item.name is None:
                    add_region(window, own, item.start, position, None, "host", "metadata")
                    continue
                if not item.external:
                    content, name = window.narrow(item.start, item.size), _short_name(item.name)
                elif depth:
                    raise Damage("a thin archive inside another file has no members to read")
                else:
                    content, name = external.open(item.name, item.header)
                self._add(content, name_within(own.name, name), depth + 1)
        except (Damage, InputError) as damage:
            self.note(own.name, str(damage))
        add_region(window, own, position, len(window.data), None, "host", "container")

    def _add_wheel(self, window: Window) -> str:
        from cudabloat.binary.wheel import Wheel

        own = self.new_member(None)
        remaining = len(window.data)
        with window.path.open("rb") as file:
            try:
                wheel = Wheel(file, remaining)
            except Damage as damage:
                raise InputError(f"{window.path}: {damage}") from None
            for item in wheel.members:
                remaining -= item.compress_size
                try:
                    if identify(wheel.head(item, HEAD_SIZE)) not in (None, "wheel"):
                        copy = self._scratch() / str(len(self.members))
                        cost = wheel.inflate(item, copy)
                        self._add(
                            map_file(copy)._replace(zipped_up_to=cost.up_to), item.filename, 1
                        )
                        continue
                except Damage as damage:
                    self.note(item.filename, str(damage))
                region = Region("host", "data", item.file_size, None, item.compress_size)
                self.new_member(item.filename).regions.append(region)
        own.regions.append(Region("host", "container", 0, None, remaining))
        return "wheel"
