"""Finds a copy of each function whose findings lack lines, or whose binary is gone."""

from collections.abc import Sequence

from cudabloat.library.library import Library
from cudabloat.library.locating import CompileSettings, Locator
from cudabloat.library.table import bodies
from cudabloat.library.table.code import Code
from cudabloat.library.table.rows import Mask, Table
from cudabloat.sass.lint.rules import Rule


def find_copies(
    library: Library, table: Table, rows: Mask, rules: Sequence[Rule], settings: CompileSettings
) -> tuple[dict[int, tuple[Code, int]], list[str]]:
    """Return the code and the body of each copy by identity, and notes on those that are missing.

    Only in a build folder that the user has named are sources compiled again.
    """
    # `import cudabloat` should not wait for the import of the rules.
    from cudabloat.library.table.occurrences import occurrences, sass_functions

    code, identities = library.code, table.cached(bodies.identities)
    inputs = {id(item.artifact): item for item in library.inputs}
    wanted: dict[int, int] = {}
    outcomes = occurrences(table, sass_functions(table, rows), rules, settings.jobs)
    for (_, body), outcome in outcomes.items():
        item = inputs[id(code.extent(body).artifact)]
        lacks_lines = outcome.items and item.tree and not code.has_lines(body)
        # Make deletes an artifact that fails its budget, but leaves the objects.
        lacks_code = (outcome.unknown or outcome.items) and item.target_build and not item.binaries
        if lacks_lines or lacks_code:
            wanted.setdefault(int(identities[body]), body)

    copies, notes = {}, []
    for body, (copy, problem) in Locator(library, settings).locate(wanted.values()).items():
        if copy and copy.is_as_built:
            copies[int(identities[body])] = copy.code, copy.body
        elif copy:
            name = table.cached(bodies.short_labels)[table.cached(bodies.kernels)[body] or ""]
            notes.append(f"{name} has no lines, as its source now gives other code; build again")
        if copy and problem:
            notes.append(problem)
    return copies, list(dict.fromkeys(notes))
