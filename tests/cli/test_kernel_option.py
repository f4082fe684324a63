"""`-k` selects the same kernels in every verb."""

import pytest

from cudabloat.cli import VERBS, verb_parser
from support import ROOT, samples
from support.cli import cudabloat, output

REPORTS = ROOT / "tests/verbs/gpu/reports"
WITHOUT_KERNELS = {"advise", "browse", "cache", "check", "doctor"}


@pytest.mark.parametrize("verb", sorted(VERBS.keys() - WITHOUT_KERNELS))
def test_every_verb_that_shows_kernels_has_it(verb):
    assert "-k NAME" in verb_parser(verb).format_usage()


@pytest.mark.nvcc
@pytest.mark.parametrize(
    "words",
    [
        ["report", "--by=kernel"],
        ["lint", "--rules=spill-in-loop,fp64", "--format=json"],
        ["explain", "--format=json"],
    ],
    ids=lambda words: words[0],
)
def test_a_whole_name_leaves_out_the_longer_ones(words):
    verb, *options = words
    result = cudabloat(verb, samples.cubin(), *options, "-k", "spilling")
    assert "spilling" in result.out
    assert "spilling_doubles" not in result.out
    status, _, err = cudabloat(verb, samples.cubin(), *options, "-k", "spillnig")
    assert status == 2
    assert "did you mean 'spilling'" in err


@pytest.mark.parametrize("verb", ["trace", "bench"])
def test_a_part_of_a_name_finds_the_kernels_that_ran(verb):
    shown = output(verb, REPORTS / "planted.sqlite", "-k", "strided", "--format=json")
    assert "strided" in shown
    assert "spill_in_loop" not in shown
