"""List the kernels that are shipped, but that no traced workload launched."""

import argparse
from pathlib import Path

from cudabloat.base.errors import CudaBloatError, Exit
from cudabloat.cli.options import reading, running, selecting, writing
from cudabloat.output import formats


class Options(reading.Inputs, running.Traces, running.Command, selecting.Grouping, writing.Output):
    offered = formats.FOR_LIBRARIES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_inputs(parser)
    running.add_traces(parser)
    running.add_command(parser)
    reading.add_cache(parser)
    selecting.add_grouping(parser)
    writing.add_output(parser, Options.offered)


def run(options: Options) -> int:
    from cudabloat.library.table.dimensions import KERNEL, LAUNCHED, SOURCE, TEMPLATE
    from cudabloat.output.view import PageView
    from cudabloat.profilers.events import Trace
    from cudabloat.profilers.nsys import record_trace
    from cudabloat.verbs.gpu import api
    from cudabloat.verbs.gpu.view.unused import UnusedView

    if not options.trace and options.command is None:
        raise CudaBloatError("give some traces with --trace, or a command after --")
    by, show = selecting.parse_grouping(options)
    traces: list[Trace | Path] = [*options.trace]
    if options.command is not None:
        # The command may fill a JIT cache, so it runs first, and must run if that is still empty.
        cached = options.cached and all(map(_is_filled, options.inputs))
        traces.append(record_trace(running.workload(options), cached))
    library = reading.read(options.inputs, options)
    library.refuse_damage()
    selecting.require_archs(options, library.table)
    unused = api.unused(library, traces=traces, kernel=options.kernel, where=options.patterns)
    form = writing.chosen_form(options)
    if form == "page":
        from cudabloat.verbs.advise.pages import advice_of
        from cudabloat.verbs.browse.page import library_page

        advice = advice_of(unused.library, options.jobs)
        page = library_page(unused.library, unused.rows, advice)
        page.group(by or [LAUNCHED, TEMPLATE], show)
        writing.write(PageView(page), options)
    else:
        by_default = [[TEMPLATE], [SOURCE]] if form == "printout" else [[KERNEL]]
        writing.write(UnusedView(unused.report([by] if by else by_default, show)), options)
    return Exit.FINE


def _is_filled(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()
