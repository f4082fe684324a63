"""The manual names all that there is, and its examples run."""

import re
import shutil

import pytest
import tomli

from cudabloat.budgets import config, record
from cudabloat.cli import VERBS
from cudabloat.table.dimensions import DIMENSIONS
from cudabloat.table.metrics import METRICS
from support import ROOT
from support.cli import output
from support.toolchain import compiled, gencode

PAGES = {path: path.read_text() for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
MANUAL = "\n".join(PAGES.values())


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


def test_every_name_is_documented():
    flags = {flag for verb in VERBS for flag in re.findall(r"--[a-z-]+", output(verb, "--help"))}
    in_cmake = re.findall(r"``(CUDABLOAT\w*)``", (ROOT / "cmake/CudaBloat.cmake").read_text())
    names = {*DIMENSIONS, *METRICS, *record.KEYS, *config.KEYS, *in_cmake, *flags}
    missing = {name for name in names if not re.search(rf"(?<![\w-]){name}(?![\w-])", MANUAL)}
    assert missing <= {"--help", "--version"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_budgets_in_the_manual_are_valid(tmp_path):
    examples = [text for text in blocks("toml") if "cudabloat" in tomli.loads(text).get("tool", {})]
    assert examples
    for text in examples:
        (tmp_path / "a.toml").write_text(text)
        assert config.read_config(tmp_path / "a.toml", "a.toml").budgets


def test_python_in_the_manual_runs(tmp_path, monkeypatch, capsys, nvdisasm):
    sources = (ROOT / "examples" / name for name in ("cmake/gemm.cu", "sass/kernels.cu"))
    options = ("-lib", "-DGEMM_TILE=4", *gencode("sm_90", "compute_90"), *sources)
    shutil.copy(compiled("kernels.a", *options), tmp_path / "libkernels.so")
    monkeypatch.chdir(tmp_path)
    for code in blocks("python"):
        exec(code, {})
    assert "sm_90 gemm " in capsys.readouterr().out
