"""Listings, against what nvdisasm and cuobjdump say of the same cubin."""

import gc
import os
import random
import re
import weakref
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

import cudabloat
from cudabloat import sass
from cudabloat.library.loader import open_library
from support import oracles, released
from support.programs import required
from support.toolchain import CUOBJDUMP, KERNELS, NVDISASM, compiled, run, source


def flow(arch):
    return compiled("flow.cubin", "-cubin", "-lineinfo", f"-arch={arch}", KERNELS / "flow.cu")


def from_cuda_12(arch):
    ptx = compiled("flow.ptx", "-ptx", "-arch=compute_75", KERNELS / "flow.cu").read_text()
    ptx = re.sub(r"\.version \S+\s+\.target sm_75", ".version 8.7\n.target sm_52", ptx)
    ptxas = released.program("nvidia-cuda-nvcc-cu12==12.9.86", "ptxas")
    return compiled("flow.cubin", f"-arch={arch}", source("flow.ptx", ptx), compiler=ptxas)


def lines(*texts):
    return sass.parse("\n".join(f"/*{16 * n:04x}*/ {text} ;" for n, text in enumerate(texts)))


def assert_graph_equals_nvdisasms(listing, following, starts):
    ours = {}
    for block in listing.blocks:
        ours |= {a.offset: {b.offset} for a, b in pairwise(block.instructions)}
        ours[block.instructions[-1].offset] = {listing.blocks[n].offset for n in block.successors}
    assert {offset: ours[offset] for offset in following} == following
    # nvdisasm also starts a block at labels that nothing branches to.
    assert {block.offset for block in listing.blocks} & following.keys() <= starts


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_both_tools_give_one_listing_and_nvdisasms_graph(arch):
    cubin = flow(arch)
    graphs, theirs = oracles.successors(cubin), sass.parse_all(run(CUOBJDUMP, "-sass", cubin))
    assert len(theirs) == 3
    for dumped in theirs:
        kernel = cudabloat.load(cubin).kernel(dumped.symbol)
        listing = kernel.sass
        assert (dumped.arch, listing.arch, listing.symbol) == (arch, arch, kernel.symbol)
        assert (
            Counter(instruction.mnemonic for instruction in listing.instructions) == kernel.opcodes
        )
        assert (
            b"".join(instruction.encoding for instruction in listing.instructions)
            in kernel.cubin.data
        )
        assert [(i.opcode, i.predicate, i.encoding) for i in dumped.instructions] == [
            (i.opcode, i.predicate, i.encoding) for i in listing.instructions
        ]
        assert not [o for i in listing.instructions for o in i.operands if type(o) is sass.Operand]
        assert_graph_equals_nvdisasms(listing, *graphs[kernel.symbol])
        if not any(block.has_unknown_successors for block in dumped.blocks):
            assert dumped.edges == listing.edges
        assert not any(block.has_unknown_successors for block in listing.blocks)


@pytest.mark.download
@pytest.mark.programs
def test_control_bits_equal_the_notes_of_cuda_12(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(required("nvdisasm-12")).resolve().parent), os.pathsep)
    text = run(required("cuobjdump-12"), "-sass", from_cuda_12("sm_120"))
    noted = re.findall(r"/\*[0-9a-f]{4}\*/(.*);", text)
    instructions = [
        instruction for listing in sass.parse_all(text) for instruction in listing.instructions
    ]
    assert len(noted) == len(instructions) and "&req={1}" in text and "?trans1" in text
    for note, instruction in zip(noted, instructions):
        control = instruction.control
        assert not re.search(r"[&?]", instruction.operand_text)
        write, read = (re.search(rf"&{name}=0x(\d)", note) for name in ("wr", "rd"))
        assert control.write_barrier == (write and int(write[1]))
        assert control.read_barrier == (read and int(read[1]))
        waits = re.search(r"&req=\{(.*)\}", note)
        assert control.waits_for == tuple(sorted(map(int, waits[1].split(","))) if waits else ())
        if timing := re.search(r"\?(trans|WAIT)(\d+)", note):
            assert (control.stall, control.yields) == (int(timing[2]), timing[1] == "WAIT")


def test_reuse_bits_equal_the_operands():
    instructions = cudabloat.load(flow("sm_75")).kernel("calling").sass.instructions
    marked = [
        sum(getattr(o, "reuse", False) for o in instruction.operands)
        for instruction in instructions
    ]
    assert any(marked)
    assert [len(instruction.control.reuse) for instruction in instructions] == marked


