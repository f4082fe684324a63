"""Growth budgets in a build."""

from support.cli import cudabloat, records
from support.project import BUDGET, CUDA_VERSION

RATCHET = f'[tool.cudabloat]\nbaseline = "ci/base line"\n{BUDGET}growth = {{ shared = 0 }}'


def grow(project):
    project.write({"alpha.cu": (project.source / "alpha.cu").read_text().replace("[64]", "[99]")})


def test_accept_after_a_failed_build(some_project):
    project = some_project
    project.create("add_library(kernels SHARED alpha.cu)", "alpha", toml=RATCHET)
    project.configure()
    log = project.build(succeeds=False)
    assert (
        f"there is no baseline ci/base line/kernels/Release,cuda-{CUDA_VERSION},sm_90.toml" in log
    )
    assert log.count("to accept this build as the baseline") == 1
    assert "--target cudabloat_accept" in log
    assert "kernels: accepted as " in project.build("--target", "cudabloat_accept")
    assert "1 budget met" in project.build()

    (baseline,) = project.source.glob("ci/*/kernels/*.toml")
    accepted, name = baseline.read_text(), str(baseline.relative_to(project.source))
    project.write({name: accepted.replace("256", "255")})
    log = project.build("--target", "kernels", succeeds=False)
    assert ("shared grew from 255 B to 256 B" in log, "Building" in log) == (True, False)
    project.write({name: accepted})
    project.build()
    assert "cudabloat" not in project.build().replace("kernels_cudabloat", "")
    baseline.unlink()
    assert "there is no baseline" in project.build("--target", "kernels", succeeds=False)


def test_check_accepts_a_build_tree_with_the_budgets_of_its_cmake_code(project):
    code = "add_library(kernels alpha.cu)\ncudabloat_budget(kernels GROWTH shared=10% GPUS sm_90)"
    project.create(code, "alpha", toml="")
    project.configure()
    project.build(succeeds=False)
    assert cudabloat("check", project.build_dir, "--accept").status == 0
    assert (project.source / "cudabloat-baseline/kernels").is_dir()
    assert "2 budgets met" in project.build()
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
