"""Fixtures for tests on what the compiler made.

pytest loads this in every run in the environment, so all else is imported on first use.
"""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from cudabloat.errors import CudaBloatError

if TYPE_CHECKING:
    from cudabloat.built_targets import BuiltTargets
    from cudabloat.library import Library


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cudabloat")
    group.addoption(
        "--cuda-build-dir",
        metavar="DIR",
        help="the CMake build tree of cuda_target (default: the one around here, or build)",
    )
    group.addoption("--cuda-config", metavar="NAME", help="its configuration, where it has several")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "cuda_archs(target): run for the architectures of this CMake target alone"
    )
    config.addinivalue_line(
        "markers", "cuda_gpu(*archs): skip without a GPU, or without one that runs one of archs"
    )


def pytest_runtest_setup(item: pytest.Item) -> None:
    for marker in item.iter_markers("cuda_gpu"):
        from cudabloat.arch import Arch
        from cudabloat.runtime.device import absence, devices

        # A misspelt architecture must not skip the test for ever.
        if not all(Arch.parse(str(arch)) for arch in marker.args):
            pytest.fail(f"cuda_gpu takes architectures such as sm_90a: {marker.args}", False)
        if reason := absence():
            pytest.skip(f"no GPU: {reason}")
        wanted = marker.args or ["compute_30"]
        if not any(gpu.arch.can_run(arch) for gpu in devices() for arch in wanted):
            pytest.skip(f"no GPU here runs {' or '.join(map(str, wanted))}")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "cuda_arch" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("cuda_archs")
        archs: list[str] | list[CudaBloatError]
        try:
            archs = ids = _targets(metafunc.config).architectures(*(marker.args if marker else ()))
        except CudaBloatError as error:
            # With no parameter at all, the test would be skipped.
            archs, ids = [error], ["unknown"]
        metafunc.parametrize("cuda_arch", archs, indirect=True, ids=ids)


@pytest.fixture
def cuda_arch(request: pytest.FixtureRequest) -> str:
    """Runs the test for each architecture that has SASS in the build, such as `sm_90`."""
    if isinstance(request.param, CudaBloatError):
        pytest.fail(str(request.param), pytrace=False)
    return str(request.param)


@pytest.fixture(scope="session")
def cuda_target(pytestconfig: pytest.Config) -> "Callable[[str], Library]":
    """From the name of a CMake target to its artifact, as `cudabloat.load()` gives it."""
    return lambda name: _targets(pytestconfig).target(name)


@cache
def _targets(config: pytest.Config) -> "BuiltTargets":
    from cudabloat.build_tree.tree import BuildTree
    from cudabloat.built_targets import BuiltTargets

    here = config.invocation_params.dir
    chosen = config.getoption("cuda_build_dir")
    usual: list[Path] = [here, *here.parents, here / "build", config.rootpath / "build"]
    folder = here / chosen if chosen else next((f for f in usual if BuildTree.is_at(f)), None)
    if not folder:
        raise CudaBloatError("no CMake build tree was found; name it with --cuda-build-dir")
    # CTest sets the variable from its own -C.
    build_config = config.getoption("cuda_config") or os.environ.get("CMAKE_CONFIG_TYPE")
    return BuiltTargets(BuildTree(folder), build_config)
