"""Host formats and fatbins: every image is found, and every byte is in one row."""

import re
import shutil

import pytest
import zstandard

import cudabloat
from cudabloat.library.loader import open_library
from support import forge, released, samples
from support.cli import output, refusal, table
from support.toolchain import CUOBJDUMP, KERNELS, compiled, gencode, run, source

EACH_ONCE = dict.fromkeys(samples.ARCHS, 1)


def images(path, **where):
    """Count the images of each architecture, and check that the rows add up to the file."""
    for by in ("kind,part", "member,section,arch,kernel"):
        assert sum(table(path, by=by, show="file_size").values()) == path.stat().st_size
    return {arch: n for arch, n in table(path, by="arch", show="images", **where).items() if arch}


def code(path):
    """Return the figures that must not depend on the container."""
    rows = table(path, by="arch,symbol", show="code_size,registers,spills,op.FFMA", part="code")
    return {key: values for key, values in rows.items() if key[1]}


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("name", "option", "kind"),
    [
        ("first.o", "-c", "object file"),
        ("first.a", "-lib", "static library"),
        ("first.so", "-shared", "shared library"),
        ("first.fatbin", "-fatbin", "fatbin"),
    ],
)
def test_outputs_of_nvcc(name, option, kind):
    options = (option, "-Xcompiler=-fPIC", *gencode(*samples.ARCHS), KERNELS / "first.cu")
    path = compiled(name, *options)
    listed = re.findall(r"\.(sm_\d+)\.cubin", run(CUOBJDUMP, "-lelf", path))
    assert images(path) == {"compute_90": 1, **{arch: listed.count(arch) for arch in listed}}
    assert code(path) == code(samples.object_file("first"))
    assert output(path).startswith(f"{name}: {kind}, ")


@pytest.mark.nvcc
def test_an_executable():
    main = source("main.cpp", "int main() {}")
    path = compiled("app", "--no-device-link", main, samples.object_file("first"))
    assert images(path) == EACH_ONCE
    assert output(path).startswith("app: executable, ")


@pytest.mark.nvcc
def test_a_file_without_device_code():
    path = compiled("plain", source("main.cpp", "int main() {}"), compiler="c++")
    assert images(path) == {}
    assert "no device code" in output(path)


@pytest.mark.nvcc
def test_ptx_text():
    path = compiled("resources.ptx", "-ptx", "-arch=compute_75", KERNELS / "resources.cu")
    assert images(path) == {"compute_75": 1}
    kernels = table(path, by="symbol", show="kernels")
    assert {name for name, n in kernels.items() if n} == set(
        re.findall(r"\.entry (\w+)", path.read_text())
    )
    assert kernels["_Z7crowdedPfi"] == 0


@pytest.mark.nvcc
def test_a_plain_cubin_beside_compressed_ptx():
    path = compiled("default.o", "-c", "-arch=sm_90", KERNELS / "resources.cu")
    sizes = table(path, by="arch", show="file_size,unpacked_size")
    assert images(path) == {"sm_90": 1, "compute_90": 1}
    assert sizes["sm_90"][0] > sizes["sm_90"][1]
    assert sizes["compute_90"][0] < sizes["compute_90"][1] / 2


@pytest.mark.nvcc
def test_objects_of_each_compress_mode_linked_together():
    modes = ("none", "speed", "balance", "size")
    parts = [samples.object_file("first", f"--compress-mode={mode}") for mode in modes]
    path = compiled("modes.o", "-r", "-z", "muldefs", *parts, compiler="ld")
    assert images(path) == dict.fromkeys(samples.ARCHS, len(modes))
    assert all(code(part) == code(parts[0]) for part in parts)
    assert len({table(part, by="kind", show="file_size")["ptx"] for part in parts}) > 2


@pytest.mark.nvcc
def test_concatenated_groups():
    plain, grouped = (
        samples.object_file("resources", "--compress-mode=size", *options)
        for options in ([], ["--concat"])
    )
    assert grouped.stat().st_size < plain.stat().st_size
    assert images(grouped) == EACH_ONCE
    assert code(grouped) == code(plain)


