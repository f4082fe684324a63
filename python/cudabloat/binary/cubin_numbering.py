"""A slip of ptxas in cubins with extended section numbers, which some 20,000 kernels need.

ptxas sorts its sections and renumbers the links to them, but takes the number 0xfff2 for
SHN_COMMON and leaves it. Such a link may mean the section that has the number now, or the one that
had it. The names tell which.
"""

from cudabloat.binary import elf
from cudabloat.binary.damage import string_at

_STALE = 0xFFF2


class Renumbering:
    """Finds by their names the sections that the stale number means."""

    def __init__(self, names: list[bytes]) -> None:
        self._names = names
        self._indexes = {name: index for index, name in enumerate(self._names)}

    def mend_owners(self, owners: list[int], labels: list[bytes], functions: list[bytes]) -> None:
        """Give each section to the function whose name follows its label."""
        by_name = {name: owner for owner, name in enumerate(functions)}
        for index, (name, label) in enumerate(zip(self._names, labels)):
            function, linked = name[len(label) :], owners[index]
            # Between two private functions of one name, only the link can tell.
            if function in by_name and (linked < 0 or functions[linked] != function):
                owners[index] = by_name[function]

    def mend_symbols(self, symbols: list[elf.Symbol], strings: bytes) -> None:
        """Give the symbols of sections, functions and `$function$callee` their true sections."""
        home = _STALE
        for number, (name_at, info, other, section, value, size) in enumerate(symbols):
            if section == _STALE:
                name = string_at(strings, name_at)
                function = name[1:].partition(b"$")[0] if name.startswith(b"$") else name
                # A routine of ptxas does not name its function, but follows its section's symbol.
                home = self._indexes.get(name) or self._indexes.get(b".text." + function, home)
                symbols[number] = name_at, info, other, home, value, size
