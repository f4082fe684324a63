"""Shows the tree that a query returns: as an indented table, as rows, or as nested objects.

In each form, `top` keeps only that many of the largest groups at each level.
"""

from collections.abc import Sequence

from cudabloat.base.short_names import ShortLabels
from cudabloat.library.table.dimensions import Dimension
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.query import Node
from cudabloat.output.printout import Sheet, display_labels, figure
from cudabloat.output.view import Rows


def tree_sheet(
    total: Node,
    by: Sequence[Dimension],
    metrics: Sequence[Metric],
    top: int | None,
    full_names: bool,
    short_labels: ShortLabels,
) -> Sheet:
    """Return a table with each group indented below its parent, and the total at the end."""
    title = " / ".join(dimension.name for dimension in by)
    sheet = Sheet([title], [metric.name for metric in metrics])

    def add_children(parent: Node, depth: int) -> None:
        shown, indent = parent.children[:top], "  " * depth
        labels = display_labels(by[depth], [node.label for node in shown], full_names, short_labels)
        for label, node in zip(labels, shown):
            sheet.rows.append([indent + label, *(figure(node, metric) for metric in metrics)])
            if node.children:
                add_children(node, depth + 1)
        if rest := len(parent.children) - len(shown):
            sheet.rows.append([f"{indent}({rest:,} more)", *[""] * len(metrics)])

    if by:
        add_children(total, 0)
    sheet.rows.append(["total", *(figure(total, metric) for metric in metrics)])
    return sheet


def tree_rows(
    total: Node, by: Sequence[Dimension], metrics: Sequence[Metric], top: int | None
) -> Rows:
    """Return a row for each innermost group."""
    names = [metric.name for metric in metrics]
    leaves = _prune(total, top).leaves() if by else [((), total)]
    cells = ([*labels, *(node.values[name] for name in names)] for labels, node in leaves)
    return Rows([*(dimension.name for dimension in by), *names], cells)


def tree_document(
    node: Node, by: Sequence[Dimension], metrics: Sequence[Metric], top: int | None
) -> dict[str, object]:
    """Return an object with a group's values, the causes of unknown ones, and its children."""
    names = [metric.name for metric in metrics]
    document: dict[str, object] = {name: node.values[name] for name in names}
    if unknown := {name: node.unknown[name].cause for name in names if name in node.unknown}:
        document["unknown"] = unknown
    if by:
        document["children"] = [
            {by[0].name: child.label, **tree_document(child, by[1:], metrics, top)}
            for child in node.children[:top]
        ]
    return document


def _prune(node: Node, top: int | None) -> Node:
    if top is None:
        return node
    children = [_prune(child, top) for child in node.children[:top]]
    return Node(node.label, node.values, node.unknown, children)
