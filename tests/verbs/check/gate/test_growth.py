"""Growth budgets and their baselines, through `cudabloat check`."""

import re
import shutil
from pathlib import Path

import pytest

from support import released, samples
from support.cli import cudabloat
from support.toolchain import KERNELS, compiled, source

pytestmark = pytest.mark.nvcc

BASELINE = Path("ci/baseline/kernels/Release,cuda-13.5.toml")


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
    assert accepted.status == 0
    assert accepted.out.splitlines() == [
        f"cudabloat: kernels: accepted as {BASELINE}",
        "    this is a new file, so git add it",
        "    new: spills for sm_90",
    ]
    assert check(budget, samples.cubin())[::2] == (0, "")

    status, _, err = check(budget, with_a_new_spill())
    message, contributor, *_, remedy = err.splitlines()
    assert status == 1
    assert message.startswith("pyproject.toml:3: error: kernels: spills grew from 0 B to ")
    assert contributor.startswith("    fresh  sm_90  0 B -> ")
    assert remedy.endswith("--target=kernels --when=config=Release --accept")
    assert "spills  fresh  sm_90  0 B -> " in check(budget, with_a_new_spill(), "--accept").out
    assert "no figure has changed" in check(budget, with_a_new_spill(), "--accept").out
    assert check(budget, with_a_new_spill()).status == 0


def test_a_baseline_is_small_sorted_text(check):
    check('growth = { spills = 0 }\nwhere = { kernel = "spilling*" }', samples.cubin(), "--accept")
    assert list(BASELINE.parent.iterdir()) == [BASELINE]
    key = '"spills;each=arch,kernel;where.kernel=spilling*"'
    assert [line.partition(" = ")[0] for line in BASELINE.read_text().splitlines()[1:]] == [
        *("format_version", "", "[sources]", ""),
        *("[no_source]", f"{key}.spilling", f"{key}.spilling_doubles", ""),
        *("[measures]", key),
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
    assert status == 1
    assert ("(+1.001 KiB, " if "KiB" in allowance else f"(+{extra + 1:,} B, ") in err


def test_a_new_kernel_starts_from_zero_and_a_percentage_leaves_it_out(check):
    each = 'each = ["kernel"]\ngrowth = '
    check(each + '{ code_size = "1%" }', samples.cubin(), "--accept")
    assert check(each + "{ code_size = 100 }", with_a_new_spill()).status == 1
    assert check(each + '{ code_size = "1 MB" }', with_a_new_spill()).status == 0
    status, _, err = check(each + '{ code_size = "1%" }', with_a_new_spill())
    assert status == 0
    assert "does not bound 1 new kernel" in err


def test_a_missing_or_mismatched_baseline_is_never_a_pass(check):
    def explanation(budget, path, *options):
        status, _, err = check(budget, path, *options)
        assert status == 2
        assert "--accept" in err
        return err

    budget = "growth = { spills = 0 }"
    assert "there is no baseline in ci/baseline" in explanation(budget, samples.cubin())
    check(budget, samples.cubin(), "--accept")
    was = "is for Release,cuda-13.5, and this build is Debug,"
    assert was in explanation(budget, samples.cubin(), "--when=config=Debug")
    assert "is for CUDA 13.5" in explanation(budget, samples.cubin(), "--when=cuda=12.9.86")
    assert "lacks stack" in explanation("growth = { stack = 0 }", samples.cubin())
    assert "lacks" in explanation('growth = { spills = "1%" }', samples.cubin())
    assert "lacks" in explanation(f'where.kernel = "s*"\n{budget}', samples.cubin())


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: "", "has no format_version"),
        (lambda text: text.replace("version = 3", "version = 4"), "newer format version 4"),
        (lambda text: text.partition("[measures]")[0], "missing required field `measures`"),
        (lambda text: text.replace("builds", "bilds"), "missing required field `builds`"),
        (lambda text: text + "[total", "invalid TOML"),
        (lambda text: re.sub(r"sm_90 = (\d+)", r'sm_90 = "\1"', text), "Expected `int`"),
    ],
)
def test_a_damaged_baseline_is_refused_and_not_replaced(edit, cause, check):
    check("growth = { stack = 0 }", samples.cubin(), "--accept")
    BASELINE.write_text(damaged := edit(BASELINE.read_text()))
    for options in ((), ("--accept",)):
        status, _, err = check("growth = { stack = 0 }", samples.cubin(), *options)
        assert status == 2
        assert f"{BASELINE}: " in err
        assert cause in err
    assert BASELINE.read_text() == damaged


def test_line_ends_and_stray_copies_make_no_difference(check):
    budget = "growth = { spills = 0 }"
    check(budget, with_a_new_spill(), "--accept")
    for copy in ("{}_BACKUP_77.toml", "{}.toml.orig", "{} (copy).toml"):
        shutil.copy(BASELINE, BASELINE.with_name(copy.format(BASELINE.stem)))
    check(budget, samples.cubin(), "--accept")
    BASELINE.write_bytes(saved := b"\xef\xbb\xbf" + BASELINE.read_bytes().replace(b"\n", b"\r\n"))
    assert check(budget, with_a_new_spill()).status == 1
    assert check(budget, samples.cubin(), "--accept").status == 0
    assert BASELINE.read_bytes() == saved


@pytest.mark.download
def test_what_is_known_is_accepted_and_the_rest_names_its_cure(check):
    old_gpus = released.library("bnb118.so")
    status, _, err = check("growth = { spills = 0, device_size = 0 }", old_gpus, "--accept")
    assert status == 2
    assert check("growth.device_size = 0", old_gpus).status == 0
    cure = re.search(r"except = .*", err)[0]
    assert check(f"growth.spills = 0\n{cure}", old_gpus, "--accept").status == 0


def test_there_is_nothing_to_accept_without_a_growth_budget(check):
    status, _, err = check("max = { spills = 0 }", samples.cubin(), "--accept")
    assert status == 2
    assert "no growth budget" in err
    assert not Path("ci").exists()


def test_the_name_of_a_target_stays_inside_the_folder(check, tmp_path):
    for name in ("..", "../../up", "x" * 300):
        assert (
            check("growth = { stack = 0 }", samples.cubin(), "--accept", f"--target={name}").status
            == 0
        )
    assert len(list(tmp_path.glob("ci/baseline/*/*.toml"))) == 3


def test_a_loose_budget_is_pointed_out_in_the_one_line(check):
    status, out, err = check('max = { file_size = "1 MiB", registers = 255 }', samples.cubin())
    assert (status, err) == (0, "")
    assert out.endswith(" MiB of 1 MiB (pyproject.toml:3)\n")
    assert "loose" not in check('max = { file_size = "100 kB" }', samples.cubin()).out

    budget = "growth = { spills = 0 }"
    check(budget, samples.cubin(), "--accept")
    mended = compiled("s.cubin", "-cubin", "-arch=sm_90", KERNELS / "first.cu")
    assert "too loose: spills is 0 B of a baseline of " in check(budget, mended).out


@pytest.mark.parametrize(("saving", "is_noted"), [(2000, False), (2001, True)])
def test_a_saving_over_the_allowance_is_noted(saving, is_noted, check):
    def padded(size):
        Path("k.cubin").write_bytes(samples.cubin().read_bytes().ljust(size, b"\0"))
        return "k.cubin"

    check('growth.file_size = "2%"', padded(100_000), "--accept")
    out = check('growth.file_size = "2%"', padded(100_000 - saving)).out
    assert ("accept it to keep the saving" in out) == is_noted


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
    assert culprit.split() == ["fresh", "0", "->", "1"]
    assert "--accept" in hint
