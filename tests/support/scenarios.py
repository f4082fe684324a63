"""These scenarios pair budgets with their verdicts. The build, `check` and Python run them all."""

from typing import NamedTuple

from support import ROOT

MANIFESTS = ROOT / "tests/release/0.1.0"
BUDGET = "[[tool.cudabloat.budget]]\n"


class Scenario(NamedTuple):
    toml: str
    status: int
    says: str = ""


def manifest(name):
    """Return a stored manifest of the sample kernels. It needs no binary and no compiler."""
    return MANIFESTS / f"{name}.cudabloat.json"


def met(budget, says="met"):
    return Scenario(BUDGET + budget, 0, says)


def skipped(budget, says="budget skipped"):
    """Put a skipped budget beside one that is met, as a check must judge something."""
    return met(f'{budget}\n{BUDGET}max.file_size = "9 MB"', says)


def broken(budget, says=""):
    return Scenario(BUDGET + budget, 1, says)


def untold(budget, says):
    return Scenario(BUDGET + budget, 2, says)


def misplaced(header):
    return Scenario(f"{header}\nmax = {{ spills = 0 }}", 2, "the table is [tool.cudabloat]")


NO_KERNEL, NO_SPILLS = "matches no kernels", "\nmax.spills = 0"

GROUPS = [
    broken('each = ["namespace"]' + NO_SPILLS, "(no namespace)"),
    broken('each = ["namespace", "arch"]' + NO_SPILLS),
    broken('each = ["member"]' + NO_SPILLS, "(no member)"),
    broken('each = ["member"]\nmax.file_size = 1'),
    met('each = ["namespace"]\nmax.file_size = "300 kB"'),
    met('each = ["arch"]\nwhere.arch = "sm_90"\nmin.kernels = 1'),
]
EVIDENCE = [
    untold('except.kernel = "*"' + NO_SPILLS, NO_KERNEL),
    untold('except.kernel = "*"\nmax.code_size = 0', NO_KERNEL),
    untold('except.kernel = "*"\ngrowth.spills = 0', NO_KERNEL),
    untold('except.kernel = "*"\ngpus = ["sm_90"]', NO_KERNEL),
    untold('except.kind = "*"\nmax.file_size = 0', "matches no bytes"),
    untold('where.kind = "host"' + NO_SPILLS, NO_KERNEL),
    untold('where.kind = "host"\nmax.device_size = 0', "matches no bytes"),
    untold('where.part = "metadata"\nforbid = ["DFMA"]', NO_KERNEL),
    untold('where = { kind = "ptx", arch = "sm_90" }\nmax.file_size = 0', "matches no bytes"),
    untold('where.kernel = "* -> crowded*"\nmax.registers = 1', NO_KERNEL),
    untold('where.kind = "host"\nmax = { file_size = "9 MB", stack = 0 }', "check stack"),
    untold('where.part = "debug"\nmax.code_size = 0', NO_KERNEL),
    untold('where.part = "code"\nmax.debug_size = 0', "matches no bytes"),
    untold('where.kernel = "plain"\nmax.launch_bounds = 1', NO_KERNEL),
    met('optional = true\nexcept.kernel = "*"' + NO_SPILLS, "matched nothing"),
    met('where.kind = "lto"\nmax.file_size = 0'),
    met('where.part = "debug"\nmax.debug_size = 0'),
    met('where.kind = "ptx"\nexcept.arch = "compute_90"\nmax.file_size = 0'),
    met('except.kernel = "*"\nmax.file_size = "9 MB"'),
    broken('where.kernel = "* -> crowded*"' + NO_SPILLS),
]
ARCHITECTURES = [
    broken('where.arch = "sm_86"\nmin.kernels = 1', "use the key gpus"),
    untold('where.arch = "sm_86"\ngpus = ["sm_86"]', NO_KERNEL),
    skipped(
        'where.arch = "sm_86"\nrequire = ["HMMA"]\nmin.registers = 1', "there is no code for sm_86"
    ),
]
CONDITIONS = [
    *(
        broken(f'when.cuda = "{versions}"' + NO_SPILLS)
        for versions in (">=12", ">= 12.6, <14", "<=13.5", "!=12.8", "13", "13.*", ">=13.5.1")
    ),
    untold('when.cuda = "<13"' + NO_SPILLS, "could not tell spills: it is for cuda <13"),
    untold('when.cuda = ">=14,<15"' + NO_SPILLS, "could not tell spills"),
    untold('when.archs = ["sm_80"]\nforbid = "DFMA"', "could not tell DFMA: it is for archs"),
    # A bound from the other side, or on another metric, does not stand in for it.
    untold(f'when.cuda = "12"{NO_SPILLS}\n{BUDGET}min.spills = 0\nmax.stack = 9999', "tell spills"),
    met(f'when.cuda = "12"{NO_SPILLS}\n{BUDGET}when.cuda = "13"\nmax.spills = 9999'),
    untold(
        f'when.cuda = "12"{NO_SPILLS}\n{BUDGET}where.kernel = "plain"{NO_SPILLS}', "tell spills"
    ),
    met(f'when.cuda = "12"{NO_SPILLS}\n{BUDGET}where.kind = "sass"\nmax.spills = 9999'),
    met('when.cuda = "<13"\noptional = true' + NO_SPILLS, "budget skipped"),
    skipped('when.cuda = ">13"' + NO_SPILLS),
    skipped('when = { cuda = ">=14", archs = "sm_130" }' + NO_SPILLS),
    skipped('when = { archs = "sm_80", config = "Debug" }' + NO_SPILLS),
    *(
        untold(f'when.cuda = "{versions}"' + NO_SPILLS, "no CUDA version can match")
        for versions in ("13.x", "130", "=>12", ">=13,<12", "cuda-13")
    ),
    untold('when.config = "Relase"' + NO_SPILLS, "did you mean 'Release'?"),
    skipped('when.config = "Debgu"' + NO_SPILLS, "did you mean 'Debug'?"),
    skipped('when.config = "ReleaseLTO"' + NO_SPILLS),
]
INLINE = """\
[tool.cudabloat]
budget = [
  {{ where.kernel = "plain", max = {{ spills = 0 }} }}, {newline}{{ {other}, max.spills = 0 }},
]"""
DECLARATIONS = [
    Scenario(INLINE.format(newline="", other='where.kernel = "plane"'), 2, "matches nothing"),
    Scenario(INLINE.format(newline="\n", other='where.kernel = "plane"'), 2, ".toml:4: error"),
    Scenario(INLINE.format(newline="", other='where.kernel = "x", optional = true'), 0, "met"),
    *map(
        misplaced,
        (
            "[[tools.cudabloat.budget]]",
            "[[tool.cudabloat-budget]]",
            "[[tool.CudaBloat.budget]]",
            "[[tool.scikit-build.cudabloat.budget]]",
            "[[budget]]",
        ),
    ),
    Scenario(
        f'[project.optional-dependencies]\ncudabloat = ["a"]\n[tool.uv.sources]\n'
        f'cudabloat = {{ path = "x" }}\n[tool.ads.budget]\nmax = 5\n{BUDGET}max.stack = "1 MB"',
        0,
        "1 budget met",
    ),
]
MODES = [
    Scenario(f'[tool.cudabloat]\nmode = "warn"\n{BUDGET}{budget}', status, says)
    for budget, status, says in (
        ('where.kernel = "plane"' + NO_SPILLS, 0, "warning: "),
        ('where.kind = "host"' + NO_SPILLS, 0, "warning: "),
        (
            'target = "gone"' + NO_SPILLS,
            0,
            "warning: this budget guards nothing: the target 'gone' matches nothing",
        ),
        ("max.spils = 0", 2, "did you mean 'spills'?"),
    )
]
INSTRUCTIONS = [
    untold(f'{key} = ["{pattern}"]', says)
    for key, pattern, says in (
        ("forbid", "DFAM", "did you mean 'DFMA'?"),
        ("forbid", "LDG.E.182", "did you mean 'LDG.E.128'?"),
        ("forbid", "LDG.128.E", "did you mean 'LDG.E.128'?"),
        ("forbid", "DFMA DADD", "did you mean 'DFMA|DADD'?"),
        ("forbid", "STL *", "did you mean 'STL"),
        ("require", "LDG.!CONSTNAT", "did you mean 'LDG.!CONSTANT'?"),
    )
]

SCENARIOS = {
    "groups": ("library", GROUPS + ARCHITECTURES),
    "evidence": ("library", EVIDENCE),
    "conditions": ("library", CONDITIONS),
    "declarations": ("library", DECLARATIONS + MODES + INSTRUCTIONS),
    "stripped": (
        "stripped",
        [
            broken('each = ["source"]' + NO_SPILLS, "(no source)"),
            broken('each = ["source"]\nmax.code_size = 5000', "(no source)"),
        ],
    ),
    "mixed_lto": (
        "mixed_lto",
        [
            untold("max.spills = 0", "LTO-IR has no SASS"),
            untold('where.kernel = "*advance*"' + NO_SPILLS, "LTO-IR has no SASS"),
            untold('each = "kernel"\nmax.file_size = "1 MB"', "LTO-IR has no SASS"),
            untold('gpus = ["sm_90"]', "LTO-IR has no SASS"),
            met('except.kind = "lto"' + NO_SPILLS),
            met('where.kind = "sass"' + NO_SPILLS),
            met('max.device_size = "1 MB"'),
        ],
    ),
}
"""For each theme, the binary that it is about, and its scenarios."""
