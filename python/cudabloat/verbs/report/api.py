"""Runs the queries of `cudabloat report`. There is a function for each kind of report."""

from collections.abc import Sequence

import numpy as np

from cudabloat.base.arch import arch_order
from cudabloat.binary.containers.formats import is_package
from cudabloat.binary.model import HOST_KINDS, JIT_CACHE, Member
from cudabloat.library.duplicates import by_waste, find_copies, find_twins, find_variable_copies
from cudabloat.library.library import Library
from cudabloat.library.table.bodies import short_labels
from cudabloat.library.table.columns import has_compile_times
from cudabloat.library.table.copies import (
    copied_members,
    linked_into,
    rows_of_copied_members,
    shipped,
)
from cudabloat.library.table.dimensions import (
    ARCH,
    FILE,
    KERNEL,
    KIND,
    LAUNCHED,
    MEMBER,
    PART,
    SOURCE,
    SYMBOL,
    TARGET,
    TEMPLATE,
    VARIABLE,
    Dimension,
)
from cudabloat.library.table.dynamic_shared import dynamic_shared_notes
from cudabloat.library.table.metrics import COMPILE_TIME, METRICS, Metric
from cudabloat.library.table.query import query, unknown_label_notes
from cudabloat.library.table.rows import Mask, Table
from cudabloat.library.table.variables import BANK_LIMIT
from cudabloat.library.target_summary import summarize_targets
from cudabloat.verbs.advise.pages import advice_of
from cudabloat.verbs.browse.page import HtmlPage, library_page
from cudabloat.verbs.report.cubloaty import cubloaty_document
from cudabloat.verbs.report.result import (
    Breakdown,
    ConstantBank,
    CubloatyReport,
    Overview,
    Ranking,
    ReportRequest,
)


def _metrics(*names: str) -> list[Metric]:
    return [METRICS[name] for name in names]


_TOTALS = _metrics("file_size", "installed_size", "device_size", "unpacked_size", "kernels")
_SIZES = _metrics("unpacked_size", "file_size")
_KERNELS_AND_SIZES = [METRICS["kernels"], *_SIZES]
_RESOURCES_AND_SIZES = [*_metrics("registers", "spills"), *_SIZES]
_BANK = METRICS["constant_bank"]
# The overview leaves out a variable with fewer unpacked bytes, and a bank that is less full.
_NOTABLE_VARIABLE, _NOTABLE_BANK = 4096, BANK_LIMIT // 4


def overview(library: Library, request: ReportRequest) -> Overview:
    """Rank the files, architectures, sources, templates and functions, and find the duplicates."""
    table, rows, filtered = library.table, request.rows, request.filtered_rows
    notes: list[str] = []

    def rank(by: Dimension, among: Mask, metrics: Sequence[Metric], wanted: bool = True) -> Ranking:
        if not wanted:
            return Ranking(by, metrics, [])
        # Linked libraries are dropped first. `shipped` keeps them if nothing else is selected, and
        # they may be all that a dimension applies to, as only an archive has members.
        among = (among if by is FILE else shipped(table, among)) & by.applies(table)
        queried = dict.fromkeys([request.ranking_metric, *metrics, METRICS["file_size"]])
        total = query(table, among, [by], list(queried))
        notes.extend(total.unknown_notes())
        return Ranking(by, metrics, total.children)

    is_build = any(artifact.build for artifact in table.artifacts)
    has_packages = any(map(is_package, table.artifacts))
    installed = _metrics("installed_size") if has_packages else []
    of_files = [METRICS["kernels"], *installed, *_metrics("device_size", "file_size")]
    times = [COMPILE_TIME] if has_compile_times(table) else []
    host = KIND.labels(table).equal(*HOST_KINDS)
    # The files of a cache are named by hashes, which tell a reader nothing.
    in_cache = table.select_by_extent(lambda extent: extent.artifact.format == JIT_CACHE)
    originals = filtered & ~table.cached(rows_of_copied_members)
    return Overview(
        library.unfinished,
        library.problems,
        artifacts=table.artifacts,
        has_packages=has_packages,
        linked_count=len(linked_into(table.artifacts)),
        total=query(table, None, [], _TOTALS),
        shipped_size=int(table.file_size[shipped(table, np.ones(len(table), bool))].sum()),
        targets=summarize_targets(table) if is_build else [],
        unchecked_files={item.artifact.file for item in library.inputs if item.is_unchecked},
        files=rank(FILE, rows, of_files, wanted=not is_build and len(table.artifacts) > 1),
        members=rank(MEMBER, rows & ~in_cache, of_files),
        archs=_in_arch_order(rank(ARCH, rows, [METRICS["images"], *_KERNELS_AND_SIZES])),
        device_parts=rank(PART, rows & ~host, _SIZES),
        host_kinds=_without_unpacked_size(rank(KIND, rows & host, _SIZES)),
        launched=rank(LAUNCHED, rows, _KERNELS_AND_SIZES, wanted=bool(table.launched)),
        sources=rank(SOURCE, rows, [*times, *_KERNELS_AND_SIZES]),
        slowest_sources=_slowest_sources(table, rows),
        templates=rank(
            TEMPLATE, filtered, request.show or [METRICS["kernels"], *_RESOURCES_AND_SIZES]
        ),
        functions=rank(
            SYMBOL if request.mangled else KERNEL,
            filtered,
            request.show or [METRICS["copies"], *_RESOURCES_AND_SIZES],
        ),
        variables=_notable_variables(rank(VARIABLE, filtered, _SIZES)),
        constant_banks=_fullest_banks(table, rows),
        copied_members=_copies_with_originals(table),
        copies=by_waste([*find_copies(table, originals), *find_variable_copies(table, originals)]),
        twins=find_twins(table, filtered),
        notes=list(dict.fromkeys([*notes, *unknown_label_notes(table, request.where, [])])),
        mangled=request.mangled,
        short_labels=table.cached(short_labels),
    )


