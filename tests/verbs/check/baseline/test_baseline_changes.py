"""Baselines under the edits, branches and upgrades of a team."""

import zipfile
from pathlib import Path

import pytest

import cudabloat as api
from support import samples
from support.cli import cudabloat, output, records
from support.growth_kernels import RATCHET, built, kernel, lambdas
from support.scenarios import BUDGET, manifest
from support.toolchain import nvcc

pytestmark = pytest.mark.nvcc


RENAMES = {
    "parameter": (kernel(), kernel(parameters=", float bias", more="+ bias")),
    "type of a parameter": (kernel(parameters=", int"), kernel(parameters=", long")),
    "namespace": (kernel(), f"namespace inner {{ {kernel()} }}"),
    "namespace and code": (kernel(), f"namespace inner {{ {kernel(n=43)} }}"),
    "name": (kernel(), kernel("blend")),
    "earlier lambda": (lambdas(44), lambdas(2, 44)),
    "removed lambda": (lambdas(2, 44), lambdas(44)),
    "earlier lambda and an edit": (lambdas(44), lambdas(2, 43)),
}


@pytest.mark.parametrize("edit", RENAMES)
def test_a_renamed_kernel_is_its_old_self(edit, check_file):
    old, new = (built(text) for text in RENAMES[edit])
    before, after = (api.load(path).query(metrics="spills")["spills"] for path in (old, new))
    budget = f"growth.spills = {max(after - before, 0)}"
    assert 0 <= max(after - before, 0) < after / 2
    check_file(old, "--accept", budget=budget)
    assert check_file(new, budget=budget)[::2] == (0, "")
    assert check_file(new, "--against", old, budget=budget)[::2] == (0, "")
    assert "renamed: " in check_file(new, "--accept", budget=budget).out

    changes = api.diff(old, new, by="kernel", where={"kind": "sass"}, metrics="spills")
    assert len(changes.renamed) == 1
    spilling = [row for row in changes.rows if row.old["spills"] or row.new["spills"]]
    assert all(row.status == "changed" for row in spilling)
    assert "formerly" in output("diff", old, new)


NEWCOMERS = {
    "overload": (kernel(), kernel() + kernel(parameters=", int")),
    "namespace": (kernel(), f"{kernel()} namespace inner {{ {kernel()} }}"),
    "copy": (kernel(), kernel() + kernel("blend")),
    "lambda in its place": (lambdas(44), lambdas(40, 44)),
    "overload that was there": (
        kernel() + kernel(n=2, parameters=", int"),
        kernel(parameters=", int"),
    ),
    "lambda beside one that is mended": (lambdas(44, 2), lambdas(3, 42)),
    "unrelated kernel": (kernel(), kernel("blend", n=40)),
}


@pytest.mark.parametrize("edit", NEWCOMERS)
def test_a_new_kernel_inherits_nothing(edit, check_file):
    old, new = (built(text) for text in NEWCOMERS[edit])
    check_file(old, "--accept")
    for options in ((), ("--against", old)):
        status, _, err = check_file(new, *options)
        assert status == 1
        assert "spills grew from 0 B" in err


def test_a_kernel_with_a_long_name_is_recognised(check_file):
    name = "a_name_of_some_length_" * 10
    check_file(built(kernel(name)), "--accept")
    assert name not in "".join(path.read_text() for path in Path().rglob("*.toml"))
    assert check_file(built(kernel(name, n=43, parameters=", int"))).status == 0


@pytest.mark.parametrize(
    ("metric", "status"),
    [("file_size", 1), ("device_size", 1), ("code_size", 1), ("kernels", 0), ("registers", 0)],
)
def test_a_cap_a_baseline_and_another_build_agree_on_a_new_architecture(metric, status, check_file):
    old, new = built(kernel(), ["sm_86"]), built(kernel(), ["sm_80", "sm_86"])
    figure = api.load(old).query(metrics=metric)[metric]
    ratchet = f'growth.{metric} = "2%"'
    check_file(old, "--accept", budget=ratchet)
    assert check_file(new, budget=f"max.{metric} = {int(figure * 1.02)}").status == status
    for options in ((), ("--against", old)):
        result = check_file(new, *options, budget=ratchet)
        assert result.status == status
        assert ("sm_80 is new" in result.err) == bool(status)


def test_a_ratchet_does_not_stand_in_for_a_cap_that_a_new_architecture_turns_off(check_file):
    budget = f'{RATCHET}\n{BUDGET}when.archs = "sm_80"\nmax.device_size = "1 MB"'
    wider = built(kernel(), ["sm_80", "sm_86"])
    check_file(wider, "--accept", budget=budget)
    assert check_file(wider, budget=budget).status == 2


def test_an_architecture_that_replaces_another_is_judged_by_the_total(check_file):
    check_file(built(kernel(), ["sm_80", "sm_90"]), "--accept", budget='growth.device_size = "5%"')
    assert (
        check_file(built(kernel(), ["sm_86", "sm_90"]), budget='growth.device_size = "5%"').status
        == 0
    )


def test_an_accept_keeps_the_architectures_that_were_not_built(check_file):
    def judge(text, archs, *options):
        return check_file(built(text, archs), *options, budget=RATCHET)

    assert "new: spills for sm_80 sm_90" in judge(kernel(), ["sm_80", "sm_90"], "--accept").out
    assert "kept: the figures for sm_80" in judge(kernel(n=2), ["sm_90"], "--accept").out
    assert judge(kernel(), ["sm_80"]).status == 0
    assert judge(kernel(), ["sm_90"]).status == 1


