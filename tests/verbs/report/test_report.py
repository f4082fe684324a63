"""`cudabloat report`, and the same from Python."""

import csv
import json
import os
import subprocess
from itertools import pairwise

import pytest

import cudabloat as api
from cudabloat.library.table.dimensions import DIMENSIONS
from cudabloat.library.table.metrics import METRICS
from support import forge, released, samples
from support.cli import COMMAND, cudabloat, output, refusal, table
from support.toolchain import run


@pytest.mark.download
def test_the_default_report_of_a_real_library():
    text = output(released.library("nvjpeg13.so"))
    lines = text.splitlines()
    assert lines[0] == "nvjpeg13.so: shared library, 5.8 MiB (6,097,696 B)"
    assert 40 < len(lines) < 80
    assert max(map(len, lines)) <= 120
    headers = [line.split("  ")[0] for line, rule in pairwise(lines) if rule.startswith("─")]
    assert headers[:5] == ["arch", "part", "source", "template", "kernel"]
    assert headers[5:] == ["duplicate", "same code, other name"]
    assert "\x1b" not in text


@pytest.mark.parametrize("dimension", sorted(DIMENSIONS.keys() - {"launched", "line", "inlined"}))
def test_every_dimension_divides_the_file(dimension, library):
    sizes = table(library, by=dimension, show=",".join(METRICS))
    assert sum(values[0] for values in sizes.values()) == library.stat().st_size


def test_metrics_agree_with_each_other(library):
    lib = api.load(library)
    total = lib.query(metrics=list(METRICS))
    kinds = {node.label: node["file_size"] for node in lib.query("kind").children}
    assert total["device_size"] == total["file_size"] - kinds["host"]
    assert total["ptx_size"] == kinds["ptx"]
    assert total["code_size"] == 16 * total["instructions"]
    # nvcc's device link adds an empty cubin per architecture.
    assert (total["images"], total["kernels"], total["copies"]) == (9 + 2, 13, 42)
    assert total["registers"] == 64


def test_only_a_table_leaves_out_blank_rows(library):
    query = library, "--by=kernel,arch", "--show=spills,registers"
    text = output(*query)
    assert "sm_90" in text
    assert "compute_90" not in text
    assert "(none)" not in text
    assert "compute_90" in output(*query, "--format=csv")
    assert "compute_90" in output(*query, "--format=json")


def test_where_filters(library):
    def rows(*filters):
        text = output(library, "--by=arch", "--show=copies", "-f", "csv", *filters)
        return sorted(text.splitlines()[1:])

    assert rows("--where=arch=sm_9*") == ["sm_90,14"]
    assert rows("--where=arch=sm_90", "--where=arch=sm_80") == ["sm_80,14", "sm_90,14"]
    assert rows("--where=arch=sm_90", "--where=kernel=re:^spill") == ["sm_90,2"]
    assert rows("--where=kernel=spill") == []
    assert "nothing matches" in cudabloat(library, "--where=kernel=spill").err


def test_the_formats_hold_the_same_tree(library):
    query = (library, "--by=arch,kernel", "--show=code_size,registers", "--where=kernel=spill*")
    rows = list(csv.DictReader(output(*query, "-f", "csv").splitlines()))
    tree = json.loads(output(*query, "-f", "json"))
    leaves = [{"arch": a["arch"], **k} for a in tree["children"] for k in a["children"]]
    assert [{k: "" if v is None else str(v) for k, v in leaf.items()} for leaf in leaves] == rows
    assert tree["code_size"] == sum(int(row["code_size"]) for row in rows)
    assert "  spilling_doubles" in output(*query)
    assert "| &nbsp;&nbsp;spilling_doubles |" in output(*query, "-f", "markdown")
    assert len(output(*query, "-f", "csv", "--top=1").splitlines()) == 2


def test_output_to_a_file(library, tmp_path):
    assert output("report", library, "-f", "markdown", "-o", tmp_path / "r.md") == ""
    assert (tmp_path / "r.md").read_text() == output(library, "-f", "markdown")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--by=kernal", "did you mean 'kernel'?"),
        ("--show=register", "did you mean 'registers'?"),
        ("--show=op.FFMMA", "did you mean 'FFMA'?"),
        ("--where=kernel=re:(", "not a valid pattern"),
        ("--arch=sm_70", "the architectures are sm_80, sm_90, compute_90"),
    ],
)
def test_mistakes_get_a_hint(argument, message, library):
    assert message in refusal(library, argument)


@pytest.mark.nvcc
def test_names_from_a_file_stay_text(tmp_path):
    name = b"=[red]<b>|`x`\x1b[2J"
    path = tmp_path / "[bold]odd.a"
    cubin = samples.cubin().read_bytes().replace(b"spilling_doubles", name[:16])
    path.write_bytes(forge.archive({"@[link=x]": cubin}))
    text, markdown = output(path), output(path, "-f", "markdown")
    assert all(part in text for part in ("[bold]odd.a", "@[link=x]", "=[red]<b>|`x`\\x1b[2"))
    assert "\x1b" not in text + markdown
    assert r"=\[red\]&lt;b&gt;\|\`x\`" in markdown
    assert ("'@[link=x]", "'=[red]<b>|`x`\\x1b[2") in table(path, by="member,kernel", show="copies")


def test_a_terminal_without_unicode(library):
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert "\n--------" in run(*COMMAND, library, env=environment)


@pytest.mark.download
def test_a_closed_pipe_is_no_traceback():
    command = (*COMMAND, released.library("nvjpeg13.so"), "-f", "json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_query_in_python(library):
    tree = api.load(library).query(
        by=["arch", "template"], where={"kind": "sass"}, metrics=["file_size", "registers"]
    )
    leaves = {labels: (node["file_size"], node["registers"]) for labels, node in tree.leaves()}
    expected = table(library, by="arch,template", show="file_size,registers", kind="sass")
    assert {(arch, name or ""): values for (arch, name), values in leaves.items()} == expected


def test_kernel_is_exactly_one(library):
    lib = api.load(library)
    kernel = lib.kernel("*advance<int*", arch="sm_90")
    assert (kernel.copies, kernel.sources) == (2, ("first.cu", "second.cu"))
    assert (kernel.opcodes["STG"], kernel.opcodes["HGMMA"], kernel.spills) == (1, 0, 0)
    assert lib.kernel("*hidden*", arch="sm_80", source="first.cu").opcodes["FMUL"] == 1
    with pytest.raises(api.QueryError, match=r"2 kernels match(?s:.*)plain  sm_80(?s:.*)sm_90"):
        lib.kernel("plain")
    with pytest.raises(api.QueryError, match="did you mean 'plain'"):
        lib.kernel("plane")
