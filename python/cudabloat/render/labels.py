"""Short names that can be told apart: each keeps what differs from its neighbours in a list.

    cub::BlockSortKernel<…, int*, …, lambda0>

A name is a tree of brackets, and its atoms are the stretches of text between them. Names of one
template are compared atom by atom, by the atoms' paths in the tree.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count, groupby

from cudabloat.names import is_of_library, short_name

ELLIPSIS = "…"

Path = tuple[int, ...]
"""At each depth, the number of the bracket and that of the argument in it."""

_ROOM, _LONGEST = 50, 75
_NARROWEST, _SAMPLE = 12, 200
_ANONYMOUS = "(anonymous namespace)::"
_MARKS = re.compile(r"(operator(?:\(\)|\[\]|[<>=-]+)|->|[<>()\[\],])")
_SCOPE = re.compile(r"(?<!\w)\w*::")
_INNER_SCOPES = re.compile(r"^(\w+::)(?:\w+::)+")
_FUNCTOR = re.compile(r"(?:Functor|_functor|Op|_op|_f)$")
_LAMBDA = re.compile(r"::['{]lambda")
_BUILT_IN = re.compile(
    r"(?:\W|\d\w*|\b(?:un)?signed|\b(?:const|volatile|void|bool|char|short|int|long|float|double"
    r"|true|false|__half)\d?\b)*"
)


def short_labels(names: Iterable[str]) -> dict[str, str]:
    """Map each of a list's function names to a label that no other of them has."""
    plain = {name: short_name(name) for name in names}
    families = defaultdict(list)
    for name, short in plain.items():
        families[short.replace(_ANONYMOUS, "").partition("<")[0]].append(name)
    labels: dict[str, str] = {}
    for family in families.values():
        if len({plain[name] for name in family}) < len(family):
            labels |= _shortened({name: name for name in family})
        else:
            labels |= _shortened({name: plain[name] for name in family})
    labels = _where_unique(
        {name: _without_inner_scopes(one) for name, one in labels.items()}, labels
    )
    return _where_unique(labels, {name: name for name in labels})


def unscoped(name: str) -> str:
    """Shorten a name by itself, so that the result does not depend on its neighbours."""
    short = short_name(name)
    template, bracket, arguments = short.partition("<")
    if len(short) <= _ROOM:
        return short
    return template + bracket + _SCOPE.sub("", arguments.replace(_ANONYMOUS, ""))


def _where_unique(labels: dict[str, str], otherwise: dict[str, str]) -> dict[str, str]:
    uses = Counter(labels.values())
    return {name: label if uses[label] == 1 else otherwise[name] for name, label in labels.items()}


def _without_inner_scopes(label: str) -> str:
    return _INNER_SCOPES.sub(rf"\1{ELLIPSIS}::", label, 1) if len(label) > _LONGEST else label


def fitted(cells: Sequence[str], width: int) -> list[str]:
    """Cut a column to a width, so that cells which differ still do."""
    alike = defaultdict(set)
    for cell in cells:
        if len(cell) > width:
            alike[cell[: width - 1]].add(cell)
    cut = {}
    for start, family in alike.items():
        if len(family) == 1:
            cut[family.pop()] = start + ELLIPSIS
        else:
            cut |= _from_the_difference(sorted(family), width)
    uses, numbers = Counter([*cut.values(), *(set(cells) - set(cut))]), count(1)
    for cell, text in cut.items():
        if uses[text] > 1:
            mark = f"{ELLIPSIS}({next(numbers)})"
            cut[cell] = text[: max(width - len(mark), 0)] + mark
    return [cut.get(cell, cell) for cell in cells]


