"""Kernels with one name and other code are told apart, and selected alone or together."""

import json
import re
import zipfile

import pytest

import cudabloat
from cudabloat.library.launches import launched_bodies
from cudabloat.library.table import bodies
from cudabloat.profilers.events import Launch
from support.cli import output, records, table
from support.jit_caches import cupy_file, matmul, triton_entry

pytestmark = pytest.mark.nvcc

SMALL, LARGE = "matmul@64x128x32,f16,warps=4,stages=3", "matmul@256x128x32,f16,warps=8,stages=3"


@pytest.fixture
def cache(tmp_path):
    triton_entry(tmp_path / "cache", matmul())
    triton_entry(tmp_path / "cache", matmul(spills=True), m=256, num_warps=8)
    return tmp_path / "cache"


def names(path, pattern=None):
    return {kernel.name for kernel in cudabloat.load(path).kernels(pattern)}


@pytest.mark.parametrize(
    ("pattern", "selected"),
    [
        ("matmul", {SMALL, LARGE}),
        ("*mul", {SMALL, LARGE}),
        ("re:^matmul$", {SMALL, LARGE}),
        (SMALL, {SMALL}),
        ("matmul@256x128x32", {LARGE}),
        ("matmul@*warps=8*", {LARGE}),
    ],
)
def test_patterns(cache, pattern, selected):
    assert names(cache, pattern) == selected
    assert table(cache, by="kernel", show="registers", kernel=pattern).keys() == selected


def test_a_pattern_for_names_does_not_see_the_variant(cache, tmp_path):
    budget = '[[tool.cudabloat.budget]]\nexcept = { kernel = "*warps*" }\nmax = { spills = 0 }'
    (tmp_path / "budgets.toml").write_text(budget)
    verdicts = cudabloat.check(cache, config=tmp_path / "budgets.toml").verdicts
    (failure,) = (verdict for verdict in verdicts if verdict.status == "failed")
    assert [item.labels["kernel"] for item in failure.contributors] == [LARGE]


def test_variants_share_their_template(cache):
    assert table(cache, by="template", show="kernels")["matmul"] == 2


def test_two_caches_are_compared_by_configuration(cache, tmp_path):
    triton_entry(tmp_path / "new", matmul(spills=True))
    changes = records("diff", cache, tmp_path / "new", "--by=kernel", "--show=code_size")
    statuses = {change["kernel"]: change["status"] for change in changes if change["kernel"]}
    assert statuses == {SMALL: "changed", LARGE: "removed"}


def test_arguments_tell_equal_settings_apart(tmp_path):
    triton_entry(tmp_path, matmul())
    triton_entry(tmp_path, matmul(spills=True), n="i32 {tt.divisibility = 16 : i32}")
    assert names(tmp_path, SMALL) == {f"{SMALL},n=i32", f"{SMALL},n=i32:16"}


def test_equal_code_with_other_shared_memory_is_another_variant(tmp_path):
    for shared in (1024, 2048):
        triton_entry(tmp_path, matmul(), shared=shared)
    assert sorted(kernel.shared for kernel in cudabloat.load(tmp_path).kernels()) == [1024, 2048]


def test_a_hash_tells_the_rest_apart_whatever_their_files_are_called(tmp_path):
    for folder, files in (("old", "ab"), ("new", "dc")):
        (tmp_path / folder).mkdir()
        for name, spills in zip(files, (False, True)):
            (tmp_path / folder / name).write_bytes(cupy_file(matmul(spills)[:-1]))
    first, second = names(tmp_path / "old")
    assert re.fullmatch(r"matmul@code=\w{8}", first)
    assert names(tmp_path / "new") == {first, second}


def test_loose_cubins_are_told_by_their_files(tmp_path):
    (tmp_path / "a b.cubin").write_bytes(matmul())
    (tmp_path / "c.cubin").write_bytes(matmul(spills=True))
    assert names(tmp_path) == {"matmul@a_b.cubin", "matmul@c.cubin"}


def test_namesakes_in_a_package_are_one_kernel_and_yet_can_be_named(tmp_path, nvdisasm):
    wheel = tmp_path / "kernels.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("small.cubin", matmul())
        archive.writestr("large.cubin", matmul(spills=True))
    assert table(wheel, by="kernel", show="kernels")["matmul"] == 1
    assert {finding.kernel for finding in cudabloat.lint(wheel).findings} == {"matmul@large.cubin"}
    explained = json.loads(output("explain", wheel, "-k", "matmul@small.cubin", "--format=json"))
    assert [kernel["spills"] for kernel in explained["kernels"]] == [0]


@pytest.mark.parametrize(("threads", "launched"), [(256, {LARGE}), (64, set())])
def test_a_launch_counts_for_the_variants_that_fit_it_and_for_no_other(cache, threads, launched):
    library = cudabloat.load(cache)
    registers = library.kernel(LARGE).registers
    setup = (1, 1, 1), (threads, 1, 1), registers, 1024
    launch = Launch("matmul", "matmul", None, *setup, 0, False, 0, None, None, None, None)
    is_launched = launched_bodies(library.table, [launch])
    assert set(library.table.cached(bodies.kernels).present(is_launched)) == launched
