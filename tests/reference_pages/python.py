"""Makes python.md from the signatures and docstrings of the public names."""

import ast
import inspect
import re
import textwrap
from collections import Counter
from itertools import pairwise

import cudabloat
from reference_pages.markdown import anchor, table

WIDTH = 100
# In a public class, this comment ends the members that users may rely on.
INTERNAL = "# What follows is for the rest of the package"

HEAD = """\
<!-- `./dev generate` writes this page from the docstrings. The tests run its examples. -->

# Python

The examples follow `import cudabloat` and `from pathlib import Path`, and read files that were
built from [tests/kernels](../../tests/kernels). An input is a path, the bytes of a file, or a
`Library`. Other pages list the [metrics and dimensions](metrics.md), and explain
[listings and patterns](sass.md) and [traces and profiles](gpu.md).
"""

# Each task lists its names in the order of the page: a function, and then what it returns.
TASKS = {
    "Open and query": "load Library Node",
    "Kernels and their code": """
        Kernel Cubin Arch
        sass.parse sass.parse_all sass.Listing sass.Block sass.Edge sass.Loop
        sass.Instruction sass.Control sass.SourceLine
        sass.Operand sass.Register sass.Predicate sass.Immediate sass.Address sass.Constant
        sass.Reference sass.Keyword
    """,
    "Check budgets": "check CheckResult Verdict Problem",
    "Compare builds and runs": """
        diff Diff DiffRow ChangedAttribute ChangedModifiers NewOpcodes NewFinding
        RunDiff RunChange KernelRun FigureChange
    """,
    "Explain and lint": """
        explain Explanation ExplainedKernel Call SourceLine RegisterCap ExplainedLoop LoopLine
        KernelChange LineChange LoopChange HotFinding
        lint LintResult Finding Unlinted
    """,
    "Get advice": "advise Advice fit Plan Step GpuOutcome coverage Covered",
    "Read the history": "history History Record Move Commit",
    "SASS patterns": """
        sass.load sass.store sass.atomic sass.reduction sass.tensor_core sass.conversion
        sass.keeping sass.any_of sass.any_order sass.repeat sass.Match
    """,
    "On a GPU": """
        devices Device
        trace Trace Setup
        profile Profile Bounds
        hot_lines HotKernel HotLine Activity
        bench Bench BenchRow Compiled
        unused Unused UnusedKernel
    """,
    "Errors": "CudaBloatError InputError ConfigError QueryError ToolError NotMeasured",
}


def page():
    exports = public_names()
    tasks = {task: names.split() for task, names in TASKS.items()}
    listed = Counter(name for names in tasks.values() for name in names)
    misfiled = sorted(name for name in {*exports, *listed} if listed[name] != (name in exports))
    assert not misfiled, f"TASKS must list each public name once, and no other: {misfiled}"

    parts = [HEAD, contents(tasks, exports)]
    for task, names in tasks.items():
        parts += [f"## {task}\n", *(section(name, exports[name]) for name in names)]
    return "\n".join(parts)


def public_names():
    """Map the name of each public function and class, as in `sass.parse`, to its value."""
    return {
        f"{prefix}{name}": getattr(module, name)
        for prefix, module in (("", cudabloat), ("sass.", cudabloat.sass))
        for name in module.__all__
        if not inspect.ismodule(getattr(module, name))
    }


def contents(tasks, exports):
    """Return a table of the tasks, each with its first name and its functions."""
    rows = []
    for task, (first, *rest) in tasks.items():
        names = [first, *(name for name in rest if inspect.isfunction(exports[name]))]
        links = (f"[`{name}`](#{anchor(name)})" for name in names)
        rows.append((f"[{task}](#{anchor(task)})", ", ".join(links)))
    return table(("Task", "Start with"), rows)


def section(name, export):
    is_class = inspect.isclass(export)
    text = class_text(export) if is_class else function_text(definition_of(export)[0])
    return f"### `{name}`\n\n{text}"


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
    """Drop the quotes and the package from annotations that name a type before it is loaded."""
    return re.sub(r"(: |-> )'([^']*)'", r"\1\2", code).replace("cudabloat.", "")


def prose(node):
    """Return a docstring as Markdown, with its example in a code block."""
    text, prompt, example = (ast.get_docstring(node) or "").partition(">>> ")
    assert text, f"{node.name} is public, and needs a docstring"
    parts = [f"{text.strip()}\n"]
    if prompt:
        parts.append(f"```pycon\n{prompt}{example}\n```\n")
    return "\n".join(parts)


def class_text(cls):
    node, _ = definition_of(cls)
    parts = [prose(node)]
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
