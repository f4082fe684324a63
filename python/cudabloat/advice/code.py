"""Changes to the source: kernels that are compiled twice, and templates that multiply."""

import re
from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest

from cudabloat.advice.record import Advice, Subject
from cudabloat.analysis.duplicates import Duplicate, find_copies
from cudabloat.names import short_name, template_of
from cudabloat.table.dimensions import KERNEL, ROLE, TEMPLATE
from cudabloat.table.metrics import METRICS
from cudabloat.table.query import Node, query
from cudabloat.units import plural

_MOST_ADVICE, _MOST_EXAMPLES, _LONGEST_EXAMPLE = 3, 4, 40
_FEWEST_INSTANTIATIONS = 4
# A parameter with more values, such as a functor, will not become an argument.
_MOST_CASES = 32
_PUNCTUATION = re.compile(r"[<>()\[\]{},]")


def duplicates(subject: Subject) -> Iterator[Advice]:
    families: dict[str, list[Duplicate]] = defaultdict(list)
    # Device functions, such as ptxas's own for division, are not launched, and a link merges them.
    for found in find_copies(subject.table, ROLE.labels(subject.table).equal("kernel")):
        families[template_of(found.copies[0].kernel, is_kernel=True)].append(found)

    def wasted(name: str) -> int:
        return sum(found.wasted_file_size for found in families[name])

    for name in nlargest(_MOST_ADVICE, families, key=wasted):
        copies = [copy for found in families[name] for copy in found.copies]
        sources = list(
            dict.fromkeys(c.source or c.place.member.name or "an unknown source" for c in copies)
        )
        count = len({copy.kernel for copy in copies})
        yield subject.advice(
            "duplicates",
            wasted(name),
            "estimate",
            f"{name}: {plural(count, 'kernel')} compiled more than once",
            f"# Launch it from one function in one source, and call that from the others:\n"
            f"#   {_some(sources, 3 * _MOST_EXAMPLES)}",
            "The launch moves out of the header, and each instantiation is named in that source.",
        )


def templates(subject: Subject) -> Iterator[Advice]:
    table = subject.table
    kernels = ROLE.labels(table).equal("kernel")
    families = query(table, kernels, [TEMPLATE, KERNEL], [METRICS["file_size"]]).children
    largest = nlargest(_MOST_ADVICE, families, key=lambda family: len(family.children))
    for family in (one for one in largest if len(one.children) >= _FEWEST_INSTANTIATIONS):
        if advice := _multiplier(subject, family):
            yield advice


def _multiplier(subject: Subject, family: Node) -> Advice | None:
    """The parameter without which the fewest instantiations would be left."""
    lists = {_arguments(kernel.label or "") for kernel in family.children}

    def values(index: int) -> list[str]:
        found = {arguments[index] for arguments in lists if index < len(arguments)}
        return sorted(found, key=lambda value: (len(value), value))

    def left_without(index: int) -> int:
        return len({arguments[:index] + arguments[index + 1 :] for arguments in lists})

    varying = [index for index in range(max(map(len, lists))) if len(values(index)) > 1]
    if not varying:
        return None
    index = min(varying, key=lambda index: (left_without(index), -len(values(index))))
    size, left, count = family.known("file_size"), left_without(index), len(values(index))
    # Where no parameter is free of the others, all that can be said is what one value costs.
    is_free = (1 < left < len(lists) or len(varying) == 1) and count <= _MOST_CASES
    examples = _some([value[:_LONGEST_EXAMPLE] for value in values(index)], _MOST_EXAMPLES)
    return subject.advice(
        "template",
        size - size * left // len(lists) if is_free else size // count,
        "upper bound" if is_free else "estimate",
        f"{family.label}: {len(family.children):,} instantiations; "
        f"parameter {index + 1} has {count:,} values",
        f"# Template parameter {index + 1} is {examples}.\n"
        + (
            f"# As an argument of the kernel, it would leave {plural(left, 'instantiation')}."
            if is_free
            else "# The saving is for each value that is dropped."
        ),
        "The kernel is less specialised, and may be slower.",
    )


def _arguments(label: str) -> tuple[str, ...]:
    """The template arguments of a kernel."""
    text = short_name(label).partition("<")[2]
    arguments, depth, start = [], 0, 0
    for mark in _PUNCTUATION.finditer(text):
        if not depth and mark[0] in ",>":
            arguments.append(text[start : mark.start()].strip())
            start = mark.end()
        else:
            depth += (mark[0] in "<([{") - (mark[0] in ">)]}")
    return tuple(arguments)


def _some(items: list[str], most: int) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
