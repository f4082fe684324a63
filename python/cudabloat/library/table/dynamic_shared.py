"""Finds the kernels whose figures leave out the shared memory that their launches ask for."""

from cudabloat.base.units import join_first
from cudabloat.library.table import bodies
from cudabloat.library.table.launch_figures import uses_only_dynamic_shared
from cudabloat.library.table.rows import Mask, Table

_MOST_NAMES = 3


def dynamic_shared_notes(table: Table, rows: Mask) -> list[str]:
    """Name the kernels among `rows` that show no shared memory, and yet use some."""
    is_dynamic = list(
        table.of_bodies(
            lambda _, contents: (
                uses_only_dynamic_shared(contents, index) for index in range(len(contents.roles))
            )
        )
    )
    templates = table.cached(bodies.templates)
    names = {templates[body] or "" for body in table.bodies_in(rows).tolist() if is_dynamic[body]}
    if not names:
        return []
    listed = join_first(sorted(names), _MOST_NAMES)
    return [f"not counted: the dynamic shared memory of {listed}, which each launch sets"]
