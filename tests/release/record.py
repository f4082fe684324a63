"""Pin the release that is checked out, in tests/release/<version>. Run by `./dev pin`.

First add what is new in it to `inputs`, `commands` and `BY_HAND`. A folder is never recorded twice.
"""

import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import cudabloat
from support import ROOT, pinned, samples, surface
from support.cli import output
from support.project import Project
from support.toolchain import KERNELS, compiled, gencode, run, source

SUFFIX = ".cudabloat.json"
TRACE, PROFILE = (f"../../runtime/reports/workload.{kind}" for kind in ("sqlite", "ncu-rep"))
# What no program lists.
BY_HAND = {
    "toml": ["mode", "baseline", "budget"],
    "cmake": {
        "commands": ["cudabloat_budget"],
        "keywords": [
            "WHEN",
            "WHERE",
            "EXCEPT",
            "EACH",
            "MAX",
            "MIN",
            "GROWTH",
            "REQUIRE",
            "FORBID",
            "GPUS",
            "REASON",
            "OPTIONAL",
        ],
        "variables": [
            *("CUDABLOAT_MODE", "CUDABLOAT_CONFIG", "CUDABLOAT_OUTPUT_DIR", "CUDABLOAT_PYTHON"),
            *("CUDABLOAT_MAX_<METRIC>", "CudaBloat_PYTHON_EXECUTABLE"),
        ],
        "properties": ["CUDABLOAT", "CUDABLOAT_MAX_<METRIC>", "CUDABLOAT_DUMP_OPTIONS"],
        "targets": [
            *("cudabloat_accept", "cudabloat_report", "cudabloat_patterns"),
            *("<target>_cudabloat", "<target>_dump"),
        ],
    },
    "pytest": {
        "options": ["--cuda-build-dir", "--cuda-config"],
        "fixtures": ["cuda_arch", "cuda_target"],
        "markers": ["cuda_archs", "cuda_gpu"],
    },
    "environment": [
        *("CUDABLOAT_CACHE", "CUDABLOAT_JOBS", "CUDABLOAT_TRACEBACK"),
        *("CUDABLOAT_NVDISASM", "CUDABLOAT_NSYS", "CUDABLOAT_NCU"),
        *("CUDA_HOME", "CUDA_PATH", "XDG_CACHE_HOME", "NO_COLOR"),
    ],
}


