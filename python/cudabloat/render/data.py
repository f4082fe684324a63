"""Query results for programs: CSV and JSON."""

import csv
import io
from collections.abc import Iterable, Sequence

import msgspec

from cudabloat.files import printable
from cudabloat.table.dimensions import Dimension
from cudabloat.table.query import Node


def to_json(document: object) -> str:
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


def to_csv(header: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(
        [_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return output.getvalue()


def _text(label: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    label = "\n".join(map(printable, label.split("\n")))
    return f"'{label}" if label.startswith(("=", "+", "-", "@")) else label


def prune(node: Node, top: int | None) -> Node:
    """The tree with only the `top` largest children at each level."""
    if top is None:
        return node
    return Node(node.label, node.values, node.unknown, [prune(c, top) for c in node.children[:top]])


def tree_csv(total: Node, by: Sequence[Dimension], metrics: Sequence[str]) -> str:
    leaves = total.leaves() if by else [((), total)]
    rows = ([*labels, *(node.values[name] for name in metrics)] for labels, node in leaves)
    return to_csv([*(one.name for one in by), *metrics], rows)


def tree_document(node: Node, by: Sequence[Dimension], metrics: Sequence[str]) -> dict[str, object]:
    document: dict[str, object] = {name: node.values[name] for name in metrics}
    if unknown := {name: node.unknown[name].cause for name in metrics if name in node.unknown}:
        document["unknown"] = unknown
    if by:
        document["children"] = [
            {by[0].name: child.label, **tree_document(child, by[1:], metrics)}
            for child in node.children
        ]
    return document
