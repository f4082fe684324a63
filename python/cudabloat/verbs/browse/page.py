"""Puts the HTML page together from its script and its data.

Names reach the page only inside its packed data, and the script shows them as text, never as
markup. The keys of the data are those that the files in `assets` read from `report`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from typing import NamedTuple

from cudabloat import __version__
from cudabloat.base.program import escape_message
from cudabloat.library.launches import LAUNCH_CAVEAT
from cudabloat.library.library import Library
from cudabloat.library.match.sides import Side
from cudabloat.library.table.dimensions import Dimension
from cudabloat.library.table.metrics import Metric
from cudabloat.library.table.rows import Mask, Table
from cudabloat.library.target_summary import TARGET_METRICS, TargetSummary, summarize_targets
from cudabloat.output.html import html_document, read_asset
from cudabloat.output.json import map_strings
from cudabloat.output.printout import NO_SOURCE, Printout, Sheet, figure
from cudabloat.output.verdicts import (
    Gauge,
    contributor_amount,
    contributor_labels,
    count_budgets,
    gauges_by_urgency,
)
from cudabloat.verbs.browse.cube import Cube
from cudabloat.verbs.browse.failures import bodies_behind, failed_metrics
from cudabloat.verbs.browse.sources import annotated_source
from cudabloat.verbs.explain.quick_lines import kernels_with_lines

_ASSETS = Path(__file__).with_name("assets")
_SCRIPTS = (
    *("dom", "text", "cube", "state", "scope", "names", "parts", "sheets", "squarify"),
    *("verdicts", "overview", "treemap", "kernels", "kernel", "source", "advice", "scrolling"),
    "main",
)


class PageChanges(NamedTuple):
    """What the page of a diff shows beside its two sides."""

    printout: Printout
    """It has all rows and full names, since the page cuts and shortens them itself."""
    statuses: Sequence[tuple[str | None, str | None]]
    """Each kernel that differs, with its status."""


@dataclass
class HtmlPage:
    """What a page is to show."""

    title: str
    sides: Sequence[Side]
    """The table that is shown, or the old and the new one of a diff."""
    changes: PageChanges | None = None
    advice: Printout | None = None
    problems: Sequence[str] = ()
    by: Sequence[Dimension] = ()
    metrics: Sequence[Metric] = ()
    start: dict[str, str] = field(default_factory=dict)
    """The view to show if the URL names none, in the keys that `assets/state.js` lists."""
    library: Library | None = None
    """Outside a diff, the library whose source lines are shown where it has line info."""
    has_source_text: bool = False
    """Whether the page may quote the text of those lines."""
    unfinished: Sequence[str] = ()

    def group(self, by: Sequence[Dimension], metrics: Sequence[Metric]) -> None:
        """Make the page open on the treemap that `--by` and `--show` describe."""
        self.by, self.metrics = by, metrics
        self.start |= dict(zip(("by", "then"), (dimension.name for dimension in by)))
        if by:
            self.start["view"] = "treemap"
        if metrics:
            self.start["metric"] = metrics[0].name

    def to_html(self) -> str:
        metrics = [*failed_metrics(self.sides[-1].table), *self.metrics]
        cube = Cube(self.sides, self.by, metrics)
        data = _page_data(self, cube)
        escaped = {key: map_strings(escape_message, value) for key, value in data.items()}
        script = "\n".join(['"use strict";', *script_files().values()])
        body = Template(read_asset(_ASSETS / "library.html")).substitute(
            script=script, cells=cube.pack(escaped), opcodes=cube.pack_opcodes()
        )
        return html_document(self.title, body, script)


def library_page(library: Library, rows: Mask | None, advice: Printout) -> HtmlPage:
    """Return the page of a library, or of some of its rows."""
    side = Side.whole(library.table) if rows is None else Side(library.table, rows)
    names = (path.resolve().name if path.is_dir() else path.name for path in library.given_paths)
    return HtmlPage(
        ", ".join(names),
        [side],
        advice=advice,
        problems=library.problems,
        library=library,
        unfinished=library.unfinished,
    )


def script_files() -> dict[str, str]:
    """Map the name of each file of the script to its text, in the order in which they run."""
    return {f"{name}.js": read_asset(_ASSETS / f"{name}.js") for name in _SCRIPTS}


def _page_data(page: HtmlPage, cube: Cube) -> dict[str, object]:
    table, sources = page.sides[-1].table, []
    if page.library and page.library.table is table:
        sources = [
            {**annotated_source(kernel, page.has_source_text), "cells": cube.cells_of_code(copies)}
            for kernel, copies in kernels_with_lines(page.library, page.sides[-1].rows)
        ]
    targets = summarize_targets(table)
    verdicts = (verdict for target in targets for verdict in target.artifact.verdicts)
    return {
        "sources": sources,
        "hasSourceText": page.has_source_text and bool(sources),
        "title": page.title,
        "generator": f"CudaBloat {__version__}",
        "start": page.start,
        "filtered": not all(side.rows.all() for side in page.sides),
        "problems": page.problems,
        "unfinished": page.unfinished,
        "caveat": table.launched and LAUNCH_CAVEAT,
        "targets": [_target_data(target, table, cube) for target in targets],
        "budgets": count_budgets(verdicts),
        "advice": page.advice,
        "changes": page.changes and _changes_data(page.changes, cube),
    }


def _target_data(target: TargetSummary, table: Table, cube: Cube) -> dict[str, object]:
    artifact = target.artifact
    gauges = gauges_by_urgency(artifact.verdicts)

    def cells_behind(gauge: Gauge) -> list[int]:
        verdict = gauge.verdict
        return cube.cells_of(bodies_behind(table, artifact, verdict)) if verdict.bodies else []

    return {
        "name": target.name,
        "status": gauges[0].verdict.status if gauges else None,
        "figures": {metric.name: figure(target.total, metric) for metric in TARGET_METRICS},
        "linkedInto": target.linked_into,
        "target": artifact.target,
        "file": artifact.file,
        "format": artifact.format,
        "gauges": [{**_gauge_data(gauge, cube), "cells": cells_behind(gauge)} for gauge in gauges],
    }


def _gauge_data(gauge: Gauge, cube: Cube) -> dict[str, object]:
    verdict = gauge.verdict
    labels = [contributor.labels for contributor in verdict.contributors]
    shown = contributor_labels(labels, cube.short_labels)
    contributors = [
        {
            "labels": names,
            "amount": contributor_amount(contributor, verdict),
            "codes": [cube.codes.get(by, {}).get(name) for by, name in contributor.labels.items()],
            "more": contributor.more,
            "dimensions": list(contributor.labels),
        }
        for contributor, names in zip(verdict.contributors, shown)
    ]
    fields = ("status", "message", "metric", "scope", "place", "reason", "slack", "lacks_baseline")
    return {
        **{name: getattr(verdict, name) for name in fields},
        "title": gauge.title,
        "usage": gauge.usage,
        "used": gauge.used,
        "contributors": contributors,
    }


def _changes_data(changes: PageChanges, cube: Cube) -> dict[str, object]:
    """Replace each label that the cube has by its code, by which the page links and shortens it."""
    codes = {**cube.codes, "source": {**cube.codes["source"], NO_SOURCE: 0}}

    def with_codes(sheet: Sheet) -> dict[str, object]:
        columns = [codes.get(name, {}) for name in sheet.labels] + [{}] * len(sheet.figures)
        rows = [[known.get(cell, cell) for known, cell in zip(columns, row)] for row in sheet.rows]
        return {**vars(sheet), "rows": rows}

    printout, statuses = changes
    return {
        **vars(printout),
        "sheets": list(map(with_codes, printout.sheets)),
        "statuses": [(codes["kernel"].get(name or ""), status) for name, status in statuses],
    }
