"""Writes the JSON schemas and the reference pages from the code. `./dev generate` runs it."""

import argparse
import ast
import inspect
import json
import re
import textwrap
from itertools import pairwise

import cudabloat
from cudabloat.base.schemas import SCHEMAS
from cudabloat.binary import manifest
from cudabloat.cli import VERBS, verb_parser
from cudabloat.verbs.check.budgets import budget, config
from cudabloat.verbs.check.view import document
from support import ROOT

WIDTH = 100
# In a public class, this comment ends the members that users may rely on.
INTERNAL = "# What follows is for the rest of the package"

VERBS_HEAD = """\
<!-- `./dev generate` writes this page from the command line's own help. -->

# Verbs

`report` is the default verb, so `cudabloat libkernels.so` is a report. An INPUT is any of the
[inputs](inputs.md). Results go to stdout, and progress, warnings and errors to stderr. The exit
status is 0 for fine, 1 for over budget, and 2 for could not tell.

Without `--format`, the suffix of `--output` picks the format: `.json`, `.csv`, `.md`, `.html`,
`.xml` for JUnit, or `.sarif`. A file is written whole or not at all.

Without a verb, `cudabloat --cmake-dir` prints the folder of the CMake module, and
`cudabloat --schema NAME` prints a JSON schema: `tool`, `check` or `manifest`.
"""
PYTHON_HEAD = """\
<!-- `./dev generate` writes this page from the docstrings. The tests run its examples. -->

# Python

The examples follow `import cudabloat` and `from pathlib import Path`, and read files that were
built from [tests/kernels](../../tests/kernels). An input is a path, the bytes of a file, or a
`Library`. [Reports](reports.md) lists the dimensions and metrics, [SASS](sass.md) explains listings
and patterns, and [On a GPU](gpu.md) explains traces and profiles.
"""


def generated():
    """Map each generated file to the text that it should have."""
    schemas = dict(zip(SCHEMAS, (config.schema(), document.schema(), manifest.schema())))
    return {
        **{
            ROOT / f"python/cudabloat/base/schemas/{name}.schema.json": json.dumps(schema, indent=1)
            + "\n"
            for name, schema in schemas.items()
        },
        ROOT / "docs/reference/verbs.md": "\n".join([VERBS_HEAD, *map(verb_section, VERBS)]),
        ROOT / "docs/reference/python.md": "\n".join([PYTHON_HEAD, *python_sections()]),
        ROOT / "docs/reference/budgets.md": with_key_tables(
            (ROOT / "docs/reference/budgets.md").read_text()
        ),
    }


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def with_key_tables(page):
    """Return the page on budgets with its tables of keys written anew."""
    for name, keys in (("settings", config.KEYS), ("budget", budget.KEYS)):
        rows = [(f"`{key.name}`", key.value.words, key.help) for key in keys]
        head, marker, rest = page.partition(f"<!-- `./dev generate` writes the {name} table. -->\n")
        assert marker, name
        rest = re.sub(r"\A\n(\|.*\n)*", "", rest)
        page = f"{head}{marker}\n{table(('Key', 'Value', 'Meaning'), rows)}{rest}"
    return page


def verb_section(name):
    """Return a verb's usage and the table of its arguments, from its parser."""
    parser, rows, usage = verb_parser(name), [], [f"cudabloat {name}"]
    for action in parser._actions:
        if action.dest in ("help", "version"):
            continue
        value = action.metavar or action.dest.upper()
        value = {0: "", "+": f"{value}...", "?": f"[{value}]"}.get(action.nargs, value)
        if action.choices:
            value = "|".join(action.choices)
        if not action.option_strings:
            usage.append(value)
        spelled = f"{', '.join(action.option_strings)} {value}".strip()
        rows.append((f"`{spelled}`", option_help(action)))
    usage.append("[options] [-- COMMAND]" if parser.epilog else "[options]")
    arguments = table(("Argument", "Meaning"), rows)
    return f"## {name}\n\n{parser.description}\n\n```\n{' '.join(usage)}\n```\n\n{arguments}"


def option_help(action: argparse.Action):
    return action.help.replace("%%", "%").replace("*", r"\*")


