"""`history()` reads the records of some commits, and arranges their figures in series.

A record's summary has the usual totals. Any other query must open the whole record, which is slow,
so its answer is cached by the record's tree in git.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import msgspec

from cudabloat.base.cache import Cache
from cudabloat.base.errors import CudaBloatError, InputError, QueryError, unknown_name
from cudabloat.base.patterns import matches_one_of
from cudabloat.library.library import Names, Where, as_list
from cudabloat.library.table.dimensions import ARCH
from cudabloat.library.table.metrics import Metric, metric
from cudabloat.library.table.named import with_kernels
from cudabloat.library.table.query import Filter, parse_filter, query, select
from cudabloat.records import git
from cudabloat.records.packing import Summary, Totals
from cudabloat.records.revisions import NO_RECORDS
from cudabloat.records.store import RecordStore, StoredRecord
from cudabloat.verbs.history.result import History, Record, load_record


def history(
    commits: str = "HEAD",
    *,
    last: int | None = None,
    metrics: Names = (),
    kernel: Names = (),
    where: Where | None = None,
    target: Names = (),
    build: Names = (),
    cache: bool = True,
) -> History:
    """List the records of the git repository around the working directory.

    `commits` is a commit with those before it, or a range such as `v1.0..main`, and `last` keeps
    the newest of them that have a record. The values are the `device_size`, unless other `metrics`
    are named. The other arguments are the options of `cudabloat history`.
    """
    shown = list(dict.fromkeys(map(metric, as_list(metrics) or ["device_size"])))
    selection, targets = parse_filter(where or {}), as_list(target)
    store = RecordStore()
    positions = {commit: number for number, commit in enumerate(reversed(_commits_in(commits)))}
    recorded = [commit for commit in reversed(positions) if commit in store.trees]
    available, notes = store.records(recorded)
    chosen = _choose(available, targets, as_list(build))
    kept = list(dict.fromkeys(stored.commit for stored in chosen))[:last]
    if not kept:
        nothing = f"no commit of {commits} has such a record{git.shallow_hint()}"
        return History([], {}, [*notes, nothing if store.trees else NO_RECORDS], shown, selection)

    described = {commit.id: commit for commit in git.describe(kept)}
    oldest_first = [stored for stored in reversed(chosen) if stored.commit in described]
    selection = _with_kernels(selection, as_list(kernel), oldest_first)
    totals = _totals(oldest_first, shown, selection, cache)
    records = []
    for stored in oldest_first:
        variant, total = stored.summary.variant, totals[stored.tree]
        values = {column.name: total.values[column.name] for column in shown}
        unknown = {name: cause for name, cause in total.unknown.items() if name in values}
        words = (variant.target, variant.label, variant.config, variant.cuda, variant.archs)
        commit, position = described[stored.commit], positions[stored.commit]
        records.append(Record(commit, *words, values, unknown, stored, position))
        notes += (f"unknown {name}: {cause}" for name, cause in unknown.items())
    return History(records, _series(records), list(dict.fromkeys(notes)), shown, selection)


def _commits_in(text: str) -> list[str]:
    """List the commits of `COMMIT` or of `START..END` along first parents, the newest first."""
    start, dots, end = text.rpartition("..")
    excluded = [f"^{git.named_commit(start or 'HEAD')}"] if dots else []
    return git.first_parents(git.named_commit(end or "HEAD"), *excluded)


def _choose(
    records: list[StoredRecord], targets: Sequence[str], words: Sequence[str]
) -> list[StoredRecord]:
    """Keep the records of `targets` whose build has all of the `words`."""
    known = sorted({stored.summary.variant.target for stored in records})
    for target in targets:
        if known and target not in known:
            raise QueryError(unknown_name("target", target, known))
    if targets:
        records = [stored for stored in records if stored.summary.variant.target in targets]
    return [stored for stored in records if stored.summary.variant.matches(words)]


def _with_kernels(where: Filter, names: list[str], records: Sequence[StoredRecord]) -> Filter:
    """Narrow a filter to some kernels. Names are read as the newest commit that has them does."""
    if not names:
        return where
    errors: list[CudaBloatError] = []
    for _, of_commit in groupby(reversed(records), key=lambda stored: stored.commit):
        try:
            return with_kernels(where, names, (load_record(stored).table for stored in of_commit))
        except (InputError, QueryError) as error:
            errors.append(error)
    raise errors[0]


def _totals(
    records: Sequence[StoredRecord], metrics: Sequence[Metric], where: Filter, cached: bool
) -> dict[str, Totals]:
    """Answer the query for each distinct record: from its summary, the cache or its table."""
    names = [column.name for column in metrics]
    patterns = [(by.name, pattern) for by in where for pattern in where[by]]
    cache, key = Cache("history", cached), Cache.key(names, repr(patterns))
    # The cache has the totals of each opened record, and whether the filter selects anything in it.
    opened = msgspec.json.decode(cache.get(key) or b"{}", type=dict[str, tuple[Totals, bool]])
    cached_count, totals, selects_any = len(opened), {}, not where
    for stored in records:
        summed = _from_summary(stored.summary, where)
        if summed and summed.values.keys() >= set(names):
            totals[stored.tree], selects = summed, True
        elif stored.tree in opened:
            totals[stored.tree], selects = opened[stored.tree]
        else:
            try:
                table = load_record(stored).table
            except InputError as error:
                causes = dict.fromkeys(names, error.message)
                totals[stored.tree] = Totals(dict.fromkeys(names), causes)
                continue
            rows = select(table, where)
            opened[stored.tree] = Totals.of(query(table, rows, [], metrics)), bool(rows.any())
            totals[stored.tree], selects = opened[stored.tree]
        selects_any = selects_any or selects
    if len(opened) > cached_count:
        filters = (f"{by}={pattern.text}" for by, pattern in patterns)
        cache.put(key, msgspec.json.encode(opened), " ".join([*names, *filters]))
    if not selects_any:
        raise QueryError("nothing matches the filters, in any of the records")
    return totals


def _from_summary(summary: Summary, where: Filter) -> Totals | None:
    """Return the totals that a summary has: of everything, or of a single architecture."""
    if not where:
        return summary.totals
    if list(where) != [ARCH]:
        return None
    archs = [arch for arch in summary.by_arch if matches_one_of(where[ARCH], arch)]
    return summary.by_arch[archs[0]] if len(archs) == 1 else None


def _series(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Group by target and label, and by what else tells two builds of one commit apart.

    So a new toolkit or architecture is a step in its series, unless the old one is still built.
    """
    groups: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        groups[record.target, record.label].append(record)
    series: dict[str, list[Record]] = defaultdict(list)
    for group in groups.values():
        fields = ["target", "label", "config", "cuda", "archs"]
        for optional in ("archs", "cuda", "config"):
            fewer = [name for name in fields if name != optional]
            if len({(record.commit.id, _name(record, fewer)) for record in group}) == len(group):
                fields = fewer
        for record in group:
            series[_name(record, fields)].append(record)
    return dict(sorted(series.items()))


def _name(record: Record, fields: Sequence[str]) -> str:
    return ",".join(filter(None, (getattr(record, name) for name in fields)))
