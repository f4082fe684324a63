"""The repair step of examples/wheel, read by cibuildwheel and run as it runs that on Linux."""

import os
import random
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import ROOT
from support.toolchain import run

EXAMPLE = ROOT / "examples/wheel/pyproject.toml"
TAG = f"py3-none-linux_{os.uname().machine}"

pytestmark = pytest.mark.nvcc


def repair_command(platform, config, **placeholders):
    pytest.importorskip("cibuildwheel", reason="cibuildwheel needs Python 3.11")
    from cibuildwheel.options import ListFormat, OptionsReader
    from cibuildwheel.util.helpers import prepare_command

    reader = OptionsReader(config, platform=platform, env={})
    command = reader.get("repair-wheel-command", option_format=ListFormat(sep=" && "))
    return prepare_command(command, **placeholders)


@pytest.fixture
def wheel(tmp_path):
    """Make a small wheel, whose library needs one of 200 kB that repairing copies in."""
    numbers = ",".join(map(str, random.Random(0).randbytes(200_000)))
    (tmp_path / "table.c").write_text(f"unsigned char table[] = {{{numbers}}};")
    (tmp_path / "saxpy.c").write_text("extern char table[]; char first() { return *table; }")
    run("cc", "-shared", "-fPIC", "table.c", "-o", "libtable.so", cwd=tmp_path)
    linking = ("-L.", "-ltable", f"-Wl,-rpath,{tmp_path}")
    run("cc", "-shared", "-fPIC", "saxpy.c", *linking, "-o", "libsaxpy.so", cwd=tmp_path)
    path = tmp_path / f"saxpy-1.0-{TAG}.whl"
    texts = {
        "METADATA": "Metadata-Version: 2.1\nName: saxpy\nVersion: 1.0\n",
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {TAG}\n",
        "RECORD": "saxpy/libsaxpy.so,,\n",
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "libsaxpy.so", "saxpy/libsaxpy.so")
        for name, text in texts.items():
            archive.writestr(f"saxpy-1.0.dist-info/{name}", text)
    return path


@pytest.mark.parametrize(("cap", "status"), [("300 kB", 0), ("100 kB", 1)])
def test_the_wheel_is_judged_with_what_repairing_adds(cap, status, wheel, tmp_path):
    assert wheel.stat().st_size < 100_000
    package, repaired = tmp_path / "the project/the package", tmp_path / "repaired wheel"
    package.mkdir(parents=True)
    repaired.mkdir()
    config = package / "pyproject.toml"
    config.write_text(EXAMPLE.read_text().replace("100 MB", cap))
    command = repair_command("linux", config, wheel=wheel, dest_dir=repaired, package=package)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["sh", "-c", command],
        cwd=package.parent,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == status, result.stderr
    assert ("--fit 100kB" in result.stderr) == bool(status)
    assert len(list(repaired.iterdir())) == 1


def test_windows_gets_the_same_check():
    _, on_linux = repair_command("linux", EXAMPLE).split(" && ")
    _, on_windows = repair_command("windows", EXAMPLE).split(" && ")
    assert on_windows == on_linux


def test_the_manual_quotes_the_example():
    page = (ROOT / "docs/reference/ci.md").read_text()
    (recipe,) = re.findall(r"```toml\n(\[tool\.cibuildwheel\].*?)```", page, re.DOTALL)
    assert recipe in EXAMPLE.read_text()
