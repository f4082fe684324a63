"""Fills in the tables of toml.md and metrics.md. The text around them is written by hand."""

import re

from cudabloat.library.table.dimensions import DIMENSIONS
from cudabloat.library.table.metrics import COMPILE_TIME, METRICS
from cudabloat.verbs.check.budgets import budget, config
from reference_pages.markdown import table


def with_keys(page):
    for name, keys in (("settings", config.KEYS), ("budget", budget.KEYS)):
        rows = [(f"`{key.name}`", key.value.words, key.help) for key in keys]
        page = with_table(page, name, ("Key", "Value", "Meaning"), rows)
    return page


def with_metrics_and_dimensions(page):
    metrics = [
        (f"`{metric.name}`", metric.help, metric.rollup)
        for metric in (*METRICS.values(), COMPILE_TIME)
    ]
    dimensions = [(f"`{name}`", dimension.help) for name, dimension in DIMENSIONS.items()]
    page = with_table(page, "metrics", ("Metric", "Meaning", "Over a group"), metrics)
    return with_table(page, "dimensions", ("Dimension", "Label"), dimensions)


def with_table(page, name, header, rows):
    """Replace the table that follows the comment with this name."""
    head, marker, rest = page.partition(f"<!-- `./dev generate` writes the {name} table. -->\n")
    assert marker, f"the page has no place for the {name} table"
    rest = re.sub(r"\A\n(\|.*\n)+", "", rest)
    return f"{head}{marker}\n{table(header, rows)}{rest}"
