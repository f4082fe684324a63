"""Pin the release that is checked out, in tests/release/<version>. Run by `./dev pin`.

First add what is new in it to `inputs`, `commands` and `BY_HAND`, and any new key that holds prose
to `PROSE`. A folder is never recorded twice.
"""

import csv
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

import cudabloat
from support import ROOT, pinned, samples, surface
from support.cli import output
from support.project import Project
from support.repositories import commit, git, isolate_git
from support.toolchain import KERNELS, NVDISASM, compiled, gencode, run, source

SUFFIX = ".cudabloat.json"
REPORTS = "../../runtime/reports"
TRACE, PROFILE = (f"{REPORTS}/workload.{kind}" for kind in ("sqlite", "ncu-rep"))
# The keys and columns whose values are for people, or name the release or the recording machine.
PROSE = {
    *("message", "scope", "cause", "notes", "text", "generator"),
    *("finding", "cost", "cure", "why", "title"),
}
CONFIGS = ("first", "second")
OTHER_ARCHS = ("sm_75", "sm_80")
# The builds of inputs/ratchet, each with its architectures and its macros.
BUILDS = {
    "earlier": (samples.ARCHS, "-DEARLIER"),
    "accepted": (samples.ARCHS,),
    "other_archs": (OTHER_ARCHS,),
    "renamed": (samples.ARCHS, "-DRENAMED"),
    "grown": (samples.ARCHS, "-DGROWN"),
}
# A baseline shortens a file's name at 200 characters, and spells a space with three.
LONG_TARGET = "a_target" + "_with_a_long_name" * 12
LONG_SOURCE = "a source" + " with a long name" * 8 + ".cu"
# What no program lists.
BY_HAND = {
    "toml": ["mode", "baseline", "budget"],
    "modes": ["error", "maintainer", "warn", "off"],
    "cmake": {
        "commands": ["cudabloat_budget", "cudabloat_add_file"],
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
            "LINT",
            "GPUS",
            "REASON",
            "OPTIONAL",
        ],
        "variables": [
            *("CUDABLOAT_MODE", "CUDABLOAT_CONFIG", "CUDABLOAT_OUTPUT_DIR", "CUDABLOAT_PYTHON"),
            *("CUDABLOAT_MAX_<METRIC>", "CudaBloat_PYTHON_EXECUTABLE"),
            *("CUDABLOAT_MANIFEST_DIR", "CudaBloat_DIR", "CudaBloat_FOUND"),
        ],
        "properties": ["CUDABLOAT", "CUDABLOAT_MAX_<METRIC>", "CUDABLOAT_DUMP_OPTIONS"],
        "targets": [
            *("cudabloat_accept", "cudabloat_report", "cudabloat_patterns"),
            *("<target>_cudabloat", "<target>_dump", "<target>_accept"),
        ],
    },
    "pytest": {
        "options": ["--cuda-build-dir", "--cuda-config"],
        "fixtures": ["cuda_arch", "cuda_target"],
        "markers": ["cuda_archs", "cuda_gpu"],
    },
    "environment": [
        *("CUDABLOAT_CACHE", "CUDABLOAT_JOBS", "CUDABLOAT_TRACEBACK", "CUDABLOAT_MODE"),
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


def spelled(command):
    """Spell out each `@name`, which stands for a manifest."""
    return re.sub(r"@([\w/]+)", rf"\1{SUFFIX}", command)


def ratchet_check(build, config):
    return spelled(f"check @ratchet/{build} --config=ratchet/{config}.toml")


def long_names_check(build):
    return spelled(
        f"check @long_names/{build} --target={LONG_TARGET} --config=long_names/growth.toml"
    )


def record_long_names():
    """Write a baseline in which the names of a folder and of a file are shortened."""
    code = source(LONG_SOURCE, Path("ratchet/solver.cu").read_text())
    for name, macros in (("accepted", ()), ("grown", ("-DGROWN",))):
        path = compiled("long.o", "-c", *gencode("sm_90"), *macros, code)
        output(path, "--manifest", f"long_names/{name}{SUFFIX}")
    output(*long_names_check("accepted").split(), "--accept")


def record_ratchet():
    """Write a baseline that has been through several accepts, from two TOML files."""
    sources = [source(path.name, path.read_text()) for path in sorted(Path("ratchet").glob("*.cu"))]
    for name, (archs, *macros) in BUILDS.items():
        options = ("-shared", "-Xcompiler=-fPIC", *gencode(*archs), *macros)
        path = compiled("libratchet.so", *options, *sources)
        output(path, "--manifest", f"ratchet/{name}{SUFFIX}")
    for build in ("earlier", "accepted", "other_archs"):
        for config in CONFIGS:
            output(*ratchet_check(build, config).split(), "--accept")


def record_growth_verdicts():
    """Write what each baseline says of the builds that were accepted, and of others."""
    accepted = [
        spelled("check @library --config=growth.toml"),
        spelled("check @built @objects --config=project/budgets.toml"),
        *(ratchet_check(build, one) for build in ("accepted", "other_archs") for one in CONFIGS),
        long_names_check("accepted"),
    ]
    others = [
        *(
            ratchet_check(build, one)
            for build in ("earlier", "renamed", "grown")
            for one in CONFIGS
        ),
        long_names_check("grown"),
    ]
    write(
        "baselines.json",
        {
            kind: {check: pinned.growth_verdicts(check) for check in checks}
            for kind, checks in (("accepted", accepted), ("others", others))
        },
    )


def record_history(folder, scratch, patch):
    """Record builds for some commits of a repository, and store that as a stream of fast-import."""

    def record(*names, options=()):
        output("history", "--record", *(folder / (name + SUFFIX) for name in names), *options)

    def start_day(day, subject):
        # Not in UTC, which the versions of git spell differently.
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_DATE", f"2026-01-0{day}T12:00:00+01:00")
        commit(subject)

    git("init", "--quiet", "--object-format=sha1", "--initial-branch=main", scratch / "repository")
    patch.chdir(scratch / "repository")
    start_day(1, "Add the solver")
    record("ratchet/earlier", "objects")
    git("tag", "v1.0")
    start_day(2, "Add a kernel")
    record("ratchet/accepted", "objects", "built")
    record("ratchet/other_archs", options=["--label=older-gpus"])
    git("tag", "v1.1")
    start_day(3, "Change nothing that is recorded")
    start_day(4, "Use shared memory")
    record("ratchet/grown", "objects")
    with (folder / pinned.HISTORY).open("wb") as stream:
        subprocess.run(("git", "fast-export", "--all"), stdout=stream, check=True)


def documented(page, heading):
    """List the names in the first column of the tables under a heading of the manual."""
    section = (ROOT / "docs/reference" / page).read_text().partition(f"## {heading}\n")[2]
    cells = re.findall(r"^\| (`.*?) \|", section.partition("\n## ")[0], re.MULTILINE)
    assert cells, f"{page} has no table under {heading}"
    return [name for cell in cells for name in re.findall(r"`([\w.-]+)`", cell)]


def offered():
    return {
        "python": surface.python_names(),
        "base classes": surface.base_classes(),
        "flags": {verb: surface.flags(*verb.split()) for verb in ("", *surface.verbs())},
        "metrics": documented("metrics.md", "Metrics"),
        "dimensions": documented("metrics.md", "Dimensions"),
        "advice rules": documented("advice.md", "What to change"),
        "lint rules": documented("lint.md", "Rules"),
        "budget keys": [key for key in documented("toml.md", "Keys") if key not in BY_HAND["toml"]],
        **BY_HAND,
    }


def commands(offer):
    """Yield the commands whose outputs are pinned, with `@name` for a manifest."""
    yield from reading_commands(offer)
    yield from checking_commands()
    yield from code_commands(offer)
    yield from history_commands(offer)


def in_formats(commands, formats=("json", "csv")):
    return (f"{command} --format={name}" for command in commands for name in formats)


def reading_commands(offer):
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
        needs_code = dimension in ("line", "inlined")
        inputs = "planted.cubin" if needs_code else f"@workload --trace {TRACE}"
        yield f"report {inputs} --by={dimension} --format=csv"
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
        f"bench {TRACE} --input @workload --range=solve --warmup=0",
        f"profile {REPORTS}/planted.ncu-repz --by=line --lines=1",
        f"profile {REPORTS}/planted.ncu-repz --set=access --kernel=strided",
        f"diff {REPORTS}/planted.sqlite {REPORTS}/mended.sqlite",
        f"diff {REPORTS}/planted.ncu-repz {REPORTS}/mended.ncu-repz --show=inst_executed",
        "diff @ratchet/accepted @ratchet/renamed",
        "diff @ratchet/accepted @ratchet/grown",
    ):
        yield f"{rest} --format=json"
        yield f"{rest} --format=csv"
    yield f"trace {TRACE} --format=csv"
    yield "diff @library @rdc --format=csv"
    yield "report @built @objects --top=100 --format=markdown"


