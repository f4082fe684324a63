"""Lists the lint rules. To add one, add an entry to `RULES` and write its detector.

`lint`, budgets and reports all take their rules from here. A build step imports this module for
the names, and must not wait for the detectors, so an entry names its detector as text.
"""

from collections.abc import Iterable

from msgspec import Struct

from cudabloat.base.errors import QueryError, unknown_name

DOUBLE_ARITHMETIC = ("DADD", "DMUL", "DFMA")
ATOMICS = ("ATOM", "ATOMG", "ATOMS")
WGMMA = ("HGMMA", "IGMMA", "QGMMA", "BGMMA")


class Rule(Struct, frozen=True):
    """One kind of performance cliff, and how it is found."""

    name: str
    summary: str
    cost: str
    """Why it is slow."""
    cure: str
    """What usually fixes it."""
    detector: str | None
    """The function that finds it in a listing, as `module:function` within this package.

    It is None for a cliff in a kernel's occupancy, which the manifest shows without a listing.
    """
    needs_mnemonics: tuple[tuple[str, ...], ...] = ()
    """A function is disassembled only if it has a mnemonic of each of these groups."""
    needs_spills: bool = False
    """Whether a function is disassembled only if it spills."""
    is_default: bool = True
    """Whether it runs when no rules are named."""
    has_cause_in_line: bool = True
    """Whether findings are grouped by source line. If not, they are grouped by kernel template."""

    @property
    def metric(self) -> str:
        """Return the name of the metric that counts its occurrences."""
        return f"lint.{self.name}"


RULES = {
    rule.name: rule
    for rule in (
        Rule(
            "fp64",
            summary="floats are computed in double, and the result is not kept as one",
            cost="It takes conversions, and a GPU has fewer units for doubles.",
            cure="Write 0.5f for 0.5, and call the float form of a function.",
            detector="doubles:needless_doubles",
            needs_mnemonics=(("F2F",), (*DOUBLE_ARITHMETIC, "DSETP", "DMNMX")),
        ),
        Rule(
            "div64",
            summary="a 64-bit integer division or remainder",
            cost="It tests its operands, and calls a routine if either needs over 32 bits.",
            cure="Use 32-bit indexes, a constant divisor, or a precomputed reciprocal.",
            detector="divisions:divisions",
            needs_mnemonics=(("CALL",),),
        ),
        Rule(
            "local-array",
            summary="an array lies in local memory, as it is indexed at run time",
            cost="Registers cannot be indexed, so each access is a load or a store.",
            cure=(
                "Make the index a constant, as by unrolling its loop, or use shared memory. "
                "A table of constants needs static, and a parameter __grid_constant__."
            ),
            detector="local_memory:indexed_accesses",
            needs_mnemonics=(("LDL", "STL"),),
        ),
        Rule(
            "generic-access",
            summary=(
                "a load or store through a pointer whose memory space the compiler does not know"
            ),
            cost="The space is looked up at run time, and the address takes 64 bits.",
            cure="Keep each pointer to one space, inline the function that takes it, "
            "or say __builtin_assume(__isGlobal(p)).",
            detector="accesses:generic_accesses",
            needs_mnemonics=(("LD", "ST"),),
        ),
        Rule(
            "spill-in-loop",
            summary="a register is spilled or reloaded inside a loop",
            cost="Each round goes to local memory.",
            cure=(
                "Keep fewer values alive, or allow more registers. The cap may come from "
                "__launch_bounds__, __maxnreg__, -maxrregcount or setmaxnreg."
            ),
            detector="local_memory:spills_in_loops",
            needs_mnemonics=(("LDL", "STL"),),
            needs_spills=True,
            has_cause_in_line=False,
        ),
        Rule(
            "serialized-wgmma",
            summary="a wgmma must finish before the next one starts",
            cost="The tensor cores idle between the two, unless other warps have work for them.",
            cure=(
                "The cause may be a use of the accumulators before the wait, a wgmma in a "
                "divergent branch, or too few registers. ptxas names it when it compiles, in a "
                "message from C7510 on."
            ),
            detector="wgmma:serialized",
            needs_mnemonics=(WGMMA,),
            has_cause_in_line=False,
        ),
        Rule(
            "narrow-access",
            summary="neighbouring loads or stores of global memory could be one",
            cost="Each is a request of its own for the same sectors.",
            cure=(
                "Give the type alignas(16), or use float4 and the like. The pointer must be "
                "aligned, and so must a pitch or an offset that is added to it."
            ),
            detector="accesses:narrow_accesses",
            needs_mnemonics=(("LDG", "STG"),),
        ),
        Rule(
            "cas-loop",
            summary="a compare-and-swap loop does the work of one atomic",
            cost="Each thread waits for the answer, and tries again whenever another came first.",
            cure="Call atomicAdd, atomicMin, atomicMax, atomicAnd, atomicOr or atomicXor.",
            detector="atomics:cas_loops",
            needs_mnemonics=(ATOMICS,),
        ),
        Rule(
            "occupancy",
            summary="a kernel is a few registers or bytes over a step of occupancy",
            cost="Fewer warps are there to hide each other's waits.",
            cure="Ask for one more block in __launch_bounds__, or use a little less shared memory.",
            detector=None,
            is_default=False,
        ),
    )
}
RULE_GROUPS = {
    "default": [rule for rule in RULES.values() if rule.is_default],
    "all": list(RULES.values()),
}


def rule(name: str) -> Rule:
    """Return the rule of this name, in any case and with `_` for `-`."""
    normal = name.lower().replace("_", "-")
    if normal not in RULES:
        raise QueryError(unknown_name("rule", name, RULES))
    return RULES[normal]


def chosen_rules(names: Iterable[str]) -> list[Rule]:
    """Return the rules with these names or in these groups, in the order of `RULES`."""
    chosen: set[Rule] = set()
    for name in names:
        chosen.update(RULE_GROUPS.get(name.lower()) or [rule(name)])
    return [listed for listed in RULES.values() if listed in chosen]
