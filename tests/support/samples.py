"""Binaries that several test files use."""

import io
import zipfile

import zstandard

from support import forge
from support.toolchain import KERNELS, compiled, gencode

ARCHS = ("sm_80", "sm_90", "compute_90")


def cubin(arch="sm_90", *options):
    options = ("-cubin", f"-arch={arch}", "-Xptxas=-v", *options)
    return compiled("resources.cubin", *options, KERNELS / "resources.cu")


def object_file(stem, *options):
    options = ("-c", "-Xcompiler=-fPIC", *gencode(*ARCHS), *options)
    return compiled(f"{stem}.o", *options, KERNELS / f"{stem}.cu")


def library(*options):
    """resources.cu, and two sources that both launch a kernel of shared.cuh."""
    objects = [object_file(stem, *options) for stem in ("resources", "first", "second")]
    return compiled("libkernels.so", "-shared", *gencode(*ARCHS), *options, *objects)


def small_files():
    """A small file of each format, to mutate."""
    second, both = KERNELS / "second.cu", gencode("sm_80", "sm_100", "compute_100")
    plain = compiled("plain.cubin", "-cubin", "-arch=sm_100", "-rdc=true", "-lineinfo", second)
    files = {
        "cubin": plain,
        "spilling cubin": cubin("sm_80"),
        "ptx": compiled("lines.ptx", "-ptx", "-lineinfo", second),
        "lz4": compiled("lz4.fatbin", "-fatbin", "--compress-mode=speed", *both, second),
        "group": compiled("g.fatbin", "-fatbin", "--compress-mode=size", "--concat", *both, second),
        "object": object_file("first"),
    }
    data = {name: path.read_bytes() for name, path in files.items()}
    packed = zstandard.compress(data["cubin"])
    data["archive"] = forge.archive({"a.cu.o": data["object"], "frame": packed})
    data["coff"] = forge.coff(".nv_fatb", data["lz4"])
    data["segments"] = forge.elf_without_sections(data["lz4"])
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("cubin", "lz4"):
            archive.writestr(zipfile.ZipInfo(name), data[name], zipfile.ZIP_DEFLATED)
    return data | {"wheel": wheel.getvalue()}


def workload():
    """The code of the recorded reports, built in another folder and by another compiler."""
    options = ("-c", *gencode("sm_80", "sm_90", "compute_90"), KERNELS / "workload.cu")
    return compiled("workload.o", *options)
