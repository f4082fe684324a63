"""Comparing real runs: of one program twice, and of planted faults with their mended twins."""

import json

import pytest

import cudabloat as api
from cudabloat.profilers.sample import Sample
from cudabloat.verbs.diff.significance import compare_samples
from support import REPORTS, samples
from support.cli import output, records, refusal

KINDS = ["sqlite", pytest.param("ncu-repz", marks=pytest.mark.ncu_report)]
TRACE, PROFILE = REPORTS / "planted.sqlite", REPORTS / "planted.ncu-repz"
LAUNCHES = "CUPTI_ACTIVITY_KIND_KERNEL"
IS_CALLING = "mangledName = (SELECT id FROM StringIds WHERE value = '_Z7callingPfi')"


def names(changes):
    return [change.kernel.partition("(")[0] for change in changes]


@pytest.mark.parametrize("kind", KINDS)
def test_two_runs_of_one_program_give_no_change(kind):
    runs = REPORTS / f"planted.{kind}", REPORTS / f"again.{kind}"
    diff = api.diff(*runs)
    assert diff.changed == []
    assert {change.figures[0].status for change in diff.kernels} == {"no change"}
    assert any(change.figures[0].old != change.figures[0].new for change in diff.kernels)
    assert "8 kernels: 8 with no change, on NVIDIA H200" in output("diff", *runs)


@pytest.mark.parametrize("kind", KINDS)
def test_each_fault_costs_time_beside_its_change_of_code(kind):
    sides = ("mended", "planted")
    runs = [REPORTS / f"{side}.{kind}" for side in sides]
    binaries = tuple(map(samples.profiled_code, sides))
    diff = api.diff(*runs, binaries=binaries)
    assert names(diff.changed) == ["spill_in_loop", "bank_conflict", "strided_load"]
    assert [change.same_code for change in diff.kernels] == [False] * 3 + [True] * 5
    spill = diff.kernels[0]
    spills = api.load(binaries[1]).kernel("spill_in_loop").spills
    assert (spill.old.code.spills, spill.new.code.spills) == (0, spills)
    assert spill.figures[0].change_percent > 100

    command = ("diff", *runs, "--binaries", *binaries)
    row = records(*command)[0]
    assert (row["metric"], row["status"], row["new_spills"]) == ("time", "grew", str(spills))
    first = json.loads(output(*command, "--format=json"))["kernels"][0]
    assert (first["new"]["spills"], first["figures"][0]["new"]) == (spills, spill.figures[0].new)
    for form in ("table", "markdown"):
        text = output(*command, f"--format={form}")
        line = next(line for line in text.splitlines() if "spill_in_loop" in line)
        assert f"+{spills:,} B" in line
        assert f"{spill.figures[0].change_percent:+,.1f}%" in line
    assert api.diff(*runs[::-1]).kernels[0].figures[0].status == "fell"


def test_a_note_names_a_long_kernel_by_what_differs(edited):
    def with_tile(size):
        arguments = "".join(f"5Type{letter}" for letter in "ABCDEFGHIJKLMNOPQRST")
        symbol = f"_Z4gemmI{arguments}Li{size}EEvv"
        return edited(
            f"UPDATE StringIds SET value = '{symbol}' WHERE value = '_Z7callingPfi'", "planted"
        )

    notes = [
        note for change in api.diff(*map(with_tile, (64, 128))).kernels for note in change.notes
    ]
    assert notes == ["it is compared with gemm<…, 64>"]


@pytest.mark.ncu_report
def test_the_counters_say_why():
    wavefronts, sectors = "memory_l1_wavefronts_shared", "memory_l2_theoretical_sectors_global"
    rows = records("diff", REPORTS / "mended.ncu-repz", PROFILE, f"--show={wavefronts},{sectors}")
    grown = {
        (row["kernel"].partition("(")[0], row["metric"]) for row in rows if row["change_percent"]
    }
    assert grown == {("bank_conflict", wavefronts), ("strided_load", sectors)}
    diff = api.diff(api.profile(PROFILE, sets="access"), api.profile(PROFILE, sets="memory"))
    assert [figure.metric for figure in diff.kernels[0].figures] == ["time"]
    assert len(diff.notes) == 2


def test_a_change_in_one_cluster_is_not_called_no_change(edited):
    # The launches first move apart, so that the longer ones overlap no other.
    slower = edited(
        f"UPDATE {LAUNCHES} SET start = 2 * start, [end] = start + [end];"
        f"UPDATE {LAUNCHES} SET [end] = [end] + 90000 WHERE gridX = 1024 AND [end] - start > 50000",
        "planted",
    )
    (both,) = api.diff(TRACE, slower, where={"kernel": "grid_stride"}).kernels
    assert both.figures[0].status == "unknown"
    assert "2 clusters" in both.figures[0].cause
    assert names(api.diff(TRACE, slower, range="large").changed) == ["grid_stride"]
    assert api.diff(TRACE, slower, range="small").changed == []


@pytest.mark.parametrize(
    "script, statuses",
    [
        (f"UPDATE {LAUNCHES} SET gridX = 7, blockX = 32 WHERE {IS_CALLING}", ["no change"]),
        (
            "UPDATE StringIds SET value = '_Z7callingPfii' WHERE value LIKE '%calling%'",
            ["no change"],
        ),
        (
            "UPDATE StringIds SET value = '_Z8calling2Pf' WHERE value LIKE '%calling%'",
            ["added", "removed"],
        ),
        (f"DELETE FROM {LAUNCHES} WHERE {IS_CALLING}", ["removed"]),
    ],
)
def test_how_kernels_are_paired(edited, script, statuses):
    diff = api.diff(TRACE, edited(script, "planted"), where={"kernel": "calling*"})
    assert [change.figures[0].status for change in diff.kernels] == statuses
    assert statuses[0] in output("diff", TRACE, edited(script, "planted"))


