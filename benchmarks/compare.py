"""Times CudaBloat beside cubloaty, cuobjdump and its last release. `./dev bench` runs this.

The commands of a comparison take turns on the same cores, and the fastest run of each counts. Those
are two, except in `cores` and `release`, which have the whole machine. The input is in the page
cache for all, and no earlier manifest exists unless the row says so.
"""

import argparse
import compileall
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import psutil
from table import print_heading, print_row

import cudabloat
from cudabloat.binary.walk import Walker
from support import ROOT, browser, forge, released
from support.toolchain import CUOBJDUMP, nvcc, run

MIB = 1024**2
ALL_CORES = os.sched_getaffinity(0)
LAST_RELEASE = "83af138"
COMPARISONS = (
    *("speed", "cores", "release", "memory", "reuse", "opcodes", "symbols"),
    *("scaling", "page", "browse", "trace"),
)
SPEED_GOALS = {
    "nvjpeg13.so": 1,
    **{name: 2.5 for name, entry in released.CORPUS.items() if entry["file_size"] >= 100_000_000},
    "torch_cuda.so": 3.5,
}
MANY_CORES = 16
GOALS_ON_MANY_CORES = {"cufft13.so": 4, "torch_cuda.so": 8}
CPU_TIME_GOALS = {"xgboost.so": 0.75, "cufft13.so": 0.75, "torch_cuda.so": 1}


class Command:
    """A command to measure. `prepare` is called before each run, and is not timed."""

    def __init__(self, *words, prepare=lambda: None):
        self.words, self.prepare = list(map(str, words)), prepare

    def seconds(self):
        self.prepare()
        start = time.perf_counter()
        subprocess.run(self.words, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    def cpu_seconds(self):
        """Return the user and system time of all its processes together."""
        before = os.times()
        self.seconds()
        after = os.times()
        user = after.children_user - before.children_user
        return user + after.children_system - before.children_system

    def memory(self):
        """Return the peak bytes of all its processes together, without mapped files.

        The sampling keeps a core busy, so this run is not timed.
        """
        self.prepare()
        process, peak = psutil.Popen(self.words, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess, ProcessLookupError, FileNotFoundError):
                processes = process, *process.children(recursive=True)
                peak = max(peak, sum(map(anonymous_memory, processes)))
            time.sleep(0.005)
        assert process.returncode == 0
        return peak


def anonymous_memory(process):
    """Return a process's bytes that are of no file. Forked processes divide those they share."""
    usage = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return 1024 * sum(map(int, re.findall(r"Pss_Anon: *(\d+) kB", usage)))


@contextmanager
def all_cores():
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, ALL_CORES)
    yield
    os.sched_setaffinity(0, pinned)


