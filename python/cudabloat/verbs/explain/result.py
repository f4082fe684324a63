"""Defines the records that `explain()` returns, and the record of a failed budget's lines."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from cudabloat.base.errors import Exit
from cudabloat.binary.model import Verdict
from cudabloat.library.locating import LinesFrom


@dataclass(frozen=True)
class Activity:
    """What some instructions did in all profiled launches. What was not measured is None."""

    executed: int | None
    """How many instructions ran, counted once for each warp."""
    samples: int | None
    """How often a warp was found at them, which is in proportion to the time spent there."""
    stall: str | None
    """What the warps most often waited for, by ncu's name, such as `long_scoreboard`."""
    stall_percent: float | None
    """The share of that reason in all their stalls."""
    executed_spills: int | None
    """How many of the instructions that ran spill or reload a register."""
    bank_conflicts: float | None
    """The wavefronts of their accesses to shared memory, over the fewest possible. 1 is clean."""
    uncoalesced: float | None
    """The sectors of their accesses to global memory, over the fewest possible. 1 is clean."""


@dataclass(frozen=True)
class HotFinding:
    """What a lint rule or a counter found at one line, with what those instructions did."""

    rule: str
    line: str | None
    message: str
    cure: str
    activity: Activity


@dataclass
class SourceLine:
    """The code of one line. What is inlined from the toolkit's headers counts for its caller."""

    label: str
    """Its `file:line`, as the dimension `line` has it."""
    file: str
    """The whole path, as the compiler saw it."""
    line: int
    function: str
    """The function that it stands in, without arguments."""
    inlined_at: tuple[str, int] | None
    """The file and line that call this function. Of several, it is the one that costs most."""
    code_size: int
    spills: int | None
    """The bytes that it stores and reloads, or None where the toolkit does not mark spills."""
    spills_in_loops: int | None
    """How many of those lie in a loop, or None without nvdisasm."""
    counts: dict[str, int]
    """How many of its instructions each `op.` metric counts, for those whose budget has failed."""
    text: str | None
    """The source text. It is None where the file is missing, or has changed since the build."""
    mix: dict[int, int] = field(repr=False, compare=False)
    """How many of its instructions do each operation, by the number that encodes that."""
    activity: Activity | None = None
    """What it did in the profile, if `explain()` was given one."""


@dataclass
class Call:
    """A function at one call site, with all that is inlined into it."""

    function: str
    site: str | None
    """The `file:line` of the call. It is None for a function that was not inlined."""
    code_size: int = 0
    spills: int | None = 0
    calls: "list[Call]" = field(default_factory=list)
    """What is inlined into it, the worst first."""


@dataclass
class RegisterCap:
    """The most registers that each thread of a kernel may have."""

    registers: int
    cause: str
    """What sets it, such as `__launch_bounds__(1024, 2)`, `-maxrregcount=32` or `the hardware`."""
    is_reached: bool
    """Whether the kernel uses them all. If not, a higher cap will not end its spills."""
    declared_at: tuple[str, int] | None
    """The file and line of the bound, or else of the kernel."""
    others: "tuple[RegisterCap, ...]" = ()
    """The caps of the other warp roles that spill, in a kernel that uses `setmaxnreg`."""


@dataclass
class LineChange:
    """One line in two builds. It may have moved, and may have code in only one of them."""

    old_label: str | None
    label: str | None
    function: str
    old_code_size: int
    code_size: int
    old_spills: int | None
    spills: int | None
    text: str | None


@dataclass
class LoopLine:
    """The code that one line has in a loop, with all that is inlined into that line."""

    label: str
    file: str
    line: int
    text: str | None
    instructions: int
    mix: dict[str, int]
    spills: int | None


@dataclass
class ExplainedLoop:
    """One loop. Its figures are of its code, with the loops inside it, and not of a run."""

    offset: int
    """Where it is entered, as a listing counts."""
    function: str
    """The kernel that holds it, or the callee that was not inlined."""
    depth: int
    """How deeply it is nested, which is 1 for an outermost loop."""
    is_spin: bool
    """Whether it only waits, as for a barrier."""
    line: str | None
    """The `file:line` of its `for` or `while`, or None without line info."""
    text: str | None
    inlined_at: list[str]
    """The `file:line` of each call that leads to that line, the innermost first."""
    instructions: int
    mix: dict[str, int]
    """Its instructions by mnemonic: tensor cores, arithmetic and memory first."""
    spills: int | None
    """The bytes that it stores and reloads, or None where the toolkit does not mark spills."""
    live_registers: int | None
    """The most registers that are live at one of its instructions."""
    lines: list[LoopLine]
    """Its lines in the order of the source. A helper's code counts for the line that calls it."""
    is_main: bool = False
    """Whether it is the kernel's main loop."""


