"""The build, `cudabloat check` and Python are one gate."""

import json
import re
import shutil

import pytest

import cudabloat as api
from support import samples
from support.cli import cudabloat, output
from support.project import BUDGET, CUDA_VERSION, PREAMBLE, kernel
from support.scenarios import SCENARIOS
from support.toolchain import KERNELS, compiled, gencode, run

TWO = "add_library(a SHARED alpha.cu)\nadd_library(b SHARED beta.cu)\n"
FROM_OBJECTS = "set_property(TARGET kernels PROPERTY LINKER_LANGUAGE CXX)\n"
OVER, WITHIN = "max.shared = 255\n", "max.shared = 256\n"


def complaints(text):
    """The errors and warnings, without their places, which differ with the working directory."""
    return set(re.findall(r"(?<!ninja): ((?:error|warning): .*)", text))


def agree(project, status, says="", config="Release"):
    """Build, and hold `check` and Python to the same outcome, in the same words."""
    log = project.build(succeeds=status == 0, config=config)
    checked = cudabloat("check", project.build_dir)
    assert checked.status == status, checked.err
    assert says in log, log + checked.err
    assert says in checked.out + checked.err, log + checked.err
    assert complaints(log) <= complaints(checked.err)
    try:
        assert api.check(project.build_dir).status == status
    except api.ConfigError:
        assert status == 2
    return log


def target_like(name):
    """CMake code for a target with the code of the manifest that has this name."""
    if name == "mixed_lto":
        lto = compiled("lto.o", "-dc", *gencode("lto_90"), KERNELS / "second.cu")
        kind, objects = "STATIC", [samples.object_file("first"), lto]
    else:
        kind, objects = "SHARED", map(samples.object_file, ("resources", "first", "second"))
    files = " ".join(f'"{path}"' for path in objects)
    strip = "target_link_options(kernels PRIVATE -s)" if name == "stripped" else ""
    return f"add_library(kernels {kind} {files})\n{FROM_OBJECTS}{strip}"


# `check` and Python run every theme in each test run, and a build takes far longer for these.
SLOW_THEMES = ("conditions", "declarations", "evidence")


@pytest.mark.nvcc_only
@pytest.mark.parametrize(
    "theme",
    [
        pytest.param(theme, marks=[pytest.mark.matrix] * (theme in SLOW_THEMES))
        for theme in SCENARIOS
    ],
)
def test_the_scenarios(theme, project):
    name, scenarios = SCENARIOS[theme]
    if theme == "conditions" and CUDA_VERSION != "13.5":
        pytest.skip("its versions are for CUDA 13.5")
    project.create(target_like(name))
    project.configure()
    assert "no budgets" in project.build()
    for scenario in scenarios:
        project.write({"pyproject.toml": scenario.toml})
        agree(project, scenario.status, scenario.says)


def test_each_call_of_a_wrapper_is_a_budget_of_its_own(project):
    wrapper = """
        add_library(a alpha.cu)
        function(no_stack pattern)
          cudabloat_budget(a WHERE kernel=${pattern} MAX stack=0 ${ARGN})
        endfunction()
        no_stack(alpha*)
        no_stack(gone* ${SECOND})
    """
    project.create(wrapper, "alpha")
    project.configure("-DSECOND=OPTIONAL")
    agree(project, 0, "1 budget met")
    project.configure("-DSECOND=")
    agree(project, 2, "the kernel 'gone*' matches nothing")


