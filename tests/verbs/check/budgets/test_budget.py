"""Budgets, through `cudabloat check`."""

import pytest
import tomli

from support import released, samples
from support.cli import cudabloat, output, table
from support.toolchain import KERNELS, compiled, gencode

HEADER = "[[tool.cudabloat.budget]]\n"


@pytest.fixture
def check(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(budget, *arguments, inputs=(library,), before=""):
        (tmp_path / "pyproject.toml").write_bytes(f"{before}{HEADER}{budget}".encode())
        return cudabloat("check", *inputs, *arguments)

    return run


def test_a_pass_is_one_line(check):
    status, out, err = check('max = { file_size = "1.5 MB", registers = 64 }')
    assert (status, err) == (0, "")
    assert out.startswith("cudabloat: libkernels.so: ")
    assert out.endswith("13 kernels for sm_80 sm_90 compute_90, 1 budget met\n")


def test_a_failure_names_the_place_the_excess_and_the_kernels(check, library):
    budget = 'where = { arch = "sm_90" }\nmax = { spills = 100 }\nreason = "Too slow"'
    status, _, err = check(budget, before="[project]\nname = 'solver'\n\n")
    spills = table(library, by="kernel", show="spills", arch="sm_90")
    worst = spills["spilling"]
    first, *contributors, cap = err.splitlines()
    assert status == 1
    assert "leaves 64 registers" in cap
    assert first == (
        f"pyproject.toml:4: error: libkernels.so: spills {worst:,} B is over the budget of 100 B "
        f"by {worst - 100:,} B (Too slow)"
    )
    assert contributors[0].split() == ["spilling", "sm_90", "resources.cu", f"{worst:,}", "B"]
    assert len(contributors) == sum((n or 0) > 100 for n in spills.values())


def test_exactly_at_the_bound_and_one_byte_over(check, library):
    size = library.stat().st_size
    assert check(f"max = {{ file_size = {size} }}\nmin = {{ file_size = {size} }}").status == 0
    status, _, err = check(f"max = {{ file_size = {size - 1} }}")
    assert status == 1
    assert f"file_size {size:,} B is over the budget of {size - 1:,} B by 1 B" in err
    status, _, err = check(f"min = {{ file_size = {size + 1} }}")
    assert status == 1
    assert "under the minimum" in err


@pytest.mark.parametrize(
    ("amount", "size"),
    [
        ('"1.5 MB"', 1_500_000),
        ('"1.5mb"', 1_500_000),
        ('"1.5 MiB"', 1_572_864),
        ('"1_500_000"', 1_500_000),
        ("1500000", 1_500_000),
        ('"1500 KB"', 1_500_000),
        ('"0.001gib"', 1_073_741),
    ],
)
def test_amounts(amount, size, check, tmp_path):
    path = tmp_path / "padded.cubin"
    for extra, status in ((0, 0), (1, 1)):
        path.write_bytes(samples.cubin().read_bytes().ljust(size + extra, b"\0"))
        assert check(f"max = {{ file_size = {amount} }}", inputs=[path]).status == status


def test_spellings_of_the_file_do_not_matter(check, tmp_path, library):
    clean = check("max = { file_size = 1 }", before="\n\n")
    assert clean.err.startswith("pyproject.toml:3: error")
    assert check("max = { file-size = 1 }", before="\n\n") == clean
    assert check("[tool.cudabloat.budget.max]\nfile_size = 1", before="\n\n") == clean
    text = f"\n\n{HEADER}max = {{ file_size = 1 }}\n".replace("\n", "\r\n")
    (tmp_path / "pyproject.toml").write_bytes(text.encode("utf-8-sig"))
    assert cudabloat("check", library) == clean


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ('max = { file_size = "1,5 MB" }', "'1,5 MB' has a comma"),
        ('max = { file_size = "5 M" }', "unknown unit"),
        ("max = { file_size = -1 }", "is not a size"),
        ("max = { file_size = true }", "is not a size"),
        ('max = { registers = "1 kB" }', "this metric is a count"),
        ("max = { filesize = 1 }", "did you mean 'file_size'?"),
        ("maks = { file_size = 1 }", "unknown key 'maks'"),
        ("file_size = 1", "belongs in a bound"),
        ("max = {}", "bounds nothing"),
        ("max = 1", "expected a table"),
        ("max = { spills = 0", "invalid TOML"),
        ('forbid = ["HGMAA"]', "did you mean 'HGMMA'?"),
        ('require = ["LDG..E"]', "not an instruction pattern"),
        ('max = { "op.LDG..E" = 1 }', "is not an opcode"),
        ('target = "libkernel.so"\nmax = { stack = 1 }', "did you mean 'libkernels.so'?"),
        ('where = { kernel = "*spiling*" }\nmax = { stack = 1 }', "did you mean 'spilling'?"),
        ('where = { kernel = ["plain", "gone"] }\nmax = { stack = 1 }', "'gone' matches nothing"),
        ('where = { kernal = "a" }\nmax = { stack = 1 }', "did you mean 'kernel'?"),
        ('where = { kind = "sas" }\nmax = { stack = 1 }', "did you mean 'sass'?"),
        ('where = { arch = "90" }\nmax = { stack = 1 }', "no architecture can match '90'"),
        (
            'where = { kernel = "plain" }\nexcept = { kernel = "*" }\nmax = { stack = 1 }',
            "matches no",
        ),
        ('when = { confg = "Release" }\nmax = { stack = 1 }', "did you mean 'config'?"),
        ('each = "kernels"\nmax = { stack = 1 }', "did you mean 'kernel'?"),
    ],
)
def test_a_gate_that_cannot_fire_is_an_error(budget, message, check):
    status, _, err = check(budget)
    (line,) = err.splitlines()
    assert status == 2, line
    assert line.startswith("pyproject.toml:"), line
    assert message in line, line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[tool.cudabloat.budgets]]\nmax = { stack = 1 }", "did you mean 'budget'?"),
        ("[tool.cudabloat.budget]\nmax = { stack = 1 }", "starts with [[tool.cudabloat.budget]]"),
        ("[[tool.cuda-bloat.budget]]\nmax = { stack = 1 }", "the table is [tool.cudabloat]"),
        ("[tool.cudabloat]\nmode = 'warning'", "did you mean 'warn'?"),
        ("[project]", "there is no budget"),
    ],
)
def test_a_misplaced_table_is_an_error(text, message, library, tmp_path):
    (tmp_path / "a.toml").write_text(text)
    status, _, err = cudabloat("check", library, "--config", tmp_path / "a.toml")
    assert status == 2, err
    assert message in err, err


