"""What Windows does differently, as far as any system can test it."""

import ntpath
import os
import sys
from pathlib import Path
from subprocess import list2cmdline
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudabloat.base import files, replacing, tools
from cudabloat.base.errors import CudaBloatError
from cudabloat.build_tree import ninja_files, shell_words
from cudabloat.build_tree.make_files import read_rules
from cudabloat.hook.step.analyzer.stamps import write_depfile

WORDS = st.lists(st.text('a \t"\\&<%^é', max_size=6), min_size=1, max_size=4)


@pytest.fixture(scope="module", autouse=True)
def on_windows():
    with pytest.MonkeyPatch.context() as patch:
        for module in (files, tools, ninja_files, shell_words):
            patch.setattr(module, "sys", SimpleNamespace(platform="win32", path=[]))
        patch.setattr(ninja_files, "os", SimpleNamespace(path=ntpath))
        yield


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r'C:\bin\nvcc.exe -I"C:\a b" src\k.cu', [r"C:\bin\nvcc.exe", r"-IC:\a b", r"src\k.cu"]),
        (r"-Fdk.dir\,-FS it's \\host\share", [r"-Fdk.dir\,-FS", "it's", r"\\host\share"]),
        (r'-DA=\"a\" "b\\" "" "c""d"', ['-DA="a"', "b\\", "", 'c"d']),
        (r'C:\system32\cmd.exe /C "lint && "a b.exe" -c"', ["lint", "&&", "a b.exe", "-c"]),
    ],
)
def test_the_words_of_a_build_command(command, words):
    assert shell_words.split(command) == words


@given(WORDS)
def test_splitting_undoes_the_quoting_of_subprocess(words):
    assert shell_words.split(list2cmdline(words)) == words


@given(WORDS)
def test_a_printed_command_stays_text_to_cmd(words):
    pieces = files.shell_command(*words).split('"')
    assert set("".join(pieces[::2]).replace("^%", "")).isdisjoint("&<%^")
    assert "%" not in "".join(pieces[1::2])
    assert shell_words.split('"'.join(pieces).replace('"^%"', '"%"')) == words


def test_only_what_needs_quotes_gets_them():
    command = files.shell_command("cudabloat", r"C:\build", "--kernel=gemm<float>")
    assert command == r'cudabloat C:\build "--kernel=gemm<float>"'


def test_ninjas_paths_match_whatever_their_slashes_and_case(tmp_path):
    path = tmp_path / "build.ninja"
    path.write_bytes(b"build out\\K.obj: cc C$:\\a$ b\\k.cu\r\n  FLAGS = -O2\r\n")
    statement = ninja_files.NinjaFile(path, "C:/Build").statement_of("c:/build/out/k.obj")
    assert statement == ([r"out\K.obj"], "cc", [r"C:\a b\k.cu"], {"FLAGS": "-O2"})


def test_the_times_of_ninjas_log(tmp_path):
    seconds_from_1601_to_1970, what_ninja_subtracts = 11_644_473_600, 12_622_770_400
    ticks = (1_800_000_000 + seconds_from_1601_to_1970 - what_ninja_subtracts) * 10**7
    (tmp_path / ".ninja_log").write_text(f"# ninja log v7\n1\t5\t{ticks}\tout/k.obj\t0\n")
    assert ninja_files.read_ninja_log(tmp_path) == {r"out\k.obj": (4, 1_800_000_000 * 10**9)}


def test_the_rules_of_nmake_and_of_mingw(tmp_path):
    path = tmp_path / "build.make"
    path.write_bytes(b'"a b\\k.obj": "C:\\a b\\k.cu" \\\r\n  C:/a\\ b/k.h\r\n')
    assert list(read_rules(path)) == [(r"a b\k.obj", [r"C:\a b\k.cu", "C:/a b/k.h"])]


def refuse(monkeypatch, method, times):
    """Make a function of `os` fail as it does while another process has the file open."""
    original, refusals = getattr(os, method), iter(range(times))

    def in_use(*arguments, **options):
        if next(refusals, None) is None:
            return original(*arguments, **options)
        error = PermissionError(13, "Access is denied")
        error.winerror = 5
        raise error

    monkeypatch.setattr(os, method, in_use)


def test_a_write_waits_for_a_reader(tmp_path, monkeypatch):
    refuse(monkeypatch, "replace", 2)
    files.write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


def test_a_removal_waits_for_a_reader(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    refuse(monkeypatch, "unlink", 2)
    replacing.remove_file(tmp_path / "file")
    assert not list(tmp_path.iterdir())


def test_a_file_that_stays_open_is_an_error(tmp_path, monkeypatch):
    refuse(monkeypatch, "replace", sys.maxsize)
    monkeypatch.setattr(replacing, "_IN_USE_SECONDS", 0.05)
    with pytest.raises(CudaBloatError, match="file: cannot write it: Access is denied"):
        files.write_atomically(tmp_path / "file", b"new")
    assert not list(tmp_path.iterdir())


def test_a_manifest_is_watched_without_symbolic_links(tmp_path, monkeypatch):
    refuse(monkeypatch, "symlink", 1)
    write_depfile(tmp_path, "/build", "k", [Path("/R&D/k.json")])
    assert (tmp_path / "k.d").read_text().endswith(": /R&D/k.json\n")


def test_a_tool_is_an_exe_file(tmp_path, monkeypatch):
    for name in ("nvdisasm", "nvdisasm.bat", "nvdisasm.exe"):
        (tmp_path / name).touch(0o755)
    monkeypatch.delenv("CUDABLOAT_NVDISASM")
    assert tools.find_tools("nvdisasm", near=tmp_path) == [tmp_path / "nvdisasm.exe"]
