"""Matches kernel names that end in a variant, which tells apart compilations of one kernel.

    matmul@64x64x32,f16,warps=4,stages=3

No name of a device function has an `@`, and no variant has a space.
"""

from collections.abc import Collection

from cudabloat.base.lazy_regex import regex
from cudabloat.base.patterns import Pattern

VARIANT_MARK = "@"

_VARIANT = regex(r"@[^ ]*")


class KernelPattern(Pattern):
    """A pattern for the labels of kernels, which sees their variants only if it has an `@` itself.

    So `matmul` selects every variant, and `*warp*` selects none for its `warps=4`. A variant may
    be given up to any of its commas, as in `matmul@64x64x32`.
    """

    def matches(self, label: str | None) -> bool:
        if label is None or not (variant := _VARIANT.search(label)):
            return super().matches(label)
        if VARIANT_MARK not in self.text:
            return super().matches(without_variant(label))
        name, terms, rest = label[: variant.start()], variant[0].split(","), label[variant.end() :]
        shorter = (name + ",".join(terms[: count + 1]) + rest for count in range(len(terms)))
        return any(map(super().matches, shorter))

    def among(self, labels: Collection[str]) -> list[str]:
        return list(filter(self.matches, labels))


def without_variant(label: str) -> str:
    return _VARIANT.sub("", label) if VARIANT_MARK in label else label