def test_growth_in_one_architecture_is_not_hidden_by_another(check_file):
    def unequal(first, second):
        text = f"#if __CUDA_ARCH__ == 800\n{kernel(n=first)}\n#else\n{kernel(n=second)}\n#endif"
        return built(text, ("sm_80", "sm_90"))

    budget = "growth.code_size = 0"
    check_file(unequal(4, 20), "--accept", budget=budget)
    status, _, err = check_file(unequal(8, 2), budget=budget)
    assert status == 1
    assert "for sm_80" in err


def test_a_change_of_toolkit_is_shown_before_it_is_accepted(check_file):
    check_file(built(kernel(n=2)), "--accept", "--when=cuda=12.9", budget=RATCHET)
    status, _, err = check_file(built(kernel()), budget=RATCHET)
    assert status == 2
    assert err.count("the baseline is for CUDA 12.9; against that") == 2
    assert "mix  sm_80  0 B -> " in err
    out = check_file(built(kernel()), "--accept", budget=RATCHET).out
    assert "compared with CUDA 12.9" in out
    assert "mix  sm_80  0 B -> " in out


def test_format_1_guards_its_architectures_and_follows_renames(check_file):
    path = Path("cudabloat-baseline/mix.o/No-config,cuda-13.5,sm_80.toml")
    path.parent.mkdir(parents=True)
    spills = api.load(built(kernel())).kernel("mix").spills
    title = "spills for each kernel and arch, unless zero"
    path.write_text(f'format_version = 1\n["{title}"]\n"mix(float*, int) | sm_80" = {spills}')
    assert check_file(built(kernel(parameters=", int"))).status == 0
    assert check_file(built(kernel(n=60), ("sm_80", "sm_90"))).status == 1


def test_an_accept_keeps_the_measures_of_another_file(check_file):
    Path("other.toml").write_text(BUDGET + "growth.registers = 0")
    binary = built(kernel())
    check_file(binary, "--accept", "--config=other.toml")
    check_file(binary, "--accept", budget="growth.stack = 0")
    check_file(binary, "--accept")
    assert check_file(binary, "--config=other.toml").status == 0
    assert "lacks stack" in check_file(binary, budget="growth.stack = 0").err


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (kernel(n=2), ["-lineinfo"]),
        ("#include <cassert>\n__global__ void k(int* p) { assert(*p); }", []),
    ],
    ids=["line info", "assert"],
)
def test_a_longer_folder_is_named_as_the_cause(text, options, check_file):
    def built_in(folder):
        Path(folder).mkdir()
        Path(folder, "mix.cu").write_text(text)
        nvcc("-cubin", *options, "-arch=sm_80", Path(folder, "mix.cu").absolute(), cwd=folder)
        return Path(folder, "mix.cubin")

    check_file(built_in("a"), "--accept", budget="growth.device_size = 0")
    assert (
        "no code has changed"
        in check_file(built_in("a" * 199), budget="growth.device_size = 0").err
    )


def wheel(version, tag):
    with zipfile.ZipFile(name := f"mix-{version}-py3-none-any.whl", "w") as archive:
        archive.write(samples.cubin(), f"mix.libs/libmix-{tag}.so.{version}")
        archive.writestr(f"mix-{version}.dist-info/METADATA", "Name: mix")
    return name


def test_the_next_version_of_a_wheel_is_the_same_file(check_file):
    old, new = wheel("1.0", "0123abcd"), wheel("1.1", "fedc9876")
    assert records("diff", old, new, "--by=member") == []
    budget = 'each = "member"\ngrowth.file_size = 0'
    check_file(old, "--accept", budget=budget)
    assert check_file(new, budget=budget)[::2] == (0, "")
    Path("pyproject.toml").write_text(output("check", old, "--suggest"))
    assert cudabloat("check", new).status == 0


@pytest.mark.parametrize("scope", ['when.config = "Release"', 'target = "kernels"', ""])
def test_a_wheel_is_checked_by_its_cap_beside_the_ratchet(scope, check_file):
    name = wheel("1.0", "0123abcd")
    for cap, status in (("1 MB", 0), ("1 kB", 1)):
        budgets = f'{scope}\n{RATCHET}\n{BUDGET}target = "*.whl"\nmax.file_size = "{cap}"'
        assert check_file(name, budget=budgets).status == status
    assert check_file(name, budget=f"{scope}\n{RATCHET}").status == 2


@pytest.mark.parametrize(
    ("archs", "applies"),
    [
        (["sm_80", "sm_90"], True),
        (["sm_*"], True),
        (["sm_80", "sm_90", "compute_90"], True),
        (["sm_80"], False),
        (["sm_80", "sm_90", "sm_120"], False),
        (["sm_80", "sm_90", "!compute_*"], False),
    ],
)
def test_when_archs(archs, applies, check_file):
    budget = f"when.archs = {archs}\nmax.spills = 0"
    assert check_file(manifest("library"), budget=budget).status == (1 if applies else 2)
    assert check_file(manifest("library"), budget='when.archs = "90"\nmax.spills = 0').status == 2
