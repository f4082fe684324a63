"""Shows the result of `cudabloat explain`: for each kernel, its tree of calls and its lines."""

import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, fields

from cudabloat.base.names import function_name, short_name
from cudabloat.base.units import format_change, plural
from cudabloat.output.printout import NO_LABEL, Printout, Sheet
from cudabloat.output.truncation import cut_column, differences
from cudabloat.output.view import LONGEST_COMMENT, Rows, Style, View
from cudabloat.verbs.explain.result import (
    Activity,
    Call,
    ExplainedKernel,
    Explanation,
    KernelChange,
    LineChange,
    RegisterCap,
    SourceLine,
)
from cudabloat.verbs.explain.view.activity import (
    ACTIVITY_COLUMNS,
    activity_sheet,
    bytes_cell,
    collapse_spaces,
    count_cell,
    launches_and_time,
    lines_to_show,
    share_of_samples,
    text_cell,
)
from cudabloat.verbs.explain.view.loops import (
    LOOP_CHANGE_COLUMNS,
    LOOP_COLUMNS,
    loop_rows,
    loop_sheets,
)

_JSON_VERSION = 1
_MOST_CALLS = 20
_USUAL_LINES = 8
_LONGEST_CALL = 48
_LONGEST_NAME = 100
_CALL_OF_LAMBDA = re.compile(r"(['{]lambda[^:]*)::operator\(\)")
_KERNEL_COLUMNS = ("target", "config", "kernel", "arch", "same_code")
_LINE_COLUMNS = ("line", "inlined", "code_size", "spills", "spills_in_loops", "text")
_CHANGE_COLUMNS = (
    *("line", "old_line", "inlined", "old_code_size", "code_size", "old_spills", "spills", "text"),
)


@dataclass
class ExplanationView(View):
    """An explanation. The three flags decide the columns of its rows."""

    explanation: Explanation
    is_comparison: bool
    most_lines: int | None = None
    is_profiled: bool = False
    is_by_loop: bool = False

    longest_markdown = LONGEST_COMMENT

    @property
    def caveats(self) -> list[str]:
        result = self.explanation
        notes = [*result.notes, *(note for kernel in result.kernels for note in kernel.notes)]
        if result.left_out:
            more = plural(result.left_out, "more kernel is", "more kernels are")
            notes.append(f"{more} selected; --top shows them")
        return list(dict.fromkeys(notes))

    def printout(self, style: Style) -> Printout:
        kernels, most = self.explanation.kernels, self.most_lines
        most = _USUAL_LINES if most is None else most
        sheets: list[Sheet] = []
        for kernel in kernels:
            if kernel.loops is not None:
                first, *rest = loop_sheets(kernel, kernel.loops, most)
                first.title = _title(kernel, kernels, style.full_names)
                totals = _totals(kernel, kernel.change, style.full_names) if kernel.change else ""
                first.footer = "; ".join(filter(None, (first.footer, totals, *_facts(kernel))))
                sheets += first, *rest
                continue
            sheets.append(_calls_sheet(kernel, style.full_names))
            sheets[-1].title = _title(kernel, kernels, style.full_names)
            if kernel.change:
                sheets.append(_changes_sheet(kernel, kernel.change, most, style.full_names))
            elif kernel.activity:
                sheets += _profiled_sheets(kernel, kernel.activity, most)
            elif kernel.lines:
                sheets.append(_lines_sheet(kernel.lines, most))
        heading = list(self.explanation.failures)
        return Printout(heading, sheets, list(self.caveats))

    def rows(self, style: Style) -> Rows:
        columns: Sequence[str] = _CHANGE_COLUMNS if self.is_comparison else _LINE_COLUMNS
        if self.is_by_loop:
            columns = LOOP_CHANGE_COLUMNS if self.is_comparison else LOOP_COLUMNS
        of_profile = (*ACTIVITY_COLUMNS, "findings") if self.is_profiled else ()
        cells = (
            [kernel.target, kernel.config, kernel.name, kernel.arch, int(kernel.same_code), *row]
            for kernel in self.explanation.kernels
            for row in (
                loop_rows(kernel, self.is_comparison)
                if self.is_by_loop
                else list(self._rows_of(kernel))[: self.most_lines]
            )
        )
        return Rows([*_KERNEL_COLUMNS, *columns, *of_profile], cells)

    def _rows_of(self, kernel: ExplainedKernel) -> Iterator[list[str | float | None]]:
        if kernel.change:
            for change in kernel.change.lines:
                names = change.label, change.old_label, change.function
                figures = [change.old_code_size, change.code_size, change.old_spills, change.spills]
                yield [*names, *figures, collapse_spaces(change.text)]
            return
        for line in kernel.lines:
            if self.is_comparison:
                figures = [None, line.code_size, None, line.spills]
                yield [line.label, None, line.function, *figures, collapse_spaces(line.text)]
            else:
                figures = [line.code_size, line.spills, line.spills_in_loops]
                activity = _profiled_cells(kernel, line) if self.is_profiled else []
                yield [line.label, line.function, *figures, collapse_spaces(line.text), *activity]

    def document(self, style: Style) -> object:
        kernels = [
            _public_fields(kernel)
            | {"lines": list(map(_public_fields, kernel.lines[: self.most_lines]))}
            for kernel in self.explanation.kernels
        ]
        return {"version": _JSON_VERSION, **_public_fields(self.explanation), "kernels": kernels}