def _from_the_difference(cells: list[str], width: int) -> dict[str, str]:
    """Keep the start of each cell, and go on at the word where they part."""
    shared = os.path.commonprefix(cells)  # noqa: RUF071
    head = width // 3
    resume = max(len(shared.rstrip("0123456789").rstrip("_abcdefghijklmnopqrstuvwxyz")), head)
    resume = max(resume, len(shared) - head // 2)
    resume = min(resume, max(head, max(map(len, cells)) - (width - head - 1)))
    if width - head < _NARROWEST:
        return dict.fromkeys(cells, shared[: width - 1] + ELLIPSIS)
    rests = fitted([cell[resume:] for cell in cells], width - head - 1)
    return {cell: f"{cell[:head]}{ELLIPSIS}{rest}" for cell, rest in zip(cells, rests)}


def _shortened(texts: dict[str, str]) -> dict[str, str]:
    """Shorten the names of one template, by the first way that leaves room and tells them apart."""
    if all(len(text) <= _ROOM for text in texts.values()):
        return texts
    trees = {name: _Tree(text) for name, text in texts.items()}
    if unscoped := _if_they_will_do((name, tree.whole()) for name, tree in trees.items()):
        return unscoped

    uses = Counter(chain.from_iterable(tree.atoms.items() for tree in trees.values()))
    differing = {path for (path, _), number in uses.items() if number < len(trees)}
    if every := _if_they_will_do((name, tree.only(differing)) for name, tree in trees.items()):
        return every
    needed = _telling_paths(list(trees.values()), differing)
    return {name: tree.only(needed[id(tree)]) for name, tree in trees.items()}


def _if_they_will_do(pairs: Iterable[tuple[str, str]]) -> dict[str, str] | None:
    """Give up at the first label that is too long, which spares spelling the others."""
    labels = {}
    for name, label in pairs:
        if len(label) > _LONGEST:
            return None
        labels[name] = label
    return labels if len(set(labels.values())) == len(labels) else None


def _telling_paths(trees: list["_Tree"], paths: set[Path]) -> dict[int, list[Path]]:
    """Split the trees again and again by the atom that parts most, until each stands alone."""
    needed: dict[int, list[Path]] = {id(tree): [] for tree in trees}
    by_functor = defaultdict(list)
    for tree in trees:
        by_functor[tree.only([])].append(tree)
    pending = list(by_functor.values())
    while pending:
        group = pending.pop()
        if len(group) < 2:
            continue
        best = _most_telling(group[:_SAMPLE], paths)
        parts = defaultdict(list)
        for tree in group:
            parts[tree.atoms.get(best)].append(tree)
        if len(parts) > 1:
            is_by_scope = len({atom and _bare(atom) for atom in parts}) < len(parts)
            for tree in group:
                needed[id(tree)].append(best)
                tree.keeps_scopes |= is_by_scope
            pending += parts.values()
    return needed


def _most_telling(trees: list["_Tree"], paths: set[Path]) -> Path:
    present = list(paths & set().union(*(tree.atoms for tree in trees[:20])))
    columns = zip(*(map(tree.atoms.get, present) for tree in trees))
    worths = (
        (-len({atom and _bare(atom) for atom in atoms}), -len(atoms), len(path), path)
        for path, atoms in zip(present, map(set, columns))
        if len(atoms) > 1
    )
    # The sample may be all alike where the rest is not.
    return min(worths, default=(min(present, key=lambda path: (len(path), path), default=()),))[-1]


class _Tree:
    def __init__(self, name: str) -> None:
        self._pieces = _MARKS.split(name.replace(_ANONYMOUS, ""))
        self.keeps_scopes = False
        self.atoms: dict[Path, str] = {}
        self._outside: list[tuple[str, str, int]] = []
        """For each outermost bracket: the text before it, the bracket, and its arguments."""
        path, text = [0], ""
        for piece, mark in zip(self._pieces[::2], [*self._pieces[1::2], ""]):
            text += piece
            if len(mark) > 1 or (mark in ",>)]" and mark and len(path) == 1):
                text += mark
                continue
            if len(path) == 1:
                self._outside.append((text, mark, 1))
            elif text.strip():
                self.atoms[tuple(path)] = text.strip()
            text = ""
            if mark == ",":
                path[-2:] = path[-2] + 1, 0
                if len(path) == 3:
                    self._outside[-1] = (*self._outside[-1][:2], path[1] + 1)
            elif mark in ("<", "(", "["):
                path += 0, 0
            elif mark:
                del path[-2:]
                path[-1] += 1

    def whole(self) -> str:
        """Spell it in full, but for the namespaces of its arguments."""
        return self._pieces[0] + _SCOPE.sub("", "".join(self._pieces[1:]))

    def only(self, paths: Iterable[Path]) -> str:
        """Spell it with these atoms and the user's functor, and elide the rest."""
        kept = sorted({*self._functor, *(path for path in paths if path in self.atoms)})
        words = {
            argument: " ".join(self._spelled(path) for path in own)
            for argument, own in groupby(kept, key=lambda path: path[:2])
        }
        label = ""
        for number, (text, opening, length) in enumerate(self._outside):
            arguments = (words.get((number, index), ELLIPSIS) for index in range(length))
            shown = [
                w for word, run in groupby(arguments) for w in ([word] if word == ELLIPSIS else run)
            ]
            closing = {"<": ">", "(": ")", "[": "]"}.get(opening)
            label += f"{text}{opening}{', '.join(shown)}{closing}" if closing else text
        return label

    def _spelled(self, path: Path) -> str:
        return self.atoms[path].replace("'", "") if self.keeps_scopes else _bare(self.atoms[path])

    @cached_property
    def _functor(self) -> list[Path]:
        """Find the function that a lambda stands in, or the user's type in a library's launcher."""
        for path, atom in self.atoms.items():
            if _LAMBDA.match(atom):
                around = ((*path[:-1], before) for before in range(path[-1] - 1, -1, -1))
                named = (one for one in around if self.atoms.get(one, "::")[:2] != "::")
                function = next(named, None)
                if function and not is_of_library(self.atoms[function]):
                    return [function]
        if not is_of_library(self._outside[0][0]):
            return []
        own = [path for path, atom in self.atoms.items() if _is_users(atom)]
        return own[:1] or [path for path, atom in self.atoms.items() if _FUNCTOR.search(atom)][:1]


@lru_cache(maxsize=1 << 14)
def _is_users(atom: str) -> bool:
    return not (is_of_library(atom) or atom.startswith("::") or _BUILT_IN.fullmatch(atom))


@lru_cache(maxsize=1 << 14)
def _bare(atom: str) -> str:
    return _SCOPE.sub("", atom).replace("'", "")
