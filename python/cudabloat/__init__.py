"""Size and SASS budgets for CUDA binaries.

>>> lib = cudabloat.load("libkernels.so")
>>> lib.kernel("plain", arch="sm_90").spills
0
"""

# The script of every build step imports this package too, and must wait for nothing.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudabloat.api import *  # noqa: F403

__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    if name == "__all__":
        return _public_names()
    if name.startswith("_") or name not in _public_names():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _api()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_public_names()})


def _public_names() -> list[str]:
    return sorted(name for name in _api() if not name.startswith("_"))


def _api() -> dict[str, object]:
    from importlib import import_module

    return vars(import_module("cudabloat.api"))
