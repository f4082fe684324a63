"""One target in one configuration, and whether it needs checking. This must import quickly."""

import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TypedDict

from cudabloat.files import write_atomically
from cudabloat.hook.records import Record, read_records


class PlannedBudget(TypedDict):
    place: str
    table: dict[str, object]
    mode: str
    baseline: tuple[str, str]
    shared: bool
    """Whether it covers other targets too."""
    audited: bool
    """Whether its patterns may match in one of those instead."""


class Plan(TypedDict):
    """What was decided for a target when the build was configured."""

    mode: str
    budgets: list[PlannedBudget]
    baseline: tuple[str, str]
    """The folder for the budgets of its CMake code, and that folder's label."""
    baselines: str
    """A digest of its baselines, so that an edited one changes the plan."""
    is_object_library: bool
    top: str
    """The source folder of the whole build, which messages give paths from."""
    root: str
    """That of the target's project, which names its sources."""
    build: str
    list_files: list[str]
    """The CMakeLists.txt of its directory and of those above."""
    marked_cuda: list[str]
    inputs: list[str]
    """The static and OBJECT libraries whose device code it may contain."""
    output_dir: str
    multi_config: bool
    peers: list[str]
    """With an `output_dir`, the other targets, whose artifacts may have the same name."""


def plan_path(target: str) -> Path:
    return Path(f"{target}.plan")


class Job:
    def __init__(self, name: str) -> None:
        self.name = name
        self._request_path, self._done = Path(f"{name}.request"), Path(f"{name}.done")
        self.request: Record = read_records(self._request_path, ("target",))[0]
        self.target, self.config = self.request.name, self.request["config"]
        self.files = [Path(file) for file in self.request.items("files")]
        self.manifest = Path(self.request["manifest"])

    @cached_property
    def plan(self) -> Plan:
        plan: Plan = json.loads(plan_path(self.target).read_bytes())
        return plan

    @property
    def compiler_folder(self) -> Path | None:
        compiler = self.request["CMAKE_CUDA_COMPILER"]
        return Path(compiler).parent if compiler else None

    def sibling(self, target: str) -> "Job":
        return Job(f"{target}.{self.config}")

    @cached_property
    def manifests(self) -> list[Path]:
        """The manifest, and its copy under CUDABLOAT_OUTPUT_DIR."""
        if not self.plan["output_dir"]:
            return [self.manifest]
        folder = Path(self.plan["output_dir"], self.config if self.plan["multi_config"] else "")
        if any(
            self.sibling(peer).manifest.name == self.manifest.name for peer in self.plan["peers"]
        ):
            folder /= self.target
        return [self.manifest, folder / self.manifest.name]

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """An OBJECT library's companion and the targets that link it may all get here at once."""
        with self._request_path.open("rb") as file:
            # Without a lock the work is merely done twice.
            if sys.platform != "win32":
                import fcntl

                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def is_done(self) -> bool:
        try:
            return self._done.read_bytes() == self._fingerprint()
        except OSError:
            return False

    def mark(self, done: bool) -> None:
        if done:
            write_atomically(self._done, self._fingerprint())
        else:
            self._done.unlink(missing_ok=True)

    def _fingerprint(self) -> bytes:
        stats = [(s.st_size, s.st_mtime_ns) for s in map(Path.stat, [*self.files, *self.manifests])]
        texts = self._request_path.read_bytes() + plan_path(self.target).read_bytes()
        return hashlib.sha256(texts + repr(stats).encode()).hexdigest().encode()

    def write_depfile(self) -> None:
        """The manifests, as inputs of the companion's stamp, so that a deleted one returns."""

        def escaped(path: Path) -> str:
            return path.as_posix().replace("$", "$$").replace("#", "\\#").replace(" ", "\\ ")

        stamp = Path(self.plan["build"], "CMakeFiles", "CudaBloat", f"{self.name}.stamp")
        rule = f"{escaped(stamp)}: {' '.join(map(escaped, self.manifests))}\n"
        write_atomically(Path(f"{self.name}.d"), rule.encode(errors="surrogateescape"))