@dataclass
class LoopChange:
    """One loop in two builds. It may be in only one of them."""

    old: ExplainedLoop | None
    new: ExplainedLoop | None


@dataclass
class KernelChange:
    """A kernel's counterpart in the other build, and the lines that differ."""

    old_name: str
    old_code_size: int
    old_spills: int | None
    lines: list[LineChange]
    """The lines whose size or spills differ, the largest growth first."""
    loops: list[LoopChange] | None = None
    """The loops of both builds, if they were asked for. They are then compared, and not `lines`."""


@dataclass
class ExplainedKernel:
    """One kernel for one architecture. Its figures include the functions that it calls."""

    name: str
    arch: str
    target: str
    config: str | None
    source: str | None
    code_size: int
    spills: int | None
    registers: int | None
    cap: RegisterCap | None = None
    """What limits its registers. It is given only for a kernel that spills."""
    calls: list[Call] = field(default_factory=list)
    """The kernel itself, and then each function that it calls without inlining it."""
    lines: list[SourceLine] = field(default_factory=list)
    """Its source lines, the worst first."""
    lines_from: LinesFrom | None = None
    """Where the line info is from: `binary`, `object` or `recompiled`. It is None without any."""
    same_code: bool = True
    """Whether the code that has the lines is, by its digest, the code that was built."""
    change: KernelChange | None = None
    """How it differs from the build `against`, if that has this kernel and its lines."""
    notes: list[str] = field(default_factory=list)
    """What a reader must know, such as that a source has changed."""
    launches: int | None = None
    """How often the `profile` launched it. Its duration, activity and findings cover them all."""
    duration_ns: int | None = None
    activity: Activity | None = None
    findings: list[HotFinding] = field(default_factory=list)
    """What the default lint rules and the counters find, the most executed first."""
    loops: list[ExplainedLoop] | None = None
    """Its loops if they were asked for, each before those inside it."""
    label: str = ""
    """A short name that tells it from the input's other kernels."""


@dataclass
class Explanation:
    """The outcome of `explain()`."""

    kernels: list[ExplainedKernel]
    """The explained kernels, the worst first."""
    left_out: int = 0
    """How many more were selected than `top` allows."""
    failures: list[str] = field(default_factory=list)
    """The messages of the failed budgets by which the kernels were chosen."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Why a kernel has no lines, or could not be compared."""

    @property
    def status(self) -> int:
        """Return the exit status: 0, or 2 where there are `problems`."""
        return (Exit.COULD_NOT_TELL if self.problems else Exit.FINE).value


@dataclass(frozen=True)
class FailedKernel:
    """A kernel, or a device function, that is behind a failed budget."""

    name: str
    template: str
    arch: str


@dataclass(frozen=True)
class WorstLines:
    """The lines of one kernel that have the most of what a budget has failed on."""

    kernel: ExplainedKernel
    short_name: str
    """The kernel's name as the failure itself shows it."""
    quantity: Literal["spills", "code", "instructions"]
    """What the amounts count. Spills and code are in bytes."""
    opcode: str | None
    """Which instructions are counted, such as `LDG.E.128`."""
    lines: list[tuple[SourceLine, int]]
    """Up to three lines with their amounts, the largest first."""
    total: int
    """The amount of the whole kernel."""
    is_failed_figure: bool
    """Whether `total` is the very figure that the failure reports."""


@dataclass(frozen=True)
class ExplainedFailure:
    """A failed budget, with the kernels and the source lines that are to blame."""

    verdict: Verdict
    kernels: list[FailedKernel] = field(default_factory=list)
    """The kernels behind it, the worst first. It is empty if lines cannot explain its metric."""
    worst_lines: WorstLines | None = None
    """The lines of the first kernel, unless they would take a compilation or a long wait."""
    build_folder: Path | None = None
    """The folder from which `cudabloat explain` can get the lines, if the target has one."""
    is_in_manifest: bool = False
    """Whether the build has recorded this failure. With other budgets than its own, it has not."""
    error: str | None = None
    """What went wrong in the search for the lines. The verdict stands all the same."""
    spilling: ExplainedKernel | None = None
    """The first kernel, if it spills and has no `worst_lines`. Its register cap needs no lines."""
