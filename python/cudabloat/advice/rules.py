"""Applying every rule, and ranking what they find."""

from collections.abc import Sequence
from pathlib import Path

from cudabloat.advice import architectures, code, flags, linking
from cudabloat.advice.record import Advice, Subject
from cudabloat.inputs import Input
from cudabloat.table.rows import Table

RULES = (
    *(flags.compress, flags.debug_info, flags.assertions, linking.prelink),
    *(architectures.needless_ptx, architectures.covered_sass),
    *(code.duplicates, code.templates, linking.link_limit),
)


def advise(inputs: Sequence[Input], jobs: int | None) -> list[Advice]:
    """Warnings first, and then the largest saving."""
    subjects = [Subject(Table([item.artifact]), _binary(item), jobs) for item in inputs]
    found = [advice for subject in subjects for rule in RULES for advice in rule(subject)]
    found += linking.link_limit_together(subjects)
    return sorted(found, key=lambda advice: (advice.basis != "warning", -advice.saving))


def _binary(item: Input) -> Path | None:
    """The input; for a manifest, the artifact beside it, unless that has gone or changed."""
    if not item.is_manifest:
        return item.path
    unchanged = (path for path in item.binaries if path.stat().st_size == item.artifact.file_size)
    return next(unchanged, None)
