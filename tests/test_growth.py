"""Growth budgets and their baselines, through `cudabloat check`."""

from pathlib import Path

import pytest

from support import released, samples
from support.cli import cudabloat
from support.toolchain import KERNELS, compiled, source

pytestmark = pytest.mark.nvcc

BASELINE = Path("ci/baseline/kernels/Release,cuda-13.5")


def with_a_new_spill():
    """It is smaller than the old ones."""
    text = """
        #include "resources.cu"
        __global__ void __launch_bounds__(1024, 1) fresh(float* x) { keep_alive<float, 62>(x, *x); }
    """
    return compiled("more.cubin", "-cubin", "-arch=sm_90", f"-I{KERNELS}", source("more.cu", text))


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(budget, path, *options):
        settings = '[tool.cudabloat]\nbaseline = "ci/baseline"\n[[tool.cudabloat.budget]]\n'
        Path("pyproject.toml").write_text(settings + budget)
        return cudabloat("check", path, "--target=kernels", "--when=config=Release", *options)

    return run


def test_old_spills_stay_and_new_ones_are_forbidden(check):
    budget = "growth = { spills = 0 }"
    accepted = check(budget, samples.cubin(), "--accept")
    said = f"cudabloat: kernels: accepted as {BASELINE}\n    new: spills for sm_90\n"
    assert accepted == (0, said, "")
    assert check(budget, samples.cubin())[::2] == (0, "")

    status, _, err = check(budget, with_a_new_spill())
    message, contributor, remedy = err.splitlines()
    assert status == 1
    assert message.startswith("pyproject.toml:3: error: kernels: spills grew from 0 B to ")
    assert contributor.startswith("    fresh  sm_90  0 B -> ")
    assert remedy.endswith("--target=kernels --when=config=Release --accept")
    assert "spills  fresh  sm_90  0 B -> " in check(budget, with_a_new_spill(), "--accept").out
    assert "no figure has changed" in check(budget, with_a_new_spill(), "--accept").out
    assert check(budget, with_a_new_spill()).status == 0


def test_a_baseline_is_small_sorted_text(check):
    check('growth = { spills = 0 }\nwhere = { kernel = "spilling*" }', samples.cubin(), "--accept")
    assert sorted(path.name for path in BASELINE.iterdir()) == ["@measures.toml", "@rest.toml"]
    lines = ["kernel_digest", "kernel_size", '"spills;each=arch,kernel;where.kernel=spilling*"']
    text = (BASELINE / "@rest.toml").read_text()
    assert [line.partition(" = ")[0] for line in text.splitlines()] == [
        *("[spilling]", *lines, ""),
        *("[spilling_doubles]", *lines),
    ]


@pytest.mark.parametrize(
    ("allowance", "extra"), [('"2%"', 2000), ('"0.5 %"', 500), ('"1 KiB"', 1024), ("0", 0)]
)
def test_exactly_at_the_allowance_and_one_byte_over(allowance, extra, check):
    def padded(size):
        Path("k.cubin").write_bytes(samples.cubin().read_bytes().ljust(size, b"\0"))
        return "k.cubin"

    budget = f"growth = {{ file_size = {allowance} }}"
    check(budget, padded(100_000), "--accept")
    assert check(budget, padded(100_000 + extra)).status == 0
    status, _, err = check(budget, padded(100_001 + extra))
    assert (status, f"(+{extra + 1:,} B, " in err) == (1, True)


def test_a_new_kernel_starts_from_zero_and_a_percentage_leaves_it_out(check):
    each = 'each = ["kernel"]\ngrowth = '
    check(each + '{ code_size = "1%" }', samples.cubin(), "--accept")
    assert check(each + "{ code_size = 100 }", with_a_new_spill()).status == 1
    assert check(each + '{ code_size = "1 MB" }', with_a_new_spill()).status == 0
    status, _, err = check(each + '{ code_size = "1%" }', with_a_new_spill())
    assert (status, "does not bound 1 new group" in err) == (0, True)