@pytest.mark.nvcc
def test_lto_is_opaque():
    path = compiled("lto.o", "-dc", *gencode("lto_90"), KERNELS / "first.cu")
    assert images(path) == {"lto_90": 0}
    size, kernels = table(path, by="kind", show="device_size,kernels")["lto"]
    assert size > 1000
    assert kernels is None


@pytest.mark.nvcc
def test_an_entry_of_unknown_kind_is_opaque(tmp_path):
    path = tmp_path / "future.fatbin"
    path.write_bytes(
        forge.fatbin(forge.entry(bytes(800), 0x40), forge.entry(samples.cubin().read_bytes()))
    )
    assert images(path) == {"sm_90": 1}
    rows = table(path, by="kind", show="file_size,kernels")
    assert (rows["other"], rows["sass"][1]) == ((800 + 64 + 16, None), 9)


@pytest.mark.nvcc
def test_prelink_copies_belong_to_no_kernel_and_in_an_object_are_the_real_code():
    path = samples.library("-rdc=true")
    section = table(path, by="section", show="file_size")["__nv_relfatbin"]
    assert table(path, by="part,kernel", show="file_size", part="prelink") == {
        ("prelink", ""): section
    }
    assert table(path, by="arch", show="copies", kernel="*<unsigned*") == {"sm_80": 1, "sm_90": 1}
    parts = table(samples.object_file("resources", "-rdc=true"), by="part", show="kernels")
    assert ("prelink" in parts, parts["code"]) == (False, 9)


@pytest.mark.nvcc
@pytest.mark.parametrize("options", [(), ("-rdc=true",)])
def test_stripped_and_without_a_section_table(options, tmp_path):
    original = samples.library(*options)
    stripped = shutil.copy(original, tmp_path / "stripped.so")
    run("strip", stripped)
    data = bytearray(stripped.read_bytes())
    data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)
    bare = tmp_path / "bare.so"
    bare.write_bytes(data)
    for path in (stripped, bare):
        assert images(path) == images(original)
        assert code(path) == code(original)


@pytest.mark.nvcc
def test_a_cut_library_does_not_count_its_prelink_copies_as_code(tmp_path):
    whole, cut = samples.library("-rdc=true"), tmp_path / "cut.so"
    cut.write_bytes(whole.read_bytes()[:-100])
    expected = cudabloat.load(whole).query(metrics="code_size")["code_size"]
    assert open_library([cut]).query(metrics="code_size").known("code_size") == expected


def embedding(tmp_path, data, section):
    (tmp_path / "blob").write_bytes(data)
    text = f'.section {section}, "a"\n.ascii "text"\n.balign 8\n.incbin "blob"\n.ascii "more"\n'
    (tmp_path / "blob.s").write_text(text)
    run("c++", "-shared", "-Wl,-z,noexecstack", "blob.s", "-o", "libblob.so", cwd=tmp_path)
    return tmp_path / "libblob.so"


@pytest.mark.nvcc
@pytest.mark.parametrize("section", [".rodata", ".private"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda cubin: forge.fatbin(forge.entry(cubin)),
        lambda cubin: cubin,
        zstandard.compress,
        zstandard.ZstdCompressor(write_content_size=False, write_checksum=True).compress,
    ],
    ids=["fatbin", "bare", "zstd", "zstd without a size"],
)
def test_device_code_in_data_sections(wrap, section, tmp_path):
    data = wrap(samples.cubin().read_bytes())
    path = embedding(tmp_path, data, section)
    assert images(path) == {"sm_90": 1}
    assert table(path, by="section", show="device_size")[section] == len(data)
    assert code(path) == code(samples.cubin())


@pytest.mark.nvcc
def test_other_data_with_the_same_magic_numbers_is_host_data(tmp_path):
    decoys = [zstandard.compress(b"words" * 99), b"\x7fELF\2\1", forge.fatbin()[:8] + b"\xff" * 24]
    path = embedding(tmp_path, b"".join(decoy.ljust(128) for decoy in decoys), ".rodata")
    assert list(table(path, by="kind", show="file_size")) == ["host"]


