"""The profilers on a real GPU, with the machine's own nvcc. `./dev test-gpu` runs these."""

import sys

import pytest
from live import COMMAND, MARKS, ROOT, built, rows, run

import cudabloat

pytestmark = MARKS

SIZE = 1 << 24
LOADS, STORES = (f"l1tex__t_bytes_pipe_lsu_mem_global_op_{kind}.sum" for kind in ("ld", "st"))


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return built(tmp_path_factory.mktemp("a folder") / "workload", "workload.cu", "-lcuda")


def test_devices_equal_nvidia_smi(workload):
    query = "--query-gpu=name,uuid,compute_cap,driver_version"
    name, uuid, capability, driver = (
        run("nvidia-smi", query, "--format=csv,noheader").split("\n")[0].split(", ")
    )
    gpu = next(gpu for gpu in cudabloat.devices() if uuid.endswith(gpu.uuid))
    assert (gpu.name, "{}.{}".format(*gpu.arch.compute_capability)) == (name, capability)
    assert f"driver {driver} (CUDA " in run(*COMMAND, "doctor")
    assert gpu.memory_bandwidth == cudabloat.trace([workload]).launches[0].gpu.memory_bandwidth


def test_a_trace_and_its_cache(workload, tmp_path):
    fresh, again = cudabloat.trace([workload]), cudabloat.trace([workload])
    for trace in (fresh, again):
        solve = trace.range("solve")
        assert [call.name for call in solve.runtime_calls] == ["cudaLaunchKernel"] * 4 + [
            "cudaMemcpyAsync"
        ]
        assert not solve.allocations and not solve.synchronizations
    assert fresh.launches[0].duration > 0 and again.launches[0].duration is None
    run(*COMMAND, "trace", "-o", tmp_path / "a.nsys-rep", "--", workload)
    assert len(cudabloat.trace(tmp_path / "a.nsys-rep").launches) == len(fresh.launches) == 9


def test_graphs_and_children_count_as_launched(workload):
    never = {row["kernel"] for row in rows("unused", workload, "--", workload)}
    assert never == {"never(float*)", "scale<double>(double*)"}


def test_saxpy_moves_what_the_arithmetic_says(workload):
    profile = cudabloat.profile([workload], sets=["memory"], kernel="saxpy", count=1)
    assert (profile[LOADS], profile[STORES]) == (2 * 4 * SIZE, 4 * SIZE)
    assert profile["dram__bytes_read.sum"] == pytest.approx(2 * 4 * SIZE, rel=0.01)


@pytest.mark.parametrize("name, count", [("solve", 4), ("registered", 2), ("any thread", 2)])
def test_a_profile_by_range(workload, name, count):
    assert len(cudabloat.profile([workload], [LOADS], range=name).launches) == count


@pytest.mark.parametrize("pattern, count", [("^scale", 1), (r"float const\*", 3), ("^in_", 3)])
def test_a_pattern_takes_the_same_launches_live_and_saved(workload, tmp_path, pattern, count):
    cudabloat.profile([workload], [LOADS], save=tmp_path / "all.ncu-repz")
    saved = cudabloat.profile(tmp_path / "all.ncu-repz", kernel=pattern)
    live = cudabloat.profile([workload], [LOADS], kernel=pattern)
    assert [launch.symbol for launch in live.launches] == [
        launch.symbol for launch in saved.launches
    ]
    assert len(live.launches) == count


@pytest.mark.parametrize("selection", [{}, {"kernel": "saxpy"}, {"range": "solve"}])
def test_skip_passes_over_the_same_launches_live_and_saved(workload, tmp_path, selection):
    cudabloat.profile([workload], [LOADS], save=tmp_path / "all.ncu-repz")
    saved = cudabloat.profile(tmp_path / "all.ncu-repz", skip=2, **selection)
    live = cudabloat.profile([workload], [LOADS], skip=2, **selection)
    assert [launch.symbol for launch in live.launches] == [
        launch.symbol for launch in saved.launches
    ]


def test_every_set_and_the_listing(workload):
    sets = ["bounds", "memory", "occupancy", "stalls", "instructions", "access", "lines"]
    profile = cudabloat.profile([workload], sets=sets, kernel=r"scale<float>")
    assert not profile.missing and "gpu__time_duration.sum" in profile.metrics
    (launch,), listing = profile.launches, cudabloat.load(workload).kernel("scale<float>*").sass
    executed = launch.reading("inst_executed").by_instruction
    stores = [match.instructions[0].offset for match in listing.find("STG")]
    # Both warps start, and only the first one stores.
    assert (executed[0], [executed[offset] for offset in stores]) == (2, [1])
    assert launch.reading("sass__inst_executed_per_opcode").by_opcode["STG"] == 1


@pytest.mark.parametrize("verb", ["trace", "profile", "bench"])
@pytest.mark.parametrize("mode", ["crash", "idle"])
def test_what_is_not_measured(workload, verb, mode):
    assert "error: not measured" in run(*COMMAND, verb, "--", workload, mode, status=2)
    assert "0 entries" in run(*COMMAND, "cache")


def test_an_unknown_metric(workload):
    with pytest.raises(cudabloat.NotMeasured, match="dram__bytes_reed"):
        cudabloat.profile([workload, "child"], ["dram__bytes_reed.sum", LOADS])


def test_measured_bytes(workload):
    (saxpy,) = rows("bench", "--kernel=saxpy", "--measure-bytes", "--", workload)
    assert 8 * SIZE < int(saxpy["bytes"]) < 13 * SIZE and float(saxpy["percent_of_peak"]) > 0


@pytest.mark.cuda_gpu("sm_90a")
def test_the_example(tmp_path):
    module = run(*COMMAND, "--cmake-dir").strip()
    options = (f"-DCudaBloat_DIR={module}", f"-DCUDABLOAT_PYTHON={sys.executable}")
    run("cmake", "-S", ROOT / "examples/microbench", "-B", tmp_path, *options)
    run("cmake", "--build", tmp_path, "-j4")
    assert "100% tests passed" in run("ctest", "--test-dir", tmp_path, "--output-on-failure")
    expected = {"run": " right", "bench": "copy_tma", "profile": "dram__", "microbench_dump": "7 f"}
    for target, text in expected.items():
        assert text in run("cmake", "--build", tmp_path, "--target", target)


def test_a_whole_name_is_counted_alone(tmp_path):
    source = tmp_path / "names.cu"
    source.write_text("""
        namespace old { __global__ void copy() {} }
        __global__ void copy() {}
        int main() { old::copy<<<1, 1>>>(); copy<<<1, 1>>>(); return cudaDeviceSynchronize(); }
    """)
    program = built(tmp_path / "names", source)
    for name, kernel in (("copy", "copy()"), ("opy", "old::copy()")):
        (launch,) = cudabloat.profile([program], [LOADS], kernel=name, count=1).launches
        assert launch.kernel == kernel


def test_max_block_equals_the_runtimes(tmp_path):
    program = built(tmp_path / "blocks", "blocks.cu")
    expected = {name: int(size) for name, size in map(str.split, run(program).splitlines())}
    library = cudabloat.load(program)
    assert {name: library.kernel(name).max_block for name in expected} == expected
    assert len(set(expected.values())) > 3
