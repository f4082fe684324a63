"""Writes the pieces of Markdown that several pages need."""

import re


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def anchor(heading):
    """Return the name by which a link on GitHub leads to a heading."""
    return re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
