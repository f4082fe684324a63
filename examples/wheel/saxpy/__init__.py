from ctypes import CDLL, c_float, c_void_p
from pathlib import Path

_library = CDLL(str(Path(__file__).with_name("libsaxpy.so")))


def saxpy(count: int, a: float, x: int, y: int) -> None:
    """y += a * x, for the addresses of `count` floats on the GPU."""
    if status := _library.saxpy(count, c_float(a), c_void_p(x), c_void_p(y)):
        raise RuntimeError(f"CUDA error {status}")
