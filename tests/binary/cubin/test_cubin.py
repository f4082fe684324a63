"""Resources, spills and opcodes, against ptxas and cuobjdump."""

import re
import struct

import pytest

import cudabloat
from cudabloat.base.arch import Arch
from cudabloat.binary import elf
from cudabloat.binary.cubin import opcodes
from cudabloat.binary.cubin.details import Cubin
from cudabloat.binary.cubin.reader import read_cubin
from cudabloat.binary.repack import without_debug_info
from support import oracles, released, samples
from support.cli import output, table
from support.toolchain import KERNELS, NVCC, NVDISASM, compiled, gencode, log_of, run, source

pytestmark = pytest.mark.nvcc

ARCHS = ["sm_75", "sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120"]
SPILLING = {"spilling", "spilling_doubles"}


def figures(kernel, names):
    return {name: getattr(kernel, name) for name in names}


def old_cubin(requirement, arch):
    """Assemble resources.cu with the ptxas of an older toolkit."""
    ptx = compiled(
        "resources.ptx", "-ptx", "-arch=compute_75", KERNELS / "resources.cu"
    ).read_text()
    ptx = re.sub(r"\.version \S+\s+\.target \S+", ".version 7.8\n.target sm_50", ptx)
    ptxas = released.program(requirement, "ptxas")
    return compiled("old.cubin", "-v", f"-arch={arch}", source("old.ptx", ptx), compiler=ptxas)


@pytest.mark.parametrize("arch", ARCHS)
def test_resources_and_spills_equal_ptxas(arch):
    cubin = samples.cubin(arch)
    lib, expected = cudabloat.load(cubin), oracles.ptxas_figures(cubin)
    assert len(expected) == lib.query(metrics="kernels")["kernels"] == 9
    for symbol, wanted in expected.items():
        assert figures(lib.kernel(symbol), wanted) == wanted, symbol
    assert {symbol for symbol in expected if lib.kernel(symbol).spills} >= SPILLING
    assert lib.kernel("local_array").stack >= 256
    assert lib.kernel("local_array").spills == 0
    assert lib.kernel("tiled").shared == 4000


@pytest.mark.parametrize("arch", ARCHS)
def test_a_callee_inside_a_kernel_has_its_own_spills(arch):
    cubin = samples.cubin(arch)
    line = r"for _Z7crowded\w+\s.*?(\d+) bytes spill stores, (\d+) bytes spill loads"
    expected = tuple(map(int, re.search(line, log_of(cubin).read_text(), re.DOTALL).groups()))
    spills = table(cubin, by="kernel", show="spill_stores,spill_loads", kernel="calls_spilling*")
    assert spills["calls_spilling -> crowded(float*, int)"] == expected != (0, 0)


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("stem", ["resources", "tensor"])
def test_opcode_counts_equal_cuobjdump(arch, stem):
    cubin = samples.cubin(arch)
    if stem == "tensor":
        cubin = compiled("tensor.cubin", "-cubin", f"-arch={arch}", KERNELS / "tensor.cu")
    lib, expected = cudabloat.load(cubin), oracles.opcode_counts(cubin)
    assert len(expected) == lib.query(metrics="kernels")["kernels"]
    for (_, symbol), counts in expected.items():
        kernel = lib.kernel(symbol)
        assert kernel.opcodes == counts
        assert kernel.instructions == counts.total() == kernel.code_size // 16


@pytest.mark.parametrize(
    ("arch", "mnemonics"),
    [("sm_90a", ["HMMA", "IMMA", "DMMA", "HGMMA"]), ("sm_100a", ["UTCHMMA", "UTCIMMA", "UTCQMMA"])],
)
def test_tensor_core_instructions_are_told_apart(arch, mnemonics):
    cubin = compiled("tensor.cubin", "-cubin", f"-arch={arch}", KERNELS / "tensor.cu")
    assert all(table(cubin, by="arch", show=",".join(f"op.{name}" for name in mnemonics))[arch])