@pytest.mark.download
@pytest.mark.programs
@pytest.mark.parametrize("arch", ["sm_52", "sm_80"])
def test_listings_of_cuda_12(arch):
    cubin = from_cuda_12(arch)
    for listing in sass.parse_all(run(required("nvdisasm-12"), "-hex", cubin)):
        assert listing.count("EXIT") and listing.edges
        assert all(
            instruction.encoding in cubin.read_bytes() for instruction in listing.instructions
        )
        assert (listing.instructions[0].control is None) == (arch == "sm_52")


@pytest.mark.download
def test_an_nvdisasm_that_does_not_know_the_gpu():
    with pytest.raises(cudabloat.ToolError, match=r"sm_52 .* CUDABLOAT_NVDISASM"):
        _ = cudabloat.load(from_cuda_12("sm_52")).kernel("calling").sass


def test_a_listing_leaves_no_cycles():
    """The command runs without the garbage collector, and a dump makes many listings."""
    code = cudabloat.load(flow("sm_90")).code
    gc.disable()
    try:
        listing = weakref.ref(code.listing(0))
        assert listing() is None
    finally:
        gc.enable()


@pytest.mark.download
@pytest.mark.programs
def test_live_registers_of_cuda_12_with_nvdisasm_13():
    cubin = from_cuda_12("sm_90")
    kernel = cudabloat.load(cubin).kernel("switching")
    index = kernel.cubin.index_of(kernel.symbol)
    theirs = sass.parse(run(required("nvdisasm-12"), "-plr", "-fun", index, cubin))
    ours = kernel.sass.live_registers["GPR"]
    places = [instruction.offset // 16 for instruction in theirs.instructions]
    assert [ours[n] for n in places] == theirs.live_registers["GPR"]


@pytest.mark.matrix
def test_local_functions_of_one_name_are_listed_after_a_device_link():
    text = "__global__ void {}(double* x) {{ x[0] = sqrt(x[1]); }}"
    parts = [
        compiled(f"{name}.o", "-dc", "-arch=sm_90", source(f"{name}.cu", text.format(name)))
        for name in ("first", "second")
    ]
    code = cudabloat.load(compiled("linked.cubin", "-dlink", "-cubin", "-arch=sm_90", *parts)).code
    routines = [body for body in range(len(code.sizes)) if "dsqrt" in code.symbol(body)]
    assert len(routines) == 2
    assert code.listing(routines[1]).symbol == code.symbol(routines[1])


def test_live_registers():
    kernel = cudabloat.load(flow("sm_90")).kernel("switching")
    live = kernel.sass.live_registers
    assert list(live) == ["GPR", "PRED", "UGPR", "UPRED"]
    assert len(live["GPR"]) == len(kernel.sass.instructions)
    assert 2 < max(live["GPR"]) <= kernel.registers
    index = kernel.cubin.index_of(kernel.symbol)
    wide = sass.parse(run(NVDISASM, "-plr", "-hex", "-fun", index, flow("sm_90")))
    places = [instruction.offset // 16 for instruction in wide.instructions]
    assert wide.live_registers == {name: [live[name][n] for n in places] for name in live}
    assert lines("EXIT").live_registers is None


def test_code_past_64_kib_reaches_its_exit():
    text = "__global__ void k(float* x) { float a = x[0], b = x[1];\n#pragma unroll\n"
    text += "for (int i = 0; i < 5000; i++) a = fmaf(a, b, b); x[0] = a; }"
    listing = cudabloat.load(compiled("k.cubin", "-cubin", source("k.cu", text))).kernel("k").sass
    assert listing.count("FFMA") == 5000
    assert listing.expect("EXIT").instructions[0].offset > 0x10000


@pytest.mark.parametrize(
    "text, edges",
    [
        ("BRA.U !UP0, 0x20", [(0, 2), (0, 1)]),
        ("BRA.DIV UR4, 0x20", [(0, 2), (0, 1)]),
        ("BRA.DIV 0x20", [(0, 2), (0, 1)]),
        ("@!P0 BRA 0x20", [(0, 2), (0, 1)]),
        ("@P0 EXIT", [(0, 1)]),
        ("CALL.ABS.NOINC 0x0", [(0, 1)]),
        ("@PT BRA 0x20", [(0, 2)]),
        ("BRA.U 0x20", [(0, 2)]),
        ("EXIT", []),
    ],
)
def test_fall_through(text, edges):
    assert lines(text, "EXIT", "EXIT").edges == edges


def test_a_listing_saved_on_windows():
    saved = sass.parse(
        "\ufeff/*0000*/ @P0 BRA `(.L_x_0) ;\r\n/*0010*/ NOP ;\r\n.L_x_0:\r\n/*0020*/ EXIT ;"
    )
    assert saved.edges == [(0, 2), (0, 1), (1, 2)]


def test_operands():
    def operands(text):
        return lines(f"X {text}").instructions[0].operands

    plain, summed, described = operands("[0x10], [R24.64+UR4], desc[UR4][R2.64+-0x8]")
    assert (plain.registers, plain.offset) == ((), 16)
    assert [(r.name, r.suffixes) for r in summed.registers] == [("R24", ("64",)), ("UR4", ())]
    assert (described.descriptor.is_uniform, described.offset) == (True, -8)
    register, constant, predicate = operands("-|R7|.reuse.H0_H0, -c[0x3][R1+0x10], !UP2")
    assert register == sass.Register("-|R7|.reuse.H0_H0", "R7", True, True, True, ("H0_H0",))
    assert (constant.bank, constant.offset, constant.registers[0].index) == (3, 16, 1)
    assert (predicate.name, predicate.negated) == ("UP2", True)
    values = [operand.value for operand in operands("-0x1f, 1.5e-07, +INF , 3")]
    assert values == [-31, 1.5e-07, float("inf"), 3]
    _, label, special, symbol = operands("R2 `(.L_x_1), SR_TID.X, 32@lo((f + .L_x_0@srel))")
    assert (label.name, type(special), symbol.name) == (".L_x_1", sass.Keyword, "f")


@pytest.mark.parametrize(
    "text, cause",
    [
        ("hello", "no instructions"),
        ("/*0000*/ what is this ;", "cannot read the instruction at 0x0000"),
        ("/*0000*/ NOP ;\n/*0000*/ NOP ;", "start again"),
        ("Function : a\n/*0000*/ NOP ;\nFunction : b\n/*0000*/ NOP ;", "2 functions"),
    ],
)
def test_bad_listings(text, cause):
    with pytest.raises(cudabloat.InputError, match=cause):
        sass.parse(text)


def test_a_mutated_listing_is_read_or_refused():
    text, generator = run(NVDISASM, "-c", "-hex", "-g", flow("sm_90")), random.Random(6)
    whole, read = re.sub(" +", " ", text).split("\n"), 0
    for _ in range(400):
        start = generator.randrange(len(whole) - 30)
        characters = list("\n".join(whole[start : start + 30]))
        for _ in range(4):
            characters[generator.randrange(len(characters))] = generator.choice("[](){},.@-|`R0 \n")
        try:
            listings = sass.parse_all("".join(characters))
        except cudabloat.InputError:
            continue
        for listing in listings:
            read += 1
            assert [
                i for block in listing.blocks for i in block.instructions
            ] == listing.instructions
            assert all(instruction.operands is not None for instruction in listing.instructions)
    assert read > 200


# The oldest GPUs of the corpus need the nvdisasm of CUDA 12.
IN_FULL = [pytest.mark.corpus, pytest.mark.programs]


@pytest.mark.download
@pytest.mark.parametrize(
    "name, step",
    [("nvjpeg13.so", 250), *(pytest.param(n, 1, marks=IN_FULL) for n in released.SMALL)],
)
def test_every_instruction_of_a_released_library(name, step, monkeypatch):
    """`./dev corpus` reads every function, and the usual tests one in `step`."""
    code = open_library([released.library(name)], cached=False).code
    wanted = code.distinct(code.table.is_category("code"))[::step]
    numbers = {body: cudabloat.Arch.parse(code.extent(body).arch).number for body in wanted}
    read = 0
    # No nvdisasm of CUDA 12 or 13 knows the GPUs before sm_50.
    for gpus, program in ((range(75, 999), NVDISASM), (range(50, 75), None)):
        if chosen := [body for body in wanted if numbers[body] in gpus]:
            monkeypatch.setenv("CUDABLOAT_NVDISASM", str(program or required("nvdisasm-12")))
            vars(code).pop("_disassembler", None)
            for body, listing in code.listings(chosen):
                read += len(listing.instructions)
                operands = {o for instruction in listing.instructions for o in instruction.operands}
                assert not [operand for operand in operands if type(operand) is sass.Operand]
                if opcodes := code.extent(body).contents.opcodes:
                    counted = Counter({m: n[code.index(body)] for m, n in opcodes.items()})
                    assert (
                        Counter(instruction.mnemonic for instruction in listing.instructions)
                        == counted
                    )
    print(f"{name}: {read:,} instructions")
    assert read
