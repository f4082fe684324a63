"""Reading in several processes."""

import gc
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
import zstandard

import cudabloat
from cudabloat.binary.scan import ScanOptions, scan
from support import forge, samples
from support.cli import COMMAND, output, refusal
from support.toolchain import run

pytestmark = pytest.mark.nvcc


def distinct_cubins(path, count):
    cubin, packer = samples.cubin().read_bytes(), zstandard.ZstdCompressor(level=1)
    images = (cubin.replace(b"local_array", b"local_%05d" % number) for number in range(count))
    entries = (
        forge.entry(packer.compress(i), flags=forge.ZSTD, unpacked_size=len(i)) for i in images
    )
    path.write_bytes(forge.fatbin(*entries))
    return path


@pytest.fixture(scope="module")
def slow(tmp_path_factory):
    return distinct_cubins(tmp_path_factory.mktemp("slow") / "many.fatbin", 4000)


@pytest.fixture
def reading(slow, tmp_path):
    """A command that is under way, and its two workers."""
    command = (*COMMAND, slow, "--manifest", tmp_path / "m.json")
    environment = {**os.environ, "CUDABLOAT_JOBS": "2"}
    process = psutil.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        env=environment,
        start_new_session=True,
        # A shell's background job hands down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while len(workers := process.children()) < 2 or not all(w.cpu_times().user for w in workers):
        assert process.poll() is None
        time.sleep(0.005)
    assert len(workers) == 2
    yield process, workers
    for worker in workers:
        deadline = time.monotonic() + 60
        while is_alive(worker):
            assert time.monotonic() < deadline, "a worker outlives the command"
            time.sleep(0.01)
    assert not list(tmp_path.iterdir())


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_result_does_not_depend_on_the_workers(tmp_path):
    path = distinct_cubins(tmp_path / "many.fatbin", 800)
    for jobs in (1, 3):
        command = (*COMMAND, path, f"--jobs={jobs}", "--manifest", tmp_path / f"{jobs}.json")
        subprocess.run(command, check=True)
    assert (tmp_path / "1.json").read_bytes() == (tmp_path / "3.json").read_bytes()


@pytest.fixture
def eager_workers(monkeypatch):
    """Start two workers by default, however little there is to read."""
    monkeypatch.delenv("CUDABLOAT_JOBS", raising=False)
    monkeypatch.setattr("cudabloat.binary.workers.default_jobs", lambda: 2)
    monkeypatch.setattr("cudabloat.binary.workers._WORK_PER_BATCH", 1)
    monkeypatch.setattr("cudabloat.binary.workers._WORK_PER_PROCESS", 1)


@pytest.mark.usefixtures("eager_workers")
def test_workers_pass_on_all_that_they_read(library, tmp_path):
    path = tmp_path / os.fsdecode(b"not utf-8 \xff")
    path.write_bytes(library.read_bytes())
    assert scan(path, ScanOptions(jobs=2)) == scan(path, ScanOptions(jobs=1))


@pytest.mark.usefixtures("eager_workers")
def test_workers_pass_on_damage(tmp_path):
    path = tmp_path / "damaged.fatbin"
    path.write_bytes(
        forge.fatbin(forge.entry(samples.cubin().read_bytes()), forge.entry(bytes(64)))
    )
    (problem,) = scan(path, ScanOptions(jobs=2)).problems
    assert "its payload is not a cubin" in problem


@pytest.mark.usefixtures("eager_workers")
@pytest.mark.parametrize(
    ("jobs", "expected"),
    [(None, [("locked", 0), ("read", 2), ("unlocked", 0)]), (2, [("read", 2)]), (1, [("read", 0)])],
)
def test_the_default_workers_run_only_under_the_lock(jobs, expected, tmp_path):
    events, earlier = [], set(psutil.Process().children())

    def note(event):
        events.append((event, len(set(psutil.Process().children()) - earlier)))

    @contextmanager
    def lock():
        note("locked")
        yield
        note("unlocked")

    def progress(done, total):
        if done == total:
            note("read")

    path = distinct_cubins(tmp_path / "many.fatbin", 4)
    scan(path, ScanOptions(jobs, progress, workers_lock=lock()))
    assert events == expected


def test_a_small_input_starts_no_process(library, monkeypatch):
    monkeypatch.delattr(os, "fork")
    assert "blas::advance" in output(library, "--jobs=8")


def test_a_killed_worker(reading):
    process, workers = reading
    workers[0].kill()
    (message,) = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 2
    assert "a worker process was killed" in message


def test_ctrl_c(reading):
    process, _ = reading
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate(timeout=60)[1], process.returncode) == ("", 130)


def test_workers_do_not_outlive_a_killed_command(reading):
    process, _ = reading
    process.kill()
    process.communicate(timeout=60)
    assert process.returncode == -signal.SIGKILL


def test_a_bad_number_of_jobs(library, monkeypatch):
    monkeypatch.setenv("CUDABLOAT_JOBS", "many")
    assert "CUDABLOAT_JOBS is 'many'" in refusal(library)


def test_long_work_shows_progress_on_a_terminal(slow, tmp_path):
    terminal, stderr = pty.openpty()
    impatient = "import cudabloat.cli.progress as p; p._PATIENCE_SECONDS = 0; "
    impatient += "import cudabloat.cli; cudabloat.cli.main()"
    command = (COMMAND[0], "-c", impatient, slow, "--manifest", tmp_path / "m.json")
    with subprocess.Popen(command, stderr=stderr, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(stderr)
        shown = b""
        while b"%" not in shown:
            shown += os.read(terminal, 4096)
        process.kill()
    os.close(terminal)
    assert b"reading images" in shown


def test_reading_leaves_no_cycles(library):
    """The command runs without the garbage collector, so a cycle would keep every image."""
    cudabloat.load(library)
    gc.collect()
    gc.disable()
    try:
        cudabloat.load(samples.cubin())
        once = gc.collect()
        cudabloat.load(library)
        assert gc.collect() <= once
    finally:
        gc.enable()


CALLERS = {
    "in a pool": """
import multiprocessing
def count(path):
    return cudabloat.load(path).query(metrics="images")["images"]
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(count, sys.argv[1:]))
""",
    "spawning, with no guard": """
workers._START_METHOD = "spawn"
print(cudabloat.load(sys.argv[1]).query(metrics="images")["images"])
""",
}


@pytest.mark.parametrize("caller", CALLERS)
def test_a_large_file_loads_in_any_script(caller, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDABLOAT_JOBS", "2")
    start = "import sys, cudabloat\nfrom cudabloat.binary import workers\n"
    start += "workers._WORK_PER_BATCH = workers._WORK_PER_PROCESS = 1\n"
    (tmp_path / "script.py").write_text(start + CALLERS[caller])
    path = distinct_cubins(tmp_path / "many.fatbin", 4)
    assert run(sys.executable, tmp_path / "script.py", path) == "4\n"