def test_every_architecture_of_nvdisasm_has_a_table():
    known = set(re.findall(r"'SM(\d+)'", run(NVDISASM, "--help"))) | {"70"}
    assert len(known) > 10
    assert known <= {path.stem.removeprefix("sm_") for path in opcodes.TABLES.iterdir()}


@pytest.mark.matrix
def test_every_architecture_of_nvcc_is_named_in_full():
    archs = run(NVCC, "--list-gpu-code").split()
    fatbin = compiled("all.fatbin", "-fatbin", *gencode(*archs), KERNELS / "second.cu")
    lib, expected = cudabloat.load(fatbin), oracles.opcode_counts(fatbin)
    assert {arch for arch, _ in expected} == set(archs)
    for (arch, symbol), counts in expected.items():
        assert lib.kernel(symbol, arch=arch).opcodes == counts


def test_a_gpu_without_a_table_is_unknown_until_nvdisasm_is_asked(monkeypatch):
    cubin = samples.cubin("sm_120")
    expected = cudabloat.load(cubin).kernel("divides")
    monkeypatch.setattr(opcodes, "table_for", lambda sm: opcodes.OpcodeTable([]))
    kernel = cudabloat.load(cubin).kernel("divides")
    assert (kernel.opcodes, kernel.instructions) == (None, expected.instructions)
    assert "nvdisasm" in kernel.unknown["opcodes"]
    assert table(cubin, by="arch", show="op.DFMA") == {"sm_120": None}
    monkeypatch.setenv("CUDABLOAT_NVDISASM", str(NVDISASM))
    assert cudabloat.load(cubin).kernel("divides") == expected


@pytest.mark.download
@pytest.mark.parametrize(
    ("requirement", "arch", "marks_spills"),
    [
        ("nvidia-cuda-nvcc-cu11==11.8.89", "sm_50", False),
        ("nvidia-cuda-nvcc-cu11==11.8.89", "sm_70", False),
        ("nvidia-cuda-nvcc-cu12==12.4.131", "sm_90a", False),
        ("nvidia-cuda-nvcc-cu12==12.9.86", "sm_70", True),
        ("nvidia-cuda-nvcc-cu12==12.9.86", "sm_90a", True),
        ("nvidia-cuda-nvcc-cu12==12.9.86", "sm_100", True),
    ],
)
def test_cubins_of_older_toolkits(requirement, arch, marks_spills):
    cubin = old_cubin(requirement, arch)
    lib = cudabloat.load(cubin)
    assert f"CUDA {requirement.partition('==')[2].rpartition('.')[0]}" in output(cubin)
    for symbol, wanted in oracles.ptxas_figures(cubin).items():
        if wanted["stack"] and not marks_spills:
            wanted |= {"spill_stores": None, "spill_loads": None}
        kernel = lib.kernel(symbol, arch=arch)
        assert figures(kernel, wanted) == wanted, symbol
        assert (kernel.opcodes is None) == (kernel.instructions is None) == (arch == "sm_50")
    if not marks_spills:
        assert "12.6" in lib.kernel("spilling").unknown["spills"]


def test_spills_of_a_debug_build():
    text = "__global__ void crowded(float* x) {{ float {}; x[0] = {}; }}".format(
        ", ".join(f"v{i} = x[{i}]" for i in range(40)), " + ".join(f"v{i}" for i in range(40))
    )
    options = ("-cubin", "-G", "-maxrregcount=24", "-Xptxas=-v", source("crowded.cu", text))
    cubin = compiled("crowded.cubin", *options)
    kernel = cudabloat.load(cubin).kernel("crowded")
    wanted = oracles.ptxas_figures(cubin)[kernel.symbol]
    assert wanted["spill_stores"] > 0
    assert figures(kernel, wanted) == wanted


