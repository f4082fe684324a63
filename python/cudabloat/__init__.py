"""Size and SASS budgets for CUDA binaries.

>>> lib = cudabloat.load("libkernels.so")
>>> lib.kernel("gemm<half*", arch="sm_90a").registers
168
"""

from typing import TYPE_CHECKING

from cudabloat.errors import ConfigError, CudaBloatError, InputError, QueryError

if TYPE_CHECKING:
    from cudabloat.api import Kernel, Library, Node, load

__version__ = "0.1.0"
__all__ = [
    "ConfigError",
    "CudaBloatError",
    "InputError",
    "Kernel",
    "Library",
    "Node",
    "QueryError",
    "load",
]


def __getattr__(name: str) -> object:
    # A build step with nothing to do imports this package too, and must not wait for numpy.
    if name in __all__:
        from cudabloat import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