def test_another_gpu_is_pointed_out_and_its_name_stays_text(edited):
    other = edited("UPDATE TARGET_INFO_GPU SET name = '<b>' || char(27)", "planted")
    text = output("diff", TRACE, other, "--format=markdown")
    assert "different GPUs" in text
    assert "&lt;b&gt;" in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    "metric, unit, old, new, status",
    [
        ("gpu__time_duration.sum", "ns", [1e5] * 9, [1.01e5] * 9, "no change"),
        ("gpu__time_duration.sum", "ns", [1e5] * 9, [1.03e5] * 9, "grew"),
        ("gpu__time_duration.sum", "ns", [9e4, 1e5, 1.1e5], [1e5, 1.1e5, 1.2e5], "no change"),
        ("gpu__time_duration.sum", "ns", [672] * 9, [832] * 9, "no change"),
        ("gpu__time_duration.sum", "ns", [1e5], [1.2e5], "unknown"),
        ("gpu__time_duration.sum", "ns", [1e5], [3e4], "fell"),
        ("inst_executed", "inst", [1000], [1001], "grew"),
        ("dram__bytes_write.sum", "byte", [0, 0, 0], [4096] * 3, "no change"),
    ],
)
def test_what_is_within_the_spread(metric, unit, old, new, status):
    assert compare_samples(metric, unit, Sample(old), Sample(new)).status == status


@pytest.mark.ncu_report
@pytest.mark.parametrize(
    "arguments, cause",
    [
        ((TRACE, PROFILE), "a trace is not compared with a profile"),
        ((TRACE, __file__), "not a report of nsys or ncu"),
        ((TRACE, "missing.sqlite"), "missing.sqlite: cannot read it"),
        ((TRACE, TRACE, "--by=arch"), "take no --by"),
        ((TRACE, TRACE, "--format=html"), "HTML"),
        ((TRACE, TRACE, "--where=arch=sm_90"), "no other dimension"),
        ((TRACE, TRACE, "--where=kernel=gemm"), "no kernel that ran matches 'gemm'"),
        ((TRACE, TRACE, "--show=inst_executed"), "a trace has only times"),
        ((TRACE, TRACE, "--warmup=99"), "none ran after its warm-up"),
        ((PROFILE, PROFILE, "--warmup=99"), "none ran after its warm-up"),
        ((PROFILE, PROFILE, "--show=inst_execute"), "did you mean 'inst_executed'"),
        ((__file__, __file__, "--range=a"), "for two traces or two profiles"),
    ],
)
def test_refusals(arguments, cause):
    assert cause in refusal("diff", *arguments)


@pytest.mark.ncu_report
def test_a_profile_knows_which_code_ran():
    wrong = samples.profiled_code("mended")
    diff = api.diff(REPORTS / "mended.ncu-repz", PROFILE, binaries=(wrong, wrong))
    assert [change.same_code for change in diff.kernels] == [None] * 3 + [True] * 5
    assert all("is not the code that ran" in change.notes[0] for change in diff.changed)


def test_one_kernel_of_another_build_casts_doubt_on_the_rest():
    wrong = samples.profiled_code("mended")
    diff = api.diff(REPORTS / "mended.sqlite", TRACE, binaries=(wrong, wrong))
    assert "is not the build that ran" in diff.notes[0]
    conflict = api.bench(TRACE, wrong).rows[1]
    assert conflict.code_size
    assert "is not the build that ran" in conflict.notes[0]
    assert not api.bench(TRACE, samples.profiled_code("planted")).rows[1].notes


def test_retuned_launches_of_two_sizes(edited):
    old = f"UPDATE {LAUNCHES} SET gridX = 64 WHERE {IS_CALLING} AND rowid % 8 < 4;"

    def retuned(shape):
        runs = (old, f"{old} UPDATE {LAUNCHES} SET {shape} WHERE {IS_CALLING}")
        paths = [edited(script, "planted") for script in runs]
        return output("diff", *paths, "--where=kernel=calling")

    assert "2 kernels: 2 with no change" in retuned("gridX = 2 * gridX, blockX = 128")
    ambiguous = retuned("gridX = 3 * gridX")
    assert "4 kernels: 2 added, 2 removed" in ambiguous
    assert "--range" in ambiguous


def test_a_kernel_with_other_template_arguments(edited):
    runs = [
        edited(f"UPDATE StringIds SET value = '{name}' WHERE value LIKE '%calling%'", "planted")
        for name in ("_Z4copyIfEvPT_", "_Z4copyI6float4EvPT_")
    ]
    (copy,) = api.diff(*runs, where={"kernel": "copy"}).kernels
    assert "float4" in copy.kernel
    assert "copy<float>" in copy.notes[0]


def test_an_output_never_replaces_a_run(edited):
    trace = edited("", "planted")
    before = trace.read_bytes()
    assert "would replace an input" in refusal("diff", TRACE, trace, "-o", trace)
    assert "only the report of a command" in refusal("bench", TRACE, "-o", trace)
    assert trace.read_bytes() == before
