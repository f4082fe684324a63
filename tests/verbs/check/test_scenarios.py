"""Run the scenarios through `check` and Python. tests/cmake/test_gate.py runs them in a build."""

from pathlib import Path

import pytest

import cudabloat as api
from support.scenarios import BUDGET, SCENARIOS, manifest

CASES = [(name, scenario) for name, scenarios in SCENARIOS.values() for scenario in scenarios]


@pytest.mark.parametrize(("name", "scenario"), CASES, ids=lambda value: str(value)[-90:])
def test_a_scenario(name, scenario, check):
    status, out, err = check(scenario.toml, "--when=config=Release", on=name)
    assert status == scenario.status, out + err
    assert scenario.says in out + err, out + err
    try:
        result = api.check(manifest(name), when={"config": "Release"})
    except api.ConfigError as error:
        assert status == 2
        assert error.message in err
    else:
        assert result.status == status
        assert all(verdict.judged for verdict in result.verdicts if verdict.status == "passed")


@pytest.mark.parametrize(
    ("budget", "status"),
    [
        ("max.device_size = 0", 0),
        ("max = { kernels = 0, code_size = 0, ptx_size = 0 }", 0),
        ("max.spills = 0", 2),
        ("min.registers = 1", 2),
        ('forbid = ["DFMA"]', 2),
        ('gpus = ["sm_90"]', 2),
        ('where.arch = "sm_90"\nmax.spills = 0', 2),
        ('each = "kernel"\nmax.code_size = 100', 2),
        ("optional = true\nmax.spills = 0", 0),
        ("min.kernels = 1", 1),
    ],
)
def test_a_file_without_device_code(budget, status, check):
    assert check(BUDGET + budget, on="host_only").status == status


def test_a_bound_need_judge_only_one_of_its_inputs(check):
    assert check(BUDGET + "max.spills = 0", manifest("archive"), on="host_only").status == 0
    # One target lacks the name, and the other has it only where there is nothing to judge.
    budget = 'where = { source = "resources.cu", part = "container" }\nmax.spills = 0'
    assert check(BUDGET + budget, manifest("archive")).status == 2


def test_a_verdict_says_how_much_it_judged(check):
    check(BUDGET + 'max = { spills = "1 MB", file_size = "9 MB" }')
    library = api.load(manifest("library"))
    spills, size = api.check(library).verdicts
    assert (spills.judged, spills.judged_unit) == (13, "kernels")
    assert (size.judged, size.judged_unit) == (library.query()["file_size"], "bytes")


def test_a_budget_keeps_its_identity_when_it_moves(check):
    def identities(toml):
        check(toml)
        return [verdict.budget for verdict in api.check(manifest("library")).verdicts]

    first, second = f"{BUDGET}max.stack = 1\n", f"{BUDGET}max.shared = 1\n"
    assert identities(first + second) == identities(f"\n# Moved.\n{second}{first}")[::-1]
    assert len(set(identities(first + first))) == 2


def test_a_failure_goes_before_a_budget_that_could_not_be_checked(check):
    Path("pyproject.toml").write_text(
        f'{BUDGET}max.spills = 0\n{BUDGET}where.kernel = "x"\nmax.stack = 0'
    )
    result = api.check(manifest("library"))
    assert result.status == 1
    assert [verdict.status for verdict in result.verdicts] == ["failed", "unmatched"]
    assert [problem.severity for problem in result.problems] == ["error"]


def test_a_budget_for_a_patch_applies_to_a_binary_that_records_none(check):
    budget = BUDGET + 'when.cuda = "13.5.88"\nmax.spills = 0'
    assert check(budget).status == check(budget, "--when=cuda=13.5.88").status == 1
    assert check(budget, "--when=cuda=13.5.87").status == 2
    assert "is not a CUDA version" in check(budget, "--when=cuda=13.x").err


def test_a_percentage_that_bounds_no_group_is_not_met(check):
    budget = BUDGET + 'each = "kernel"\ngrowth.code_size = "1%"'
    check(budget, "--target=kernels", "--accept", on="workload")
    assert check(budget, "--target=kernels", on="workload").status == 0
    (baseline,) = Path().glob("cudabloat-baseline/*/*.toml")
    baseline.write_text(
        "format_version = 3\n[measures]" + baseline.read_text().split("[measures]")[1]
    )
    status, _, err = check(budget, "--target=kernels", on="workload")
    assert status == 2
    assert "and every kernel is new" in err


@pytest.mark.parametrize(
    ("budgets", "status"),
    [
        (['when.config = "Release,MinSizeRel"'], 2),
        (['when.cuda = ">=99"'], 2),
        (['where.arch = "sm_86"'], 2),
        (['target = "*.whl"'], 2),
        (['when.config = "Debug"\noptional = true'], 0),
        (['when.config = "Debug"\noptional = true', 'when.config = "MinSizeRel"'], 2),
        (['target = "other"\noptional = true'], 0),
        (['target = "other"\noptional = true', 'target = "*.whl"'], 2),
    ],
)
def test_a_check_that_judges_nothing_passes_only_if_every_budget_is_optional(
    budgets, status, check
):
    toml = "".join(f"{BUDGET}{budget}\nmax.spills = 0\n" for budget in budgets)
    assert check(toml, "--when=config=Release").status == status


def test_when_does_not_overrule_what_a_build_recorded(check):
    budget = BUDGET + 'when = { config = "Release", cuda = "13" }\nmax.file_size = 1'
    assert check(budget, "--when=config=release", "--when=cuda=13", on="built").status == 1
    for given in ("config=Debug", "cuda=12.8"):
        for action in ((), ("--accept",)):
            status, _, err = check(budget, f"--when={given}", *action, on="built")
            assert status == 2
            assert "and --when says" in err


def test_python_refuses_arguments_of_the_wrong_shape():
    with pytest.raises(TypeError, match="takes a mapping"):
        api.check(manifest("library"), when="config=Release")
    with pytest.raises(TypeError, match="give PTX as bytes"):
        api.load(".version 9.0\n.target sm_90\n")
    library = api.load(manifest("library"))
    assert api.coverage(library, gpu=api.Arch.parse("sm_90")) == api.coverage(library, gpu="sm_90")
    opcodes = library.kernel("plain", arch="sm_90").opcodes
    assert "EXIT" in opcodes
    assert "HGMMA" not in opcodes
    assert opcodes.get("HGMMA", 0) == 0
    for ask in (opcodes.get, opcodes.__contains__):
        with pytest.raises(api.QueryError, match="did you mean 'DFMA'"):
            ask("DFAM")


def test_a_check_that_is_off_is_not_called_fine(check):
    assert "not checked" in check(BUDGET + "max.spills = 0", "--mode=off", "-fmarkdown").out
