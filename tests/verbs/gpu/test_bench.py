"""`bench` on real traces: a figure can be believed, or its place says why there is none."""

import random
from dataclasses import replace

import pytest

import cudabloat as api
from cudabloat.profilers.counters import Reading
from cudabloat.profilers.sample import Sample, why_times_vary
from support import REPORTS, samples
from support.cli import output, records, refusal, table
from support.toolchain import compiled, source

EXPORT, PLANTED = REPORTS / "workload.sqlite", REPORTS / "planted.sqlite"
LARGE_COPY = 2 * 4 * 2**26


def test_the_figures(workload):
    durations = sorted(launch.duration for launch in api.trace(EXPORT).launches[1:3])
    saxpy, once, *_ = records("bench", EXPORT, "--input", workload, "--bytes=sax*=192MiB")
    median = sum(durations) / 2
    assert [float(saxpy[name]) for name in ("launches", "median_ns", "minimum_ns")] == [
        2,
        median,
        durations[0],
    ]
    assert float(saxpy["gb_per_s"]) == pytest.approx(192 * 2**20 / median, abs=0.1)
    assert float(saxpy["percent_of_peak"]) == pytest.approx(
        float(saxpy["gb_per_s"]) / 48.14, abs=0.1
    )
    sizes = table(workload, by="kernel", show="code_size,spills", arch="sm_90")
    assert (int(saxpy["code_size"]), int(saxpy["spills"])) == sizes[saxpy["kernel"]]
    assert (once["median_ns"], once["gb_per_s"]) == ("", "")
    assert "ran only in its warm-up" in output("bench", EXPORT, "--format=markdown")
    assert "not measured" in refusal("bench", EXPORT, "--warmup=3")
    assert "no kernel that ran" in refusal("bench", EXPORT, "--bytes=daxpy=1")


def test_two_sizes_of_one_kernel_have_no_one_time():
    options = ("bench", PLANTED, "--kernel=grid_stride", f"--bytes=*={LARGE_COPY}")
    (both,) = records(*options)
    figures = ("median_ns", "spread_percent", "gb_per_s", "percent_of_peak")
    assert [both[name] for name in figures] == [""] * 4 and "2 clusters" in both["notes"]
    assert "see note" in output(*options) and "--range" in output(*options)
    (large,) = records(*options, "--range=large")
    assert 50 < float(large["percent_of_peak"]) < 100 and not large["notes"]
    (small,) = records(*options, "--range=small")
    assert (small["gb_per_s"], small["percent_of_peak"]) == ("", "") and small["median_ns"]
    assert "memory cannot move 512.0 MiB" in small["notes"]
    assert "did you mean 'large'" in refusal(*options, "--range=lage")


@pytest.mark.ncu_report
def test_measured_bytes_are_those_of_launches_that_are_alike():
    profile = api.profile(REPORTS / "planted.ncu-repz")

    def row(**options):
        (only,) = api.bench(PLANTED, kernel="grid", **{"measure_bytes": profile, **options}).rows
        return only

    assert row().bytes is None and "no one rate" in row().notes[1]
    assert row(range="large").bytes == pytest.approx(LARGE_COPY, rel=0.1)
    assert row(range="small").bytes < 2**20
    assert "no launch like these" in row(measure_bytes=profile.kernel("calling")).notes[1]
    options = {"measure_bytes": api.profile(REPORTS / "triton.ncu-repz")}
    small, large = api.bench(REPORTS / "triton.sqlite", **options).rows
    assert large.bytes > 32 * small.bytes


@pytest.mark.ncu_report
@pytest.mark.parametrize(
    "counters, size",
    [
        (("dram__bytes_op_read.sum", "dram__bytes_op_write.sum"), 2000),
        (("lts__d_sectors_fill_sysmem.sum", "lts__t_sectors_aperture_sysmem_op_write.sum"), 64000),
    ],
)
def test_the_traffic_of_other_chips(counters, size):
    profile = api.profile(REPORTS / "planted.ncu-repz", kernel="calling", count=1)
    (launch,) = profile.launches
    readings = {name: reading for name, reading in launch.readings.items() if "dram__" not in name}
    of_chip = replace(launch, readings=readings | dict.fromkeys(counters, Reading(1000, "")))
    (row,) = api.bench(PLANTED, kernel="calling", measure_bytes=api.Profile([of_chip], [])).rows
    assert row.bytes == size


