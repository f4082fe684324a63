"""Reads the caches of JIT compilers.

`triton` reads what Triton records beside a cubin, and `caches` picks the cached cubins from a
folder. CuPy's files have a format of their own, which is in `containers/cupy.py`.
"""
