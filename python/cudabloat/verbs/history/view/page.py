"""The HTML page of `cudabloat history` has a chart in SVG for each series, and then the tables.

It has no script. It is built as a tree of elements, so a name or a commit's subject enters it only
as text, and never as markup.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from cudabloat import __version__
from cudabloat.base.units import Unit, format_amount, format_exact
from cudabloat.library.table.metrics import Metric
from cudabloat.output.html import html_document, to_markup
from cudabloat.output.printout import Sheet

# Heights are in pixels. Places along the axis are in per cent, so that a chart fits any width.
_HEIGHT, _TOP, _BOTTOM = 270, 30, 240
_MOST_DOTS, _MOST_DATES = 120, 6
_DATE_STEP_IF_NARROW = 3


class Point(NamedTuple):
    """The value of one commit in a chart."""

    position: int
    """The number of its commit along the axis."""
    value: int | None
    date: str
    tooltip: str
    rank: int | None
    """Its number among the largest moves, if it is one of them."""


class Chart(NamedTuple):
    """One metric of one series over the commits."""

    title: str
    latest: str
    change: str
    metric: Metric
    points: Sequence[Point]
    positions: int
    """How many commits lie along its axis, which all charts share."""


@dataclass
class HistoryPage:
    """The charts and the tables of a history."""

    title: str
    metric: Metric
    """The metric whose changes the tables show."""
    charts: Sequence[Chart]
    moves: Sequence[Sheet]
    commits: Sheet | None
    notes: Sequence[str]

    def to_html(self) -> str:
        main = Element("main", {"data-view": "history"})
        view = _add(main, "div.view.history-view")
        for note in self.notes:
            _add(view, "p.banner.unknown", note)
        for chart in self.charts:
            _add_chart(view, chart)
        for rank, sheet in enumerate(self.moves, 1):
            _add_sheet(view, sheet, self.metric).set("id", f"move-{rank}")
        if self.commits:
            _add_sheet(view, self.commits, self.metric).set("id", "commits")
        _add(view, "footer", f"CudaBloat {__version__}")
        return html_document(self.title, to_markup(main))


def _add(parent: Element, selector: str, text: str = "", **attributes: str | float) -> Element:
    """Append an element, whose tag and classes are spelled as in CSS: `td.number`."""
    tag, *classes = selector.split(".")
    element = SubElement(parent, tag, {"class": " ".join(classes)} if classes else {})
    for name, value in attributes.items():
        element.set(name, value if isinstance(value, str) else f"{value:.1f}")
    element.text = text
    return element


def _add_change(parent: Element, change: str, metric: Metric) -> None:
    """Append a change, which has the colour of growth wherever the metric got worse."""
    if change:
        is_worse = change.startswith("+") != (metric.rollup == "minimum")
        _add(parent, "span.change.grew" if is_worse else "span.change.shrank", change)


def _add_sheet(parent: Element, sheet: Sheet, metric: Metric) -> Element:
    card = _add(parent, "section.card")
    _add(card, "h2", sheet.title)
    table = _add(_add(card, "div.scroll.folding"), "table")
    header, body = _add(_add(table, "thead"), "tr"), _add(table, "tbody")
    for name in sheet.labels:
        _add(header, "th", name)
    for name in sheet.figures:
        _add(header, "th.number", name)
    for cells in sheet.rows:
        row, count = _add(body, "tr"), len(sheet.labels)
        for column, text in enumerate(cells[:count], 1):
            _add(row, "td.wide" if column == count else "td", text)
        for name, text in zip(sheet.figures, cells[count:]):
            if name == "change":
                _add_change(_add(row, "td.number"), text, metric)
            else:
                _add(row, "td.number", text)
        # In a narrow window the cells stand in lines, each after the name of its column.
        for cell, name, text in zip(row, [*sheet.labels, *sheet.figures], cells):
            cell.set("data-title", name)
            if not text:
                cell.set("class", "blank")
    if sheet.footer:
        _add(card, "p.note", sheet.footer)
    return card


def _add_chart(parent: Element, chart: Chart) -> None:
    card = _add(parent, "section.card.chart")
    heading = _add(card, "h2", chart.title)
    _add(heading, "span.latest", chart.latest)
    _add_change(heading, chart.change, chart.metric)
    svg = _add(card, "svg", height=_HEIGHT)
    svg.set("aria-label", chart.title)
    unit = chart.metric.unit
    ticks = _ticks([point.value for point in chart.points if point.value is not None], unit)
    pitch = 100 / chart.positions

    def x(point: Point) -> float:
        return (point.position + 0.5) * pitch

    def y(value: int) -> float:
        return _BOTTOM - (value - ticks[0]) / (ticks[-1] - ticks[0]) * (_BOTTOM - _TOP)

    for tick, text in zip(ticks, _tick_labels(ticks, unit)):
        _add(svg, "line.grid", x1=0, x2="100%", y1=y(tick), y2=y(tick))
        _add(svg, "text.tick", text, x=-8, y=y(tick) + 4)
    dated: list[Point] = []
    for point in chart.points:
        if not dated or x(point) - x(dated[-1]) >= 100 / _MOST_DATES:
            dated.append(point)
    for number, point in enumerate(dated):
        selector = "text.date.minor" if number % _DATE_STEP_IF_NARROW else "text.date"
        _add(svg, selector, point.date, x=_percent(x(point)), y=_BOTTOM + 20)

    # A path takes no percentages, so it lies in a box that is stretched to the chart's width.
    stretched = _add(svg, "svg", viewBox=f"0 0 100 {_HEIGHT}", preserveAspectRatio="none")
    # A value holds until the next commit, and the line breaks where there is none.
    for _, run in groupby(chart.points, lambda point: point.value is None):
        corners = [(x(point), y(point.value)) for point in run if point.value is not None]
        if corners:
            steps = "".join(f"H{across:.3f}V{down:.1f}" for across, down in corners)
            _add(stretched, "path.line", d="M{:.3f} {:.1f}".format(*corners[0]) + steps)
    for point in chart.points:
        mark = _add(svg, "g.point.missing" if point.value is None else "g.point")
        _add(mark, "title", point.tooltip)
        left, width = _percent(x(point) - pitch / 2), _percent(pitch)
        _add(mark, "rect", x=left, y=_TOP, width=width, height=_BOTTOM - _TOP)
        if point.value is not None and len(chart.points) <= _MOST_DOTS:
            _add(mark, "circle", cx=_percent(x(point)), cy=y(point.value), r=3)
    for point in chart.points:
        if point.rank and point.value is not None:
            link = _add(svg, "a.move", href=f"#move-{point.rank}")
            _add(link, "title", point.tooltip)
            _add(link, "circle", cx=_percent(x(point)), cy=y(point.value) - 16, r=10)
            _add(link, "text", str(point.rank), x=_percent(x(point)), y=y(point.value) - 12)


def _percent(amount: float) -> str:
    return f"{amount:.3f}%"


def _ticks(values: Sequence[int], unit: Unit) -> range:
    """Return a few round values, from at most the lowest to at least the highest."""
    low, high = min(values, default=0), max(values, default=0)
    least = max((high - low) / 5, 1)
    if unit == "bytes":
        step = 1 << math.ceil(math.log2(least))
    else:
        power = 10 ** int(math.log10(least))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    first = low // step
    return range(first * step, max(-(-high // step), first + 1) * step + 1, step)


def _tick_labels(ticks: range, unit: Unit) -> list[str]:
    """Label the ticks with rounded amounts, unless two of those would read the same."""
    labels = [format_amount(tick, unit) for tick in ticks]
    if len(set(labels)) < len(labels):
        return [format_exact(tick, unit) for tick in ticks]
    return labels
