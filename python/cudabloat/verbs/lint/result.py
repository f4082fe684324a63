"""Defines the records that `lint()` returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cudabloat.base.errors import Exit


@dataclass(frozen=True)
class Finding:
    """What one rule found at one line of one function, for one architecture."""

    rule: str
    kernel: str
    """The kernel, or a device function that has code of its own."""
    arch: str
    line: str | None
    """The `file:line`, such as `gemm.cu:12`. It is None without line info."""
    source: str | None
    offsets: tuple[int, ...]
    """The offset of each occurrence in the function's listing."""
    message: str
    """What is wrong, with its cause where the code shows that."""
    cost: str
    """Why such code is slow."""
    cure: str
    """The change that usually removes it."""
    body: int = field(repr=False, compare=False)
    loop_depth: int = 0
    """How many loops lie around its deepest occurrence."""
    place: str | None = field(default=None, repr=False, compare=False)
    """The `file:line` with the path as the compiler saw it."""


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    """Order findings by the depth of their loops, and then by their occurrences."""
    return sorted(findings, key=lambda finding: (-finding.loop_depth, -len(finding.offsets)))


@dataclass(frozen=True)
class FoldedFindings:
    """The findings that have one cause, such as a line that is inlined in many kernels."""

    worst: Finding
    kernels: int
    lines: int
    archs: tuple[str, ...]
    count: int
    """The occurrences of them all."""


@dataclass(frozen=True)
class Unlinted:
    """Code that some rules could not check."""

    cause: str
    rules: tuple[str, ...]
    kernels: tuple[str, ...]
    """The names of its kernels. It is empty where those cannot be read, as in LTO-IR."""


@dataclass(frozen=True)
class LintResult:
    """What `lint()` found."""

    rules: list[str]
    """The names of the rules that ran."""
    findings: list[Finding]
    """They are in the order of the rules, and within a rule those in the deepest loops first."""
    unlinted: list[Unlinted]
    linted: int
    """How many kernels and device functions at least one rule has checked."""
    idle_rules: list[str] = field(default_factory=list)
    """The rules that could check no function at all."""
    notes: list[str] = field(default_factory=list)
    """Why some findings in a build folder have no lines."""
    folded: list[FoldedFindings] = field(default_factory=list, repr=False)

    @property
    def status(self) -> int:
        """Return the exit status: 1 with findings, or else 2 with unlinted code, or else 0."""
        if self.findings:
            return int(Exit.OVER_BUDGET)
        return int(Exit.COULD_NOT_TELL if self.unlinted else Exit.FINE)
