"""The caches of Triton, torch.compile and CuPy are inputs."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cudabloat
from cudabloat.base.errors import InputError
from support import samples
from support.cli import output, refusal, table
from support.jit_caches import cupy_file, matmul, triton_entry, triton_folder

pytestmark = pytest.mark.nvcc

LABEL = "matmul@64x128x32,f16,warps=4,stages=3"
HOST_BINARY = Path(sys.executable).resolve()


def test_shared_memory_and_the_block_come_from_tritons_metadata(tmp_path):
    cubin = triton_entry(tmp_path, matmul(), num_warps=8, shared=128 * 1024)
    for path in (tmp_path, cubin):
        kernel = cudabloat.load(path).kernel("matmul")
        assert kernel.shared == 128 * 1024
        assert kernel.launch_bounds == 256
        assert kernel.occupancy == 12  # One block of 8 warps, of 64.


def test_a_manifest_keeps_the_variants(tmp_path):
    triton_entry(tmp_path / "cache", matmul(), shared=4096)
    output(tmp_path / "cache", "--manifest", tmp_path / "saved.json")
    assert table(tmp_path / "saved.json", by="kernel", show="shared")[LABEL] == 4096


@pytest.mark.parametrize("metadata", [b"", b"[]", b'{"num_warps": 0}', b"\xff", b"[" * 100_000])
def test_dynamic_shared_memory_is_unknown_without_metadata(tmp_path, metadata):
    cubin = triton_entry(tmp_path, matmul())
    cubin.with_suffix(".json").write_bytes(metadata)
    kernel = cudabloat.load(cubin).kernel("matmul")
    assert kernel.shared is None
    assert kernel.occupancy is None
    assert "at the launch" in kernel.unknown["shared"]


def test_a_report_names_the_other_kernels_whose_shared_memory_is_dynamic():
    report = output(samples.cubin(), "--by=kernel", "--show=shared")
    assert "the dynamic shared memory of dynamic_tile," in report


def test_only_the_cubins_count_and_each_once(tmp_path):
    for gpu in "01":
        cubin = triton_entry(tmp_path / "triton" / gpu, matmul())
    (cubin.parent / "tmp.pid_7_x").mkdir()
    (cubin.parent / "tmp.pid_7_x/matmul.cubin").write_bytes(matmul()[:100])
    shutil.copy(HOST_BINARY, triton_folder(tmp_path / "triton/0", b"") / "__triton_launcher.so")
    (triton_folder(tmp_path / "triton/0", b"failed") / "put.ptx").write_bytes(samples.PTX)
    (tmp_path / "ab").mkdir()
    shutil.copy(cubin, tmp_path / f"ab/cab{'x' * 49}.cubin")
    shutil.copy(HOST_BINARY, tmp_path / f"ab/cab{'y' * 49}.main.so")

    assert table(tmp_path, by="file", show="file_size") == {tmp_path.name: len(matmul())}
    assert [kernel.name for kernel in cudabloat.load(tmp_path).kernels()] == [LABEL]


def test_other_binaries_beside_a_cache_stay_inputs(tmp_path):
    triton_entry(tmp_path / ".triton", matmul())
    shutil.copy(HOST_BINARY, tmp_path / "app")
    assert table(tmp_path, by="file", show="file_size").keys() == {tmp_path.name, "app"}


@pytest.mark.parametrize("names", [(), (b"matmul", b"_Z1fIiEvv")])
@pytest.mark.parametrize("end", [-1, None], ids=["nvrtc", "nvcc"])
def test_cupys_files_give_the_cubin_that_was_compiled(tmp_path, names, end):
    stored = cupy_file(matmul()[:end], names)
    (tmp_path / "0123.cubin").write_bytes(stored)
    library = cudabloat.load(tmp_path)
    assert library.query()["file_size"] == len(stored)
    assert bytes(library.kernel("matmul").cubin.data) == matmul()


def test_cupy_may_cache_ptx():
    assert cudabloat.load(cupy_file(samples.PTX)).kernel("put").arch == "compute_80"


def test_a_cut_file_of_cupys_is_damage(tmp_path):
    (tmp_path / "0123.cubin").write_bytes(cupy_file(matmul())[:-200])
    assert "0123.cubin" in refusal(tmp_path)


@settings(max_examples=30)
@given(st.integers(0, 80), st.binary(max_size=4), st.integers(40, 200) | st.none())
def test_a_changed_header_of_cupys_is_read_or_refused(start, changed, end):
    data = bytearray(cupy_file(samples.PTX, [b"put"]))
    data[start : start + len(changed)] = changed
    with suppress(InputError):
        assert cudabloat.load(data[:end]).query()["file_size"] == len(data[:end])
