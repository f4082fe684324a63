"""Advice and coverage for people."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from cudabloat.advice.record import Advice
from cudabloat.analysis.coverage import DESCRIPTIONS, Covered
from cudabloat.files import printable
from cudabloat.model import Artifact
from cudabloat.render.sheets import Page, Recipe, Sheet, display_all
from cudabloat.table.dimensions import KERNEL
from cudabloat.units import format_amount, plural

_OVERLAP = "Each saving is for that change alone. They overlap, so do not add them."


def advice_page(found: Sequence[Advice], artifacts: Sequence[Artifact], top: int | None) -> Page:
    sizes = {artifact.target: artifact.file_size for artifact in artifacts}
    heading = [
        printable(", ".join(f"{name}: {format_amount(n, 'bytes')}" for name, n in sizes.items()))
    ]
    if not found:
        return Page([*heading, "no advice"], [], [])
    # The same code often goes into an OBJECT library and into several that link it.
    alike: dict[tuple[str, str], list[Advice]] = defaultdict(list)
    for advice in found:
        alike[advice.rule, advice.finding].append(advice)
    several = len(sizes) > 1
    sheet = Sheet(["rule", *["target"] * several, "finding", "basis"], ["saving", "of file"])
    recipes = []
    for number, (advice, *others) in enumerate(list(alike.values())[:top], 1):
        target = advice.target + f" and {len(others)} more" * bool(others)
        rule, saving = f"{number}. {advice.rule}", advice.saving
        figures = (
            [format_amount(saving, "bytes"), f"{saving / sizes[advice.target]:.1%}"]
            if saving
            else ["", ""]
        )
        labels = [rule, *[target] * several, advice.finding, advice.basis]
        sheet.rows.append([*map(printable, labels), *figures])
        code = list(map(printable, advice.change.split("\n")))
        recipes.append(
            Recipe(printable(f"{rule}: {advice.finding}"), code, printable(f"Cost: {advice.cost}"))
        )
    sheet.footer = _OVERLAP
    return Page(heading, [sheet.cut_from(len(alike))], [], recipes)


def coverage_page(by_gpu: Mapping[int, Sequence[Covered]], top: int, full_names: bool) -> Page:
    heading, sheets = [], []
    for gpu, found in by_gpu.items():
        counts = Counter(item.gets for item in found)
        facts = [
            f"{text} for {plural(counts[gets], 'kernel')}"
            for gets, text in reversed(DESCRIPTIONS.items())
            if counts[gets]
        ]
        heading.append(
            f"sm_{gpu} gets {', '.join(facts)}" if facts else f"sm_{gpu}: there is no kernel"
        )
        several, shown = len({item.target for item in found}) > 1, found[:top]
        sheet = Sheet([*["target"] * several, "kernel", f"sm_{gpu} gets", "from"], [])
        for item, name in zip(
            shown, display_all(KERNEL, [item.kernel for item in shown], full_names)
        ):
            cells = [*[item.target] * several, name, DESCRIPTIONS[item.gets], item.arch or ""]
            sheet.rows.append(list(map(printable, cells)))
        sheets += [sheet.cut_from(len(found))] * bool(shown)
    return Page(heading, sheets, [])
