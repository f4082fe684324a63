"""A CMake build tree, as seen from outside the build."""

import re
from functools import cached_property
from pathlib import Path

from cudabloat.arch import arch_order
from cudabloat.binary.scan import ScanOptions
from cudabloat.errors import InputError, QueryError, unknown_name
from cudabloat.inputs import Input, open_inputs


class BuildTree:
    def __init__(self, folder: Path, config: str | None = None) -> None:
        self.folder, self._config = folder, config

    @staticmethod
    def is_at(folder: Path) -> bool:
        return (folder / "CMakeCache.txt").is_file()

    def cached(self, variable: str) -> str | None:
        """The value of one of its cache variables."""
        if not self.is_at(self.folder):
            return None
        text = (self.folder / "CMakeCache.txt").read_text("utf-8", "replace")
        found = re.search(rf"^{variable}:\w+=(.+)", text, re.MULTILINE)
        return found[1] if found else None

    @property
    def compiler_folder(self) -> Path | None:
        compiler = self.cached("CMAKE_CUDA_COMPILER")
        return Path(compiler).parent if compiler else None

    def target(self, name: str) -> Input:
        found = [item for item in self._inputs if item.artifact.target == name]
        if not found:
            targets = sorted({artifact.target for _, artifact in self._inputs})
            raise QueryError(f"{self.folder}: {unknown_name('target', name, targets)}")
        if len(found) > 1:
            names = ", ".join(str(path) for path, _ in found)
            raise QueryError(f"{name} has several manifests ({names}); choose with --cuda-config")
        if found[0].damage:
            raise InputError(found[0].damage)
        return found[0]

    def architectures(self, *targets: str) -> list[str]:
        """Those that have SASS, in these targets or else in any."""
        inputs = map(self.target, targets) if targets else self._inputs
        archs = {one.arch for _, artifact in inputs for one in artifact.contents.values()}
        if found := sorted((arch for arch in archs if arch.startswith("sm_")), key=arch_order):
            return found
        raise QueryError(f"{self.folder}: no SASS was built")

    @cached_property
    def _inputs(self) -> list[Input]:
        inputs = open_inputs([self.folder], ScanOptions())
        if not self._config or not self.cached("CMAKE_CONFIGURATION_TYPES"):
            return inputs
        wanted = self._config.lower()
        return [i for i in inputs if (b := i.artifact.build) and (b.config or "").lower() == wanted]
