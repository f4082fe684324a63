"""Two variants of a Triton kernel, which a run tells apart only by their setups."""

import shutil

import pytest

import cudabloat as api
from support import REPORTS, samples
from support.cli import output, records, refusal

pytestmark = pytest.mark.ncu_report

TRACE, PROFILE = REPORTS / "triton.sqlite", REPORTS / "triton.ncu-repz"


@pytest.fixture
def cubins(tmp_path):
    folder = tmp_path / "cubins"
    folder.mkdir()
    for index, name in enumerate(("small", "large")):
        shutil.copy(samples.profiled_code("triton", index), folder / f"{name}.cubin")
    return folder


@pytest.fixture
def only_small(edited):
    registers = api.bench(TRACE).rows[1].registers
    return edited(
        f"DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE registersPerThread = {registers}", "triton"
    )


def test_a_variant_that_did_not_run_is_unused_without_the_one_that_did(cubins, only_small):
    large = cubins / "large.cubin"
    assert [kernel.name for kernel in api.unused(large, traces=[only_small]).kernels] == ["double"]
    assert "ran other code for double" in output("unused", large, "--trace", only_small)
    assert "other code" not in output("unused", cubins, "--trace", only_small)


def test_bench_does_not_ask_for_the_binary_that_it_has(cubins, only_small):
    assert "--input" not in output("bench", only_small, "--input", cubins / "large.cubin")
    assert "--input" in output("bench", only_small)


def test_the_headline_names_a_folder_and_not_its_files(cubins):
    assert output("unused", cubins, "--trace", TRACE).startswith(f"{cubins}: ")


def test_the_binaries_tell_which_launches_a_variant_has(cubins):
    small, large = api.bench(TRACE, cubins).rows
    assert api.bench(TRACE, cubins, kernel="double@*large*").rows == [large]
    assert api.bench(TRACE, cubins, kernel="double@*small*").rows == [small]
    rows = api.bench(TRACE, cubins, bytes={"double@*large*": 64}).rows
    assert [row.bytes for row in rows] == [None, 64]


@pytest.mark.parametrize("run", [TRACE, PROFILE])
def test_a_diff_selects_a_variant(cubins, run):
    rows = records("diff", run, run, "--binaries", cubins, cubins, "-k", "double@*large*")
    large = api.load(cubins / "large.cubin").kernel("double")
    assert {int(row["new_registers"]) for row in rows} == {large.registers}


@pytest.mark.parametrize(
    "words", [("profile", PROFILE), ("trace", TRACE), ("bench", TRACE), ("diff", TRACE, TRACE)]
)
def test_without_binaries_a_variant_is_refused_with_what_to_do(words):
    assert "name 'double', or give the cache" in refusal(*words, "-k", "double@64")
