"""The count of kernels that needs no table is held equal to the metric `kernels`."""

import subprocess
import sys
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from cudabloat.binary.model import Artifact, Contents, Fatbin, Image, Member
from cudabloat.library.file_summary import summarize_file
from cudabloat.library.library import Input, Library


def identifier(name):
    return f"{len(name)}{name}"


UNITS = ["0123abcd_4_a_cu_11111111", "0123abcd_4_a_cu_22222222", "4567abcd_4_b_cu_11111111"]
SYMBOLS = [
    "plain",
    "_Z5scalePf",
    "_Z5scalePd",
    "_Z4fillIiEvPT_",
    "_Z4fillIiEvPi",
    "_ZN3cub4scanEv",
    *(f"_ZN3cub{identifier(f'CUB_200700_{arch}_NS')}4scanEv" for arch in (800, 900)),
    *(f"_ZN{identifier(f'_GLOBAL__N__{unit}')}5scaleEPf" for unit in UNITS),
    *(f"_ZN{identifier(f'_INTERNAL_{unit}')}5scaleEPf" for unit in UNITS),
    *(f"__nv_static_{len(unit) + 1}__{unit}__Z5scalePf" for unit in UNITS),
]


@st.composite
def images(draw):
    kind, arch = draw(
        st.sampled_from([("sass", "sm_80"), ("sass", "sm_90"), ("ptx", "compute_90")])
    )
    symbols = draw(st.lists(st.sampled_from(range(len(SYMBOLS))), unique=True, max_size=9))

    def column(*values):
        return [draw(st.sampled_from(values)) for _ in symbols]

    contents = Contents(
        arch,
        common={"elf": 1},
        symbols=symbols,
        roles=column("kernel", "kernel", "function"),
        private=column(True, False),
        digests=column("a", "b"),
        sizes={"code": [16] * len(symbols)},
        launch_bounds=[None] * len(symbols),
        relocatable=draw(st.booleans()),
    )
    return Image(kind, arch, 0, 1, 1), contents


@st.composite
def artifacts(draw):
    fatbins, contents = [], {}
    for _ in range(draw(st.integers(2, 5))):
        source, is_prelink = draw(st.sampled_from([None, "a.cu", "b.cu"])), draw(st.integers(0, 5))
        fatbins.append(Fatbin([], source=source, prelink=is_prelink == 5))
        for image, image_contents in draw(st.lists(images(), min_size=1, max_size=2)):
            image.contents = str(len(contents))
            contents[image.contents] = image_contents
            fatbins[-1].images.append(image)
    if draw(st.booleans()):
        fatbins[-1].images.append(Image("lto", "lto_90", 0, 1, 1))
    return Artifact("lib.so", "shared library", 1, [Member(fatbins=fatbins)], SYMBOLS, contents)


@settings(max_examples=60)
@given(artifacts())
def test_the_count_is_that_of_the_metric(artifact):
    library = Library([Input(Path("lib.so"), artifact)])
    summary, total = summarize_file(library), library.query(metrics="kernels")
    assert summary.kernels == total["kernels"]
    assert summary.known_kernels == total.known("kernels")


def test_the_line_after_a_manifest_needs_no_table(library, tmp_path):
    command = "-X", "importtime", "-m", "cudabloat", library, "--manifest", tmp_path / "m.json"
    result = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    assert " kernels for " in result.stdout
    assert "cudabloat.library.table" not in result.stderr