def cap_sentence(cap: RegisterCap, registers: int | None) -> str:
    """Say what limits a kernel's registers, and whether that has forced its spills."""
    sentence = f"{cap.cause} leaves {cap.registers} registers for each thread"
    for other in cap.others:
        sentence += f", and {other.cause} leaves {other.registers} in another part that spills"
    if cap.is_reached:
        return sentence
    return f"{sentence}, but it uses only {registers}, so that did not force the spills"


def _public_fields(record: Explanation | ExplainedKernel | SourceLine) -> dict[str, object]:
    return {field.name: getattr(record, field.name) for field in fields(record) if field.repr}


def _title(kernel: ExplainedKernel, kernels: Sequence[ExplainedKernel], full_names: bool) -> str:
    """Name a kernel, in as much detail as tells it from the other `kernels`."""
    words = [kernel.name if full_names else kernel.label, kernel.arch, kernel.source]
    if len({shown.target for shown in kernels}) > 1:
        words.append(kernel.target)
    if len({shown.config for shown in kernels}) > 1:
        words.append(kernel.config)
    if kernel.launches:
        words.append(launches_and_time(kernel.launches, kernel.duration_ns))
    return "  ".join(filter(None, words))


def _calls_sheet(kernel: ExplainedKernel, full_names: bool) -> Sheet:
    sheet = Sheet(["function", "inlined at"], ["code_size", "spills"])
    roots = kernel.calls or [Call(short_name(kernel.name), None, kernel.code_size, kernel.spills)]
    shown = _largest_calls(roots, kernel)

    def add(calls: list[Call], depth: int) -> None:
        for call in calls:
            if id(call) in shown:
                name = call.function if full_names else _without_long_arguments(call.function)
                site = call.site or ("" if call is roots[0] else "(called)")
                figures = map(bytes_cell, (call.code_size, call.spills))
                sheet.rows.append(["  " * depth + name, site, *figures])
                add(call.calls, depth + 1)

    add(roots, 0)
    if len(roots) > 1:
        sheet.rows.append(["total", "", bytes_cell(kernel.code_size), bytes_cell(kernel.spills)])
    hidden = _count_calls(roots) - len(shown)
    more = [f"and {plural(hidden, 'smaller call')}"] if hidden else []
    sheet.footer = "; ".join([*more, *_facts(kernel)])
    return sheet


def _facts(kernel: ExplainedKernel) -> list[str]:
    """Say what limits a kernel's registers, and whether it was compiled again."""
    facts = []
    if kernel.cap:
        facts.append(cap_sentence(kernel.cap, kernel.registers))
    if kernel.lines_from == "recompiled":
        verdict = "the same as" if kernel.same_code else "NOT the same as"
        facts.append(f"compiled again with line info: its code is {verdict} the build's")
    return facts


def _largest_calls(roots: list[Call], kernel: ExplainedKernel) -> set[int]:
    """Return the ids of the calls with the largest shares of the code and of the spills.

    A call is chosen only after its caller, so that the tree has no gaps.
    """

    def entry(call: Call) -> tuple[float, int, Call]:
        share = call.code_size / (kernel.code_size or 1) + (call.spills or 0) / (kernel.spills or 1)
        return -share, id(call), call

    shown, waiting = {id(roots[0])}, sorted(map(entry, [*roots[1:], *roots[0].calls]))
    while waiting and len(shown) < _MOST_CALLS:
        call = heapq.heappop(waiting)[2]
        shown.add(id(call))
        for inner in call.calls:
            heapq.heappush(waiting, entry(inner))
    return shown


