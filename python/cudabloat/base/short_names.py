"""Shortens long C++ names to labels that still tell an input's functions apart.

    cub::BlockSortKernel<…, int*, …, lambda0>

A label keeps what differs from the other instances of its template, and elides the rest. The
kernel of a library such as CUB or Kokkos also keeps the user's functor, which is how they know it.

A name is parsed as a tree of brackets, whose *atoms* are the stretches of text between brackets and
commas. The names of one template are compared atom by atom, by the atoms' positions in the tree.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, lru_cache
from itertools import chain, groupby

from cudabloat.base.lazy_regex import regex
from cudabloat.base.names import is_library_name, short_name

ELLIPSIS = "…"

_Position = tuple[int, ...]
"""Where an atom stands: at each depth, the number of the bracket and of the argument in it."""

_SHORT_ENOUGH = 50
"""Names up to this length are not shortened."""
_LONGEST_LABEL = 75
_SAMPLE_SIZE = 200
"""The atom that best splits a group of names is chosen by looking at so many of them."""
_LARGE_GROUP = 300

_ANONYMOUS = "(anonymous namespace)::"
_ELISION = regex(rf"(?:{ELLIPSIS}(?:\(\d+\))?)+")
# An operator's name and an arrow are matched too, so that their characters count as no bracket.
_PUNCTUATION = regex(r"(operator(?:\(\)|\[\]|[<>=-]+)|->|[<>()\[\],])")
_CLOSING = {"<": ">", "(": ")", "[": "]"}
_BASE_NAME_END = regex(r"[<( ]")
_SCOPE = regex(r"(?<!\w)\w*::")
_INNER_SCOPES = regex(r"^(\w+::)(?:\w+::)+")
_FUNCTOR = regex(r"(?:Functor|_functor|Op|_op|_f)$")
_LAMBDA = regex(r"::['{]lambda")
_BUILT_IN = regex(
    r"(?:\W|\d\w*|\b(?:un)?signed|\b(?:const|volatile|void|bool|char|short|int|long|float|double"
    r"|true|false|__half)\d?\b)*"
)


class ShortLabels:
    """A short label for each of an input's functions, which no other of them has.

    The names are read when the first label is asked for. Then only those with the same base name
    are parsed, as no other could get the same label.
    """

    def __init__(self, names: Iterable[str | None]) -> None:
        self._names = names
        self._groups: dict[str, _SameBaseName] = {}

    def __getitem__(self, name: str) -> str:
        base = _base_name(name)
        if name not in self._by_base_name.get(base, ()):
            return _unique_labels([name])[name]
        if base not in self._groups:
            self._groups[base] = _SameBaseName(sorted(self._by_base_name[base]))
        return self._groups[base].label(name)

    def find(self, shown: str) -> list[str]:
        """List the names that a label stands for, even if it was cut further to fit a column."""
        pieces = _ELISION.split(shown.strip())
        labels = {name: self[name] for name in self.search(shown)}
        cut = re.compile(".*".join(map(re.escape, pieces)))
        exact = [name for name, label in labels.items() if label == shown.strip()]
        return exact or [name for name, label in labels.items() if cut.fullmatch(label)]

    def search(self, text: str) -> list[str]:
        """List the names that contain every word of a text, in upper or lower case."""
        words = re.findall(r"\w+", _ELISION.sub(" ", text).lower())
        lowered = ((name, name.lower()) for name in chain(*self._by_base_name.values()))
        return [name for name, lower in lowered if words and all(word in lower for word in words)]

    @cached_property
    def _by_base_name(self) -> dict[str, dict[str, None]]:
        """Group the names. Each group is a dictionary that serves as an ordered set."""
        groups = defaultdict[str, dict[str, None]](dict)
        for name in filter(None, self._names):
            groups[_base_name(name)][name] = None
        return groups


def unscoped(name: str) -> str:
    """Shorten a name by itself, so that the result does not depend on the input's other names."""
    short = short_name(name)
    template, bracket, arguments = short.partition("<")
    if len(short) <= _SHORT_ENOUGH:
        return short
    return template + bracket + _SCOPE.sub("", arguments.replace(_ANONYMOUS, ""))


