"""What the compiler must make of kernels.cu, on every architecture that it is built for."""

import pytest

from cudabloat.sass import any_order, atomic, conversion, keeping, load, reduction, store


@pytest.fixture
def sass(cuda_target, cuda_arch):
    return lambda name: cuda_target("kernels").kernel(name, arch=cuda_arch).sass


def test_an_aligned_copy_is_one_wide_load_and_one_store(sass):
    copy = sass("copy_aligned")
    copy.expect("LDG.E.128 $v, *", keeping("$v"), "STG.E.128 *, $v")
    assert copy.count(load("global")) == copy.count(load("global", read_only=True)) == 1


def test_an_unaligned_copy_goes_word_by_word(sass):
    read, write = load("global", width=32, operands="$v, *"), store(width=32, operands="*, $v")
    assert sass("copy_unaligned").count(read, keeping("$v"), write) == 4


def test_the_barrier_lies_between_the_writes_and_the_reads(sass):
    sass("reverse").expect(store("shared"), ..., "BAR.SYNC", ..., load("shared"))


def test_half2_takes_one_instruction_for_two(sass):
    axpy = sass("axpy_half2")
    inputs = any_order(load("global", operands="$x, *"), load("global", operands="$y, *"))
    fused = "HFMA2 $sum, ..., $x, ..., $y"
    axpy.expect(inputs, keeping("$x", "$y"), fused, keeping("$sum"), store(operands="*, $sum"))
    assert axpy.count(conversion()) == 0


def test_mixed_precision_converts_there_and_back(sass):
    sass("scale_half").expect(conversion("f16", "f32"), ..., "FMUL", ..., conversion("f32", "f16"))


def test_an_unused_result_makes_a_reduction(sass):
    sass("histogram").expect(reduction("add", scope="device"))
    assert sass("histogram").count(atomic()) == 0


def test_a_used_result_makes_an_atomic(sass):
    ticket = atomic("add", scope="system", operands="PT, $ticket, ...")
    sass("take_tickets").expect(ticket, keeping("$ticket"), store("global", operands="*, $ticket"))
