"""Joins the kernels that are shipped with the launches in traces, for the dimension `launched`.

A trace says something only about the images that its GPU loads. The kernels in any other image get
no label, as against the label `no`.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cudabloat.base.errors import InputError, NotMeasured
from cudabloat.base.names import kernel_label
from cudabloat.library.coverage import chosen_image
from cudabloat.library.table import bodies
from cudabloat.library.table.rows import Labels, Mask, Table
from cudabloat.profilers.counters import ProfiledLaunch
from cudabloat.profilers.events import Launch, Setup, Trace

AnyLaunch = Launch | ProfiledLaunch

LAUNCH_CAVEAT = (
    "This holds for these workloads only: other inputs, GPUs or settings may launch the rest."
)
FEWEST_REGISTERS = 16
"""The profilers report this many registers for a kernel that has fewer."""


def join_traces(tables: Sequence[Table], traces: Sequence[Trace]) -> None:
    """Set `launched` on each table, by whether any of the traces has launched a kernel."""
    launched = [np.zeros(len(table.extent_of_body), bool) for table in tables]
    for trace in traces:
        if not trace.launches:
            raise NotMeasured(f"{trace.origin}: the trace is empty: no kernel was launched")
        in_trace = [launched_bodies(table, trace.launches) for table in tables]
        if not any(mask.any() for mask in in_trace):
            files = ", ".join(artifact.file for table in tables for artifact in table.artifacts)
            raise InputError(f"{trace.origin}: none of the kernels that it launched is in {files}")
        launched = [before | now for before, now in zip(launched, in_trace)]
    gpus = traced_gpus(traces)
    for table, is_launched in zip(tables, launched):
        is_kernel = table.cached(bodies.roles).equal("kernel")
        has_label = is_kernel & loaded_places(table, gpus)[table.extent_of_body]
        codes = has_label * (1 + is_launched)
        table.launched = Labels([None, "no", "yes"], codes).take(table.body)


def traced_gpus(traces: Sequence[Trace]) -> list[int]:
    """List the SM numbers of the GPUs on which the traces launched kernels."""
    numbers = set()
    for trace in traces:
        for gpu in {launch.gpu for launch in trace.launches}:
            if not gpu:
                raise InputError(f"{trace.origin}: it does not say which GPU it ran on")
            numbers.add(gpu.arch.number)
    return sorted(numbers)


def loaded_places(table: Table, gpus: Sequence[int]) -> Mask:
    """Select the images that the driver loads from their fatbins for these SM numbers."""
    fatbins = {id(extent.fatbin): extent.fatbin for extent in table.extents if extent.fatbin}
    chosen = {id(chosen_image(fatbin.images, gpu)) for fatbin in fatbins.values() for gpu in gpus}
    return table.of_extents(lambda extent: id(extent.item) in chosen) > 0


def launched_bodies(table: Table, launches: Sequence[AnyLaunch]) -> Mask:
    """Select the kernels that these launches name.

    They are matched by symbol. A program that was built in another folder has some other symbols,
    so a launch whose symbol the table lacks is matched by its stable name.
    """
    names = {launch.symbol: launch.kernel for launch in launches}
    symbols = table.cached(bodies.symbols)
    known_symbols = set(symbols.names)
    unmatched = {name for symbol, name in names.items() if symbol not in known_symbols}
    by_symbol = symbols.where(names.__contains__)
    by_name = table.cached(bodies.full_signatures).where(
        lambda name: kernel_label(name) in unmatched
    )
    named = (by_symbol | by_name) & table.cached(bodies.roles).equal("kernel")
    return _without_other_variants(table, named, launches)


def _without_other_variants(table: Table, named: Mask, launches: Sequence[AnyLaunch]) -> Mask:
    """Drop the lone cubins that no launch fits, where a JIT compiler has made several of one name.

    A launch that fits none of them may have run any.
    """
    symbols, variants = table.cached(bodies.symbols), defaultdict(list)
    is_alone = table.of_extents(lambda extent: extent.is_lone_cubin)[table.extent_of_body] > 0
    for body in np.flatnonzero(named & is_alone).tolist():
        variants[symbols[body]].append(body)
    setups = {(launch.symbol, launch.setup) for launch in launches if launch.symbol in variants}
    kept = named.copy()
    for symbol, _ in setups:
        kept[variants[symbol]] = False
    for symbol, setup in setups:
        fitting = [body for body in variants[symbol] if _fits(table, body, setup)]
        kept[fitting or variants[symbol]] = True
    return kept


def _fits(table: Table, body: int, setup: Setup) -> bool:
    """Tell whether a launch has a kernel's registers, and the block that Triton gives it."""
    image = table.extent_of_body[body]
    extent, index = table.extents[image], body - table.extent_of_body.searchsorted(image)
    assert extent.image and extent.contents
    if not (resources := extent.contents.resources):
        return True
    registers = resources["registers"][index] or 0
    if max(registers, FEWEST_REGISTERS) != max(setup.registers, FEWEST_REGISTERS):
        return False
    variant = extent.image.variant
    block = variant and (str(variant.threads), resources["shared"][index])
    return not variant or block == (setup.block, setup.shared)