class _NameTree:
    """A name, parsed into its atoms."""

    def __init__(self, name: str) -> None:
        self._pieces = _PUNCTUATION.split(name.replace(_ANONYMOUS, ""))
        self.atoms: dict[_Position, str] = {}
        self.keeps_scopes = False
        """Whether only a namespace tells this name from another, so that it must be shown."""
        self._top_level: list[tuple[str, str, int]] = []
        """For each outermost bracket: the text before it, the bracket, and its argument count."""
        position, text = [0], ""
        for piece, mark in zip(self._pieces[::2], [*self._pieces[1::2], ""]):
            text += piece
            is_unmatched = mark in (",", ">", ")", "]") and len(position) == 1
            if len(mark) > 1 or is_unmatched:
                text += mark
                continue
            if len(position) == 1:
                self._top_level.append((text, mark, 1))
            elif text.strip():
                self.atoms[tuple(position)] = text.strip()
            text = ""
            if mark == ",":
                position[-2:] = position[-2] + 1, 0
                if len(position) == 3:
                    self._top_level[-1] = (*self._top_level[-1][:2], position[1] + 1)
            elif mark in _CLOSING:
                position += 0, 0
            elif mark:
                del position[-2:]
                position[-1] += 1

    def spell_all(self) -> str:
        """Spell the name in full, except for the namespaces of its arguments."""
        return self._pieces[0] + _SCOPE.sub("", "".join(self._pieces[1:]))

    def spell_only(self, positions: Iterable[_Position]) -> str:
        """Spell the name with the atoms at these positions and the functor, and elide the rest."""
        present = (position for position in positions if position in self.atoms)
        kept = sorted({*self._functor_positions, *present})
        words = {
            argument: " ".join(map(self._spell_atom, in_argument))
            for argument, in_argument in groupby(kept, key=lambda position: position[:2])
        }
        label = ""
        for number, (text, opening, count) in enumerate(self._top_level):
            arguments = (words.get((number, index), ELLIPSIS) for index in range(count))
            # One ellipsis stands for any number of elided arguments in a row.
            runs = ([word] if word == ELLIPSIS else run for word, run in groupby(arguments))
            shown, closing = ", ".join(chain.from_iterable(runs)), _CLOSING.get(opening)
            label += f"{text}{opening}{shown}{closing}" if closing else text
        return label

    @cached_property
    def functor(self) -> str:
        """Return the name of the user's functor, or "" if there is none."""
        return "".join(_without_scopes(self.atoms[at]) for at in self._functor_positions)

    def _spell_atom(self, position: _Position) -> str:
        atom = self.atoms[position]
        return atom.replace("'", "") if self.keeps_scopes else _without_scopes(atom)

    @cached_property
    def _functor_positions(self) -> list[_Position]:
        """Find the function that a lambda stands in, or the user's type in a library's kernel.

        The list has one position or none.
        """
        for position, atom in self.atoms.items():
            if _LAMBDA.match(atom):
                before = ((*position[:-1], number) for number in range(position[-1] - 1, -1, -1))
                named = (at for at in before if not self.atoms.get(at, "::").startswith("::"))
                function = next(named, None)
                if function and not is_library_name(self.atoms[function]):
                    return [function]
        if not is_library_name(self._top_level[0][0]):
            return []
        user_types = [at for at, atom in self.atoms.items() if _is_user_type(atom)]
        return (user_types or [at for at, atom in self.atoms.items() if _FUNCTOR.search(atom)])[:1]


class _SameBaseName:
    """The functions with one base name, whose labels could be equal.

    To label a large group at once would be slow, so that is labelled one functor at a time.
    """

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._labels = _unique_labels(names) if len(names) <= _LARGE_GROUP else {}
        self._trees: dict[str, _NameTree] = {}

    def label(self, name: str) -> str:
        if name not in self._labels:
            functor = self._tree(name).functor
            # A search for the functor's longest word spares parsing most of the names.
            word = max(re.findall(r"\w+", functor), key=len, default="")
            candidates = (candidate for candidate in self._names if word in candidate)
            alike = [match for match in candidates if self._tree(match).functor == functor]
            self._labels |= _unique_labels(alike, self._tree)
        return self._labels[name]

    def _tree(self, name: str) -> _NameTree:
        if name not in self._trees:
            self._trees[name] = _parse_without_parameters(name)
        return self._trees[name]


def _base_name(name: str) -> str:
    """Return a function's name without its scopes, template arguments and parameters."""
    return _BASE_NAME_END.split(name.replace(_ANONYMOUS, ""), 1)[0].rpartition("::")[2]


def _parse_without_parameters(name: str) -> _NameTree:
    return _NameTree(short_name(name))


