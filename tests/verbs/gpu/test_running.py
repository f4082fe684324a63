"""Running the profilers without a GPU: the real ones, and stand-ins that hand over real reports."""

import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import zstandard

import cudabloat as api
from cudabloat.profilers import device, ncu
from support import REPORTS
from support.cli import COMMAND, cudabloat, output, records
from support.programs import required
from support.toolchain import CUDA, compiled, run, source

LOADS = "l1tex__t_bytes_pipe_lsu_mem_global_op_ld.sum"
STAND_IN = f"""#!/bin/sh
for word; do case $word in --output=*|--export=*) report=${{word#*=}};; esac; done
if [ "$1" != export ]; then
  echo "$@" >> "$0.log"
  if [ -s "$0.errors" ]; then head -n 1 "$0.errors"; sed -i 1d "$0.errors"; exit 9; fi
fi
cp "{REPORTS}/workload.${{report##*.}}" "$report"
"""
DRIVER = r"""
#include <cuda.h>
#include <string.h>
CUresult cuInit(unsigned flags) { return 0; }
CUresult cuDriverGetVersion(int* version) { *version = 13020; return 0; }
CUresult cuDeviceGetCount(int* count) { *count = 1; return 0; }
CUresult cuDeviceGet(CUdevice* device, int index) { *device = index; return 0; }
CUresult cuDeviceGetName(char* name, int size, CUdevice d) { strcpy(name, "Mock"); return 0; }
CUresult cuDeviceTotalMem(size_t* size, CUdevice device) { *size = 1ul << 36; return 0; }
#undef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) { memset(uuid, 0, 16); return 0; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8
         : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 6
         : which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 82 : 1;
  return 0;
}
"""


class StandIn:
    def __init__(self, path):
        self.path = path
        path.write_text(STAND_IN)
        path.chmod(0o755)
        path.with_suffix(".log").touch()

    @property
    def runs(self):
        return self.path.with_suffix(".log").read_text().splitlines()

    def fail_with(self, *lines):
        self.path.with_suffix(".errors").write_text("".join(f"{line}\n" for line in lines))