def test_check_reads_the_files_that_the_build_reads(project, tmp_path, monkeypatch):
    part = "project(part CUDA)\ninclude(CudaBloat)\nadd_library(b beta.cu)"
    kept = tmp_path / "kept"
    project.create("add_library(a alpha.cu)\nadd_subdirectory(part)", "alpha", toml=BUDGET + WITHIN)
    project.write({"part/CMakeLists.txt": part, "part/beta.cu": kernel("beta")})
    project.configure(f"-DCUDABLOAT_OUTPUT_DIR={kept}")
    agree(project, 0)
    project.write({"part/pyproject.toml": BUDGET + OVER})
    assert cudabloat("check", project.build_dir).status == 1
    agree(project, 1, "part/pyproject.toml:1: error: b: shared")

    # Copies of the manifests name the files too.
    assert "budgets of part/pyproject.toml, which is not here" in cudabloat("check", kept).err
    monkeypatch.chdir(project.source)
    assert cudabloat("check", kept).status == 1

    # A relative path in the cache is resolved once, and not again in each project.
    project.write({"ci/b.toml": f'{BUDGET}target = "a"\n{OVER}', "part/ci/b.toml": "decoy"})
    project.configure("-DCUDABLOAT_CONFIG=ci/b.toml")
    agree(project, 1, "ci/b.toml:1: error: a: shared")
    project.write({"ci/b.toml": "[tool.cudabloat]"})
    assert "has no [[tool.cudabloat.budget]]" in project.build(succeeds=False)
    assert cudabloat("check", project.build_dir).status == 2


def test_the_file_may_lie_above_the_cmake_project(project, tmp_path):
    project.create("add_library(a alpha.cu)", "alpha")
    project.configure()
    assert "no budgets" in project.build()
    (tmp_path / "pyproject.toml").write_text(BUDGET + OVER)
    agree(project, 1, "error: a: shared")
    # Not beyond the repository.
    (project.source / ".git").mkdir()
    project.configure()
    assert "no budgets" in project.build()


def test_check_follows_only_a_stricter_mode_of_the_build(project):
    project.create("add_library(a alpha.cu)", "alpha", toml=BUDGET + OVER)
    project.configure("-DCUDABLOAT_MODE=warn")
    project.build()
    assert cudabloat("check", project.build_dir).status == 1
    project.write({"pyproject.toml": f'[tool.cudabloat]\nmode = "off"\n{BUDGET}{OVER}'})
    project.configure("-DCUDABLOAT_MODE=error")
    agree(project, 1)


def test_a_manifest_that_is_stale_or_lost(project, tmp_path):
    budget = f'{BUDGET}where.source = "src/*"\n{WITHIN}'
    code = "add_library(a SHARED src/a.cu)\nadd_library(b OBJECT src/b.cu)"
    project.create(code, toml=budget)
    project.write({"src/a.cu": kernel("a"), "src/b.cu": kernel("b")})
    project.configure()
    agree(project, 0)
    project.find("liba.so.cudabloat.json").rename(tmp_path / "old.json")
    status, out, err = cudabloat("check", project.build_dir)
    assert status == 0
    assert out.count("1 budget met") == 2
    assert "a has lost its manifest" in err
    (tmp_path / "old.json").rename(project.build_dir / "liba.so.cudabloat.json")

    project.configure("-DCUDABLOAT_MODE=off")
    project.build()
    status, _, err = cudabloat("check", project.build_dir)
    assert status == 2
    assert "CUDABLOAT_MODE=off" in err
    project.write({f"src/{name}.cu": kernel(name).replace("[64]", "[65]") for name in "ab"})
    project.build()
    status, _, err = cudabloat("check", project.build_dir)
    assert status == 1
    assert err.count("shared 260 B is over") == 2
    assert err.count("measured again") == 2


def test_targets_that_are_not_built(project):
    project.create(TWO, "alpha", "beta", toml=BUDGET + WITHIN)
    project.configure("-DCUDABLOAT_MAX_STACK=0")
    project.build("--target", "a")
    result = api.check(project.build_dir)
    assert result.status == 0
    assert result.unbuilt == ["b"]
    assert "not built, so not checked: b" in cudabloat("check", project.build_dir).err
    for extra, status in (("", 2), ("optional = true", 0), ('when.config = "Debug"', 0)):
        project.write({"pyproject.toml": f'{BUDGET}target = ["a", "b"]\n{WITHIN}{extra}'})
        assert cudabloat("check", project.build_dir).status == status
        assert cudabloat("check", project.build_dir, "--target=a").status == 0


