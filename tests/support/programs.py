"""Programs that `./dev` cannot install, and `.ci/run` does."""

import os
import shutil
import subprocess

import pytest


def required(name):
    """The path of a program. Without it a test fails in CI, and is skipped elsewhere."""
    path = shutil.which(name)
    if not path or subprocess.run([path, "--version"], capture_output=True).returncode:
        if os.environ.get("CI"):
            pytest.fail(f"{name} is not on PATH")
        pytest.skip(f"left out, as {name} is not on PATH")
    return path