def test_a_missing_or_mismatched_baseline_is_never_a_pass(check):
    def explanation(budget, path, *options):
        status, _, err = check(budget, path, *options)
        assert (status, "--accept" in err) == (2, True)
        return err

    budget = "growth = { spills = 0 }"
    assert f"there is no baseline {BASELINE}" in explanation(budget, samples.cubin())
    check(budget, samples.cubin(), "--accept")
    assert "lacks spills for sm_80" in explanation(budget, samples.cubin("sm_80"))
    was = "is for Release,cuda-13.5, and this build is Debug,"
    assert was in explanation(budget, samples.cubin(), "--when=config=Debug")
    assert "is for CUDA 13.5" in explanation(budget, samples.cubin(), "--when=cuda=12.9.86")
    assert "lacks stack" in explanation("growth = { stack = 0 }", samples.cubin())
    assert "lacks" in explanation('growth = { spills = "1%" }', samples.cubin())
    assert "lacks" in explanation(f'where.kernel = "s*"\n{budget}', samples.cubin())


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("@measures.toml", "", "has no format_version"),
        ("@measures.toml", "format_version = 3", "newer format version 3"),
        ("@measures.toml", "format_version = 2\n[stack]", "missing required field"),
        ("@rest.toml", "<<<<<<< HEAD", "merge conflict; keep either side"),
        ("@rest.toml", "[total", "invalid TOML"),
        ("@rest.toml", '[total]\nstack = { sm_90 = "9" }', "Expected `int`"),
    ],
)
def test_a_damaged_baseline_is_refused(name, text, cause, check):
    check("growth = { stack = 0 }", samples.cubin(), "--accept")
    (BASELINE / name).write_text(text)
    status, _, err = check("growth = { stack = 0 }", samples.cubin())
    assert (status, err.startswith(str(BASELINE / name)), cause in err) == (2, True, True)


@pytest.mark.download
def test_what_cannot_be_accepted(check):
    status, _, err = check("growth = { spills = 0 }", released.library("bnb118.so"), "--accept")
    assert (status, "cannot accept spills, which is unknown" in err) == (2, True)
    status, _, err = check("max = { spills = 0 }", samples.cubin(), "--accept")
    assert (status, "no growth budget" in err) == (2, True)
    assert not Path("ci").exists()


def test_the_name_of_a_target_stays_inside_the_folder(check, tmp_path):
    for name in ("..", "../../up", "x" * 300):
        assert (
            check("growth = { stack = 0 }", samples.cubin(), "--accept", f"--target={name}").status
            == 0
        )
    assert len(list(tmp_path.glob("ci/baseline/*/*/@measures.toml"))) == 3


def test_a_loose_budget_is_pointed_out_in_the_one_line(check):
    status, out, err = check('max = { file_size = "1 MiB", registers = 255 }', samples.cubin())
    assert (status, err) == (0, "")
    assert out.endswith(" KiB of 1.0 MiB (pyproject.toml:3)\n")
    assert "loose" not in check('max = { file_size = "100 kB" }', samples.cubin()).out

    budget = "growth = { spills = 0 }"
    check(budget, samples.cubin(), "--accept")
    mended = compiled("s.cubin", "-cubin", "-arch=sm_90", KERNELS / "first.cu")
    assert "too loose: spills is 0 B of a baseline of " in check(budget, mended).out


def test_a_total_that_grew_names_what_grew_and_not_what_is_largest(tmp_path):
    text = "template <int> __global__ void big(int* x) { *x = 1; }\n"
    text += "".join(f"template __global__ void big<{n}>(int*);\n" for n in range(5))
    config = tmp_path / "b.toml"
    config.write_text("[[tool.cudabloat.budget]]\ngrowth = { kernels = 0 }")

    def check(code, *options):
        binary = compiled("k.cubin", "-cubin", source("k.cu", code))
        return cudabloat("check", binary, "--config", config, *options)

    assert check(text, "--accept").status == 0
    _, culprit, hint = check(text + "__global__ void fresh() {}").err.splitlines()
    assert culprit.split() == ["fresh", "0", "->", "1"] and "--accept" in hint