@pytest.mark.nvcc_only
def test_each_configuration_has_its_own_budgets(either_project):
    project = either_project
    code = """
        add_library(a alpha.cu)
        cudabloat_budget(a MAX "shared=$<IF:$<CONFIG:Release>,256,9999>"
                               "debug_size=$<$<CONFIG:Release>:0>")
        target_compile_options(a PRIVATE "$<$<CONFIG:Debug>:-G>")
    """
    project.create(code, "alpha")
    project.configure()
    agree(project, 0, "1 budget met")
    agree(project, 0, "1 budget met", config="Debug")
    limits = {
        (verdict.config, verdict.metric, verdict.limit)
        for verdict in api.check(project.build_dir).verdicts
    }
    assert limits == {
        ("Release", "shared", 256),
        ("Release", "debug_size", 0),
        ("Debug", "shared", 9999),
    }
    assert output("check", project.build_dir).count("cudabloat: a (") == 2
    assert output("check", project.build_dir, "--when=config=Debug").count("cudabloat: a:") == 1


@pytest.mark.parametrize(("mode", "status"), [("warn", 0), ("error", 2)])
def test_a_damaged_artifact(mode, status, project, tmp_path):
    data = samples.object_file("first").read_bytes()
    start = data.index(b"\x7fELF", 4)
    (tmp_path / "bad.o").write_bytes(data[: start + 40] + b"\xff" * 8 + data[start + 48 :])
    code = f'add_library(kernels STATIC "{tmp_path}/bad.o")\n{FROM_OBJECTS}'
    project.create(code, toml=f'[tool.cudabloat]\nmode = "{mode}"\n{BUDGET}{WITHIN}')
    project.configure()
    log = project.build(succeeds=status == 0)
    checked = cudabloat("check", project.build_dir)
    assert checked.status == status
    assert log.count("sm_80 image") == checked.err.count("sm_80 image") == 1


@pytest.mark.parametrize("part", ["project(part CUDA)\n", ""], ids=["project", "directory"])
def test_a_part_that_is_off_leaves_the_rest_on(part, project):
    code = "add_subdirectory(part)\ninclude(CudaBloat)\nadd_library(a a.cu)"
    project.write(
        {
            "CMakeLists.txt": PREAMBLE + code,
            "part/CMakeLists.txt": f"{part}set(CUDABLOAT_MODE off)\ninclude(CudaBloat)",
            "a.cu": kernel("a"),
            "pyproject.toml": BUDGET + OVER,
        }
    )
    project.configure()
    agree(project, 1, "error: a: shared")


def test_a_typo_is_noticed_once_all_its_targets_are_built(some_project):
    project = some_project
    toml = f'{BUDGET}target = ["a", "b"]\nwhere.kernel = "alpah*"\n{WITHIN}'
    project.create(TWO + "add_library(c beta.cu)", "alpha", "beta", toml=toml)
    project.configure()
    project.build("--target", "a")
    for options in (("--target", "a", "b"), ("--target", "b")):
        assert "did you mean 'alpha" in project.build(*options, succeeds=False)
    assert cudabloat("check", project.build_dir).status == 2
    project.write({"pyproject.toml": toml.replace("alpah", "alpha")})
    project.build("--target", "a", "b", "--parallel", 2)

    # The kernel moves to b, which is linked later. Then it goes.
    project.write({"alpha.cu": kernel("beta"), "beta.cu": kernel("alpha")})
    project.build("--target", "a")
    project.build("--target", "b")
    project.write({"beta.cu": kernel("gamma")})
    assert "'alpha*' matches nothing" in project.build("--target", "b", succeeds=False)


def test_a_pattern_may_match_in_a_target_outside_all(project):
    code = "add_library(a alpha.cu)\nadd_library(b EXCLUDE_FROM_ALL beta.cu)"
    project.create(code, "alpha", "beta", toml=f'{BUDGET}where.kernel = "beta*"\n{WITHIN}')
    project.configure()
    assert "so far, the kernel 'beta*' matches nothing" in project.build()
    status, _, err = cudabloat("check", project.build_dir)
    assert status == 2
    assert "also covers b, which is not built" in err
    assert "1 budget met" in project.build("--target", "b")
    agree(project, 0)


