"""Time CudaBloat beside cubloaty and cuobjdump, as whole commands. Run by `./dev bench`.

The commands of a comparison take turns on the same two cores, and the fastest run of each counts.
The input is in the page cache for all, and no earlier manifest exists unless the row says so.
"""

import argparse
import compileall
import shutil
import subprocess
import tempfile
import time
import venv
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright
from rows import heading, row

import cudabloat
from cudabloat.binary.survey import Survey
from support import ROOT, browser, forge, released
from support.toolchain import CUOBJDUMP, nvcc, run

MIB = 1024**2
# Short commands run more often, as a busy moment of the machine can cover three runs.
LEAST_SECONDS = 25
LAST_RELEASE = "2fd702d"
SPEED_GOALS = {
    "nvjpeg13.so": 1,
    **{name: 2.5 for name, entry in released.CORPUS.items() if entry["file_size"] >= 100_000_000},
    "torch_cuda.so": 3.5,
}


class Command:
    def __init__(self, *words, prepare=lambda: None):
        self.words, self.prepare = list(map(str, words)), prepare

    def seconds(self):
        self.prepare()
        start = time.perf_counter()
        subprocess.run(self.words, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    def memory(self):
        """The peak of all its processes together, without mapped files. Sampling takes a core."""
        self.prepare()
        process, peak = psutil.Popen(self.words, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                usage = [one.memory_info() for one in (process, *process.children(recursive=True))]
                peak = max(peak, sum(one.rss - one.shared for one in usage))
            time.sleep(0.005)
        assert process.returncode == 0
        return peak


class Benchmark:
    def __init__(self, folder, repeats):
        self.folder, self.repeats = folder, repeats
        self.manifest = folder / "result.cudabloat.json"

    def ours(self, path, previous=None):
        def prepare():
            self.manifest.unlink(missing_ok=True)
            if previous:
                shutil.copy(previous, self.manifest)

        return Command("cudabloat", path, "--manifest", self.manifest, prepare=prepare)

    def fastest(self, *commands):
        rounds = []
        while len(rounds) < self.repeats or sum(map(sum, rounds)) < LEAST_SECONDS:
            rounds.append([command.seconds() for command in commands])
        return [min(times) for times in zip(*rounds)]

    def race(self, work, ours, peer, goal):
        mine, theirs = self.fastest(ours, peer)
        other, ratio = f"{Path(peer.words[0]).name} {theirs:.2f} s", theirs / mine
        row(work, f"{mine:.2f} s", other, f"{ratio:.1f}x", f"at least {goal}x", ratio >= goal)

    def speed(self):
        for name, goal in SPEED_GOALS.items():
            path = released.library(name)
            self.race(f"{name}, whole manifest", self.ours(path), cubloaty(path), goal)

    def memory(self):
        path = released.library("torch_cuda.so")
        mine, theirs = self.ours(path).memory() / MIB, cubloaty(path).memory() / MIB
        cells = f"{mine:.0f} MiB", f"cubloaty {theirs:.0f} MiB", f"{theirs / mine:.1f}x"
        row("torch_cuda.so, memory", *cells, "at most 600 MiB", mine <= 600)

    @cached_property
    def earlier(self):
        """libtorch_cuda without the images of one source: the one of median size."""
        path, earlier = released.library("torch_cuda.so"), self.folder / "earlier.so"
        survey = Survey(Path)
        survey.add_file(path)
        sites = [[payload.entry for payload, _ in site.payloads] for site in survey.sites]
        sites.sort(key=lambda entries: sum(entry.unpacked_size for entry in entries))
        entries = sites[len(sites) // 2]
        start, end = entries[0].start - len(forge.fatbin()), entries[-1].end
        with shutil.copy(path, earlier).open("r+b") as file:
            file.seek(start)
            file.write(bytes(end - start))
        return earlier

    def reuse(self):
        path = released.library("torch_cuda.so")
        self.ours(self.earlier).seconds()
        ours = self.ours(path, previous=self.manifest.rename(self.folder / "earlier.json"))
        self.race("torch_cuda.so, one source changed", ours, cubloaty(path), 10)

    @cached_property
    def last_release(self):
        """Its command line, installed from this repository into an environment of its own."""
        source, programs = self.folder / "release", self.folder / "environment" / "bin"
        run("git", "clone", "--quiet", ROOT, source)
        run("git", "-C", source, "checkout", "--quiet", LAST_RELEASE)
        venv.create(programs.parent, with_pip=True)
        run(programs / "pip", "install", "--quiet", source)
        return programs / "cudabloat"

    def against_release(self, work, ours, theirs, most_time=None, most_memory=None):
        for what, unit, most, (now, before) in (
            ("time", "{:.2f} s", most_time, self.fastest(ours, theirs)),
            ("memory", "{:.0f} MiB", most_memory, [one.memory() / MIB for one in (ours, theirs)]),
        ):
            cells = unit.format(now), f"0.1.0 {unit.format(before)}", f"{now / before:.2f}x"
            goal = (f"at most {most}x", now <= most * before) if most else ()
            row(f"{work}, {what}", *cells, *goal)

    def browse(self):
        path = released.library("bnb132.so")
        page = Command("cudabloat", "browse", path, "--no-open", "-o", self.folder / "page.html")
        mine, text = self.fastest(page, Command("cudabloat", path))
        cells = f"{mine:.2f} s", f"text report {text:.2f} s", f"{mine / text:.1f}x"
        row("bnb132.so, browse", *cells, "at most 3x", mine <= 3 * text)

    def diff(self):
        """Each release compares manifests of its own."""
        same, changed = [], []
        for number, program in enumerate(("cudabloat", self.last_release)):
            old, new = (self.folder / f"{side}{number}.json" for side in ("old", "new"))
            for path, manifest in (self.earlier, old), (released.library("torch_cuda.so"), new):
                Command(program, path, "--manifest", manifest).seconds()
            same.append(Command(program, "diff", new, new))
            changed.append(Command(program, "diff", old, new))
        self.against_release("torch_cuda.so, diff with itself", *same, 0.5, 0.5)
        self.against_release("torch_cuda.so, diff of one source", *changed)

    def opcodes(self):
        path = released.library("curand13.so")
        ours = Command("cudabloat", path, "--by=kernel,arch", "--show=op.IMAD", "--format=csv")
        self.race("curand13.so, opcode counts", ours, Command(CUOBJDUMP, "-sass", path), 50)

    def scaling(self):
        source, cubin = self.folder / "many.cu", self.folder / "many.cubin"
        kernel = "__global__ void copy_00000_{0}(float* x) {{ x[threadIdx.x] *= {0}; }}\n"
        source.write_text("".join(map(kernel.format, range(500))))
        nvcc("-cubin", "-arch=sm_90", source, "-o", cubin)
        commands = []
        for count in (40, 400):
            copies = (cubin.read_bytes().replace(b"_00000_", b"_%05d_" % n) for n in range(count))
            path = self.folder / f"{count}.fatbin"
            path.write_bytes(forge.fatbin(*map(forge.entry, copies)))
            commands.append(self.ours(path))
        self.linear("200,000 kernels", "20,000 kernels", commands)

    def linear(self, large, small, commands):
        for what, unit, (few, many) in (
            ("time", "{:.2f} s", self.fastest(*commands)),
            ("memory", "{:.0f} MiB", [command.memory() / MIB for command in commands]),
        ):
            cells = unit.format(many), f"{small} {unit.format(few)}", f"{many / few:.1f}x"
            row(f"{large}, {what}", *cells, "at most 12x", many <= 12 * few)

    def page(self):
        """From starting the browser to the first screen, and then the work of a search."""
        path, empty = self.folder / "torch.html", self.folder / "empty.html"
        Command("cudabloat", released.library("torch_cuda.so"), "-f", "html", "-o", path).seconds()
        size = path.stat().st_size
        row("torch_cuda.so, page", f"{size / 1e6:.1f} MB", "", "", "at most 15 MB", size <= 15e6)
        empty.write_text("<main data-view>empty</main>")
        visits = [Visit(path), Visit(empty)]
        mine, theirs = self.fastest(*visits)
        cells = f"{mine:.2f} s", f"empty page {theirs:.2f} s", f"{mine / theirs:.1f}x"
        row("torch_cuda.so, page ready", *cells, "at most 5x", mine <= 5 * theirs)
        most = visits[0].most_elements()
        cells = f"{most:,} elements", "145,000 bodies", ""
        row("torch_cuda.so, page at its fullest", *cells, "not one for each", most < 14_500)

    def trace(self):
        """The recorded launches of saxpy, each with its call and its range, over and over."""
        commands = []
        for count in (100_000, 1_000_000):
            path = forge.long_trace(self.folder / f"{count}.sqlite", count)
            commands.append(Command("cudabloat", "trace", path))
        self.linear("1,000,000 launches", "100,000 launches", commands)
        before = Command(self.last_release, "trace", path)
        self.against_release("1,000,000 launches", commands[-1], before, 0.25)


class Visit:
    def __init__(self, path):
        self.url = path.as_uri()

    def seconds(self):
        with sync_playwright() as playwright:
            start = time.perf_counter()
            with browser.launch(playwright, shutil.which("chromium")) as chromium:
                browser.visit(chromium.new_page(), self.url)
                return time.perf_counter() - start

    def most_elements(self):
        views = ["view=kernels", "view=kernels&q=elementwise", "view=treemap&by=kernel"]
        views += ["view=treemap&by=source&then=kernel", "view=treemap&in=namespace:at::native"]
        with sync_playwright() as playwright:
            chromium, counts = browser.launch(playwright, shutil.which("chromium")), []
            for view in views:
                page = browser.visit(chromium.new_page(), f"{self.url}#{view}")
                page.locator(".tile, tbody tr").first.wait_for()
                counts.append(page.locator("*").count())
            return max(counts)


def cubloaty(path):
    return Command("cubloaty", path, "--format", "json")


def main():
    parts = ("speed", "memory", "reuse", "opcodes", "scaling", "page", "browse", "diff", "trace")
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    # pip compiles what it installs, as it did for cubloaty; an editable install is left as it is.
    compileall.compile_dir(Path(cudabloat.__file__).parent, quiet=1)

    heading()
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder), options.repeats)
        for part in options.only or parts:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
