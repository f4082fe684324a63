"""Makes verbs.md from the parsers of the command line."""

import argparse

from cudabloat.cli import VERBS, verb_parser
from reference_pages.markdown import table

HEAD = """\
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


def page():
    return "\n".join([HEAD, *map(verb_section, VERBS)])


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
