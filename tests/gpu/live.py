"""What the live tests share. They use the machine's own nvcc, and nothing of `support`."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

MARKS = [pytest.mark.cuda_gpu, pytest.mark.nvcc, pytest.mark.programs, pytest.mark.ncu_report]
ROOT = Path(__file__).resolve().parents[2]
COMMAND = (sys.executable, "-m", "cudabloat")


def run(*command, status=0):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status else result.stdout


def rows(*arguments):
    return list(csv.DictReader(io.StringIO(run(*COMMAND, arguments[0], "-fcsv", *arguments[1:]))))


def built(path, source, *options, arch="native"):
    nvcc = os.environ.get("CUDACXX", "nvcc")
    run(nvcc, f"-arch={arch}", ROOT / "tests/kernels" / source, *options, "-o", path)
    return path