@pytest.mark.parametrize("selection", ['target = "other"', 'where = { kernel = "gone" }'])
def test_optional_allows_matching_nothing(selection, check):
    assert check(f"{selection}\noptional = true\nmax = {{ file_size = 1 }}").status == 0


def test_an_architecture_that_is_not_built_is_skipped_with_a_note(check):
    budget = 'where = { arch = "sm_100*" }\nmax = { registers = 1 }'
    status, _, err = check(f'{budget}\n[[tool.cudabloat.budget]]\nmax.stack = "1 MB"')
    assert status == 0
    assert (
        err
        == "pyproject.toml:1: note: libkernels.so: budget skipped: there is no code for sm_100*\n"
    )


def test_when(check):
    budget = (
        'when = { config = "Release", cuda = "13.*" }\nmax = { file_size = 1 }\noptional = true'
    )
    assert check(budget, "--when=config=release").status == 1
    for facts in (["--when=config=Debug"], ["--when=config=Release", "--when=cuda=12.9"]):
        status, _, err = check(budget, *facts)
        assert status == 0
        assert "note: libkernels.so: budget skipped" in err
    status, _, err = check(budget)
    assert status == 2
    assert "pass --when config=" in err


def test_except_and_each(check, library):
    assert check('except = { template = "*spilling*" }\nmax = { spills = 0 }').status == 0
    largest = max(table(library, by="kernel,arch", show="code_size").values())
    each = 'each = ["kernel", "arch"]\n'
    assert check(f"{each}max = {{ code_size = {largest} }}").status == 0
    assert check(f"max = {{ code_size = {largest} }}").status == 1
    status, _, err = check(f"{each}max = {{ code_size = {largest - 1} }}")
    assert status == 1
    assert "spilling  sm_90" in err


