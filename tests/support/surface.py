"""These helpers list the names and options that a user can see, for the pins in tests/release."""

import dis
import inspect
import re
import typing
from functools import cached_property, partial

import cudabloat
from support import ROOT
from support.cli import output

# These take internal records, and only the package makes them.
_WITHOUT_CONSTRUCTOR = ("Library", "Kernel")


def python_names():
    """Return each name that the manual shows, with its parameters if it has any.

    A class that is not exported goes by one way to it, such as `Kernel.resources`.
    """
    exported = {name: getattr(cudabloat, name) for name in cudabloat.__all__}
    exported |= {f"sass.{name}": getattr(cudabloat.sass, name) for name in cudabloat.sass.__all__}
    classes = [(name, value) for name, value in exported.items() if inspect.isclass(value)]
    names = list(exported)
    for path, owner in classes:
        for attribute in filter(partial(is_in_manual, path), attributes(owner)):
            names.append(f"{path}.{attribute}")
            result = _class_behind(owner, attribute)
            if result and result not in dict(classes).values():
                classes.append((f"{path}.{attribute}", result))
    return {name: parameters(name) for name in sorted(names)}


def is_in_manual(path, attribute):
    """Tell whether the manual shows an attribute: in its class's section, if that has one."""
    reference = (ROOT / "docs/reference/python.md").read_text()
    section = reference.partition(f"\n### `{path}`\n")[2].partition("\n#")[0]
    text = section or "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    return attribute.startswith("__") or bool(re.search(rf"[`.]{attribute}\b", text))


def base_classes():
    """List each exported class with the exported bases that `except` and `isinstance` see."""
    classes = {
        f"{prefix}{name}": getattr(module, name)
        for prefix, module in (("", cudabloat), ("sass.", cudabloat.sass))
        for name in module.__all__
        if inspect.isclass(getattr(module, name))
    }
    return [
        f"{name}({base})"
        for name, child in classes.items()
        for base, parent in classes.items()
        if child is not parent and issubclass(child, parent)
    ]


def attributes(owner):
    names = set()
    for base in filter(_is_ours, owner.__mro__):
        names.update(vars(base), inspect.get_annotations(base))
        if inspect.isfunction(base.__init__):
            steps = dis.get_instructions(base.__init__)
            names.update(step.argval for step in steps if step.opname == "STORE_ATTR")
    protocols = {"__getitem__", "__iter__", "__len__", "__contains__", "__lt__", "__missing__"}
    return sorted(name for name in names if not name.startswith("_") or name in protocols)


def parameters(path):
    """Return each parameter's name, kind and default, or None if `path` is not callable."""
    first, *rest = path.removeprefix("sass.").split(".")
    module = cudabloat.sass if path.startswith("sass.") else cudabloat
    assert first in module.__all__, f"{path} is not exported"
    value = owner = getattr(module, first)
    for name in rest:
        assert owner and name in attributes(owner), f"{path} is gone"
        value, owner = getattr(owner, name, None), _class_behind(owner, name)
    if not callable(value) or path in _WITHOUT_CONSTRUCTOR:
        return None
    return [
        [parameter.name, parameter.kind.name.lower(), _shown(parameter.default)]
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]


def _shown(default):
    if default is inspect.Parameter.empty:
        return None
    return "a function" if callable(default) else repr(default)


def _is_ours(kind):
    return inspect.isclass(kind) and kind.__module__.partition(".")[0] == "cudabloat"


def _class_behind(owner, name):
    """Return the package's class that an attribute holds or a method returns, even in a list."""
    member = inspect.getattr_static(owner, name, None)
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, cached_property):
        member = member.func
    annotated, key = (member, "return") if inspect.isfunction(member) else (owner, name)
    try:
        hints = [typing.get_type_hints(annotated).get(key)]
    except (NameError, TypeError):  # Some annotations make sense to mypy alone.
        return None
    for hint in hints:
        if _is_ours(hint):
            return hint
        hints += typing.get_args(hint)
    return None


def verbs():
    return re.findall(r"^  ([a-z]+) ", output("--help"), re.MULTILINE)


def flags(*verb):
    """List a verb's options, as `--verbose`, `--top VALUE`, and `--format json` for a choice."""
    options = []
    for line in re.findall(r"^  (-\S+(?: \S+)*)", output(*verb, "--help"), re.MULTILINE):
        spellings = [spelling.partition(" ") for spelling in line.split(", ")]
        value = spellings[-1][2]
        for flag, _, _ in spellings:
            if value.startswith("{"):
                options += (f"{flag} {choice}" for choice in value.strip("{}").split(","))
            elif "..." in value:
                options += [f"{flag} VALUE", f"{flag} VALUE..."]
            else:
                options.append(f"{flag} VALUE" if value else flag)
    return options