def python_sections():
    for module in (cudabloat, cudabloat.sass):
        exports = [getattr(module, name) for name in module.__all__]
        yield f"## `{module.__name__}`\n"
        for export in filter(inspect.isfunction, exports):
            yield f"### `{export.__name__}`\n\n{function_text(definition_of(export)[0])}"
        for export in filter(inspect.isclass, exports):
            yield class_section(export)


def definition_of(export):
    """Return the syntax tree and the source of a function or a class."""
    source = textwrap.dedent(inspect.getsource(export))
    return ast.parse(source).body[0], source


def function_text(node, owner=""):
    """Return a function's signature, its docstring and its example."""
    # No annotation or default here has a comma outside brackets.
    parameters = re.split(r", (?![^[]*\])", unquoted(ast.unparse(node.args)))
    parameters = [
        text.replace("=", " = ", 1) for text in parameters if text not in ("self", "cls", "")
    ]
    head, tail = f"{owner}{node.name}(", unquoted(f") -> {ast.unparse(node.returns)}")
    signature = head + ", ".join(parameters) + tail
    if len(signature) > WIDTH:
        signature = "\n".join([head, *(f"    {text}," for text in parameters), tail])
    return f"```\n{signature}\n```\n\n{prose(node)}"


def unquoted(code):
    """Drop the quotes around annotations that name a type ahead of its definition."""
    return re.sub(r"(: |-> )'([^']*)'", r"\1\2", code)


def prose(node):
    """Return a docstring as Markdown, with its example in a code block."""
    text, prompt, example = (ast.get_docstring(node) or "").partition(">>> ")
    assert text, f"{node.name} is public, and needs a docstring"
    parts = [f"{text.strip()}\n"]
    if prompt:
        parts.append(f"```pycon\n{prompt}{example}\n```\n")
    return "\n".join(parts)


def class_section(cls):
    node, _ = definition_of(cls)
    parts = [f"### `{cls.__name__}`\n", prose(node)]
    ours = [base for base in cls.__mro__ if base.__module__.startswith("cudabloat")]
    public = [base.__name__ for base in ours[1:] if is_exported(base)]
    if public:
        parts.append(f"It is a kind of `{public[0]}`.\n")
    members = [
        member
        for base in ours
        if base is cls or not is_exported(base)
        for member in public_members(base)
    ]
    attributes = {name: (kind, text) for name, kind, text in members if isinstance(kind, str)}
    if plain := [f"`{name}`" for name, (_, text) in attributes.items() if not text]:
        parts.append(textwrap.fill(f"It has {', '.join(plain)}.", WIDTH) + "\n")
    rows = [
        (f"`{name}`", f"`{unquoted(f': {kind}')[2:]}`", " ".join(text.split()))
        for name, (kind, text) in attributes.items()
        if text
    ]
    if rows:
        parts.append(table(("Attribute", "Type", "Meaning"), rows))
    methods = (kind for _, kind, _ in members if not isinstance(kind, str))
    parts += (function_text(method, f"{cls.__name__}.") for method in methods)
    return "\n".join(filter(None, parts))


def is_exported(cls):
    return cls.__name__ in (*cudabloat.__all__, *cudabloat.sass.__all__)


def public_members(cls):
    """Yield each member's name, its type or else its definition, and its docstring."""
    node, source = definition_of(cls)
    last_line = source.partition(INTERNAL)[0].count("\n") + 1
    statements = []
    for statement in node.body:
        if statement.lineno > last_line:
            break
        is_constructor = getattr(statement, "name", "") == "__init__"
        statements += statement.body if is_constructor else [statement]
    for statement, following in pairwise([*statements, None]):
        if isinstance(statement, ast.AnnAssign):
            name = ast.unparse(statement.target).removeprefix("self.")
            text = following.value.value if is_docstring(following) else ""
            is_field = isinstance(statement.target, ast.Name)
            if name[0] != "_" and "repr=False" not in ast.unparse(statement) and (is_field or text):
                yield name, ast.unparse(statement.annotation), text
        elif isinstance(statement, ast.FunctionDef) and statement.name[0] != "_":
            decorators = map(ast.unparse, statement.decorator_list)
            is_property = any("property" in name for name in decorators)
            kind = ast.unparse(statement.returns) if is_property else statement
            yield statement.name, kind, ast.get_docstring(statement) or ""


def is_docstring(statement):
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
