"""Compare the gate with a plain, slow judge, on seeded random budgets over real manifests.

The judge follows docs/reference/budgets.md row by row. It shares the table with the gate, and
nothing above.
"""

import json
import random
from collections import Counter, defaultdict
from fnmatch import fnmatchcase
from functools import cache

import pytest

import cudabloat
from cudabloat.library.table.dimensions import CATEGORY, DIMENSIONS, ROLE
from cudabloat.library.table.metrics import metric
from cudabloat.library.table.rows import NO_VALUE
from support.scenarios import BUDGET, manifest

INPUTS = ["library", "stripped", "archive", "rdc", "ptx_only", "mixed_lto", "wheel", "host_only"]
OF_FUNCTIONS = ["namespace", "template", "kernel", "symbol"]
NAMED = [*OF_FUNCTIONS, "source", "member", "section"]
CLOSED = {
    "kind": ["host", "sass", "ptx", "lto", "other"],
    "part": ["code", "data", "metadata", "debug", "container", "prelink"],
    "arch": ["sm_80", "sm_90", "sm_*", "compute_*", "sm_86"],
}
MAXIMA = ["registers", "stack", "shared", "spills"]
PER_KERNEL = [*MAXIMA, "instructions", "op.DFMA", "op.STL"]
AMOUNTS = ["file_size", "device_size", "code_size", "ptx_size", "kernels"]
KINDS_OF = {
    "file_size": {"host", "sass", "ptx", "lto", "other"},
    "device_size": {"sass", "ptx", "lto", "other"},
    "ptx_size": {"ptx"},
    "kernels": {"sass", "ptx"},
}


@cache
def library_and_rows(sample):
    library = cudabloat.load(manifest(sample))
    table = library.table
    dimensions = [*(DIMENSIONS[by] for by in (*NAMED, *CLOSED)), ROLE, CATEGORY]
    columns = {by.name: by.labels(table).tolist() for by in dimensions}
    columns |= {name: metric(name).column(table).values.tolist() for name in PER_KERNEL + AMOUNTS}
    return library, [dict(zip(columns, cells)) for cells in zip(*columns.values())]


def matches(row, terms):
    return all(
        row[by] is not None and any(row[by] == p or fnmatchcase(row[by], p) for p in patterns)
        for by, patterns in terms.items()
    )


def is_excepted(row, budget):
    return bool(budget["except"]) and matches(row, budget["except"])


def is_opaque(row):
    return row["kind"] == "lto" and row["part"] != "prelink"


def figure(rows, name):
    values = [row[name] for row in rows if row[name] != NO_VALUE]
    if name == "kernels":
        return len(set(values))
    return max(values, default=0) if name in MAXIMA else sum(values)


def can_have(row, name):
    if row["kind"] not in KINDS_OF.get(name, {"sass"}):
        return False
    if name in ("file_size", "device_size", "ptx_size"):
        return True
    if row["role"] is None or (row["role"] == "callee" and name != "spills"):
        return False
    return name in (*MAXIMA, "kernels") or row["category"] == "code"


def groups_of(rows, each):
    for by in each:
        if by in OF_FUNCTIONS:
            rows = [row for row in rows if row["role"]]
            continue
        if by in ("source", "arch"):
            rows = [row for row in rows if row["kind"] != "host"]
        rest = [row for row in rows if row[by] is None]
        if len(rest) < len(rows) and not any(row["role"] or is_opaque(row) for row in rest):
            rows = [row for row in rows if row[by] is not None]
    groups = defaultdict(list) if each else {(): []}
    for row in rows:
        groups[tuple(row[by] for by in each)].append(row)
    return list(groups.values())


def is_unknown(rows, selected, budget, name):
    by_function = set(OF_FUNCTIONS) & {*budget["where"], *budget["each"]}
    visible = {by: patterns for by, patterns in budget["where"].items() if by not in OF_FUNCTIONS}
    might_hide = (row for row in rows if matches(row, visible) and not is_excepted(row, budget))
    if (by_function or name in PER_KERNEL) and any(map(is_opaque, might_hide)):
        return True
    if name == "kernels":
        return any(is_opaque(row) for group in groups_of(selected, budget["each"]) for row in group)
    kernels = [row for row in selected if row["role"] == "kernel"]
    with_sass = {row["kernel"] for row in kernels if row["kind"] == "sass"}
    return name in PER_KERNEL and any(row["kernel"] not in with_sass for row in kernels)


def truly_has_none(rows, budget, name, limit):
    where, exceptions = budget["where"], budget["except"]
    if name in PER_KERNEL or set(OF_FUNCTIONS) & set(budget["each"]):
        return False
    wanted = [row for row in rows if matches(row, where) and can_have(row, name)]
    if wanted:
        is_named = not all("*" in patterns for patterns in exceptions.values())
        return limit == 0 and is_named and all(is_excepted(row, budget) for row in wanted)
    if name == "code_size" and "code" not in where.get("part", ["code"]):
        return False
    kinds = KINDS_OF.get(name, {"sass"})
    if "kind" in where:
        kinds = {kind for kind in kinds if matches({"kind": kind}, {"kind": where["kind"]})}
    if "arch" in where:
        kinds = kinds & {"ptx" if arch[0] == "c" else "sass" for arch in where["arch"]}
    return bool(kinds)


