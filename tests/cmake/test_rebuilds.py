"""What each build runs, and when it fails."""

import pytest

from support import released, samples
from support.project import BUDGET, without_compiler

TWO_LIBRARIES = "add_library(archive STATIC alpha.cu)\nadd_library(dynamic SHARED beta.cu)"


def limit(target, size):
    return {"pyproject.toml": f'{BUDGET}target = "{target}"\nmax = {{ shared = {size} }}'}


def runs_nothing(log):
    return not any(word in log for word in ("cudabloat:", "Checking", "Linking", "Building"))


def test_the_life_of_a_build_tree(some_project):
    project = some_project
    project.create(TWO_LIBRARIES, "alpha", "beta")
    project.write(limit("*", 256))
    project.configure()
    assert project.build("--parallel", 2).count("1 budget met") == 2
    assert runs_nothing(project.build())

    for target, name in (("archive", "alpha"), ("dynamic", "beta")):
        project.write(limit(target, 255))
        logs = [
            project.build(*only, succeeds=False) for only in (("--target", target),) * 2 + ((),) * 2
        ]
        for log in logs:
            assert f"pyproject.toml:1: error: {target}: shared 256 B is over the budget" in log
            assert f"    {name}  sm_90  {name}.cu  256 B" in log
            assert "Building" not in log
        assert project.manifests()[target].verdicts[0].status == "failed"
        project.write(limit(target, 256))
        assert "Building" not in project.build()
        assert project.manifests()[target].verdicts[0].status == "passed"
    assert runs_nothing(project.build())

    project.find("libdynamic.so.cudabloat.json").unlink()
    assert "Linking" not in project.build()
    assert project.manifests().keys() == {"archive", "dynamic"}
    assert runs_nothing(project.build())

    project.build("--target", "clean")
    assert project.manifests() == {}


def test_an_object_library_is_enforced_by_what_links_it(either_project):
    project = either_project
    code = """
        add_library(objects OBJECT alpha.cu)
        add_library(whole SHARED)
        target_link_libraries(whole PRIVATE objects)
    """
    project.create(code, "alpha")
    project.write(limit("objects", 256))
    project.configure()
    project.build("--target", "whole")
    project.write(limit("objects", 255))
    for target in ("whole", "objects_cudabloat", "all"):
        assert "error: objects: shared 256 B" in project.build("--target", target, succeeds=False)


def test_a_change_to_a_source_breaks_the_budget(project):
    project.create("add_library(kernels alpha.cu)", "alpha")
    project.write(limit("kernels", 256))
    project.configure()
    project.build()
    project.write({"alpha.cu": (project.source / "alpha.cu").read_text().replace("[64]", "[65]")})
    assert "shared 260 B is over the budget of 256 B by 4 B" in project.build(succeeds=False)


def test_the_step_sees_the_file_after_the_users_own(project):
    code = """
        add_library(kernels SHARED alpha.cu)
        add_custom_command(TARGET kernels POST_BUILD COMMAND strip $<TARGET_FILE:kernels> VERBATIM)
    """
    project.create(code, "alpha")
    project.configure()
    project.build("--target", "kernels")
    assert project.manifests()["kernels"].file_size == project.find("libkernels.so").stat().st_size


@pytest.mark.download
def test_a_path_that_an_old_ninja_cannot_read_in_a_depfile(some_project, tmp_path):
    project = some_project
    project.source, project.build_dir = tmp_path / "R&D's", tmp_path / "R&D's build"
    project.write(without_compiler("k"))
    ninja = f"-DCMAKE_MAKE_PROGRAM={released.program('ninja==1.11.1.1', 'ninja')}"
    project.configure(
        "-DCUDABLOAT_OUTPUT_DIR=kept", *([ninja] if "Ninja" in project.generator else [])
    )
    assert "cudabloat: k: " in project.build()
    assert runs_nothing(project.build())
    (copy,) = project.source.rglob("*.cudabloat.json")
    copy.unlink()
    project.build()
    assert copy.exists()


def test_each_ratchet_has_its_own_accept_and_watches_its_whole_folder(project):
    project.write(without_compiler("a", code="configure_file(k.ptx b.ptx COPYONLY)\n"))
    listing = (project.source / "CMakeLists.txt").read_text() + "cudabloat_add_file(b b.ptx)"
    toml = f'[tool.cudabloat]\nmode = "warn"\n{BUDGET}growth.file_size = 0'
    project.write({"CMakeLists.txt": listing, "pyproject.toml": toml})
    project.configure()
    project.build()
    project.build("--target", "a_accept")
    baselines = project.source / "cudabloat-baseline"
    assert [folder.name for folder in baselines.iterdir()] == ["a"]
    assert "1 budget met" in project.build()

    project.write({"cudabloat-baseline/a/deep/down/note": "one"})
    assert "cudabloat: a: " in project.build()
    (baselines / "a/deep/down").rename(baselines / "a/deep/moved")
    log = project.build()
    assert "cudabloat: a: " in log
    assert "budgets of b" not in log


def test_the_last_step_waits_for_a_custom_target_that_changes_a_file(project):
    code = """
        add_library(kernels SHARED alpha.cu)
        add_custom_target(pad ALL COMMAND sleep 0.3 COMMAND truncate -s 9M $<TARGET_FILE:kernels>)
        add_custom_target(after ALL)
        add_dependencies(after cudabloat_patterns)
    """
    project.create(code, "alpha", toml=f"{BUDGET}max.file_size = '8 MB'")
    project.configure()
    project.build("-j4", succeeds=False)
    assert project.manifests()["kernels"].file_size == 9 * 1024**2


def test_a_target_that_loses_the_only_match_with_all_its_device_code(project):
    code = "add_library(first SHARED host.cpp)\nadd_library(second SHARED beta.cu)"
    project.create(code, "beta", toml=f"{BUDGET}where.kernel = 'put*'\nmax.kernels = 1")
    project.write({"host.cpp": f'extern const char ptx[] = R"({samples.PTX.decode()})";'})
    project.configure()
    project.build()
    project.write({"host.cpp": "int host;"})
    for _ in range(2):
        assert "matches nothing" in project.build("--target", "first", succeeds=False)