def test_require_holds_in_every_kernel_and_forbid_in_none(check):
    assert (
        check('where = { kernel = "*doubles" }\nrequire = ["DFMA"]\nforbid = ["HMMA"]').status == 0
    )
    status, _, err = check('where = { kernel = "spilling*" }\nrequire = ["DFMA"]')
    assert status == 1
    assert "DFMA is required, but missing from 1 kernel" in err
    assert "spilling_doubles" not in err
    status, _, err = check('forbid = ["DFMA"]')
    assert status == 1
    assert "spilling_doubles" in err
    assert "divides" in err
    assert check("max = { op.DFMA = 0 }").status == check('max = { "op.DFMA" = 0 }').status == 1


def test_every_budget_applies(check):
    status, _, err = check(
        f'max = {{ stack = 1 }}\n{HEADER}max = {{ stack = "1 MB" }}\n{HEADER}max = {{ shared = 1 }}'
    )
    assert status == 1
    assert [line.split(": ")[0] for line in err.splitlines() if "error" in line] == [
        "pyproject.toml:1",
        "pyproject.toml:5",
    ]


def test_modes(check):
    over = "max = { spills = 0 }"
    status, _, err = check(over, before="[tool.cudabloat]\nmode = 'warn'\n")
    assert status == 0
    assert ": warning: " in err
    assert check(over, "--mode=error", before="[tool.cudabloat]\nmode = 'warn'\n").status == 1
    assert check(over, "--mode=off") == (
        0,
        "",
        "cudabloat: note: the mode is off, so no budget was checked\n",
    )


@pytest.mark.download
@pytest.mark.parametrize(
    ("path", "budget", "cause"),
    [
        (lambda: released.library("nvjpeg11.so"), 'forbid = ["HGMMA"]', "older than sm_70"),
        (
            lambda: released.library("bnb118.so"),
            'max = { spills = "1 MB" }',
            "does not mark spills",
        ),
        (
            lambda: compiled("lto.o", "-dc", *gencode("lto_90"), KERNELS / "first.cu"),
            "max = { registers = 255 }",
            "LTO-IR has no SASS",
        ),
        (
            lambda: compiled("one.o", "-c", *gencode("compute_100a"), KERNELS / "first.cu"),
            "max = { spills = 0 }",
            "has only PTX",
        ),
    ],
)
def test_unknown_is_never_a_pass(path, budget, cause, check):
    status, _, err = check(budget, inputs=[path()])
    assert status == 2, err
    assert "could not tell" in err, err
    assert cause in err, err


def test_a_pattern_need_match_in_only_one_input(check):
    inputs = [samples.object_file("first"), samples.object_file("resources")]
    assert check('where = { kernel = "plain" }\nmax = { spills = 0 }', inputs=inputs).status == 0
    assert check('where = { kernel = "gone" }\nmax = { spills = 0 }', inputs=inputs).status == 2


def test_a_binary_can_be_checked_as_a_target(check):
    assert check('target = "kernels"\nmax = { spills = 0 }', "--target=kernels").status == 1
    two = f'target = "Kernels"\nmax.spills = 0\n{HEADER}max.stack = "1 MB"'
    status, _, err = check(two, "--target=kernels")
    assert status == 0
    assert "skipped: it is for the target Kernels" in err


@pytest.mark.download
def test_a_budget_guards_the_size_of_a_wheel(check):
    wheel = released.wheel("nvjpeg13.so")
    for slack, status in ((0, 0), (-1, 1)):
        budget = f'target = "*.whl"\nmax = {{ file_size = {wheel.stat().st_size + slack} }}'
        assert check(budget, inputs=[wheel]).status == status


@pytest.mark.download
@pytest.mark.parametrize("name", [None, "bnb118.so"])
def test_suggested_budgets_pass_with_headroom(name, library, tmp_path):
    path = released.library(name) if name else library
    text = output("check", path, "--suggest", "--headroom=20%")
    (tmp_path / "a.toml").write_text(text)
    assert cudabloat("check", path, "--config", tmp_path / "a.toml").status == 0
    amount, unit = tomli.loads(text)["tool"]["cudabloat"]["budget"][0]["max"]["file_size"].split()
    assert 1.2 <= float(amount) * 1024 ** (1 + (unit == "MiB")) / path.stat().st_size < 1.22


def test_require_sees_kernels_whose_source_is_unknown(check):
    status, _, err = check('require = ["HGMMA"]', inputs=[samples.cubin()])
    assert status == 1
    assert "HGMMA is required" in err
    assert check('require = ["EXIT"]', inputs=[samples.cubin()]).status == 0