def checking_commands():
    every_format = ("json", "csv", "junit", "sarif")
    yield from in_formats(
        (
            "check @built @objects --config=project/budgets.toml",
            "check @library --config=limits.toml --when config=Release --mode=error",
        ),
        every_format,
    )
    yield from in_formats(
        (
            "check @library --config=limits.toml --when config=Release",
            "check @built @objects --config=project/budgets.toml --target=objects",
            "check @stripped --config=growth.toml",
            "check @ratchet/grown --config=ratchet/first.toml --against @ratchet/accepted",
            "check planted.cubin --config=cliffs.toml",
        ),
        ["json"],
    )


def code_commands(offer):
    """Yield those that need the code, each also for a manifest, which can tell only some of it."""
    rules = ",".join(offer["lint rules"])
    lints = (f"lint {one} --rules={rules}" for one in ("planted.cubin", "@objects"))
    yield from in_formats(lints, ("json", "csv", "junit", "sarif"))
    counts = ",".join(f"lint.{rule}" for rule in offer["lint rules"])
    yield f"report planted.cubin --by=kernel --show=op.LDG.E.128,occupancy,{counts} --format=csv"
    yield from in_formats(
        (
            "explain @library --kernel=spilling --arch=sm_90",
            "explain planted.cubin --kernel=spill_in_loop",
            "explain mended.cubin --against planted.cubin --kernel=bank_conflict",
            f"explain planted.cubin --profile {REPORTS}/planted.ncu-repz --top=2",
            "diff mended.cubin planted.cubin",
            f"diff {REPORTS}/planted.sqlite {REPORTS}/mended.sqlite"
            " --binaries planted.cubin mended.cubin",
        )
    )