def test_a_budget_for_many_targets_need_judge_only_one(project):
    code = """
        add_library(a alpha.cu)
        add_library(host host.cpp)
        set_property(TARGET host PROPERTY CUDABLOAT ON)
    """
    project.create(code, "alpha", toml=BUDGET + "max.spills = 0")
    project.write({"host.cpp": ""})
    project.configure("-DCUDABLOAT_MAX_STACK=0")
    agree(project, 0, "2 budgets matched nothing")
    project.write({"pyproject.toml": f'{BUDGET}target = "host"\nmax.spills = 0'})
    agree(project, 2, "host: this budget guards nothing")


@pytest.mark.parametrize("measured", [[], ["a"], ["a", "b"]], ids=len)
def test_a_build_without_device_code_says_so_once(measured, project):
    code = "add_library(a host.cpp)\nadd_library(b host.cpp)\n"
    code += "".join(f"cudabloat_budget({name} MAX spills=0)\n" for name in measured)
    toml = f'{BUDGET}target = "kernels"\nwhere.kernel = "gemm*"\n{WITHIN}{BUDGET}forbid = "DFMA"'
    project.create(code, toml=toml)
    project.write({"host.cpp": ""})
    log = project.configure() + project.build()
    assert log.count("this build has no device code") == 1
    assert "cudabloat:" not in project.build()
    assert cudabloat("check", project.build_dir).status == 2


def test_a_tree_that_has_moved_with_its_sources(project, tmp_path, monkeypatch):
    project.create("add_library(a alpha.cu)", "alpha", toml=BUDGET + OVER)
    project.configure("-DCUDABLOAT_MODE=warn")
    project.build()
    source = shutil.move(project.source, tmp_path / "elsewhere")
    shutil.move(project.build_dir, source / "build")
    monkeypatch.chdir(source)
    assert cudabloat("check", "build").status == 1
    run("strip", "--strip-all", "build/liba.a")
    assert "measured again" in cudabloat("build").err
    assert "1 kernel" in output("build")


def test_single_targets_are_checked_with_the_others_in_mind(project):
    toml = f'{BUDGET}where.kernel = "beta*"\n{WITHIN}\n{BUDGET}max.stack = 0'
    project.create(TWO + "add_library(c alpha.cu)", "alpha", "beta", toml=toml)
    project.configure()
    project.build("--target", "a")
    status, _, err = cudabloat("check", project.build_dir, "--target=a")
    assert status == 0
    assert "so far, the kernel 'beta*' matches nothing" in err
    project.build()
    assert cudabloat("check", project.build_dir, "--target=a")[::2] == (0, "")
    project.write({"pyproject.toml": toml.replace("256", "255")})
    status, out, _ = cudabloat("check", project.build_dir, "--target=b", "--target=a")
    assert status == 1
    assert out.count("cudabloat: ") == 2
    project.write({"pyproject.toml": toml.replace("beta", "bate")})
    assert cudabloat("check", project.build_dir, "--target=a").status == 2


def test_check_says_what_it_has_not_seen(project, tmp_path, monkeypatch):
    toml = f'[tool.cudabloat]\nmode = "warn"\n{BUDGET}{WITHIN}'
    project.create("add_library(a alpha.cu)", "alpha", toml=toml)
    project.configure("-DCUDABLOAT_MODE=error", f"-DCUDABLOAT_OUTPUT_DIR={tmp_path}/kept")
    project.build()
    monkeypatch.chdir(project.source)
    assert "apply only if you name" in cudabloat("check", project.find("liba.a")).err
    project.write({"alpha.cu": kernel("changed")})
    assert "note: a is out of date: alpha.cu is newer" in (
        cudabloat("check", project.build_dir).err
    )
    project.write({"pyproject.toml": toml.replace("256", "255")})
    assert cudabloat("check", tmp_path / "kept").status == 1

    plan = json.loads(project.find("a.plan").read_text())
    del plan["projects"]
    project.find("a.plan").write_text(json.dumps(plan))
    assert "configure again" in cudabloat("check", project.build_dir).err


def test_one_metric_cannot_be_bounded_twice(project):
    project.create("add_library(a a.cu)\ncudabloat_budget(a MAX stack=0 stack=9)", "a")
    assert "MAX bounds stack twice" in project.configure(succeeds=False)
