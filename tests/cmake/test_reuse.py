"""What a build step spares itself, which must never change a result."""

import shutil

import pytest

from cudabloat.binary.manifest import read_manifest
from cudabloat.build_tree.state import STATE_FOLDER
from support import samples
from support.project import BUDGET, kernel

MANIFEST = "libmixed.so.cudabloat.json"


def host(size):
    return {"host.cpp": f"extern const char table[{size}] = {{1}};"}


@pytest.fixture
def build(project, monkeypatch):
    """Build, and return the log with the modules that the steps have imported."""

    def run(succeeds=True):
        with monkeypatch.context() as patch:
            patch.setenv("PYTHONPROFILEIMPORTTIME", "1")
            return project.build(succeeds=succeeds)

    return run


def has_judged(log):
    return "cudabloat.library.table.rows" in log


def afresh(project):
    """Return the manifest that a step writes which remembers nothing."""
    state = project.build_dir / STATE_FOLDER
    shutil.rmtree(state / "store", ignore_errors=True)
    for path in (*state.glob("*.relink"), project.find(MANIFEST)):
        path.unlink()
    project.build()
    return project.find(MANIFEST).read_bytes()


def test_the_analyzer_starts_only_when_a_verdict_may_change(project, build):
    on_kernels = f'{BUDGET}max = {{ shared = 256, device_size = "1 MB" }}\nrequire = "BAR"\n'
    project.create("add_library(mixed SHARED alpha.cu host.cpp)", "alpha", toml=on_kernels)
    project.write(host(100))
    project.configure()
    first = build()
    assert has_judged(first)
    assert first.count("cudabloat.hook.step.analyzer.entry") == 1
    for unneeded in ("sass.operands", "table.code", "gate.growth", "records.git", "argparse"):
        assert unneeded not in first

    project.write({**host(50_000), "alpha.cu": f"{kernel('alpha')}// a remark"})
    log = build()
    assert "msgspec" not in log
    assert "(+" in log
    assert "1 kernel for sm_90, 1 budget met" in log
    assert project.find(MANIFEST).read_bytes() == afresh(project)

    project.write({"alpha.cu": kernel("alpha").replace("[64]", "[65]")})
    assert "shared 260 B is over the budget" in build(succeeds=False)

    size = project.find("libmixed.so").stat().st_size
    on_file = f"{BUDGET}max.file_size = {size + 20_000}"
    project.write({"pyproject.toml": on_file})
    assert has_judged(build())
    project.write(host(60_000))
    assert not has_judged(build())
    project.write(host(90_000))
    assert "file_size" in build(succeeds=False)


def test_a_budget_that_is_edited_without_configuring_is_read(project):
    project.create("add_library(mixed SHARED alpha.cu)", "alpha", toml=f"{BUDGET}max.shared = 256")
    project.configure("-DCMAKE_SUPPRESS_REGENERATION=ON")
    project.build()
    project.write({"pyproject.toml": f"{BUDGET}max.shared = 255", "alpha.cu": kernel("alpha")})
    assert "shared 256 B is over the budget" in project.build(succeeds=False)


def test_targets_share_what_they_have_read(project, build):
    code = f"""
        cudabloat_add_file(first "{samples.cubin()}")
        cudabloat_add_file(second "{samples.cubin()}")
        add_dependencies(second first)
    """
    project.create(code)
    project.configure()
    project.build("--target", "first")
    (entry,) = (project.build_dir / STATE_FOLDER).glob("store/*/*")
    written = entry.stat().st_ino
    build()
    first, second = (project.find(f"{name}.cudabloat.json") for name in ("first", "second"))
    assert read_manifest(second).contents == read_manifest(first).contents
    assert entry.stat().st_ino == written

    whole = entry.read_bytes()
    entry.write_bytes(whole[:-9])
    second.unlink()
    project.find("second.*.relink").unlink()
    build()
    assert read_manifest(second).contents == read_manifest(first).contents
    assert entry.read_bytes() == whole


def test_objects_that_keep_their_size_and_time(project):
    launcher = project.source / "launcher.sh"
    script = '"$@" && while [ "$1" != -o ]; do shift; done && touch -d @1 "$2"'
    code = f'set(CMAKE_CUDA_COMPILER_LAUNCHER sh "{launcher}")\nadd_library(parts OBJECT k.cu)'
    project.create(code, toml=f'{BUDGET}forbid = "FMUL"\n')
    text = "__global__ void k(float* x) { *x += x[1]; }"
    project.write({launcher.name: script, "k.cu": text})
    project.configure()
    project.build()
    size = project.find("k.cu.o").stat().st_size
    project.write({"k.cu": text.replace("+=", "*=")})
    assert "FMUL is forbidden" in project.build(succeeds=False)
    assert project.find("k.cu.o").stat().st_size == size


def test_a_host_edit_starts_one_script_for_each_link_and_one_at_the_end(project, build):
    code = """
        add_library(objects OBJECT alpha.cu host.cpp)
        add_library(archive STATIC $<TARGET_OBJECTS:objects>)
        add_library(mixed SHARED $<TARGET_OBJECTS:objects>)
        add_library(other SHARED beta.cu host.cpp)
    """
    budgets = f"{BUDGET}where.kernel = 'alpha*'\nmax.shared = 256\n{BUDGET}max.file_size = '9 MB'"
    project.create(code, "alpha", "beta", toml=budgets)
    project.write(host(100))
    project.configure()
    project.build()

    project.write(host(20_000))
    log = build()
    assert log.count("cudabloat.hook.step.script") == 4
    assert "msgspec" not in log
    assert project.find(MANIFEST).read_bytes() == afresh(project)


def test_without_budgets_only_the_step_that_reads_an_image_loads_numpy(project, build):
    code = """
        add_library(objects OBJECT alpha.cu)
        add_library(archive STATIC $<TARGET_OBJECTS:objects>)
        add_library(mixed SHARED $<TARGET_OBJECTS:objects>)
    """
    project.create(code, "alpha", toml="[tool.cudabloat]\nmode = 'error'")
    project.configure()
    log = build()
    assert log.count("1 kernel for sm_90, no budgets") == 3
    assert log.count(" numpy\n") == 1
    assert "cudabloat.library.table" not in log
    assert "gate.judge" not in log


def test_a_manifest_that_has_outlived_the_state_goes_with_the_device_code(project):
    ptx = r".version 8.0\n.target sm_90\n.address_size 64\n.entry late()\n{\nret;\n}\n"
    project.create(
        "add_library(mixed SHARED host.cpp)\nadd_library(other STATIC alpha.cu)", "alpha"
    )
    project.write({"host.cpp": f'extern const char text[] = "{ptx}";'})
    project.configure()
    project.build()
    manifest = project.find(MANIFEST)

    shutil.rmtree(project.build_dir / STATE_FOLDER)
    project.write(host(100))
    project.configure()
    project.build()
    assert not manifest.exists()
