"""Whether any instruction has the mnemonic and the modifiers of a pattern."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from itertools import combinations

from cudabloat.sass.forms.slips import meant, slip_of
from cudabloat.sass.forms.table import Forms, FormTable, matching


def opcode_fault(opcode: str, table: FormTable, is_covered: bool) -> str | None:
    """Why nothing has `opcode`. Unless the table covers the GPU, absence from it is no reason."""
    glob, *modifiers = opcode.split(".")
    mnemonics = matching(glob, table.mnemonics)
    if not mnemonics and (is_covered or slip_of(glob, table.mnemonics)):
        return f"no GPU that we know has the mnemonic '{glob}'"
    if not modifiers:
        return None

    wanted, banned = _split(modifiers)
    for one in wanted:
        if any(_rules_out(ban, one) for ban in banned):
            return f"it both asks for '{one}' and rules it out"
    known = _modifiers_of(mnemonics, table)
    for one in (*wanted, *banned):
        if matching(one, known):
            continue
        # To rule out another mnemonic's modifier is idle, but it still matches.
        if one in banned and matching(one, _modifiers_of(table.mnemonics, table)):
            continue
        if is_covered or slip_of(one, known):
            return f"{glob} has no modifier '{one}'"

    if not is_covered:
        wanted = [one for one in wanted if one in known]
    if not mnemonics or mnemonics_with(".".join((glob, *wanted)), table, banned):
        return None
    for first, second in combinations(wanted, 2):
        if mnemonics_with(f"{glob}.{first}.{second}", table):
            continue
        if mnemonics_with(f"{glob}.{second}.{first}", table):
            return f"'{first}' never stands before '{second}'"
        if is_covered or all(_are_rivals(table[name], first, second) for name in mnemonics):
            return f"'{first}' and '{second}' never stand together"
    return f"{glob} never has these modifiers together" if is_covered else None


def mnemonics_with(opcode: str, table: FormTable, banned: Sequence[str] = ()) -> list[str]:
    """The mnemonics that have a form which `opcode` matches, without the `banned` modifiers."""
    glob, *modifiers = opcode.split(".")
    wanted, also_banned = _split(modifiers)
    return [
        name
        for name in matching(glob, table.mnemonics)
        if not wanted or _can_have(table[name], wanted, [*banned, *also_banned])
    ]


def nearest_opcode(opcode: str, table: FormTable) -> str | None:
    """A possible opcode with as much of `opcode` as can be kept."""
    glob, *modifiers = opcode.split(".")
    mnemonic = glob if matching(glob, table.mnemonics) else meant(glob, table.mnemonics)
    if not mnemonic:
        return None
    known = _modifiers_of(matching(mnemonic, table.mnemonics), table)
    kept: list[str] = []
    for modifier in modifiers:
        word = modifier.removeprefix("!")
        if not (name := word if matching(word, known) else meant(word, known)):
            continue
        for place in reversed(range(len(kept) + 1)):
            attempt = [*kept[:place], modifier.replace(word, name), *kept[place:]]
            if not opcode_fault(".".join((mnemonic, *attempt)), table, is_covered=True):
                kept = attempt
                break
    return ".".join((mnemonic, *kept))


def _split(modifiers: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that must be there, and those that must not."""
    wanted = [one for one in modifiers if not one.startswith("!")]
    return wanted, [one[1:] for one in modifiers if one.startswith("!")]


def _rules_out(banned: str, wanted: str) -> bool:
    return fnmatchcase(wanted, banned) and not ("*" in wanted and "?" in banned)


def _modifiers_of(mnemonics: Collection[str], table: FormTable) -> set[str]:
    return {modifier for name in mnemonics for modifier in table[name].followers}


def _are_rivals(forms: Forms, first: str, second: str) -> bool:
    """Whether they look like two values of one field, as 64 and 128 are."""
    are_sizes = first.isdigit() and second.isdigit()
    return are_sizes or forms.followers.get(first) == forms.followers.get(second)


def _can_have(forms: Forms, wanted: Sequence[str], banned: Sequence[str]) -> bool:
    everything = frozenset(forms.followers)
    # For each way to match the modifiers so far, those that may follow all of them.
    ways = {everything.difference(*(matching(glob, everything) for glob in banned))}
    for glob in wanted:
        ways = {way & forms.followers[name] for way in ways for name in matching(glob, way)}
    return bool(ways)
