"""Growth budgets in a build."""

import shutil

import pytest

from support.cli import cudabloat, records
from support.project import BUDGET, kernel

RATCHET = f'[tool.cudabloat]\nbaseline = "ci/base line"\n{BUDGET}growth = {{ shared = 0 }}'


def grow(project):
    project.write({"alpha.cu": (project.source / "alpha.cu").read_text().replace("[64]", "[99]")})


def test_accept_after_a_failed_build(some_project):
    project = some_project
    project.create("add_library(kernels SHARED alpha.cu)", "alpha", toml=RATCHET)
    project.configure()
    log = project.build(succeeds=False)
    assert "there is no baseline in ci/base line" in log
    assert log.count("to accept this build as the baseline") == 1
    assert "--target cudabloat_accept" in log
    assert "kernels: accepted as " in project.build("--target", "cudabloat_accept")
    assert "1 budget met" in project.build()

    (baseline,) = project.source.glob("ci/*/kernels/*.toml")
    accepted, name = baseline.read_text(), str(baseline.relative_to(project.source))
    project.write({name: accepted.replace("256", "255")})
    log = project.build("--target", "kernels", succeeds=False)
    assert "shared grew from 255 B to 256 B" in log
    assert "Building" not in log
    project.write({name: accepted})
    project.build()
    assert "cudabloat" not in project.build().replace("kernels_cudabloat", "")
    shutil.rmtree(baseline.parent)
    assert "there is no baseline" in project.build("--target", "kernels", succeeds=False)


def test_check_accepts_a_build_tree_with_the_budgets_of_its_cmake_code(project):
    code = "add_library(kernels alpha.cu)\ncudabloat_budget(kernels GROWTH shared=10% GPUS sm_90)"
    project.create(code, "alpha", toml="")
    project.configure()
    project.build(succeeds=False)
    assert cudabloat("check", project.build_dir, "--accept").status == 0
    assert (project.source / "cudabloat-baseline/kernels").is_dir()
    assert "1 budget met" in project.build()
    grow(project)
    assert "over the growth budget of 10%" in project.build(succeeds=False)


def test_the_line_shows_the_change_since_the_last_link(project, tmp_path):
    project.create("add_library(kernels alpha.cu)", "alpha")
    project.configure(f"-DCUDABLOAT_OUTPUT_DIR={tmp_path / 'before'}")
    assert "(+" not in project.build()
    before = project.manifests()["kernels"]
    (tmp_path / "before").rename(tmp_path / "old")
    project.write(
        {"alpha.cu": (project.source / "alpha.cu").read_text() + "__global__ void more() {}"}
    )
    log = project.build()
    assert f"(+{project.manifests()['kernels'].file_size - before.file_size:,} B), device" in log
    rows = records(
        "diff", tmp_path / "old", project.build_dir, "--by=target,kernel", "--where=kernel=*"
    )
    assert [list(row.values())[:3] for row in rows] == [["kernels", "more()", "added"]]
    assert "no target has a growth budget" in project.build(
        "--target", "cudabloat_accept", succeeds=False
    )


def test_accept_refuses_what_is_older_than_its_sources(some_project):
    project = some_project
    code = "add_library(a alpha.cu)\nadd_library(b beta.cu)\n"
    project.create(code, "beta", toml=RATCHET)
    project.write({"alpha.cu": '#include "my size.h"\n' + kernel("alpha"), "my size.h": ""})
    project.configure("-DCUDABLOAT_MODE=warn")
    project.build()

    def refuses_a():
        assert "is out of date: " in project.build("--target", "cudabloat_accept", succeeds=False)
        assert cudabloat("check", project.build_dir, "--accept", "--target=a").status == 2
        assert not list(project.source.glob("ci/*/a"))
        project.build()

    project.write({"my size.h": "// Another branch."})
    refuses_a()
    project.create(code + "target_compile_definitions(a PRIVATE OTHER)")
    refuses_a()
    assert "b: accepted" not in cudabloat("check", project.build_dir, "--accept", "--target=a").out
    assert "budget met" in project.build("--target", "a")


def test_a_test_that_only_links_kernels_needs_no_baseline(project):
    code = """
        add_library(kernels STATIC alpha.cu)
        add_executable(tests main.cpp)
        target_link_libraries(tests PRIVATE kernels)
    """
    project.create(code, "alpha", toml=RATCHET)
    project.write({"main.cpp": "void run_alpha(); int main() { run_alpha(); }"})
    project.configure()
    project.build(succeeds=False)
    project.build("--target", "cudabloat_accept")
    assert "cudabloat: tests: " in project.build()
    assert cudabloat("check", project.build_dir)[::2] == (0, "")
    assert "tests" not in cudabloat("check", project.build_dir, "--accept").out
    project.write({"pyproject.toml": RATCHET + '\ntarget = "tests"'})
    assert "there is no baseline" in project.build(succeeds=False)


@pytest.mark.nvcc_only
@pytest.mark.parametrize("targets", ["a", "ab"], ids=len)
def test_what_a_maintainers_build_cannot_check_is_one_note(targets, project):
    toml = RATCHET.replace("baseline =", 'mode = "maintainer"\nbaseline =')
    toml = toml.replace("shared = 0", "shared = 0, code_size = 0")
    toml += f'\n{BUDGET}where.kernel = "optional_feature*"\nmax.spills = 0'
    toml += f'\n{BUDGET}when.cuda = "11"\nmax.device_size = 1'
    project.create(
        "".join(f"add_library({target} alpha.cu)\n" for target in targets), "alpha", toml=toml
    )
    project.configure()

    def one_note(cause):
        log = project.build()
        assert log.count("note:") == 1, log
        assert "warning" not in log, log
        assert cause in log, log

    one_note("there is no baseline")
    assert cudabloat("check", project.build_dir).status == 2
    project.build("--target", "cudabloat_accept")
    project.configure("-DCMAKE_CUDA_ARCHITECTURES=80-real;90-real")
    one_note("sm_80 is new")

    grow(project)
    log = project.build(succeeds=False)
    assert ": shared grew" in log
    assert "-DCUDABLOAT_MODE=off" in log
    project.write({"alpha.cu": kernel("alpha")})
    project.configure("-DCUDABLOAT_MODE=error", "-DCMAKE_CUDA_ARCHITECTURES=80-real;90-real")
    assert "; sm_80 is new" in project.build(succeeds=False)


def test_warn_stops_only_for_a_budget_that_cannot_be_parsed(project):
    project.create("add_library(a alpha.cu)", "alpha", toml=RATCHET)
    project.configure("-DCUDABLOAT_MODE=warn")
    project.build()
    project.build("--target", "cudabloat_accept")
    (baseline,) = project.source.glob("ci/*/a/*.toml")
    project.write({str(baseline): "<<<<<<< HEAD\n=======\n>>>>>>> topic\n"})
    assert project.build().count("it has a merge conflict") == 1
    project.write({"pyproject.toml": f"{RATCHET}\nmax.shared = 0"})
    assert "is over the budget" in project.build()
    project.write({"pyproject.toml": f'{BUDGET}forbid = "LDG.E.182"'})
    assert "did you mean" in project.build(succeeds=False)
