"""Two kernels with the same code still differ if they tell the driver to launch them differently.

No digest covers these attributes, so that the digests which earlier releases have stored still
hold. A manifest of such a release has only the launch bounds, and only those are then compared.
"""

from typing import NamedTuple

import numpy as np

from cudabloat.binary.model import Contents, LaunchAttributes
from cudabloat.library.table import bodies
from cudabloat.library.table.code import Code
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.rows import NO_VALUE, Column, Extent, Table

CHECKSUM_NAME = "launch attributes"


class AttributeChange(NamedTuple):
    """One launch attribute on both sides. None stands for one that the kernel does not declare."""

    attribute: str
    old: list[int] | None
    new: list[int] | None


def attribute_changes(old: Code, old_body: int, new: Code, new_body: int) -> list[AttributeChange]:
    """List the launch attributes in which two kernels differ."""
    old_image, new_image = old.extent(old_body).contents, new.extent(new_body).contents
    assert old_image and new_image
    has_all = None not in (old_image.launch_attributes, new_image.launch_attributes)
    before = _attributes(old_image, old.index(old_body), has_all)
    after = _attributes(new_image, new.index(new_body), has_all)
    changes = (AttributeChange(name, before.get(name), after.get(name)) for name in before | after)
    return [change for change in changes if change.old != change.new]


def attribute_checksum(old: Table, new: Table) -> Metric:
    """Make a metric that differs for a group of rows whose kernels have other attributes."""
    has_all = all(
        extent.contents.launch_attributes is not None
        for extent in (*old.extents, *new.extents)
        if extent.contents and extent.item.kind == "sass"
    )

    def of_image(_: Extent, contents: Contents) -> list[LaunchAttributes]:
        return [_attributes(contents, index, has_all) for index in range(len(contents.symbols))]

    def hashes(table: Table) -> Column:
        names = table.cached(bodies.kernels).tolist()
        # This checksum is never stored, so Python's own hash will do.
        values = [
            hash((name, str(sorted(declared.items())))) % 2**60 if declared else NO_VALUE
            for name, declared in zip(names, table.of_bodies(of_image))
        ]
        of_rows = np.array([*values, NO_VALUE], np.int64)[table.body]
        return Column(np.where(table.is_category("info"), of_rows, NO_VALUE))

    return Metric(CHECKSUM_NAME, "", "count", "checksum", hashes)


def _attributes(contents: Contents, index: int, has_all: bool) -> LaunchAttributes:
    if has_all:
        return (contents.launch_attributes or {}).get(index, {})
    threads = contents.launch_bounds[index]
    return {"max_threads": [threads]} if threads else {}
