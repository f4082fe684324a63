"""Takes the pictures in docs/images from released libraries. `./dev screenshots` runs this."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from support import ROOT, browser, released
from support.cli import output
from support.pages import measured
from support.programs import CHROMIUM, required

TARGETS = {
    "xgboost": "xgboost.so",
    "bitsandbytes": "bnb132.so",
    "nvjpeg": "nvjpeg13.so",
    "cudadevrt": "cudadevrt12.a",
}
BUDGETS = """\
[[tool.cudabloat.budget]]
target = "xgboost"
where = { arch = "sm_90" }
max = { spills = 0 }
reason = "Spills slow the histogram kernels"

[[tool.cudabloat.budget]]
target = "xgboost"
max = { file_size = "250 MiB", kernels = 2500 }

[[tool.cudabloat.budget]]
target = "bitsandbytes"
max = { device_size = "3 MiB", registers = 255 }

[[tool.cudabloat.budget]]
target = "nvjpeg"
max = { file_size = "7 MiB" }
"""
COMMITS = 100


def overview(page):
    for target, name in TARGETS.items():

        def rename(artifact, target=target):
            artifact.file = f"lib{target}{Path(artifact.file).suffix}"

        measured(released.library(name), Path("build").resolve(), target, rename, BUDGETS)
    output("browse", "build", "--no-open", "-o", page)


def treemap(page):
    Path("libtorch_cuda.so").symlink_to(released.library("torch_cuda.so"))
    output("libtorch_cuda.so", "--by=namespace,template", "--show=device_size", "-o", page)


def history(page):
    script = f"import history; history.record_commits({COMMITS})"
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("benchmarks", "tests"))
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": paths}
    )
    output("history", "--last", COMMITS, "-o", page)


PICTURES = {"browse": (overview, 706), "treemap": (treemap, 768), "history": (history, 700)}


def take(name, chromium):
    write_page, height = PICTURES[name]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        page = Path(scratch, "page.html")
        write_page(page)
        tab = chromium.new_page(viewport={"width": 1280, "height": height})
        browser.visit(tab, page.as_uri()).screenshot(path=ROOT / "docs" / "images" / f"{name}.png")
        os.chdir(ROOT)


def main():
    with sync_playwright() as playwright:
        # Text without coloured edges makes much smaller files.
        chromium = playwright.chromium.launch(
            executable_path=required(CHROMIUM), args=["--disable-gpu", "--disable-lcd-text"]
        )
        for name in sys.argv[1:] or PICTURES:
            take(name, chromium)


if __name__ == "__main__":
    main()