def history_commands(offer):
    metrics = ",".join(offer["metrics"])
    yield from in_formats(
        (
            "history",
            "history v1.0..main --where=arch=sm_90 --show=registers,code_size --moves=1",
            "history --target=libratchet.so --where=kernel=scale* --show=shared,op.STG --last=2",
            "history --build=older-gpus",
            "diff rev:v1.0:libratchet.so rev:v1.1:libratchet.so",
            "diff rev:HEAD~1:libratchet.so @ratchet/grown --by=kernel",
        )
    )
    yield f"history --show={metrics} --format=csv"
    for record in ("v1.0", "v1.1:Release,13.*", "v1.1:older-gpus", "HEAD~1", "main"):
        yield f"report rev:{record} --by=target,source,arch,kernel --show={metrics} --format=csv"
    yield "diff rev:v1.1 rev:main --format=csv"
    for build, record in (("grown", "v1.1"), ("accepted", "v1.0"), ("renamed", "HEAD~1")):
        yield f"{ratchet_check(build, 'first')} --against rev:{record} --format=json"


def without_prose(value, key=None):
    """Put `pinned.WORDS` in place of what any release may word differently."""
    if key == "csv":
        header, *rows = csv.reader(value)
        text = io.StringIO()
        csv.writer(text).writerows([header, *(map(without_prose, row, header) for row in rows)])
        return text.getvalue().splitlines()
    if isinstance(value, dict):
        found = {name: without_prose(one, name) for name, one in value.items()}
        if value.get("tag") == "testcase":
            found["name"] = pinned.WORDS
        return found
    if key == "notes":
        return pinned.WORDS
    if isinstance(value, list):
        return [without_prose(one, key) for one in value]
    if isinstance(value, str) and value:
        is_of_a_machine = value.startswith(("/", "file:")) or value == cudabloat.__version__
        return pinned.WORDS if key in PROSE or is_of_a_machine else value
    return value


def record_outputs(offer, patch):
    outputs = {}
    for command in map(spelled, commands(offer)):
        patch.setenv("CUDABLOAT_NVDISASM", str(NVDISASM) if pinned.needs_nvdisasm(command) else "")
        outputs[command] = without_prose(pinned.observe(command))
        assert "diagnostics" not in outputs[command], f"{command} has no output"
    return outputs


def write(name, document):
    """Write JSON with a line for each entry of the top two levels, so that it can be searched."""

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
    offer = offered()
    write("surface.json", offer)
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        scratch = Path(name)
        isolate_git(patch, scratch)
        os.environ.update(CUDABLOAT_NVDISASM="", CUDABLOAT_CACHE="")
        record_stored_files(folder, scratch)
        record_ratchet()
        record_long_names()
        record_growth_verdicts()
        record_history(folder, scratch, patch)
        patch.chdir(pinned.stage(folder, scratch))
        write(folder / "outputs.json", record_outputs(offer, patch))


if __name__ == "__main__":
    main()
