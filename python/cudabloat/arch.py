"""GPU architectures, by the labels that nvcc gives them."""

import re
from typing import NamedTuple

from cudabloat.errors import QueryError

_PREFIXES = ("sm", "compute", "lto")
# Their SASS is compatible with no other GPU's.
TEGRA = {32, 53, 62, 72, 87, 101}
_LABEL = re.compile(r"(sm|compute|lto)_([0-9]{1,10})([af]?)")


class Arch(NamedTuple):
    """`sm_90a` is SASS, `compute_90a` PTX and `lto_90a` LTO-IR for the same GPU."""

    prefix: str
    number: int
    suffix: str = ""
    """`a` runs on this GPU alone, and `f` on the later GPUs of its family too."""

    @classmethod
    def parse(cls, label: str) -> "Arch | None":
        match = _LABEL.fullmatch(label)
        return cls(match[1], int(match[2]), match[3]) if match else None

    def runs_on(self, gpu: int) -> bool:
        """By the compatibility rules of the CUDA Programming Guide."""
        if self.prefix == "lto" or self.number > gpu:
            return False
        if self.number == gpu or (self.prefix, self.suffix) == ("compute", ""):
            return True
        same_family = self.number // 10 == gpu // 10 and not TEGRA & {self.number, gpu}
        return same_family and self.suffix != "a"

    def __str__(self) -> str:
        return f"{self.prefix}_{self.number}{self.suffix}"


def gpu_number(label: str) -> int:
    """The SM number of a GPU such as `sm_89`."""
    arch = Arch.parse(label.strip().lower())
    if not arch or arch.prefix != "sm" or not 30 <= arch.number < 1000:
        raise QueryError(f"'{label}' is not a GPU; they read sm_80, sm_90, sm_120")
    return arch.number


def arch_order(label: str | None) -> tuple[int, int, str]:
    """A sort key: SASS, PTX, LTO-IR, each from the oldest GPU; anything else last."""
    arch = Arch.parse(label or "")
    if arch is None:
        return len(_PREFIXES), 0, label or ""
    return _PREFIXES.index(arch.prefix), arch.number, arch.suffix


def conceivable_labels() -> list[str]:
    """Labels of past and future GPUs, to tell a misspelt pattern from an unbuilt one."""
    return [
        f"{prefix}_{number}{suffix}"
        for prefix in _PREFIXES
        for number in range(20, 1000)
        for suffix in ("", "a", "f")
    ]