def breakdown(library: Library, request: ReportRequest) -> Breakdown:
    """Group the rows as `--by` asks, or else by kernel and architecture."""
    by = [
        SYMBOL if dimension is KERNEL and request.mangled else dimension
        for dimension in request.by or [KERNEL, ARCH]
    ]
    metrics = request.show or _metrics("file_size", "unpacked_size")
    queried = list(dict.fromkeys([request.ranking_metric, *metrics]))
    total = query(library.table, request.filtered_rows, by, queried)
    labels = library.table.cached(short_labels)
    notes = unknown_label_notes(library.table, request.where, by)
    if any(metric.omits_dynamic_shared for metric in metrics):
        notes += dynamic_shared_notes(library.table, request.filtered_rows)
    return Breakdown(library.unfinished, library.problems, total, by, metrics, labels, notes)


def cubloaty_report(library: Library, request: ReportRequest) -> CubloatyReport:
    document = cubloaty_document(library.table, request, library.origin)
    return CubloatyReport(library.unfinished, library.problems, document)


def report_page(library: Library, request: ReportRequest, jobs: int | None) -> HtmlPage:
    """Return the page of `browse`, opened on the groups and the metric that were asked for."""
    page = library_page(library, request.filtered_rows, advice_of(library, jobs))
    metrics = [request.ranking_metric, *request.show] if request.sort or request.show else []
    page.group(request.by, metrics)
    return page


def _in_arch_order(archs: Ranking) -> Ranking:
    archs.groups.sort(key=lambda group: arch_order(group.label))
    return archs


def _without_unpacked_size(host_kinds: Ranking) -> Ranking:
    """Blank the unpacked size, which only device code has."""
    for group in host_kinds.groups:
        group.values["unpacked_size"] = None
    return host_kinds


def _notable_variables(variables: Ranking) -> Ranking:
    large = [node for node in variables.groups if node.known("unpacked_size") >= _NOTABLE_VARIABLE]
    return variables._replace(groups=large)


def _fullest_banks(table: Table, rows: Mask) -> list[ConstantBank]:
    """Describe the fullest constant bank of each target, if it is notable. The fullest is first."""
    rows, banks = rows & (table.body < 0), []
    for target in query(table, rows, [TARGET, ARCH], [_BANK]).children:
        if target.known(_BANK.name) >= _NOTABLE_BANK:
            arch = target.children[0].label or ""
            in_arch = TARGET.labels(table).equal(target.label or "") & ARCH.labels(table).equal(
                arch
            )
            by_variable = query(table, rows & in_arch & (table.variable >= 0), [VARIABLE], [_BANK])
            names = [node.label or "" for node in by_variable.children if node.known(_BANK.name)]
            size = target.known(_BANK.name)
            banks.append(ConstantBank(target.label or "", arch, names, size, BANK_LIMIT))
    return banks


def _slowest_sources(table: Table, rows: Mask) -> Ranking:
    metrics = [COMPILE_TIME, *_metrics("kernels", "file_size")]
    if not has_compile_times(table):
        return Ranking(SOURCE, metrics, [])
    total = query(table, shipped(table, rows) & SOURCE.applies(table), [SOURCE], metrics)
    return Ranking(SOURCE, metrics, total.children)


def _copies_with_originals(table: Table) -> list[tuple[Member, Member]]:
    """Pair each copied member with its original, except in the libraries that others link."""
    linked = linked_into(table.artifacts)
    left_out = {
        id(member)
        for artifact in table.artifacts
        if id(artifact) in linked
        for member in artifact.members
    }
    return [
        (copy, original)
        for original, *copies in table.cached(copied_members)
        if id(original) not in left_out
        for copy in copies
    ]
