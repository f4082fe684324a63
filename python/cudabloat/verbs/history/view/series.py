"""A history is shown as a sparkline for each series, the largest moves, and then the commits."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from cudabloat.base.units import format_amount, format_change, format_pair, join_first, plural
from cudabloat.library.table.dimensions import dimension
from cudabloat.library.table.metrics import Metric
from cudabloat.output.printout import Printout, Sheet, display_labels
from cudabloat.output.view import LONGEST_COMMENT, Rows, Style, View
from cudabloat.verbs.history.result import History, Move, Record
from cudabloat.verbs.history.view.page import Chart, HistoryPage, Point

_BARS = "▁▂▃▄▅▆▇█"
_WIDEST_TREND = 24
_ROWS_OF_A_MOVE = 5
_SUBJECTS_OF_A_MOVE = 3
_COLUMNS = ("commit", "date", "subject", "target", "label", "config", "cuda", "archs")


@dataclass
class HistoryView(View):
    """A history, with those of its moves that are explained."""

    history: History
    moves: Sequence[Move]

    longest_markdown = LONGEST_COMMENT

    @property
    def caveats(self) -> list[str]:
        return self.history.notes

    def printout(self, style: Style) -> Printout:
        notes = self.history.notes
        if not self.history.records:
            return Printout(notes, [], [])
        trends = [self._trend_sheet(metric) for metric in self.history.metrics]
        commits = self._commit_sheet(style.top_for_people)
        return Printout([self._title], [*trends, *self._move_sheets(style), commits], notes)

    def rows(self, style: Style) -> Rows:
        names = [metric.name for metric in self.history.metrics]
        cells = ([*_labels(record), *record.values.values()] for record in self._newest(style.top))
        return Rows([*_COLUMNS, *names], cells)

    def document(self, style: Style) -> dict[str, object]:
        records = [
            {**dict(zip(_COLUMNS, _labels(record))), **record.values, "unknown": record.unknown}
            for record in self._newest(style.top)
        ]
        moves = [
            {
                "series": move.series,
                "old": asdict(move.old.commit),
                "new": asdict(move.new.commit),
                "commits": list(map(asdict, move.commits)),
                "change": move.change,
                "rows": [
                    {**row.labels, "status": row.status, "old": row.old, "new": row.new}
                    for row in move.rows[: style.top]
                ],
                "notes": move.notes,
            }
            for move in self.moves
        ]
        return {"records": records, "moves": moves, "notes": self.history.notes}

    def page(self, style: Style) -> HistoryPage:
        charts = [
            self._chart(name, records, metric)
            for metric in self.history.metrics
            for name, records in self.history.series.items()
        ]
        commits = self._commit_sheet(style.top) if charts else None
        moves, first = self._move_sheets(style), self.history.metrics[0]
        return HistoryPage(self._title, first, charts, moves, commits, self.history.notes)

    @cached_property
    def _positions(self) -> dict[str, int]:
        """Number the recorded commits, from the oldest."""
        commits = dict.fromkeys(record.commit.id for record in self.history.records)
        return {commit: position for position, commit in enumerate(commits)}

    @property
    def _title(self) -> str:
        words = [", ".join(metric.name for metric in self.history.metrics)]
        for by, patterns in self.history.where.items():
            words.append(f"where {by.name}={' or '.join(pattern.text for pattern in patterns)}")
        words.append(f"over {plural(len(self._positions), 'recorded commit')}")
        return " ".join(words)

    def _newest(self, top: int | None) -> list[Record]:
        """Return the `top` newest records, the oldest of them first."""
        return self.history.records[::-1][:top][::-1]

    def _trend_sheet(self, metric: Metric) -> Sheet:
        sheet = Sheet(["series", metric.name], ["commits", "first", "last", "change"])
        for name, records in self.history.series.items():
            first, last = records[0], records[-1]
            sheet.rows.append(
                [
                    name,
                    _sparkline([record.values[metric.name] for record in records]),
                    f"{len(records):,}",
                    _figure(first, metric),
                    _figure(last, metric),
                    _change(first.values[metric.name], last.values[metric.name], metric),
                ]
            )
        return sheet

    def _move_sheets(self, style: Style) -> list[Sheet]:
        top = _ROWS_OF_A_MOVE if style.top is None else style.top
        return [
            _move_sheet(rank, move, self.history.metrics[0], top, style.full_names)
            for rank, move in enumerate(self.moves, 1)
        ]

    def _commit_sheet(self, top: int | None) -> Sheet:
        first, *others = metrics = self.history.metrics
        rows = []
        for name, records in self.history.series.items():
            before = None
            for record in records:
                commit, value = record.commit, record.values[first.name]
                labels = [commit.short_id, commit.date[:10], name, commit.subject]
                figures = [_figure(record, metric) for metric in metrics]
                change = _change(before.values[first.name], value, first) if before else ""
                commits = record.position - before.position if before and change else 1
                figures[1:1] = change, plural(commits, "commit") if commits > 1 else ""
                rows.append((self._positions[commit.id], [*labels, *figures]))
                before = before if value is None else record
        rows.sort(key=lambda row: -row[0])
        sheet = Sheet(
            ["commit", "date", "series", "subject"],
            [first.name, "change", "over", *(metric.name for metric in others)],
            [row for _, row in rows[:top]],
            "Commits, the newest first",
        )
        if not any(row[len(sheet.labels) + 2] for row in sheet.rows):
            sheet.drop("over")
        if len(self.history.series) == 1:
            sheet.drop("series")
        return sheet.cut_from(len(rows))

    def _chart(self, name: str, records: Sequence[Record], metric: Metric) -> Chart:
        ranks = {}
        if metric is self.history.metrics[0]:
            moves = enumerate(self.moves, 1)
            ranks = {move.new.commit.id: rank for rank, move in moves if move.series == name}
        points = []
        for record in records:
            commit, figure = record.commit, _figure(record, metric) or "no value"
            text = f"{figure} at {commit.short_id}, {commit.date[:10]}"
            if rank := ranks.get(commit.id):
                move = self.moves[rank - 1]
                text += f"; {format_change(move.change, metric.unit)} in {_range(move)}"
            else:
                text += f": {commit.subject}"
            position, value = self._positions[commit.id], record.values[metric.name]
            points.append(Point(position, value, commit.date[:10], text, rank))
        title = f"{name}: {metric.name}"
        change = _change(points[0].value, points[-1].value, metric)
        latest = _figure(records[-1], metric)
        return Chart(title, latest, change, metric, points, len(self._positions))


def _labels(record: Record) -> list[str]:
    commit, build = record.commit, (record.label, record.config, record.cuda, record.archs)
    return [commit.id, commit.date, commit.subject, record.target, *build]


def _figure(record: Record, metric: Metric) -> str:
    value = record.values[metric.name]
    if value is not None:
        return format_amount(value, metric.unit)
    return "unknown" if metric.name in record.unknown else ""


def _change(old: int | None, new: int | None, metric: Metric) -> str:
    if old is None or new is None or old == new:
        return ""
    return format_change(new - old, metric.unit)


def _sparkline(values: Sequence[int | None]) -> str:
    """Draw the last value of each stretch of commits, or `?` where it has none."""
    width = min(len(values), _WIDEST_TREND)
    shown = [values[(column + 1) * len(values) // width - 1] for column in range(width)]
    known = [value for value in shown if value is not None]
    low, high = min(known, default=0), max(known, default=0)
    scale = (len(_BARS) - 1) / (high - low or 1)
    return "".join("?" if value is None else _BARS[round((value - low) * scale)] for value in shown)


def _range(move: Move) -> str:
    """Name the commits of a move by their range and their subjects."""
    ends = f"{move.old.commit.short_id}..{move.new.commit.short_id}"
    if len(move.commits) == 1:
        return f"{ends}: {move.new.commit.subject}"
    subjects = join_first([f'"{commit.subject}"' for commit in move.commits], _SUBJECTS_OF_A_MOVE)
    return f"{ends}, {plural(len(move.commits), 'commit')}: {subjects}"


def _move_sheet(rank: int, move: Move, metric: Metric, top: int, full_names: bool) -> Sheet:
    shown = move.rows[:top]
    by = list(move.rows[0].labels) if move.rows else ["source"]
    title = f"{rank}. {format_change(move.change, metric.unit)} in {move.series}, {_range(move)}"
    sheet = Sheet(by, [metric.name, "change"], [], title)
    sheet.footer = "; ".join(move.notes)
    columns = [
        display_labels(dimension(name), [row.labels[name] for row in shown], full_names)
        for name in by
    ]
    for row, *labels in zip(shown, *columns):
        old, new = row.old[metric.name], row.new[metric.name]
        if old is None or new is None:
            pair = [
                "none" if value is None else format_amount(value, metric.unit)
                for value in (old, new)
            ]
        else:
            pair = list(format_pair(old, new, metric.unit))
        sheet.rows.append([*labels, " -> ".join(pair), _change(old, new, metric)])
    return sheet.cut_from(len(move.rows))
