"""Size and SASS budgets for CUDA binaries.

>>> lib = cudabloat.load("libkernels.so")
>>> lib.kernel("gemm<half*", arch="sm_90a").registers
168
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cudabloat.errors import (
    ConfigError,
    CudaBloatError,
    InputError,
    NotMeasured,
    QueryError,
    ToolError,
)

if TYPE_CHECKING:
    from cudabloat import sass
    from cudabloat.api import Arch, Cubin, Kernel, Library, Node, load
    from cudabloat.profilers import Device, Profile, Trace, devices, profile, trace

__version__ = "0.1.0"
__all__ = [
    "Arch",
    "ConfigError",
    "Cubin",
    "CudaBloatError",
    "Device",
    "InputError",
    "Kernel",
    "Library",
    "Node",
    "NotMeasured",
    "Profile",
    "QueryError",
    "ToolError",
    "Trace",
    "devices",
    "load",
    "profile",
    "sass",
    "trace",
]


def __getattr__(name: str) -> object:
    # A build step with nothing to do imports this package too, and must not wait for numpy.
    if name == "sass":
        return import_module("cudabloat.sass")
    if name in __all__:
        modules = map(import_module, ("cudabloat.api", "cudabloat.profilers"))
        return next(getattr(module, name) for module in modules if name in module.__all__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
