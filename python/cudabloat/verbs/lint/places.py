"""Tells where the files behind findings lie. A finding's own labels may be only base names."""

import posixpath
from collections.abc import Sequence

from cudabloat.library.table.code import code_of
from cudabloat.library.table.rows import Table
from cudabloat.verbs.lint.result import Finding


def places_of(table: Table, findings: Sequence[Finding]) -> list[list[str]]:
    """List each finding's `file:line` as the compiler saw it, and then its source file."""
    code = code_of(table)
    roots = dict(zip(map(id, table.artifacts), table.files.project_roots))
    places = []
    for finding in findings:
        root = roots[id(code.extent(finding.body).artifact)]
        source = finding.source and posixpath.join(root or "", finding.source)
        places.append(list(filter(None, (finding.place, source))))
    return places