@pytest.mark.nvcc
def test_thin_archives_count_their_members(tmp_path):
    (tmp_path / "objects").mkdir()
    members = [f"objects/a_rather_long_name_for_{stem}.cu.o" for stem in ("first", "second")]
    for stem, member in zip(("first", "second"), members):
        shutil.copy(samples.object_file(stem), tmp_path / member)
    run("ar", "rcsT", "thin.a", *members, cwd=tmp_path)
    sizes = table(tmp_path / "thin.a", by="member", show="file_size")
    assert sizes.pop("") == (tmp_path / "thin.a").stat().st_size
    assert sizes == {member: (tmp_path / member).stat().st_size for member in members}


@pytest.mark.nvcc
def test_a_thin_archive_of_an_ordinary_one(tmp_path, nvdisasm):
    names = ["first.o", "a_rather_long_name.o"]
    for stem, name in zip(("first", "second"), names):
        shutil.copy(samples.object_file(stem), tmp_path / name)
    run("ar", "rcs", "in.a", *names, cwd=tmp_path)
    run("ar", "rcT", "thin.a", "in.a", cwd=tmp_path)
    sizes = table(tmp_path / "thin.a", by="member", show="file_size")
    assert sizes.pop("") == (tmp_path / "thin.a").stat().st_size
    assert sizes == {f"in.a({name})": (tmp_path / name).stat().st_size for name in names}
    output("dump", tmp_path / "thin.a", "-o", tmp_path / "dump", "--cubins")
    assert list((tmp_path / "dump").rglob("*.cubin"))

    run("ar", "d", "in.a", "first.o", cwd=tmp_path)
    assert "in.a has changed" in refusal(tmp_path / "thin.a")


@pytest.mark.nvcc
def test_archives_within_archives(tmp_path):
    path = tmp_path / "outer.a"
    inner = forge.archive({"first.o": samples.object_file("first").read_bytes(), "odd": b"1"})
    path.write_bytes(forge.archive({"inner.a": inner}))
    assert images(path, member="inner.a(first.o)") == EACH_ONCE


@pytest.mark.nvcc
def test_an_object_with_more_sections_than_the_header_can_count(tmp_path):
    (tmp_path / "many.s").write_text(
        "".join(f'.section .s{n}, "a"\n.byte 1\n' for n in range(66_000))
    )
    run("c++", "-c", "many.s", cwd=tmp_path)
    run("ld", "-r", "many.o", samples.object_file("first"), "-o", "all.o", cwd=tmp_path)
    assert table(tmp_path / "all.o", by="source", show="images")["first.cu"] == 3


@pytest.fixture(scope="module")
def windows():
    folder = released.unpacked("nvidia-cuda-runtime-cu12==12.9.79", "win_amd64")
    return folder / "nvidia/cuda_runtime"


@pytest.mark.download
def test_a_windows_lib_and_its_obj_match_the_linux_archive(windows, tmp_path):
    lib = windows / "lib/x64/cudadevrt.lib"
    expected = images(released.library("cudadevrt12.a"), kind="sass")
    assert images(lib) == expected
    data = lib.read_bytes()
    header = data.rindex(b"`\n\x64\x86") + 2
    obj = tmp_path / "member.obj"
    obj.write_bytes(data[header : header + int(data[header - 12 : header - 2])])
    assert images(obj) == expected
    assert cudabloat.load(obj).query(metrics="kernels")["kernels"] == 32


@pytest.mark.download
def test_windows_files_without_device_code(windows):
    for name in ("bin/cudart64_12.dll", "lib/x64/cudart.lib", "lib/x64/cudart_static.lib"):
        assert images(windows / name) == {}


@pytest.mark.download
def test_a_pyd_is_a_dll_and_an_exe_differs_in_one_flag(tmp_path):
    dll = released.library("nvjpeg12.dll")
    data = bytearray(dll.read_bytes())
    pyd, exe = tmp_path / "module.pyd", tmp_path / "app.exe"
    pyd.write_bytes(data)
    data[data.index(b"PE\0\0") + 23] &= ~0x20
    exe.write_bytes(data)
    assert output(pyd, exe, "--by=file", "--show=images", "-f", "csv").count(",175\n") == 2
    assert output(exe).startswith("app.exe: executable")
