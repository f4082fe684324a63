"""Joins the kernels that are shipped with the launches in traces, for the dimension `launched`.

A trace says something only about the images that its GPU loads. The kernels in any other image get
no label, as against the label `no`.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cudabloat.base.errors import InputError, NotMeasured
from cudabloat.base.names import kernel_label
from cudabloat.base.units import join_first
from cudabloat.library.coverage import chosen_image
from cudabloat.library.table import bodies
from cudabloat.library.table.rows import Labels, Mask, Table
from cudabloat.library.table.variants import in_lone_cubins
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
        if not any(namesakes(table, trace.launches).any() for table in tables):
            files = [artifact.file for table in tables for artifact in table.artifacts]
            raise InputError(
                f"{trace.origin}: none of the kernels that it launched is in {join_first(files, 3)}"
            )
        in_trace = [launched_bodies(table, trace.launches) for table in tables]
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


def namesakes(table: Table, launches: Sequence[AnyLaunch]) -> Mask:
    """Select the kernels that these launches name, in all their variants.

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
    return (by_symbol | by_name) & table.cached(bodies.roles).equal("kernel")


def launched_bodies(table: Table, launches: Sequence[AnyLaunch]) -> Mask:
    """Select the kernels that these launches name, without the variants that no launch fits."""
    return without_other_variants(table, namesakes(table, launches), launches)


def without_other_variants(table: Table, named: Mask, launches: Sequence[AnyLaunch]) -> Mask:
    """Narrow the `namesakes` of some launches to the variants that one of those launches fits.

    A JIT compiler makes several lone cubins of one name, and the one that ran may not be here.
    """
    symbols, variants = table.cached(bodies.symbols), defaultdict(list)
    for body in np.flatnonzero(named & table.cached(in_lone_cubins)).tolist():
        variants[symbols[body]].append(body)
    setups = {(launch.symbol, launch.setup) for launch in launches if launch.symbol in variants}
    kept = named.copy()
    for symbol, _ in setups:
        kept[variants[symbol]] = False
    for symbol, setup in setups:
        kept[_fitting(table, variants[symbol], setup)] = True
    return kept


def _fitting(table: Table, variants: Sequence[int], setup: Setup) -> list[int]:
    """List the variants that have a launch's registers, and the block that Triton gives them.

    If none has exactly those registers, list the variants that have fewer and make a call. The
    driver adds the registers of a callee such as assert or printf when it loads a kernel.
    """
    launched = max(setup.registers, FEWEST_REGISTERS)
    exact, callers = [], []
    for body in variants:
        image = table.extent_of_body[body]
        extent, index = table.extents[image], body - table.extent_of_body.searchsorted(image)
        assert extent.image and extent.contents
        if not (resources := extent.contents.resources):
            exact.append(body)  # PTX has no registers until the driver has compiled it.
            continue
        variant, shared = extent.image.variant, resources["shared"][index]
        if variant and (str(variant.threads) != setup.block or shared not in (None, setup.shared)):
            continue
        registers = max(resources["registers"][index] or 0, FEWEST_REGISTERS)
        calls = extent.contents.opcodes.get("CALL")
        if registers == launched:
            exact.append(body)
        elif registers < launched and calls and calls[index]:
            callers.append(body)
    return exact or callers
