"""Shows the results of `cudabloat report`. The overview takes about a screen and a half."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cudabloat.base.units import format_amount, format_pair, join_first, plural
from cudabloat.library.duplicates import Duplicate, KernelCopy
from cudabloat.library.table.dimensions import KERNEL
from cudabloat.library.table.metrics import METRICS, Metric
from cudabloat.library.table.query import Node
from cudabloat.library.target_summary import TARGET_METRICS, TargetSummary
from cudabloat.output.file_summary import describe_missing_code, describe_opaque_code
from cudabloat.output.printout import Printout, Sheet, display_labels, figure
from cudabloat.output.trees import tree_document, tree_rows, tree_sheet
from cudabloat.output.verdicts import STATUS_WORDS, Gauge, count_budgets, gauge_of, urgency
from cudabloat.output.view import Rows, Style, View
from cudabloat.verbs.report.result import Breakdown, CubloatyReport, Overview, Ranking, Report

_LONG_LIST = 8
_SHORT_LIST = 4
_MOST_LINKING_TARGETS = 2
_BAR_WIDTH = 10


@dataclass
class OverviewView(View):
    overview: Overview

    def printout(self, style: Style) -> Printout:
        heading = [self._files_line(), self._device_code_line(), *_warnings(self.overview)]
        sheets = [sheet for sheet in self._sheets(style) if sheet.rows]
        return Printout(heading, sheets, self.overview.notes)

    def _files_line(self) -> str:
        artifacts, linked = self.overview.artifacts, self.overview.linked_count
        if len(artifacts) == 1:
            line = f"{artifacts[0].file}: {artifacts[0].format}"
        else:
            line = plural(len(artifacts) - linked, "file")
        if linked:
            line += f" with {plural(linked, 'part')}"
        size, exact = self._total("file_size"), f"{self.overview.shipped_size:,} B"
        line += f", {size}" if size == exact else f", {size} ({exact})"
        if self.overview.has_packages:
            line += f", {self._total('installed_size')} installed"
        return line

    def _device_code_line(self) -> str:
        artifacts, total = self.overview.artifacts, self.overview.total
        if not total["device_size"]:
            return describe_missing_code(artifacts)
        facts = [
            f"device code {self._total('device_size')}",
            f"{self._total('unpacked_size')} unpacked",
            f"{self._total('kernels')} {'kernel' if total['kernels'] == 1 else 'kernels'}",
            *describe_opaque_code(artifacts),
        ]
        if toolkits := dict.fromkeys(name for artifact in artifacts for name in artifact.toolkits):
            facts.append(f"CUDA {', '.join(toolkits)}")
        return ", ".join(facts)

    def _total(self, metric: str) -> str:
        return figure(self.overview.total, METRICS[metric])

    def _sheets(self, style: Style) -> Iterator[Sheet]:
        overview = self.overview
        many, few = (_LONG_LIST, _SHORT_LIST) if style.top is None else (style.top, style.top)
        yield _targets_sheet(overview)
        yield _budgets_sheet(overview.targets)
        yield self._ranking_sheet(overview.files, many, style)
        yield self._ranking_sheet(overview.members, few, style)
        yield self._ranking_sheet(overview.archs, None, style)
        yield self._parts_sheet()
        yield self._ranking_sheet(overview.launched, few, style)
        yield self._ranking_sheet(overview.sources, few, style)
        # While the list of sources shows them all, it already tells which are the slowest.
        if len(overview.slowest_sources.groups) > few:
            slowest = self._ranking_sheet(overview.slowest_sources, few, style)
            slowest.labels = ["slowest to compile"]
            yield slowest
        yield self._ranking_sheet(overview.templates, many, style)
        yield self._ranking_sheet(overview.functions, many, style)
        yield self._ranking_sheet(overview.variables, few, style)
        yield self._constant_banks_sheet(few)
        yield self._copied_members_sheet(few)
        yield self._copies_sheet(few, style)
        yield self._twins_sheet(few, style)

    def _ranking_sheet(self, ranking: Ranking, top: int | None, style: Style) -> Sheet:
        shown = ranking.groups[:top]
        labels = [group.label for group in shown]
        names = display_labels(ranking.by, labels, style.full_names, self.overview.short_labels)
        return self._sheet(ranking, list(zip(names, shown))).cut_from(len(ranking.groups))

    def _parts_sheet(self) -> Sheet:
        device, host = self.overview.device_parts, self.overview.host_kinds
        groups = [(f"device {group.label}", group) for group in device.groups]
        sheet = self._sheet(device, groups + [(group.label or "", group) for group in host.groups])
        sheet.footer = "--by host_template names the host bytes" if host.groups else ""
        return sheet

    def _sheet(self, ranking: Ranking, groups: list[tuple[str, Node]]) -> Sheet:
        """Make a table with the columns of a ranking, and a row for each of these named groups."""
        sheet = Sheet([ranking.by.name], [*(metric.name for metric in ranking.metrics), "of file"])
        for name, group in groups:
            figures = (figure(group, metric) for metric in ranking.metrics)
            sheet.rows.append([name, *figures, self._share(group.known("file_size"))])
        return sheet

    def _share(self, size: int) -> str:
        return f"{size / (self.overview.shipped_size or 1):.1%}"

    def _constant_banks_sheet(self, top: int) -> Sheet:
        sheet = Sheet(["target", "arch", "constant variables"], ["constant_bank", "limit", "used"])
        for target, arch, variables, size, limit in self.overview.constant_banks[:top]:
            figures = *format_pair(size, limit, "bytes"), f"{size / limit:.1%}"
            sheet.rows.append([target, arch, join_first(variables, _SHORT_LIST), *figures])
        return sheet.cut_from(len(self.overview.constant_banks))

    def _copied_members_sheet(self, top: int) -> Sheet:
        sheet = Sheet(["member", "copy of"], ["wasted", "of file"])
        for copy, original in self.overview.copied_members[:top]:
            figures = format_amount(copy.file_size, "bytes"), self._share(copy.file_size)
            sheet.rows.append([copy.name or "", original.name or "", *figures])
        return sheet.cut_from(len(self.overview.copied_members))

    def _copies_sheet(self, top: int, style: Style) -> Sheet:
        sheet = Sheet(["duplicate", "arch", "sources"], ["copies", "wasted"])
        shown = self.overview.copies[:top]
        names = self._names([duplicate.copies[0] for duplicate in shown], style)
        for duplicate, name in zip(shown, names):
            sources = dict.fromkeys(copy.origin or "unknown" for copy in duplicate.copies)
            sheet.rows.append([name, duplicate.arch, ", ".join(sources), *_waste(duplicate)])
        sheet.footer = _total_waste(self.overview.copies, "identical copies")
        return sheet

    def _twins_sheet(self, top: int, style: Style) -> Sheet:
        sheet = Sheet(["same code, other name", "arch", "twin"], ["kernels", "wasted"])
        shown = self.overview.twins[:top]
        names = self._names([copy for duplicate in shown for copy in duplicate.copies[:2]], style)
        for duplicate, name, twin in zip(shown, names[::2], names[1::2]):
            sheet.rows.append([name, duplicate.arch, twin, *_waste(duplicate)])
        sheet.footer = _total_waste(self.overview.twins, "kernels that differ only in name")
        return sheet

    def _names(self, copies: list[KernelCopy], style: Style) -> list[str]:
        if self.overview.mangled:
            return [copy.symbol for copy in copies]
        kernels = [copy.kernel for copy in copies]
        return display_labels(KERNEL, kernels, style.full_names, self.overview.short_labels)


@dataclass
class BreakdownView(View):
    breakdown: Breakdown

    @property
    def caveats(self) -> list[str]:
        return [*self.breakdown.unfinished, *self.breakdown.notes]

    def printout(self, style: Style) -> Printout:
        tree, top = self.breakdown, style.top_for_people
        total = _without_blank_groups(tree.total, tree.metrics)
        sheet = tree_sheet(total, tree.by, tree.metrics, top, style.full_names, tree.short_labels)
        return Printout(_warnings(tree), [sheet], [*tree.total.unknown_notes(), *tree.notes])

    def rows(self, style: Style) -> Rows:
        tree = self.breakdown
        return tree_rows(tree.total, tree.by, tree.metrics, style.top)

    def document(self, style: Style) -> dict[str, object]:
        tree = self.breakdown
        document = tree_document(tree.total, tree.by, tree.metrics, style.top) | _warning_keys(tree)
        return document | {"notes": tree.notes} if tree.notes else document


@dataclass
class CubloatyView(View):
    report: CubloatyReport

    def document(self, style: Style) -> dict[str, object]:
        return self.report.document | _warning_keys(self.report)


def _without_blank_groups(node: Node, metrics: Sequence[Metric]) -> Node:
    """Leave out the groups to which none of the metrics applies. An unknown figure is not blank."""
    children = [
        _without_blank_groups(child, metrics)
        for child in node.children
        if any(child[metric.name] is not None or metric.name in child.unknown for metric in metrics)
    ]
    return Node(node.label, node.values, node.unknown, children)


def _warnings(report: Report) -> list[str]:
    incomplete = "INCOMPLETE: the figures cover only what could be read"
    return [*report.unfinished, incomplete] if report.problems else report.unfinished


def _warning_keys(report: Report) -> dict[str, object]:
    keys = {"incomplete": report.problems, "unfinished": report.unfinished}
    return {key: messages for key, messages in keys.items() if messages}


def _targets_sheet(overview: Overview) -> Sheet:
    sheet = Sheet(["target", "part of", "budgets"], [metric.name for metric in TARGET_METRICS])
    for target in overview.targets:
        is_unchecked = target.artifact.file in overview.unchecked_files
        budgets = "not checked" if is_unchecked else count_budgets(target.artifact.verdicts)
        holders = join_first(target.linked_into, _MOST_LINKING_TARGETS)
        figures = (figure(target.total, metric) for metric in TARGET_METRICS)
        sheet.rows.append([target.name, holders, budgets, *figures])
    if not any(target.linked_into for target in overview.targets):
        sheet.drop("part of")
    return sheet


def _budgets_sheet(targets: list[TargetSummary]) -> Sheet:
    sheet = Sheet(["target", "budget", "status", "declared at"], ["usage", ""])
    verdicts = [(target, verdict) for target in targets for verdict in target.artifact.verdicts]
    for target, verdict in sorted(verdicts, key=lambda pair: urgency(pair[1].status)):
        gauge = gauge_of(verdict)
        labels = target.name, gauge.name, STATUS_WORDS[verdict.status], verdict.place
        sheet.rows.append([*labels, gauge.usage, _bar(gauge)])
    return sheet


def _bar(gauge: Gauge) -> str:
    if gauge.used is None:
        return ""
    filled = min(round(gauge.used * _BAR_WIDTH), _BAR_WIDTH)
    return f"[{'#' * filled}{'.' * (_BAR_WIDTH - filled)}]{'+' if gauge.used > 1 else ' '}"


def _waste(duplicate: Duplicate) -> tuple[str, str]:
    return f"{len(duplicate.copies):,}", format_amount(duplicate.wasted_file_size, "bytes")


def _total_waste(duplicates: list[Duplicate], cause: str) -> str:
    wasted = format_amount(sum(duplicate.wasted_file_size for duplicate in duplicates), "bytes")
    return f"{wasted} in all on {cause}, in {plural(len(duplicates), 'group')}"