def _count_calls(roots: list[Call]) -> int:
    """Count the calls in some trees, which may be too deep for recursion."""
    calls = list(roots)
    for call in calls:
        calls += call.calls
    return len(calls)


def _without_long_arguments(name: str) -> str:
    """Shorten a long name to its function and its class."""
    if len(name) <= _LONGEST_CALL:
        return name
    return "::".join(_CALL_OF_LAMBDA.sub(r"\1", function_name(name)).split("::")[-2:])


def _lines_sheet(lines: list[SourceLine], most: int) -> Sheet:
    columns = [*lines[0].counts, "code_size", "spills", "in loops"]
    sheet = Sheet(["line", "text"], columns, prose=["text"])
    for line in lines[:most]:
        figures = map(bytes_cell, (line.code_size, line.spills, line.spills_in_loops))
        counts = (f"{count:,}" for count in line.counts.values())
        sheet.rows.append([line.label, text_cell(line.text), *counts, *figures])
    if not any(line.spills_in_loops for line in lines):
        sheet.drop("in loops")
    if not any(line.text for line in lines[:most]):
        sheet.drop("text")
    return sheet.cut_from(len(lines))


def _profiled_sheets(kernel: ExplainedKernel, total: Activity, most: int) -> list[Sheet]:
    """Return the tables of a profiled kernel's lines and of its findings."""
    sheets = []
    if shown := lines_to_show(kernel.lines, most):
        rows = [(line.label, line.text, line.activity) for line in shown if line.activity]
        sheet = activity_sheet(rows, total)
        sheet.figures.append("code_size")
        for row, line in zip(sheet.rows, shown):
            row.append(bytes_cell(line.code_size))
        sheets.append(sheet.cut_from(len(kernel.lines)))
    if kernel.findings:
        sheet = Sheet(["finding", "line", "cure"], ["executed", "samples"], prose=["cure"])
        for finding in kernel.findings[:most]:
            executed = finding.activity.executed
            times = "never" if executed == 0 else count_cell(executed)
            figures = times, share_of_samples(finding.activity, total)
            sheet.rows.append([finding.rule, finding.line or NO_LABEL, finding.cure, *figures])
        sheets.append(sheet.cut_from(len(kernel.findings)))
    return sheets


def _profiled_cells(kernel: ExplainedKernel, line: SourceLine) -> list[str | float | None]:
    rules = " ".join(finding.rule for finding in kernel.findings if finding.line == line.label)
    figures = astuple(line.activity) if line.activity else [None] * len(ACTIVITY_COLUMNS)
    return [*figures, rules]


def _changes_sheet(
    kernel: ExplainedKernel, change: KernelChange, most: int, full_names: bool
) -> Sheet:
    sheet = Sheet(["line", "text"], ["code_size", "spills"], prose=["text"])
    sheet.title = _totals(kernel, change, full_names)
    for line in change.lines[:most]:
        figures = _growth(line.old_code_size, line.code_size), _growth(line.old_spills, line.spills)
        sheet.rows.append([_label_with_move(line), text_cell(line.text), *figures])
    if not change.lines:
        sheet.footer = "the code differs, but no line has changed in size"
    return sheet.cut_from(len(change.lines))


def _totals(kernel: ExplainedKernel, change: KernelChange, full_names: bool) -> str:
    """Say how a whole kernel has changed. Of a long former name, give only what differs."""
    totals = (
        f"code_size {bytes_cell(change.old_code_size)} -> {bytes_cell(kernel.code_size)}, "
        f"spills {bytes_cell(change.old_spills)} -> {bytes_cell(kernel.spills)}"
    )
    if (old_name := change.old_name) == kernel.name:
        return totals
    if not full_names and len(old_name) > _LONGEST_NAME:
        (old_name,) = cut_column(differences(old_name, kernel.name)[:1], _LONGEST_NAME)
    return f"{totals}; it was {old_name}"


def _label_with_move(line: LineChange) -> str:
    """Label a line, and tell if it has moved or has code in only one build."""
    if not line.label:
        return f"{line.old_label} (old)"
    if not line.old_label:
        return f"{line.label} (new)"
    if line.label == line.old_label:
        return line.label
    return f"{line.label} (was {line.old_label.rpartition(':')[2]})"


def _growth(old: int | None, new: int | None) -> str:
    if old is None or new is None:
        return "unknown"
    return format_change(new - old, "bytes") if new != old else ""