def test_relocatable_code_has_its_own_frames_and_functions():
    cubin = samples.cubin("sm_90", "-rdc=true")
    lib = cudabloat.load(cubin)
    for symbol, wanted in oracles.ptxas_figures(cubin).items():
        assert figures(lib.kernel(symbol), wanted) == wanted, symbol
    size, kernels = table(cubin, by="kernel", show="code_size,kernels")["crowded(float*, int)"]
    assert size > 0
    assert kernels == 0


def test_an_unbounded_stack_is_unknown():
    text = """
        __device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        __global__ void recurses(int* x) { *x = fib(*x); }
    """
    options = ("-cubin", "-dlink", "-rdc=true", "-arch=sm_90", source("fib.cu", text))
    kernel = cudabloat.load(compiled("fib.cubin", *options)).kernel("recurses")
    assert kernel.stack is None
    assert "recursion" in kernel.unknown["stack"]


def test_launch_bounds_in_sass_and_ptx(library):
    bounds = table(library, by="arch,kernel", show="launch_bounds")
    for arch in samples.ARCHS:
        assert (bounds[arch, "spilling"], bounds[arch, "plain"]) == (1024, None)


@pytest.mark.download
@pytest.mark.parametrize("arch", ["sm_100", "sm_100f", "sm_100a"])
def test_suffixes_of_bare_cubins(arch):
    new = compiled("new.cubin", "-cubin", f"-arch={arch}", KERNELS / "first.cu")
    for cubin in (new, old_cubin("nvidia-cuda-nvcc-cu12==12.9.86", arch)):
        assert table(cubin, by="arch", show="images") == {arch: 1}


def test_suffixes_in_an_object():
    archs = ["sm_100", "sm_100f", "sm_100a", "compute_100a"]
    # nvcc takes only one of sm_100 and sm_100f at a time.
    parts = [compiled("one.o", "-c", *gencode(arch), KERNELS / "first.cu") for arch in archs]
    joined = compiled("all.o", "-r", "-z", "muldefs", *parts, compiler="ld")
    assert table(joined, by="arch", show="images") == {"": 0, **dict.fromkeys(archs, 1)}
    assert str(Arch.parse("sm_1000f")) == "sm_1000f"


def test_line_and_debug_info_are_counted_apart_from_code():
    def sizes(*options):
        path = samples.object_file("first", *options)
        return table(path, by="arch", show="debug_size,code_size", kind="re:sass|ptx")

    plain, lines = sizes(), sizes("-lineinfo")
    for arch in samples.ARCHS:
        assert plain[arch][0] == 0 < min(lines[arch][0], sizes("-G")[arch][0])
        assert plain[arch][1] == lines[arch][1]


def test_digests_follow_code_and_constants_but_not_names_or_neighbours():
    text = """
        __device__ float table[4], other[4];
        extern "C" {
        __global__ void twice(float* x) { *x = *x * 2 + 1; }
        __global__ void twice_again(float* x) { *x = *x * 2 + 1; }
        __global__ void thrice(float* x) { *x = *x * 3 + 1; }
        __global__ void reads(float* x) { *x = table[1]; }
        __global__ void reads_again(float* x) { *x = table[1]; }
        __global__ void reads_other(float* x) { *x = other[1]; }
        }
    """
    options = ("-fatbin", "-rdc=true", *gencode("sm_90", "compute_90"), source("pairs.cu", text))
    lib = cudabloat.load(compiled("pairs.fatbin", *options))
    for arch in ("sm_90", "compute_90"):
        names = "twice", "twice_again", "thrice", "reads", "reads_again", "reads_other"
        digests = [lib.kernel(name, arch=arch).digest for name in names]
        assert [digests.index(digest) for digest in digests] == [0, 0, 2, 3, 3, 5]