def _unique_labels(
    names: Iterable[str], parse: Callable[[str], _NameTree] = _parse_without_parameters
) -> dict[str, str]:
    """Map each name to a label that no other of them has. At worst, that is the name itself."""
    without_parameters = {name: short_name(name) for name in names}
    by_template = defaultdict(list)
    for name, short in without_parameters.items():
        by_template[short.replace(_ANONYMOUS, "").partition("<")[0]].append(name)
    labels: dict[str, str] = {}
    for instances in by_template.values():
        texts = {name: without_parameters[name] for name in instances}
        if len(set(texts.values())) == len(instances):
            labels |= _shorten_instances(texts, parse)
        else:
            # Overloads differ only in their parameters.
            labels |= _shorten_instances({name: name for name in instances}, _NameTree)
    shorter = {name: _without_inner_scopes(label) for name, label in labels.items()}
    return _where_unique(_where_unique(shorter, labels), {name: name for name in labels})


def _where_unique(labels: dict[str, str], otherwise: dict[str, str]) -> dict[str, str]:
    """Keep the labels that occur once, and take the rest from `otherwise`."""
    uses = Counter(labels.values())
    return {name: label if uses[label] == 1 else otherwise[name] for name, label in labels.items()}


def _shorten_instances(texts: dict[str, str], parse: Callable[[str], _NameTree]) -> dict[str, str]:
    """Shorten the names of one template, in the first way that is short enough and unique.

    First the arguments lose their namespaces. Next, only the atoms that differ are kept. Last, each
    name keeps just as many of those as it takes to tell it apart.
    """
    if all(len(text) <= _SHORT_ENOUGH for text in texts.values()):
        return texts
    trees = {name: parse(name) for name in texts}
    if labels := _if_short_and_unique((name, tree.spell_all()) for name, tree in trees.items()):
        return labels

    uses = Counter(chain.from_iterable(tree.atoms.items() for tree in trees.values()))
    differing = {position for (position, _), count in uses.items() if count < len(trees)}
    spelled = ((name, tree.spell_only(differing)) for name, tree in trees.items())
    if labels := _if_short_and_unique(spelled):
        return labels

    needed = _distinguishing_positions(list(trees.values()), differing)
    return {name: tree.spell_only(needed[tree]) for name, tree in trees.items()}


def _if_short_and_unique(pairs: Iterable[tuple[str, str]]) -> dict[str, str] | None:
    """Return the labels by name, or None. Stopping at a long one spares spelling the others."""
    labels = {}
    for name, label in pairs:
        if len(label) > _LONGEST_LABEL:
            return None
        labels[name] = label
    return labels if len(set(labels.values())) == len(labels) else None


def _distinguishing_positions(
    trees: list[_NameTree], positions: set[_Position]
) -> dict[_NameTree, list[_Position]]:
    """Return the positions that each name needs, to differ from the others.

    As in a decision tree, each group is split by its best position until every name stands alone.
    """
    needed: dict[_NameTree, list[_Position]] = {tree: [] for tree in trees}
    by_functor = defaultdict(list)
    for tree in trees:
        by_functor[tree.spell_only([])].append(tree)
    pending = list(by_functor.values())
    while pending:
        group = pending.pop()
        if len(group) < 2:
            continue
        best = _best_split(group[:_SAMPLE_SIZE], positions)
        by_atom = defaultdict(list)
        for tree in group:
            by_atom[tree.atoms.get(best)].append(tree)
        if len(by_atom) > 1:
            needs_scopes = len({atom and _without_scopes(atom) for atom in by_atom}) < len(by_atom)
            for tree in group:
                needed[tree].append(best)
                tree.keeps_scopes |= needs_scopes
            pending += by_atom.values()
    return needed


def _best_split(trees: list[_NameTree], positions: set[_Position]) -> _Position:
    """Return the position with the most distinct atoms, and of those the outermost and first."""
    present = list(positions & set().union(*(tree.atoms for tree in trees[:20])))
    columns = zip(*(map(tree.atoms.get, present) for tree in trees))
    ranks = (
        (-len({atom and _without_scopes(atom) for atom in atoms}), -len(atoms), len(at), at)
        for at, atoms in zip(present, map(set, columns))
        if len(atoms) > 1
    )
    # The sample may be all alike where the rest of the group is not.
    outermost = min(present, key=lambda position: (len(position), position), default=())
    return min(ranks, default=(outermost,))[-1]


def _without_inner_scopes(label: str) -> str:
    """Turn `a::b::c::f` into `a::…::f`, if the label is too long."""
    if len(label) <= _LONGEST_LABEL:
        return label
    return _INNER_SCOPES.sub(rf"\1{ELLIPSIS}::", label, 1)


@lru_cache(maxsize=1 << 14)
def _without_scopes(atom: str) -> str:
    return _SCOPE.sub("", atom).replace("'", "")


@lru_cache(maxsize=1 << 14)
def _is_user_type(atom: str) -> bool:
    return not (is_library_name(atom) or atom.startswith("::") or _BUILT_IN.fullmatch(atom))
