"""The quick scan after a link. The tests of the readers also hold it to each of their samples."""

import gzip
import subprocess
import sys

import pytest

from cudabloat.build_tree.quick_scan import may_have_fatbin_section, may_hold_device_code
from cudabloat.hook.configure.steps import SCRIPT
from support import forge, samples
from support.found import measured, written
from support.toolchain import compiled, source

MAIN = 'extern "C" int cudaFree(void *);\nint main() { return cudaFree(0); }'


@pytest.mark.nvcc
def test_yes_to_every_sample_alone_and_in_an_archive(tmp_path):
    files = samples.small_files() | samples.opaque_files() | samples.embedding_files()
    for name, data in files.items():
        assert measured(written(tmp_path, data)).shows_device_code, name
        archive = forge.archive({"odd": b"1", "plain.o": forge.elf_object({}), "member": data})
        assert may_hold_device_code(written(tmp_path, archive)), name


@pytest.mark.parametrize(
    "data",
    [
        *(b"", b"\x7fELF\2\1", b"\x7fELF\2\1" + b"\xff" * 58),
        *(b"!<arch>\nshort", b"!<thin>\n", gzip.compress(samples.PTX, mtime=0)),
    ],
    ids=["empty", "cut", "huge offsets", "bad archive", "thin archive", "gzip"],
)
def test_yes_to_what_only_the_analyzer_can_judge(data, tmp_path):
    assert may_hold_device_code(written(tmp_path, data))
    assert may_hold_device_code(tmp_path / "missing")


@pytest.mark.nvcc
@pytest.mark.parametrize(
    "options",
    [
        "-c -g",
        "-c -Xcompiler=-flto",
        "-lib",
        "--no-device-link --cudart=static -g",
        "--no-device-link --cudart=static -Xcompiler=-rdynamic",
        "--no-device-link --cudart=static -shared -Xcompiler=-fPIC",
        "--no-device-link --cudart=none -l:libcudart.so.13",
    ],
)
def test_no_to_host_code_that_calls_the_runtime(options):
    path = compiled("host", source("main.cpp", MAIN), *options.split())
    assert not measured(path).shows_device_code
    assert not may_hold_device_code(path)


def test_no_to_words_that_only_resemble_cudas(tmp_path):
    text = b"event.target = a.target_size; \x7fELF\2\1 .version 2 cuModuleLoad"
    data = forge.elf_object({".rodata": text}, ["_ZN13LibraryLoader4loadEv"])
    assert not may_hold_device_code(written(tmp_path, data))


@pytest.mark.nvcc
def test_the_fatbin_section_of_an_object(tmp_path):
    assert may_have_fatbin_section(samples.object_file("first"))
    assert may_have_fatbin_section(samples.object_file("resources", "-rdc=true"))
    assert not may_have_fatbin_section(written(tmp_path, forge.elf_object({".data": b"1"})))


def test_a_no_imports_nothing_costly(tmp_path):
    path = written(tmp_path, forge.elf_object({".rodata": b"text" * 99}))
    request = f"target=foo\nfiles={path}\nmanifest=foo.json\nmust_measure=OFF\nbinary_dir=.\n"
    (tmp_path / "foo.Release.request").write_text(request)
    command = [sys.executable, "-S", "-X", "importtime", SCRIPT, "--token=t", "foo.Release"]
    log = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "mmap" in imported
    assert not imported & {"re", "typing", "pathlib", "subprocess", "numpy", "site"}
    assert (tmp_path / "foo.Release.host").exists()