def with_extended_numbers(data, for_stale):
    """Renumber a cubin as ptxas would among 65,000 sections, which takes ptxas a minute.

    The second section of code gets the number 0xfff2, and the links to the first have it too.
    `for_stale` is what the table of extended numbers has for those.
    """
    cubin, header, stale = elf.Elf(data), struct.Struct("<IIQQQQIIQQ"), 0xFFF2
    count, table = len(cubin.sections), cubin.find(elf.SHT_SYMTAB)
    old = [[*header.unpack_from(data, cubin.sections_at + n * header.size)] for n in range(count)]
    code = [n for n, section in enumerate(old) if section[elf.FLAGS] & elf.SHF_EXECINSTR]
    places = {n: stale - 1 + rank for rank, n in enumerate(code)}
    links = places | {code[0]: stale}

    data, extension = bytearray(data), b""
    for number, (*_, home, _, _) in enumerate(cubin.symbols(table)):
        extension += struct.pack(
            "<I", for_stale if links.get(home) == stale else links.get(home, 0)
        )
        if home in links:
            field = stale if links[home] == stale else elf.SHN_XINDEX
            struct.pack_into("<H", data, old[table][elf.OFFSET] + number * 24 + 6, field)
    sections = [[0] * 10 for _ in range(stale + len(code))]
    for number, section in enumerate(old):
        if number not in code:
            section[elf.INFO] = links.get(section[elf.INFO], section[elf.INFO])
        sections[places.get(number, number)] = section
    sections[0][elf.SIZE] = len(sections)
    sections[-1] = [0, elf.SHT_SYMTAB_SHNDX, 0, 0, len(data), len(extension), table, 0, 4, 4]
    data += extension
    struct.pack_into("<Q", data, 0x28, len(data))
    struct.pack_into("<H", data, 0x3C, 0)
    return bytes(data) + b"".join(header.pack(*section) for section in sections)


@pytest.mark.parametrize(
    ("options", "for_stale"),
    [((), 0xFFF2), ((), 102_559), (("-rdc=true",), 0xFFF2), (("-G",), 0xFFF2)],
)
def test_extended_section_numbers_change_nothing(options, for_stale):
    path = compiled("numbers.cubin", "-cubin", "-arch=sm_90", *options, KERNELS / "resources.cu")
    few = path.read_bytes()
    many = with_extended_numbers(few, for_stale)
    expected, parsed = read_cubin(few), read_cubin(many)
    parsed.contents.common = expected.contents.common
    assert parsed == expected
    assert len(many) - len(without_debug_info(many)) == len(few) - len(without_debug_info(few))
    plain, extended = Cubin(few), Cubin(many)
    assert extended.symbols == plain.symbols
    for symbol in (symbol.name for symbol in plain.symbols if symbol.kind == "kernel"):
        assert extended.resources(symbol) == plain.resources(symbol)
        assert extended.attributes(symbol) == plain.attributes(symbol)


@pytest.mark.matrix
def test_a_cubin_of_more_sections_than_the_header_can_count():
    entry = ".visible .entry k{0}(.param .u64 p) {{ .reg .u64 a; ld.param.u64 a, [p]; {1} ret; }}\n"
    kernels = (entry.format(n, f"st.global.u32 [a], {n};") for n in range(22_500))
    ptx = source("many.ptx", ".version 8.0\n.target sm_80\n.address_size 64\n" + "".join(kernels))
    path = compiled("many.cubin", "-cubin", "-arch=sm_80", "-Xptxas=-O0", ptx)
    assert read_cubin(path.read_bytes()).contents.roles == ["kernel"] * 22_500


@pytest.mark.parametrize(("flags", "arch"), [(0x3C0D3C, "sm_60"), (0x5A0D5A, "sm_90a")])
def test_no_gpu_before_hopper_has_specific_code(flags, arch):
    """The first flags are those of a cubin of CUDA 9 in libcupti."""
    path = compiled("empty.cubin", "-cubin", "-arch=sm_90", source("x.cu", "__device__ int x;"))
    data = bytearray(path.read_bytes())
    data[7:9] = 51, 7
    struct.pack_into("<I", data, 48, flags)
    assert read_cubin(bytes(data)).contents.arch == arch
