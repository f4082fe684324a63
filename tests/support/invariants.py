"""This module checks what must hold for any bytes at all, for property tests and the fuzzer."""

from cudabloat.base.errors import InputError
from cudabloat.binary.manifest import read_manifest, write_manifest
from cudabloat.binary.scan import ScanOptions, scan
from cudabloat.library.kernel_count import count_kernels, shows_all_kernels
from cudabloat.library.table.dimensions import KERNEL, NAMESPACE, SYMBOL, TEMPLATE
from cudabloat.library.table.metrics import METRICS, metric
from cudabloat.library.table.query import query
from cudabloat.library.table.rows import Table


def check_reading(path):
    """Return a file's artifact, whose rows must add up and survive a manifest; None if refused."""
    try:
        artifact = scan(path, ScanOptions(jobs=1))
    except InputError:
        return None
    table = Table([artifact])
    total = query(
        table, None, [NAMESPACE, TEMPLATE, KERNEL, SYMBOL], [*METRICS.values(), metric("op.LDG")]
    )
    assert (table.file_size >= 0).all()
    assert total["file_size"] == artifact.file_size
    assert count_kernels(artifact) == total.known("kernels")
    assert shows_all_kernels(artifact) == (total["kernels"] is not None)
    # The members of a thin archive lie outside it.
    if not path.read_bytes().startswith(b"!<thin>"):
        assert artifact.file_size == path.stat().st_size
    manifest = path.with_suffix(".json")
    write_manifest(artifact, manifest)
    assert read_manifest(manifest) == artifact
    return artifact
