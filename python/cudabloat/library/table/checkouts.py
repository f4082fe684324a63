"""Points a line table at this checkout, where a compiler cache has served another's object.

With `base_dir`, ccache gives the compiler relative paths, so that checkouts can share objects. The
line table then has them below the folder in which the object was first compiled, as in
`/other/build/../src/k.cu`. The build's own record of what it has read tells the true files.
"""

import posixpath
from collections.abc import Callable, Collection

from cudabloat.binary.cubin.line_table import LineMap
from cudabloat.library.table.lines import is_system_header


def in_this_checkout(line_map: LineMap, inputs: Callable[[], Collection[str]]) -> LineMap:
    """Replace the files of another checkout. `inputs` returns what this build has compiled."""
    chains = set(line_map.chains)
    files = {frame.file for chain in chains for frame in chain if not is_system_header(frame.file)}
    foreign = [
        file for file in files if "/../" in file and posixpath.normpath(file) not in inputs()
    ]
    moves = [_move(file, inputs()) for file in foreign]
    # Code with a file that this build has never read is from elsewhere, as from a prebuilt library.
    if not moves or None in moves:
        return line_map

    # Generated files lie in the build folder, so they have no `..`, and move with the others.
    here = {
        file: moved
        for old, new in sorted(filter(None, moves))
        for file in files
        if (path := posixpath.normpath(file)).startswith(old)
        and (moved := new + path.removeprefix(old)) in inputs()
    }
    replaced = {
        chain: tuple(frame._replace(file=here.get(frame.file, frame.file)) for frame in chain)
        for chain in chains
    }
    return LineMap(line_map.offsets, [replaced[chain] for chain in line_map.chains])


def _move(file: str, inputs: Collection[str]) -> tuple[str, str] | None:
    """Return the folder from which a file's relative path starts, there and in this checkout."""
    path = posixpath.normpath(file)
    tail = posixpath.normpath(f"/{file.partition('/../')[2]}")

    def likeness(candidate: str) -> tuple[int, int]:
        shared = posixpath.commonprefix([path.split("/")[::-1], candidate.split("/")[::-1]])
        return len(shared), -len(candidate)

    namesake = max((name for name in inputs if name.endswith(tail)), key=likeness, default=None)
    if not namesake:
        return None
    return f"{path.removesuffix(tail)}/", f"{namesake.removesuffix(tail)}/"
