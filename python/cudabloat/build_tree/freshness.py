"""Whether a target's last measurement is of its sources as they are now. This builds nothing."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from cudabloat.build_tree.job import Job
from cudabloat.build_tree.tree import BuildTree
from cudabloat.toolkit import run_tool

_PREREQUISITE = re.compile(r"(?:\\ |[^\s\\]|\\(?=\S))+")


def is_stale(job: Job) -> bool:
    """A tree that has been moved from its sources cannot tell, and is taken as it is."""
    tree = BuildTree(job.state.parents[1])
    if not tree.source_folder or job.locate(job.plan["build"]) != Path(job.plan["build"]):
        return False
    holders = job.holders_of_objects()
    objects = [Path(name) for holder in holders for name in holder.request.items("objects")]
    measured = job.files if job.is_linked else [job.manifest]
    if _is_newer(map(Path, job.plan["list_files"]), job.state / "build.txt"):
        return True
    if _is_newer(objects, max(measured, key=lambda path: path.stat().st_mtime_ns)):
        return True
    if (tree.folder / "build.ninja").exists():
        return _ninja_would_make(tree, job.config, objects or job.files)
    return job.has_newer_sources or any(_is_newer(_inputs_under_make(one), one) for one in objects)


def _is_newer(inputs: Iterable[Path], output: Path) -> bool:
    try:
        written = output.stat().st_mtime_ns
        return any(path.stat().st_mtime_ns > written for path in inputs)
    except OSError:
        return True


def _ninja_would_make(tree: BuildTree, config: str, outputs: list[Path]) -> bool:
    """Ninja alone knows the headers, and the flags that an object was compiled with."""
    names = [one.relative_to(tree.folder) for one in outputs if one.is_relative_to(tree.folder)]
    ninja = tree.make_program
    if not names or not ninja:
        return False
    with tempfile.TemporaryDirectory(prefix="cudabloat-") as folder:
        # Under its own name, a dry run of the file would stop at CMake's check of its globs.
        wrapper = Path(folder, "dry.ninja")
        wrapper.write_text(
            f"include {f'build-{config}' if tree.is_multi_config else 'build'}.ninja\n"
        )
        command: list[str | Path] = [ninja, "-C", tree.folder, "-f", wrapper, "-n", *names]
        result = run_tool(command, check=False)
    return bool(result.returncode) or any(name.as_posix() in result.stdout for name in names)


def _inputs_under_make(path: Path) -> Iterator[Path]:
    """Yield what the compiler has listed for an object, and the file of its target's flags."""
    yield from filter(Path.exists, (folder / "flags.make" for folder in path.parents))
    yield from filter(Path.is_absolute, prerequisites(path.with_name(f"{path.name}.d")))


def prerequisites(depfile: Path) -> Iterator[Path]:
    """Yield the files that a compiler has listed in `depfile`, if it has written one."""
    if depfile.exists():
        rule = depfile.read_text("utf-8", "surrogateescape").replace("\\\n", " ").partition("\n")[0]
        for name in _PREREQUISITE.findall(rule.partition(": ")[2]):
            yield Path(re.sub(r"\\([ #])", r"\1", name).replace("$$", "$"))