class Benchmark:
    """The comparisons. Each name in COMPARISONS is a method, which prints its rows."""

    def __init__(self, folder, options):
        self.folder, self.options = folder, options
        self.given = dict(options.library)
        self.manifest = folder / "result.cudabloat.json"

    def library(self, name):
        return Path(self.given[name]).absolute() if name in self.given else released.library(name)

    def libraries(self, goals):
        """Yield the name, path and goal of each library, or of those that were given."""
        for name, goal in goals.items():
            if name in self.given or not self.given:
                yield name, self.library(name), goal

    def manifest_command(self, path, previous=None, program=("cudabloat",)):
        def prepare():
            self.manifest.unlink(missing_ok=True)
            if previous:
                shutil.copy(previous, self.manifest)

        return Command(*program, path, "--manifest", self.manifest, prepare=prepare)

    def fastest(self, *commands, measure=lambda command: command.seconds()):
        """Run the commands in turns, and return the least seconds of each.

        Short commands run more often, as a busy moment of the machine can cover three runs.
        """
        rounds, end = [], time.monotonic() + self.options.seconds
        while len(rounds) < self.options.repeats or time.monotonic() < end:
            rounds.append(list(map(measure, commands)))
        return [min(times) for times in zip(*rounds)]

    def against_peer(self, work, command, peer, goal):
        ours, theirs = self.fastest(command, peer)
        ratio = theirs / ours
        cells = f"{ours:.2f} s", f"{Path(peer.words[0]).name} {theirs:.2f} s", f"{ratio:.1f}x"
        print_row(work, *cells, *((f"at least {goal}x", ratio >= goal) if goal else ()))

    def speed(self):
        for name, path, goal in self.libraries(SPEED_GOALS):
            self.against_peer(
                f"{name}, whole manifest", self.manifest_command(path), cubloaty(path), goal
            )

    @all_cores()
    def cores(self):
        for name, path, goal in self.libraries(GOALS_ON_MANY_CORES):
            self.against_peer(
                f"{name}, whole manifest on {len(ALL_CORES)} cores",
                self.manifest_command(path),
                cubloaty(path),
                goal if len(ALL_CORES) >= MANY_CORES else None,
            )

    @all_cores()
    def release(self):
        """Compare the manifest's CPU time and memory with those of the last release."""
        present = Path(cudabloat.__file__).parents[1]
        programs = program_from(present), program_from(self.last_release())
        for name, path, most_time in self.libraries(CPU_TIME_GOALS):
            commands = [self.manifest_command(path, program=program) for program in programs]
            times = self.fastest(*commands, measure=Command.cpu_seconds)
            against_release(f"{name}, CPU time", "{:.2f} s", *times, most_time)
            peaks = [command.memory() / MIB for command in commands]
            against_release(f"{name}, memory", "{:.0f} MiB", *peaks, 1)

    def last_release(self):
        """Return the folder that holds the last release's package, compiled."""
        if not (source := self.options.release):
            source = self.folder / "release"
            run("git", "clone", "--quiet", ROOT, source)
            run("git", "-C", source, "checkout", "--quiet", LAST_RELEASE)
        compileall.compile_dir(source / "python", quiet=1)
        return source / "python"

    def memory(self):
        path = self.library("torch_cuda.so")
        ours, theirs = self.manifest_command(path).memory() / MIB, cubloaty(path).memory() / MIB
        cells = f"{ours:.0f} MiB", f"cubloaty {theirs:.0f} MiB", f"{theirs / ours:.1f}x"
        print_row("torch_cuda.so, memory", *cells, "at most 600 MiB", ours <= 600)

    @cached_property
    def earlier_torch(self):
        """Write a libtorch_cuda that lacks the images of the source of median size."""
        path, earlier = self.library("torch_cuda.so"), self.folder / "earlier.so"
        walker = Walker()
        walker.add_file(path)
        sites = [
            [payload.entry for payload, _ in site.payloads] for site in walker.inventory.fatbins
        ]
        sites.sort(key=lambda entries: sum(entry.unpacked_size for entry in entries))
        entries = sites[len(sites) // 2]
        start, end = entries[0].start - len(forge.fatbin()), entries[-1].end
        with shutil.copy(path, earlier).open("r+b") as file:
            file.seek(start)
            file.write(bytes(end - start))
        return earlier

    def reuse(self):
        path = self.library("torch_cuda.so")
        self.manifest_command(self.earlier_torch).seconds()
        ours = self.manifest_command(
            path, previous=self.manifest.rename(self.folder / "earlier.json")
        )
        self.against_peer("torch_cuda.so, one source changed", ours, cubloaty(path), 10)

    def browse(self):
        path = self.library("bnb132.so")
        page = Command("cudabloat", "browse", path, "--no-open", "-o", self.folder / "page.html")
        ours, text = self.fastest(page, Command("cudabloat", path))
        cells = f"{ours:.2f} s", f"text report {text:.2f} s", f"{ours / text:.1f}x"
        print_row("bnb132.so, browse", *cells, "at most 3x", ours <= 3 * text)

    def opcodes(self):
        path = self.library("curand13.so")
        ours = Command("cudabloat", path, "--by=kernel,arch", "--show=op.IMAD", "--format=csv")
        self.against_peer("curand13.so, opcode counts", ours, Command(CUOBJDUMP, "-sass", path), 50)

    def symbols(self):
        """Time what naming the host bytes adds to a report from a manifest beside its binary."""
        path = self.folder / "torch_cuda.so"
        path.symlink_to(self.library("torch_cuda.so"))
        manifest = Path(f"{path}.cudabloat.json")
        Command("cudabloat", path, "--manifest", manifest).seconds()
        dimensions = ("section", "host_template", "host_symbol")
        reports = [Command("cudabloat", manifest, "--by", by) for by in dimensions]
        readelf, without, *times = self.fastest(Command("readelf", "-sWC", path), *reports)
        for by, seconds in zip(dimensions[1:], times):
            added = seconds - without
            cells = f"{added:.2f} s", f"readelf {readelf:.2f} s", f"{added / readelf:.1f}x"
            print_row(f"torch_cuda.so, by {by}", *cells, "at most 2x", added <= 2 * readelf)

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
            commands.append(self.manifest_command(path))
        self.check_linear("200,000 kernels", "20,000 kernels", commands)

    def check_linear(self, large, small, commands):
        """Compare a command with one that has ten times its input, in time and in memory."""
        for what, unit, (few, many) in (
            ("time", "{:.2f} s", self.fastest(*commands)),
            ("memory", "{:.0f} MiB", [command.memory() / MIB for command in commands]),
        ):
            cells = unit.format(many), f"{small} {unit.format(few)}", f"{many / few:.1f}x"
            print_row(f"{large}, {what}", *cells, "at most 12x", many <= 12 * few)

    def page(self):
        """Time the page from the start of the browser to its first screen, and count elements."""
        path, empty = self.folder / "torch.html", self.folder / "empty.html"
        Command("cudabloat", self.library("torch_cuda.so"), "-f", "html", "-o", path).seconds()
        size = path.stat().st_size
        print_row(
            "torch_cuda.so, page", f"{size / 1e6:.1f} MB", "", "", "at most 15 MB", size <= 15e6
        )
        empty.write_text("<main data-view>empty</main>")
        visits = [PageVisit(path), PageVisit(empty)]
        ours, theirs = self.fastest(*visits)
        cells = f"{ours:.2f} s", f"empty page {theirs:.2f} s", f"{ours / theirs:.1f}x"
        print_row("torch_cuda.so, page ready", *cells, "at most 5x", ours <= 5 * theirs)
        most = visits[0].most_elements()
        cells = f"{most:,} elements", "145,000 bodies", ""
        print_row("torch_cuda.so, page at its fullest", *cells, "not one for each", most < 14_500)

    def trace(self):
        """Time long traces, which repeat the recorded launches of saxpy with calls and ranges."""
        commands = []
        for count in (100_000, 1_000_000):
            path = forge.long_trace(self.folder / f"{count}.sqlite", count)
            commands.append(Command("cudabloat", "trace", path))
        self.check_linear("1,000,000 launches", "100,000 launches", commands)


class PageVisit:
    """A visit to a page in Chromium, which can be timed as a `Command` can."""

    def __init__(self, path):
        self.url = path.as_uri()

    def seconds(self):
        with start_playwright() as playwright:
            start = time.perf_counter()
            with browser.launch(playwright, shutil.which("chromium")) as chromium:
                browser.visit(chromium.new_page(), self.url)
                return time.perf_counter() - start

    def most_elements(self):
        views = ["view=kernels", "view=kernels&q=elementwise", "view=treemap&by=kernel"]
        views += ["view=treemap&by=source&then=kernel", "view=treemap&in=namespace:at::native"]
        with start_playwright() as playwright:
            chromium, counts = browser.launch(playwright, shutil.which("chromium")), []
            for view in views:
                page = browser.visit(chromium.new_page(), f"{self.url}#{view}")
                page.locator(".tile, tbody tr").first.wait_for()
                counts.append(page.locator("*").count())
            return max(counts)


def start_playwright():
    # The other comparisons also run on machines that lack it.
    from playwright.sync_api import sync_playwright

    return sync_playwright()


def against_release(work, unit, now, before, most):
    cells = unit.format(now), f"{LAST_RELEASE} {unit.format(before)}", f"{now / before:.2f}x"
    print_row(work, *cells, f"at most {most}x", now <= most * before)


def program_from(folder):
    """Return the words that run the package in `folder`, with this environment's dependencies."""
    # Without -S, an editable install would come before any folder.
    search_path = os.pathsep.join([str(folder), *sys.path])
    return "env", f"PYTHONPATH={search_path}", sys.executable, "-S", "-m", "cudabloat"


def cubloaty(path):
    return Command("cubloaty", path, "--format", "json")


def main():
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("--only", choices=COMPARISONS, action="append")
    parser.add_argument("--repeats", type=int, default=3, help="the fewest runs of a command")
    parser.add_argument("--seconds", type=float, default=25, help="the least time for a row")
    parser.add_argument(
        "--library",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "PATH"),
        help="a file in place of one of tests/corpus.json; speed, cores and release take no others",
    )
    parser.add_argument("--release", type=Path, help=f"a folder with the sources of {LAST_RELEASE}")
    options = parser.parse_args()
    # pip compiles what it installs, as it did for cubloaty; an editable install is left as it is.
    compileall.compile_dir(Path(cudabloat.__file__).parent, quiet=1)

    print_heading()
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder), options)
        for comparison in options.only or COMPARISONS:
            getattr(benchmark, comparison)()


if __name__ == "__main__":
    main()
