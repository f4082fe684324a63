"""Whether a build is current: `check`, an accept and a record all get one answer."""

import shutil

import pytest

from support.cli import cudabloat
from support.project import BUDGET, GENERATORS, Project, kernel
from support.repositories import commit, git, isolate_git

LISTING = """
    add_custom_target(version BYPRODUCTS version.h VERBATIM
      COMMAND ${CMAKE_COMMAND} -E copy_if_different ${CMAKE_SOURCE_DIR}/version.in version.h)
    add_custom_command(OUTPUT made.cpp DEPENDS made.in VERBATIM
      COMMAND ${CMAKE_COMMAND} -E copy_if_different ${CMAKE_SOURCE_DIR}/made.in made.cpp)
    add_library(archive STATIC beta.cu)
    add_library(other SHARED other.cpp)
    add_library(kernels SHARED alpha.cu host.cpp made.cpp)
    target_include_directories(kernels PRIVATE ${CMAKE_BINARY_DIR})
    target_link_libraries(kernels PRIVATE archive other)
    add_dependencies(kernels version)
    set_property(SOURCE host.cpp PROPERTY COMPILE_DEFINITIONS LEVEL=${LEVEL})
    include(options.cmake)
"""
FILES = {
    "host.cpp": '#include "version.h"\n#include "my size.h"\nint version = VERSION;',
    "my size.h": "",
    "version.in": "#define VERSION 1",
    "made.in": "int made;",
    "other.cpp": "int other;",
    "options.cmake": "",
}


def built(project):
    project.create(LISTING, "alpha", "beta", toml=f'{BUDGET}target = "kernels"\ngrowth.shared = 0')
    project.write(FILES)
    project.configure("-DCUDABLOAT_MODE=warn", "-DLEVEL=1")
    project.build()
    return project


def notes(folder):
    """Return what `check` says of how current the target `kernels` is."""
    lines = (
        cudabloat("check", folder, "--target=kernels").err.replace(" (Release)", "").splitlines()
    )
    return [line.partition("note: ")[2] for line in lines if "kernels is" in line]


@pytest.mark.parametrize("generator", GENERATORS)
def test_what_makes_a_target_out_of_date(generator, tmp_path, detected):
    project = built(Project(tmp_path, detected, generator=generator))
    folder = project.build_dir
    assert notes(folder) == []
    edits = {
        "my size.h": "//",
        "beta.cu": kernel("beta"),
        "made.in": "int new_;",
        "options.cmake": "#",
    }
    for name, text in edits.items():
        project.write({name: text})
        assert notes(folder) == [
            f"kernels is out of date: {name} is newer; it is judged as it was built"
        ]
        comment = cudabloat("check", folder, "--format=markdown").out
        assert comment.splitlines()[0].endswith(", but the build is out of date**")
        project.build()
        assert notes(folder) == []

    # None of these changes its code, though each makes the build tool do something.
    project.write({"other.cpp": "int another;", "pyproject.toml": f"{BUDGET}growth.stack = 0"})
    assert notes(folder) == []
    project.configure("-DUNUSED=1")
    assert notes(folder) == []

    project.configure("-DLEVEL=2")
    project.configure("-DUNUSED=2")
    assert "kernels is out of date" in notes(folder)[0]
    project.build()
    assert notes(folder) == []

    # The command runs, and leaves its output as it was.
    project.write({"made.in": edits["made.in"]})
    project.build()
    assert cudabloat("check", folder, "--accept").status == 0


@pytest.mark.parametrize("generator", GENERATORS[:2])
def test_a_globbed_source_that_comes_or_goes(generator, tmp_path, detected):
    project = Project(tmp_path, detected, generator=generator)
    code = "file(GLOB_RECURSE found CONFIGURE_DEPENDS *.cu)\nadd_library(kernels ${found})"
    project.create(code, "alpha", "beta", toml=f'{BUDGET}target = "kernels"\nmax.shared = 256')
    project.configure()
    project.build()
    assert notes(project.build_dir) == []
    project.write({"more/gamma.cu": kernel("gamma")})
    assert "out of date: more/gamma.cu is new" in notes(project.build_dir)[0]
    (project.source / "beta.cu").unlink()
    assert "out of date: beta.cu is gone" in notes(project.build_dir)[0]


def test_check_accept_and_record_say_the_same(project, tmp_path, monkeypatch):
    isolate_git(monkeypatch, tmp_path)
    monkeypatch.chdir(built(project).source)
    git("init", "--quiet")
    commit()
    project.write({"my size.h": "// Another branch."})
    words = "kernels is out of date: my size.h is newer"
    assert words in notes(project.build_dir)[0]
    for command in (
        ("check", project.build_dir, "--accept"),
        ("history", "--record", project.build_dir),
    ):
        status, _, err = cudabloat(*command)
        assert status == 2
        assert words in err
        assert cudabloat(*command, "--force").status == 0


@pytest.mark.parametrize("loss", ["moved", "header", "deps log"])
def test_what_is_unknown_is_a_note_and_no_refusal(loss, project, tmp_path):
    folder = built(project).build_dir
    if loss == "moved":
        folder = shutil.move(folder, tmp_path / "elsewhere")
    elif loss == "header":
        (project.source / "my size.h").unlink()
    else:
        log = folder / ".ninja_deps"
        log.write_bytes(log.read_bytes()[:99])
    status, _, err = cudabloat("check", folder, "--accept")
    assert status == 0
    assert "note: could not tell if kernels is up to date" in err


def test_no_build_tool_is_needed(project, monkeypatch):
    cache = built(project).build_dir / "CMakeCache.txt"
    cache.write_text(cache.read_text().replace("PROGRAM:FILEPATH=", "PROGRAM:FILEPATH=/gone"))
    monkeypatch.setenv("PATH", "")
    assert cudabloat("check", project.build_dir, "--accept")[::2] == (0, "")


def test_pips_build_is_told_a_command_that_needs_no_cmake(project):
    project.create("add_library(kernels alpha.cu)", "alpha", toml=f"{BUDGET}growth.shared = 0")
    project.configure("-DSKBUILD=2")
    log = project.build(succeeds=False)
    assert f"cudabloat check '{project.build_dir}' --accept" in log
    assert "cudabloat_accept" not in log


@pytest.mark.parametrize("name", ["kernels.plan", "kernels.Release.request"])
def test_an_emptied_state_file_asks_to_configure_again(name, project):
    project.create("add_library(kernels alpha.cu)", "alpha", toml=f"{BUDGET}max.shared = 256")
    project.configure()
    project.find(name).write_text("")
    assert "configure again" in project.build(succeeds=False)
    assert "configure again" in cudabloat("check", project.build_dir).err
    project.configure()
    project.build()


def test_a_target_whose_rule_cannot_be_found_is_not_taken_as_current(project):
    project.create("add_library(kernels SHARED alpha.cu)", "alpha", toml="")
    project.configure()
    project.build()
    rules = project.build_dir / "build.ninja"
    rules.write_text(rules.read_text().replace("build libkernels.so", "build spelled_otherwise.so"))
    assert (
        "could not tell if kernels is up to date: the build has no" in notes(project.build_dir)[0]
    )
