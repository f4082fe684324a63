"""Budgets from properties, variables, cudabloat_budget() and pyproject.toml."""

import pytest

from support.cli import cudabloat
from support.project import BUDGET

LIBRARY = "add_library(kernels alpha.cu)\n"
OFF = "set_property(TARGET kernels PROPERTY CUDABLOAT OFF)\n"


def test_a_property_with_a_generator_expression(either_project):
    project = either_project
    project.create(
        f"""{LIBRARY}set_target_properties(kernels PROPERTIES
            CUDABLOAT_MAX_SHARED "$<$<CONFIG:Release>:0.1 kB>")""",
        "alpha",
    )
    project.configure()
    log = project.build("--target", "kernels", succeeds=False)
    assert "CMakeLists.txt:6: error: kernels: shared 0.256 kB is over the budget of 0.1 kB" in log
    assert "no budgets" in project.build("--target", "kernels", config="Debug")


def test_a_variable_initialises_the_property(either_project):
    project = either_project
    project.create(LIBRARY, "alpha")
    project.configure("-DCUDABLOAT_MAX_OP_BAR=0")
    assert "op.BAR 1 is over the budget of 0" in project.build(
        "--target", "kernels", succeeds=False
    )
    project.configure("-DCUDABLOAT_MAX_OP_BAR=1")
    assert "1 budget met" in project.build("--target", "kernels")


def test_a_percentage_bounds_the_occupancy(project):
    bounds = """cudabloat_budget(kernels MIN occupancy=50%)
        set_property(TARGET kernels PROPERTY CUDABLOAT_MAX_OCCUPANCY 10)"""
    project.create(LIBRARY + bounds, "alpha")
    project.configure()
    log = project.build("--target", "kernels", succeeds=False)
    assert "occupancy 100% is over the budget of 10%" in log
    assert "minimum" not in log


def test_the_full_record(project):
    call = """
        cudabloat_budget(kernels WHERE kernel=gone OPTIONAL MAX stack=0)
        cudabloat_budget(kernels
          WHEN config=Release cuda=12.* cuda=13.*
          WHERE "kernel=re:^(alpha|beta)" arch=sm_80 arch=sm_90
          EXCEPT source=beta.cu
          EACH kernel arch
          MAX "shared=0.2 KiB" MIN registers=1
          REQUIRE STS FORBID BAR
          REASON "Says \\"why\\"; in $ and \u00fc")
    """
    project.create("add_library(kernels alpha.cu beta.cu)" + call, "alpha", "beta")
    project.configure()
    log = project.build(succeeds=False)
    assert "1 budget failed" in log
    assert "CMakeLists.txt:6: error: kernels: BAR is forbidden, but occurs 1 time" in log
    assert '(Says "why"; in $ and \u00fc)' in log
    assert "shared 0.25 KiB is over the budget of 0.199 KiB" in log
    assert "    beta" not in log

    # The manifest carries the budgets of the CMake code.
    status, _, err = cudabloat("check", project.build_dir, "--config", "/dev/null")
    assert status == 1
    assert err.count("CMakeLists.txt:6: error: ") == 2


def test_a_release_budget_is_skipped_in_a_debug_build(either_project):
    project = either_project
    project.create(
        LIBRARY, "alpha", toml=BUDGET + 'when = { config = "Release" }\nmax = { shared = 0 }'
    )
    project.configure()
    note = "note: kernels: budget skipped: it is for config Release, and this is Debug"
    assert note in project.build(config="Debug")
    project.build(config="Release", succeeds=False)


def test_modes(project):
    project.create(
        LIBRARY, "alpha", toml=f'[tool.cudabloat]\nmode = "warn"\n{BUDGET}max = {{ shared = 0 }}'
    )
    project.configure()
    assert "pyproject.toml:3: warning: kernels: shared 256 B" in project.build()
    project.configure("-DCUDABLOAT_MODE=error")
    project.build("--target", "kernels", succeeds=False)
    project.configure("-DCUDABLOAT_MODE=off", "-DCUDABLOAT_PYTHON=/no/python")
    assert "cudabloat" not in project.build()


@pytest.mark.parametrize(
    ("code", "toml", "message"),
    [
        ("", BUDGET + 'target = "kernel"\nmax = { stack = 0 }', "did you mean 'kernels'?"),
        (
            "",
            BUDGET + 'max = { stack = "1,5 MB" }',
            "pyproject.toml:1: error: max: stack: '1,5 MB' has a comma",
        ),
        ("", "[tool", "invalid TOML"),
        (
            "set_target_properties(kernels PROPERTIES CUDABLOAT_MAX_FILESIZE 1)",
            "",
            "CMakeLists.txt:5: error: CUDABLOAT_MAX_FILESIZE does not name a metric; did you mean",
        ),
        ("set_property(TARGET kernels PROPERTY CUDABLOAT_MAX_STACK large)", "", "is not a size"),
        ("cudabloat_budget(kernel MAX stack=0)", "", 'there is no target "kernel"'),
        ("cudabloat_budget(kernels MAX stack 0)", "", "MAX takes <name>=<value>"),
        ("cudabloat_budget(kernels REASON why)", "", "bounds nothing"),
        ("cudabloat_budget(kernels MAX stack=0 spills=${UNDEFINED})", "", "a value is missing"),
        ('cudabloat_budget(kernels MAX "stack=$<$<CONFIG:Release>:${NONE}>")', "", "is missing"),
        ("cudabloat_budget(kernels WHEN config=${UNDEFINED} MAX stack=0)", "", "is missing"),
        (f"{OFF}cudabloat_budget(kernels MAX stack=0)", "", "its property CUDABLOAT is OFF"),
        (f"{OFF}set_property(TARGET kernels PROPERTY CUDABLOAT_MAX_STACK 0)", "", "is OFF"),
        ("set(CUDABLOAT_MODE loud)", "", "unknown mode 'loud'"),
        ("set(CUDABLOAT_CONFIG gone.toml)", "", "gone.toml: error: cannot read it"),
    ],
)
def test_mistakes_stop_the_configure_step(code, toml, message, project):
    project.create(LIBRARY + code, "alpha", toml=toml)
    log = project.configure(succeeds=False)
    assert message in log, log
    assert log.count("CMake Error") == 1, log


def test_a_kernel_pattern_must_match_in_one_of_its_targets(project):
    def budget(pattern, target="*"):
        text = f'{BUDGET}target = "{target}"\nwhere.kernel = "{pattern}"\nmax.stack = 0'
        project.write({"pyproject.toml": text})

    project.create(LIBRARY + "add_library(others beta.cu)", "alpha", "beta")
    budget("alpha*")
    project.configure()
    project.build("--parallel", 2)
    for target in ("*", "kernels"):
        budget("alpah*", target)
        for _ in range(2):
            assert "matches nothing; did you mean 'alpha*'?" in project.build(succeeds=False)
