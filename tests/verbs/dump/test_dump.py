"""`cudabloat dump`, `doctor` and `cache`."""

import csv
import os
import pty
import re
import subprocess
import zipfile

import pytest

import cudabloat as api
from cudabloat import sass
from cudabloat.cli import dump
from support import samples
from support.cli import COMMAND, cudabloat, output, refusal, table
from support.toolchain import KERNELS, NVDISASM, compiled, gencode, run, source


def index(folder):
    csv.field_size_limit(1 << 20)
    return list(csv.DictReader((folder / "index.csv").open()))


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Return a function that lists the command lines with which nvdisasm has run."""
    log, wrapper = tmp_path / "calls", tmp_path / "nvdisasm"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {log}\nexec {NVDISASM} "$@"\n')
    wrapper.chmod(0o755)
    log.touch()
    monkeypatch.setenv("CUDABLOAT_NVDISASM", str(wrapper))
    monkeypatch.setenv("CUDABLOAT_CACHE", str(tmp_path / "cache"))
    return lambda: log.read_text().splitlines()


def test_a_file_for_each_kernel_and_architecture(library, tmp_path):
    status, _, err = cudabloat("dump", library, "-o", tmp_path)
    assert status == 0
    assert re.search(r"no PTX of \d+ functions for sm_80: .* 80-virtual", err)
    rows = index(tmp_path)
    joined = {"sm_80/all_kernels.sass", "sm_90/all_kernels.sass", "sm_90/all_kernels.ptx"}
    # A callee lies inside its kernel's SASS, but is a function of its own in PTX.
    joined.add("compute_90/all_kernels.ptx")
    assert files(tmp_path) == {row["file"] for row in rows} | joined | {"index.csv"}
    assert {"sm_90/spilling.sass", "sm_90/spilling.ptx"} <= files(tmp_path)
    counts = table(library, by="arch,kernel", show="instructions,copies", kind="sass")
    for row in rows:
        text = (tmp_path / row["file"]).read_text()
        suffix = row["file"].rpartition(".")[2]
        assert text in (tmp_path / row["arch"] / f"all_kernels.{suffix}").read_text()
        assert text.startswith(f"// {row['kernel']}\n")
        if suffix == "sass":
            instructions, copies = counts.pop((row["arch"], row["kernel"]))
            assert len(sass.parse(text).instructions) * copies == instructions
    assert not [name for name, (instructions, _) in counts.items() if instructions]

    (tmp_path / "sm_80" / "notes.sass").touch()
    output("dump", library, "-o", tmp_path, "--arch=compute_90", "--filter=^SPILLING$")
    kept = {"compute_90/spilling.ptx", "compute_90/all_kernels.ptx", "sm_80/notes.sass"}
    assert files(tmp_path) == kept | {"index.csv"}


def test_awkward_names_get_a_file_each(tmp_path):
    names = ["all_kernels", "CON", "same", "Same", "x" * 20_000, "x" * 20_000 + "y"]
    text = "".join(f'extern "C" __global__ void {name}() {{}}\n' for name in names)
    text += "__global__ void f(int) {}\n__global__ void f(float) {}"
    binary = compiled("n.fatbin", "-fatbin", *gencode("sm_80", "sm_90"), source("n.cu", text))
    output("dump", binary, "-o", tmp_path)
    rows = index(tmp_path)
    assert len({row["file"].lower() for row in rows}) == len(rows) == 16
    for row in rows:
        assert re.fullmatch(r"sm_\d+/\w{1,80}-[0-9a-f]{8}\.sass", row["file"])
        assert sass.parse((tmp_path / row["file"]).read_text()).symbol == row["symbol"]


def test_extras(tmp_path):
    cubin = compiled("flow.cubin", "-cubin", "-lineinfo", "-arch=sm_90", KERNELS / "flow.cu")
    wheel, folder = tmp_path / "a.whl", tmp_path / "dump"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(cubin, "flow.cubin")
    output("dump", wheel, "-o", folder, "--cubins", "--cfg=dot", "--lines", "--encodings")
    assert [path.read_bytes() for path in folder.glob("*/*.cubin")] == [cubin.read_bytes()]
    text, listing = (
        (folder / "sm_90/switching.sass").read_text(),
        api.load(cubin).kernel("switching").sass,
    )
    assert re.search(r'flow.cu", line \d+: case 3: x\[7\] = 4; break;', text)
    assert (sass.parse(text).instructions, sass.parse(text).edges) == (
        listing.instructions,
        listing.edges,
    )
    edges = [
        edge for edge in listing.edges if not listing.blocks[edge.source].instructions[0].is_padding
    ]
    mermaid = output("dump", cubin, "--filter=switching", "--cfg=mermaid")
    for graph in ((folder / "sm_90/switching.dot").read_text(), mermaid):
        assert [(int(a), int(b)) for a, b in re.findall(r"b(\d+) -+> b(\d+)", graph)] == edges
    assert "`" not in mermaid
    assert "-lineinfo" in cudabloat("dump", samples.cubin(), "--filter=^spilling$", "--lines").err


def test_one_kernel_is_printed(library):
    command = ["dump", str(library), "--where=kernel=spilling", "--arch=sm_90"]
    plain = output(*command)
    assert sass.parse(plain).count("STL")
    assert "\x1b" not in plain
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    with subprocess.Popen([*COMMAND, *command], stdout=theirs, env=environment) as process:
        start = os.read(ours, 4096).decode()
        process.kill()
    assert "\x1b[" in start
    several = cudabloat("dump", library)
    assert several.status == 2
    assert "-o" in several.err
    assert not several.out
    assert "no SASS or PTX" in refusal("dump", library, "--filter=nothing")


def test_a_huge_dump_says_so_first(library, tmp_path, monkeypatch):
    monkeypatch.setattr(dump, "_WARNING_SIZE", 1000)
    warning = cudabloat("dump", library, "-o", tmp_path).err.splitlines()[0]
    estimate = float(re.search(r"about ([\d.]+) KiB; -k, --arch", warning)[1]) * 1024
    assert 0.5 < estimate / sum((tmp_path / name).stat().st_size for name in files(tmp_path)) < 2


def test_only_what_is_asked_for_is_disassembled_and_only_once(library, calls, tmp_path):
    command = ("dump", library, "--where=kernel=spilling", "--arch=sm_90")
    first = output(*command)
    assert re.search(r"-fun \d+ ", calls()[0])
    assert (output(*command), len(calls())) == (first, 1)
    assert "1 listing" in output("cache")
    (entry,) = (tmp_path / "cache/sass").iterdir()
    entry.write_bytes(entry.read_bytes()[:-5])
    assert (output(*command), output(*command, "--no-cache"), len(calls())) == (first, first, 3)
    (entry.parent / "mine").touch()
    output("cache", "--clear")
    assert files(tmp_path / "cache") == {"sass/mine"}


def test_patterns_in_budgets(library, calls, tmp_path, monkeypatch):
    def check(bound, *inputs):
        where = 'where = { kernel = "spilling", arch = "sm_90" }'
        (tmp_path / "b.toml").write_text(f"[[tool.cudabloat.budget]]\n{where}\n{bound}")
        return cudabloat("check", *(inputs or [library]), "--config", tmp_path / "b.toml")

    assert check('require = ["ST?|HMMA"]\nforbid = ["HMMA.16816", "D*"]').status == 0
    assert not calls()
    assert check('require = ["LDG.E", "STL [R1*], *"]\nforbid = ["LDG.E.U8"]').status == 0
    assert len(calls()) == 1
    assert "LDG.E.U8 is required, but missing from 1 kernel" in check('require = "LDG.E.U8"').err
    count = api.load(library).kernel("spilling", arch="sm_90").sass.count("LDG.E")
    assert f"LDG.E is forbidden, but occurs {count} times" in check('forbid = "LDG.E"').err
    assert "did you mean 'LDG.E'" in check('forbid = "LDGG.E"').err

    output(library, "--manifest", tmp_path / "alone.json")
    status, _, err = check('forbid = "LDG.E.U8"', tmp_path / "alone.json")
    assert status == 2
    assert "could not tell LDG.E.U8" in err
    monkeypatch.setenv("CUDABLOAT_NVDISASM", "")
    assert check('forbid = "LDG.E.U8"').status == check('require = "LDG.E"').status == 2


def test_without_nvdisasm(library, tmp_path, monkeypatch):
    assert re.search(r"nvdisasm +SASS listings +13\.5\.76 +/", output("doctor"))
    monkeypatch.delenv("CUDABLOAT_NVDISASM")
    monkeypatch.setattr("cudabloat.base.tools._search_path", lambda *_: [tmp_path])
    assert "pip install nvidia-cuda-nvdisasm" in refusal("dump", library, "-o", tmp_path / "d")
    assert not (tmp_path / "d").exists()
    assert re.search(r"nvdisasm .* not found +pip install", output("doctor"))


def test_a_folder_that_is_not_ours(library, tmp_path):
    (tmp_path / "index.csv").write_text("mine")
    assert "not the index of a dump" in refusal("dump", library, "-o", tmp_path)
    assert "cannot write it" in refusal("dump", library, "-o", tmp_path / "index.csv" / "d")
    assert files(tmp_path) == {"index.csv"}


def test_lines_have_the_spill_marks_and_the_chains_of_nvdisasm():
    cubin = compiled("lines.cubin", "-cubin", "-arch=sm_90", "-lineinfo", KERNELS / "resources.cu")

    def marks(text):
        """Return the offsets of the spills, and the chain that stands before each offset."""
        chains, chain = {}, []
        for line in text.splitlines():
            if frame := re.search(r'//## File ".*?", line \d+( inlined at ".*?", line \d+)?', line):
                chain.append(frame[0])
            elif chain and (offset := re.search(r"/\*(\w{4})\*/", line)):
                chains[offset[1]], chain = chain, []
        return re.findall(r"/\*(\w{4})\*/.*SpillRefill", text), chains

    for name in ("spilling", "calls_spilling"):
        kernel = api.load(cubin).kernel(name)
        text = output("dump", cubin, f"--where=kernel={name}", "--lines")
        index = kernel.cubin.index_of(name)
        spills, chains = marks(run(NVDISASM, "-c", "-gi", "-fun", index, cubin))
        our_spills, our_chains = marks(text)
        assert spills
        assert our_spills == spills
        assert any(len(chain) > 1 for chain in chains.values())
        shown = None
        for offset in sorted(chains.keys() | our_chains.keys()):
            shown = our_chains.get(offset, shown)
            assert shown == chains.get(offset, shown), offset
        assert [str(instruction) for instruction in sass.parse(text).instructions] == list(
            map(str, kernel.sass.instructions)
        )
