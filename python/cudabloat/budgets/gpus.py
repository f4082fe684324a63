"""The bound `gpus`: every selected kernel has code that does its work on each of them."""

from cudabloat.analysis.coverage import DESCRIPTIONS, coverage
from cudabloat.budgets.selection import Selection
from cudabloat.model import Contributor, Verdict
from cudabloat.table.dimensions import KERNEL
from cudabloat.table.metrics import METRICS
from cudabloat.units import plural

_MOST = 10


def judge(selection: Selection, gpu: int) -> Verdict:
    verdict = _verdict(selection, gpu)
    verdict.bound, verdict.limit = "gpus", gpu
    return verdict


def _verdict(selection: Selection, gpu: int) -> Verdict:
    kernels = set(KERNEL.labels(selection.table).present(selection.kernel_rows))
    found = [
        one for one in coverage(selection.table, gpu) if not one.kernel or one.kernel in kernels
    ]
    if lacking := [item for item in found if item.gets in ("stub", "none")]:
        verdict = selection.verdict(
            "failed", f"sm_{gpu} has no code for {plural(len(lacking), 'kernel')}"
        )
        verdict.contributors = [
            Contributor({"kernel": item.kernel or "", "gets": DESCRIPTIONS[item.gets]}, None)
            for item in lacking[:_MOST]
        ]
        names = {item.kernel for item in lacking}
        rows = KERNEL.labels(selection.table).where(names.__contains__)
        verdict.bodies = selection.table.bodies_in(rows).tolist()
        return verdict
    opaque = selection.measure(METRICS["kernels"], [], selection.rows).unknown
    if opaque and any(item.gets == "unknown" for item in found):
        return selection.verdict("unknown", f"could not tell what sm_{gpu} gets: {opaque}")
    return selection.verdict("passed", f"sm_{gpu} has code for every kernel")
