"""`require` and `forbid` count what matches a pattern. Only one like `LDG.E.128` needs nvdisasm."""

from fnmatch import fnmatchcase

import numpy as np

from cudabloat.errors import CudaBloatError
from cudabloat.sass.steps import TextStep
from cudabloat.table import bodies
from cudabloat.table.code import Code
from cudabloat.table.metrics import Column, Metric, mnemonics_in, opcode_causes, opcode_metric
from cudabloat.table.rows import Labels, Mask


def pattern_metric(step: TextStep, code: Code, rows: Mask) -> Metric:
    """The instructions that match, among `rows` alone, as the rest need no disassembly."""
    return Metric(step.text, "", "count", "sum", lambda _: _matches(step, code, rows), True)


def _matches(step: TextStep, code: Code, rows: Mask) -> Column:
    table, counts = code.table, np.zeros(len(code.table), np.int64)
    for name in table.cached(mnemonics_in):
        if any(fnmatchcase(name, glob) for glob in step.mnemonics):
            counts += opcode_metric(name).column(table).values
    causes = table.cached(opcode_causes)
    if step.needs_only_mnemonic:
        return Column(counts, causes)

    # Only a function that has the mnemonic can have a match.
    candidates = rows & (counts > 0)
    identities = table.cached(bodies.identities)
    found = np.zeros(len(identities) + 1, np.int64)
    try:
        for body, listing in code.listings(code.distinct(candidates)):
            found[identities[body]] = sum(map(step.matches, listing.instructions))
    except CudaBloatError as error:
        return Column(counts * 0, Labels([None, error.message], candidates.astype(np.int64)))
    return Column(found[np.append(identities, -1)[table.body]] * candidates, causes)