def judge(rows, budget, bound, name, limit):
    """Return the exit status, and the figure of the worst group."""
    where = budget["where"]
    selected = [row for row in rows if matches(row, where) and not is_excepted(row, budget)]
    archs = [row for row in rows if row["arch"]]
    is_absent = (
        "arch" in where and archs and not any(matches(r, {"arch": where["arch"]}) for r in archs)
    )
    if is_absent and (bound == "max" or name in PER_KERNEL):
        return 2, None  # The one budget is skipped, so nothing is judged.
    named = [(by, pattern) for by in where if by in NAMED for pattern in where[by]]
    is_misspelt = any(not any(matches(row, {by: [p]}) for row in rows) for by, p in named)
    if named and not selected and not is_absent:
        return 2, None

    measured = [r for r in selected if r["kind"] == "sass"] if name in PER_KERNEL else selected
    if bound == "min" and budget["each"]:
        measured = [row for row in measured if row["role"] != "callee"]
    groups = groups_of(measured, budget["each"])
    figures = [figure(group, name) for group in groups]
    has_judged = any(can_have(row, name) for group in groups for row in group)
    unknown = is_unknown(rows, selected, budget, name)
    if bound == "max":
        worst = max(figures, default=0)
        if worst > limit:
            return 1, worst
        has_judged = has_judged or truly_has_none(rows, budget, name, limit)
    else:
        worst = min(figures, default=limit)
        if worst < limit and not unknown and (has_judged or name in AMOUNTS):
            return 1, worst
    return (2, None) if unknown or not has_judged or is_misspelt else (0, worst)


def random_terms(rng, rows, most):
    terms = {}
    for by in rng.sample([*NAMED, *CLOSED, *CLOSED], rng.randint(0, most)):
        labels = sorted({row[by] for row in rows if row[by]})
        choices = CLOSED.get(by) or [*labels, *(f"*{text[1:4]}*" for text in labels), "*", "absent"]
        terms[by] = rng.sample([*choices, "*"] if by == "kind" else choices, rng.choice([1, 1, 2]))
    return terms


def random_budget(rng, rows):
    each = rng.sample([*NAMED, *CLOSED], rng.choice([0, 0, 1, 1, 2]))
    return {"where": random_terms(rng, rows, 2), "except": random_terms(rng, rows, 1), "each": each}


def gate(library, folder, budget, bound, name, limit):
    lines = [f'{bound}."{name}" = {limit}']
    for key in ("where", "except"):
        lines += (f"{key}.{by} = {json.dumps(patterns)}" for by, patterns in budget[key].items())
    if budget["each"]:
        lines.append(f"each = {json.dumps(budget['each'])}")
    (folder / "budget.toml").write_text(BUDGET + "\n".join(lines))
    return cudabloat.check(library, config=folder / "budget.toml")


@pytest.mark.parametrize("name", INPUTS)
def test_both_give_the_same_verdict(name, tmp_path):
    (library, rows), rng, seen = library_and_rows(name), random.Random(name), Counter()
    for _ in range(400):
        budget, subject = random_budget(rng, rows), rng.choice(PER_KERNEL + AMOUNTS * 2)
        bound = rng.choice(["max", "max", "min"])
        _, worst = judge(rows, budget, bound, subject, 0 if bound == "max" else 2**40)
        limit = max(rng.choice([0, 1, *((worst or 0) + step for step in (-1, 0, 1))]), 0)
        expected, worst = judge(rows, budget, bound, subject, limit)
        result = gate(library, tmp_path, budget, bound, subject, limit)
        assert result.status == expected, (budget, bound, subject, limit, result.verdicts)
        if expected == 1:
            failed = [verdict for verdict in result.verdicts if verdict.status == "failed"]
            assert [verdict.value for verdict in failed] == [worst]
        seen[expected] += 1
    assert min(seen[status] for status in (0, 1, 2)) >= 10, seen


@pytest.mark.parametrize("name", [name for name in INPUTS if name != "host_only"])
def test_a_bound_just_below_a_figure_of_a_function_never_passes(name, tmp_path):
    """This needs no judge: whatever else a budget says, it selects the row, and the row is over."""
    (library, rows), rng, tried = library_and_rows(name), random.Random(name), 0
    figures = [
        (row, subject)
        for row in rows
        for subject in PER_KERNEL + AMOUNTS
        if row["role"] and row[subject] > 0
    ]
    while tried < 300:
        budget, (row, subject) = random_budget(rng, rows), rng.choice(figures)
        if matches(row, budget["where"]) and not is_excepted(row, budget):
            result = gate(library, tmp_path, budget, "max", subject, figure([row], subject) - 1)
            assert result.status == 1, (budget, subject, row)
            tried += 1