@pytest.fixture
def tools(tmp_path, monkeypatch):
    """The stand-ins, and ./app, which links a library with device code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDABLOAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setattr(ncu, "_RETRY_SECONDS", (0.01, 0.01))
    code = source("k.c", '__attribute__((section(".nv_fatbin"))) char code[8]; int f() {return 0;}')
    library = compiled("libk.so", "-shared", "-fPIC", "-Wl,-soname,libk.so", code, compiler="cc")
    main = source("main.c", "int f(); int main() { return f(); }")
    for path in (library, compiled("app", main, library, compiler="cc")):
        shutil.copy(path, tmp_path)
    for name in ("nsys", "ncu"):
        monkeypatch.setenv(f"CUDABLOAT_{name.upper()}", str(tmp_path / name))
    return StandIn(tmp_path / "nsys"), StandIn(tmp_path / "ncu")


def append(path):
    with open(path, "a") as file:  # noqa: PTH123
        file.write("\n")


@pytest.mark.nvcc
def test_the_cache_follows_all_that_a_run_depends_on(tools, tmp_path, monkeypatch):
    nsys, _ = tools
    (tmp_path / "data").mkdir()
    for name in ("data/a", "named"):
        append(name)
    arguments = {"command": [tmp_path / "app", "--file=named"], "inputs": [tmp_path / "data"]}
    gpu = type("Gpu", (), {"uuid": "1", "name": "Mock"})
    changes = [
        lambda: None,
        *(lambda name=name: append(name) for name in ("app", "libk.so", "named", "data/a", "nsys")),
        lambda: arguments["command"].append("x" * 5000),
        lambda: arguments.update(cwd="data"),
        lambda: arguments.update(env={"SIZE": "2"}),
        lambda: monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1"),
        lambda: monkeypatch.setattr(device, "devices", lambda: [gpu]),
        lambda: monkeypatch.setattr(device, "driver_version", lambda: "999"),
    ]
    for number, change in enumerate(changes, 1):
        change()
        fresh, kept = api.trace(**arguments), api.trace(**arguments)
        assert len(nsys.runs) == number
        assert fresh.launches[0].duration and len(kept.range("solve").launches) == 4
        events = (*kept.launches, *kept.api_calls, *kept.copies, *kept.all_ranges())
        assert {(event.start, event.duration) for event in events} == {(None, None)}
    assert output("cache").count("trace  ") == len(changes)


@pytest.mark.nvcc
def test_what_always_runs(tools):
    nsys, _ = tools
    output("trace", "--", "./app", "-o", "--", "-f")
    assert "--cuda-graph-trace=node" in nsys.runs[0] and nsys.runs[0].endswith("/app -o -- -f")
    output("trace", "--", "./app")
    assert "keeps no times" in output("trace", "--", "./app")
    output("trace", "--no-cache", "--", "./app")
    output("trace", "-o", "kept.sqlite", "--", "./app")
    assert (
        records("bench", "--", "./app")[0]["median_ns"]
        == records("bench", "kept.sqlite")[0]["median_ns"]
    )
    assert len(nsys.runs) == 5
    # What an interpreter loads cannot be seen, unless it is declared.
    for options, runs in (([], 7), (["--depends=app"], 8)):
        for _ in range(2):
            output("trace", *options, "--", "sh", "-c", "./app")
        assert len(nsys.runs) == runs


@pytest.mark.nvcc
@pytest.mark.ncu_report
def test_a_profile_keeps_counts_but_no_timings(tools):
    _, tool = tools
    fresh, kept = (api.profile(["./app"], [LOADS], kernel="sax", range="solve") for _ in range(2))
    assert (fresh[LOADS], len(tool.runs)) == (kept[LOADS], 1)
    assert "--clock-control=none" in tool.runs[0] and "--kernel-name=regex:sax" in tool.runs[0]
    assert fresh["gpu__time_duration.sum"]
    with pytest.raises(api.NotMeasured):
        kept["gpu__time_duration.sum"]
    for _ in range(2):
        output("profile", "--metrics=gpu__time_duration.sum", "--clock-control=base", "--", "./app")
    assert len(tool.runs) == 3 and "--clock-control=base" in tool.runs[-1]
    (saxpy,) = records("bench", "--measure-bytes", "--kernel=saxpy", "--", "./app")
    assert 2**27 < int(saxpy["bytes"]) < 3 * 2**26


@pytest.mark.nvcc
@pytest.mark.ncu_report
def test_ncu_skips_the_launches_and_we_do_not_skip_them_again(tools):
    _, tool = tools
    profile = api.profile(["./app"], [LOADS], kernel="sax", skip=2)
    assert "--launch-skip=2" in tool.runs[-1]
    assert len(profile.launches) == 3  # The stand-in hands over all that it has.


@pytest.mark.nvcc
@pytest.mark.ncu_report
@pytest.mark.parametrize(
    "pattern, runs", [("^scale", 2), (r"float const\*", 2), ("float", 2), ("espace", 2), ("in_", 1)]
)
def test_a_pattern_takes_the_same_launches_live_and_saved(tools, pattern, runs):
    _, tool = tools
    api.profile(["./app"], [LOADS], kernel=pattern)
    assert len(tool.runs) == runs and "--kernel-name-base=mangled" in tool.runs[-1]
    passed = re.search(r"--kernel-name=regex:(\S+)", tool.runs[-1])[1]
    launches = api.profile(REPORTS / "workload.ncu-rep").launches
    saved = api.profile(REPORTS / "workload.ncu-rep", kernel=pattern).launches
    assert [launch for launch in launches if re.search(passed, launch.symbol)] == saved


@pytest.mark.nvcc
@pytest.mark.ncu_report
@pytest.mark.parametrize(
    "arch, counter",
    [
        ("sm_90", "dram__bytes_read.sum"),
        ("sm_120", "dram__bytes_op_read.sum"),
        ("sm_121", "lts__d_sectors_fill_sysmem.sum"),
    ],
)
def test_a_set_has_the_names_of_the_chip_and_a_fresh_duration(tools, monkeypatch, arch, counter):
    _, tool = tools
    gpu = SimpleNamespace(uuid="1", name="Mock", arch=api.Arch.parse(arch))
    monkeypatch.setattr(device, "devices", lambda: [gpu])
    for _ in range(2):
        assert "gpu__time_duration.sum" in output("profile", "--", "./app")
    assert len(tool.runs) == 2 and tool.runs[-1].startswith(f"--metrics={counter},")


@pytest.mark.nvcc
@pytest.mark.ncu_report
def test_a_profile_is_saved_compressed_even_if_nothing_matches(tools, tmp_path):
    assert cudabloat("profile", "--kernel=nosuch", "-o", "kept.ncu-repz", "--", "./app").status == 2
    packed = (tmp_path / "kept.ncu-repz").read_bytes()
    assert zstandard.decompress(packed) == (REPORTS / "workload.ncu-rep").read_bytes()


@pytest.mark.nvcc
def test_a_cached_trace_is_not_timed(tools):
    kept = [api.trace(["./app"]) for _ in range(2)][1]
    with pytest.raises(api.NotMeasured, match="cache=False"):
        api.bench(kept)
    assert "saxpy" in output("bench", "-o", "kept.sqlite", "--", "./app")
    assert api.bench("kept.sqlite").rows[0].median_ns


@pytest.mark.nvcc
@pytest.mark.ncu_report
def test_counters_that_are_busy_or_refused(tools):
    _, tool = tools
    busy = "==ERROR== Profiling failed because a driver resource was unavailable."
    for errors, cause, runs in (
        ([busy] * 3, "stayed busy", 3),
        (["==ERROR== ERR_NVGPUCTRPERM - The user does not have permission"], "run as root", 4),
        (["==ERROR== The application returned an error code (6)."], "error code (6)", 5),
    ):
        tool.fail_with(*errors)
        status, out, err = cudabloat("profile", "--", "./app")
        assert (status, out, len(tool.runs)) == (2, "", runs)
        assert "not measured" in err.splitlines()[-1] and cause in err.splitlines()[-1]
    assert cudabloat("profile", "--metrics=not__there.sum", "--", "./app").status == 2
    assert "0 entries" in output("cache")
    tool.fail_with(busy, busy)
    assert "dram__bytes_read" in output("profile", "--", "./app")


@pytest.mark.programs
@pytest.mark.ncu_report
@pytest.mark.parametrize(
    "verb, command, cause",
    [
        ("trace", ["true"], "not measured: true: "),
        ("trace", ["sh", "-c", "kill -SEGV $$"], "the status 139"),
        ("profile", ["true"], "not measured: true: "),
        ("bench", ["./missing"], "not measured: './missing' is not a program"),
    ],
)
def test_the_real_profilers_with_nothing_to_measure(verb, command, cause, monkeypatch):
    for name in ("nsys", "ncu"):
        monkeypatch.setenv(f"CUDABLOAT_{name.upper()}", os.path.realpath(required(name)))
    status, out, err = cudabloat(verb, "--", *command)
    assert (status, out) == (2, "") and cause in err.splitlines()[-1]


def test_nsys_is_found_inside_nsight_compute(tmp_path, monkeypatch):
    nsys = tmp_path / "nsight-compute-2099.1/host/target-linux-x64/nsys"
    nsys.parent.mkdir(parents=True)
    nsys.write_text("#!/bin/sh\necho NVIDIA Nsight Systems version 2099.1.0")
    nsys.chmod(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert any("2099.1.0" in line and str(nsys) in line for line in output("doctor").splitlines())


@pytest.mark.nvcc
def test_devices_and_the_marker(tmp_path):
    options = ("-shared", "-fPIC", f"-I{CUDA / 'include'}", source("driver.c", DRIVER))
    driver = compiled("libcuda.so.1", *options, compiler="cc")
    environment = {**os.environ, "LD_LIBRARY_PATH": str(driver.parent)}
    assert "GPU 0: Mock, sm_86, 82 SMs, 64.0 GiB" in run(*COMMAND, "doctor", env=environment)
    markers = ["", "'sm_80'", "'sm_90a', 'compute_75'", "'sm_90'", "'hopper'"]
    tests = (f"@pytest.mark.cuda_gpu({m})\ndef test_{n}(): pass\n" for n, m in enumerate(markers))
    (tmp_path / "test_it.py").write_text("import pytest\n" + "".join(tests))

    def outcomes(**env):
        command = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True).stdout[:5]

    assert outcomes(**environment) == b"...sE"
    assert outcomes(**os.environ | {"CUDA_VISIBLE_DEVICES": ""}) == b"ssssE"


@pytest.mark.nvcc
@pytest.mark.parametrize("words", [("unused", "jit"), ("bench", "--input=jit")], ids=" ".join)
def test_an_input_is_read_after_the_command_has_filled_it(tools, tmp_path, workload, words):
    nsys, _ = tools
    nsys.path.write_text(f'{STAND_IN}mkdir -p "{tmp_path}/jit"; cp "{workload}" "{tmp_path}/jit"\n')
    # The second time, the trace is in the cache, and the folder is gone again.
    for _ in range(2):
        row, *_ = records(*words, "--", "./app")
        assert int(row.get("file_size") or row["code_size"]) > 0
        shutil.rmtree("jit")


@pytest.mark.nvcc
@pytest.mark.ncu_report
def test_the_bounds_come_with_the_reasons_to_stall(tools):
    _, profiler = tools
    profiler.path.write_text(STAND_IN.replace("workload.${report##*.}", "wgmma_sets.ncu-repz"))
    assert "warpgroup_arrive" in output("profile", "--set=bounds", "--", "./app")
    assert "smsp__pcsamp_sample_count,group:smsp__pcsamp_warp_stall_reasons" in profiler.runs[0]
