"""`when`: the builds that a budget is for."""

import operator
import re
from collections.abc import Iterator, Mapping
from typing import Protocol

from cudabloat.errors import ConfigError, nearest, unknown_name
from cudabloat.model import Artifact
from cudabloat.patterns import Pattern

CONDITIONS = {
    "config": "the build's configuration, such as `Release`",
    "cuda": "the toolkit's version, such as `13`, `13.0` or `>=12.6,<13`",
}

Facts = Mapping[str, str | None]
"""For each condition, what is so of a build. None is unknown."""

_USUAL_CONFIGS = ("Debug", "Release", "RelWithDebInfo", "MinSizeRel")
_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_VERSION = r"[0-9]{1,4}(?:\.[0-9]{1,4}){0,2}"
_COMPARISON = re.compile(rf"\s*({'|'.join(_OPERATORS)})?\s*({_VERSION})\s*")
_MAJORS, _MINORS, _PATCHES = range(7, 30), range(20), range(400)

_Version = tuple[int, ...]


class Condition(Protocol):
    text: str

    def matches(self, fact: str, /) -> bool: ...


def parse_condition(name: str, text: str) -> Condition:
    _check_name(name)
    return _CudaVersions(text) if name == "cuda" else Pattern(text, ignore_case=True)


def told_facts(when: Mapping[str, str]) -> dict[str, str]:
    """Check what the user says of a build."""
    if not isinstance(when, Mapping):
        raise TypeError(f"when takes a mapping, such as {{'config': 'Release'}}, not {when!r}")
    told = {name: str(value) for name, value in when.items()}
    for name in told:
        _check_name(name)
    if "cuda" in told and not re.fullmatch(_VERSION, told["cuda"]):
        raise ConfigError(f"'{told['cuda']}' is not a CUDA version, such as 13.0 or 13.0.88")
    return told


def facts_of(artifact: Artifact, told: Mapping[str, str]) -> Facts:
    """Return what the artifact records of its build, with what the user has `told`."""
    build, toolkits = artifact.build, artifact.toolkits
    cuda = toolkits[-1] if toolkits else None
    recorded = {"config": build.config, "cuda": build.cuda or cuda} if build else {"cuda": cuda}
    return {**dict.fromkeys(CONDITIONS), **recorded, **told}


def misspelt_config(text: str, actual: str) -> str | None:
    """Return the configuration that `text` seems to mean, if it names none that is known.

    A name that extends a known one, as ReleaseLTO does, is taken to be the project's own.
    """
    known = (*_USUAL_CONFIGS, actual) if actual else _USUAL_CONFIGS
    if text.startswith("re:") or Pattern(text, ignore_case=True).matches_any(known):
        return None
    found = nearest(text.strip("*"), known, likeness=0.75)
    if not found or found.lower() in text.lower():
        return None
    return found


def _check_name(name: str) -> None:
    if name not in CONDITIONS:
        raise ConfigError(unknown_name("condition", name, CONDITIONS))


class _CudaVersions:
    """Comparisons such as `>=12.6,<13`, or a pattern. Only the parts that are written count."""

    def __init__(self, text: str) -> None:
        self.text = text
        found = [_COMPARISON.fullmatch(part) for part in text.split(",")]
        self._comparisons = [(_OPERATORS[m[1] or "=="], _numbers(m[2])) for m in found if m]
        self._pattern = None if all(found) else Pattern(text)
        if not any(map(self._holds, self._conceivable())):
            raise ConfigError(
                f"no CUDA version can match '{text}'; write 13, 13.0, 13.0.88, 13.* or >=12.6,<13"
            )

    def matches(self, fact: str) -> bool:
        """A binary records 13.0 for any 13.0.x. In such doubt, the budget applies."""
        known = _numbers(fact)
        minors, patches = known[1:2] or _MINORS, known[2:3] or _PATCHES
        return any(self._holds((*known[:1], minor, patch)) for minor in minors for patch in patches)

    def _holds(self, version: _Version) -> bool:
        if self._pattern:
            spellings = (".".join(map(str, version[:length])) for length in (1, 2, 3))
            return self._pattern.matches_any(spellings)
        return all(compare(version[: len(bound)], bound) for compare, bound in self._comparisons)

    def _conceivable(self) -> Iterator[_Version]:
        """Past and future versions, the likeliest first."""
        for patch in sorted(_PATCHES, key=lambda patch: str(patch) not in self.text):
            yield from ((major, minor, patch) for major in _MAJORS for minor in _MINORS)


def _numbers(version: str) -> _Version:
    return tuple(map(int, re.findall(r"[0-9]{1,9}", version)))
