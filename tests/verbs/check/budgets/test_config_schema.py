"""The schema of `[tool.cudabloat]` accepts what the parser accepts, and catches its typos."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest
import tomli

from support import ROOT
from support.cli import output
from support.scenarios import BUDGET, SCENARIOS


def is_valid(toml):
    validator = jsonschema.Draft7Validator(json.loads(output("--schema", "tool")))
    return validator.is_valid(tomli.loads(toml)["tool"]["cudabloat"])


def test_it_accepts_whatever_works():
    manual = "".join(path.read_text() for path in ROOT.glob("docs/**/*.md"))
    texts = [
        *re.findall(r"```toml\n(\[+tool.cudabloat.*?)```", manual, re.DOTALL),
        *(path.read_text() for path in ROOT.glob("examples/*/pyproject.toml")),
        *(case.toml for _, cases in SCENARIOS.values() for case in cases if case.status < 2),
        BUDGET + 'max = { File-Size = " 1_5.5mib", op_ldg = "3", "op.STL" = 0, op.DFMA = 1 }',
        f'[tool.cudabloat]\nmode = "Warn"\n{BUDGET}growth.spills = "0.5 %"\ngpus = "SM_90a"',
    ]
    assert len(texts) > 40
    assert [text for text in texts if not is_valid(text)] == []


@pytest.mark.parametrize(
    "budget",
    [
        "max.spils = 0",
        "maks.spills = 0",
        "max.spills = -1",
        'max.file_size = "1,5 MB"',
        'max.file_size = "5%"',
        'max.registers = "1 kB"',
        'where.kernal = "a"\nmax.spills = 0',
        'when.confg = "a"\nmax.spills = 0',
        'each = "kernels"\nmax.spills = 0',
        "each = []\nmax.spills = 0",
        'optional = "yes"\nmax.spills = 0',
        'gpus = ["90"]',
        'reason = "It bounds nothing"',
    ],
)
def test_it_refuses_what_the_parser_refuses(budget, check):
    assert check(BUDGET + budget).status == 2
    assert not is_valid(BUDGET + budget)


@pytest.mark.parametrize(("metric", "status"), [("spills", 0), ("spils", 1)])
def test_validate_pyproject_finds_it(metric, status, tmp_path):
    (tmp_path / "pyproject.toml").write_text(f"{BUDGET}max.{metric} = 0")
    command = (sys.executable, "-m", "validate_pyproject", tmp_path / "pyproject.toml")
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    assert ("spils" in result.stderr) == bool(status)
