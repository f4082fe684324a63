"""Shows the result of `cudabloat unused`: what was shipped, and never launched."""

from dataclasses import dataclass

from cudabloat.base.units import plural
from cudabloat.output import trees
from cudabloat.output.printout import Printout, Sheet, figure
from cudabloat.output.view import Rows, Style, View
from cudabloat.verbs.gpu.result import UnusedReport


@dataclass
class UnusedView(View):
    report: UnusedReport

    @property
    def caveats(self) -> list[str]:
        return [*self.report.notes, self.report.caveat]

    def printout(self, style: Style) -> Printout:
        report, totals = self.report, self.report.totals
        whole = sum(report.device_size.values()) or 1
        summary = Sheet(
            ["device code"], [*(metric.name for metric in report.total_metrics), "share"]
        )
        for name, node in totals.items():
            cells = [figure(node, metric) for metric in report.total_metrics]
            share = f"{node.known('file_size') / whole:.1%}"
            summary.rows.append([name.replace("_", " "), *cells, share])

        never, launched = (totals[name].known("kernels") for name in ("never_launched", "launched"))
        sheets = [summary]
        for by, tree in report.trees if never else ():
            sheet = trees.tree_sheet(
                tree,
                by,
                report.metrics,
                style.top_for_people,
                style.full_names,
                report.short_labels,
            )
            sheet.title = "Never launched"
            sheets.append(sheet)
        gpus = " and ".join(report.gpus)
        heading = (
            f"{report.origin}: {never:,} of {plural(never + launched, 'kernel')} "
            f"for {gpus} never launched, in {plural(report.traces, 'trace')}"
        )
        notes = [
            *report.trees[0][1].unknown_notes(),
            f"Code for other architectures is not what {gpus} loads, "
            "which says nothing about its use.",
            *self.caveats,
        ]
        return Printout([heading], sheets, notes)

    def rows(self, style: Style) -> Rows:
        by, tree = self.report.trees[0]
        return trees.tree_rows(tree, by, self.report.metrics, style.top)

    def document(self, style: Style) -> dict[str, object]:
        by, tree = self.report.trees[0]
        document = trees.tree_document(tree, by, self.report.metrics, style.top)
        return {**document, "device_size": self.report.device_size, "note": " ".join(self.caveats)}