def test_one_size_for_two_grids_is_pointed_out(edited):
    script = "UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET gridX = 64 WHERE rowid % 8 < 4"
    text = output("bench", edited(script, "planted"), "--kernel=calling", "--bytes=*=1")
    assert "calling (64 of 256)" in text and "several shapes" in text


def test_a_copy_that_fits_in_l2_says_so():
    def row(size):
        return api.bench(PLANTED, kernel="copy_in_l2", bytes={"*": size}).rows[0]

    assert row("32MiB").gb_per_s > 4814 and row("32MiB").percent_of_peak is None
    assert "fit in the L2 cache of 60.0 MiB, which is faster" in row("32MiB").notes[0]
    assert row("8MiB").percent_of_peak < 100 and "need not be" in row("8MiB").notes[0]


def test_dynamic_shared_memory_keeps_launches_apart():
    little, much = api.bench(PLANTED, range="shared").rows
    assert (little.shared, much.shared, little.launches) == (1024, 32768, 19)
    assert 2 * little.median_ns < much.median_ns
    assert "32.0 KiB" in output("bench", PLANTED)


def test_each_specialisation_has_its_own_time_and_code():
    cubins = [samples.profiled_code("triton", index) for index in range(2)]
    rows = api.bench(REPORTS / "triton.sqlite", *cubins).rows
    assert len({(row.kernel, row.grid, row.block) for row in rows}) == 1
    for row, cubin in zip(rows, cubins, strict=True):
        kernel = api.load(cubin).kernel("double")
        assert (row.code_size, row.registers) == (kernel.code_size, max(kernel.registers, 16))
    assert 10 * rows[0].median_ns < rows[1].median_ns


def test_a_binary_that_did_not_run_gives_no_figures():
    (row,) = api.bench(PLANTED, samples.profiled_code("mended"), kernel="spill").rows
    assert (row.code_size, row.spills) == (None, None) and "other registers" in row.notes[0]
    assert api.bench(PLANTED, samples.profiled_code("planted"), kernel="spill").rows[0].spills


@pytest.mark.nvcc
@pytest.mark.parametrize(
    "check, is_known", [("assert(n);", True), ("", False), ("n = (size_t)out / n;", False)]
)
def test_the_driver_adds_the_registers_of_its_own_functions(edited, check, is_known):
    text = f"#include <cassert>\n__global__ void calling(float* out, int n) {{ {check} *out = n; }}"
    cubin = compiled("calling.cubin", "-cubin", "-arch=sm_90", source("calling.cu", text))
    trace = edited("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET registersPerThread = 32", "planted")
    (row,) = api.bench(trace, cubin, kernel="calling").rows
    assert api.load(cubin).kernel("calling").registers < 32
    assert (row.code_size is not None) == is_known


@pytest.mark.parametrize(
    "times, reason",
    [
        ([100] * 50 + [130] * 50, "2 clusters"),
        ([10] * 90 + [900] * 10, "90% near 10.00 us, 10% near 900.0 us"),
        ([10, 20, 40, 80] * 5, "4 clusters"),
        ([10, 900], "2 clusters"),
        ([10 * 1.1**step for step in range(60)], "scattered"),
        ([100] * 49 + [900], None),
        ([100, 101, 102, 135], None),
        ([0.7, 0.7, 1.0, 1.0], None),
    ],
)
def test_which_times_have_no_one_median(times, reason):
    note = why_times_vary(Sample(1000 * time for time in times))
    assert reason in note if reason else note is None


def test_outliers_neither_make_clusters_nor_hide_them():
    generator = random.Random(3)

    def noisy(time):
        outliers = [time * generator.uniform(1, 3) for _ in range(20)]
        return outliers + [generator.gauss(time, time / 30) for _ in range(2000)]

    for _ in range(20):
        assert why_times_vary(Sample(noisy(1e5))) is None
        assert "2 clusters" in why_times_vary(Sample(noisy(1e5) + noisy(2e5)))
