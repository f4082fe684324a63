"""Writes a printout for a terminal, with tables that fit its width, and colours SASS and PTX."""

import io
import re
import shutil

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.table import Table
from rich.text import Text

from cudabloat.output import view
from cudabloat.output.printout import CodeBlock, Printout, Sheet, escape_controls

_WIDTH_OF_A_PIPE = 120
_NARROWEST_LABEL = 12
_GAP = 2
# A table has a rule under its header, and no other border.
_BOX = box.Box("    \n    \n ── \n    \n    \n    \n    \n    \n")
_SYNTAX = re.compile(
    r"(?P<comment>/\*.*?\*/|//.*)|(?P<label>^\S+:|`\(.*\))|(?P<predicate>@?!?(?:\bU?P[\dT]|%p\d+)\b)"
    r"|(?P<register>\bU?R(?:\d+|Z)\b|%\w+)|(?P<number>\b0x[0-9a-f]+)"
    r"|(?P<opcode>(?<=[^,] )[A-Z][\w.]*|(?<=^\t)[a-z][\w.:]*)",
    re.MULTILINE,
)
_STYLES = {
    name: Style.parse(style)
    for name, style in {
        "comment": "dim",
        "label": "magenta",
        "predicate": "yellow",
        "register": "cyan",
        "number": "green",
        "opcode": "bold",
    }.items()
}


def to_terminal(printout: Printout, style: view.Style) -> str:
    width = shutil.get_terminal_size().columns if style.is_terminal else _WIDTH_OF_A_PIPE
    output, color = io.StringIO(), style.color
    console = Console(file=output, force_terminal=color, color_system="standard" if color else None)
    for section in escape_controls(printout).with_sections():
        _print_section(console, section, width, style)
    return "".join(f"{line.rstrip()}\n" for line in output.getvalue().splitlines())


def highlight(code: str) -> str:
    """Colour SASS or PTX with ANSI escapes."""

    def paint(match: re.Match[str]) -> str:
        return _STYLES[match.lastgroup or ""].render(match[0])

    return _SYNTAX.sub(paint, code)


def _print_section(console: Console, printout: Printout, width: int, style: view.Style) -> None:
    for number, line in enumerate(printout.heading):
        console.print(Text(line, "" if number else "bold"), soft_wrap=True)
    for sheet in printout.sheets:
        widths = _column_widths(sheet, None if style.full_names else width)
        console.width = sum(widths) + _GAP * len(widths)
        if console.file.tell():
            console.print()
        if sheet.title:
            console.print(Text(sheet.title, "bold"), soft_wrap=True)
        console.print(_table(sheet, widths))
        if sheet.footer:
            console.print(Text(sheet.footer, "dim"), soft_wrap=True)
    console.width = width
    for block in printout.code_blocks:
        _print_code(console, block)
    if printout.notes:
        console.print(Text("\n" + "\n".join(printout.notes), "yellow"), soft_wrap=True)


def _print_code(console: Console, block: CodeBlock) -> None:
    console.print(Text(f"\n{block.title}", "bold"))
    for line in block.code:
        if block.is_diff:
            text = Text(line, {"+": "green", "-": "red"}.get(line[:1], ""))
        else:
            text = Text(f"    {line}", "cyan")
        console.print(text, soft_wrap=True)
    if block.remark:
        console.print(Text(block.remark))


def _column_widths(sheet: Sheet, limit: int | None) -> list[int]:
    """Share `limit` among the columns. Figures stay whole, and the widest labels give way first."""
    columns = zip([*sheet.labels, *sheet.figures], *sheet.rows)
    widths = [max(map(cell_len, column)) for column in columns]
    count = len(sheet.labels)
    if limit:
        room = limit - _GAP * (len(widths) - 1) - sum(widths[count:])
        for done, index in enumerate(sorted(range(count), key=widths.__getitem__)):
            widths[index] = min(widths[index], max(room // (count - done), _NARROWEST_LABEL))
            room -= widths[index]
    return widths


def _table(sheet: Sheet, widths: list[int]) -> Table:
    table = Table(
        box=_BOX, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), border_style="dim"
    )
    for index, (name, width) in enumerate(zip([*sheet.labels, *sheet.figures], widths)):
        is_label = index < len(sheet.labels)
        table.add_column(
            Text(name),
            justify="left" if is_label else "right",
            style="cyan" if not index else "",
            min_width=width,
            max_width=width,
            no_wrap=True,
        )
    for row in sheet.fitted_rows(widths):
        table.add_row(*map(Text, row))
    return table