def binaries(scratch):
    library, second = samples.library(), KERNELS / "second.cu"
    first = samples.object_file("first")
    lto = compiled("lto.o", "-dc", *gencode("lto_90"), second)
    host = source("host.c", "int host(void) { return 0; }\n")
    run("strip", "-o", scratch / "libkernels.so", library)
    run("ar", "rcD", scratch / "libarchive.a", first, samples.object_file("second"))
    run("ar", "rcD", scratch / "libmixed.a", first, lto)
    wheel = scratch / "kernels-1.0-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("kernels/__init__.py", '"""Kernels."""\n')
        archive.write(
            compiled("libsecond.so", "-shared", samples.object_file("second")),
            "kernels/libsecond.so",
        )
    return {
        "library": library,
        "stripped": scratch / "libkernels.so",
        "archive": scratch / "libarchive.a",
        "rdc": samples.library("-rdc=true"),
        "ptx_only": compiled("ptx.o", "-c", *gencode("compute_90"), second),
        "lto_only": lto,
        "mixed_lto": scratch / "libmixed.a",
        "host_only": compiled("libhost.so", "-shared", "-fPIC", host, compiler="cc"),
        "wheel": wheel,
        "workload": samples.workload(),
    }


def record_stored_files(folder, scratch):
    for name, path in binaries(scratch).items():
        output(path, "--manifest", name + SUFFIX)
    output("check", f"library{SUFFIX}", "--config=growth.toml", "--accept")

    project = Project(scratch, scratch / "detected")
    pinned.build(project, folder)
    for name, pattern in (("built", "libbuilt.so"), ("objects", "objects")):
        shutil.copy(project.source / "manifests" / (pattern + SUFFIX), name + SUFFIX)
    shutil.copytree(project.source / "baseline", "project/baseline")


def documented(page, heading):
    """The names in the first column of the table under a heading of the manual."""
    section = (ROOT / "docs" / page).read_text().partition(f"## {heading}\n")[2]
    cells = re.findall(r"^\| (`.*?) \|", section.partition("\n## ")[0], re.MULTILINE)
    return [name for cell in cells for name in re.findall(r"`([\w.-]+)`", cell)]


def offered():
    return {
        "python": surface.python_names(),
        "base classes": surface.base_classes(),
        "flags": {verb: surface.flags(*verb.split()) for verb in ("", *surface.verbs())},
        "metrics": documented("reports.md", "Metrics"),
        "dimensions": documented("reports.md", "Dimensions"),
        "advice rules": documented("advice.md", "What to change"),
        "budget keys": documented("budgets.md", "The record"),
        **BY_HAND,
    }


def commands(offer):
    """With `@name` for a manifest."""
    metrics = ",".join(offer["metrics"])
    for path in sorted(Path().glob(f"*{SUFFIX}")):
        name = path.name.removesuffix(SUFFIX)
        contents = json.loads(path.read_text())["artifact"]["contents"].values()
        opcodes = sorted({f"op.{name}" for one in contents for name in one.get("opcodes", ())})
        yield f"report @{name} --by=member,source,kind,arch,kernel --show={metrics} --format=csv"
        sizes = "file_size,installed_size,unpacked_size"
        yield f"report @{name} --by=part --show={sizes},spills --format=json"
        if opcodes:
            yield f"report @{name} --by=arch --show={','.join(opcodes)} --format=csv"
        yield f"advise @{name} --format=csv"
    for dimension in offer["dimensions"]:
        yield f"report @workload --trace {TRACE} --by={dimension} --format=csv"
    for rest in (
        "report @archive",
        "report @host_only",
        "report @built @objects --top=2",
        "report @library --by=template --where=kind=sass -a sm_90 -r SPILL -s size -n 2",
        "diff @archive @mixed_lto",
        "diff @objects @built --top=3",
        "diff @library @stripped --by=source --show=kernels",
        "diff @library @rdc --by=arch --show=code_size,registers",
        "advise @rdc",
        "advise @archive --gpu=sm_75,sm_86,sm_100",
        "advise @mixed_lto --gpu=sm_90",
        f"unused @workload --trace {TRACE}",
        f"unused @workload --trace {TRACE} --by=template,source",
        f"trace {TRACE} --range=solve",
        f"bench {TRACE} --input @workload --warmup=0 --bytes=saxpy=192MiB",
        f"profile {PROFILE}",
        f"profile {PROFILE} --metrics=dram__bytes_read.sum --by=range,launch --kernel=saxpy",
    ):
        yield f"{rest} --format=json"
        yield f"{rest} --format=csv"
    yield f"trace {TRACE} --format=csv"
    yield "diff @library @rdc --format=csv"
    yield "report @built @objects --top=100 --format=markdown"
    yield "check @built @objects --config=project/budgets.toml"
    yield "check @library --config=limits.toml --when config=Release"
    yield "check @library --config=limits.toml --when config=Release --mode=error"
    for name in ("library", "stripped", "rdc"):
        yield f"check @{name} --config=growth.toml"


def write(name, document):
    """A line for each entry of the top two levels, so that it can be searched."""

    def text(value, depth):
        if depth == 2 or not isinstance(value, dict):
            return json.dumps(value, separators=(",", ":"))
        indent = " " * (depth + 1)
        lines = (f"{indent}{json.dumps(k)}: {text(v, depth + 1)}" for k, v in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent[1:]}}}"

    Path(name).write_text(text(document, 0) + "\n")


def main():
    folder = pinned.RELEASES / cudabloat.__version__
    if folder.exists():
        sys.exit(f"{cudabloat.__version__} is pinned already")
    shutil.copytree(pinned.RELEASES / "inputs", folder)
    os.chdir(folder)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(CUDABLOAT_NVDISASM="", CUDABLOAT_CACHE="")
        record_stored_files(folder, Path(scratch))
    offer = offered()
    write("surface.json", offer)
    spelled = (re.sub(r"@(\w+)", rf"\1{SUFFIX}", command) for command in commands(offer))
    write("outputs.json", {command: pinned.observe(command) for command in spelled})


if __name__ == "__main__":
    main()
